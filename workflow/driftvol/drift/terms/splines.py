"""Cubic B-splines whose knots are sparser in the tails of the data."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.drift.terms.coordinate import find_singularity
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
lazy from driftvol.drift.terms import compiled

# The basis has SIZE_FACTOR * n^(1/3) splines, within limits. Chosen during development.
SIZE_FACTOR, MIN_BASIS_SIZE, MAX_BASIS_SIZE = 3, 12, 120
# Numerical guards.
MIN_RELATIVE_SPREAD = 1e-6  # of the range, for data whose interdecile range is zero
# asinh is logarithmic for a large argument, and linear for a small one.
ASYMPTOTIC_RATIO = 1e3
EDGE_MARGIN = 1e-9  # in knot intervals: keeps the maximum state in the last interval


@cache
def build_interpolator(size: int) -> Array:
    """Build the matrix that maps values at the nodes of `size` splines to their coefficients."""
    collocation = sum(np.eye(size, k=k) for k in (-1, 1)) / 6 + np.eye(size) * 4 / 6
    # At both ends, the coefficients are extrapolated as a cubic.
    edge = np.array([8, -5, 4, -1]) / 6
    collocation[0, :4], collocation[-1, -4:] = edge, edge[::-1]
    interpolator = np.linalg.inv(collocation)
    interpolator.flags.writeable = False
    return interpolator


@dataclass(frozen=True, eq=False)
class SplineBasis(Storable):
    """`size` splines on [low, high], with uniform knots in asinh((x - centre) / spread).

    In that coordinate, the knot at `low` is `origin` and the knots are `spacing` apart. A `centre`
    outside the range makes the coordinate logarithmic. With a `period`, states are wrapped into it.
    """

    size: int
    low: float
    high: float
    centre: float
    spread: float
    origin: float
    spacing: float
    period: float | None = None

    @classmethod
    def from_increments(cls, data: Increments, period: float | None = None) -> Self:
        """Cover the range of `data`, or one `period` about its circular mean."""
        size = int(np.clip(SIZE_FACTOR * len(data) ** (1 / 3), MIN_BASIS_SIZE, MAX_BASIS_SIZE))
        minimum, first_decile, centre, last_decile, maximum = data.quantile([0, 0.1, 0.5, 0.9, 1])
        low, high = min(minimum, data.end.min()), max(maximum, data.end.max())
        spread = max(last_decile - first_decile, MIN_RELATIVE_SPREAD * (high - low))
        if period:
            centre, spread = data.compute_circular_mean(period), ASYMPTOTIC_RATIO * period
            low, high = centre - period / 2, centre + period / 2
        origin, end = np.arcsinh((np.array([low, high]) - centre) / spread)
        basis = cls(size, low, high, centre, spread, origin, (end - origin) / (size - 3), period)
        singularity = None if period else find_singularity(data, low, high)
        return basis if singularity is None else basis.with_singularity(singularity)

    def with_singularity(self, centre: float) -> Self:
        """Return the basis with uniform knots in log |x - `centre`|, which is outside the range."""
        distances = np.array([self.low, self.high]) - centre
        spread = np.abs(distances).min() / ASYMPTOTIC_RATIO
        origin, end = np.arcsinh(distances / spread)
        spacing = (end - origin) / (self.size - 3)
        return replace(self, centre=centre, spread=spread, origin=origin, spacing=spacing)

    def rescale(self, origin: float, length: float) -> Self:
        """Return the same splines as functions of (x - `origin`) / `length`."""
        low, high, centre = ((x - origin) / length for x in (self.low, self.high, self.centre))
        spread, period = self.spread / length, self.period and self.period / length
        return replace(self, low=low, high=high, centre=centre, spread=spread, period=period)

    @property
    def width(self) -> float:
        """`high - low`."""
        return self.high - self.low

    @property
    def is_logarithmic(self) -> bool:
        """Whether the knots are uniform in log |x - centre|."""
        return not self.low <= self.centre <= self.high

    @cached_property
    def node_matrix(self) -> Array:
        """The matrix that maps coefficients to values at `nodes`, constant outside the range."""
        return self.build_matrix(self.nodes)

    @cached_property
    def nodes(self) -> Array:
        """The state at which each spline has its maximum."""
        return self.to_states(np.arange(self.size) - 1.0)

    @cached_property
    def inner_nodes(self) -> Array:
        """`size` states within the range: the knots, and the middle of each outer interval."""
        positions = np.append(np.arange(self.size - 2.0), [0.5, self.size - 3.5])
        return self.to_states(np.sort(positions)).clip(self.low, self.high)

    @cached_property
    def inner_interpolator(self) -> Array:
        """The matrix that maps a function's values at `inner_nodes` to its coefficients."""
        return np.linalg.inv(replace(self, period=None).build_matrix(self.inner_nodes))

    def interpolate_nodes(self, x: Array, values: Array) -> Array:
        """Interpolate linearly, at the states `x`, between `values` (size,) at `nodes`."""
        return np.interp(self.wrap(x), self.nodes, values)

    def wrap(self, x: Array) -> Array:
        """Shift the states `x` into [low, high] by multiples of the period, if there is one."""
        return self.low + (x - self.low) % self.period if self.period else x

    def to_states(self, position: Array) -> Array:
        """Convert each `position`, in knot intervals from `low`, to a state."""
        return self.centre + self.spread * np.sinh(self.origin + self.spacing * position)

    def locate(self, x: Array) -> Array:
        """Compute the position of each of `x` (m,) in knot intervals, clamped to [low, high]."""
        x, limit = np.ascontiguousarray(self.wrap(x), float), self.size - 3 - EDGE_MARGIN
        knots = self.centre, self.spread, self.origin, self.spacing
        return compiled.locate_states(x, *map(float, knots), limit)

    def build_matrix(self, x: Array) -> Array:
        """Build the dense design matrix (m, size) at `x`, constant outside [low, high]."""
        return compiled.build_design(self.locate(x), self.size)

    def build_extrapolating_matrix(self, x: Array) -> Array:
        """Build the dense design matrix (m, size) at `x`, linear outside [low, high]."""
        return self.build_matrix(x) + self.compute_overshoot(x) @ self.edge_slopes

    def compute_overshoot(self, x: Array) -> Array:
        """Compute the columns min(x - low, 0) and max(x - high, 0), of shape (m, 2)."""
        if self.period:
            return np.zeros((len(x), 2))
        return np.array([np.minimum(x - self.low, 0), np.maximum(x - self.high, 0)]).T

    @property
    def interpolator(self) -> Array:
        """The matrix that maps a function's values at `nodes` to its coefficients."""
        return build_interpolator(self.size)

    @cached_property
    def edge_slopes(self) -> Array:
        """The rows (2, size) that give the mean slope over the first and last knot intervals."""
        states = self.to_states(np.array([0.0, 1, self.size - 4, self.size - 3]))
        return (np.diff(self.build_matrix(states), axis=0) / np.diff(states)[:, None])[::2]
