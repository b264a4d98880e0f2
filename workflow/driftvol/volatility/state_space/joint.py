"""The correlation of two series' log V with its error, and their joint law."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import convolve_normal
from driftvol.volatility.law import GridLaw
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.chain_kernels import scale_to_marginals
from driftvol.volatility.state_space.dependence import Copula, PairLikelihood, exponentiate_logits
from driftvol.volatility.state_space.series_result import SeriesResult

# All chosen during development.
FAST_LAG_COUNT = 15
MAX_FAST_SAMPLE_SIZE = 1 << 20
MAX_SQUARE = 50.0  # of a standardised return in the estimate of the fast correlation
FAST_PRIOR_VARIANCE = 0.2  # of that correlation, around half that of the slow components
APPROXIMATION_ERROR = 0.025  # of a correlation, from taking the pair for a Markov chain
MAX_FISHER_RADIUS = 6.0
MIN_MASS = 1e-14

type Pair = tuple[SeriesResult, SeriesResult]


def estimate_fast_correlation(pair: Pair, slow_correlation: float) -> tuple[float, float]:
    """Estimate the correlation of the two fast components, and its error variance.

    The covariances of log1p(square) at positive lags are regressed on the two components' decays.
    """
    if not all(series.model.parameters[index.FAST_VARIANCE] for series in pair):
        return 0.0, 0.0
    scores = []
    for observations in (series.observations for series in pair):
        levels = observations.levels
        if observations.row_steps is not None:
            levels = np.where(observations.row_steps < 0, 0, levels[observations.row_steps])
        levels = levels[:MAX_FAST_SAMPLE_SIZE]
        values = np.log1p(np.minimum(observations.level_values**2, MAX_SQUARE))[levels]
        values = (values - values.sum() / max(np.count_nonzero(levels), 1)) * (levels > 0)
        scores.append(values / (np.linalg.norm(values) + MIN_MASS))
    matrix, lags = np.array(scores), np.arange(1, FAST_LAG_COUNT + 1)
    covariances = np.array([matrix[:, lag:] @ matrix[:, :-lag].T for lag in lags])
    slow_rate = np.mean(
        [2 * series.marginal.degrees_of_freedom / series.step_count for series in pair]
    )
    persistence = np.mean([series.model.parameters[index.FAST_PERSISTENCE] for series in pair])
    weights = np.linalg.pinv(np.column_stack([np.exp(-slow_rate * lags), persistence**lags]))[1]
    fast = np.tensordot(weights, covariances, 1)
    own = max(fast[0, 0], MIN_MASS) * max(fast[1, 1], MIN_MASS)
    estimate = (fast[0, 1] + fast[1, 0]) / (2 * np.sqrt(own))
    variance = weights @ weights / (2 * matrix.shape[1] * own)
    gain, prior = FAST_PRIOR_VARIANCE / (FAST_PRIOR_VARIANCE + variance), slow_correlation / 2
    return float(np.clip(prior + gain * (estimate - prior), -1, 1)), float(gain * variance)


def compute_correlation_interval(
    pair: Pair, likelihood: PairLikelihood, bilinear: Copula, variance: float, level: float
) -> Array:
    """Compute the correlation of the two log V, and its lower and upper limit at `level`.

    `bilinear` and `variance` are what `likelihood.fit_bilinear` returns.
    """
    critical = max(series.marginal.compute_critical_value(level) for series in pair)
    slow = [likelihood.compute_correlation(bilinear)]
    # For a normal law, asinh(2 * coefficient) is twice Fisher's transform of the correlation.
    doubled = 2 * bilinear.coefficients
    radius = np.minimum(2 * critical * np.sqrt(variance / (1 + doubled**2)), MAX_FISHER_RADIUS)
    for sign in (-1, 1):
        coefficients = np.sinh(np.arcsinh(doubled) + sign * radius) / 2
        moved = likelihood.create_copula(bilinear.features, coefficients, bilinear.prior_variance)
        slow.append(likelihood.compute_correlation(moved))
    fast, fast_variance = estimate_fast_correlation(pair, slow[0])
    fractions = np.array([series.fast_fraction for series in pair])
    slow_weight, fast_weight = np.sqrt([np.prod(1 - fractions), np.prod(fractions)])
    half_width = np.hypot(
        slow_weight * (np.array(slow) - slow[0]), critical * fast_weight * fast_variance**0.5
    )
    half_width = np.hypot(half_width, APPROXIMATION_ERROR)
    return np.clip(slow_weight * slow[0] + fast_weight * fast + half_width * [0, -1, 1], -1, 1)


@dataclass(frozen=True, eq=False)
class Joint:
    """The joint law of two log V, whose marginals are those of the two series.

    Attributes
    ----------
    law : GridLaw
    log_variance : ndarray of float32, shaped like `law.mass`
        The error variance of the log of the mass that is due to the dependence.
    """

    law: GridLaw
    log_variance: Array

    @classmethod
    def from_kernel(cls, pair: Pair, kernel: Array, log_variance: Array) -> Self:
        """Scale a non-negative `kernel`, tabulated on the axes of `pair`, to their marginals."""
        first, second = (np.maximum(series.marginal.law.mass, MIN_MASS) for series in pair)
        kernel = np.maximum(kernel, 0) + MIN_MASS * kernel.max() * np.outer(first, second)
        axes = tuple(series.marginal.law.axes[0] for series in pair)
        mass = scale_to_marginals(kernel, first, second)
        return cls(GridLaw(axes, mass / mass.sum()), log_variance.astype(np.float32))

    @classmethod
    def from_copula(
        cls, pair: Pair, copula: Copula, log_variance: Array, correlation: float
    ) -> Self:
        """Interpolate the `copula` of the slow components, and add the fast ones.

        `correlation` is that of the slow components.
        """
        matrices, masses = [], []
        for series in pair:
            axis = series.marginal.law.axes[0] - series.dynamics.log_variance_offset
            warp = series.model.parameters[index.WARP]
            matrix, slope = series.model.grid.build_interpolation(warp, axis)
            mass = slope * np.exp(matrix @ np.log(series.marginal.node_mass)) + MIN_MASS
            matrices.append(matrix)
            masses.append(mass / mass.sum())
        first, second = matrices
        kernel = exponentiate_logits(first @ copula.logits @ second.T)
        deviations = np.sqrt([series.model.parameters[index.FAST_VARIANCE] for series in pair])
        if deviations.any():
            covariance = np.outer(deviations, deviations)
            covariance[[0, 1], [1, 0]] *= estimate_fast_correlation(pair, correlation)[0]
            steps = np.concatenate([series.marginal.law.steps for series in pair])
            kernel = convolve_normal(
                scale_to_marginals(kernel, *masses), steps, np.zeros(2), covariance
            )
        return cls.from_kernel(pair, kernel, np.maximum(first @ log_variance @ second.T, 0))
