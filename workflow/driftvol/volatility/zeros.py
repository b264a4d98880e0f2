"""Imputation of zero returns, which come from rounded or stale prices."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array

# The fractional parts of the golden ratio and sqrt(2): a low-discrepancy sequence for each series.
_SEQUENCE_STEPS = (0.6180339887498949, 0.4142135623730951)

# All the following were chosen during development.
ZERO_TOLERANCE = 1e-9  # relative to the upper quartile of |return|
QUARTILE_SAMPLE_SIZE = 4096
TICK_QUANTILE_COUNT = 5  # quantiles that represent a tick size that varies
ZEROS_PER_WINDOW, MIN_WINDOW_LENGTH = 4, 32  # of the windows in which the tick size is estimated
# In ticks: returns below the first are one tick, and a lattice has few in the second interval.
MAX_SINGLE_TICK, GAP_CENTRE, GAP_RADIUS = 1.35, 1.6, 0.25
MAX_SMALL_RATIO = 2.5  # in ticks: larger returns are not used to detect rounding
MIN_SINGLE_TICK_COUNT, MAX_GAP_RATIO = 20, 0.4
MAX_FLAT_RATIO = 1.25  # of the counts in (0, t) and (t, 2t), for the density to count as flat
MAX_CENSORED_PER_ZERO = 4  # non-zero returns below the censoring limit, per zero return
MIN_RESOLUTION_RATIO = 0.02  # a return below this fraction of the limit rules out censoring
MAX_ZERO_EXCESS, ZERO_EXCESS_DEVIATIONS = 1.25, 3  # over the most that rounding can explain
WINSOR_LEVEL = 0.995  # of the magnitudes that decide between stale prices and closures
STALE_LOG_ODDS = 3.0  # the prior log odds that unexplained zeros are stale prices, not closures


@dataclass(frozen=True, eq=False)
class ImputedReturns:
    """One series without zeros, and the effect of the imputation on its law.

    Attributes
    ----------
    values : ndarray, shape (n,)
        NaN at times without trading.
    zero_count : int
    added_variance : ndarray
        Equally likely values of the variance that rounding adds to a return.
    censored_below : float
        Returns of smaller magnitude are censored.
    is_stale : bool
        Whether the price moved unobserved at the times without trading, so that the next return
        spans them. Otherwise the market was closed.
    """

    values: Array
    zero_count: int
    added_variance: Array
    censored_below: float = 0.0
    is_stale: bool = False


def find_zeros(returns: Array) -> Array:
    """Find the returns that are zero up to floating-point error. Shape (n,), boolean."""
    sample = np.abs(returns[:: 1 + len(returns) // QUARTILE_SAMPLE_SIZE])
    rank = 3 * len(sample) // 4
    return np.abs(returns) <= ZERO_TOLERANCE * np.partition(sample, rank)[rank]


def merge_stale_returns(returns: Array, is_trading: Array) -> Array:
    """Sum `returns`, shape (..., n), up to each trading time, and scale each sum to one period."""
    ends = np.flatnonzero(is_trading) + 1
    starts = np.append(0, ends[:-1])
    return np.add.reduceat(returns[..., : ends[-1]], starts, axis=-1) / np.sqrt(ends - starts)


def count_stale_spans(is_trading: Array, is_stale: Array) -> Array:
    """Count the periods that each return would span: its own, and the stale ones just before it."""
    waits = np.cumsum(is_stale)
    waits -= np.maximum.accumulate(waits * is_trading)
    return 1.0 + np.append(0, waits[:-1])


def impute_zeros(returns: Array, series: int) -> ImputedReturns:
    """Replace each zero by a value from the interval that rounds to zero.

    On a lattice with tick size d, every return is dithered uniformly over one tick, which leaves
    it nearly Gaussian with d^2 / 4 more variance. Otherwise the returns below a censoring limit
    are spread uniformly, as the density of a return is flat near zero. Zeros that are too many
    for either model are times without trading, and become NaN.

    Parameters
    ----------
    returns : ndarray, shape (n,)
    series : {0, 1}
        Selects the dither sequence, so that two series get uncorrelated dither.

    Returns
    -------
    ImputedReturns
    """
    is_zero = find_zeros(returns)
    zero_count = int(np.count_nonzero(is_zero))
    if not zero_count:
        return ImputedReturns(returns, 0, np.zeros(1))
    magnitudes = np.abs(returns)
    magnitudes[is_zero] = np.inf
    ticks = _estimate_tick_sizes(magnitudes, zero_count)
    is_small = magnitudes < MAX_SMALL_RATIO * ticks
    ratios = magnitudes[is_small] / ticks[is_small]
    is_lattice = _is_on_lattice(ratios)
    if _has_excess_zeros(ratios, zero_count, is_lattice):
        return _drop_zeros(returns, is_zero)
    if is_lattice:
        levels = (np.arange(TICK_QUANTILE_COUNT) + 0.5) / TICK_QUANTILE_COUNT
        added_variance = np.quantile(ticks, levels) ** 2 / 4
        dither = generate_uniform_sequence(np.arange(len(returns)), series) - 0.5
        return ImputedReturns(returns + dither * ticks, zero_count, added_variance)
    limit = _estimate_censoring_limit(magnitudes, zero_count)
    if limit is None:
        return _drop_zeros(returns, is_zero)
    censored = np.flatnonzero(is_zero | (magnitudes < limit))
    values = returns.copy()
    dither = generate_uniform_sequence(censored, series) - 0.5
    signs = np.sign(np.where(is_zero[censored], dither, returns[censored]))
    values[censored] = signs * limit * generate_uniform_sequence(np.arange(len(censored)), series)
    return ImputedReturns(values, zero_count, np.zeros(1), limit)


def generate_uniform_sequence(indices: Array, series: int) -> Array:
    """Generate terms of one of two low-discrepancy sequences in [0, 1), selected by `series`."""
    terms = (indices + 0.5) * _SEQUENCE_STEPS[series]
    return terms - np.floor(terms)


def _estimate_tick_sizes(magnitudes: Array, zero_count: int) -> Array:
    """Estimate the tick size at each return, as the smallest non-zero magnitude nearby."""
    size = len(magnitudes)
    window = max(int(min(ZEROS_PER_WINDOW * size / zero_count, size)), MIN_WINDOW_LENGTH)
    starts = np.arange(0, max(size - window // 2, 1), window)
    minima = np.minimum.reduceat(magnitudes, starts)
    finite = np.flatnonzero(np.isfinite(minima))
    minima = np.interp(np.arange(len(starts)), finite, minima[finite])
    # In a window of high volatility, every return may exceed one tick.
    padded = np.pad(minima, 1, mode="reflect")
    minima = np.minimum(minima, np.maximum(padded[:-2], padded[2:]))
    return np.repeat(minima, np.diff(starts, append=size))


def _has_excess_zeros(ratio: Array, zero_count: int, is_lattice: bool) -> bool:
    """Tell whether rounding cannot explain the zeros, from the small magnitudes in ticks."""
    single_count, below_count = np.count_nonzero(ratio < 1.5), len(ratio)
    # On a lattice, the counts of two ticks and one tick are extrapolated exponentially to zero.
    # Otherwise zeros represent (0, 1), which holds fewer returns than (1, 2.5).
    limit = float(below_count)
    if is_lattice:
        limit = single_count / 2 * max(single_count / (below_count - single_count + 1), 1)
    return bool(zero_count > MAX_ZERO_EXCESS * limit + ZERO_EXCESS_DEVIATIONS * limit**0.5)


def _drop_zeros(returns: Array, is_zero: Array) -> ImputedReturns:
    """Make zeros NaN, and choose between stale prices and closures by a likelihood ratio.

    Magnitudes are taken to be exponential, which is robust to the variation of V.
    """
    spans = np.diff(np.flatnonzero(~is_zero), prepend=-1)
    magnitudes = np.abs(returns[~is_zero])
    magnitudes = np.minimum(magnitudes, np.quantile(magnitudes, WINSOR_LEVEL))
    log_ratio = len(spans) * np.log(magnitudes.sum() / np.sum(magnitudes / np.sqrt(spans)))
    is_stale = bool(log_ratio - np.log(spans).sum() / 2 + STALE_LOG_ODDS > 0)
    values = np.where(is_zero, np.nan, returns)
    return ImputedReturns(values, int(is_zero.sum()), np.zeros(1), is_stale=is_stale)


def _is_on_lattice(ratio: Array) -> bool:
    """Tell whether the magnitudes in ticks cluster at one, with a gap above it."""
    single_count = np.count_nonzero(ratio < MAX_SINGLE_TICK)
    gap_count = np.count_nonzero(np.abs(ratio - GAP_CENTRE) < GAP_RADIUS)
    return bool(single_count >= MIN_SINGLE_TICK_COUNT and gap_count < MAX_GAP_RATIO * single_count)


def _estimate_censoring_limit(magnitudes: Array, zero_count: int) -> float | None:
    """Find the smallest limit below which zeros and small returns together have a flat density.

    `magnitudes` is infinite at the zeros.
    """
    count = min(MAX_CENSORED_PER_ZERO * zero_count, (len(magnitudes) - 2 * zero_count) // 2)
    rank = max(count - 1, 0)
    magnitudes = np.sort(magnitudes[magnitudes <= 2 * np.partition(magnitudes, rank)[rank]])
    limits = magnitudes[: rank + 1]
    below = np.searchsorted(magnitudes, limits)
    above = np.searchsorted(magnitudes, 2 * limits) - below
    is_flat = zero_count + below <= MAX_FLAT_RATIO * above
    if is_flat.any():
        return float(limits[np.argmax(is_flat)])
    return float(limits[-1]) if magnitudes[0] > MIN_RESOLUTION_RATIO * limits[-1] else None
