"""Prices within the day: a clock for irregular ticks, and the time-of-day factor."""

import numpy as np

from driftvol.io.calendars import MIN_NIGHT, MIN_PAUSE, split_trading_days
from driftvol.numerics.arrays import Array

CLOCKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)  # the usual bars, in seconds
# The thresholds were chosen during development.
MIN_REGULAR_FRACTION, MAX_JITTER = 0.7, 0.1  # of steps within this relative error of the median
MIN_TRADED_FRACTION = 0.95  # of a clock's intervals that must hold a trade
MAX_BOUNCE_CORRELATION, MIN_BOUNCE_SCORE = -0.05, 3.0  # of successive returns; in standard errors
MIN_CLOCK_RETURNS = 500
PAUSE_RATIO = 20  # to the 90th percentile of the time between trades
MAX_BINS, RETURNS_PER_BIN = 48, 100
MIN_RELATIVE_LEVEL, MIN_FACTOR = 1e-3, 0.05  # floors for days and bins of zero returns
SAMPLE_SIZE = 1_000_000  # returns used to estimate a correlation or a seasonal factor


def find_regular_step(seconds: Array) -> float | None:
    """Return the seconds between bars, or None for irregular ticks."""
    steps = np.diff(seconds[:SAMPLE_SIZE])
    steps = steps[steps <= max(MIN_NIGHT, 1.5 * np.quantile(steps, 0.25))]
    median_step = float(np.median(steps))
    regular_fraction = np.mean(np.abs(steps - median_step) <= MAX_JITTER * median_step)
    return median_step if median_step and regular_fraction >= MIN_REGULAR_FRACTION else None


def has_bid_ask_bounce(returns: Array) -> bool:
    """Test whether successive `returns` are negatively correlated, as under a bid-ask bounce."""
    returns = returns[:SAMPLE_SIZE]
    products = returns[1:] * returns[:-1]
    score_bound = -MIN_BOUNCE_SCORE * np.linalg.norm(products)
    return bool(products.sum() < min(score_bound, MAX_BOUNCE_CORRELATION * (returns @ returns)))


def select_clock(seconds: Array, log_prices: Array) -> float:
    """Return the shortest sampling interval, in seconds, without stale prices or bounce."""
    opens, closes = _find_sessions(seconds, 0)
    candidates = [clock for clock in CLOCKS if clock * len(seconds) >= np.sum(closes - opens)]
    for clock in candidates or CLOCKS[-1:]:
        ticks, last = sample_on_clock(seconds, clock)
        if len(ticks) < 2 * MIN_CLOCK_RETURNS:
            break
        returns = np.diff(log_prices[last])[np.diff(ticks) < 1.5 * clock]
        if np.mean(np.diff(last) > 0) >= MIN_TRADED_FRACTION and not has_bid_ask_bounce(returns):
            break
    return float(clock)


def sample_on_clock(seconds: Array, clock: float) -> tuple[Array, Array]:
    """Return sampling times `clock` seconds apart in each session, and each one's last trade."""
    opens, closes = _find_sessions(seconds, clock)
    firsts = np.ceil(opens / clock)
    counts = (np.floor(closes / clock) - firsts + 1).astype(int)
    offsets = np.repeat(firsts - np.cumsum(counts) + counts, counts)
    ticks = (np.arange(counts.sum()) + offsets) * clock
    return ticks, np.maximum(np.searchsorted(seconds, ticks, side="right") - 1, 0)


def estimate_seasonal_factors(seconds: Array, returns: Array, step: float) -> Array:
    """Estimate the time-of-day factor of each of `returns`, normalised to a mean square of 1."""
    day, phase, _ = split_trading_days(seconds, step)
    stride = 1 + len(returns) // SAMPLE_SIZE
    is_sampled = (np.arange(day[-1] + 1) % stride == 0)[day]
    phases, logs = _estimate_log_pattern(
        day[is_sampled] // stride, phase[is_sampled], np.abs(returns[is_sampled])
    )
    factors = np.interp(phase, phases, np.exp(logs))
    factors /= np.sqrt(factors @ factors / len(factors))
    return factors


def _find_sessions(seconds: Array, clock: float) -> tuple[Array, Array]:
    steps = np.diff(seconds)
    min_pause = max(MIN_PAUSE, PAUSE_RATIO * np.quantile(steps[:SAMPLE_SIZE], 0.9), clock)
    breaks = np.flatnonzero(steps > min_pause)
    return seconds[np.append(0, breaks + 1)], seconds[np.append(breaks, -1)]


def _estimate_log_pattern(day: Array, phase: Array, magnitudes: Array) -> tuple[Array, Array]:
    """Return times of day, and the log mean of `magnitudes` at each, relative to the daily mean."""
    day_count = day[-1] + 1
    bin_count = int(np.clip(len(magnitudes) // RETURNS_PER_BIN, 1, MAX_BINS))
    # Narrower bins where the pattern is steep: after the open and before the close.
    uniform_levels = np.arange(1, bin_count) / bin_count
    edges = np.quantile(phase, uniform_levels / 2 + (1 - np.cos(np.pi * uniform_levels)) / 4)
    bin_index = np.unique(np.searchsorted(edges, phase), return_inverse=True)[1]
    counts = np.bincount(bin_index)
    if day_count < 2 or len(counts) < 2 or not magnitudes.any():
        return np.zeros(1), np.zeros(1)
    level = np.bincount(day, magnitudes) / np.bincount(day)
    magnitudes = magnitudes / np.maximum(level, MIN_RELATIVE_LEVEL * level.mean())[day]
    mean = np.maximum(np.bincount(bin_index, magnitudes) / counts, MIN_FACTOR)
    # Variation between days is volatility, not seasonality: shrink the pattern by that fraction.
    by_day = np.bincount(
        day * len(counts) + bin_index, magnitudes - mean[bin_index], day_count * len(counts)
    )
    variance = np.sum(by_day.reshape(day_count, -1) ** 2, axis=0) * day_count / (day_count - 1)
    error, logs = np.mean(variance / (counts * mean) ** 2), np.log(mean)
    shrinkage = 1 - error / logs.var() if logs.var() > error else 0
    return np.bincount(bin_index, phase) / counts, logs * shrinkage
