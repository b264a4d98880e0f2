"""The forward filter with its derivatives, which gives the score of every return in one pass.

Each probability is a dual number: a SIMD vector with the value in lane 0 and the derivative by
parameter i in lane i. The scores give the gradient, the Fisher information and robust errors.
"""

from typing import Any, NamedTuple

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel, compile_ordered_kernel
from driftvol.numerics.simd import create_zeros, define_load, get_lane, store_row
from driftvol.volatility.state_space.parameters import (
    FAST_PERSISTENCE,
    LANE_COUNT,
    SHOCK_LANE,
    SHORT_LANE_COUNT,
    SOURCE_LANE,
    VALUE,
)

load_row = define_load(LANE_COUNT, LANE_COUNT)
load_short_row = define_load(SHORT_LANE_COUNT, LANE_COUNT)


class ScoreTables(NamedTuple):
    """The model and the derivatives of its log probabilities, in float32. Level 0 is missing.

    Attributes
    ----------
    emission : ndarray, shape (levels, fast states, nodes)
    emission_terms : ndarray, shape (levels, fast states, nodes, SHORT_LANE_COUNT)
    incoming : ndarray, shape (levels, nodes, taps)
        The result of `reverse_transition`.
    source_terms : ndarray, shape (levels, nodes, LANE_COUNT)
    target_terms : ndarray, shape (nodes, 3, LANE_COUNT)
        See `compute_source_terms`.
    stationary : ndarray, shape (nodes, LANE_COUNT)
    redraw : ndarray, shape (LANE_COUNT,)
        The slow component's mass and the redraw probability, as dual numbers.
    fast_weights : ndarray, shape (fast states,)
    fast_persistence : float32
    """

    emission: Array
    emission_terms: Array
    incoming: Array
    source_terms: Array
    target_terms: Array
    stationary: Array
    redraw: Array
    fast_weights: Array
    fast_persistence: Any


@compile_ordered_kernel
def compute_source_terms(transition: Array, shocks: Array, target_terms: Array) -> Array:
    """Compute the terms of the derivative of log P(target | source, level) without the target.

    The derivative is target_terms[target] @ (1, shock, source) less its mean over targets. This
    returns minus that mean, shape (levels, nodes, LANE_COUNT), with the shock and the centred
    source index in their lanes.
    """
    level_count, node_count, width = transition.shape
    half_width = width // 2
    lanes = range(target_terms.shape[2])
    terms = np.zeros((level_count, node_count, LANE_COUNT), np.float32)
    # The last two terms are proportional to the centred target index, which is 1 at this node.
    unit_terms = target_terms[node_count // 2 + 1]
    for level in range(level_count):
        for source in range(node_count):
            row, mean_target = terms[level, source], 0.0
            for target in range(
                max(source - half_width, 0), min(source + half_width + 1, node_count)
            ):
                probability = transition[level, source, target - source + half_width]
                mean_target += np.float64(probability) * (target - node_count // 2)
                for lane in lanes:
                    row[lane] += probability * target_terms[np.uint64(target), 0, lane]
            shock, index = np.float32(shocks[level, source]), np.float32(source - node_count // 2)
            for lane in lanes:
                slope = shock * unit_terms[1, lane] + index * unit_terms[2, lane]
                row[lane] = -(row[lane] + np.float32(mean_target) * slope)
            row[SHOCK_LANE], row[SOURCE_LANE] = shock, index
    return terms


@compile_kernel
def compute_scores(levels: Array, tables: ScoreTables) -> Array:
    """Filter `levels` from the stationary law.

    Returns
    -------
    ndarray, shape (n, LANE_COUNT)
        For each return: its predictive density in lane VALUE, and the derivatives of its log.
    """
    emission, emission_terms, incoming = tables.emission, tables.emission_terms, tables.incoming
    source_terms, target_terms = tables.source_terms, tables.target_terms
    stationary, redraw = tables.stationary, tables.redraw
    fast_weights, fast_persistence = tables.fast_weights, tables.fast_persistence
    _, fast_count, node_count = emission.shape
    width = incoming.shape[2]
    half_width = width // 2
    scores = np.empty((len(levels), LANE_COUNT), np.float32)
    state = np.empty((fast_count, node_count, LANE_COUNT), np.float32)
    weighted = np.zeros((node_count + 2 * half_width, LANE_COUNT), np.float32)
    masks = np.zeros((3, LANE_COUNT), np.float32)
    for lane in range(SHOCK_LANE):
        masks[0, lane], masks[1, lane], masks[2, lane] = 1, lane != VALUE, lane == FAST_PERSISTENCE
    redrawn = np.empty_like(stationary)
    redraw_dual = load_row(redraw, 0)
    redraw_derivative = redraw_dual * load_row(masks, 1)
    for node in range(node_count):
        mass = load_row(stationary, node)
        store_row(redrawn, node, redraw[VALUE] * mass + get_lane(mass, VALUE) * redraw_derivative)
        for fast in range(fast_count):
            store_row(state, fast * node_count + node, fast_weights[fast] * mass)

    # The predicted law is scale * (state + state[VALUE] * correction) + redrawn.
    keep_probability = np.float32(1) - redraw[VALUE]
    scale, correction = keep_probability, (-1 / keep_probability) * redraw_derivative
    for time in range(len(levels)):
        level = np.int64(np.uint16(levels[time]))  # known to be non-negative, so indexing is faster
        total = create_zeros(LANE_COUNT)
        for fast in range(fast_count):
            offset = (level * fast_count + fast) * node_count
            for node in range(node_count):
                mass = load_row(state, fast * node_count + node)
                mass = scale * (mass + state[fast, node, VALUE] * correction)
                mass = mass + fast_weights[fast] * load_row(redrawn, node)
                terms = load_row(source_terms, level * node_count + node)
                terms = terms + load_short_row(emission_terms, offset + node)
                mass = mass + get_lane(mass, VALUE) * terms
                store_row(weighted, node + half_width, emission[level, fast, node] * mass)
            # Two targets at a time share their loads, and fill the processor's pipelines.
            for node in range(0, node_count, 2):
                source_mass = load_row(weighted, node)
                first = second = create_zeros(LANE_COUNT)
                for tap in range(width):
                    first = first + incoming[level, node, tap] * source_mass
                    source_mass = load_row(weighted, node + tap + 1)
                    second = second + incoming[level, node + 1, tap] * source_mass
                store_row(state, fast * node_count + node, first)
                store_row(state, fast * node_count + node + 1, second)
            for node in range(node_count):
                mass = (
                    load_row(state, fast * node_count + node)
                    + state[fast, node, VALUE] * load_row(target_terms, 3 * node)
                    + state[fast, node, SHOCK_LANE] * load_row(target_terms, 3 * node + 1)
                    + state[fast, node, SOURCE_LANE] * load_row(target_terms, 3 * node + 2)
                )
                total = total + mass
                store_row(state, fast * node_count + node, mass * load_row(masks, 0))
        if fast_count > 1:
            for node in range(node_count):
                pooled = create_zeros(LANE_COUNT)
                for fast in range(fast_count):
                    pooled = pooled + load_row(state, fast * node_count + node)
                for fast in range(fast_count):
                    mass, resampled = (
                        load_row(state, fast * node_count + node),
                        fast_weights[fast] * pooled,
                    )
                    difference = get_lane(mass, VALUE) - get_lane(resampled, VALUE)
                    mass = fast_persistence * mass + (1 - fast_persistence) * resampled
                    store_row(
                        state, fast * node_count + node, mass + difference * load_row(masks, 2)
                    )
        density = get_lane(total, VALUE)
        score = (1 / density) * total
        store_row(scores, time, score)
        scores[time, VALUE] = density
        scale = keep_probability / density
        correction = -1 * (score * load_row(masks, 1) + (1 / keep_probability) * redraw_derivative)
    return scores
