"""Market closures, and the number of trading periods per year.

The periods of a year are the periods observed over the calendar time that they span. Nights,
weekends and holidays are part of that time, whether their rows are absent, blank or forward-filled.
A gap in the data is part of neither.
"""

import numpy as np

from driftvol.io.asset_rows import AssetRows
from driftvol.io.options import DAY, YEAR
from driftvol.numerics.arrays import Array

WEEK = 7 * DAY
MAX_CLOSURE = 5.5 * DAY  # Easter lasts five days from close to close; a longer step is a gap
MAX_STEP_RATIO = 1.6  # to the median step of weekly or slower data: under two, above 31 / 28
MAX_HOLIDAY_FRACTION = 0.06  # 16 weekdays a year, about the most that an exchange closes
TRADING_DAYS, WEEKDAYS = 252.0, 260.0  # conventions, for samples too short to estimate them
# The following were chosen during development.
MIN_CLOSED_FRACTION = 0.9  # of unchanged rows, on a weekday when the market is closed
MIN_SPARSE_FRACTION = 0.75  # of blank rows, in a series that is slower than its table
MIN_NIGHT = 3 * 3600.0  # a longer pause ends the trading day
MAX_MISSING_BARS = 4  # consecutive; a longer pause that is also a night is a closure
# Seconds of unchanged prices from which a closure is possible, and from which it is certain.
MIN_PAUSE, MIN_CERTAIN_PAUSE = 1800.0, 12 * 3600.0
STALE_RUN_SIGNIFICANCE = 0.01  # the expected number of stale runs that are misread as closures
MIN_RECURRENCE = 0.2  # of the days from a scheduled pause's first occurrence to its last
MIN_OCCURRENCES = 4  # of a scheduled pause, unless the sample has fewer days
MIN_CONTINUOUS_FRACTION = 0.1  # of trading time over a day after an open, in a 24-hour market
MIN_WEEKS = 4  # with fewer, one holiday changes the variance by over 5%
MIN_WEEKEND_FRACTION = 0.15  # of bars, in a market that trades seven days a week


def remove_closed_days(asset: AssetRows) -> None:
    """Exclude the blank or forward-filled weekends of daily data, and its blank holidays."""
    if np.median(np.diff(asset.times)) >= 2 * DAY:
        return
    # Counted from the first row, so that neither the time zone nor the weekend's days matter.
    weekday = np.rint((asset.times - asset.times[0]) / DAY).astype(int) % 7
    is_unchanged = asset.find_unchanged_rows()
    counts = np.bincount(weekday[1:], minlength=7)
    is_closed = np.bincount(weekday[1:], is_unchanged[1:], 7) >= MIN_CLOSED_FRACTION * counts
    if not is_closed.all():
        asset.exclude_rows(is_closed[weekday] & is_unchanged, "weekend rows without trading")
    is_blank = np.isnan(asset.values)
    is_daily = np.median(np.diff(asset.times)) < 2 * DAY
    if is_blank.mean() > MIN_SPARSE_FRACTION or (
        is_daily and is_blank.mean() <= MAX_HOLIDAY_FRACTION and asset.is_log_price
    ):
        asset.exclude_rows(is_blank, "rows with a missing value")


def count_daily_periods(seconds: Array) -> tuple[Array, float]:
    """Return a mask of the daily or longer steps that are not gaps, and the periods per year."""
    steps = np.diff(seconds)
    is_one_period = steps <= max(MAX_CLOSURE, MAX_STEP_RATIO * np.median(steps))
    return is_one_period, float(YEAR / steps[is_one_period].mean())


def remove_closed_bars(asset: AssetRows, step: float) -> None:
    """Exclude runs of unchanged bars of `step` seconds that are too long to be stale prices."""
    is_unchanged = asset.find_unchanged_rows()
    edges = np.flatnonzero(np.diff(is_unchanged, prepend=False, append=False))
    run_lengths = edges[1::2] - edges[::2]
    # If bars were stale independently, the lengths would be geometric with this ratio.
    ratio = min(len(run_lengths) / max(int(np.sum(~is_unchanged)), 1), 1.0)
    is_improbable = len(run_lengths) * ratio ** (run_lengths - 1.0) < STALE_RUN_SIGNIFICANCE
    is_closed = run_lengths * step >= np.where(is_improbable, MIN_PAUSE, MIN_CERTAIN_PAUSE)
    if is_closed.any() and len(run_lengths) < np.count_nonzero(~is_unchanged):
        is_unchanged[is_unchanged] = is_closed.repeat(run_lengths)
        asset.exclude_rows(is_unchanged, "unchanged rows while the market was closed")


def split_trading_days(seconds: Array, step: float) -> tuple[Array, Array, bool]:
    """Assign bars that are `step` seconds apart to trading days.

    Returns
    -------
    day : ndarray of int, shape (n,)
    phase : ndarray, shape (n,)
        The seconds since that day's trading began.
    is_continuous : bool
        Whether the market stays open at night. Days then begin at midnight.
    """
    opens = np.flatnonzero(np.append(True, np.diff(seconds) > max(MIN_NIGHT, 1.5 * step)))
    lengths = seconds[np.append(opens[1:] - 1, -1)] - seconds[opens]
    is_continuous = np.maximum(lengths - DAY, 0).sum() > MIN_CONTINUOUS_FRACTION * lengths.sum()
    starts = seconds[opens]
    if is_continuous:
        midnights = np.arange(seconds[0] // DAY, seconds[-1] // DAY + 1) * DAY
        opens = np.unique(np.searchsorted(seconds, midnights))
        starts = seconds[opens] // DAY * DAY
    counts = np.diff(opens, append=len(seconds))
    day = np.arange(len(opens), dtype=np.int32).repeat(counts)
    return day, seconds - starts.repeat(counts), bool(is_continuous)


def count_intraday_periods(seconds: Array, step: float) -> float:
    """Count the bars of a year, from the times of bars that are `step` seconds apart."""
    steps = np.diff(seconds)
    is_closure = _find_closures(seconds, steps, step)
    # Isolated missing bars still count as trading periods.
    periods = np.where(is_closure, 0, np.rint(steps / step))
    is_gap = steps > MAX_CLOSURE
    elapsed = np.cumsum(np.where(is_gap, 0, steps))
    weeks = elapsed[-1] // WEEK
    if weeks >= MIN_WEEKS and np.count_nonzero(is_gap) <= weeks / 2:
        # Whole weeks have the correct fraction of weekends.
        count = np.searchsorted(elapsed, weeks * WEEK + step / 2)
        return float(periods[:count].sum() * YEAR / (weeks * WEEK))
    day, _, is_continuous = split_trading_days(seconds, step)
    if not is_continuous:
        return float(np.median(np.bincount(day[1:], periods)) * TRADING_DAYS)
    is_weekend = np.isin(seconds // DAY % 7, (2, 3))  # 1970 began on a Thursday
    days = YEAR / DAY if is_weekend.mean() > MIN_WEEKEND_FRACTION else WEEKDAYS
    return float(periods.sum() / steps[~is_closure | (steps <= MIN_NIGHT)].sum() * DAY * days)


def _find_closures(seconds: Array, steps: Array, step: float) -> Array:
    """Mask the steps across a night, or across a pause that recurs at one time of day."""
    is_closure = steps > max(MIN_NIGHT, MAX_MISSING_BARS * step)
    pauses = np.flatnonzero(steps > max(1.5 * step, MIN_PAUSE))
    dates, phases = np.divmod(seconds[pauses], DAY)
    schedule = np.rint(phases / step) + 1j * np.rint(steps[pauses] / step)  # start and length
    _, first, schedule_indices, counts = np.unique(schedule, True, True, True)
    last = np.zeros(len(first))
    np.maximum.at(last, schedule_indices, np.arange(len(pauses)))
    day_counts = dates[last.astype(int)] - dates[first] + 1
    min_count = np.clip(np.ptp(seconds) / DAY, 2, MIN_OCCURRENCES).astype(int)
    is_scheduled = counts >= np.maximum(min_count, MIN_RECURRENCE * day_counts)
    is_closure[pauses] |= is_scheduled[schedule_indices]
    return is_closure
