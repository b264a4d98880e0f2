"""From a result and its raw data to an analysis, which needs neither the data nor the solvers."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.analysis.base import DriftAnalysis
from driftvol.drift.analysis.scalar import ScalarAnalysis
from driftvol.drift.check.model_check import ModelCheck
from driftvol.drift.check.replicates import ReplicateSimulator
from driftvol.drift.check.segments import (
    MAX_CHECKED_LONG_STEP_COUNT,
    MAX_CHECKED_STEP_COUNT,
    Segments,
)
from driftvol.drift.estimator import GaussianProcessEstimator
from driftvol.drift.gp.result import EXACT_RULE, GaussianProcessResult
from driftvol.drift.kernel.result import KernelResult
from driftvol.drift.result import DriftResult, require_uncertainty
from driftvol.drift.screening import screen_increments
from driftvol.drift.support import BinnedSteps, Support
from driftvol.estimator import Estimator, unpack_estimate
from driftvol.storage import Deferred
from driftvol.storage.tags import find_tag
lazy from driftvol.drift.analysis.field import FieldAnalysis
lazy from driftvol.drift.external import ReferenceBandResult, TabulatedResult
lazy from driftvol.drift.vector.check import check_field
lazy from driftvol.drift.vector.gradient import compute_gradient_p_value
lazy from driftvol.drift.vector.increments import VectorIncrements
lazy from driftvol.drift.vector.result import FieldResult, TabulatedField
lazy from driftvol.drift.vector.support import FieldSupport


def prepare_scalar_analysis(
    estimator: Estimator, result: Any, dataset: Trajectories, log: PreprocessingLog
) -> tuple[DriftResult, Deferred[DriftAnalysis]]:
    """Make `result`, which is `estimator.fit(dataset)`, storable, and defer its analysis.

    A result that cannot be saved, such as a plugin's, is tabulated.
    """
    data = dataset.increments  # a cached copy, so that the caller may reuse its array
    default = _create_default_estimator(estimator, "scheme")
    if find_tag(result):
        return result, Deferred(partial(_analyse_uncertain, estimator, result, dataset, default))
    estimate = unpack_estimate(estimator.add_uncertainty(result, dataset))
    result = TabulatedResult.from_curve(*estimate, Support.from_increments(data))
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
    copy = Trajectories(dataset.states.copy(), dataset.path, dataset.steps)
    return result, Deferred(partial(_analyse_field, result, reference, copy))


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
            result = ReferenceBandResult(result, default.add_uncertainty(reference, dataset))
    support = Support.from_increments(data, basis)
    main = screen_increments(dataset, support.coordinate.period)[0]
    steps = support.bin_steps(main.start, main.change, main.dt)
    is_exact = reference.main_region.transition == EXACT_RULE
    max_count = MAX_CHECKED_LONG_STEP_COUNT if is_exact else MAX_CHECKED_STEP_COUNT
    check = partial(
        _check_scalar, reference, Segments.from_increments(main, max_count), support, steps
    )
    counts = len(data.path_bounds) - 1, len(data)
    return ScalarAnalysis(result, reference, result is reference, support, Deferred(check), *counts)


def _create_default_estimator(estimator: Estimator, *names: str) -> GaussianProcessEstimator:
    """Create the default estimator, with those of the options `names` that `estimator` has."""
    options = {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
    return GaussianProcessEstimator(**options)


def _analyse_uncertain(
    estimator: Estimator, result: Any, dataset: Trajectories, default: GaussianProcessEstimator
) -> ScalarAnalysis:
    return analyse_scalar(estimator.add_uncertainty(result, dataset), dataset, default)


def _check_scalar(
    reference: GaussianProcessResult, segments: Segments, support: Support, steps: BinnedSteps
) -> tuple[ModelCheck, ...]:
    simulator = ReplicateSimulator(reference.main_region, reference.exposure, segments)
    return (ModelCheck.from_samples(simulator.build_samples(), segments.dt, support, steps),)


def _analyse_field(
    result: DriftResult, reference: FieldResult, dataset: Trajectories
) -> FieldAnalysis:
    periods = reference.basis.periods[: dataset.dimension]
    data = VectorIncrements.from_trajectories(dataset, periods, reference.order)
    screened = replace(data.drop_outliers(), exposure=reference.exposure)
    states, is_signed = screened.start, np.fmin.reduce(dataset.states) < 0
    support = FieldSupport.from_states(states, reference.basis, is_signed)
    diffusion = reference.diffusion(states).mean(axis=0) / 2
    p_value = compute_gradient_p_value(reference, states, diffusion) if data.order == 1 else None
    checks = Deferred(partial(check_field, reference, screened, support))
    counts = len(data.get_coordinate(0).path_bounds) - 1, len(data)
    return FieldAnalysis(
        result, reference, result is reference, support, checks, *counts, diffusion, p_value
    )
