"""Reading the rows that follow a fit's sample. How each is read depends on no later one."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftvol.api.input import is_table
from driftvol.api.volatility.rows import Rows, open_rows, read_array_rows, read_table_rows
from driftvol.api.volatility.source import SeenRows, Source, to_logarithms
from driftvol.errors import InputError, format_option, reject_options
from driftvol.io.intraday import sample_on_clock
from driftvol.io.kinds import require_plausible_returns
from driftvol.io.options import FileOptions, PriceOptions, as_list
from driftvol.io.prices import TRADING_DAYS
from driftvol.io.time_units import convert_seconds
from driftvol.numerics.arrays import Array, as_numbers
from driftvol.options import list_options, select_options
from driftvol.volatility.dynamics import LaterReturns
from driftvol.volatility.measurements import compute_ranges, stack_variances

TOLERANCE = 1e-9  # on a log-price that was seen before; far below any tick
# Without times, a table that starts with this many of the fit's first rows repeats its sample.
PREFIX_LENGTH = 20
# Prices lie within the first factor of the last one, or above 1. Without a last one, they are over
# the second number of typical returns, and their steps are below the third fraction of their level.
MAX_PRICE_RATIO, MIN_PRICE_SIZE, MAX_PRICE_STEP = 2.0, 10.0, 0.25
RANGE_KEY, REALISED_KEY = "ranges", "realised"  # of the measurements in `Rows.extras`


@dataclass(frozen=True, eq=False)
class LaterSeries:
    """The new `rows` of one series, their `returns`, and the rows that are then `seen`."""

    rows: Rows
    returns: LaterReturns
    seen: SeenRows

    @property
    def return_times(self) -> Array:
        """The times of the rows that have a return."""
        return self.rows.times[~np.isnan(self.rows.values)]


@dataclass(frozen=True, eq=False)
class LaterReader:
    """Reads the series `indices`, by name, of a fit with this `source`.

    `typical_sizes` has the standard deviation of a return of each at its median volatility. If
    `inherits_kind`, values in memory are of the fit's kind. If not, they are log-returns unless
    they continue its prices. A file is always of the fit's kind.
    """

    source: Source
    indices: dict[str, int]
    typical_sizes: dict[str, float]
    inherits_kind: bool

    def read_series(
        self,
        data: Any,
        given: dict[str, Any],
        ranges: ArrayLike | None,
        realised: ArrayLike | str | None,
    ) -> dict[str, LaterSeries]:
        """Read `data` with the `given` fields of PriceOptions, and measurements for its rows."""
        if unknown := given.keys() - list_options(PriceOptions).keys():
            raise InputError(f"there is no option {min(unknown)!r}")
        given = select_options(PriceOptions, given)
        fixed = ("periods_per_year", "clock", "start", "end", "tickers")
        reject_options({name: given.get(name) for name in fixed}, "for a new fit")
        realised_column = realised if isinstance(realised, str) else self.source.realised
        tables = self._read_rows(data, given, [*self.source.high_low, *as_list(realised_column)])
        arrays = {RANGE_KEY: ranges, REALISED_KEY: None if isinstance(realised, str) else realised}
        series = {}
        for position, (name, rows) in enumerate(tables.items()):
            if isinstance(realised, str) and realised not in rows.extras:
                raise InputError(f"there is no column {realised!r}")
            extras = {}
            if realised_column in rows.extras:
                extras[REALISED_KEY] = rows.extras[realised_column]
            if self.source.high_low and set(self.source.high_low) <= rows.extras.keys():
                extras[RANGE_KEY] = compute_ranges(rows.extras, self.source.high_low, name)
            for key, values in arrays.items():
                if values is not None:
                    extras[key] = _select_column(values, key, tables, position)[rows.indices]
            seen = self.source.series[self.indices[name]]
            kind, percent = self._choose_kind(data, rows, name, given)
            rows = replace(rows, values=to_logarithms(rows, kind, percent, name), extras=extras)
            series[name] = self._continue_series(seen, rows, kind.endswith("prices"), name)
        return series

    def _read_rows(self, data: Any, given: dict[str, Any], extras: list[str]) -> dict[str, Rows]:
        """Read the rows, with the fit's layout as far as a table in memory has it."""
        names = list(self.indices)
        if not is_table(data):
            reject_options(given | {"kind": None, "percent": None}, "with a table")
            return read_array_rows(data, names)
        is_file = isinstance(data, str | os.PathLike)
        layout = self.source.options | dict.fromkeys(("kind", "percent"))
        layout["extra_columns"] = extras
        if not is_file:
            layout |= dict.fromkeys(list_options(FileOptions))
        table = open_rows(data, PriceOptions(**layout | given))
        if not is_file:
            for key in ("time", "ticker"):
                if layout.get(key) and not table.match_columns(layout[key]):
                    layout[key] = None
            layout["columns"] = list(filter(table.match_columns, layout.get("columns") or names))
        return read_table_rows(table, PriceOptions(**layout | given), names, self.source.is_daily)

    def _choose_kind(
        self, data: Any, rows: Rows, name: str, given: dict[str, Any]
    ) -> tuple[str, bool | None]:
        """Return the options `kind` and `percent` for the `rows` of `data`."""
        if given.keys() & {"kind", "percent"}:
            return given.get("kind", "returns"), given.get("percent")
        fitted = kind, percent = self.source.options["kind"], self.source.options.get("percent")
        if isinstance(data, str | os.PathLike):
            return fitted if self.source.is_table else ("prices", None)
        values = rows.values[~np.isnan(rows.values)]
        if not len(values) or (self.inherits_kind and kind == "log-prices"):
            return fitted
        if self._detect_prices(values, name, is_table(data)) or (
            self.inherits_kind and kind != "prices"
        ):
            return fitted
        if percent:
            require_plausible_returns(name, values, TRADING_DAYS, "returns")
        return "returns", None

    def _detect_prices(self, values: Array, name: str, is_frame: bool) -> bool:
        """Tell whether `values` are prices. Raise InputError if that is unexpected."""
        source, last_price = self.source, None
        is_price_kind = source.options["kind"] == "prices"
        if is_price_kind and source.has_prices:
            last_price = np.exp(source.series[self.indices[name]].levels[-1])
        size = self.typical_sizes[name] * (100 if source.options.get("percent") else 1)
        is_price_like = _is_price_like(values, size, last_price)
        expects_prices = is_price_kind and (is_frame or not source.is_table)
        if is_price_like != expects_prices and (is_price_like or self.inherits_kind):
            raise InputError(
                f"the values of {name!r}, near {np.median(values):g}, "
                f"{'look like prices' if is_price_like else 'do not continue its prices'}: state "
                f"their {format_option('kind')}"
            )
        return is_price_like

    def _continue_series(
        self, seen: SeenRows, rows: Rows, is_price: bool, name: str
    ) -> LaterSeries:
        """Check the logarithmic `rows` that were `seen`, and convert the others to returns."""
        source, last = self.source, seen.times[-1]
        has_times = rows.time_kind is not None and rows.time_kind == source.time_kind
        if not has_times:
            is_repeated = source.time_kind is None and _is_sample_repeated(seen, rows, is_price)
            times = (
                rows.times if rows.time_kind is None else np.arange(len(rows.times), dtype=float)
            )
            rows = replace(rows, times=times + (0 if is_repeated else last + 1), time_kind=None)
        rows = _remove_repeats(rows.select_rows(~(is_price & np.isnan(rows.values))), source, name)
        is_new = rows.times > last
        earlier = _select_ticks(rows, seen.times) if source.clock else rows.select_rows(~is_new)
        offset = _check_seen_rows(seen, earlier, is_price, source, name)
        rows = rows.select_rows(is_new)
        if is_price and len(rows.times):
            if np.isnan(offset):
                raise InputError(
                    f"the fit of {name!r} has no price, so prices must start at one of its rows"
                )
            if source.clock and has_times:
                rows = _resample(rows, last, seen.levels[-1] + offset, source.clock)
            rows = replace(rows, values=np.diff(rows.values, prepend=seen.levels[-1] + offset))
        calendar = seen.calendar if has_times else None
        if calendar:
            is_unchanged = np.nan_to_num(rows.values) == 0
            rows = rows.select_rows(~(is_unchanged & calendar.find_closed_times(rows.times)))
        variances = stack_variances(rows.extras.get(RANGE_KEY), rows.extras.get(REALISED_KEY))
        returns = LaterReturns(rows.values, variances)
        if calendar and len(rows.times):
            returns = calendar.describe_returns(seen.times, rows.times, rows.values, variances)
        levels = np.append(seen.levels, seen.levels[-1] + np.nancumsum(rows.values))
        return LaterSeries(
            rows, returns, SeenRows(np.append(seen.times, rows.times), levels, seen.calendar)
        )


def _select_column(values: ArrayLike, name: str, tables: dict[str, Rows], position: int) -> Array:
    """Select one series' column of the parameter `name`, which has a row for each of the input."""
    numbers = as_numbers(values, name)
    shape = 1 + max(rows.indices.max(initial=0) for rows in tables.values()), len(tables)
    if numbers.shape not in (shape, shape[:1] * (len(tables) == 1)) or np.any(numbers < 0):
        raise InputError(f"{name} must be non-negative, of shape {shape}")
    return numbers.reshape(shape)[:, position]


def _is_price_like(values: Array, typical_size: float, last_price: float | None) -> bool:
    """Tell whether `values` are more likely prices than returns of about `typical_size`."""
    level = float(np.median(values))
    if last_price is not None and (level > 1 or values.min() > 0):
        is_near = (values < MAX_PRICE_RATIO * last_price) & (values > last_price / MAX_PRICE_RATIO)
        if level > 1 or is_near.any():
            return True
    is_large = len(values) > 2 and values.min() > 0 and level > MIN_PRICE_SIZE * typical_size
    return bool(is_large and np.median(np.abs(np.diff(values))) < MAX_PRICE_STEP * level)


def _is_sample_repeated(seen: SeenRows, rows: Rows, is_price: bool) -> bool:
    """Tell whether `rows`, which have no times, start with the first rows that were `seen`."""
    times, levels = seen.times[:PREFIX_LENGTH], seen.levels[:PREFIX_LENGTH]
    if len(times) < PREFIX_LENGTH or times[-1] >= len(rows.values):
        return False
    values = rows.values[times.astype(int)]
    steps = np.diff(values) if is_price else values[1:]
    return bool(np.any(steps) and np.allclose(steps, np.diff(levels), 0, TOLERANCE))


def _remove_repeats(rows: Rows, source: Source, name: str) -> Rows:
    """Keep the last row of each time. Only within the day may their values differ."""
    is_repeated = np.diff(rows.times, append=np.inf) == 0
    is_conflict = is_repeated & (np.abs(np.diff(rows.values, append=np.nan)) > 0)
    if is_conflict.any() and (source.is_daily or rows.time_kind not in ("M", "m")):
        raise InputError(f"{name!r} repeats {_describe_row(rows, is_conflict)} with another value")
    return rows.select_rows(~is_repeated)


def _check_seen_rows(
    seen: SeenRows, rows: Rows, is_price: bool, source: Source, name: str
) -> float:
    """Raise InputError unless `rows` agree with those `seen`. Earlier rows are ignored.

    Return the log-price less `seen.levels`, or NaN if that is unknown.
    """
    offset = 0.0 if source.has_prices else np.nan
    if len(seen.times) == 1 and len(rows.times):
        raise InputError(f"{name!r} has {_describe_row(rows, 0)}, which is not after the sample")
    rows = rows.select_rows(~np.isnan(rows.values) & (rows.times >= seen.times[0]))
    indices = np.searchsorted(seen.times, rows.times, side="right") - 1
    if is_price:
        differences = rows.values - seen.levels[indices]
        offset = differences[0] if np.isnan(offset) and len(differences) else offset
        differences -= offset
    else:
        expected = np.diff(seen.levels, prepend=np.nan)[indices]
        differences = rows.values - np.where(seen.times[indices] == rows.times, expected, 0)
    if (is_changed := np.abs(differences) > TOLERANCE).any():
        raise InputError(
            f"{name!r} differs in {_describe_row(rows, is_changed)} from what the fit has seen: "
            "give only later rows, or fit the corrected data again"
        )
    return float(offset)


def _select_ticks(rows: Rows, ticks: Array) -> Rows:
    """Select the last of `rows` at or before each of the `ticks` that they surround."""
    indices = np.searchsorted(rows.times, ticks, side="right") - 1
    is_inside = (indices >= 0) & (ticks <= rows.times.max(initial=-np.inf))
    return replace(rows.select_rows(indices[is_inside]), times=ticks[is_inside])


def _resample(rows: Rows, last_time: float, last_price: float, clock: float) -> Rows:
    """Sample the log-prices `rows` at the ticks of the `clock` after `last_time`."""
    ticks, indices = sample_on_clock(np.append(last_time, rows.times), clock)
    ticks, indices = ticks[ticks > last_time], indices[ticks > last_time]
    values = np.append(last_price, rows.values)[indices]
    return replace(rows.select_rows(np.maximum(indices - 1, 0)), values=values, times=ticks)


def _describe_row(rows: Rows, index: Any) -> str:
    """Name the first of the `rows` at `index`, for a message."""
    time, row = (np.ravel(array[index])[:1] for array in (rows.times, rows.indices))
    if rows.time_kind != "M":
        return f"data row {row[0] + 1}"
    date = np.datetime_as_string(convert_seconds(time, "datetime64")[0], "auto")
    return f"data row {row[0] + 1} ({date})"
