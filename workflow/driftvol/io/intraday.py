"""Prices within the day: a clock for irregular ticks, and the time-of-day factor."""

import numpy as np

from driftvol.io.calendars import MIN_NIGHT, MIN_PAUSE, split_trading_days
from driftvol.numerics.arrays import Array

CLOCKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)  # the usual bars, in seconds
# The thresholds were chosen during development.
MIN_REGULAR_SHARE, MAX_JITTER = 0.7, 0.1  # of steps that are within this share of the usual one
MIN_FRESH_SHARE = 0.95  # of a clock's intervals that must hold a trade
MAX_BOUNCE_CORRELATION, MIN_BOUNCE_SCORE = -0.05, 3.0  # of successive returns; in standard errors
MIN_CLOCK_RETURNS = 500
PAUSE_RATIO = 20  # to the 90th percentile of the time between trades
MAX_BINS, RETURNS_PER_BIN = 48, 100
MIN_RELATIVE_LEVEL, MIN_FACTOR = 1e-3, 0.05  # floors for days and bins of zero returns
SAMPLE_SIZE = 1_000_000  # returns that determine a correlation or a factor well enough


def find_regular_step(seconds: Array) -> float | None:
    """Return the seconds between bars, or None for irregular ticks."""
    steps = np.diff(seconds[:SAMPLE_SIZE])
    steps = steps[steps <= max(MIN_NIGHT, 1.5 * np.quantile(steps, 0.25))]
    usual = float(np.median(steps))
    is_regular = np.mean(np.abs(steps - usual) <= MAX_JITTER * usual) >= MIN_REGULAR_SHARE
    return usual if usual and is_regular else None


def detect_bounce(returns: Array) -> bool:
    """Test whether successive `returns` are negatively correlated, as under a bid-ask bounce."""
    returns = returns[:SAMPLE_SIZE]
    products = returns[1:] * returns[:-1]
    bound = min(
        -MIN_BOUNCE_SCORE * np.linalg.norm(products), MAX_BOUNCE_CORRELATION * (returns @ returns)
    )
    return bool(products.sum() < bound)


def select_clock(seconds: Array, log_prices: Array) -> float:
    """Return the finest clock, in seconds, on which prices are fresh and do not bounce."""
    opens, closes = _find_sessions(seconds, 0)
    usable = [each for each in CLOCKS if each * len(seconds) >= np.sum(closes - opens)]
    for clock in usable or CLOCKS[-1:]:
        ticks, last = sample_on_clock(seconds, clock)
        if len(ticks) < 2 * MIN_CLOCK_RETURNS:
            break
        returns = np.diff(log_prices[last])[np.diff(ticks) < 1.5 * clock]
        if np.mean(np.diff(last) > 0) >= MIN_FRESH_SHARE and not detect_bounce(returns):
            break
    return float(clock)


def sample_on_clock(seconds: Array, clock: float) -> tuple[Array, Array]:
    """Return the ticks of a `clock` that stops with the market, and the last trade at each."""
    opens, closes = _find_sessions(seconds, clock)
    firsts = np.ceil(opens / clock)
    counts = (np.floor(closes / clock) - firsts + 1).astype(int)
    ticks = (
        np.arange(counts.sum()) + np.repeat(firsts - np.cumsum(counts) + counts, counts)
    ) * clock
    return ticks, np.maximum(np.searchsorted(seconds, ticks, side="right") - 1, 0)


def estimate_seasonal_factors(seconds: Array, returns: Array, step: float) -> Array:
    """Estimate the usual size of a return at each one's time of day, with a mean square of one."""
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
    breaks = np.flatnonzero(
        steps > max(MIN_PAUSE, PAUSE_RATIO * np.quantile(steps[:SAMPLE_SIZE], 0.9), clock)
    )
    return seconds[np.append(0, breaks + 1)], seconds[np.append(breaks, -1)]


def _estimate_log_pattern(day: Array, phase: Array, size: Array) -> tuple[Array, Array]:
    """Return times of day, and the log of the usual `size` there relative to each day's mean."""
    day_count, bin_count = day[-1] + 1, int(np.clip(len(size) // RETURNS_PER_BIN, 1, MAX_BINS))
    # Narrower bins where the pattern is steep: after the open and before the close.
    even = np.arange(1, bin_count) / bin_count
    member = np.searchsorted(np.quantile(phase, even / 2 + (1 - np.cos(np.pi * even)) / 4), phase)
    member = np.unique(member, return_inverse=True)[1]
    counts = np.bincount(member)
    if day_count < 2 or len(counts) < 2 or not size.any():
        return np.zeros(1), np.zeros(1)
    level = np.bincount(day, size) / np.bincount(day)
    size = size / np.maximum(level, MIN_RELATIVE_LEVEL * level.mean())[day]
    mean = np.maximum(np.bincount(member, size) / counts, MIN_FACTOR)
    # Variation between days is volatility, not seasonality: shrink the pattern by that share.
    by_day = np.bincount(day * len(counts) + member, size - mean[member], day_count * len(counts))
    spread = np.sum(by_day.reshape(day_count, -1) ** 2, axis=0) * day_count / (day_count - 1)
    error, logs = np.mean(spread / (counts * mean) ** 2), np.log(mean)
    return np.bincount(member, phase) / counts, logs * (
        1 - error / logs.var() if logs.var() > error else 0
    )
