"""Rounding to a resolution that is coarser than a step.

The errors of successive positions are then dependent. Between positions that are far enough apart
they are independent and uniform, so the fit keeps only such positions.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS
from driftvol.drift.components.base import Component
from driftvol.drift.components.noise import add_known_variances
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array

# In squared resolutions: the mean square of a rounded normal step whose standard deviation is half
# the resolution. The correlation of successive errors is then exp(-pi^2 / 2), under 1%.
MIN_MEAN_SQUARE_STEP = 1 / 4 + 1 / 6
MIN_RELATIVE_RESOLUTION = 1e-9  # of the largest step; smaller ones are rounding of floats


@dataclass(frozen=True, eq=False)
class Rounding(Component):
    """Positions are `origins` plus multiples of `resolutions` (k,). One in `stride` is used."""

    name, stage, needs_filter = "rounding", 1, True
    resolutions: Array
    origins: Array
    stride: int

    @classmethod
    def from_steps(cls, steps: Steps) -> Self:
        """Take the smallest step as the resolution, and choose the stride."""
        sizes = np.abs(steps.change)
        smallest = (x[x > MIN_RELATIVE_RESOLUTION * x.max()].min() for x in sizes.T)
        resolutions, stride = np.fromiter(smallest, float), 1
        while min(np.mean(x**2) for x in (sizes / resolutions).T) < MIN_MEAN_SQUARE_STEP:
            longer_stride = stride + 1 + stride // 4
            if len(merged := steps.merge(longer_stride)) < MIN_INCREMENTS:
                break
            stride, sizes = longer_stride, merged.change
        return cls(resolutions, steps.start[0], stride)

    def describe(self) -> dict[str, Any]:
        return {"resolution": np.squeeze(self.resolutions).tolist(), "stride": self.stride}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        return add_known_variances(model, self.resolutions / np.sqrt(12), units)

    def select_steps(self, steps: Steps) -> Steps:
        return steps.merge(self.stride)

    def compute_error_variances(self, positions: Array) -> Array:
        return np.broadcast_to(self.resolutions**2 / 12, positions.shape)

    def record_positions(self, positions: Array, rng: np.random.Generator) -> Array:
        multiples = np.rint((positions - self.origins) / self.resolutions)
        return self.origins + multiples * self.resolutions
