"""The filter's prediction: the state's mean and covariance after one sub-step.

The drift is replaced with its best linear approximation, and s s' with its mean, under a normal law
of the states that the sub-step passes through. That linear diffusion is then solved exactly.
"""

import numpy as np

from driftvol.drift.terms.tensor_compiled import evaluate_axis
from driftvol.drift.workspace import Workspace, count_dimensions
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_exp, compute_log
from driftvol.numerics.small_matrices import (
    add_congruent,
    add_congruent_tangent,
    compute_packed_index,
    copy_matrix,
    factor_matrix,
    multiply_matrices,
)

QUADRATURE_RADIUS = 3**0.5  # the three-point Gauss-Hermite rule, along each axis of the law
MIN_SPREAD = 1e-3  # in knot intervals: a known state needs a spread for its slope to be defined
MAX_LOG_VARIANCE = 20.0  # in standard units; a guard against overflow where there are no data
# With the norm of slope * time below this, the series' relative error is under 1e-8.
MAX_SERIES_NORM, SERIES_TERM_COUNT, MAX_DOUBLING_COUNT = 0.25, 8, 20


@compile_kernel
def _locate_state(work: Workspace, axis: int, x: float) -> float:
    """Compute the position of `x` in knot intervals, as `TensorBasis.locate` does."""
    knots = work.knots
    low, period = knots[axis, 4], knots[axis, 6]
    if period:
        x = low + (x - low) % period
    clamped = min(max(x, low), knots[axis, 5])
    scaled = (clamped - knots[axis, 0]) / knots[axis, 1]
    root = np.sqrt(1 + scaled * scaled)
    warped = np.copysign(compute_log(abs(scaled) + root), scaled)
    return (warped + (x - clamped) / (knots[axis, 1] * root) - knots[axis, 2]) / knots[axis, 3]


@compile_kernel
def _evaluate_curves(work: Workspace, coefficients: Array, point: int, is_drift: bool) -> None:
    """Write the drifts, or else the other curves, at one of `work.positions` to `work.values`."""
    n, k, _, _ = count_dimensions(work)
    size, first, count = int(work.axis_size), 0, 1
    for axis in range(n):
        interval, factors = evaluate_axis(work.positions[point, axis], size, is_drift)
        for index in range(count - 1, -1, -1):
            value = work.splines[index] if axis else 1.0
            for offset in range(4):
                work.splines[4 * index + offset] = value * factors[offset]
        first, count = first * size + interval, 4 * count
    for curve in range(0 if is_drift else k, k if is_drift else k * (k + 3) // 2):
        total = 0.0
        for index in range(4**n):
            row = first + (index & 3) + size * ((index >> 2 & 3) + size * (index >> 4))
            total += work.splines[index] * coefficients[np.uint64(row), curve]
        work.values[curve] = total


@compile_kernel
def _get_point_weight(point: int, n: int) -> float:
    return 1 / 6 if point else 1 - n / 3


@compile_kernel
def _add_diffusion(work: Workspace, point: int) -> None:
    """Add one point's share of `work.diffusion`, and write its derivatives."""
    n, k, moment_count, _ = count_dimensions(work)
    offset, point_count, pair = n - k, 2 * n + 1, 2 * k
    for i in range(k):
        work.values[k + i] = compute_exp(min(work.values[k + i], MAX_LOG_VARIANCE) / 2)
    for i in range(k):
        for j in range(i, k):
            row = compute_packed_index(offset + i, offset + j)
            term = _get_point_weight(point, n) * work.values[k + i] * work.values[k + j]
            if j > i:
                correlation = 1 - 2 / (1 + compute_exp(2 * work.values[pair]))
                column = moment_count + pair * point_count + point
                work.diffusion_tangent[row, column] = term * (1 - correlation**2)
                term, pair = term * correlation, pair + 1
                work.diffusion[offset + j, offset + i] += term
            work.diffusion[offset + i, offset + j] += term
            for curve in (k + i, k + j):
                column = moment_count + curve * point_count + point
                work.diffusion_tangent[row, column] = term if i == j else term / 2


@compile_kernel
def linearise_model(work: Workspace, coefficients: Array) -> None:
    """Compute `work.flow`, `work.slope` and `work.diffusion` under N(`centre`, `spread`)."""
    n, k, _, _ = count_dimensions(work)
    offset, knots = n - k, work.knots
    for i in range(n):
        stretch = knots[i, 1] ** 2 + (work.centre[i] - knots[i, 0]) ** 2
        work.floors[i] = stretch * (MIN_SPREAD * knots[i, 3]) ** 2
        work.flow[i] = work.centre[n - 1] if i < offset else 0.0
        for j in range(n):
            work.slope[i, j], work.diffusion[i, j] = 1.0 if i < offset <= j else 0.0, 0.0
    factor_matrix(work.spread, work.floors, work.root, work.inverse, n)
    for point in range(2 * n + 1):
        column = max(point - 1, 0) >> 1
        radius = QUADRATURE_RADIUS * (2 * (point & 1) - 1) if point else 0.0
        for i in range(n):
            state = work.centre[i] + radius * work.root[i, column]
            work.positions[point, i] = _locate_state(work, i, state)
            work.slope_weights[point, i] = radius / 6 * work.inverse[column, i]
    for point in range(2 * n + 1):
        _evaluate_curves(work, coefficients, point, True)
        _evaluate_curves(work, coefficients, point, False)
        for i in range(k):
            work.flow[offset + i] += _get_point_weight(point, n) * work.values[i]
            for j in range(n):
                work.slope[offset + i, j] += work.slope_weights[point, j] * work.values[i]
        _add_diffusion(work, point)


@compile_kernel
def _solve_linear_diffusion(work: Workspace, duration: float, term_count: int, n: int) -> None:
    """Compute `work.transition`, `work.shift` and `work.shock`, by a series and then doubling."""
    norm, doubling_count = 0.0, 0
    for i in range(n):
        work.innovation[i], work.shift[i] = work.flow[i], 0.0  # the velocity of the mean
        for j in range(n):
            norm += work.slope[i, j] ** 2
            work.innovation[i] += work.slope[i, j] * (work.state[j] - work.centre[j])
            work.transition[i, j], work.shock[i, j] = 1.0 if i == j else 0.0, 0.0
    while norm * duration**2 > MAX_SERIES_NORM**2 and doubling_count < MAX_DOUBLING_COUNT:
        duration, doubling_count = duration / 2, doubling_count + 1
    for term in range(term_count, 0, -1):
        time = duration / term
        multiply_matrices(work.slope, work.transition, work.factor, n)
        multiply_matrices(work.slope, work.shock, work.product, n)
        for i in range(n):
            work.vector[i] = work.innovation[i]
            for j in range(n):
                work.vector[i] += work.slope[i, j] * work.shift[j]
        for i in range(n):
            work.shift[i] = time * work.vector[i]
            for j in range(n):
                work.transition[i, j] = (i == j) + time * work.factor[i, j]
                rate = work.diffusion[i, j] + work.product[i, j] + work.product[j, i]
                work.shock[i, j] = time * rate
    for _ in range(doubling_count):
        _repeat_shift(work, n)
        copy_matrix(work.shock, work.product, n)
        add_congruent(work.transition, work.product, work.shock, n, n)
        copy_matrix(work.transition, work.product, n)
        multiply_matrices(work.product, work.product, work.transition, n)
        for i in range(n):
            work.shift[i] += work.vector[i]


@compile_kernel
def _repeat_shift(work: Workspace, n: int) -> None:
    """Write to `work.vector` the shift of the mean over a second interval of the same length."""
    for i in range(n):
        work.vector[i] = 0.0
        for j in range(n):
            work.vector[i] += work.transition[i, j] * work.shift[j]


@compile_kernel
def _advance_covariance(work: Workspace, covariance: Array, n: int) -> None:
    copy_matrix(covariance, work.product, n)
    copy_matrix(work.shock, covariance, n)
    add_congruent(work.transition, work.product, covariance, n, n)


@compile_kernel
def _add_curve_tangents(work: Workspace, weight: float) -> None:
    """Add the effect of the curves at one time of the sub-step, for a duration of `weight`.

    `work.factor` is the transition from then to the end, and `work.product` the covariance of the
    final state with the state then, whose mean is `work.state`.
    """
    n, k, moment_count, width = count_dimensions(work)
    for point in range(2 * n + 1):
        share = _get_point_weight(point, n)
        for i in range(n):
            share += work.slope_weights[point, i] * (work.state[i] - work.centre[i])
            work.innovation[i] = 0.0
            for j in range(n):
                work.innovation[i] += work.product[i, j] * work.slope_weights[point, j]
        for curve in range(k):
            column, source = moment_count + curve * (2 * n + 1) + point, n - k + curve
            for i in range(n):
                work.mean_tangent[i, column] += weight * work.factor[i, source] * share
                for j in range(i + 1):
                    term = work.factor[i, source] * work.innovation[j]
                    term += work.factor[j, source] * work.innovation[i]
                    work.covariance_tangent[compute_packed_index(i, j), column] += weight * term
    for i in range(n):
        for j in range(n):
            work.gain[i, j] = work.factor[i, j] * np.sqrt(weight)
    add_congruent_tangent(
        work.gain, work.diffusion_tangent, work.covariance_tangent, 0, n, n, width
    )


@compile_kernel
def _add_moment_tangents(work: Workspace, n: int) -> None:
    """Add the derivatives in the earlier moments, for the transition `work.factor`."""
    for i in range(n):
        for a in range(n):
            work.mean_tangent[i, a] = work.factor[i, a]
            for j in range(i + 1):
                for b in range(n):
                    index = compute_packed_index(i, j), n + compute_packed_index(a, b)
                    work.covariance_tangent[index] += work.factor[i, a] * work.factor[j, b]


@compile_kernel
def take_euler_step(work: Workspace, duration: float) -> None:
    """Predict by one Euler step, after `linearise_model` under the state's own law."""
    n = len(work.state)
    for i in range(n):
        for j in range(n):
            work.factor[i, j] = (i == j) + duration * work.slope[i, j]
            work.shock[i, j] = duration * work.diffusion[i, j]
    _add_moment_tangents(work, n)
    copy_matrix(work.factor, work.transition, n)
    multiply_matrices(work.transition, work.covariance, work.product, n)
    for i in range(n):
        for j in range(n):
            work.factor[i, j] = i == j
    _add_curve_tangents(work, duration)
    _advance_covariance(work, work.covariance, n)
    for i in range(n):
        work.state[i] += duration * work.flow[i]


@compile_kernel
def estimate_passage_law(work: Workspace, duration: float, n: int) -> None:
    """Set `work.centre` and `work.spread` to the state's moments at a uniform time of a sub-step.

    Their error enters the prediction only at second order, so half the series is enough.
    """
    _solve_linear_diffusion(work, duration / 2, SERIES_TERM_COUNT // 2, n)
    _advance_covariance(work, work.spread, n)
    for i in range(n):
        work.centre[i] += work.shift[i]
        for j in range(n):
            work.spread[i, j] += work.shift[i] * work.shift[j] / 3


@compile_kernel
def take_continuous_step(work: Workspace, duration: float) -> None:
    """Predict by the linearised diffusion. Derivatives in the curves use Simpson's rule."""
    n = len(work.state)
    _solve_linear_diffusion(work, duration / 2, SERIES_TERM_COUNT, n)
    _repeat_shift(work, n)
    multiply_matrices(work.transition, work.transition, work.factor, n)
    _add_moment_tangents(work, n)
    for node in range(3):
        if node:
            _advance_covariance(work, work.covariance, n)
            for i in range(n):
                work.state[i] += work.shift[i] if node == 1 else work.vector[i]
                for j in range(n):
                    work.factor[i, j] = work.transition[i, j] if node == 1 else 1.0 * (i == j)
        multiply_matrices(work.factor, work.covariance, work.product, n)
        _add_curve_tangents(work, duration * (2 / 3 if node == 1 else 1 / 6))
