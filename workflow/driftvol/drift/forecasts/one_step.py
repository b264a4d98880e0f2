"""The law of each observation given the earlier ones: a mixture of normal laws."""

import numpy as np
from scipy.special import logsumexp, ndtr

from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.outliers import Outliers, compute_robust_log_densities
from driftvol.drift.forecasts.filtering import PathFilter
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value

BISECTION_COUNT = 30  # leaves a billionth of the range of the laws' own quantiles


def evaluate_steps(paths: PathFilter, level: float) -> tuple[Array, dict[str, Array]]:
    """Return the rows that were forecast, and columns (j,) or (j, k) in the user's units."""
    model, selected, k = paths.model, paths.is_observed, paths.model.observed_count
    weights, means, covariances = _build_mixture(paths)
    errors = paths.compute_error_covariances(lambda run: run.predicted_means, paths.log_scales)
    covariances += errors[selected]
    positions = np.roll(paths.positions, -1, axis=0)[selected]
    roots, differences = (
        np.linalg.cholesky(covariances),
        model.units.convert_positions(positions) - means,
    )
    squares = np.sum(np.linalg.solve(roots, differences[..., None]) ** 2, axis=(2, 3))
    outliers = model.find_component(Outliers)
    limit = float(outliers.z_score) if outliers else np.inf
    logs = compute_robust_log_densities(squares.ravel(), limit, k).reshape(squares.shape)
    lengths = model.units.lengths[:k]
    logs -= np.log(np.diagonal(roots, 0, 2, 3) * lengths * np.sqrt(2 * np.pi)).sum(axis=2)
    variances, shares = np.diagonal(covariances, 0, 2, 3), weights[..., None]
    mean = np.sum(shares * differences, axis=0)
    deviations = np.sqrt(np.sum(shares * (variances + (differences - mean) ** 2), axis=0))
    lower, upper = (
        sign * _compute_upper_quantiles(shares, -sign * differences, np.sqrt(variances), level)
        for sign in (-1, 1)
    )
    rows = paths.rows[selected] + 1
    observed = paths.dataset.states[rows]
    return rows, {
        "observed": observed,
        "mean": observed - mean * lengths,
        "lower": observed + lower * lengths,
        "upper": observed + upper * lengths,
        "residual": mean / deviations,
        "log_density": logsumexp(logs + np.log(weights.clip(np.finfo(float).tiny)), axis=0),
    }


def _build_mixture(paths: PathFilter) -> tuple[Array, Array, Array]:
    """Build the weights (c, j), means (c, j, k) and covariances of the j observed steps."""
    selected, runs = paths.is_observed, paths.level_runs
    weights = paths.level_weights[:, selected]
    means = np.array([run.predicted_means[selected] for run in runs])
    roots = np.linalg.inv([run.whiteners[selected] for run in runs])
    covariances = roots @ roots.mT
    if (jumps := paths.model.find_component(Jumps)) is None:
        return weights, means, covariances
    probabilities, sizes, variances = jumps.compute_law(paths.dt[selected])
    return (
        np.concatenate([weights * (1 - probabilities), weights * probabilities]),
        np.concatenate([means, means + np.matvec(roots, sizes.T)]),
        np.concatenate([covariances, covariances * variances[:, None, None]]),
    )


def _compute_upper_quantiles(
    weights: Array, means: Array, deviations: Array, level: float
) -> Array:
    """Compute the upper limits (j, k) of central intervals of mixtures over the first axis."""
    quantiles = means + compute_pointwise_critical_value(level) * deviations
    low, high = quantiles.min(axis=0), quantiles.max(axis=0)
    for _ in range(BISECTION_COUNT if len(weights) > 1 else 0):
        middle = (low + high) / 2
        is_below = np.sum(weights * ndtr((middle - means) / deviations), axis=0) < (1 + level) / 2
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return high
