"""From an asset's observations to its returns, each with the time that it spans."""

from dataclasses import replace

import numpy as np

from driftvol.datasets.durations import DAY, YEAR
from driftvol.datasets.intraday_factors import estimate_factors, predict_factors
from driftvol.datasets.return_series import AssetReturns, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.io import calendars, intraday
from driftvol.io.asset_rows import AssetRows
from driftvol.io.time_units import STEP_SAMPLE_SIZE
from driftvol.numerics.arrays import Array

MIN_DAILY_STEP = 0.8 * DAY  # above half a day, and below a day that daylight saving shortens
MAX_TICKS_PER_ROW = 1000  # bounds the memory that a clock can take


def is_daily(seconds: Array) -> bool:
    """Return whether the median step between distinct `seconds` is about a day or more."""
    steps = np.diff(np.sort(seconds[: intraday.SAMPLE_SIZE]))
    return bool(np.any(steps > 0) and np.mean(steps[steps > 0] > MIN_DAILY_STEP) >= 0.5)


def find_bar_length(asset: AssetRows, has_clock: bool) -> float | None:
    """Exclude closed bars, and return the seconds of a bar: 0 for ticks, None without bars."""
    is_missing = np.isnan(asset.values)
    if asset.time_kind not in ("M", "m") or (not has_clock and is_daily(asset.times[~is_missing])):
        return None
    step = intraday.find_regular_step(asset.times[~is_missing])
    # The next price spans a missing one. A missing return stays, as its time is left out with it.
    if asset.is_log_price or step != intraday.find_regular_step(asset.times):
        asset.exclude_rows(is_missing, "rows with a missing value")
    if step:
        calendars.remove_closed_bars(asset, step)
    return None if step and not has_clock and is_daily(asset.times) else step


def compute_returns(asset: AssetRows, bar_length: float | None, clock: float) -> AssetReturns:
    """Compute returns by the asset's own calendar. A positive `clock` resamples intraday prices."""
    if bar_length is not None:
        asset = _resample(asset, clock) if clock else asset
        return _compute_intraday_returns(asset, clock or bar_length)
    asset.remove_repeated_rows()
    if asset.time_kind not in ("M", "m"):
        return asset.compute_returns()
    calendars.remove_closed_days(asset)
    calendars.require_one_frequency(asset)
    steps = np.diff(asset.times)
    max_span = calendars.compute_max_span(float(np.median(steps)))
    frequency = float(YEAR / steps[steps <= max_span].mean())
    return _weight_closures(replace(asset.compute_returns(), periods_per_year=frequency), max_span)


def _weight_closures(returns: AssetReturns, max_span: float) -> AssetReturns:
    """Let each return that spans over `max_span` seconds count for all the periods in that time."""
    is_long = returns.spans > max_span
    if not is_long.any() or returns.periods_per_year is None:
        return returns
    periods = returns.spans[is_long].astype(float) * returns.periods_per_year / YEAR
    factors, gaps = returns.factors * np.ones(len(is_long)), returns.gaps.copy()
    factors[is_long] = np.sqrt(periods)
    gaps[is_long] += np.maximum(np.rint(periods) - 1, 0).astype(gaps.dtype)
    return replace(returns, factors=factors, gaps=gaps)


def _resample(asset: AssetRows, clock: float) -> AssetRows:
    if not asset.is_log_price:
        raise InputError(f"the returns {asset.name!r} cannot be resampled on a clock: pass prices")
    if np.ptp(asset.times) / clock > MAX_TICKS_PER_ROW * len(asset.times):
        raise InputError(f"{format_option('clock')} of {clock:g} s is far finer than the data")
    ticks, last = intraday.sample_on_clock(asset.times, clock)
    require_enough_returns(len(ticks), f"ticks of the {format_option('clock')}")
    asset.mark_rows(asset.rows, "prices between ticks of the clock")
    asset.select_rows(last)
    asset.times = ticks
    return asset


def _compute_intraday_returns(asset: AssetRows, step: float) -> AssetReturns:
    asset.exclude_rows(np.diff(asset.times, append=np.inf) == 0, "earlier rows of a repeated time")
    calendars.require_one_frequency(asset)
    steps_per_year, end = calendars.count_intraday_steps(asset.times, step)
    returns, max_span = asset.compute_returns(), calendars.compute_max_span(step)
    is_usual = returns.spans <= max_span
    usual = slice(None) if is_usual.all() else is_usual
    times, factors = returns.times[usual], np.ones(len(is_usual))
    factors[usual] = estimate_factors(times, returns.values[usual], returns.spans[usual], step)
    factors *= calendars.count_periods_per_step(asset.times[:STEP_SAMPLE_SIZE], step) ** 0.5
    returns = replace(
        returns,
        step=step,
        periods_per_year=steps_per_year * float(np.mean(factors[usual][times <= end] ** 2)),
        factors=factors,
        coming_factors=predict_factors(times, factors[usual], step),
    )
    return _weight_closures(returns, max_span)
