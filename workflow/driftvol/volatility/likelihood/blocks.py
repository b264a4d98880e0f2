"""The number of neighbouring returns to pool, and the likelihood weight of a block."""

from dataclasses import dataclass

import numpy as np
from scipy.special import zeta

from driftvol.numerics.arrays import Array
from driftvol.volatility.likelihood.pilot import Pilot
from driftvol.volatility.persistence import EPSILON
from driftvol.volatility.squared_returns import SquaredReturns

# All chosen during development.
CANDIDATE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16)
MIN_BLOCK_COUNT = 25
# Limits on the variance of log V within a block: as a fraction of the total, and absolute.
MAX_WITHIN_FRACTION, MAX_WITHIN_VARIANCE = 0.2, 0.13
MAX_WHITE_NOISE_FRACTION = 0.25  # above it, returns are not pooled
# Those limits are multiplied by min((REFERENCE_SIZE / n)^LIMIT_EXPONENT, MAX_LIMIT_FACTOR).
REFERENCE_SIZE, LIMIT_EXPONENT, MAX_LIMIT_FACTOR = 5000, 0.25, 1.25
SHAPE_TIME_RATIO = 0.05  # the autocorrelation time of the density's detail, over that of V
WITHIN_CORRELATION_PRIOR_VARIANCE = 0.25  # around the correlation between blocks
MAX_SAMPLE_COUNT = 1 << 18  # returns from which the correlation within blocks is estimated
# Shocks with correlation r give scores with correlation about r^2 (0.85 + 0.15 r^2).
SCORE_QUADRATIC_WEIGHT, SCORE_QUARTIC_WEIGHT, SCORE_RELATIVE_ERROR = 0.85, 0.15, 0.1
MIN_SENSITIVITY = 1e-9  # guards a division


@dataclass(frozen=True, eq=False)
class Blocking:
    """How returns are pooled.

    Attributes
    ----------
    size : int
        The number of returns in a block.
    noise_degrees : float
        The degrees of freedom of the noise in a block's mean.
    within_fraction : ndarray, shape (d,)
        The fraction of the variance of log V that lies within a block.
    weight : float
        The likelihood weight of one block, which allows for overlap and persistence.
    autocorrelation_time : float
        The number of steps between effectively independent values of V.
    """

    size: int
    noise_degrees: float
    within_fraction: Array
    weight: float
    autocorrelation_time: float


def choose_blocking(pilots: list[Pilot], return_count: int, size: int | None) -> Blocking:
    """Choose the largest block over which V is nearly constant.

    Parameters
    ----------
    pilots : list of d Pilot
    return_count : int
        Larger samples get smaller blocks.
    size : int or None
        A block size to use instead.

    Returns
    -------
    Blocking
    """
    white_fraction = _estimate_white_noise_fraction(pilots)
    variance = np.array([pilot.variance for pilot in pilots])

    def compute_persistent_fraction(size: int) -> Array:
        fractions = [pilot.persistence.compute_within_fraction(size) for pilot in pilots]
        return (1 - white_fraction) * np.array(fractions)

    def compute_within_fraction(size: int) -> Array:
        return compute_persistent_fraction(size) + white_fraction * (1 - 1 / size)

    if size is None:
        factor = min((REFERENCE_SIZE / return_count) ** LIMIT_EXPONENT, MAX_LIMIT_FACTOR)
        limit = factor * min(MAX_WITHIN_FRACTION, MAX_WITHIN_VARIANCE / variance.mean())
        is_persistent = white_fraction <= factor * MAX_WHITE_NOISE_FRACTION
        max_size = return_count / MIN_BLOCK_COUNT if is_persistent else 1
        sizes = (m for m in CANDIDATE_SIZES if m <= max_size)
        size = max((m for m in sizes if compute_persistent_fraction(m).mean() <= limit), default=1)
    # Unequal variances within a block leave its mean with fewer degrees of freedom.
    within = compute_within_fraction(size)
    degrees = size / (1 + np.mean(variance * (within - compute_within_fraction(1))))

    time = float(np.mean([pilot.persistence.autocorrelation_time for pilot in pilots]))
    signal = np.mean(variance / (variance + zeta(2, degrees / 2)))
    dependence = 1 + SHAPE_TIME_RATIO * (1 - white_fraction) * signal**3 * max(time / size - 1, 0)
    weight = float(1 / (size * dependence))
    return Blocking(size, float(degrees), within, weight, 1 + (1 - white_fraction) * (time - 1))


def estimate_within_correlation(
    returns: SquaredReturns, pilots: list[Pilot], blocking: Blocking, between: float
) -> float:
    """Estimate the correlation of the two log V within blocks.

    Fast components are often uncorrelated even where the slow ones are correlated.

    Parameters
    ----------
    returns : SquaredReturns
    pilots : list of two Pilot
    blocking : Blocking
    between : float
        The correlation between blocks, which is the prior mean.

    Returns
    -------
    float
    """
    size, count = blocking.size, min(len(returns), MAX_SAMPLE_COUNT) // blocking.size
    if size == 1:
        return between
    pairs = zip(pilots, returns.squares[:, : count * size], strict=True)
    scores = np.array([pilot.persistence.compute_scores(row) for pilot, row in pairs])
    scores /= scores.std(axis=1, keepdims=True) + EPSILON
    first, second = scores.reshape(2, count, size)
    covariances = np.einsum("bi,bi->b", first, second) / size - first.mean(1) * second.mean(1)
    signal = np.array([pilot.signal_fraction for pilot in pilots])
    sensitivity = np.sqrt(np.prod(signal * blocking.within_fraction)) + MIN_SENSITIVITY
    # Subtract the covariance that is due to correlated shocks.
    squared = returns.noise_correlation**2
    noise = (1 - 1 / size) * np.sqrt(np.prod(1 - signal)) * squared
    noise *= SCORE_QUADRATIC_WEIGHT + SCORE_QUARTIC_WEIGHT * squared
    estimate = (covariances.mean() - noise) / sensitivity
    variance = (covariances.var() / count + (SCORE_RELATIVE_ERROR * noise) ** 2) / sensitivity**2
    gain = WITHIN_CORRELATION_PRIOR_VARIANCE / (WITHIN_CORRELATION_PRIOR_VARIANCE + variance)
    return float(np.clip(between + (estimate - between) * gain, -1, 1))


def _estimate_white_noise_fraction(pilots: list[Pilot]) -> float:
    """Average the pilots' fractions, shrunk to zero between two standard errors and one."""
    pairs = [(pilot.white_noise_fraction, pilot.white_noise_error) for pilot in pilots]
    estimate, error = np.mean(pairs, axis=0)
    probability = np.prod([pilot.persistence.white_noise_probability for pilot in pilots])
    return float(max(estimate * np.clip(estimate / error - 1, 0, 1), probability))
