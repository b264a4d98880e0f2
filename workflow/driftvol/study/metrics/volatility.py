"""Metrics of a volatility fit beyond its density: moments, quantiles and the smoothed path."""

import numpy as np

from driftvol.study.problems.base import Outcome
from driftvol.study.problems.volatility import VolatilityTruth
from driftvol.volatility.result import DensityResult

CONFIDENCE_LEVEL = 0.95
QUANTILE_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])  # a convention of this study


def compute_law_metrics(outcome: Outcome, truth: VolatilityTruth) -> dict[str, float]:
    """Score the first series' Var(log V), as a ratio to the truth, and its quantile intervals."""
    if not (isinstance(outcome.curve, DensityResult) and outcome.curve.has_law):
        return {}
    result, law = outcome.curve_with_uncertainty, truth.problem.density.law.marginal(0)
    metrics = {
        "variance_ratio": float(result.get_marginal(0).covariance[0, 0] / law.covariance[0, 0])
    }
    edges, limits = result.compute_cdf_limits(0, CONFIDENCE_LEVEL)
    if not np.isnan(limits).any():
        lower, upper = (np.interp(law.quantile(QUANTILE_LEVELS), edges, limit) for limit in limits)
        is_covered = (lower <= QUANTILE_LEVELS) & (upper >= QUANTILE_LEVELS)
        metrics["quantile_coverage"] = float(is_covered.mean())
    return metrics


def compute_path_metrics(outcome: Outcome, truth: VolatilityTruth) -> dict[str, float]:
    """Score the first series' smoothed log V and its band, and run the model check."""
    if not (isinstance(outcome.curve, DensityResult) and outcome.curve.dynamics):
        return {}
    diagnostics = outcome.curve.diagnose_series(outcome.dataset, None, 0)
    assert diagnostics.history is not None
    rows, volatilities = diagnostics.history
    actual, (mean, lower, upper) = np.log(truth.mean_variance[rows, 0]), 2 * np.log(volatilities[0])
    return {
        "path_rmse": float(np.sqrt(np.mean((mean - actual) ** 2))),
        "path_coverage": float(np.mean((lower <= actual) & (actual <= upper))),
        "check_failure": float(bool(diagnostics.check.failures)),
    }
