"""Compiled loops of the Gaussian kernel sums. A `position` (n,) is in nodes of a lattice."""

import numpy as np

from driftvol.drift.kernel.stencil import STENCIL_OFFSETS, STENCIL_SIZE
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_exp
from driftvol.numerics.intervals import find_intervals

_SKIP_LENGTH = 64  # sorted states that are skipped together if their range is below the gap
_MIN_EXPONENT = -200.0  # avoids subnormal products, which are slow
# exp(-(fraction - offset)^2 / 2) at each offset of the stencil, as a polynomial in the fraction,
# from the highest power. Interpolation at Chebyshev nodes makes the error less than 1e-6.
_DEGREE, _FIRST_OFFSET = 6, int(STENCIL_OFFSETS[0])
_FRACTIONS = (1 + np.cos(np.pi * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1))) / 2
_STENCILS = np.exp(-((_FRACTIONS[:, None] - STENCIL_OFFSETS) ** 2) / 2)
_POLYNOMIALS = np.linalg.solve(np.vander(_FRACTIONS), _STENCILS).astype(np.float32, order="C")


@compile_kernel
def find_segments(states: Array, min_gap: float) -> Array:
    """Split the sorted `states` at gaps above `min_gap`. Return the segments' limits (k, 2)."""
    limits, count, index = np.empty((len(states), 2)), 0, 0
    limits[0, 0] = states[0]
    while index < len(states) - 1:
        stop = min(index + _SKIP_LENGTH, len(states) - 1)
        if states[stop] - states[index] > min_gap:
            for left in range(index, stop):
                if states[left + 1] - states[left] > min_gap:
                    limits[count, 1], limits[count + 1, 0] = states[left], states[left + 1]
                    count += 1
        index = stop
    limits[count, 1] = states[-1]
    return limits[: count + 1]


@compile_kernel
def locate_states(states: Array, first_states: Array, origins: Array, spacing: float) -> Array:
    """Compute positions (n,), for lattice segments with `first_states` at the nodes `origins`."""
    position, segments = np.empty(len(states)), find_intervals(states, first_states)
    for index in range(len(states)):
        segment = segments[index]
        position[index] = origins[segment] + (states[index] - first_states[segment]) / spacing
    return position


@compile_kernel
def add_linear_bins(position: Array, change: Array, dt: Array, totals: Array) -> None:
    """Share `change` and `dt` (n,) between the two nearest nodes of `totals` (2, size)."""
    for index in range(len(position)):
        node = np.uint64(int(position[index]))
        fraction, upper = position[index] - np.floor(position[index]), node + np.uint64(1)
        totals[0, node] += change[index] * (1 - fraction)
        totals[0, upper] += change[index] * fraction
        totals[1, node] += dt[index] * (1 - fraction)
        totals[1, upper] += dt[index] * fraction


@compile_kernel
def evaluate_sums(
    x: Array, first_nodes: Array, width: int, nodes: Array, totals: Array, bandwidth: float
) -> Array:
    """Sum `totals` (2, k) times a Gaussian kernel, over `width` nodes from `first_nodes` (m,).

    Returns the ratio of the sums, and the log of the second, at `x` (m,): shape (2, m).
    """
    results, scale = np.empty((2, len(x))), -0.5 / bandwidth**2
    intervals = find_intervals(x, nodes)
    for index in range(len(x)):
        window, state = slice(first_nodes[index], first_nodes[index] + width), x[index]
        window_nodes, changes, times = nodes[window], totals[0][window], totals[1][window]
        # Relative to the nearest node, so that distant states do not underflow.
        below, above = intervals[index], min(int(intervals[index]) + 1, len(nodes) - 1)
        nearest = min((nodes[below] - state) ** 2, (nodes[above] - state) ** 2)
        change = time = 0.0
        for node in range(width):
            exponent = ((window_nodes[node] - state) ** 2 - nearest) * scale
            kernel = compute_exp(max(exponent, _MIN_EXPONENT))
            change, time = change + kernel * changes[node], time + kernel * times[node]
        results[0, index], results[1, index] = change / time, np.log(time) + nearest * scale
    return results


@compile_kernel
def _compute_stencils(position: Array) -> tuple[Array, Array]:
    """Compute the first node (n,) of each stencil, and its unit Gaussians (STENCIL_SIZE, n)."""
    first_nodes, fractions = np.empty(len(position), np.uint32), np.empty(len(position), np.float32)
    for index in range(len(position)):
        node = np.floor(position[index])
        first_nodes[index] = np.int32(node + _FIRST_OFFSET)
        fractions[index] = position[index] - node
    stencils = np.empty((STENCIL_SIZE, len(position)), np.float32)
    for offset in range(STENCIL_SIZE):
        for index in range(len(position)):
            value = _POLYNOMIALS[0, offset]
            for row in range(1, _DEGREE + 1):
                value = value * fractions[index] + _POLYNOMIALS[row, offset]
            stencils[offset, index] = value
    return first_nodes, stencils


@compile_kernel
def sum_stencils(position: Array, weights: Array, size: int) -> Array:
    """Sum the stencils times their float32 `weights` (n, 2), giving shape (2, `size`)."""
    totals, (first_nodes, stencils) = np.zeros((2, size), np.float32), _compute_stencils(position)
    for index in range(len(position)):
        change, time = weights[index, 0], weights[index, 1]
        for offset in range(STENCIL_SIZE):
            node, value = np.uint64(first_nodes[index] + offset), stencils[offset, index]
            totals[0, node] += value * change
            totals[1, node] += value * time
    return totals


@compile_kernel
def compute_loocv_term(
    position: Array, weights: Array, bounds: Array, totals: Array, path_totals: Array
) -> float:
    """Compute the term of CV(h) for the paths between `bounds`.

    `weights` (n, 2) are their changes and time steps, and `totals` (2, size) is `sum_stencils` of
    all the paths. `path_totals` (size,) is a buffer, zero on entry and on return. All are float32.
    """
    (first_nodes, stencils), criterion = _compute_stencils(position), np.float64(0)
    for path in range(len(bounds) - 1):
        steps = range(np.uint64(bounds[path]), np.uint64(bounds[path + 1]))
        for index in steps:
            weight = weights[index, 0]
            for offset in range(STENCIL_SIZE):
                node = np.uint64(first_nodes[index] + offset)
                path_totals[node] += stencils[offset, index] * weight
        for index in steps:
            change = time = np.float32(0)
            for offset in range(STENCIL_SIZE):
                node, value = np.uint64(first_nodes[index] + offset), stencils[offset, index]
                change += (totals[0, node] - path_totals[node]) * value
                time += totals[1, node] * value
            drift = change / time
            criterion += drift * (drift * weights[index, 1] - np.float32(2) * weights[index, 0])
        for index in steps:
            for offset in range(STENCIL_SIZE):
                path_totals[np.uint64(first_nodes[index] + offset)] = 0
    return criterion
