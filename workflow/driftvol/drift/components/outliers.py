"""Outlying observations: innovations whose density has a tail that does not depend on s."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_log

OUTLIER_Z_SCORE = 5.0  # fewer than one normal innovation in a million is larger
MAX_OUTLIER_WEIGHT = 0.5  # a step with a lower weight is counted as left out


@dataclass(frozen=True, eq=False)
class Outliers(Component):
    """Innovations beyond `z_score` lose their weight. `count` steps were left out.

    Simulations have no outliers, so the model check sees those that remain in the data.
    """

    name, is_poolable = "outliers", True
    z_score: float
    count: int = 0

    @classmethod
    def from_steps(cls, steps: Steps) -> Self:
        """Judge by the size of a step that is not zero, so that a rare count is no outlier."""
        move_fraction = np.count_nonzero(steps.change, axis=0).min() / len(steps)
        return cls(OUTLIER_Z_SCORE / np.sqrt(move_fraction))

    def describe(self) -> dict[str, Any]:
        return {"count": self.count}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        return model._replace(outlier_limit=float(self.z_score))


@compile_kernel
def compute_robust_terms(square: float, z_score: float, dimension: int) -> tuple[float, float]:
    """Compute the weight and the log density of a whitened innovation of squared length `square`.

    The density is normal up to `z_score`, and then joins smoothly a tail of 1 / length^`dimension`.
    The weight is -2 times the derivative of its log.
    """
    limit = z_score**2
    if square <= limit:
        return 1.0, -square / 2
    excess = (limit - dimension) * limit / square
    loss = 2 * limit - dimension + dimension * compute_log(square / limit) - excess
    return (dimension + excess) / square, -loss / 2
