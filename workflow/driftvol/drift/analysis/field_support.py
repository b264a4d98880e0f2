"""The support of the states of a vector fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.drift.terms.tensor import TensorBasis
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.storage import Storable

# All chosen during development.
REFINEMENT = 2  # cells in each knot interval of the drift
MIN_CELL_COUNT = 1.0  # steps in a cell
TAIL_PROBABILITY = 0.001  # on each side of a coordinate's central range


@dataclass(frozen=True, eq=False)
class FieldSupport(Storable):
    """A smoothed histogram of the states.

    Attributes
    ----------
    basis : TensorBasis
    counts : ndarray, shape (1, size)
    central_range : ndarray, shape (2, d)
        For an angle, one period from zero, or about zero if the data have negative values.
    centre : ndarray, shape (d,)
        The median of each coordinate.
    min_count : float
        A state is sparse where the smoothed count is lower.
    """

    basis: TensorBasis
    counts: Array
    central_range: Array
    centre: Array
    min_count: float = MIN_CELL_COUNT

    @classmethod
    def from_states(cls, states: Array, basis: TensorBasis, is_signed: Array) -> Self:
        """Summarise `states` (n, d). `is_signed` (d,) marks coordinates with negative values."""
        basis = basis.with_axis_size(REFINEMENT * (basis.shape[0] - 3) + 3)
        counts = basis.locate(states).sum_rows(np.ones((len(states), 1)))
        levels = [TAIL_PROBABILITY, 0.5, 1 - TAIL_PROBABILITY]
        low, centre, high = np.quantile(basis.wrap_states(states), levels, axis=0)
        turn = np.outer([0, 1], basis.periods) - is_signed * basis.periods / 2
        central_range = np.where(
            basis.periods, turn, np.where(low < high, [low, high], basis.limits)
        )
        return cls(basis, counts, central_range, centre)

    def is_sparse(self, states: Array) -> Array:
        """Mark the `states` (m, d) that are outside the data or have too few nearby."""
        inside = self.basis.clip_states(states)
        is_dense = self.basis.evaluate(self.counts, inside)[:, 0] >= self.min_count
        return ~is_dense | (inside != states).any(axis=1)

    def compute_density(self, states: Array) -> Array:
        """Compute the density (m,) of the data at `states` (m, d)."""
        densities = self.counts / self.counts.sum() / self.basis.node_spacing.prod(axis=1)
        return self.basis.evaluate(densities, self.basis.clip_states(states))[:, 0]

    def wrap_states(self, states: Array) -> Array:
        """Wrap the periodic coordinates of `states` into `central_range`."""
        low, periods = self.central_range[0], self.basis.periods
        return np.where(periods, low + (states - low) % np.where(periods, periods, 1), states)

    def build_grid(self, axis_size: int) -> Array:
        """List the points (axis_size^d, d) of a uniform grid over `central_range`."""
        low, high = self.central_range
        return build_grid_points(list(np.linspace(low, high, axis_size).T))
