"""Gaussian kernel sums through a regular lattice, in time linear in the number of states."""

import sys

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.numerics.arrays import CHUNK_SIZE, Array, iter_chunks
lazy from driftvol.drift.kernel import compiled

SINGLE_PATH_BLOCK_COUNT = 20  # blocks that are treated as paths; chosen during development


class Lattice:
    """Nodes `spacing` apart that extend `margin` nodes beyond `sorted_states`.

    Longer empty intervals are omitted, so an extreme outlier costs no more than any other state.
    """

    def __init__(self, sorted_states: Array, spacing: float, margin: int) -> None:
        self.spacing = spacing = max(float(spacing), sys.float_info.min)
        limits = compiled.find_segments(sorted_states, 2 * (margin + 1) * spacing)
        self._firsts = limits[:, 0].copy()
        # One more node than the states need, since a position can round up to an integer.
        self._lengths = ((limits[:, 1] - self._firsts) / spacing).astype(int) + 2 * margin + 3
        self._origins = np.cumsum(self._lengths) - self._lengths + margin
        self.size = int(self._lengths.sum())

    def locate(self, states: Array) -> Array:
        """Compute the positions of `states` (n,), in nodes."""
        return compiled.locate_states(states, self._firsts, self._origins, self.spacing)

    def spread_weights(self, states: Array, weights: Array) -> Array:
        """Sum the Gaussian stencils of `states` (n,) times `weights` (n, 2), giving (2, size)."""
        totals = np.zeros((2, self.size))
        # Short sums in float32 keep its precision.
        for chunk in iter_chunks(len(states), max(self.size, CHUNK_SIZE)):
            totals += compiled.sum_stencils(self.locate(states[chunk]), weights[chunk], self.size)
        return totals

    def compute_positions(self) -> Array:
        """Compute the state at each node, of shape (size,)."""
        steps = np.arange(self.size) - np.repeat(self._origins, self._lengths)
        return np.repeat(self._firsts, self._lengths) + steps * self.spacing


def scale_weights(data: Increments) -> tuple[Array, Array]:
    """Return the changes and time steps as float32 (n, 2), and their units (2,): the mean sizes."""
    change, weights = data.change, np.empty((len(data), 2), np.float32)
    units = np.array([np.abs(change).mean(), data.dt.mean()])
    for column, values, unit in zip(weights.T, (change, data.dt), units, strict=True):
        np.divide(values, unit, out=column, casting="same_kind")
    return weights, units


def compute_path_bounds(data: Increments) -> Array:
    """Compute the bounds of the paths, or of the blocks that stand for them if there is one."""
    single = len(data.path_bounds) == 2
    return data.compute_block_bounds(SINGLE_PATH_BLOCK_COUNT) if single else data.path_bounds
