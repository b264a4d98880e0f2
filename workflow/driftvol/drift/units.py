"""The standard units in which the model is fitted, so that no result depends on the user's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.drift.steps import Steps
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable


@dataclass(frozen=True, eq=False)
class Units(Storable):
    """A standard state is (x - `origins`) / `lengths`, and a standard duration is dt / `time`.

    Attributes
    ----------
    origins, lengths : ndarray, shape (n,)
        For each coordinate of the state. The observed ones are first.
    time : float
        The length of the step that a random instant falls in, on average.
    """

    origins: Array
    lengths: Array
    time: float

    @classmethod
    def from_steps(cls, steps: Steps, basis: TensorBasis, has_velocity: bool) -> Self:
        """Scale by the range of `basis`. A velocity has the unit of its position per `time`."""
        relative = steps.dt / steps.dt[0]
        time = float(steps.dt[0] * (relative @ relative) / relative.sum())
        axes = basis.axes[: steps.dimension]
        origins, lengths = np.array([(axis.centre, axis.width) for axis in axes]).T
        if has_velocity:
            origins, lengths = np.append(origins, 0 * origins), np.append(lengths, lengths / time)
        return cls(origins, lengths, time)

    def get_rates(self, count: int) -> Array:
        """Get the units of the drifts of the last `count` coordinates."""
        return self.lengths[-count:] / self.time

    def convert_positions(self, positions: Array) -> Array:
        """Convert `positions` (..., k) of the observed coordinates to standard units."""
        count = positions.shape[-1]
        return (positions - self.origins[:count]) / self.lengths[:count]

    def convert_steps(self, steps: Steps) -> Steps:
        """Convert `steps` to standard units."""
        start, end = self.convert_positions(steps.start), self.convert_positions(steps.end)
        return replace(steps, start=start, end=end, dt=steps.dt / self.time)

    def convert_basis(self, basis: TensorBasis) -> TensorBasis:
        """Convert `basis` to standard units. A curve has the same coefficients in both."""
        axes = zip(basis.axes, self.origins, self.lengths, strict=False)
        return TensorBasis(tuple(axis.rescale(origin, length) for axis, origin, length in axes))
