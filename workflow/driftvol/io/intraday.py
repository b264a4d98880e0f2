"""Prices within the day: regular bars, or a clock for irregular ticks."""

import numpy as np

from driftvol.io.calendars import MIN_PAUSE
from driftvol.numerics.arrays import Array

CLOCKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)  # the usual bars, in seconds
# The thresholds were chosen during development.
MIN_REGULAR_FRACTION, MAX_JITTER = 0.7, 0.1  # of steps within this relative error of the median
MIN_TRADED_FRACTION = 0.95  # of a clock's intervals that must hold a trade
MAX_BOUNCE_CORRELATION, MIN_BOUNCE_SCORE = -0.05, 3.0  # of successive returns; in standard errors
MIN_CLOCK_RETURNS = 500
PAUSE_RATIO = 20  # to the 90th percentile of the time between trades
SAMPLE_SIZE = 1_000_000  # steps used to estimate a median or a correlation


def find_regular_step(seconds: Array) -> float:
    """Return the seconds between bars, or 0 for irregular ticks that a clock can sample."""
    steps = np.diff(seconds[:SAMPLE_SIZE])
    steps = steps[steps <= max(MIN_PAUSE, 1.5 * np.quantile(steps, 0.25))]
    median_step = float(np.quantile(steps, 0.5, method="lower"))
    regular_fraction = np.mean(np.abs(steps - median_step) <= MAX_JITTER * median_step)
    return median_step * bool(regular_fraction >= MIN_REGULAR_FRACTION or median_step >= MIN_PAUSE)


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


def _find_sessions(seconds: Array, clock: float) -> tuple[Array, Array]:
    steps = np.diff(seconds)
    min_pause = max(MIN_PAUSE, PAUSE_RATIO * np.quantile(steps[:SAMPLE_SIZE], 0.9), clock)
    breaks = np.flatnonzero(steps > min_pause)
    return seconds[np.append(0, breaks + 1)], seconds[np.append(breaks, -1)]
