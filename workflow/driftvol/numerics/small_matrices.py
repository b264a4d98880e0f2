"""Compiled algebra on the leading `size` rows and columns of small matrices.

A `tangent` has one more axis, which holds the derivatives in `width` inputs.
"""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel


@compile_kernel
def compute_packed_index(row: int, column: int) -> int:
    """Compute the index of an entry of a symmetric matrix within its lower triangle."""
    larger = max(row, column)
    return larger * (larger + 1) // 2 + min(row, column)


@compile_kernel
def copy_matrix(source: Array, target: Array, size: int) -> None:
    """Copy `source` into `target`."""
    for i in range(size):
        for j in range(size):
            target[i, j] = source[i, j]


@compile_kernel
def multiply_matrices(left: Array, right: Array, product: Array, size: int) -> None:
    """Write `left` @ `right` into `product`, which must be another array."""
    for i in range(size):
        for j in range(size):
            total = 0.0
            for a in range(size):
                total += left[i, a] * right[a, j]
            product[i, j] = total


@compile_kernel
def add_congruent(factor: Array, source: Array, target: Array, size: int, inner_size: int) -> None:
    """Add F S F' to `target`, for `factor` F (size, inner_size) and `source` S."""
    for i in range(size):
        for j in range(size):
            total = 0.0
            for a in range(inner_size):
                for b in range(inner_size):
                    total += factor[i, a] * source[a, b] * factor[j, b]
            target[i, j] += total


@compile_kernel
def add_congruent_tangent(
    factor: Array,
    tangent: Array,
    target: Array,
    first_row: int,
    size: int,
    inner_size: int,
    width: int,
) -> None:
    """As `add_congruent`, for packed tangents. In `target` it starts at `first_row`."""
    for i in range(size):
        for j in range(i + 1):
            row = first_row + compute_packed_index(i, j)
            for a in range(inner_size):
                for b in range(a + 1):
                    weight = factor[i, a] * factor[j, b] + (a != b) * factor[i, b] * factor[j, a]
                    for index in range(width if weight else 0):
                        target[row, index] += weight * tangent[compute_packed_index(a, b), index]


@compile_kernel
def factor_matrix(matrix: Array, floors: Array, root: Array, inverse: Array, size: int) -> None:
    """Write the Cholesky `root` of `matrix` and its `inverse`, with pivots of at least `floors`."""
    for i in range(size):
        pivot, limit = matrix[i, i], np.sqrt(max(matrix[i, i], 0.0))
        for j in range(i):
            total = matrix[i, j]
            for a in range(j):
                total -= root[i, a] * root[j, a]
            root[i, j] = min(max(total * inverse[j, j], -limit), limit)
            pivot -= root[i, j] ** 2
        root[i, i] = np.sqrt(max(pivot, floors[i]))
        inverse[i, i] = 1 / root[i, i]
        for j in range(i):
            total = 0.0
            for a in range(j, i):
                total -= root[i, a] * inverse[a, j]
            inverse[i, j] = total * inverse[i, i]
