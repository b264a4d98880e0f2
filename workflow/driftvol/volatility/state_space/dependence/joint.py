"""The correlation of two series' log V with its error, and their joint law."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_cubic_interpolator, convolve_normal
from driftvol.volatility.law import GridLaw
from driftvol.volatility.state_space.dependence.copula import (
    Copula,
    PairLikelihood,
    exponentiate_logits,
)
from driftvol.volatility.state_space.dependence.messages import build_stationary_mixture
from driftvol.volatility.state_space.dependence.scaling import scale_to_marginals
from driftvol.volatility.state_space.series_result import SeriesResult

# All chosen during development.
FAST_LAG_COUNT = 15
MAX_FAST_SAMPLE_SIZE = 1 << 20
MAX_SQUARE = 50.0  # of a standardised return in the estimate of the fast correlation
FAST_PRIOR_VARIANCE = 0.2  # of that correlation, around half that of the slow parts
APPROXIMATION_ERROR = 0.025  # of a correlation, from taking the pair for a Markov chain
MAX_FISHER_RADIUS = 6.0
MIN_MASS = 1e-14
SUM_NODE_COUNT, FAST_PADDING = 128, 3.0  # of the table in u; in deviations of the fast factor

type Pair = tuple[SeriesResult, SeriesResult]


def estimate_fast_correlation(pair: Pair, slow_correlation: float) -> tuple[float, float]:
    """Estimate the correlation of the two fast factors, and its error variance.

    The covariances of log1p(square) at positive lags are regressed on the fast and middle decays.
    """
    scores = []
    for data in (series.dynamics.observations for series in pair):
        returns, steps = data.select()[0], data.row_steps
        returns = returns if steps is None else np.where(steps < 0, np.nan, returns[steps])
        values = np.log1p(np.minimum(returns[:MAX_FAST_SAMPLE_SIZE] ** 2, MAX_SQUARE))
        values = np.nan_to_num(values - np.nansum(values) / max(np.isfinite(values).sum(), 1))
        scores.append(values / (np.linalg.norm(values) + MIN_MASS))
    matrix, lags = np.array(scores), np.arange(1, FAST_LAG_COUNT + 1)
    covariances = np.array([matrix[:, lag:] @ matrix[:, :-lag].T for lag in lags])
    decays = np.mean([series.dynamics.model.factors.decays[:2, 0] for series in pair], axis=0)
    weights = np.linalg.pinv(decays ** lags[:, None])[0]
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
    critical = max(series.compute_critical_value(level) for series in pair)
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
        cls, pair: Pair, likelihood: PairLikelihood, copula: Copula, log_variance: Array
    ) -> Self:
        """Interpolate the `copula` of the slow parts, add the fast factors, and apply the links."""
        to_sums, to_laws, masses, steps, deviations = [], [], [], [], []
        for series, messages in zip(pair, (likelihood.first, likelihood.second), strict=True):
            model, nodes = series.dynamics.model, messages.nodes
            deviations.append(model.scale.item() * max(series.fast_fraction, 0) ** 0.5)
            padding = FAST_PADDING * deviations[-1]
            sums = np.linspace(nodes[0] - padding, nodes[-1] + padding, SUM_NODE_COUNT)
            to_sums.append(build_cubic_interpolator(nodes, sums))
            masses.append(build_stationary_mixture(series).tabulate(sums)[0] + MIN_MASS)
            axis = series.marginal.law.axes[0] - series.dynamics.observations.log_variance_offset
            inverse = np.interp(axis, model.to_log_variance(sums), sums)
            to_laws.append(build_cubic_interpolator(sums, inverse))
            steps.append(sums[1] - sums[0])
        kernel = exponentiate_logits(to_sums[0] @ copula.logits @ to_sums[1].T)
        covariance, slow = np.outer(deviations, deviations), likelihood.compute_correlation(copula)
        covariance[[0, 1], [1, 0]] *= estimate_fast_correlation(pair, slow)[0]
        mass = scale_to_marginals(kernel, *masses)
        mass = convolve_normal(mass, np.array(steps), np.zeros(2), covariance)
        first, second = map(np.matmul, to_laws, to_sums, strict=True)
        log_variance = np.maximum(first @ log_variance @ second.T, 0)
        return cls.from_kernel(pair, to_laws[0] @ mass @ to_laws[1].T, log_variance)
