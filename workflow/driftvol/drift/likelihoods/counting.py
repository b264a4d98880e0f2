"""Compiled loops over steps on a grid. A `position` (n,) is in cells, from 0 to m."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel


@compile_kernel
def _split_position(position: float, size: int) -> tuple[np.uint64, np.uint64, float]:
    """Return the lower and upper cell of `position`, modulo `size`, and the upper one's weight."""
    lower = min(max(int(position), 0), size - 1)
    return np.uint64(lower), np.uint64(lower + 1 if lower + 1 < size else 0), position - lower


@compile_kernel
def count_steps(start: Array, end: Array, classes: Array, class_count: int, size: int) -> Array:
    """Count steps by class, start and end, sharing each position between its two nearest cells."""
    counts = np.zeros((class_count, size, size))
    for index in range(len(start)):
        row, next_row, row_weight = _split_position(start[index], size)
        column, next_column, column_weight = _split_position(end[index], size)
        counts[classes[index], row, column] += (1 - row_weight) * (1 - column_weight)
        counts[classes[index], row, next_column] += (1 - row_weight) * column_weight
        counts[classes[index], next_row, column] += row_weight * (1 - column_weight)
        counts[classes[index], next_row, next_column] += row_weight * column_weight
    return counts


@compile_kernel
def sum_offsets(position: Array, size: int) -> Array:
    """Sum the interpolation weights of each cell times powers of the distance to `position`.

    The shape is (2, 2, size): the power (1 or 2), the side (below or above), and the cell.
    """
    sums = np.zeros((2, 2, size))
    for index in range(len(position)):
        lower, upper, fraction = _split_position(position[index], size)
        product = fraction * (1 - fraction)
        sums[0, 0, upper] += product
        sums[0, 1, lower] += product
        sums[1, 0, upper] += product * (1 - fraction)
        sums[1, 1, lower] += product * fraction
    return sums


@compile_kernel
def interpolate_cells(position: Array, classes: Array, table: Array) -> Array:
    """Interpolate the row of `table` (k, m) that each of `classes` (n,) selects."""
    values = np.empty(len(position))
    for index in range(len(position)):
        lower, upper, fraction = _split_position(position[index], table.shape[1])
        below, above = table[classes[index], lower], table[classes[index], upper]
        values[index] = below + fraction * (above - below)
    return values
