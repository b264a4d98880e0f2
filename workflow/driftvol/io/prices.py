"""From a table of prices or returns, wide or long by ticker, to a ReturnSeries."""

import os
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.io.asset_rows import AssetRows, count_statuses
from driftvol.io.assets import split_assets
from driftvol.io.calendars import TRADING_DAYS
from driftvol.io.cells import SAMPLE_SIZE, reject_cells
from driftvol.io.kinds import infer_kind, reject_log_prices, require_plausible_returns
from driftvol.io.options import SECONDS_PER_UNIT, PriceOptions, as_list
from driftvol.io.price_columns import (
    find_extra_columns,
    find_price_columns,
    find_ticker_column,
    infer_price_columns,
)
from driftvol.io.returns import (
    SampledReturns,
    align_returns,
    compute_dated_returns,
    compute_undated_returns,
    is_daily,
)
from driftvol.io.table import open_table
from driftvol.io.time_columns import list_time_columns, read_times
from driftvol.io.time_units import (
    Times,
    choose_unit,
    convert_seconds,
    convert_step,
    convert_to_seconds,
    format_time_range,
)
from driftvol.numerics.arrays import Array
from driftvol.progress import show_progress

# For the kinds that are not logarithmic: the conversion, and the bound that values must exceed.
_LOGARITHMS: dict[str, tuple[np.ufunc, float, str]] = {
    "prices": (np.log, 0, "prices must be positive"),
    "simple-returns": (np.log1p, -1, "simple returns must exceed -1"),
}


@show_progress("Reading the table")
def read_returns(
    data: Any, options: PriceOptions, log: PreprocessingLog, has_dt: bool = False
) -> tuple[ReturnSeries, bool]:
    """Read the returns of every asset, each by its own calendar.

    Parameters
    ----------
    data : path or table
    options : PriceOptions
    log : PreprocessingLog
    has_dt : bool
        Whether the caller sets the time step, so that the dates do not.

    Returns
    -------
    series : ReturnSeries
    is_annualised : bool
        Whether `series.dt` is in years. If not, it is 1.
    """
    is_file = isinstance(data, str | os.PathLike)
    table = open_table(data, options, [*as_list(options.columns), options.time], log)
    columns = find_price_columns(table, options)
    ticker = find_ticker_column(table, options, columns)
    candidates = list_time_columns(table, [ticker, *columns], calendar=True)
    extra_names = as_list(options.extra_columns)
    used_columns = [index for name in extra_names for index in table.match_columns(name)]
    columns = columns or infer_price_columns(table, [ticker, *candidates, *used_columns], is_file)
    extra_columns = {str(name): find_extra_columns(table, name, columns) for name in extra_names}
    extra_indices = set(chain.from_iterable(extra_columns.values()))
    first_column = None if candidates else table.columns[0]  # it shows which rows are empty
    table.load_columns([first_column, ticker, *columns, *candidates, *extra_indices])
    require_enough_returns(len(table), "usable rows")
    times, time_columns = read_times(table, candidates, calendar=True)
    table.release_cells(set(time_columns) - extra_indices - {ticker})
    if times and times.local is not None and is_daily(convert_to_seconds(times.values)):
        times = Times(times.local)  # a daily close belongs to its local date

    assets = split_assets(table, columns, ticker, times, options)
    kind = infer_kind({asset.name: asset.values for asset in assets}, options, is_file)
    for asset in assets:
        _convert_to_logarithms(asset, table[asset.column], kind, options)
    numbers = {index: table.read_numbers(index) for index in extra_indices}
    extras = {
        name: [numbers[indices[columns.index(asset.column)]] for asset in assets]
        for name, indices in extra_columns.items()
    }
    table.release_cells()

    time_kind = times.kind if times else None
    sampled = _sample_returns(assets, time_kind in ("M", "m"), options, log)
    for asset, sample in zip(assets, sampled, strict=True):
        frequency = options.periods_per_year or sample.periods_per_year
        arguments = asset.name, sample.returns.values, frequency or TRADING_DAYS
        if kind != "prices" and options.percent is not False and (frequency or not has_dt):
            require_plausible_returns(*arguments, kind)
        elif kind == "prices" and options.kind is None:
            reject_log_prices(*arguments, asset.values)

    roles = {kind: columns, "ticker": [] if ticker is None else [ticker], "time": time_columns}
    names = {role: list(map(table.get_name, indices)) for role, indices in roles.items()}
    _describe_reading(names, assets, sampled, time_kind, log)
    is_annualised = time_kind in ("M", "m") and not has_dt
    asset_names = [asset.name for asset in assets]
    del assets, asset, times  # frees the prices
    series = align_returns(asset_names, sampled, extras, is_annualised)
    return replace(series, times=_restore_times(series.times, time_kind)), is_annualised


def _convert_to_logarithms(
    asset: AssetRows, column: pd.Series, kind: str, options: PriceOptions
) -> None:
    asset.is_log_price = kind.endswith("prices")
    if options.percent and not column.head(SAMPLE_SIZE).astype("str").str.contains("%").any():
        asset.values = asset.values / 100  # cells with a percent sign are fractions already
    if kind in _LOGARITHMS:
        logarithm, lower_bound, rule = _LOGARITHMS[kind]
        is_invalid = np.zeros(len(column), dtype=bool)
        is_invalid[asset.rows[asset.values <= lower_bound]] = True
        advice = ", ".join(map(format_option, ("kind", "percent", "missing")))
        reject_cells(column, is_invalid, f"but {rule}: see {advice}")
        asset.values = logarithm(asset.values)


def _sample_returns(
    assets: list[AssetRows], in_seconds: bool, options: PriceOptions, log: PreprocessingLog
) -> list[SampledReturns]:
    clock = None if options.clock is None else convert_step(options.clock, "the clock")[0]
    if in_seconds:
        return compute_dated_returns(assets, clock, log)
    if clock:
        raise InputError(f"{format_option('clock')} needs a column of timestamps")
    return list(map(compute_undated_returns, assets))


def _restore_times(numbers: Any, time_kind: str | None) -> Array:
    """Convert seconds back to datetime64 if the table has dates."""
    return convert_seconds(numbers, "datetime64") if time_kind == "M" else numbers


def _describe_reading(
    columns: dict[str, list[str]],
    assets: list[AssetRows],
    sampled: list[SampledReturns],
    time_kind: str | None,
    log: PreprocessingLog,
) -> None:
    counts = {
        asset.name: len(sample.returns.rows) for asset, sample in zip(assets, sampled, strict=True)
    }
    if len(set(counts.values())) > 1:
        description = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
        log.notes.append(f"Each series has its own returns and calendar: {description}.")
    rows_used = count_statuses(assets[0].status, log)
    if time_kind is None:
        log.describe_reading(columns, rows_used)
        return
    step, unit = min(sample.step for sample in sampled), f"unit of {columns['time'][0]}"
    if time_kind != "f":
        unit = choose_unit(step)
        step /= SECONDS_PER_UNIT[unit]
    ends = _restore_times(np.concatenate([asset.times[[0, -1]] for asset in assets]), time_kind)
    log.describe_reading(columns, rows_used, format_time_range(ends), step, unit)
