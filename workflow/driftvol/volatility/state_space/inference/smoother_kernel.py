"""The smoother: a Rauch-Tung-Striebel step along each transition, matched by its moments.

Each transition takes back the correction of its target mode, smoothed less predicted, with a gain
from the mean of its own predicted covariance and that mode's. Kim's smoother uses the transition's
own prediction throughout, and so amplifies the differences between transitions without bound.
"""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_ordered_kernel
from driftvol.volatility.state_space.components.base import FACTOR_COUNT
from driftvol.volatility.state_space.inference.filter_kernel import (
    EFFECTS,
    ENTRIES,
    FILTERED,
    JUMP,
    LARGE_JUMP,
    LAW_SIZE,
    LEVEL,
    MEAN,
    ORDINARY,
    PREDICTED,
    PROPAGATED,
    SHOCK_SLOPE,
    WEIGHT,
)

NEGLIGIBLE_WEIGHT = 1e-7  # of a transition, which is then skipped


@compile_ordered_kernel
def _solve_in_place(matrix: Array, right: Array) -> None:
    """Replace `right` with inv(`matrix`) @ `right`, for a positive definite `matrix`."""
    for pivot in range(FACTOR_COUNT):
        inverse = 1 / matrix[pivot, pivot]
        for column in range(FACTOR_COUNT):
            matrix[pivot, column] *= inverse
            right[pivot, column] *= inverse
        for row in range(FACTOR_COUNT):
            factor = matrix[row, pivot] if row != pivot else 0.0
            for column in range(FACTOR_COUNT):
                matrix[row, column] -= factor * matrix[pivot, column]
                right[row, column] -= factor * right[pivot, column]


@compile_ordered_kernel
def run_smoother(
    history: Array, transitions: Array, decays: Array, loadings: Array, laws: Array
) -> Array:
    """Smooth the `history` of `run_filter`, and return the probability (n,) of a jump.

    `laws`, of shape (n, modes, LAW_SIZE), is zero but for the filtered law of the last step. It
    gets the others, with raw second moments about the filtered means until each is complete.
    """
    mode_count, square = laws.shape[1], (FACTOR_COUNT, FACTOR_COUNT)
    jumps, weights, inflow = np.zeros(len(laws)), np.empty(len(transitions)), np.empty(mode_count)
    predicted, gain, change = np.empty(square), np.empty(square), np.empty(square)
    step = np.empty(FACTOR_COUNT)
    for mode in range(mode_count):
        jumps[-1] += laws[-1, mode, WEIGHT] * history[-1, mode, EFFECTS, JUMP]
    for time in range(len(laws) - 2, -1, -1):
        inflow[:] = 0.0
        for index in range(len(transitions)):
            move, weights[index] = transitions[index], 0.0
            for kind in range(2):
                probability = (
                    history[time, move.source, EFFECTS, kind] * move.probabilities[kind, 0]
                )
                weights[index] += probability * history[time, move.source, FILTERED, WEIGHT]
            inflow[move.target] += weights[index]
        for index in range(len(transitions)):
            move = transitions[index]
            later_weight = laws[time + 1, move.target, WEIGHT]
            if not weights[index] * later_weight > NEGLIGIBLE_WEIGHT * inflow[move.target]:
                continue
            share = later_weight / inflow[move.target]
            weight = weights[index] * share
            source, later = history[time, move.source], laws[time + 1, move.target]
            pooled = history[time + 1, move.target, PREDICTED]
            large = source[EFFECTS, LARGE_JUMP]
            jump = (source[EFFECTS, JUMP] - large) * move.probabilities[ORDINARY, 0]
            jump += large * move.probabilities[LARGE_JUMP, 0]
            jumps[time] += share * source[FILTERED, WEIGHT] * jump
            for row in range(FACTOR_COUNT):
                leverage = 0.0
                for column in range(FACTOR_COUNT):
                    leverage += source[FILTERED, ENTRIES[row, column]]
                leverage *= source[EFFECTS, SHOCK_SLOPE]
                for column in range(FACTOR_COUNT):
                    entry = ENTRIES[row, column]
                    gain[column, row] = source[FILTERED, entry] * decays[column]
                    gain[column, row] += leverage * loadings[column]
                    own = source[PROPAGATED, entry] + (move.variance[row] if row == column else 0.0)
                    predicted[row, column] = (own + pooled[entry]) / 2
                    change[row, column] = later[entry] - pooled[entry]
                step[row] = later[MEAN + row] - pooled[MEAN + row]
            _solve_in_place(predicted, gain)
            law = laws[time, move.source]
            law[WEIGHT] += weight
            for row in range(FACTOR_COUNT):
                for inner in range(FACTOR_COUNT):
                    law[MEAN + row] += weight * gain[inner, row] * step[inner]
                    product = 0.0
                    for other in range(FACTOR_COUNT):
                        moment = change[inner, other] + step[inner] * step[other]
                        product += gain[other, row] * moment
                    for column in range(row + 1):
                        law[ENTRIES[row, column]] += weight * product * gain[inner, column]
        for mode in range(mode_count):
            law, filtered = laws[time, mode], history[time, mode, FILTERED]
            if law[WEIGHT] > 0:
                for entry in range(MEAN, LAW_SIZE):
                    law[entry] /= law[WEIGHT]
                for row in range(FACTOR_COUNT):
                    for column in range(row + 1):
                        law[ENTRIES[row, column]] -= law[MEAN + row] * law[MEAN + column]
            for entry in range(LEVEL, LAW_SIZE):
                law[entry] += filtered[entry]
    return jumps
