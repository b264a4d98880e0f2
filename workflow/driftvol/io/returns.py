"""From each asset's observations to returns over one period of trading, and a ReturnSeries."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.io.calendars import (
    count_daily_periods,
    count_intraday_periods,
    remove_closed_bars,
    remove_closed_days,
)
from driftvol.io.intraday import (
    SAMPLE_SIZE,
    detect_bounce,
    estimate_seasonal_factors,
    find_regular_step,
    sample_on_clock,
    select_clock,
)
from driftvol.io.observations import AssetReturns, Observations
from driftvol.io.options import DAY
from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_items

MIN_DAILY_STEP = 0.8 * DAY  # above half a day, and below a day that daylight saving shortens
MAX_TICKS_PER_ROW = 1000  # bounds the memory that a clock can take


@dataclass(frozen=True)
class SampledReturns:
    """An asset's `returns`, with the usual `step` between them in the unit of its times."""

    returns: AssetReturns
    step: float
    periods_per_year: float | None = None
    seasonal_factors: Array | None = None


def is_daily(seconds: Array) -> bool:
    """Tell whether the median step between distinct times, in any order, is about a day or more."""
    steps = np.diff(np.unique(seconds[:SAMPLE_SIZE]))
    return bool(np.any(steps > 0) and np.nanmedian(steps) > MIN_DAILY_STEP)


def compute_undated_returns(observations: Observations) -> SampledReturns:
    """Compute returns between successive rows."""
    observations.remove_repeated_rows()
    return SampledReturns(
        observations.compute_returns(), float(np.median(np.diff(observations.times)))
    )


def compute_dated_returns(
    assets: list[Observations], clock: float | None, log: PreprocessingLog
) -> list[SampledReturns]:
    """Compute each asset's returns by its own calendar. Irregular ticks share one `clock`."""
    steps: dict[int, float | None] = {}
    for index, asset in enumerate(assets):
        is_missing = np.isnan(asset.values)
        if clock or not is_daily(asset.times[~is_missing]):
            asset.exclude_rows(is_missing, "rows with a missing value")
            steps[index] = step = find_regular_step(asset.times)
            if step:
                remove_closed_bars(asset, step)
                if not clock and is_daily(asset.times):  # daily prices, filled to a finer step
                    del steps[index]
    irregular = [assets[index] for index, step in steps.items() if step is None]
    if irregular and not clock:
        clock = max(select_clock(asset.times, asset.values) for asset in irregular)
    if clock:
        log.notes.append(f"Prices were put on a clock of {clock:g} s.")
        for index in steps:
            _resample(assets[index], clock)

    def sample_returns(index: int) -> SampledReturns:
        if index in steps:
            return _compute_intraday_returns(assets[index], clock or steps[index] or 0.0)
        return _compute_daily_returns(assets[index])

    sampled = list(map_items(sample_returns, range(len(assets)), "Computing returns"))
    for index in steps:
        if detect_bounce(sampled[index].returns.values):
            log.notes.append(
                f"Successive returns of {assets[index].name!r} are negatively correlated, as under "
                f"a bid-ask bounce, which inflates volatility: try a coarser "
                f"{format_option('clock')}."
            )
    if factors := [each.seasonal_factors for each in sampled if each.seasonal_factors is not None]:
        log.notes.append(
            f"Returns were divided by a time-of-day factor from {min(map(np.min, factors)):.2f} to "
            f"{max(map(np.max, factors)):.2f}. Variance from outside trading hours is not included."
        )
    return sampled


def align_returns(
    names: list[str], sampled: list[SampledReturns], extras: dict[str, list[Array]], annualise: bool
) -> ReturnSeries:
    """Put the assets' returns on the union of their times.

    Parameters
    ----------
    names : list of str, length d
    sampled : list of SampledReturns, length d
    extras : dict
        For each further column, its values in the table's rows for each asset.
    annualise : bool
        Whether `dt` is the shortest period of any asset, in years, or else 1. Returns over a longer
        period are scaled to `dt`, which leaves their annual variance as it is.
    """
    own_times = [each.returns.times for each in sampled]
    times = reduce(
        lambda union, own: union if np.array_equal(union, own) else np.union1d(union, own),
        own_times,
    )
    frequencies = np.array(
        [each.periods_per_year if annualise else 1.0 for each in sampled], dtype=float
    )
    scales = np.sqrt(frequencies.max() / frequencies)
    shape = len(times), len(sampled)
    values, gaps = np.full(shape, np.nan, order="F"), np.zeros(shape, np.int32, order="F")
    has_factors = np.any(scales != 1) or any(each.seasonal_factors is not None for each in sampled)
    factors = np.ones(shape, order="F") if has_factors else None
    extra_columns = {name: np.full(shape, np.nan) for name in extras}
    for column, each in enumerate(sampled):
        own = each.returns
        rows = slice(None) if len(own.times) == len(times) else np.searchsorted(times, own.times)
        values[rows, column], gaps[rows, column] = own.values, own.gaps
        if factors is not None:
            factors[rows, column] = 1 if each.seasonal_factors is None else each.seasonal_factors
        for name, columns in extras.items():
            extra_columns[name][rows, column] = columns[column][own.rows]
    if factors is not None:
        factors *= scales
        values /= factors
    return ReturnSeries(
        values, float(1 / frequencies.max()), tuple(names), times, gaps, factors, extra_columns
    )


def _resample(asset: Observations, clock: float) -> None:
    if not asset.are_levels:
        raise InputError("returns at irregular times cannot be put on a clock: give prices")
    if np.ptp(asset.times) / clock > MAX_TICKS_PER_ROW * len(asset.times):
        raise InputError(f"a clock of {clock:g} s is far finer than the data")
    ticks, last = sample_on_clock(asset.times, clock)
    require_enough_returns(len(ticks), f"ticks of the {format_option('clock')}")
    asset.mark_rows(asset.rows, "prices between ticks of the clock")
    asset.select_rows(last)
    asset.times = ticks


def _compute_daily_returns(asset: Observations) -> SampledReturns:
    asset.remove_repeated_rows()
    remove_closed_days(asset)
    is_one_period, periods_per_year = count_daily_periods(asset.times)
    returns = asset.compute_returns(is_one_period, "returns across a gap in the dates")
    return SampledReturns(returns, float(np.median(np.diff(asset.times))), periods_per_year)


def _compute_intraday_returns(asset: Observations, step: float) -> SampledReturns:
    asset.exclude_rows(np.diff(asset.times, append=np.inf) == 0, "earlier rows of a repeated time")
    is_one_period = np.abs(np.diff(asset.times) - step) < step / 2
    returns = asset.compute_returns(is_one_period, "returns across a night or a pause")
    factors = estimate_seasonal_factors(returns.times, returns.values, step)
    return SampledReturns(returns, step, count_intraday_periods(asset.times, step), factors)
