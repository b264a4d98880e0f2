"""Additional metrics of the default drift estimator. They are empty for other methods."""

import numpy as np

from driftvol.drift.analysis.base import DEFAULT_LEVEL, DriftAnalysis
from driftvol.drift.analysis.preparation import analyse_field, analyse_scalar
from driftvol.drift.check.model_check import combine_checks
from driftvol.drift.dynamics.quantities import DerivedQuantities
from driftvol.drift.dynamics.tabulated import TabulatedDynamics
from driftvol.drift.estimator import GaussianProcessEstimator
from driftvol.drift.results.curve import GaussianProcessResult
from driftvol.drift.results.field import FieldResult
from driftvol.models.diffusion import FEATURE_STATES
from driftvol.storage import resolve
from driftvol.study.metrics.drift_bands import COVERAGE_STRIDE
from driftvol.study.metrics.errors import compute_coverage_fraction
from driftvol.study.problems.base import Outcome
from driftvol.study.problems.drift import DriftTruth

# Conventions of this study.
TRUE_GRID_SIZE, TRUE_GRID_MARGIN = 2001, 0.25  # the margin is a fraction of the sample's range
REPORTED_COMPONENTS = "exposure", "rounding", "boundary", "offset", "mobility", "forcing", "jumps"
PASSAGE_QUANTILES = (0.2, 0.8)  # of the states: the start and the target


def compute_diffusion_metrics(outcome: Outcome, truth: DriftTruth) -> dict[str, float]:
    """Compute the coverage and the largest relative error of s, and whether noise was found."""
    result = outcome.result
    if isinstance(result, FieldResult):
        return _compute_field_diffusion_metrics(result, truth)
    if not isinstance(result, GaussianProcessResult):
        return {}
    points = np.quantile(truth.paths, np.linspace(0.01, 0.99, len(truth.points[::COVERAGE_STRIDE])))
    points = points.clip(*truth.points[[0, -1]])
    true_logs = np.log(np.broadcast_to(truth.problem.model.diffusion(points), points.shape))
    return {
        "diffusion_coverage": compute_coverage_fraction(
            result.log_diffusion.band(points), true_logs
        ),
        "diffusion_error": float(np.abs(np.expm1(result.log_diffusion(points) - true_logs)).max()),
        "noise_found": float(result.main_region.noise_deviation > 0),
    }


def _compute_field_diffusion_metrics(result: FieldResult, truth: DriftTruth) -> dict[str, float]:
    points = truth.points[::COVERAGE_STRIDE]
    variances = np.diagonal(result.diffusion(points), 0, 1, 2)
    true_variances = np.broadcast_to(truth.problem.model.diffusion(points), variances.shape) ** 2
    band = np.diagonal(result.diffusion.compute_band(np.asarray, points, DEFAULT_LEVEL), 0, 2, 3)
    return {
        "diffusion_coverage": compute_coverage_fraction(band, true_variances),
        "diffusion_error": float(np.abs(np.sqrt(variances / true_variances) - 1).max()),
        "noise_found": float(result.noise_deviations.any()),
    }


def list_found_components(outcome: Outcome, truth: DriftTruth) -> dict[str, float]:
    """Return 1 for each of REPORTED_COMPONENTS that the fit has, else 0."""
    if (components := getattr(outcome.result, "components", None)) is None:
        return {}
    return {f"{name}_found": float(name in components) for name in REPORTED_COMPONENTS}


def find_significant_trap(outcome: Outcome, truth: DriftTruth) -> dict[str, float]:
    """Return 1 if the fit has a significant stable point, else 0."""
    if (analysis := _analyse_outcome(outcome)) is None:
        return {}
    points = analysis.fixed_points
    return {"trap_found": float(any(point["stable"] and point["significant"] for point in points))}


def compute_feature_coverage(outcome: Outcome, truth: DriftTruth) -> dict[str, float]:
    """Compute the coverage of the pointwise band at the model's kink or step."""
    model = truth.problem.model
    if model.name not in FEATURE_STATES or not isinstance(outcome.result, GaussianProcessResult):
        return {}
    points = np.array(FEATURE_STATES[model.name])
    band = outcome.curve_with_uncertainty.band(points)
    return {"feature_coverage": compute_coverage_fraction(band, model.drift(points))}


def compute_derived_coverage(outcome: Outcome, truth: DriftTruth) -> dict[str, float]:
    """Compute the coverage of the potential, the stationary density and the time scales."""
    if not isinstance(outcome.result, GaussianProcessResult):
        return {}
    points, model = truth.points[::COVERAGE_STRIDE], truth.problem.model
    quantities = DerivedQuantities(outcome.result.main_region, (points[0], points[-1]))
    start, target = np.quantile(truth.paths, PASSAGE_QUANTILES)
    margin = TRUE_GRID_MARGIN * np.ptp(truth.paths)

    def tabulate_model(high: float) -> TabulatedDynamics:
        x = np.linspace(truth.paths.min() - margin, high, TRUE_GRID_SIZE)
        variance = np.broadcast_to(model.diffusion(x), x.shape) ** 2
        return TabulatedDynamics(x, model.drift(x)[None], variance[None])

    dynamics, below_target = tabulate_model(truth.paths.max() + margin), tabulate_model(target)
    potential = dynamics.compute_potential()[0]
    origin = truth.points[np.argmin(quantities.compute_potential(truth.points)[0])]
    potential -= np.interp(origin, dynamics.x, potential)
    density = np.exp(dynamics.compute_log_stationary_density()[0])
    passage = np.interp(start, below_target.x, below_target.compute_passage_time_to_end()[0])
    intervals = {
        "potential": (
            quantities.compute_potential(points),
            np.interp(points, dynamics.x, potential),
        ),
        "density": (
            quantities.compute_stationary_density(points),
            np.interp(points, dynamics.x, density),
        ),
        "passage": (quantities.compute_first_passage_time(np.array([start]), target), passage),
        "relaxation": (quantities.compute_relaxation_time(), dynamics.compute_relaxation_time()),
    }
    return {
        f"{name}_coverage": compute_coverage_fraction(interval[1:], values)
        for name, (interval, values) in intervals.items()
    }


def compute_check_failure(outcome: Outcome, truth: DriftTruth) -> dict[str, float]:
    """Return 1 if the model check fails, else 0."""
    if (analysis := _analyse_outcome(outcome)) is None:
        return {}
    return {"check_failed": float(combine_checks(resolve(analysis.checks)).cause is not None)}


def _analyse_outcome(outcome: Outcome) -> DriftAnalysis | None:
    result, dataset = outcome.result, outcome.dataset
    if isinstance(result, GaussianProcessResult):
        return analyse_scalar(result, dataset, GaussianProcessEstimator())
    return analyse_field(result, result, dataset) if isinstance(result, FieldResult) else None
