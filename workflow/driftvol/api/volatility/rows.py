"""Each series' rows of a table or an array, however few, without the rules of a calendar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError, format_option
from driftvol.io import price_columns
from driftvol.io.cells import SAMPLE_SIZE, format_names, parse_numbers
from driftvol.io.options import PriceOptions, as_list
from driftvol.io.table import Table, open_table
from driftvol.io.time_columns import list_time_columns, read_times
from driftvol.io.time_units import Times, convert_seconds, convert_to_seconds
from driftvol.numerics.arrays import Array, as_numbers


@dataclass(frozen=True, eq=False)
class Rows:
    """One series, in time order. Arrays have shape (m,).

    Attributes
    ----------
    values : ndarray
        As they were written, but for a percent sign.
    times : ndarray
        In seconds if `time_kind` is "M" (dates) or "m" (durations). Without times, `indices`.
    indices : ndarray of int
        Of the rows in the table.
    extras : dict of str to ndarray
        Those of the options' `extra_columns` that the table has.
    time_kind : str or None
    has_percent_sign : bool
    """

    values: Array
    times: Array
    indices: Array
    extras: dict[str, Array]
    time_kind: str | None = None
    has_percent_sign: bool = False

    def select_rows(self, index: Array | slice) -> Self:
        """Select the rows at `index`."""
        arrays = {name: getattr(self, name)[index] for name in ("values", "times", "indices")}
        extras = {name: values[index] for name, values in self.extras.items()}
        return replace(self, **arrays, extras=extras)


def read_array_rows(data: Any, names: Sequence[str]) -> dict[str, Rows]:
    """Read an array with a column for each of the series `names`."""
    values = as_numbers(data, "increments")
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.shape[1] != len(names) or not len(values):
        raise InputError(
            f"increments must have shape (m, {len(names)}) with m > 0, not {values.shape}"
        )
    indices = np.arange(len(values))
    return {
        name: Rows(column, 1.0 * indices, indices, {})
        for name, column in zip(names, values.T, strict=True)
    }


def open_rows(data: Any, options: PriceOptions) -> Table:
    """Open a file or a table for `read_table_rows`."""
    return open_table(data, options, [*as_list(options.columns), options.time], PreprocessingLog())


def read_table_rows(
    table: Table, options: PriceOptions, names: Sequence[str], is_daily: bool
) -> dict[str, Rows]:
    """Read the series `names`: by name, or by position if the table has as many and none of those.

    If `is_daily`, a time with a zone counts by its local date.
    """
    table.options = options
    columns = price_columns.find_price_columns(table, options)
    tickers = price_columns.list_ticker_columns(table, options, columns)[:1]
    candidates = list_time_columns(table, tickers + columns, calendar=True)
    matches = {name: table.match_columns(name) for name in as_list(options.extra_columns)}
    used = [*tickers, *candidates, *(index for found in matches.values() for index in found)]
    unused = [index for index in table.columns if index not in used]
    if not columns:
        is_positional = len(unused) == len(names) and not tickers
        columns = unused if is_positional else price_columns.infer_price_columns(table, used, False)
    extras = price_columns.find_extra_columns(table, list(filter(matches.get, matches)), columns)
    table.load_columns([*columns, *used])
    times = read_times(table, candidates, calendar=True)[0]
    seconds = np.arange(len(table), dtype=float) if times is None else _to_seconds(times, is_daily)

    selected = {}
    for name, (column, indices) in _match_series(table, columns, tickers, names).items():
        indices = indices[~np.isnan(seconds[indices])]
        steps = np.diff(seconds[indices])
        if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
            indices = indices[::-1]  # so that simultaneous trades keep their order
        indices = indices[np.argsort(seconds[indices], kind="stable")]
        selected[name] = column, indices
    numbers = {
        index: _read_numbers(table, index)
        for column, _ in selected.values()
        for index in (column, *(by_column[column] for by_column in extras.values()))
    }
    return {
        name: Rows(
            numbers[column][indices],
            seconds[indices],
            indices,
            {key: numbers[by_column[column]][indices] for key, by_column in extras.items()},
            times.kind if times else None,
            _has_percent_sign(table, column),
        )
        for name, (column, indices) in selected.items()
    }


def _match_series(
    table: Table, columns: list[int], tickers: list[int], names: Sequence[str]
) -> dict[str, tuple[int, Array]]:
    """Find the column and the rows of each of `names`, which are as `read_returns` gives them."""
    groups = {"": np.arange(len(table))}
    if tickers:
        codes, labels = table.read_labels(tickers[0], columns)
        groups = {label: np.flatnonzero(codes == code) for code, label in enumerate(labels)}
    found: dict[str, tuple[int, Array]] = {}
    for column in columns:
        header = table.get_name(column)
        for label, rows in groups.items():
            keys = [f"{label} {header}", *[label] * (len(columns) == 1)]
            keys += [header, f"{header} ({column + 1})"] * (len(groups) == 1)
            found |= dict.fromkeys(keys, (column, rows))
    if not tickers and len(columns) == len(names) and not found.keys() & set(names):
        found = {name: (column, groups[""]) for name, column in zip(names, columns, strict=True)}
    if tickers and found.keys() & set(names):  # an asset of a long table may have no new row
        found = dict.fromkeys(names, (columns[0], np.empty(0, int))) | found
    if missing := [name for name in names if name not in found]:
        raise InputError(
            f"the table lacks the series {format_names(missing)}: name its columns with "
            f"{format_option('columns')}"
        )
    return {name: found[name] for name in names}


def _to_seconds(times: Times, is_daily: bool) -> Array:
    """Convert to seconds, with the rounding of `ReturnSeries.times`."""
    seconds = convert_to_seconds(times.get_local() if is_daily else times.values)
    if times.kind == "M":
        is_present = ~np.isnan(seconds)
        seconds[is_present] = convert_to_seconds(convert_seconds(seconds[is_present], "datetime64"))
    return seconds


def _read_numbers(table: Table, index: int) -> Array:
    """As `Table.read_numbers`, but a few rows may all be blank."""
    values = parse_numbers(table[index], table.options, table.decimal_mark)
    table.reject_sentinels(values, f"column {table.get_name(index)!r}")
    return values


def _has_percent_sign(table: Table, index: int) -> bool:
    cells = table[index].head(SAMPLE_SIZE)
    return cells.dtype.kind not in "fiu" and bool(cells.astype("str").str.contains("%").any())
