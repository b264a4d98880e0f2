"""The forward and backward recursions without derivatives, and sums over their laws.

A law has shape (fast states, nodes). A series of laws has time in a further first axis.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.simd import add_to_row, create_zeros, define_load, store_row, sum_lanes
from driftvol.volatility.state_space.grid import NODE_COUNT

load_nodes, load_shifted_nodes = define_load(NODE_COUNT, by_row=True), define_load(NODE_COUNT)
_ONE = np.float32(1)
_PADDED_SHAPE = 3, NODE_COUNT  # a row of nodes between two rows of zeros


class Chain(NamedTuple):
    """The model as float32 tables.

    Attributes
    ----------
    emission : ndarray, shape (levels, fast states, nodes)
    outgoing, incoming : ndarray, shape (levels, taps, nodes)
        The banded transition of the slow component without redraws, by source and by target node.
    stationary : ndarray, shape (fast states, nodes)
    fast_weights : ndarray, shape (fast states,)
    fast_persistence, redraw_probability : float32
    """

    emission: Array
    outgoing: Array
    incoming: Array
    stationary: Array
    fast_weights: Array
    fast_persistence: Any
    redraw_probability: Any


class Counts(NamedTuple):
    """Expected counts given all the returns, in each block of steps.

    They determine the gradient of the log-likelihood.

    Attributes
    ----------
    block_length : int
    states : ndarray, shape (blocks, levels, fast states, nodes)
    redraw_sources, displacements : ndarray, shape (blocks, levels, nodes)
        By source node: the redraws, and the sum of target - source over the other transitions.
    redraw_targets : ndarray, shape (blocks, nodes)
    persistence_scores : ndarray, shape (blocks, nodes)
        Their sum is the derivative by the fast component's persistence.
    """

    block_length: int
    states: Array
    redraw_sources: Array
    displacements: Array
    redraw_targets: Array
    persistence_scores: Array


@register_jitable(forceinline=True, _nrt=False)
def _apply_band(table: Array, level: int, padded: Array) -> tuple[Any, Any]:
    """Sum table[level, tap] times the shifted nodes over taps, then also times the shift."""
    width = table.shape[1]
    total = moment = create_zeros(NODE_COUNT)
    for tap in range(width):
        shift = tap - width // 2
        term = load_nodes(table, level * width + tap) * load_shifted_nodes(
            padded, NODE_COUNT + shift
        )
        total, moment = total + term, moment + shift * term
    return total, moment


@register_jitable(forceinline=True, _nrt=False)
def _pool_products(first: Array, first_index: int, second: Array, second_index: int) -> Any:
    """Sum first[first_index] * second[second_index] over the fast states, for each node."""
    count = first.shape[-2]
    total = load_nodes(first, first_index * count) * load_nodes(second, second_index * count)
    for fast in range(1, count):
        one = load_nodes(first, first_index * count + fast)
        total = total + one * load_nodes(second, second_index * count + fast)
    return total


@compile_kernel
def run_forward(levels: Array, chain: Chain, start: Array) -> tuple[Array, Array]:
    """Filter from the law `start`.

    Returns
    -------
    predicted : ndarray, shape (n + 1, fast states, nodes)
        The law of the state given earlier returns, for each return and for one more step.
    densities : ndarray, shape (n,)
        The predictive density of each return.
    """
    emission, _, incoming, stationary, fast_weights, persistence, redraw = chain
    count = len(fast_weights)
    predicted = np.empty((len(levels) + 1, count, NODE_COUNT), np.float32)
    densities = np.empty(len(levels), np.float32)
    padded = np.zeros(_PADDED_SHAPE, np.float32)
    for fast in range(count):
        store_row(predicted, fast, load_nodes(start, fast))
    for time in range(len(levels)):
        level = levels[time]
        pooled = _pool_products(predicted, time, emission, level)
        densities[time] = density = sum_lanes(pooled)
        for fast in range(count):
            mass = load_nodes(predicted, time * count + fast)
            mass = mass * load_nodes(emission, level * count + fast)
            if count > 1:
                mass = persistence * mass + (_ONE - persistence) * fast_weights[fast] * pooled
            store_row(padded, 1, mass)
            mass = (_ONE - redraw) / density * _apply_band(incoming, level, padded)[0]
            mass = mass + redraw * load_nodes(stationary, fast)
            store_row(predicted, (time + 1) * count + fast, mass)
    return predicted, densities


@compile_kernel
def run_backward(
    levels: Array, chain: Chain, predicted: Array | None, counts: Counts | None
) -> Array:
    """Compute the likelihood of each return and the later ones given the state, up to a factor.

    A last row of ones stands for the step after the last. If the `predicted` laws of
    `run_forward` are given, add to `counts`.
    """
    emission, outgoing, _, stationary, fast_weights, persistence, redraw = chain
    count, keep = len(fast_weights), _ONE - redraw
    later = np.empty((len(levels) + 1, count, NODE_COUNT), np.float32)
    padded = np.zeros(_PADDED_SHAPE, np.float32)
    moved = np.empty((2, count, NODE_COUNT), np.float32)
    for fast in range(count):
        store_row(later, len(levels) * count + fast, _ONE + create_zeros(NODE_COUNT))
    for time in range(len(levels) - 1, -1, -1):
        level = levels[time]
        redrawn = _pool_products(later, time + 1, stationary, 0)
        scale = _ONE / sum_lanes(redrawn)
        mean = mean_moment = create_zeros(NODE_COUNT)
        for fast in range(count):
            store_row(padded, 1, load_nodes(later, (time + 1) * count + fast))
            total, moment = _apply_band(outgoing, level, padded)
            store_row(moved, fast, total)
            mean = mean + fast_weights[fast] * total
            if counts is not None:
                store_row(moved, count + fast, moment)
                mean_moment = mean_moment + fast_weights[fast] * moment
        for fast in range(count):
            total = mean + persistence * (load_nodes(moved, fast) - mean)
            total = load_nodes(emission, level * count + fast) * (redraw + keep * scale * total)
            store_row(later, time * count + fast, total)
        if counts is not None and predicted is not None:
            block = time // counts.block_length
            row = block * len(emission) + level
            weight = _ONE / sum_lanes(_pool_products(predicted, time, later, time))
            filtered = weight * _pool_products(predicted, time, emission, level)
            add_to_row(counts.redraw_sources, row, redraw * filtered)
            add_to_row(counts.redraw_targets, block, redraw * scale * sum_lanes(filtered) * redrawn)
            displacement = persistence_score = create_zeros(NODE_COUNT)
            for fast in range(count):
                mass = weight * load_nodes(predicted, time * count + fast)
                smoothed = mass * load_nodes(later, time * count + fast)
                add_to_row(counts.states, row * count + fast, smoothed)
                mass = keep * scale * mass * load_nodes(emission, level * count + fast)
                moment = mean_moment + persistence * (load_nodes(moved, count + fast) - mean_moment)
                displacement = displacement + mass * moment
                persistence_score = persistence_score + mass * (load_nodes(moved, fast) - mean)
            add_to_row(counts.displacements, row, displacement)
            if count > 1:
                add_to_row(counts.persistence_scores, block, persistence_score)
    return later


@compile_kernel
def accumulate_smoothed(predicted: Array, later: Array, groups: Array, totals: Array) -> None:
    """Add each smoothed law of the slow component to the row of `totals` that `groups` gives."""
    for time in range(len(groups)):
        mass = _pool_products(predicted, time, later, time)
        add_to_row(totals, groups[time], _ONE / sum_lanes(mass) * mass)


@compile_kernel
def accumulate_cells(laws: Array, weights: Array, totals: Array) -> Array:
    """Add each law of the slow component to the row of `totals` that is nearest to its mean.

    Each law is proportional to its row of `laws` times `weights`. Returns those rows.
    """
    cells, indices = np.empty(len(laws), np.int8), np.empty(NODE_COUNT, np.float32)
    for node in range(NODE_COUNT):
        indices[node] = node
    for time in range(len(laws)):
        mass = _pool_products(laws, time, weights, 0)
        mass = _ONE / sum_lanes(mass) * mass
        cells[time] = cell = int(sum_lanes(mass * load_nodes(indices, 0)) + 0.5)
        add_to_row(totals, cell, mass)
    return cells


@compile_kernel
def average_table(laws: Array, levels: Array, table: Array) -> Array:
    """Average the row of `table` at each level under its law, which need not be normalised."""
    means, count = np.empty(len(levels), np.float32), laws.shape[1]
    for time in range(len(levels)):
        total = np.float32(0)
        for fast in range(count):
            total += sum_lanes(load_nodes(laws, time * count + fast))
        means[time] = sum_lanes(_pool_products(laws, time, table, levels[time])) / total
    return means
