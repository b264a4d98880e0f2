"""Compiled loops over tensor products of cubic B-splines.

A `position` (n, d) is in knot intervals, and `shape` is the number of splines along each axis.
Coefficients are flat, in C order. Beyond the knots, each spline continues as a straight line.
"""

import numpy as np

from driftvol.drift.terms.compiled import add_scaled, evaluate_basis
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_exp

type Shape = tuple[int, ...]


@compile_kernel
def _list_offsets(shape: Shape) -> Array:
    """List the offsets of the runs of four adjacent coefficients that are non-zero at a point."""
    offsets = np.zeros(4 ** (len(shape) - 1), np.intp)
    for run in range(len(offsets)):
        for axis in range(len(shape) - 1):
            digit = (run >> 2 * (len(shape) - 2 - axis)) & 3
            offsets[run] = (offsets[run] + digit) * shape[axis + 1]
    return offsets


@compile_kernel
def evaluate_axis(
    position: float, size: int, extrapolate: bool
) -> tuple[int, tuple[float, float, float, float]]:
    """Return the first non-zero spline along one axis, and the four values.

    Beyond the knots they are constant, unless `extrapolate`.
    """
    clamped = min(max(position, 0.0), size - 3.0)
    position = position if extrapolate else clamped
    interval = min(max(int(clamped), 0), size - 4)
    a, b, c, d = evaluate_basis(clamped - interval)
    # At either end of the knots, three splines are non-zero, with the slopes -1/2, 0 and 1/2.
    below, above = min(position - clamped, 0.0) / 2, max(position - clamped, 0.0) / 2
    return interval, (a - below, b - above, c + below, d + above)


@compile_kernel
def _fill_values(position: Array, index: int, shape: Shape, values: Array) -> int:
    """Write the 4^d non-zero values at one point, and return the index of the first spline."""
    first, count = 0, 1
    for axis in range(len(shape)):
        interval, factors = evaluate_axis(position[index, axis], shape[axis], True)
        for k in range(count - 1, -1, -1):
            value = values[k] if axis else 1.0
            for offset in range(4):
                values[4 * k + offset] = value * factors[offset]
        first, count = first * shape[axis] + interval, 4 * count
    return first


@compile_kernel
def _multiply_row(values: Array, shape: Shape, offsets: Array, array: Array, first: int) -> float:
    """Compute the dot product of a design row with the vector `array`, from index `first`."""
    total = 0.0
    for run in range(4 ** (len(shape) - 1)):
        for k in range(4):
            total += values[4 * run + k] * array[np.uint64(first + offsets[run] + k)]
    return total


@compile_kernel
def _add_row(
    values: Array, shape: Shape, offsets: Array, weight: float, array: Array, first: int
) -> None:
    """Add a design row's `values` times `weight` to the vector `array`, from index `first`."""
    for run in range(4 ** (len(shape) - 1)):
        k = 4 * run
        run_values = values[k], values[k + 1], values[k + 2], values[k + 3]
        add_scaled(array, first + offsets[run], run_values, weight)


@compile_kernel
def evaluate_splines(position: Array, shape: Shape, coefficients: Array) -> Array:
    """Evaluate k splines with `coefficients` (k, p), giving shape (n, k)."""
    offsets, values = _list_offsets(shape), np.empty(4 ** len(shape))
    result, size = np.empty((len(position), len(coefficients))), coefficients.shape[1]
    flat = coefficients.reshape(-1)
    for index in range(len(position)):
        first = _fill_values(position, index, shape, values)
        for spline in range(len(coefficients)):
            column = spline * size + first
            result[index, spline] = _multiply_row(values, shape, offsets, flat, column)
    return result


@compile_kernel
def add_rows(position: Array, shape: Shape, weights: Array, groups: Array, sums: Array) -> None:
    """Add each design row times its `weights` (n, k) to `sums` (g, k, p), at its `groups` (n,)."""
    offsets, values = _list_offsets(shape), np.empty(4 ** len(shape))
    (_, count, size), flat = sums.shape, sums.reshape(-1)
    for index in range(len(position)):
        first = _fill_values(position, index, shape, values)
        for spline in range(count):
            column = (groups[index] * count + spline) * size + first
            _add_row(values, shape, offsets, weights[index, spline], flat, column)


@compile_kernel
def evaluate_quadratic_forms(position: Array, shape: Shape, matrices: Array) -> Array:
    """Compute row' M row for each design row and each of `matrices` (k, p, p), giving (n, k)."""
    offsets, values = _list_offsets(shape), np.empty(4 ** len(shape))
    result, size = np.zeros((len(position), len(matrices))), matrices.shape[1]
    flat = matrices.reshape(-1)
    for index in range(len(position)):
        column = _fill_values(position, index, shape, values)
        for spline in range(len(matrices)):
            for k in range(4 ** len(shape)):
                first = (spline * size + column + offsets[k >> 2] + (k & 3)) * size + column
                product = _multiply_row(values, shape, offsets, flat, first)
                result[index, spline] += values[k] * product
    return result


@compile_kernel
def sum_within_blocks(states: Array, weights: Array, bounds: Array) -> Array:
    """Sum `weights` (n, k) times a unit Gaussian kernel over the block of each of `states` (n, d).

    `bounds` has the first index of each block, then n.
    """
    sums = weights.copy()
    for block in range(len(bounds) - 1):
        for index in range(bounds[block], bounds[block + 1]):
            for other in range(bounds[block], index):
                square = 0.0
                for axis in range(states.shape[1]):
                    square += (states[index, axis] - states[other, axis]) ** 2
                kernel = compute_exp(-square / 2)
                for k in range(weights.shape[1]):
                    sums[index, k] += kernel * weights[other, k]
                    sums[other, k] += kernel * weights[index, k]
    return sums
