"""Boundaries along a coordinate: walls that reflect, and exits at which tracks end."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc

from driftvol.datasets.increments import Increments
from driftvol.drift.components.base import Component
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel, Workspace, count_dimensions
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.small_matrices import compute_packed_index

NO_LIMITS = -np.inf, np.inf
# All chosen during development.
EXIT_P_VALUE, SECOND_EXIT_P_VALUE = 1e-4, 0.02  # the second applies once one side has a limit
EDGE_SAMPLE_COUNT = 30  # the most extreme steps, which give the size of a step at an edge
MAX_EDGE_FRACTION = 0.15  # of the range: the widest zone that counts as an edge
MIN_EXIT_PROBABILITY = 0.08  # per step in that zone; for free diffusion it is about 0.3
MAX_RECORDED_FRACTION = 0.8  # of the tracks that end in that zone, at the extreme state itself
# A wall is tried if the outer fraction of that zone has this many distinct states, at this or a
# higher multiple of the zone's density. In a smooth tail the density falls towards the extreme.
WALL_FRACTION, MIN_WALL_COUNT, MIN_WALL_DENSITY = 0.25, 8, 0.6
WALL_LOG_PENALTY = 2.0  # the log prior odds against walls, which pay for their fitted positions
# In standard deviations inside a limit: a mean further out counts as here, and one further in is
# not affected.
MIN_DISTANCE, MAX_DISTANCE = -3.0, 6.0


@dataclass(frozen=True, eq=False)
class Boundary(Component):
    """The lower and upper `exits` and `walls` (2, k), which are infinite where there is none."""

    name, stage = "boundary", 2
    exits: Array
    walls: Array

    @classmethod
    def detect(cls, steps: Steps, is_tested: Array) -> Self:
        """Detect exits, and possible walls, along the coordinates that `is_tested` (k,) marks."""
        pairs = zip(steps.coordinates, is_tested, strict=True)
        limits = [_detect_limits(data) if flag else [NO_LIMITS] * 2 for data, flag in pairs]
        return cls(*np.moveaxis(np.array(limits), 0, 2).copy())

    def require(self, steps: Steps) -> Self:
        """Put walls at the extremes of `steps`, unless there is a limit already."""
        if np.isfinite([self.exits, self.walls]).any():
            return self
        states = np.vstack([steps.start, steps.end])
        return replace(self, walls=np.array([states.min(axis=0), states.max(axis=0)]))

    def without_walls(self) -> Self:
        """Return only the exits."""
        return replace(self, walls=np.transpose([NO_LIMITS] * self.walls.shape[1]))

    def describe(self) -> dict[str, Any]:
        limits = {"exits": self.exits.T.squeeze(), "walls": self.walls.T.squeeze()}
        return {key: np.where(np.isinf(x), None, x).tolist() for key, x in limits.items()}  # type: ignore[call-overload]

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        exits, walls = map(units.convert_positions, (self.exits, self.walls))
        return model._replace(exits=exits, walls=walls)

    def is_visible(self, positions: Array) -> Array:
        return np.all((positions >= self.exits[0]) & (positions <= self.exits[1]), axis=-1)


def reflect_states(states: Array, walls: Array) -> Array:
    """Reflect `states` (..., n) at `walls` (2, n), as often as it takes."""
    while np.any((states < walls[0]) | (states > walls[1])):
        states = 2 * states.clip(*walls) - states
    return states


def _detect_limits(data: Increments) -> tuple[Array, Array]:
    """Detect the exits of one coordinate, and the extremes at which the states may have a wall.

    Each side has a binomial test of whether tracks end more often within one step of the extreme
    state than elsewhere. A false positive truncates at that state, which affects few steps.

    Returns
    -------
    exits, walls : ndarray, shape (2,)
    """
    last_indices = np.flatnonzero(np.append(~data.follows[1:], True))
    lengths = np.diff(last_indices, prepend=-1)
    # The longest tracks end with the recording.
    is_last = np.zeros(len(data), dtype=bool)
    is_last[last_indices[lengths < lengths.max()]] = True
    null_probability = max(is_last.mean(), MIN_EXIT_PROBABILITY)
    extremes, p_values = np.array([data.end.min(), data.end.max()]), np.ones(2)
    is_sharp, (lowest, highest) = np.zeros(2, dtype=bool), data.quantile([0, 1])
    walls = np.array([min(extremes[0], lowest), max(extremes[1], highest)])
    fraction = min(EDGE_SAMPLE_COUNT / len(data), 1)
    for side, threshold in enumerate(data.quantile([fraction, 1 - fraction])):
        outer = np.flatnonzero(data.start >= threshold if side else data.start <= threshold)
        width = min(np.sqrt(np.mean(data.change[outer] ** 2)), MAX_EDGE_FRACTION * np.ptp(extremes))
        distances = np.abs(data.end - extremes[side])
        near = np.flatnonzero(distances <= width)
        last, states = near[is_last[near]], data.end[near]
        count = len(np.unique(states[np.abs(states - walls[side]) < WALL_FRACTION * width]))
        is_sharp[side] = count >= max(MIN_WALL_COUNT, MIN_WALL_DENSITY * WALL_FRACTION * len(near))
        # Tracks that end at the extreme itself had their exit recorded, as with an extinction.
        if np.count_nonzero(distances[last] == 0) < MAX_RECORDED_FRACTION * len(last):
            p_values[side] = bdtrc(len(last) - 1, len(near), null_probability)
    is_exit = (p_values < SECOND_EXIT_P_VALUE) & (p_values.min() <= EXIT_P_VALUE)
    is_wall = is_sharp & ~is_exit
    return np.where(is_exit, extremes, NO_LIMITS), np.where(is_wall, walls, NO_LIMITS)


@compile_kernel
def compute_limit_effects(distance: float, is_wall: bool) -> tuple[float, float, float, float]:
    """Fold, or else truncate, a unit normal law whose mean is `distance` inside a limit.

    Returns the inward shift of the mean, the change in the variance, and their derivatives.
    """
    density = math.exp(-(distance**2) / 2) / math.sqrt(2 * math.pi)
    inside = math.erfc(-distance / math.sqrt(2)) / 2
    if is_wall:
        mean = distance * (2 * inside - 1) + 2 * density
        slope = 2 * distance - 2 * mean * (2 * inside - 1)
        return mean - distance, distance**2 - mean**2, 2 * inside - 2, slope
    shift = density / inside
    change = -shift * (shift + distance)
    return shift, change, change, -change * (2 * shift + distance) - shift


@compile_kernel
def limit_moments(work: Workspace, is_observed: bool) -> None:
    """Reflect the predicted law at the walls, and if `is_observed` condition it on being in view.

    A wall reflects the state halfway through the drift of the sub-step. The other coordinates
    follow by regression.
    """
    n, k, _, width = count_dimensions(work)
    for side in range(2 * k):
        i, sign = side >> 1, 1 - 2 * (side & 1)
        is_wall = math.isfinite(work.walls[side & 1, i])
        if not (is_wall or (is_observed and math.isfinite(work.exits[side & 1, i]))):
            continue
        limit, share = (work.walls[side & 1, i], 0.5) if is_wall else (work.exits[side & 1, i], 1)
        variance, row = work.covariance[i, i], compute_packed_index(i, i)
        deviation, mean = (
            np.sqrt(variance),
            share * work.state[i] + (1 - share) * work.previous_mean[i],
        )
        distance = max(sign * (mean - limit) / deviation, MIN_DISTANCE)
        if not distance < MAX_DISTANCE:
            continue
        shift, change, shift_slope, change_slope = compute_limit_effects(distance, is_wall)
        for a in range(n):
            work.vector[a] = work.covariance[a, i] / variance
        for index in range(width):
            relative = work.covariance_tangent[row, index] / variance
            moved = share * work.mean_tangent[i, index] + (1 - share) * (index == i)
            moved = sign * moved / deviation - distance * relative / 2
            mean_effect = sign * deviation * (shift_slope * moved + shift * relative / 2)
            variance_effect = variance * (change_slope * moved + change * relative)
            for a in range(n):
                work.mean_tangent[a, index] += work.vector[a] * mean_effect
                for b in range(a + 1):
                    effect = work.vector[a] * work.vector[b] * variance_effect
                    work.covariance_tangent[compute_packed_index(a, b), index] += effect
        for a in range(n):
            work.state[a] += work.vector[a] * sign * deviation * shift
            for b in range(n):
                work.covariance[a, b] += work.vector[a] * work.vector[b] * variance * change
