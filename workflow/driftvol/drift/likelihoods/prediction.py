"""The filter's prediction: the state's mean and covariance after one sub-step.

The drift is replaced with its best linear approximation, and s s' with its mean, under a normal law
of the states that the sub-step passes through. That linear diffusion is then solved exactly.
"""

import numpy as np

from driftvol.drift.terms.tensor_compiled import evaluate_axis
from driftvol.drift.workspace import (
    Workspace,
    count_dimensions,
    get_first_driven,
    get_sizes,
    locate_hidden_inputs,
)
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
    _, d, k = get_sizes(work)
    size, first, count = int(work.axis_size), 0, 1
    for axis in range(d):
        interval, factors = evaluate_axis(work.positions[point, axis], size, is_drift)
        for index in range(count - 1, -1, -1):
            value = work.splines[index] if axis else 1.0
            for offset in range(4):
                work.splines[4 * index + offset] = value * factors[offset]
        first, count = first * size + interval, 4 * count
    for curve in range(0 if is_drift else k, k if is_drift else k * (k + 3) // 2):
        total = 0.0
        for index in range(4**d):
            row = first + (index & 3) + size * ((index >> 2 & 3) + size * (index >> 4))
            total += work.splines[index] * coefficients[np.uint64(row), curve]
        work.values[curve] = total
    for i in range(k):
        if is_drift:
            work.values[i] += work.effects[i, 0]
            for axis in range(d):
                work.values[i] += work.effects[i, 1 + axis] * work.points[point, axis]
        else:
            work.values[k + i] += work.effects[i, d + 1]


@compile_kernel
def _get_point_weight(work: Workspace, point: int) -> float:
    return 1 / 6 if point else 1 - get_sizes(work)[1] / 3


@compile_kernel
def _add_diffusion(work: Workspace, point: int) -> None:
    """Add one point's share of `work.diffusion`, and write its derivatives."""
    _, k, moment_count, _ = count_dimensions(work)
    offset, point_count, pair = get_first_driven(work), 2 * get_sizes(work)[1] + 1, 2 * k
    for i in range(k):
        work.values[k + i] = compute_exp(min(work.values[k + i], MAX_LOG_VARIANCE) / 2)
    for i in range(k):
        for j in range(i, k):
            row = compute_packed_index(offset + i, offset + j)
            term = _get_point_weight(work, point) * work.values[k + i] * work.values[k + j]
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
def _place_points(work: Workspace) -> None:
    """Place the quadrature points under the law of the arguments, and set their slope weights."""
    (n, d, _), knots = get_sizes(work), work.knots
    for a in range(d):
        work.vector[a] = work.centre[a] if n == d else 0.0
        for b in range(d):
            work.product[a, b] = work.spread[a, b] if n == d else 0.0
        for j in range(0 if n == d else n):
            work.vector[a] += work.arguments[a, j] * work.centre[j]
        stretch = knots[a, 1] ** 2 + (work.vector[a] - knots[a, 0]) ** 2
        work.floors[a] = stretch * (MIN_SPREAD * knots[a, 3]) ** 2
    if n > d:
        add_congruent(work.arguments, work.spread, work.product, d, n)
    factor_matrix(work.product, work.floors, work.root, work.inverse, d)
    for point in range(2 * d + 1):
        column = max(point - 1, 0) >> 1
        radius = QUADRATURE_RADIUS * (2 * (point & 1) - 1) if point else 0.0
        for a in range(d):
            work.points[point, a] = work.vector[a] + radius * work.root[a, column]
            work.positions[point, a] = _locate_state(work, a, work.points[point, a])
        for j in range(n):
            weight = work.inverse[column, j] if n == d else 0.0
            for a in range(0 if n == d else d):
                weight += work.inverse[column, a] * work.arguments[a, j]
            work.slope_weights[point, j] = radius / 6 * weight


@compile_kernel
def linearise_model(work: Workspace, coefficients: Array) -> None:
    """Compute `work.flow`, `work.slope` and `work.diffusion` under N(`centre`, `spread`)."""
    (n, k, _, _), offset = count_dimensions(work), get_first_driven(work)
    for i in range(n):
        work.flow[i] = 0.0
        for j in range(n):
            work.flow[i] += work.coupling[i, j] * work.centre[j]
            work.slope[i, j], work.diffusion[i, j] = (
                work.coupling[i, j],
                work.hidden_diffusion[i, j],
            )
    _place_points(work)
    for point in range(2 * get_sizes(work)[1] + 1):
        _evaluate_curves(work, coefficients, point, True)
        _evaluate_curves(work, coefficients, point, False)
        for i in range(k):
            work.flow[offset + i] += _get_point_weight(work, point) * work.values[i]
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
def _add_flow_tangent(
    work: Workspace, column: int, source: int, weight: float, mean: float
) -> None:
    """Add the effect of input `column`, which changes the flow of the coordinate `source`.

    That change has this `mean`, and the covariance `work.innovation` with the final state.
    """
    for i in range(get_sizes(work)[0]):
        work.mean_tangent[i, column] += weight * work.factor[i, source] * mean
        for j in range(i + 1):
            term = work.factor[i, source] * work.innovation[j]
            term += work.factor[j, source] * work.innovation[i]
            work.covariance_tangent[compute_packed_index(i, j), column] += weight * term


@compile_kernel
def _add_curve_tangents(work: Workspace, weight: float) -> None:
    """Add the effect of the curves at one time of the sub-step, for a duration of `weight`.

    `work.factor` is the transition from then to the end, and `work.product` the covariance of the
    final state with the state then, whose mean is `work.state`.
    """
    n, k, moment_count, width = count_dimensions(work)
    point_count, offset = 2 * get_sizes(work)[1] + 1, get_first_driven(work)
    for point in range(point_count):
        share = _get_point_weight(work, point)
        for i in range(n):
            share += work.slope_weights[point, i] * (work.state[i] - work.centre[i])
            work.innovation[i] = 0.0
            for j in range(n):
                work.innovation[i] += work.product[i, j] * work.slope_weights[point, j]
        for curve in range(k):
            column, source = moment_count + curve * point_count + point, offset + curve
            _add_flow_tangent(work, column, source, weight, share)
    for parameter in range(1, locate_hidden_inputs(work)[0]):
        for entry in range(n * n):
            source, origin = entry // n, entry % n
            slope = work.hidden_tangents[parameter, 0, source, origin]
            if slope:
                for i in range(n):
                    work.innovation[i] = work.product[i, origin]
                column = locate_hidden_inputs(work)[1] + parameter
                _add_flow_tangent(work, column, source, weight * slope, work.state[origin])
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
    n = get_sizes(work)[0]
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
    n = get_sizes(work)[0]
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
