"""From a table of prices or returns, wide or long by ticker, to a ReturnSeries."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import AssetReturns, ReturnSeries, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.io import intraday, kinds, price_columns, time_units
from driftvol.io.asset_rows import ROW_STATUSES, AssetRows, map_usable
from driftvol.io.assets import split_assets
from driftvol.io.cells import SAMPLE_SIZE
from driftvol.io.options import SECONDS_PER_UNIT, PriceOptions, as_list
from driftvol.io.returns import compute_returns, find_bar_length, is_daily
from driftvol.io.row_order import check_sorted_rows
from driftvol.io.table import Table, open_table
from driftvol.io.time_columns import list_time_columns, read_times
from driftvol.numerics.threads import map_items
from driftvol.progress import show_progress

type Validator = Callable[[Any, str, bool], None]

TRADING_DAYS = 252.0  # a convention, for judging the size of returns that have no dates
# For the kinds that are not logarithmic: the conversion, and the bound that values must exceed.
_LOGARITHMS: dict[str, tuple[np.ufunc, float, str]] = {
    "prices": (np.log, 0, "prices must be positive"),
    "simple-returns": (np.log1p, -1, "simple returns must exceed -1"),
}


@show_progress("Reading the table")
def read_returns(
    data: Any, options: PriceOptions, log: PreprocessingLog, has_dt: bool, validate: Validator
) -> tuple[ReturnSeries, bool]:
    """Read the returns of every asset, each by its own calendar.

    Parameters
    ----------
    data : path or table
    options : PriceOptions
    log : PreprocessingLog
    has_dt : bool
        Whether the caller sets the time step, so that the dates do not.
    validate : callable
        Given an asset's returns, its name and whether there are others, raises InputError if it
        cannot be fitted.

    Returns
    -------
    series : ReturnSeries
    is_annualised : bool
        Whether `series.dt` is in years. If not, it is 1.
    """
    is_file = isinstance(data, str | os.PathLike)
    table = open_table(data, options, [*as_list(options.columns), options.time], log)
    columns = price_columns.find_price_columns(table, options)
    tickers = price_columns.list_ticker_columns(table, options, columns)
    candidates = list_time_columns(table, tickers + columns, calendar=True)
    extra_names = as_list(options.extra_columns)
    used_columns = [*tickers, *candidates, *chain(*map(table.match_columns, extra_names))]
    columns = columns or price_columns.infer_price_columns(table, used_columns, is_file)
    extra_columns = price_columns.find_extra_columns(table, extra_names, columns)
    extra_indices = {index for indices in extra_columns.values() for index in indices.values()}
    first_column = None if candidates else table.columns[0]  # it shows which rows are empty
    table.load_columns([first_column, *tickers, *columns, *candidates, *extra_indices])
    require_enough_returns(len(table), "usable rows")
    times, time_columns = read_times(table, candidates, calendar=True)
    table.release_cells(set(time_columns) - extra_indices - set(tickers))
    if times and times.local is not None and is_daily(time_units.convert_to_seconds(times.values)):
        times = time_units.Times(times.local)  # a daily close belongs to its local date

    assets, times = split_assets(table, columns, tickers, times, log), None
    kind = kinds.infer_kind([asset.values for asset in assets.values()], options, is_file)
    assets = map_usable(partial(_convert_to_logarithms, table, kind, options.percent), assets, log)
    for name, asset in assets.items():
        values = asset.values if asset.is_log_price else None
        log.notes += check_sorted_rows(repr(name), asset.rows, np.diff(asset.times) > 0, values)
    numbers = {index: table.read_numbers(index) for index in extra_indices}
    extras = {
        extra_name: {name: numbers[indices[asset.column]] for name, asset in assets.items()}
        for extra_name, indices in extra_columns.items()
    }
    table.release_cells()

    sampled = _sample_returns(assets, options, validate, log)
    for name, sample in sampled.items():
        frequency = options.periods_per_year or sample.periods_per_year
        if kind != "prices" and options.percent is not False and (frequency or not has_dt):
            kinds.require_plausible_returns(name, sample.values, frequency or TRADING_DAYS, kind)

    roles = {kind: columns, "ticker": tickers[:1], "time": time_columns}
    names = {role: list(map(table.get_name, indices)) for role, indices in roles.items()}
    _describe_reading(names, [assets[name] for name in sampled], sampled, log)
    time_kind, is_annualised = asset.time_kind, asset.time_kind in ("M", "m") and not has_dt
    del assets, asset, values  # frees the prices
    series: Any = ReturnSeries.from_assets(sampled, extras, is_annualised)
    if time_kind == "M":
        series = replace(series, times=time_units.convert_seconds(series.times, "datetime64"))
    return series, is_annualised


def _convert_to_logarithms(table: Table, kind: str, percent: Any, asset: AssetRows) -> AssetRows:
    column, asset.is_log_price = table[asset.column], kind.endswith("prices")
    if percent and not column.head(SAMPLE_SIZE).astype("str").str.contains("%").any():
        asset.values = asset.values / 100  # cells with a percent sign are fractions already
    if kind in _LOGARITHMS:
        logarithm, lower_bound, rule = _LOGARITHMS[kind]
        if len(invalid := np.flatnonzero(asset.values <= lower_bound)):
            advice = ", ".join(map(format_option, ("start", "end", "missing", "kind", "percent")))
            raise InputError(
                f"{asset.name!r} has '{column.iloc[asset.rows[invalid[0]]]}' in "
                f"{asset.describe_row(invalid[0])}, but {rule}: see {advice}"
            )
        asset.values = logarithm(asset.values)
    return asset


def _sample_returns(
    assets: dict[str, AssetRows], options: PriceOptions, validate: Validator, log: PreprocessingLog
) -> dict[str, AssetReturns]:
    """Compute the returns of the usable `assets`. Irregular ticks share one clock."""
    clock = 0.0 if options.clock is None else time_units.convert_step(options.clock, "the clock")[0]

    def prepare_rows(asset: AssetRows) -> float | None:
        if clock and asset.time_kind not in ("M", "m"):
            raise InputError(f"{format_option('clock')} needs a column of timestamps")
        if asset.is_log_price and not options.kind:
            kinds.require_prices(asset)
        return find_bar_length(asset, bool(clock))

    def sample_returns(name: str) -> AssetReturns:
        returns = compute_returns(assets[name], bar_lengths[name], clock)
        validate(returns.values, name, len(assets) > 1)
        return returns

    bar_lengths = map_usable(prepare_rows, assets, log)
    if not clock and (ticks := [assets[name] for name, step in bar_lengths.items() if step == 0]):
        clock = max(intraday.select_clock(asset.times, asset.values) for asset in ticks)
    if clock:
        log.notes.append(f"Prices were put on a clock of {clock:g} s.")
    mapper = partial(map_items, description="Computing returns")
    return map_usable(sample_returns, {name: name for name in bar_lengths}, log, mapper)


def _describe_reading(
    columns: dict[str, list[str]],
    assets: list[AssetRows],
    sampled: dict[str, AssetReturns],
    log: PreprocessingLog,
) -> None:
    for name, sample in sampled.items():
        if sample.coming_factors is not None:
            factors = np.asarray(sample.factors)
            share = np.sum(factors[sample.spans > 1.5 * sample.step] ** 2) / (factors @ factors)
            log.notes.append(
                f"Returns of {name!r} were divided by a time-of-day factor of {factors.min():.2f} "
                f"to {factors.max():.2f}. Nights and breaks give {share:.0%} of the variance."
            )
            if intraday.has_bid_ask_bounce(sample.values):
                log.notes.append(
                    f"Successive returns of {name!r} are negatively correlated, as under a bid-ask "
                    f"bounce, which inflates volatility: try a coarser {format_option('clock')}."
                )
    if len({len(sample.rows) for sample in sampled.values()}) > 1:
        counts = ", ".join(f"{len(sample.rows):,} of {name}" for name, sample in sampled.items())
        log.notes.append(f"Each series has its own returns and calendar: {counts}.")
    status, time_kind = assets[0].status, assets[0].time_kind
    log.rows_read += len(status)
    for reason, count in zip(ROW_STATUSES, np.bincount(status[status > 0]), strict=False):
        log.exclude_rows(reason, count)
    if time_kind is None:
        return log.describe_reading(columns, np.count_nonzero(status == 0))
    step, unit = min(sample.step for sample in sampled.values()), f"unit of {columns['time'][0]}"
    if time_kind != "f":
        unit = time_units.choose_unit(step)
        step /= SECONDS_PER_UNIT[unit]
    ends = time_units.format_time_range(np.ravel([asset.get_times([0, -1]) for asset in assets]))
    return log.describe_reading(columns, np.count_nonzero(status == 0), ends, step, unit)
