"""Compiled loops over cubic B-splines and residuals.

A `position` (n,) is in knot intervals, within [0, size - 3).
"""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_exp, compute_log


@compile_kernel
def locate_states(
    x: Array, centre: float, spread: float, origin: float, spacing: float, limit: float
) -> Array:
    """Compute (asinh((`x` - `centre`) / `spread`) - `origin`) / `spacing`, in [0, `limit`]."""
    position, inverse_spread, inverse_spacing = np.empty(len(x)), 1 / spread, 1 / spacing
    for index in range(len(x)):
        scaled = (x[index] - centre) * inverse_spread
        magnitude = min(abs(scaled), 1e150)  # so that its square is finite
        value = np.copysign(compute_log(magnitude + np.sqrt(1 + magnitude * magnitude)), scaled)
        value = (value - origin) * inverse_spacing
        position[index] = min(value, limit) if value > 0 else 0.0  # NaN becomes a valid index
    return position


@compile_kernel
def evaluate_basis(t: float) -> tuple[float, float, float, float]:
    """Evaluate the four splines that are non-zero in an interval, at the fraction `t` of it."""
    u = 1 - t
    return u * u * u / 6, 2 / 3 + t * t * (t / 2 - 1), 2 / 3 + u * u * (u / 2 - 1), t * t * t / 6


@compile_kernel
def _evaluate_row(position: float) -> tuple[int, tuple[float, float, float, float]]:
    """Return the index of the first non-zero spline at `position`, and the four values."""
    return int(position), evaluate_basis(position - np.floor(position))


@compile_kernel
def add_scaled(target: Array, first: int, values: tuple[float, ...], weight: float) -> None:
    """Add `values` times `weight` to the vector `target`, from the index `first`."""
    for k in range(len(values)):
        target[np.uint64(first + k)] += values[k] * weight  # unsigned: no test for negative indices


@compile_kernel
def evaluate_spline(position: Array, coefficients: Array) -> Array:
    """Evaluate the spline with `coefficients` (size,), giving shape (n,)."""
    values = np.zeros(len(position))
    for index in range(len(position)):
        first, row = _evaluate_row(position[index])
        for k in range(4):
            values[index] += row[k] * coefficients[np.uint64(first + k)]
    return values


@compile_kernel
def build_design(position: Array, size: int) -> Array:
    """Build the dense design matrix (n, size)."""
    design = np.zeros((len(position), size))
    for index in range(len(position)):
        first, values = _evaluate_row(position[index])
        add_scaled(design[index], first, values, 1.0)
    return design


@compile_kernel
def sum_rows(position: Array, weights: Array, size: int) -> Array:
    """Compute design(`position`)' `weights`, of shape (size,)."""
    sums = np.zeros(size)
    for index in range(len(position)):
        first, values = _evaluate_row(position[index])
        add_scaled(sums, first, values, weights[index])
    return sums


@compile_kernel
def compute_cross_product(left: Array, weights: Array, right: Array, size: int) -> Array:
    """Compute design(`left`)' diag(`weights`) design(`right`), of shape (size, size)."""
    product = np.zeros(size * size)
    for index in range(len(left)):
        row, left_values = _evaluate_row(left[index])
        column, right_values = _evaluate_row(right[index])
        for k in range(4):
            weight = weights[index] * left_values[k]
            add_scaled(product, (row + k) * size + column, right_values, weight)
    return product.reshape(size, size)


@compile_kernel
def sum_cluster_products(position: Array, weights: Array, bounds: Array, size: int) -> Array:
    """Sum u u' (size, size) over clusters, where u is `sum_rows` between consecutive `bounds`."""
    sums, total = np.zeros(size), np.zeros((size, size))
    for cluster in range(len(bounds) - 1):
        low, high = size, 0
        for index in range(bounds[cluster], bounds[cluster + 1]):
            first, values = _evaluate_row(position[index])
            add_scaled(sums, first, values, weights[index])
            low, high = min(low, first), max(high, first + 4)
        columns = np.uint64(low), np.uint64(high)
        for row in range(*columns):
            factor = sums[row]
            for column in range(*columns):
                total[row, column] += factor * sums[column]
        for column in range(*columns):
            sums[column] = 0
    return total


@compile_kernel
def exponentiate_in_place(values: Array) -> Array:
    """Replace `values` (n,) with their exponentials, and return them."""
    for index in range(len(values)):
        values[index] = compute_exp(values[index])
    return values


@compile_kernel
def sum_moments(position: Array, residual: Array, mask: Array, change: Array, size: int) -> Array:
    """Sum the terms of `fit_log_variance` where `mask` (n,) is True, giving (6, size - 3)."""
    sums = np.zeros((6, size - 3))
    for index in range(len(position)):
        if mask[index]:
            interval, square = np.uint64(int(position[index])), residual[index] * residual[index]
            sums[0, interval] += 1
            sums[1, interval] += change[index] != 0
            sums[2, interval] += position[index]
            sums[3, interval] += residual[index]
            sums[4, interval] += square
            sums[5, interval] += square * square
    return sums


@compile_kernel
def sum_lagged_products(residual: Array, follows: Array, lag_count: int) -> Array:
    """Compute the `sums` of `Autocorrelation`, of shape (4, `lag_count`).

    `follows` (n,) is True where a step starts at the end of the previous one.
    """
    sums, is_contiguous = np.zeros((4, lag_count)), np.ones(len(residual), np.bool_)
    for lag in range(1, lag_count + 1):
        lagged, lagged_follows = residual[lag:], follows[lag:]
        products = squared_products = squares = count = 0.0
        for index in range(len(lagged)):
            is_contiguous[index] &= lagged_follows[index]
            weight = 1.0 if is_contiguous[index] else 0.0
            product = lagged[index] * residual[index] * weight
            products, squared_products = products + product, squared_products + product * product
            squares += (lagged[index] * lagged[index] + residual[index] * residual[index]) * weight
            count += weight
        for row, total in enumerate((products, squared_products, squares / 2, count)):
            sums[row, lag - 1] = total
    return sums
