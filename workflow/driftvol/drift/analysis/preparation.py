"""From a result and its raw data to an analysis, which needs neither the data nor the solvers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.analysis.base import DriftAnalysis
from driftvol.drift.analysis.scalar import ScalarAnalysis
from driftvol.drift.angles import wrap_to_arcs
from driftvol.drift.check.replicates import REPLICATE_COUNT, Recorder
from driftvol.drift.check.segments import (
    MAX_CHECKED_LONG_STEP_COUNT,
    MAX_CHECKED_STEP_COUNT,
    Segments,
)
from driftvol.drift.components.extension import Extension
from driftvol.drift.components.offset import Offset
from driftvol.drift.components.velocity import to_phase_space
from driftvol.drift.dynamics.process import Process, Simulator
from driftvol.drift.dynamics.simulator import DiffusionSimulator
from driftvol.drift.estimator import GaussianProcessEstimator
from driftvol.drift.kernel.result import KernelResult
from driftvol.drift.result import DriftResult, require_uncertainty
from driftvol.drift.results.base import ModelResult
from driftvol.drift.results.curve import EXACT_RULE, GaussianProcessResult
from driftvol.drift.schemes import EULER
from driftvol.drift.screening import screen_increments
from driftvol.drift.steps import Steps
from driftvol.drift.support import Support
from driftvol.estimator import Estimator, unpack_estimate
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred
from driftvol.storage.tags import find_tag
lazy from driftvol.drift.analysis.field import FieldAnalysis
lazy from driftvol.drift.analysis.field_support import FieldSupport
lazy from driftvol.drift.analysis.findings import (
    draw_individuals,
    hide_unused_rows,
    remove_offsets,
    tabulate_findings,
)
lazy from driftvol.drift.analysis.gradient import compute_gradient_p_value
lazy from driftvol.drift.dynamics.field_simulator import FieldSimulator
lazy from driftvol.drift.external import ReferenceBandResult, TabulatedResult
lazy from driftvol.drift.results.field import FieldResult, TabulatedField


def prepare_scalar_analysis(
    estimator: Estimator, result: Any, dataset: Trajectories, log: PreprocessingLog
) -> tuple[DriftResult, Deferred[DriftAnalysis]]:
    """Make `result`, which is `estimator.fit(dataset)`, storable, and defer its analysis.

    A result that cannot be saved, such as a plugin's, is tabulated.
    """
    dataset = _wrap_dataset(dataset, result)
    default = _create_default_estimator(estimator, "scheme")
    if find_tag(result):
        return result, Deferred(partial(_analyse_uncertain, estimator, result, dataset, default))
    estimate = unpack_estimate(estimator.add_uncertainty(result, dataset))
    result = TabulatedResult.from_curve(*estimate, Support.from_increments(dataset.increments))
    return result, Deferred(partial(analyse_scalar, result, dataset, default))


def prepare_field_analysis(
    estimator: Estimator, result: Any, dataset: Trajectories, log: PreprocessingLog
) -> tuple[DriftResult, Deferred[DriftAnalysis]]:
    """As `prepare_scalar_analysis`. Another method takes its bands from the default estimator."""
    reference: Any = result
    if not isinstance(result, FieldResult):
        reference = _create_default_estimator(estimator, "scheme", "period", "order").fit(dataset)
    if not find_tag(result):
        result = TabulatedField.from_curve(*unpack_estimate(result), reference)
    if dataset.dimension > 1:
        log.count_excluded("steps across a long pause", reference.skipped_count)
    return result, Deferred(
        partial(analyse_field, result, reference, _wrap_dataset(dataset, reference))
    )


def analyse_scalar(
    result: DriftResult, dataset: Trajectories, default: GaussianProcessEstimator
) -> ScalarAnalysis:
    """Analyse `result`, which has its uncertainty. `default` fits a reference if it has none."""
    data, basis = dataset.increments, None
    if isinstance(result, GaussianProcessResult):
        reference, basis = result, result.main_region.drift.basis
    elif isinstance(result, KernelResult):
        reference = require_uncertainty(result.uncertainty).reference
    else:
        reference = default.fit_scalar(dataset)
        if not result.has_band:
            result = ReferenceBandResult(result, reference)
    support, region = Support.from_increments(data, basis), reference.main_region
    axis, simulator = region.drift.basis, DiffusionSimulator.from_region(region)
    steps = Steps.from_increments(screen_increments(dataset, axis.period)[0], bool(axis.period))
    recorder, steps, findings = _create_recorder(
        region, dataset, steps, simulator, region.transition
    )
    binned = support.bin_steps(steps.start[:, 0], steps.change[:, 0], steps.dt)
    checks = Deferred(partial(recorder.check_model, [(support, binned)]))
    counts = len(data.path_bounds) - 1, len(data)
    if region.model.find_component(Offset):
        support = Support.from_increments(remove_offsets(steps, findings).coordinates[0], basis)
    return ScalarAnalysis(
        result, reference, result is reference, support, checks, *counts, findings=findings
    )


def _create_default_estimator(estimator: Estimator, *names: str) -> GaussianProcessEstimator:
    """Create the default estimator, with those of the options `names` that `estimator` has."""
    options = {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
    return GaussianProcessEstimator(**options)


def _analyse_uncertain(
    estimator: Estimator, result: Any, dataset: Trajectories, default: GaussianProcessEstimator
) -> ScalarAnalysis:
    return analyse_scalar(estimator.add_uncertainty(result, dataset), dataset, default)


def _create_recorder(
    result: ModelResult, dataset: Trajectories, steps: Steps, simulator: Simulator, transition: str
) -> tuple[Recorder, Steps, dict[str, dict[str, Array]]]:
    """Select the `steps` of `dataset` that `result` describes, and create a simulator of a sample.

    Also tabulate the individuals and the jumps.
    """
    model = result.model
    for component in model.components:
        steps = component.select_steps(steps)
    max_count = MAX_CHECKED_LONG_STEP_COUNT if transition == EXACT_RULE else MAX_CHECKED_STEP_COUNT
    segments, individuals, findings = (
        Segments.from_steps(steps, dataset.compute_times(), max_count),
        None,
        {},
    )
    effects = model.compute_effects(dataset, segments.rows.ravel(), segments.dt.ravel())
    if model.find_component(Extension):
        dataset = hide_unused_rows(dataset, steps)
        individuals = draw_individuals(model, dataset, segments.rows[:, 0], REPLICATE_COUNT)
        findings = tabulate_findings(model, dataset)
    effects, process = (
        effects.reshape(*segments.dt.shape, *effects.shape[1:]),
        Process(simulator, model, transition == EULER),
    )
    return Recorder(process, model.basis.axes, segments, effects, individuals), steps, findings


def analyse_field(
    result: DriftResult, reference: FieldResult, dataset: Trajectories
) -> FieldAnalysis:
    """Analyse `result`, given the default estimator's fit `reference` of the same `dataset`."""
    basis, is_signed = reference.basis, np.fmin.reduce(dataset.states) < 0
    steps = Steps.from_trajectories(dataset, basis.periods[: dataset.dimension])
    counts = len(steps.coordinates[0].path_bounds) - 1, len(steps)
    simulator = FieldSimulator(reference, reference)
    recorder, steps, findings = _create_recorder(
        reference, dataset, steps.drop_outliers(), simulator, reference.scheme
    )
    states = to_phase_space(steps) if reference.order == 2 else steps
    support, marginals = FieldSupport.from_states(states.start, basis, is_signed), []
    starts = support.wrap_states(states.start).T
    for data, start, axis in zip(states.coordinates, starts, basis.axes, strict=True):
        marginal = Support.from_increments(
            replace(data, start=start, end=start + data.change), axis
        )
        marginals.append((marginal, marginal.bin_steps(start, data.change, data.dt)))
    if reference.model.find_component(Offset):
        support = FieldSupport.from_states(remove_offsets(states, findings).start, basis, is_signed)
    diffusion, p_value = reference.diffusion(states.start).mean(axis=0) / 2, None
    if reference.order == 1:
        p_value = compute_gradient_p_value(reference, states.start, diffusion)
    checks = Deferred(partial(recorder.check_model, marginals))
    return FieldAnalysis(
        result,
        reference,
        result is reference,
        support,
        checks,
        *counts,
        diffusion,
        p_value,
        findings=findings,
    )


def _wrap_dataset(dataset: Trajectories, result: Any) -> Trajectories:
    """Make continuous the angles that `result` fitted on an arc."""
    arcs = getattr(result, "arcs", None)
    return dataset if arcs is None else replace(dataset, states=wrap_to_arcs(dataset.states, arcs))
