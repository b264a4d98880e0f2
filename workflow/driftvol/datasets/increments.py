"""Scalar paths as one flat list of increments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import CHUNK_SIZE, Array

# All chosen during development.
MIN_INCREMENTS = 20
MIN_CLUSTER_PATHS = 10  # with fewer paths, the clusters are blocks of time
CLUSTER_BLOCK_COUNT = 40  # the number of those blocks
GAP_RATIO = 10  # a step this many times its path's typical step interrupts the path
TYPICAL_STEP_QUANTILE = 0.75  # of all steps: a lower bound on each path's typical step


@dataclass(frozen=True, eq=False)
class Increments:
    """Steps of a scalar state, in order of path and then of time.

    Attributes
    ----------
    start, end, dt : ndarray, shape (n,)
        The states before and after each step, and its duration.
    path : ndarray of int, shape (n,)
    follows : ndarray of bool, shape (n,)
        Whether a step starts at the observation where the previous one ended.
    constant_step : float or None
        The value of every `dt`, if the time step was given as one number.
    rows : ndarray of int of shape (n,), or None
        The index of each start among the observations.
    """

    start: Array
    end: Array
    dt: Array
    path: Array
    follows: Array
    constant_step: float | None
    rows: Array | None = None

    @classmethod
    def from_points(cls, values: Array, path: Array, steps: float | Array) -> Self:
        """Build from observations in order of path and time.

        Parameters
        ----------
        values : ndarray, shape (n,)
            NaN interrupts a path.
        path : ndarray of int, shape (n,)
        steps : float or ndarray, shape (n - 1,)
            The time from each observation to the next.

        Raises
        ------
        InputError
            If there are fewer than MIN_INCREMENTS usable steps, or the states do not vary.
        """
        is_present = ~np.isnan(values)
        is_usable = is_present[:-1] & is_present[1:] & (path[:-1] == path[1:])
        constant_step = None if np.ndim(steps) else float(steps)
        if constant_step is None:
            is_usable &= ~np.isnan(steps)
            is_usable[is_usable] = ~_detect_gaps(np.asarray(steps)[is_usable], path[1:][is_usable])
        follows = np.concatenate([[False], is_usable[:-1]])[: len(is_usable)]
        dt = np.broadcast_to(steps, is_usable.shape)
        if is_usable.all():
            values = values.copy()  # bands are computed later, and the caller may reuse the array
        rows = np.arange(len(dt), dtype=np.int32)
        data = cls(values[:-1], values[1:], dt, path[1:], follows, constant_step, rows)
        data = data.select(is_usable)
        if len(data) < MIN_INCREMENTS:
            raise InputError(
                f"too few points: {len(data)} usable increments, and {MIN_INCREMENTS} are needed"
            )
        if np.array_equal(data.start, data.end):
            raise InputError("the paths are constant: no value differs from the one before it")
        if data.start.min() == data.start.max():
            raise InputError(
                f"every increment starts at the same value, {data.start[0]:g}, so there is no "
                "curve to fit"
            )
        return data

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice) -> Self:
        start, end, dt = self.start[rows], self.end[rows], self.dt[rows]
        return type(self)(start, end, dt, self.path[rows], self.follows[rows], self.constant_step)

    def select(self, mask: Array) -> Self:
        """Select the increments where the boolean `mask` (n,) is True."""
        if mask.all():
            return self
        start, step = self.start[mask], self.constant_step
        dt = self.dt[mask] if step is None else np.broadcast_to(step, start.shape)
        follows = (self.follows & np.roll(mask, 1))[mask]
        rows = None if self.rows is None else self.rows[mask]
        return type(self)(start, self.end[mask], dt, self.path[mask], follows, step, rows)

    def compute_circular_mean(self, period: float) -> float:
        """Compute the mean direction of `start`, as an angle of `period` near zero."""
        resultant = np.exp(2j * np.pi / period * self.start).sum()
        return float(np.angle(resultant) * period / (2 * np.pi))

    def wrap_angles(self, period: float) -> Self:
        """Wrap the starts into one `period` about their mean, and each step to the shorter arc."""
        start, change = self.start, self.change
        change = change - period * np.rint(change / period)
        if not change.any():
            raise InputError(f"every step is a multiple of the period {period:g}")
        start = start - period * np.rint((start - self.compute_circular_mean(period)) / period)
        return replace(self, start=start, end=start + change)

    @cached_property
    def change(self) -> Array:
        """`end - start`."""
        return self.end - self.start

    @cached_property
    def sorted_starts(self) -> Array:
        """`start` in increasing order."""
        return np.sort(self.start)

    def quantile(self, levels: Array | list[float]) -> Array:
        """Return the order statistics of `start` nearest to the quantiles at `levels`."""
        return self.sorted_starts[np.rint(np.multiply(levels, len(self) - 1)).astype(int)]

    @cached_property
    def path_bounds(self) -> Array:
        """The index of each path's first increment, then the number of increments."""
        return _find_run_bounds(self.path)

    def compute_block_bounds(self, block_count: int) -> Array:
        """Split `path_bounds` until no block has over 1 / `block_count` of the increments."""
        bounds = self.path_bounds
        counts = -(-np.diff(bounds) * block_count // len(self))
        splits = [
            np.linspace(bounds[i], bounds[i + 1], counts[i] + 1).astype(int)
            for i in np.flatnonzero(counts > 1)
        ]
        return np.unique(np.concatenate([bounds, *splits])) if splits else bounds

    @cached_property
    def cluster_bounds(self) -> Array:
        """The bounds of the clusters that are treated as independent: paths, or blocks of them."""
        path_count = len(self.path_bounds) - 1
        block_count = CLUSTER_BLOCK_COUNT if path_count < MIN_CLUSTER_PATHS else 1
        return self.compute_block_bounds(max(block_count, len(self) // CHUNK_SIZE))

    def iter_chunks(self, bounds: Array) -> Iterator[tuple[Self, Array]]:
        """Yield the increments of each slice of `iter_chunk_bounds`, with its relative bounds."""
        return ((self[rows], relative) for rows, relative in iter_chunk_bounds(bounds))


def iter_chunk_bounds(bounds: Array) -> Iterator[tuple[slice, Array]]:
    """Yield cache-sized slices that end only at `bounds`, each with its relative bounds."""
    targets = np.append(np.arange(0, bounds[-1], CHUNK_SIZE), bounds[-1])
    for first, last in pairwise(sorted(set(np.searchsorted(bounds, targets).tolist()))):
        yield slice(bounds[first], bounds[last]), bounds[first : last + 1] - bounds[first]


def _find_run_bounds(labels: Array) -> Array:
    return np.concatenate([[0], np.flatnonzero(labels[1:] != labels[:-1]) + 1, [len(labels)]])


def _detect_gaps(steps: Array, path: Array) -> Array:
    if not len(steps):
        return np.zeros(0, dtype=bool)
    bounds = _find_run_bounds(path)
    lengths = np.diff(bounds)
    geometric_means = np.exp(np.add.reduceat(np.log(steps), bounds[:-1]) / lengths)
    # Bursts of very short steps lower the geometric mean, but not the overall quantile.
    typical_steps = np.maximum(geometric_means, np.quantile(steps, TYPICAL_STEP_QUANTILE))
    return steps > np.repeat(GAP_RATIO * typical_steps, lengths)
