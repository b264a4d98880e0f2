"""The fitted effects of covariates, with their errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.drift.terms.effects import KINDS, Effects
from driftvol.drift.units import Units
from driftvol.errors import require_one_of
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.storage import Storable


@dataclass(frozen=True, eq=False)
class FittedEffects(Storable):
    """The q `parameters` of `effects`, which are in standard `units`.

    Attributes
    ----------
    covariance : ndarray, shape (q, q)
    cross_covariances : ndarray, shape (2 k, size, q)
        With the coefficients of the drifts, in the user's units, and of the log variances.
    log_bayes_factors : ndarray
        For each block, against no such effect.
    typical_state : ndarray, shape (d,)
        At which `tabulate` gives the effect on the drift.
    """

    effects: Effects
    units: Units
    parameters: Array
    covariance: Array
    cross_covariances: Array
    log_bayes_factors: Array
    typical_state: Array

    def build_design(self, values: dict[str, Any], count: int) -> Array:
        """Build the design (count, r) of `values` (count,). Other covariates are at their means."""
        covariates = self.effects.covariates
        for name in values:
            require_one_of(name, [item.source for item in covariates], "a covariate of this fit")
        return np.hstack(
            [
                item.build_design(values[item.source])
                if item.source in values
                else np.zeros((count, len(item.list_factors()[0])))
                for item in covariates
            ]
        )

    def build_rows(self, states: Array, design: Array) -> Array:
        """Build the map (2 k, m, q) from the parameters to the drifts and log variances."""
        (k, width), (columns, entries) = self.effects.shape, self.effects.indices
        coordinates, slots = np.divmod(entries, width)
        ones = np.ones((len(states), 1))
        regressors = np.hstack([ones, self.units.convert_positions(states), ones])
        curves = coordinates + k * (slots == width - 1)
        scales = np.append(self.units.get_rates(k), np.ones(k))
        selection = (curves == np.arange(2 * k)[:, None]) * scales[:, None]
        return selection[:, None] * (design[:, columns] * regressors[:, slots])

    def evaluate(self, states: Array, design: Array) -> Array:
        """Compute the changes (m, 2 k) of the drifts and log variances at `states` (m, d)."""
        return (self.build_rows(states, design) @ self.parameters).T

    def compute_added_variances(self, states: Array, design: Array, basis_rows: Array) -> Array:
        """Compute what the effects add (m, 2 k) to the error variances of the curves.

        `basis_rows` (m, size) map a curve's coefficients to its values at `states`.
        """
        rows = self.build_rows(states, design)
        return np.vecdot(rows @ self.covariance + 2 * basis_rows @ self.cross_covariances, rows).T

    def describe(self) -> dict[str, dict[str, Any]]:
        """Give each covariate's log Bayes factor for each kind of effect, and a season's period."""
        description: dict[str, dict[str, Any]] = {}
        for (covariate, kind, *_), value in zip(
            self.effects.iter_blocks(), self.log_bayes_factors, strict=True
        ):
            entry = description.setdefault(
                covariate.name, covariate.describe() | {"log_bayes_factors": {}}
            )
            entry["log_bayes_factors"][kind] = float(value)
        return description

    def tabulate(self, level: float) -> list[dict[str, Any]]:
        """Tabulate each covariate's effect on each drift and its slope, and on s as a factor."""
        k, critical_value = self.effects.observed_count, compute_pointwise_critical_value(level)
        tables, first, width = [], 0, self.effects.indices[0].max() + 1
        for covariate in self.effects.covariates:
            own = covariate.build_design(grid := covariate.build_grid())
            design = np.zeros((len(grid), width))
            design[:, first : (first := first + own.shape[1])] = own
            states = np.tile(self.typical_state, (len(grid), 1))
            rows = self.build_rows(states, design)
            for i in range(k):
                moved = states + np.eye(states.shape[1])[i] * self.units.lengths[i]
                slopes = (self.build_rows(moved, design)[i] - rows[i]) / self.units.lengths[i]
                for kind, matrix in zip(KINDS, (rows[i], slopes, rows[k + i] / 2), strict=True):
                    errors = np.sqrt(np.vecdot(matrix @ self.covariance, matrix).clip(0))
                    values = matrix @ self.parameters + np.outer(
                        [0, -critical_value, critical_value], errors
                    )
                    estimate, lower, upper = np.exp(values) if kind == KINDS[-1] else values
                    keys = {
                        "covariate": covariate.name,
                        "effect": kind,
                        "coordinate": i + 1,
                        "value": grid,
                    }
                    tables.append(keys | {"estimate": estimate, "lower": lower, "upper": upper})
        return tables
