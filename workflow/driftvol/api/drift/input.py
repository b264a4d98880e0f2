"""From what `fit_drift` accepts to Trajectories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from driftvol.api.input import is_table, require_moderate_scale
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.errors import InputError, reject_options
from driftvol.io.options import TrackOptions, as_list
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
    paths: Any,
    dt: Any,
    times: Any,
    options: TrackOptions,
    log: PreprocessingLog,
    covariates: Any = None,
) -> tuple[Trajectories, str, str]:
    """Apply `convert_paths`. Raise InputError if the paths cannot be fitted, or look misread."""
    trajectories, value_name, time_unit = convert_paths(paths, dt, times, options, log, covariates)
    if is_table(paths) and times is None and options.missing is None:
        reject_placeholder_point(trajectories)
    for values in trajectories.states.T:
        _require_variation(values)
    if options.angle_check is not False:
        reject_wrapped_angles(trajectories)
    log.count_unused_steps(trajectories)
    return trajectories, value_name, time_unit


def convert_paths(
    paths: Any, dt: Any, times: Any, options: TrackOptions, log: PreprocessingLog, covariates: Any
) -> tuple[Trajectories, str, str]:
    """Convert the arguments of `fit_drift`, and count in `log` what is left out.

    `covariates` are names of columns, or for arrays a mapping from names to values.

    Returns
    -------
    trajectories : Trajectories
    value_name : str
    time_unit : str
    """
    if is_table(paths) and times is None:
        if isinstance(covariates, Mapping):
            raise InputError("with a table, covariates must be names of its columns")
        names = list_covariate_names(covariates)
        trajectories, value_name, time_unit = tracks.read_tracks(paths, dt, options, log, names)
    else:
        array_options = dict.fromkeys(("time_unit", "paths_in", "angle_check"))
        reject_options(vars(options) | array_options, "with a table and no `times`")
        (trajectories, time_unit), value_name = _convert_arrays(paths, dt, times, options), "x"
        if isinstance(covariates, Mapping):
            values = {
                str(name): _spread_covariate(str(name), x, trajectories.path)
                for name, x in covariates.items()
                if x is not None
            }
            trajectories = replace(trajectories, covariates=values)
    return _hide_incomplete_rows(trajectories, log), value_name, time_unit


def list_covariate_names(covariates: Any) -> list[str]:
    """List the names in the option `covariates`."""
    return list(map(str, as_list(covariates)))


def split_groups(table: Any, group: Any, options: TrackOptions, log: PreprocessingLog) -> Any:
    """Iterate over the labels of the column `group`, each with the table of its rows."""
    if not is_table(table):
        raise InputError(f"table must be a file or a data frame, not {type(table).__name__}")
    return tracks.split_groups(table, group, options, log)


def _spread_covariate(name: str, values: Any, path: Array) -> Array:
    """Convert `values` for each observation, each path or each time to one for each row."""
    rows = values if _is_list_of_arrays(values) else [values]
    flat, lengths = np.concatenate([np.ravel(row) for row in rows]), np.bincount(path)
    if flat.dtype.kind in "OUSb":
        flat = np.where(pd.isna(flat), "", flat.astype(str))
    else:
        flat = as_numbers(flat, f"the values of the covariate {name!r}")
    is_by_time = np.all(lengths == len(flat)) and np.shape(rows)[-1] > 1
    if len(flat) == len(path):
        return flat
    if (len(flat) == len(lengths)) == is_by_time:
        raise InputError(
            f"the covariate {name!r} has {len(flat):,} values: give it the shape of the paths, or "
            "one value for each path as a column (N, 1)"
        )
    return np.tile(flat, len(lengths)) if is_by_time else flat[path]


def _hide_incomplete_rows(trajectories: Trajectories, log: PreprocessingLog) -> Trajectories:
    """Mark as missing the rows that lack a covariate, and fill that in from the row before."""
    states, covariates = trajectories.states, {}
    for name, values in trajectories.covariates.items():
        is_missing = np.isnan(values) if values.dtype.kind == "f" else values == ""
        if is_missing.all():
            raise InputError(f"the covariate {name!r} has no values")
        if count := np.count_nonzero(is_missing & ~np.isnan(states[:, 0])):
            log.notes.append(f"{count:,} rows without {name!r} count as missing.")
        sources = np.where(is_missing, is_missing.argmin(), np.arange(len(values)))
        states, covariates[name] = (
            np.where(is_missing[:, None], np.nan, states),
            values[np.maximum.accumulate(sources)],
        )
    return replace(trajectories, states=states, covariates=covariates)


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
    in_seconds = flat_times.dtype.kind in "Mm"
    steps, unit = scale_steps(differences, in_seconds, None, options.time_unit, "unit of time")
    starts = convert_to_seconds(flat_times[(np.cumsum(lengths) - lengths).clip(max=len(path) - 1)])
    starts = np.nan_to_num(scale_steps(starts, in_seconds, None, unit, unit)[0])
    return Trajectories(states, path, steps, starts, time_kind=flat_times.dtype.kind), unit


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
