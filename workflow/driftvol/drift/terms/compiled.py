"""Compiled loops over cubic B-splines.

A `position` (n,) is in knot intervals, within [0, size - 3).
"""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_log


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
