"""The forward and backward recursions without derivatives, and sums over their laws.

A law has shape (fast states, nodes). A series of laws has time in a further first axis. Loops over
nodes take their length from an array, as LLVM unrolls a loop of constant length into scalar code.
"""

from typing import Any, NamedTuple

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_ordered_kernel

_ONE = np.float32(1)
_STRIDE = 8  # the number of partial sums in a sum over nodes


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


@compile_ordered_kernel
def _sum_nodes(values: Array) -> Any:
    """Sum 8 or more `values` pairwise, in an order that is the same for every SIMD width."""

    def sum_strided(first: int) -> Any:
        total = values[first]
        for node in range(first + _STRIDE, len(values), _STRIDE):
            total += values[node]
        return total

    even = (sum_strided(0) + sum_strided(4)) + (sum_strided(2) + sum_strided(6))
    return even + ((sum_strided(1) + sum_strided(5)) + (sum_strided(3) + sum_strided(7)))


@compile_ordered_kernel
def _pool_products(first: Array, second: Array, pooled: Array) -> Any:
    """Set `pooled` (nodes,) to the sum of `first` * `second` over fast states. Return its sum."""
    pooled[:] = 0
    for fast in range(len(first)):
        for node in range(len(pooled)):
            pooled[node] += first[fast, node] * second[fast, node]
    return _sum_nodes(pooled)


@compile_ordered_kernel
def _apply_band(band: Array, padded: Array, total: Array, moment: Array | None) -> None:
    """Set `total` to the sum over taps of `band` times the shifted middle third of `padded`.

    `moment` gets the same sum, weighted by the shift.
    """
    half_width = len(band) // 2
    first = len(total) - half_width
    for node in range(len(total)):
        total[node] = band[0, node] * padded[np.uint64(first + node)]
        if moment is not None:
            moment[node] = np.float32(-half_width) * total[node]
    for pair in range(half_width):  # two taps in each pass halve the memory traffic
        for node in range(len(total)):
            node_total, node_moment = total[node], total[node] if moment is None else moment[node]
            for offset in range(1, 3):
                tap = 2 * pair + offset
                term = band[np.uint64(tap), node] * padded[np.uint64(first + tap + node)]
                node_total += term
                node_moment += np.float32(tap - half_width) * term
            total[node] = node_total
            if moment is not None:
                moment[node] = node_moment


@compile_ordered_kernel
def run_forward(levels: Array, chain: Chain, start: Array) -> tuple[Array, Array]:
    """Filter from the law `start`.

    Returns
    -------
    predicted : ndarray, shape (n + 1, fast states, nodes)
        p(state_t | returns before t), for each return and for one more step.
    densities : ndarray, shape (n,)
        The predictive density of each return.
    """
    emission, _, incoming, stationary, fast_weights, persistence, redraw = chain
    fast_count, node_count = stationary.shape
    predicted = np.empty((len(levels) + 1, fast_count, node_count), np.float32)
    densities, padded = np.empty(len(levels), np.float32), np.zeros(3 * node_count, np.float32)
    pooled, propagated = np.empty(node_count, np.float32), np.empty(node_count, np.float32)
    for fast, node in np.ndindex(fast_count, node_count):
        predicted[0, fast, node] = start[fast, node]
    for time in range(len(levels)):
        level = levels[time]
        densities[time] = density = _pool_products(predicted[time], emission[level], pooled)
        scale = (_ONE - redraw) / density
        for fast in range(fast_count):
            resampling_weight = (_ONE - persistence) * fast_weights[fast]
            for node in range(node_count):
                mass = predicted[time, fast, node] * emission[level, fast, node]
                if fast_count > 1:
                    mass = persistence * mass + resampling_weight * pooled[node]
                padded[np.uint64(node_count + node)] = mass
            _apply_band(incoming[level], padded, propagated, None)
            for node in range(node_count):
                mass = scale * propagated[node] + redraw * stationary[fast, node]
                predicted[time + 1, fast, node] = mass
    return predicted, densities


@compile_ordered_kernel
def run_backward(
    levels: Array, chain: Chain, predicted: Array | None, counts: Counts | None
) -> Array:
    """Compute p(returns from t on | state_t) up to a factor, shape (n + 1, fast states, nodes).

    The last row is ones. If the `predicted` laws of `run_forward` are given, add to `counts`.
    """
    emission, outgoing, _, stationary, fast_weights, persistence, redraw = chain
    (fast_count, node_count), keep_probability = stationary.shape, _ONE - redraw
    backward = np.empty((len(levels) + 1, fast_count, node_count), np.float32)
    padded = np.zeros(3 * node_count, np.float32)
    propagated, moments = np.zeros_like(stationary), np.zeros_like(stationary)
    redrawn, filtered, mean, mean_moment, displacement, score = np.empty(
        (6, node_count), np.float32
    )
    backward[-1] = 1
    for time in range(len(levels) - 1, -1, -1):
        level = levels[time]
        norm = _pool_products(backward[time + 1], stationary, redrawn)
        scale = _ONE / norm
        # Equal but for rounding, which the fits amplify to 1e-5: the reference results need both.
        keep_scale = keep_probability / norm if counts is None else keep_probability * scale
        mean[:] = mean_moment[:] = 0
        for fast in range(fast_count):
            for node in range(node_count):
                padded[np.uint64(node_count + node)] = backward[time + 1, fast, node]
            if counts is None:
                _apply_band(outgoing[level], padded, propagated[fast], None)
            else:
                _apply_band(outgoing[level], padded, propagated[fast], moments[fast])
            for node in range(node_count):
                mean[node] += fast_weights[fast] * propagated[fast, node]
                mean_moment[node] += fast_weights[fast] * moments[fast, node]
        for fast in range(fast_count):
            for node in range(node_count):
                total = mean[node] + persistence * (propagated[fast, node] - mean[node])
                total = redraw + keep_scale * total
                backward[time, fast, node] = emission[level, fast, node] * total
        if counts is not None and predicted is not None:
            block = time // counts.block_length
            weight = _ONE / _pool_products(predicted[time], backward[time], filtered)
            _pool_products(predicted[time], emission[level], filtered)
            filtered *= weight
            redraw_weight = redraw * scale * _sum_nodes(filtered)
            displacement[:] = score[:] = 0
            for fast in range(fast_count):
                for node in range(node_count):
                    mass = weight * predicted[time, fast, node]
                    counts.states[block, level, fast, node] += mass * backward[time, fast, node]
                    mass = keep_scale * mass * emission[level, fast, node]
                    deviation = moments[fast, node] - mean_moment[node]
                    displacement[node] += mass * (mean_moment[node] + persistence * deviation)
                    score[node] += mass * (propagated[fast, node] - mean[node])
            for node in range(node_count):
                counts.redraw_sources[block, level, node] += redraw * filtered[node]
                counts.redraw_targets[block, node] += redraw_weight * redrawn[node]
                counts.displacements[block, level, node] += displacement[node]
                if fast_count > 1:
                    counts.persistence_scores[block, node] += score[node]
    return backward


@compile_ordered_kernel
def accumulate_smoothed(predicted: Array, backward: Array, groups: Array, totals: Array) -> None:
    """Add each smoothed law of the slow component to its row `groups` (n,) of `totals`."""
    mass = np.empty(totals.shape[1], np.float32)
    for time in range(len(groups)):
        scale, group = _ONE / _pool_products(predicted[time], backward[time], mass), groups[time]
        for node in range(len(mass)):
            totals[group, node] += scale * mass[node]


@compile_ordered_kernel
def accumulate_cells(laws: Array, weights: Array, totals: Array) -> Array:
    """Add each law of the slow component to the row of `totals` that is nearest to its mean.

    Each law is proportional to its row of `laws` times `weights`. Returns those row indices (n,).
    """
    cells, mass = np.empty(len(laws), np.int8), np.empty(totals.shape[1], np.float32)
    moments = np.empty_like(mass)
    for time in range(len(laws)):
        scale = _ONE / _pool_products(laws[time], weights, mass)
        moments[:] = 0
        for node in range(len(mass)):
            mass[node] *= scale
            moments[node % _STRIDE] += mass[node] * np.float32(node)
        cells[time] = cell = int(_sum_nodes(moments) + 0.5)
        for node in range(len(mass)):
            totals[cell, node] += mass[node]
    return cells


@compile_ordered_kernel
def average_table(laws: Array, levels: Array, table: Array) -> Array:
    """Average the row of `table` at each level under its law, which need not be normalised."""
    means, products = np.empty(len(levels), np.float32), np.empty(laws.shape[2], np.float32)
    for time in range(len(levels)):
        total = np.float32(0)
        for fast in range(laws.shape[1]):
            total += _sum_nodes(laws[time, fast])
        means[time] = _pool_products(laws[time], table[levels[time]], products) / total
    return means
