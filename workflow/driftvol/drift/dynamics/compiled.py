"""Compiled loops over tabulated curves."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.intervals import interpolate_linearly

_BISECTION_COUNT = 40  # of 16 decades, which leaves a relative error of 3e-11
_EPSILON = float(np.finfo(float).eps)


@compile_kernel
def evaluate_table(states: Array, x: Array, values: Array, period: float) -> Array:
    """Interpolate `values` (m,) at `states` (n,). Unless `period` is 0, `x` (m,) spans it."""
    if period:
        wrapped = np.empty(len(states))
        for index in range(len(states)):
            wrapped[index] = x[0] + (states[index] - x[0]) % period
        return interpolate_linearly(wrapped, x, values)
    return interpolate_linearly(states, x, values)


@compile_kernel
def advance_states(
    states: Array,
    dt: Array,
    scales: Array,
    shocks: Array,
    x: Array,
    drift: Array,
    diffusion: Array,
    period: float,
) -> None:
    """Advance `states` (n,) by `dt` (n,) for each row of `shocks`, with Platen's scheme.

    `scales` (n,) multiply `diffusion`.
    """
    count = len(states)
    trials, ends = np.empty(2 * count), np.empty(count)
    for step in range(len(shocks)):
        b = evaluate_table(states, x, drift, period)
        s = evaluate_table(states, x, diffusion, period)
        for index in range(count):
            mean = states[index] + b[index] * dt[index]
            spread = s[index] * np.sqrt(dt[index]) * scales[index]
            trials[index], trials[count + index] = mean + spread, mean - spread
            ends[index] = mean + spread * shocks[step, index]
        end_drift = evaluate_table(ends, x, drift, period)
        trial_diffusion = evaluate_table(trials, x, diffusion, period)
        for index in range(count):
            above, below = trial_diffusion[index], trial_diffusion[count + index]
            shock = shocks[step, index]
            noise = (above + below + 2 * s[index]) * shock + (above - below) * (shock * shock - 1)
            states[index] += (b[index] + end_drift[index]) * dt[index] / 2
            states[index] += noise * np.sqrt(dt[index]) * scales[index] / 4


@compile_kernel
def find_smallest_eigenvalues(diagonals: Array, products: Array, bounds: Array) -> Array:
    """Find the smallest eigenvalue of k tridiagonal matrices, within [eps, 1] times `bounds` (k,).

    `diagonals` has shape (m, k), and `products` (m - 1, k) are superdiagonal times subdiagonal.
    The pivots of matrix - shift * I are positive if and only if shift is below that eigenvalue.
    """
    count, ratio = len(bounds), _EPSILON
    upper, shifts, pivots = bounds.copy(), np.empty(count), np.empty(count)
    for _ in range(_BISECTION_COUNT):
        ratio = np.sqrt(ratio)
        for index in range(count):
            shifts[index] = upper[index] * ratio
            pivots[index] = diagonals[0, index] - shifts[index]
        for row in range(len(products)):
            for index in range(count):
                pivot = diagonals[row + 1, index] - products[row, index] / pivots[index]
                pivots[index] = pivot - shifts[index] if pivots[index] > 0 else -1.0
        for index in range(count):
            upper[index] = upper[index] if pivots[index] > 0 else shifts[index]
    return upper
