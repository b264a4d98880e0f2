"""Compiled derivatives of the filter's predictions in all the parameters, from its `Tape`."""

import numpy as np

from driftvol.drift.likelihoods.filter import Tape
from driftvol.drift.terms.tensor_compiled import evaluate_axis
from driftvol.drift.workspace import Workspace, count_dimensions, get_sizes
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel

type Space = tuple[Array, Array]  # the `axis_functions` and `indices` of a Term


@compile_kernel
def _fill_design(
    space: Space, positions: Array, is_drift: bool, along_axes: Array, design: Array, n: int
) -> None:
    """Evaluate the functions of `space` at `positions` (points, n), into `design`."""
    functions, indices = space
    for point in range(2 * n + 1):
        for axis in range(n):
            first, values = evaluate_axis(positions[point, axis], functions.shape[1], is_drift)
            for index in range(functions.shape[2]):
                total = 0.0
                for offset in range(4):
                    total += values[offset] * functions[axis, np.uint64(first + offset), index]
                if n == 1:
                    design[point, index] = total
                else:
                    along_axes[axis, index] = total
        for index in range(0 if n == 1 else indices.shape[1]):
            product = 1.0
            for axis in range(n):
                product *= along_axes[axis, indices[axis, index]]
            design[point, index] = product


@compile_kernel
def _add_curve(
    jacobian: Array, row: int, column: int, design: Array, target: Array, first: int, n: int
) -> None:
    """Add the effect of one curve, whose inputs start at `column`, to `target` from `first`."""
    magnitude = 0.0
    for point in range(2 * n + 1):
        magnitude += abs(jacobian[row, column + point])
    for index in range(design.shape[1] if magnitude else 0):
        total = 0.0
        for point in range(2 * n + 1):
            total += jacobian[row, column + point] * design[point, index]
        target[row, np.uint64(first + index)] += total


@compile_kernel
def _sum_effect_slopes(work: Workspace, tape: Tape, entry: int, row: int, slopes: Array) -> None:
    """Differentiate one row of an entry in `work.effects`, into the flat array `slopes`."""
    (_, k, moment_count, _), d = count_dimensions(work), get_sizes(work)[1]
    slopes[:] = 0.0
    for i in range(k):
        for point in range(2 * d + 1):
            column = moment_count + i * (2 * d + 1) + point
            slope = tape.jacobians[entry, row, column]
            slopes[i * (d + 2)] += slope
            for axis in range(d):
                slopes[i * (d + 2) + 1 + axis] += slope * tape.points[entry, point, axis]
            slopes[i * (d + 2) + d + 1] += tape.jacobians[entry, row, column + k * (2 * d + 1)]


@compile_kernel
def propagate_sensitivities(
    work: Workspace,
    tape: Tape,
    drift: Space,
    diffusion: Space,
    effects: tuple[Array, Array, Array],
    last_count: int,
    factors: Array,
    moments: Array,
    rows: Array,
) -> None:
    """Apply the chain rule along `tape`, for p parameters.

    `effects` has the covariates' design (m, r), and `Effects.indices`. The last `last_count`
    parameters are the last inputs.

    `moments` (moments, p) holds the derivatives of the filter's moments, and is updated. Those of
    each step's whitened prediction are written to `rows` (k (k + 3) / 2, m, p), times `factors`.
    """
    (_, k, moment_count, width), n = count_dimensions(work), get_sizes(work)[1]
    size, (covariates, design_columns, effect_indices) = moments.shape[1], effects
    drift_design = np.empty((2 * n + 1, drift[1].shape[1]))
    diffusion_design = np.empty((2 * n + 1, diffusion[1].shape[1]))
    along_axes, effect_slopes = np.empty((n, int(work.axis_size))), np.empty(k * (n + 2))
    target = np.empty((tape.jacobians.shape[1], size))
    step = 0
    for entry in range(len(tape.jacobians)):
        jacobian, is_observed = tape.jacobians[entry], entry == tape.last_entries[step]
        _fill_design(drift, tape.positions[entry], True, along_axes, drift_design, n)
        _fill_design(diffusion, tape.positions[entry], False, along_axes, diffusion_design, n)
        for row in range(len(target) if is_observed else moment_count):
            for index in range(size):
                total = 0.0
                for moment in range(moment_count):
                    total += jacobian[row, moment] * moments[moment, index]
                target[row, index] = total
            first = 0
            for curve in range(k * (k + 3) // 2):
                design = drift_design if curve < k else diffusion_design
                column = moment_count + curve * (2 * n + 1)
                _add_curve(jacobian, row, column, design, target, first, n)
                first += design.shape[1]
            if len(design_columns):
                _sum_effect_slopes(work, tape, entry, row, effect_slopes)
            for index in range(len(design_columns)):
                value = covariates[step, design_columns[index]]
                target[row, first + index] += value * effect_slopes[effect_indices[index]]
            for index in range(1, last_count + 1):
                target[row, size - index] += jacobian[row, width - index]
        for row in range(moment_count):
            for index in range(size):
                moments[row, index] = target[row, index]
        if is_observed:
            for row in range(len(rows)):
                for index in range(size):
                    rows[row, step, index] = factors[row, step] * target[moment_count + row, index]
            step += 1
