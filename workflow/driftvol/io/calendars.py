"""Market closures, and the number of trading periods per year.

Every return keeps the time that it spans, nights, weekends and holidays included, whether their
rows are absent, blank or forward-filled. A return that is left out takes its time with it.
"""

import numpy as np

from driftvol.datasets.durations import DAY, YEAR
from driftvol.errors import InputError, format_option
from driftvol.io.asset_rows import AssetRows
from driftvol.numerics.arrays import Array, find_runs

WEEK, CLOCK_CHANGE = 7 * DAY, 3600.0
MAX_CLOSURE = 5.5 * DAY  # Easter lasts five days from close to close; a longer step is a gap
MAX_STEP_RATIO = 1.6  # between two steps of one frequency: under two, above 31 / 28
MAX_HOLIDAY_FRACTION = 0.06  # 16 weekdays a year, about the most that an exchange closes
# The following were chosen during development.
# Price changes at a closed time over those expected at the average rate, and the fewest expected.
MAX_CLOSED_ACTIVITY, MIN_EXPECTED_CHANGES = 0.15, 4
MAX_MISSING_BARS = 3  # consecutive; a longer step is one period, like a closure
# Seconds of unchanged prices from which a closure is possible, and from which it is certain.
MIN_PAUSE, MIN_CERTAIN_PAUSE = 1800.0, 12 * 3600.0
STALE_RUN_SIGNIFICANCE = 0.01  # the expected number of stale runs that are misread as closures
FREQUENCY_SIGNIFICANCE = 1e-6  # likewise, of runs of missing rows misread as another frequency
MIN_FREQUENCY_STEPS = 10  # fewer short steps are stray rows
MIN_WEEKS = 4  # with fewer, one holiday changes the variance by over 5%


def compute_max_span(step: float) -> float:
    """Compute the longest span that is not a gap, for a usual `step`. Both are in seconds."""
    return max(MAX_CLOSURE, MAX_STEP_RATIO * step)


def remove_closed_days(asset: AssetRows) -> None:
    """Exclude blank or forward-filled weekends, blank holidays, and blanks between slower rows."""
    if np.median(np.diff(asset.times)) < 2 * DAY:
        # Counted from the first row, so that neither the time zone nor the weekend's days matter.
        weekday = np.rint((asset.times - asset.times[0]) / DAY).astype(int) % 7
        asset.exclude_rows(_find_closed_phases(asset, weekday), "weekend rows without trading")
    is_blank = np.isnan(asset.values)
    steps = np.diff(asset.times[~is_blank])
    # The next price spans a blank row. The next return does so only in a regular, slower series.
    level, bound = (0.5, MAX_STEP_RATIO * DAY) if asset.is_log_price else (0.1, MAX_CLOSURE)
    is_slower = np.quantile(steps, level) > bound
    if is_slower or (asset.is_log_price and is_blank.mean() <= MAX_HOLIDAY_FRACTION):
        asset.exclude_rows(is_blank, "rows with a missing value")


def remove_closed_bars(asset: AssetRows, step: float) -> None:
    """Exclude unchanged bars of `step` seconds at closed times of day, or in very long runs."""
    is_unchanged = asset.find_unchanged_rows()
    run_lengths, reason = find_runs(is_unchanged)[1], "unchanged rows while the market was closed"
    # If bars were stale independently, the lengths would be geometric with this ratio.
    ratio = min(len(run_lengths) / max(int(np.sum(~is_unchanged)), 1), 1.0)
    is_improbable = len(run_lengths) * ratio ** (run_lengths - 1.0) < STALE_RUN_SIGNIFICANCE
    is_closed = run_lengths * step >= np.where(is_improbable, MIN_PAUSE, MIN_CERTAIN_PAUSE)
    if is_closed.any() and len(run_lengths) < np.count_nonzero(~is_unchanged):
        is_unchanged[is_unchanged] = is_closed.repeat(run_lengths)
        asset.exclude_rows(is_unchanged, reason)
    phases = asset.times.astype(int) % int(DAY) // max(round(step), 1)
    asset.exclude_rows(_find_closed_phases(asset, phases), reason)


def require_one_frequency(asset: AssetRows) -> None:
    """Raise InputError if long steps run on for more than closures and missing rows explain."""
    steps = np.diff(asset.times)
    is_long = steps > MAX_STEP_RATIO * np.sort(steps)[MIN_FREQUENCY_STEPS]
    starts, lengths = find_runs(is_long)
    # If steps were long independently, the lengths would be geometric with this ratio.
    ratios = (lengths.sum() - lengths + 1) / (len(steps) - lengths + 1)
    is_change = len(lengths) * ratios ** (lengths - 1.0) < FREQUENCY_SIGNIFICANCE
    for start, stop in zip(starts[is_change], (starts + lengths)[is_change], strict=True):
        if np.median(steps[start:stop]) * (stop - start) > MAX_CLOSURE:  # unlike a quiet night
            raise InputError(
                f"the frequency of {asset.name!r} changes, and is lower from "
                f"{asset.describe_row(start)} to {asset.describe_row(stop)}: select one part with "
                f"{format_option('start')} and {format_option('end')}"
            )


def count_intraday_steps(seconds: Array, step: float) -> tuple[float, float]:
    """Count the steps of a year, for bars of length `step` that end at `seconds`.

    They are counted over whole weeks, which have the correct fraction of nights and weekends. A
    short sample has whole days instead, of a week of five, or of seven if it trades all weekend.

    Returns
    -------
    steps_per_year : float
    end : float
        The time at which the whole weeks or days end.
    """
    steps, cycle, open_fraction = np.diff(seconds), WEEK, 1.0
    is_shortened = is_gap = steps > compute_max_span(step)
    if steps[~is_gap].sum() < WEEK * max(MIN_WEEKS, 2 * int(is_gap.sum())) and step < DAY:
        cycle, weekdays = DAY, seconds.astype(int) // int(DAY) % 7
        if not np.bincount(weekdays, minlength=7)[2:4].all():  # 1970 began on a Thursday
            is_shortened, open_fraction = steps > DAY, 5 / 7
    # Only whole days are removed, so that the elapsed time keeps the phase of the sessions.
    steps[is_shortened] -= (steps[is_shortened] + CLOCK_CHANGE) // DAY * DAY
    elapsed = np.cumsum(steps, out=steps)
    duration = max(float(elapsed[-1] + step / 2) // cycle, 1) * cycle
    count = int(np.count_nonzero(elapsed < duration + step / 2))
    return count * YEAR / duration * open_fraction, float(seconds[count])


def count_periods_per_step(seconds: Array, step: float) -> float:
    """Count each missing bar as a period. A break, which recurs at its time of day, is one."""
    bars, phases = np.rint(np.diff(seconds) / step), (seconds[:-1] % DAY / max(step, 1)).astype(int)
    is_break = (2 * np.bincount(phases, bars > 1) > np.bincount(phases))[phases]
    return float(np.where(is_break | (bars > MAX_MISSING_BARS + 1), 1, np.maximum(bars, 1)).mean())


def _find_closed_phases(asset: AssetRows, phases: Array) -> Array:
    """Mask the unchanged rows at `phases` (weekdays or times of day) that hardly ever change."""
    is_unchanged, counts = asset.find_unchanged_rows(), np.bincount(phases)
    changes = np.bincount(phases[1:], ~is_unchanged[1:], len(counts))
    expected = counts * changes.sum() / len(phases)
    is_closed = (changes < MAX_CLOSED_ACTIVITY * expected) & (expected >= MIN_EXPECTED_CHANGES)
    return is_closed[phases] & is_unchanged
