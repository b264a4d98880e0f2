"""Checks that paths are laid out and scaled as the estimators assume."""

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array

ANGLE_PERIODS = {"2 pi": 2 * np.pi, "360": 360.0, "pi": np.pi, "180": 180.0}
# The thresholds below were chosen during development.
MIN_COVERAGE = 0.9  # of a period, by the range of wrapped angles
MIN_WRAP = 0.75  # of a period, by a step that wraps around
MAX_COORDINATES = 4  # a table with so few columns may hold one path's coordinates
MIN_COMPARED_ROWS = 20
MAX_ROUGHNESS_RATIO = 0.6  # steps along a path, as a fraction of differences across paths
POINT_SAMPLE_SIZE, MIN_POINT_EXCESS = 5000, 5  # rows; count of one point over that of any other
MAX_JUMP_RATIO = 2.5  # to the mean step; the step that reaches a boundary is 1.6 times the mean
SAMPLE_SIZE = 500  # rows and columns that show a table's orientation


def reject_wrapped_angles(trajectories: Trajectories) -> None:
    """Raise InputError if a coordinate spans a full turn and jumps between its two ends."""
    for values in trajectories.states.T:
        span = np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)
        for name, period in ANGLE_PERIODS.items():
            if MIN_COVERAGE * period < span < 1.001 * period:  # allows for rounding
                steps = np.abs(np.diff(values))[np.diff(trajectories.path) == 0] / period
                wrap_count = np.count_nonzero(steps > MIN_WRAP)
                # Large steps of an ordinary path are rarer than moderately large ones.
                if wrap_count > np.count_nonzero((steps > 0.5) & (steps <= MIN_WRAP)):
                    raise InputError(
                        f"{wrap_count:,} steps jump by nearly {name}, as angles that wrap around "
                        f"do: pass {period:.7g} as {format_option('period')}, or if they are not "
                        "angles pass --no-angle-check (angle_check=False in Python)"
                    )


def reject_placeholder_point(trajectories: Trajectories) -> None:
    """Raise InputError if paths often jump to exactly one point, as when a tracker loses them."""
    states, is_step = trajectories.states, np.diff(trajectories.path) == 0
    stride = 1 + len(states) // POINT_SAMPLE_SIZE
    sample = states[1::stride][is_step[::stride]]  # paths may share their start
    points, counts = np.unique(sample[~np.isnan(sample[:, 0])], return_counts=True, axis=0)
    if len(counts) > 1 and counts.max() >= MIN_POINT_EXCESS * np.sort(counts)[-2]:
        is_point = np.all(states == (point := points[counts.argmax()]), axis=1)
        sizes = np.linalg.norm(np.diff(states, axis=0), axis=1)
        is_move, is_jump = is_step & (sizes > 0), np.diff(is_point)
        jumps, others = sizes[is_move & is_jump], sizes[is_move & ~is_jump]
        if len(jumps) and len(others) and jumps.mean() > MAX_JUMP_RATIO * others.mean():
            raise InputError(
                f"{is_point.sum():,} positions are exactly ({', '.join(f'{x:g}' for x in point)}), "
                f"and paths jump there: if that marks a missing position pass it as "
                f"{format_option('missing')}, or else pass '' there"
            )


def reject_coordinate_columns(paths: Array) -> None:
    """Raise InputError if the few columns of the array `paths` are continuous from row to row."""
    if paths.shape[1] <= MAX_COORDINATES and len(paths) >= MIN_COMPARED_ROWS:
        sample = paths[:SAMPLE_SIZE]
        vertical = max(_compute_mean_step(column[None]) for column in sample.T)
        if vertical < MAX_ROUGHNESS_RATIO * _compute_mean_step(sample):
            raise InputError(
                f"paths has shape {paths.shape} and its columns look like paths or coordinates: "
                "pass paths_in='columns', paths[None] for one vector path, or paths_in='rows'"
            )


def detect_orientation(table: Array) -> str | None:
    """Return "rows" or "columns", whichever has the smoother sequences; None if ambiguous."""
    if len(table) <= MAX_COORDINATES:
        return "rows"
    if table.shape[1] <= MAX_COORDINATES:
        return None
    rows, columns = (_compute_roughness(matrix) for matrix in (table, table.T))
    if min(rows, columns) > MAX_ROUGHNESS_RATIO * max(rows, columns):
        return None
    return "rows" if rows < columns else "columns"


def _compute_roughness(table: Array) -> float:
    """Return the mean step along the rows of `table`, divided by that after shuffling columns."""
    table = table[:SAMPLE_SIZE, :SAMPLE_SIZE]
    shuffled = _compute_mean_step(table[:, np.random.default_rng(0).permutation(table.shape[1])])
    return _compute_mean_step(table) / shuffled if shuffled else 1.0


def _compute_mean_step(table: Array) -> float:
    steps = np.abs(np.diff(table))
    return float(np.nansum(steps) / max(np.count_nonzero(~np.isnan(steps)), 1))
