"""Splitting a table's rows and columns into each asset's observations, within a range of dates."""

import re
from typing import Any

import numpy as np
import pandas as pd

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import require_enough_returns, require_few_series
from driftvol.errors import InputError, format_option
from driftvol.io.asset_rows import ROW_STATUSES, AssetRows, map_usable
from driftvol.io.cells import format_names, strip_text
from driftvol.io.options import PriceOptions, as_list
from driftvol.io.table import Table
from driftvol.io.time_units import Times, convert_to_seconds
from driftvol.numerics.arrays import Array


def split_assets(
    table: Table, columns: list[int], tickers: list[int], times: Times | None, log: PreprocessingLog
) -> dict[str, AssetRows]:
    """Return the observations, in time order, of each of `columns` for each ticker."""
    options: Any = table.options
    all_rows = np.arange(len(table), dtype=np.int32)
    status = np.full(len(table), len(ROW_STATUSES) - 1, dtype=np.int8)
    seconds = all_rows.astype(float) if times is None else convert_to_seconds(times.values)
    is_outside = _mask_outside_bound(times, options.start, "start")
    is_outside = is_outside | _mask_outside_bound(times, options.end, "end")
    is_unlabelled = np.zeros(len(table), dtype=bool)
    if times is None and table.columns[0] not in columns:
        is_unlabelled = strip_text(table[table.columns[0]]).isna().to_numpy()
    groups = _group_rows(table, tickers, columns, options)
    require_few_series(len(groups) * len(columns))
    indices, assets, names = {}, {}, list(map(table.get_name, columns))
    for column, name in zip(columns, names, strict=True):
        indices[f"{name} ({column + 1})" if names.count(name) > 1 else name] = column
    for name, values in map_usable(table.read_numbers, indices, log).items():
        for label, rows in groups.items():
            key = label if label and len(columns) == 1 else f"{label} {name}".lstrip()
            arrays = values[rows], seconds[rows], all_rows[rows], status
            assets[key] = AssetRows(key, indices[name], *arrays, times.kind if times else None)

    def select_rows(asset: AssetRows) -> AssetRows:
        asset.exclude_rows(is_unlabelled[asset.rows] & np.isnan(asset.values), "empty rows")
        asset.exclude_rows(np.isnan(asset.times), "rows without a time")
        if np.any(is_outside):
            asset.exclude_rows(is_outside[asset.rows], "rows outside the date range")
        asset.sort_by_time()
        return asset

    return map_usable(select_rows, assets, log)


def _group_rows(
    table: Table, tickers: list[int], columns: list[int], options: PriceOptions
) -> dict[str, Array | slice]:
    """Return the rows of each ticker. A table of one asset has the single label ""."""
    if not tickers:
        return {"": slice(None)}
    (codes, labels), *others = (table.read_labels(index, columns) for index in tickers)
    if options.tickers is None and any(len(other) < len(labels) for _, other in others):
        raise InputError(
            f"the columns {format_names(map(table.get_name, tickers))} disagree on the number of "
            f"assets, as after a change of name: choose one with {format_option('ticker')}"
        )
    selected = [str(label) for label in as_list(options.tickers)] or labels
    if unknown := set(selected) - set(labels):
        raise InputError(f"there is no ticker {min(unknown)!r} among {format_names(labels)}")
    if len(labels) < 2:
        return {"": slice(None)}
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(len(labels) + 1))
    description = f"rows at most of one {table.get_name(tickers[0])!r} (see --ticker)"
    require_enough_returns(np.diff(bounds).max(), description)
    groups = {label: order[bounds[code] : bounds[code + 1]] for code, label in enumerate(labels)}
    return {label: groups[label] for label in selected}


def _mask_outside_bound(times: Times | None, bound: Any, name: str) -> Array:
    """Mask the `times` before `bound` if `name` is "start", or after it if `name` is "end"."""
    if bound is None:
        return np.zeros(1, dtype=bool)
    if times is None or times.kind == "m":
        raise InputError(f"{format_option(name)} needs a column of dates")
    is_outside, text = np.less if name == "start" else np.greater, str(bound)
    try:
        if times.kind == "f":
            return is_outside(times.values, float(text))
        if not re.match(r"\d{4}($|-|Q)", text):
            raise ValueError("it does not begin with the year")
        timestamp = pd.Timestamp(text)
        if name == "end" and ":" not in text:
            timestamp = pd.Period(text).end_time
    except ValueError as error:
        expected = "a number, as the times are" if times.kind == "f" else "a date like 2020-03-31"
        raise InputError(f"{format_option(name)} must be {expected}, not {text}: {error}") from None
    values = times.values if timestamp.tz else times.get_local()
    return is_outside(values, timestamp.to_datetime64())
