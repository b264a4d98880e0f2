"""Which columns of a table hold its times, and joining a date with a time of day."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from driftvol.errors import InputError, format_option
from driftvol.io import cells
from driftvol.io.dates import AmbiguousDateError, parse_times
from driftvol.io.options import TableOptions
from driftvol.io.table import Table
from driftvol.io.time_units import Times, convert_seconds, convert_to_seconds
from driftvol.numerics.arrays import Array

_DATE_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_TIME_OF_DAY_NAME = "time|zeit|uhrzeit|hour"
_CALENDAR_NAME = f"dat(e|um)|unix|epoch|{_TIME_OF_DAY_NAME}"


def list_time_columns(table: Table, assigned: Collection[int | None], calendar: bool) -> list[int]:
    """List the columns that may hold times, the named one first.

    Parameters
    ----------
    table : Table
    assigned : collection of int
        Columns that have another role.
    calendar : bool
        Whether calendar times are expected, as for prices. Then a sorted first column of
        numbers may hold dates, and a column such as "day" or "frame" does not count.
    """
    name = table.options.time
    if name == "":
        return []
    candidates = [] if name is None else [table.find_column(name)]
    if set(candidates) & set(assigned):
        raise InputError(f"the column {name!r} cannot be the time and also a value or a label")
    for index in table.index_columns + table.columns[: cells.MAX_TYPED_COLUMNS]:
        is_copy = any(table.frame[index].equals(table.frame[other]) for other in candidates)
        if index not in assigned and not is_copy and _is_time_candidate(table, index, calendar):
            candidates.append(index)
    matches = takewhile(bool, map(table.match_columns, _DATE_FIELDS))
    fields = [i for i, *_ in matches if i not in assigned and table.get_type(i) == "number"]
    return fields if name is None and len(fields) > 1 and {*candidates} <= {*fields} else candidates


def read_times(
    table: Table, candidates: list[int], calendar: bool, has_dt: bool = False
) -> tuple[Times | None, list[int]]:
    """Read the times of the rows from the `candidates` of `list_time_columns`.

    With `has_dt`, the time between frames is known, so frame numbers are preferred to times.

    Returns
    -------
    times : Times or None
    columns : list of int
        The column used, or a column of dates and one of times of day.
    """
    if not candidates:
        return None, []
    fields = dict(zip(_DATE_FIELDS, candidates, strict=False))
    if len(fields) > 1 and all(i in table.match_columns(name) for name, i in fields.items()):
        numbers = (cells.parse_numbers(table[index], TableOptions()) for index in candidates)
        frame = pd.DataFrame({"day": 1} | dict(zip(fields, numbers, strict=True)))
        stamps = pd.to_datetime(frame, errors="coerce")
        is_invalid = stamps.isna() & frame.notna().all(axis=1)
        cells.reject_cells(table[candidates[-1]], is_invalid, "which completes no valid date")
        return Times(stamps.to_numpy()), candidates
    kinds = {index: _classify_times(table, index) for index in candidates if len(candidates) > 1}
    dates = [index for index, kind in kinds.items() if kind == "M"]
    clocks = [index for index, kind in kinds.items() if _is_time_of_day(table, index, kind, dates)]
    clocks = [index for index in clocks if calendar or kinds[index] == "m"]
    primary = candidates[0]
    if table.options.time is None and kinds:
        choices = dates if calendar and dates else [index for index in kinds if index not in clocks]
        primary = _choose_column(table, choices, dates, has_dt)
    if primary in dates + clocks and clocks:
        date, clock = (primary if primary in group else group[0] for group in (dates, clocks))
        days = parse_times(table[date], table.options).get_local()
        if np.all((days == days.astype("datetime64[D]")) | np.isnat(days)):
            return Times(days + _read_time_of_day(table, clock, kinds[clock])), [date, clock]
    options = table.options
    if table.decimal_mark == "," and "," in "".join(table[primary].head(cells.SAMPLE_SIZE)):
        options = replace(options, decimal=options.decimal or ",")
    return parse_times(table[primary], options, calendar), [primary]


def _is_time_candidate(table: Table, index: int, calendar: bool) -> bool:
    header, cell_type = table.headers[index], table.get_type(index)
    if cell_type == "number" and calendar:
        if re.search(_CALENDAR_NAME, " ".join(map(cells.normalise_name, header))):
            return True
        if index not in (0, *table.index_columns) or len(table.headers) == 1:
            return False
        sample = pd.to_numeric(table[index].head(cells.SAMPLE_SIZE), errors="coerce").dropna()
        is_sorted = sample.is_monotonic_increasing or sample.is_monotonic_decreasing
        return is_sorted and _classify_times(table, index) == "M"
    # A column of text that is named for dates must not be ignored if they cannot be read.
    is_named = any(map(cells.is_time_name, header))
    has_digits = is_named and table[index].head(1).astype("str").str.contains("[0-9]").any()
    return cell_type == "date" or (is_named and (cell_type == "number" or has_digits))


def _classify_times(table: Table, index: int) -> str:
    """Return `Times.kind` for the first cells. Errors surface when all cells are parsed."""
    options = replace(table.options, date_format=None)
    try:
        return parse_times(table[index].head(cells.SAMPLE_SIZE), options).kind
    except AmbiguousDateError:
        return "M"
    except InputError:
        return "f" if table.get_type(index) == "number" else "M"


def _is_time_of_day(table: Table, index: int, kind: str, dates: list[int]) -> bool:
    """Return whether a column holds the times of day that go with one of the `dates`."""
    name = cells.normalise_name(table.get_name(index))
    if not dates or kind == "M":
        return False
    if kind == "f":
        is_repeated = table[dates[0]].head(cells.SAMPLE_SIZE).duplicated().any()
        return bool(re.fullmatch(_TIME_OF_DAY_NAME, name) and is_repeated)
    return bool(re.search(_TIME_OF_DAY_NAME, name)) or index - 1 in dates or index + 1 in dates


def _read_time_of_day(table: Table, index: int, kind: str) -> Array:
    """Read times of day. Numbers are HH, HHMM or HHMMSS, whichever their maximum needs."""
    options = replace(table.options, date_format="number" if kind == "f" else None)
    values = parse_times(table[index], options).values
    if kind == "m":
        return values
    highest = np.nanmax(values)
    padded = values * (10_000 if highest <= 24 else 100 if highest <= 2400 else 1)
    hours, minutes, seconds = padded // 10_000, padded // 100 % 100, padded % 100
    is_invalid = (hours > 24) | (minutes >= 60) | (seconds >= 60) | (values % 1 > 0)
    cells.reject_cells(table[index], is_invalid, "which is not a time of day like 93000 or 09:30")
    return convert_seconds(3600 * hours + 60 * minutes + seconds, "timedelta64")


def _choose_column(table: Table, candidates: list[int], dates: list[int], has_dt: bool) -> int:
    """Choose among columns that are equivalent: frames and times, or a bar's open and close."""
    first = candidates[0]
    if len(candidates) == 1 or (first in table.index_columns and first in dates):
        return first
    names = {index: cells.normalise_name(table.get_name(index)) for index in candidates}
    frames = [index for index, name in names.items() if "frame" in name]
    if len(frames) == 1 and len(candidates) == 2:
        return next(index for index in candidates if (index in frames) == has_dt)
    if candidates == dates:
        times = [parse_times(table[index], table.options).values for index in candidates]
        offsets = [convert_to_seconds(other - times[0]) for other in times[1:]]
        if all(np.fmax.reduce(offset) - np.fmin.reduce(offset) <= 1 for offset in offsets):
            return first
    choices = cells.format_names(map(table.get_name, candidates))
    raise InputError(f"choose one of the columns {choices} with {format_option('time')}")
