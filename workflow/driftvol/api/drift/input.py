"""From what `fit_drift` accepts to Trajectories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from driftvol.api.input import is_table, require_moderate_scale
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.errors import InputError, reject_options
from driftvol.io.options import TrackOptions
from driftvol.io.path_checks import (
    reject_coordinate_columns,
    reject_placeholder_point,
    reject_wrapped_angles,
)
from driftvol.io.time_units import convert_step, convert_to_seconds, scale_steps
from driftvol.numerics.arrays import Array, as_numbers, require_within_limit
lazy from driftvol.io import tracks
lazy from driftvol.io.dates import parse_times

MIN_RELATIVE_SPAN = 1e-12  # leaves four significant digits in float64 for the variation


def read_trajectories(
    paths: Any, dt: Any, times: Any, options: TrackOptions, log: PreprocessingLog
) -> tuple[Trajectories, str, str]:
    """Convert the arguments of `fit_drift`, and count in `log` what is left out.

    Returns
    -------
    trajectories : Trajectories
    value_name : str
    time_unit : str
    """
    if is_table(paths) and times is None:
        trajectories, value_name, time_unit = tracks.read_tracks(paths, dt, options, log)
        if options.missing is None:
            reject_placeholder_point(trajectories)
    else:
        array_options = dict.fromkeys(("time_unit", "paths_in", "angle_check"))
        reject_options(vars(options) | array_options, "with a table and no `times`")
        (trajectories, time_unit), value_name = _convert_arrays(paths, dt, times, options), "x"
    for values in trajectories.states.T:
        _require_variation(values)
    if options.angle_check is not False:
        reject_wrapped_angles(trajectories)
    log.count_unused_steps(trajectories)
    return trajectories, value_name, time_unit


def split_groups(table: Any, group: Any, options: TrackOptions, log: PreprocessingLog) -> Any:
    """Iterate over the labels of the column `group`, each with the table of its rows."""
    if not is_table(table):
        raise InputError(f"table must be a file or a data frame, not {type(table).__name__}")
    return tracks.split_groups(table, group, options, log)


def _require_variation(values: Array) -> None:
    low, high = require_moderate_scale(values, "the paths")
    if 0 < high - low < MIN_RELATIVE_SPAN * max(-low, high):
        raise InputError(f"the paths are constant up to rounding: from {low!r} to {high!r}")
    if low < high and not np.any((values > low) & (values < high)):
        raise InputError(f"the paths take only the values {low:g} and {high:g}: no curve fits")


def _convert_arrays(
    paths: Any, dt: Any, times: Any, options: TrackOptions
) -> tuple[Trajectories, str]:
    if (dt is None) == (times is None):
        raise InputError("give either the time step dt or the times of the observations")
    states, lengths = _flatten_paths(paths, options.paths_in)
    path = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    if dt is not None:
        step, in_seconds = convert_step(dt, "the time step dt")
        scaled, unit = scale_steps(step, in_seconds, None, options.time_unit, "unit of time")
        return Trajectories(states, path, scaled), unit
    flat_times, counts = _flatten_times(times, options)
    if len(counts) == 1 and np.all(lengths == counts):
        flat_times = np.tile(flat_times, len(lengths))
    elif not np.array_equal(counts, lengths):
        raise InputError("times must have the shape of the paths, or of one path")
    differences = np.where(path[1:] == path[:-1], convert_to_seconds(np.diff(flat_times)), np.nan)
    if np.any(differences <= 0):
        raise InputError("the time step must be positive: times must increase along each path")
    steps, unit = scale_steps(
        differences, flat_times.dtype.kind in "Mm", None, options.time_unit, "unit of time"
    )
    return Trajectories(states, path, steps), unit


def _is_list_of_arrays(rows: Any) -> bool:
    is_filled = isinstance(rows, Sequence) and len(rows) > 0
    return is_filled and all(isinstance(row, list | tuple) or np.ndim(row) for row in rows)


def _flatten_paths(paths: Any, paths_in: str | None) -> tuple[Array, Array]:
    """Return the states, shape (n, d), and the length of each path."""
    if isinstance(paths, np.ndarray) and paths.dtype == object:
        paths = paths.tolist()
    if _is_list_of_arrays(paths) and paths_in != "columns":
        lengths = np.array([len(path) for path in paths])
        require_within_limit(int(lengths.sum()))
        parts = [as_numbers(path, "the paths") for path in paths]
        if len({part.shape[1:] for part in parts}) > 1 or parts[0].ndim > 2:
            raise InputError("every path must have the shape (n + 1,), or every one (n + 1, d)")
        if np.ptp(lengths):
            return np.concatenate(parts).reshape(lengths.sum(), -1), lengths
        paths = np.stack(parts)
    elif isinstance(paths, Sequence):
        require_within_limit(len(paths))
    table = as_numbers(paths, "the paths")
    table = np.atleast_2d(
        table.swapaxes(0, 1) if paths_in == "columns" and table.ndim > 1 else table
    )
    if table.ndim > 3 or not table.size:
        raise InputError(
            f"the paths must have shape (n + 1,), (N, n + 1) or (N, n + 1, d), not {table.shape}"
        )
    if table.shape[1] == 1 < len(table):
        raise InputError(f"the paths have the shape {table.shape}, but each path must be a row")
    if table.ndim == 2 and paths_in is None:
        reject_coordinate_columns(table)
    return table.reshape(len(table) * table.shape[1], -1), np.full(len(table), table.shape[1])


def _flatten_times(times: Any, options: TrackOptions) -> tuple[Array, Array]:
    """Return all the times as floats, datetime64 or timedelta64, and the number in each row."""
    rows = times if _is_list_of_arrays(times) else [times]
    try:
        parts = [np.atleast_2d(np.asanyarray(row)) for row in rows]
        flat = np.ma.concatenate([part.ravel() for part in parts])
    except (TypeError, ValueError) as error:
        raise InputError(f"the times must be numbers, dates or durations ({error})") from None
    counts = np.concatenate([np.full(len(part), part.shape[1]) for part in parts])
    if flat.dtype.kind in "OU":
        return parse_times(pd.Series(flat.tolist(), name="times"), options, False).values, counts
    if flat.dtype.kind in "Mm":
        dtype = f"{flat.dtype.kind}8[ns]"
        return np.where(np.ma.getmask(flat), np.array("NaT", dtype), flat.astype(dtype)), counts
    return as_numbers(flat, "the times"), counts
