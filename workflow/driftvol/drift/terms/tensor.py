"""Tensor products of the scalar fit's spline bases."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.storage import Storable
lazy from driftvol.drift.terms import tensor_compiled as compiled


@dataclass(frozen=True, eq=False)
class TensorBasis(Storable):
    """Products of one spline from each of the `axes`, linear beyond their ranges.

    States have shape (n, d). Coefficients have shape (k, size), for k functions of the state.
    """

    axes: tuple[SplineBasis, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of splines along each axis."""
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        """The number of basis functions."""
        return prod(self.shape)

    @cached_property
    def limits(self) -> Array:
        """The lower and upper end of each axis, shape (2, d)."""
        return np.array([[axis.low, axis.high] for axis in self.axes]).T

    @cached_property
    def periods(self) -> Array:
        """The period of each axis, shape (d,). Zero means that it is not periodic."""
        return np.array([axis.period or 0.0 for axis in self.axes])

    @cached_property
    def nodes(self) -> Array:
        """The state at which each basis function has its maximum, shape (size, d)."""
        return build_grid_points([axis.nodes for axis in self.axes])

    @cached_property
    def node_spacing(self) -> Array:
        """The distance between adjacent nodes along each axis, shape (size, d)."""
        return build_grid_points([np.gradient(axis.nodes) for axis in self.axes])

    def with_axis_size(self, size: int) -> Self:
        """Return a basis over the same ranges with `size` splines along each axis."""
        return type(self)(
            tuple(
                replace(axis, size=size, spacing=axis.spacing * (axis.size - 3) / (size - 3))
                for axis in self.axes
            )
        )

    def wrap_states(self, states: Array) -> Array:
        """Wrap the periodic coordinates of `states` into `limits`."""
        if not self.periods.any():
            return states
        low = self.limits[0]
        wrapped = low + (states - low) % np.where(self.periods, self.periods, 1)
        return np.where(self.periods, wrapped, states)

    def clip_states(self, states: Array, margin: float = 0.0) -> Array:
        """Clip the coordinates that are not periodic to `limits`, plus `margin` times the range."""
        low, high = self.limits
        padding = np.where(self.periods, np.inf, margin * (high - low))
        return np.minimum(np.maximum(states, low - padding), high + padding)

    def locate(self, states: Array) -> LocatedPoints:
        """Locate `states` among the knots."""
        position = np.empty(states.shape)
        columns = self.wrap_states(states).T
        for index, (axis, values) in enumerate(zip(self.axes, columns, strict=True)):
            clamped = np.minimum(np.maximum(values, axis.low), axis.high)
            scaled = (clamped - axis.centre) / axis.spread
            root = np.sqrt(1 + scaled * scaled)
            # arcsinh, which NumPy vectorises only with AVX-512, continued along its tangent.
            warped = np.copysign(np.log(np.abs(scaled) + root), scaled)
            warped += (values - clamped) / (axis.spread * root)
            position[:, index] = (warped - axis.origin) / axis.spacing
        return LocatedPoints(position, self.shape)

    def evaluate(self, coefficients: Array, states: Array) -> Array:
        """Evaluate k functions at `states`, giving shape (n, k)."""
        return self.locate(states).evaluate(coefficients)

    def interpolate(self, values: Array) -> Array:
        """Compute the coefficients (k, size) of k functions with `values` (size, k) at `nodes`."""
        coefficients = values.T.reshape(-1, *self.shape)
        for axis in self.axes:
            coefficients = np.tensordot(coefficients, axis.interpolator, (1, 1))
        return coefficients.reshape(-1, self.size)

    def build_matrix(self, states: Array) -> Array:
        """Build the dense design matrix (n, size)."""
        count = len(states)
        return self.locate(states).sum_groups(np.ones((count, 1)), np.arange(count), count)[:, 0]


@dataclass(frozen=True, eq=False)
class LocatedPoints:
    """The `position` (n, d) of states, in knot intervals of a basis of `shape`."""

    position: Array
    shape: tuple[int, ...]

    def evaluate(self, coefficients: Array) -> Array:
        """Evaluate k functions with `coefficients` (k, size), giving shape (n, k)."""
        contiguous = np.ascontiguousarray(coefficients)
        return compiled.evaluate_splines(self.position, self.shape, contiguous)

    def evaluate_quadratic_forms(self, matrices: Array) -> Array:
        """Compute row' M row for each of `matrices` (k, size, size), giving shape (n, k)."""
        contiguous = np.ascontiguousarray(matrices)
        return compiled.evaluate_quadratic_forms(self.position, self.shape, contiguous)

    def sum_rows(self, weights: Array) -> Array:
        """Sum the design's rows times each column of `weights` (n, k), giving shape (k, size)."""
        return self.sum_groups(weights, np.zeros(len(weights), np.intp), 1)[0]

    def sum_groups(self, weights: Array, groups: Array, group_count: int) -> Array:
        """Apply `sum_rows` within each of the `groups` (n,), giving (group_count, k, size)."""
        sums = np.zeros((group_count, weights.shape[1], prod(self.shape)))
        compiled.add_rows(self.position, self.shape, np.ascontiguousarray(weights), groups, sums)
        return sums
