"""From each asset's observations to returns over one period of trading, and a ReturnSeries."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.io.asset_rows import AssetReturns, AssetRows
from driftvol.io.calendars import (
    count_daily_periods,
    count_intraday_periods,
    remove_closed_bars,
    remove_closed_days,
)
from driftvol.io.intraday import (
    SAMPLE_SIZE,
    estimate_seasonal_factors,
    find_regular_step,
    has_bid_ask_bounce,
    sample_on_clock,
    select_clock,
)
from driftvol.io.options import DAY
from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_items

MIN_DAILY_STEP = 0.8 * DAY  # above half a day, and below a day that daylight saving shortens
MAX_TICKS_PER_ROW = 1000  # bounds the memory that a clock can take


@dataclass(frozen=True)
class SampledReturns:
    """An asset's `returns`, with the median `step` between them in the unit of its times."""

    returns: AssetReturns
    step: float
    periods_per_year: float | None = None
    factors: Array | float = 1.0  # the time-of-day factor of each intraday return


def is_daily(seconds: Array) -> bool:
    """Return whether the median step between distinct `seconds` is about a day or more."""
    steps = np.diff(np.unique(seconds[:SAMPLE_SIZE]))
    return bool(np.any(steps > 0) and np.nanmedian(steps) > MIN_DAILY_STEP)


def compute_undated_returns(asset: AssetRows) -> SampledReturns:
    """Compute returns between successive rows."""
    asset.remove_repeated_rows()
    return SampledReturns(asset.compute_returns(), float(np.median(np.diff(asset.times))))


def compute_dated_returns(
    assets: list[AssetRows], clock: float | None, log: PreprocessingLog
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
        if has_bid_ask_bounce(sampled[index].returns.values):
            log.notes.append(
                f"Successive returns of {assets[index].name!r} are negatively correlated, as under "
                f"a bid-ask bounce, which inflates volatility: try a coarser "
                f"{format_option('clock')}."
            )
    if factors := [sampled[index].factors for index in steps]:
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
        For each extra column, its values in the table's rows for each asset.
    annualise : bool
        Whether `dt` is the shortest period of any asset, in years, or else 1. Returns over a longer
        period are scaled to `dt`, which leaves their annual variance as it is.
    """
    asset_times = [sample.returns.times for sample in sampled]
    times = reduce(_merge_times, asset_times)
    counts = [sample.periods_per_year if annualise else 1.0 for sample in sampled]
    frequencies = np.array(counts, dtype=float)
    scales = np.sqrt(frequencies.max() / frequencies)
    shape = len(times), len(sampled)
    values, gaps = np.full(shape, np.nan, order="F"), np.zeros(shape, np.int32, order="F")
    has_factors = np.any(scales != 1) or any(np.ndim(sample.factors) for sample in sampled)
    factors = np.ones(shape, order="F") if has_factors else None
    extra_columns = {name: np.full(shape, np.nan) for name in extras}
    for column, sample in enumerate(sampled):
        returns = sample.returns
        is_complete = len(returns.times) == len(times)
        rows = slice(None) if is_complete else np.searchsorted(times, returns.times)
        values[rows, column], gaps[rows, column] = returns.values, returns.gaps
        if factors is not None:
            factors[rows, column] = sample.factors
        for name, columns in extras.items():
            extra_columns[name][rows, column] = columns[column][returns.rows]
    if factors is not None:
        factors *= scales
        values /= factors
    return ReturnSeries(
        values, float(1 / frequencies.max()), tuple(names), times, gaps, factors, extra_columns
    )


def _merge_times(first: Array, second: Array) -> Array:
    return first if np.array_equal(first, second) else np.union1d(first, second)


def _resample(asset: AssetRows, clock: float) -> None:
    if not asset.is_log_price:
        raise InputError(f"the returns {asset.name!r} cannot be resampled on a clock: pass prices")
    if np.ptp(asset.times) / clock > MAX_TICKS_PER_ROW * len(asset.times):
        raise InputError(f"{format_option('clock')} of {clock:g} s is far finer than the data")
    ticks, last = sample_on_clock(asset.times, clock)
    require_enough_returns(len(ticks), f"ticks of the {format_option('clock')}")
    asset.mark_rows(asset.rows, "prices between ticks of the clock")
    asset.select_rows(last)
    asset.times = ticks


def _compute_daily_returns(asset: AssetRows) -> SampledReturns:
    asset.remove_repeated_rows()
    remove_closed_days(asset)
    is_one_period, periods_per_year = count_daily_periods(asset.times)
    returns = asset.compute_returns(is_one_period, "returns across a gap in the dates")
    return SampledReturns(returns, float(np.median(np.diff(asset.times))), periods_per_year)


def _compute_intraday_returns(asset: AssetRows, step: float) -> SampledReturns:
    asset.exclude_rows(np.diff(asset.times, append=np.inf) == 0, "earlier rows of a repeated time")
    is_one_period = np.abs(np.diff(asset.times) - step) < step / 2
    returns = asset.compute_returns(is_one_period, "returns across a night or a pause")
    factors = estimate_seasonal_factors(returns.times, returns.values, step)
    return SampledReturns(returns, step, count_intraday_periods(asset.times, step), factors)
