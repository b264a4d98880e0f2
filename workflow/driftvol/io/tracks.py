"""From a table of tracks to Trajectories."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.errors import InputError, format_option
from driftvol.io import time_units
from driftvol.io.cells import MISSING_CODES, is_time_name
from driftvol.io.covariates import find_covariate_columns, read_covariates
from driftvol.io.options import TrackOptions, as_list
from driftvol.io.row_order import check_sorted_rows
from driftvol.io.table import Table, open_table
from driftvol.io.time_columns import list_time_columns, read_times
from driftvol.io.time_units import Times, compute_median_step, convert_to_seconds, scale_steps
from driftvol.io.wide import read_float_index, read_wide_table
from driftvol.numerics.arrays import Array, find_missing_rows
from driftvol.progress import show_progress

MAX_GROUPS = 24  # the documented limit: three cycles of the figure's palette
MAX_CONFLICT_FRACTION = 0.2  # of times with several values; above it paths are mixed (a convention)
MIN_MIXED_CONFLICTS = 5  # such times, if most of one path's, likewise (chosen during development)
STEP_TOLERANCE = 0.05  # relative, between dt and the step of rounded times
MAX_TIME_COLUMNS = 2  # frames and times, or dates and times; more are a header like "day 1"


@show_progress("Reading the table")
def read_tracks(
    data: Any, dt: Any, options: TrackOptions, log: PreprocessingLog, covariates: Sequence[str] = ()
) -> tuple[Trajectories, str, str]:
    """Read a long or wide table.

    Parameters
    ----------
    data : path or table
    dt : float or duration, optional
        The time between rows, or between whole frame numbers.
    options : TrackOptions
    log : PreprocessingLog
    covariates : list of str
        Further columns of a long table to read, as numbers or labels.

    Returns
    -------
    trajectories : Trajectories
    value_name : str
    time_unit : str
    """
    table = open_table(data, options, [*_list_requested_names(options), *covariates], log)
    value_columns = [table.find_column(name) for name in _list_value_names(options)]
    path_columns = [] if options.path in (None, "") else [table.find_column(options.path)]
    if len(set(assigned := value_columns + path_columns)) < len(assigned):
        raise InputError(f"value {options.value!r} and path {options.path!r} repeat a column")
    candidates = _list_time_candidates(table, assigned, options)
    covariate_columns = find_covariate_columns(table, covariates)
    assigned += [index for index in covariate_columns.values() if index not in candidates]
    # Unless the roles are all named, any other column may hold positions or labels.
    table.load_columns(assigned + candidates if value_columns and path_columns else table.columns)
    times, time_columns = read_times(table, candidates, calendar=False, has_dt=dt is not None)
    values = read_covariates(table, covariate_columns, time_columns)
    unused = [index for index in table.columns if index not in assigned + candidates]
    if not (value_columns or options.paths_in) and len(unused) <= 2:
        nonempty = [index for index in unused if table.headers[index] or table.get_type(index)]
        value_columns = nonempty if len(nonempty) == 1 else []  # the other is a trailing separator

    if value_columns:
        if times is None and dt is None and options.time is None and not path_columns:
            times, time_columns = read_float_index(table)
        table.release_cells(set(time_columns) - set(value_columns))
        path, labels = _encode_paths(
            table, path_columns, value_columns, candidates + time_columns + assigned
        )
        table.release_cells(path_columns)
        states = np.column_stack([table.read_numbers(index) for index in value_columns])
        is_named = table.has_header or len(table.columns) > 1
        value_name = ", ".join(map(table.get_name, value_columns)) if is_named else "x"
    else:
        if values or (path_columns and table[path_columns[0]].dropna().duplicated().any()):
            raise InputError(f"name the column of positions with {format_option('value')}")
        paths, times, value_columns = read_wide_table(table, unused, times, options, log)
        states, labels, value_name = paths.reshape(-1, 1), [], "x"
        path = np.repeat(np.arange(len(paths), dtype=np.int32), paths.shape[1])
        times = times and Times(np.tile(times.values, len(paths)))
    table.release_cells()
    if not len(states):
        raise InputError("too few points: the table is empty")
    log.rows_read += len(states)

    roles = {"value": value_columns, "path": path_columns, "time": time_columns}
    names = {role: list(map(table.get_name, indices)) for role, indices in roles.items()}
    states, path, steps, rows = _sort_observations(states, path, times, labels, log)
    first_rows = rows[np.searchsorted(path, np.arange(path[-1] + 1))] if len(path) else rows
    unit = f"unit of {[*names['time'], 'time'][0]}" if times else "step"
    if dt is not None and times and times.kind == "f":
        dt = _check_frame_length(dt, times.values, compute_median_step(steps), names["time"])
    in_seconds = bool(times and times.kind != "f")
    steps, unit = scale_steps(steps, in_seconds, dt, options.time_unit, unit)
    start_times: Any = times and convert_to_seconds(times.values[first_rows])
    start_times = times and scale_steps(start_times, in_seconds, dt, unit, unit)[0]
    time_range = time_units.format_time_range(times.values) if times else (None, None)
    rows_used = np.count_nonzero(~np.isnan(states[:, 0]))
    log.describe_reading(names, rows_used, time_range, compute_median_step(steps), unit)
    values = {name: column[rows] for name, column in values.items()}
    time_kind = times.kind if times else "f"
    return (
        Trajectories(states, path, steps, start_times, labels, values, time_kind),
        value_name,
        unit,
    )


def split_groups(
    data: Any, group: Hashable, options: TrackOptions, log: PreprocessingLog
) -> Iterator[tuple[str, Table]]:
    """Yield each label of the column `group` with its rows: whole numbers first, by value."""
    with show_progress("Reading the table"):
        table = open_table(data, options, [group, *_list_requested_names(options)], log)
        column = table.find_column(group)
        table.load_columns(table.columns)
    value_columns = [table.find_column(name) for name in _list_value_names(options)]
    codes, labels = table.read_labels(column, value_columns)
    name = table.get_name(column)
    if not 0 < len(labels) <= MAX_GROUPS:
        raise InputError(f"column {name!r} has {len(labels):,} groups, not 1 to {MAX_GROUPS}")
    log.rows_read += len(codes)
    log.select_rows(codes >= 0, "rows without a group")
    log.describe_reading({"group": [name]}, np.count_nonzero(codes >= 0))
    table.columns = [index for index in table.columns if index != column]
    table.index_columns = [index for index in table.index_columns if index != column]
    for label in sorted(labels, key=lambda text: (len(text) if text.isdigit() else np.inf, text)):
        yield label, replace(table, frame=table.frame[codes == labels.index(label)])


def _check_frame_length(dt: Any, times: Array, step: float, names: list[str]) -> Any:
    """Return `dt` if `times` are frame numbers, or None if they already have a `step` of `dt`."""
    is_named = any(is_time_name(name) and "frame" not in name.lower() for name in names)
    if not np.any(times % 1 > 0) and (step == 1 or not is_named):
        return dt
    if abs(step / time_units.convert_step(dt, "the time step dt")[0] - 1) > STEP_TOLERANCE:
        raise InputError(
            f"{format_option('dt')} multiplies only frame numbers, and the times have a step of "
            f"{step:g}: omit it, or name a column of frames with {format_option('time')}"
        )
    return None


def _list_value_names(options: TrackOptions) -> list[Hashable]:
    """A tuple is the name of one column of a multi-level header, and a list names several."""
    return [options.value] if isinstance(options.value, tuple) else as_list(options.value)


def _list_requested_names(options: TrackOptions) -> list[Hashable]:
    return [options.path, options.time, *_list_value_names(options)]


def _list_time_candidates(table: Table, assigned: list[int], options: TrackOptions) -> list[int]:
    candidates = list_time_columns(table, assigned, calendar=False)
    if options.value is not None or options.time is not None:
        return candidates
    if options.paths_in == "rows":
        return []
    if len(candidates) > MAX_TIME_COLUMNS or len(table.columns) == 1:
        return [index for index in candidates if index in table.index_columns]
    return candidates


def _encode_paths(
    table: Table, path_columns: list[int], value_columns: list[int], time_columns: list[int]
) -> tuple[Array, list[str]]:
    """Return each row's path index, -1 if it has none, and the paths' labels."""
    for index in path_columns:
        codes, labels = table.read_labels(index, value_columns)
        if np.count_nonzero(codes >= 0) == len(labels) < len(codes):
            raise InputError(
                f"column {table.get_name(index)!r} is mostly empty: every row needs its path's name"
            )
        _reject_misspelt_labels(codes, labels)
        return codes, labels
    is_inferred = getattr(table.options, "path", None) is None
    for index in table.index_columns + table.columns if is_inferred else ():
        if index not in value_columns + time_columns:
            codes, labels = table.read_labels(index, [])
            count = len(labels)
            is_repeated = 1 < count <= len(codes) / 2
            is_cyclic = is_repeated and np.array_equal(codes[count:], codes[:-count])
            is_level = is_repeated and index in table.index_columns
            has_runs = count > 1 and np.mean(np.diff(codes[codes >= 0]) == 0) > 0.5
            if is_cyclic or is_level or has_runs:
                raise InputError(
                    f"column {table.get_name(index)!r} looks like names of paths: pass the paths' "
                    f"column as {format_option('path')}, or '' there if all rows are one path"
                )
    return np.zeros(len(table), dtype=np.int32), []


def _reject_misspelt_labels(codes: Array, labels: list[str]) -> None:
    """Raise InputError if labels differ only in case or a final period, and only in single rows."""
    row_counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
    if (row_counts == 1).any():
        counts = pd.Series(row_counts, labels).sort_values(ascending=False)
        is_variant = counts.index.str.normalize("NFKC").str.lower().str.rstrip(".").duplicated()
        if is_variant.any() and counts[is_variant].max() == 1:
            raise InputError(
                f"the path {counts.index[is_variant][0]!r} has one row and is spelt almost like "
                f"another: correct it, or exclude it with {format_option('missing')}"
            )


def _sort_observations(
    states: Array, path: Array, row_times: Times | None, labels: list[str], log: PreprocessingLog
) -> tuple[Array, Array, float | Array, Array]:
    """Return `states` and `path` in order of path and time, their steps, and the rows' indices."""
    indices = np.arange(len(path), dtype=np.int32)
    if states.shape[1] > 1:
        states[find_missing_rows(states)] = np.nan
    if row_times is None:
        rows = log.select_rows(path >= 0, "rows without a path")
        if len(labels) < 1 + np.count_nonzero(np.diff(path[rows])) < len(path) / 2 and labels:
            raise InputError(
                "a path's label recurs in separate blocks of rows, which may be different paths: "
                f"pass {format_option('time')} or {format_option('group')}"
            )
        by_path = np.argsort(path[rows], kind="stable")
        return states[rows][by_path], path[rows][by_path], 1.0, indices[rows][by_path]
    times = convert_to_seconds(row_times.values, np.fmin.reduce(row_times.values))
    rows = log.select_rows((path >= 0) & ~np.isnan(times), "rows without a path or a time")
    states, path, times = states[rows], path[rows], times[rows]
    steps = np.where(path[1:] == path[:-1], np.diff(times), np.nan)
    order = None
    if np.any(path[1:] < path[:-1]) or np.any(steps < 0):
        order = np.lexsort((times, path))
        states, path, times = states[order], path[order], times[order]
        steps = np.where(path[1:] == path[:-1], np.diff(times), np.nan)
    starts: Array | slice = slice(None)
    if np.any(steps == 0):
        starts = np.flatnonzero(np.append(True, steps != 0))
        log.exclude_rows("rows that repeat a time", len(path) - len(starts))
        states, highest = np.fmin.reduceat(states, starts), np.fmax.reduceat(states, starts)
        path, steps, conflicts = path[starts], steps[steps != 0], np.any(states < highest, axis=1)
        _reject_mixed_paths(conflicts, path, labels)
        states[conflicts] = np.nan
        if conflicts.any():
            log.notes.append(f"{conflicts.sum():,} times with several values count as missing.")
    indices = indices[rows][starts if order is None else order[starts]]
    if order is not None:
        log.notes += check_sorted_rows("the paths", indices, steps > 0, states, path)
    return states, path, steps, indices


def _reject_mixed_paths(conflicts: Array, path: Array, labels: list[str]) -> None:
    counts = np.bincount(path, conflicts)
    is_mixed = (counts >= MIN_MIXED_CONFLICTS) & (counts > np.bincount(path) / 2)
    if conflicts.mean() > MAX_CONFLICT_FRACTION:
        raise InputError(
            f"{conflicts.mean():.0%} of the times occur twice in a path with different values, so "
            f"the time step is not positive: check {format_option('path')} and "
            f"{format_option('time')}"
        )
    for code in np.flatnonzero(counts) if labels else ():
        if is_mixed[code] or labels[code] in MISSING_CODES:
            raise InputError(
                f"the path {labels[code]!r} has several values at {counts[code]:.0f} times: if "
                f"that label marks rows without a path, pass it as {format_option('missing')}; "
                f"if paths share it, see {format_option('group')}"
            )
