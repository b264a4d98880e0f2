"""Outlying observations: innovations whose density has a tail that does not depend on s."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_log
from driftvol.storage import define_transient

OUTLIER_Z_SCORE = 5.0  # fewer than one normal innovation in a million is larger
LARGE_Z_SCORE = 3.0  # from which a step may be a jump or a tracking error
# It looks like an error if, after the next step, less than the first fraction remains of what would
# persist. That also happens by chance, to a tenth of them, so errors must have these odds among the
# large steps. If they do, the second fraction applies: a missed error would pass for two jumps.
RETAINED_FRACTIONS, MIN_REVERSAL_ODDS = (0.5, 0.8), 0.5
# Under noise, normal steps revert too. Their squares exceed that of LARGE_Z_SCORE by 0.005 a step,
# and those of errors must do so by this much.
MIN_EXCESS = 0.03
MAX_OUTLIER_WEIGHT = 0.5  # a step with a lower weight is counted as left out


@dataclass(frozen=True, eq=False)
class Outliers(Component):
    """Innovations beyond `z_score` lose their weight. `count` steps were left out.

    The steps from `rows` are the two sides of tracking errors, and are not used at all.

    Simulations have no outliers, so the model check sees those that remain in the data.
    """

    name, is_poolable = "outliers", True
    z_score: float
    count: int = 0
    rows: Array | None = define_transient()

    @classmethod
    def from_steps(cls, steps: Steps) -> Self:
        """Judge by the size of a step that is not zero, so that a rare count is no outlier."""
        move_fraction = np.count_nonzero(steps.change, axis=0).min() / len(steps)
        return cls(OUTLIER_Z_SCORE / np.sqrt(move_fraction))

    def add_reversals(self, steps: Steps, innovations: Array) -> Self:
        """Find the `steps` whose whitened `innovations` (m, k) are large and at once undone.

        At either end of a track that cannot be seen, and every large step is taken for an error.
        """
        changes = steps.change / steps.change.std(axis=0)
        retained = 1 + np.vecdot(changes, np.roll(changes, -1, axis=0)) / np.vecdot(
            changes, changes
        ).clip(1)
        expected = 1 - np.mean(steps.change.var(axis=0) / steps.start.var(axis=0)) / 2
        is_large, continues = (
            np.abs(innovations).max(axis=1) > LARGE_Z_SCORE,
            np.roll(steps.follows, -1),
        )
        is_inner = steps.follows & continues
        is_first, is_possible = (
            is_large & continues & (-expected < retained) & (retained < fraction * expected)
            for fraction in RETAINED_FRACTIONS
        )
        other_count = np.count_nonzero(is_large & is_inner & ~is_first & ~np.roll(is_first, 1))
        excess = np.sum(innovations[is_first] ** 2) - LARGE_Z_SCORE**2 * np.count_nonzero(is_first)
        if (
            np.count_nonzero(is_first) < MIN_REVERSAL_ODDS * other_count
            or excess < MIN_EXCESS * innovations.size + LARGE_Z_SCORE**2
        ):
            return self
        is_reversal = is_possible | np.roll(is_possible, 1)
        return replace(self, rows=steps.rows[is_reversal | (is_large & ~is_inner)])

    def select_steps(self, steps: Steps) -> Steps:
        return steps if self.rows is None else steps.select(~np.isin(steps.rows, self.rows))

    def describe(self) -> dict[str, Any]:
        return {"count": self.count}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        return model._replace(outlier_limit=min(model.outlier_limit, float(self.z_score)))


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


@compile_kernel
def compute_robust_log_densities(squares: Array, z_score: float, dimension: int) -> Array:
    """Compute the log density of `compute_robust_terms` for each of `squares` (m,)."""
    log_densities = np.empty(len(squares))
    for index in range(len(squares)):
        log_densities[index] = compute_robust_terms(squares[index], z_score, dimension)[1]
    return log_densities
