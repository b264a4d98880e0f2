"""Scaling a table to given marginals."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel

SCALING_TOLERANCE, MAX_SCALING_COUNT = 1e-7, 2000  # on the total error of the column sums


@compile_kernel
def scale_to_marginals(kernel: Array, row_mass: Array, column_mass: Array) -> Array:
    """Scale the rows and columns of a positive matrix to the given sums (Sinkhorn)."""
    row_count, column_count = kernel.shape
    rows, columns = np.ones(row_count), np.ones(column_count)
    for _ in range(MAX_SCALING_COUNT):
        sums = np.zeros(column_count)
        for row in range(row_count):
            total = 0.0
            for column in range(column_count):
                total += kernel[row, column] * columns[column]
            rows[row] = row_mass[row] / total
            for column in range(column_count):
                sums[column] += kernel[row, column] * rows[row]
        error = 0.0
        for column in range(column_count):
            error += abs(sums[column] * columns[column] - column_mass[column])
            columns[column] = column_mass[column] / sums[column]
        if error < SCALING_TOLERANCE:
            break
    scaled = np.empty_like(kernel)
    for row in range(row_count):
        for column in range(column_count):
            scaled[row, column] = rows[row] * kernel[row, column] * columns[column]
    return scaled
