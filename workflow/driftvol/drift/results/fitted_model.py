"""A fitted model, with all that is needed to filter new paths or to simulate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.components.base import Component
from driftvol.drift.components.extension import Extension
from driftvol.drift.results.effects import FittedEffects
from driftvol.drift.terms.covariates import build_design
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.units import Units
from driftvol.drift.workspace import count_observed
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable


@dataclass(frozen=True, eq=False)
class FittedModel(Storable):
    """The curves of a state of d coordinates, k of them observed, and the components.

    Attributes
    ----------
    basis : TensorBasis
        In the user's units.
    units : Units
    coefficients : ndarray, shape (k (k + 3) / 2, size)
        Of the curves, in standard units.
    errors : tuple of ndarray
        Draws of the posterior errors, along the first axis: of `coefficients`, of the parameters of
        `effects`, and of those of each `Extension` in turn.
    components : tuple of Component
    effects : FittedEffects or None
    first_law : tuple of ndarray
        The mean and the covariance of the first state of a track, in standard units.
    max_substep : float or None
        Of the filter, in standard units. None for Euler steps.
    """

    basis: TensorBasis
    units: Units
    coefficients: Array
    errors: tuple[Array, ...]
    components: tuple[Component, ...]
    effects: FittedEffects | None
    first_law: tuple[Array, Array]
    max_substep: float | None

    @property
    def observed_count(self) -> int:
        """k."""
        return count_observed(self.coefficients)

    def find_component[T: Component](self, kind: type[T]) -> T | None:
        """Find the component of this `kind`."""
        return next((item for item in self.components if isinstance(item, kind)), None)

    def perturb(self, index: int, fraction: float) -> Self:
        """Return the model with this `fraction` of the draw `index` of its `errors`."""
        curves, effect_errors, *others = (fraction * errors[index] for errors in self.errors)
        errors, effects = iter(others), self.effects
        components = tuple(
            replace(item, parameters=item.parameters + next(errors))
            if isinstance(item, Extension)
            else item
            for item in self.components
        )
        effects = effects and replace(effects, parameters=effects.parameters + effect_errors)
        return replace(
            self, coefficients=self.coefficients + curves, components=components, effects=effects
        )

    def compute_effects(self, dataset: Trajectories, rows: Array, dt: Array) -> Array:
        """Compute the filter's array (m, k, d + 2) for steps of `dt` from these `rows` (m,)."""
        if self.effects is None:
            return np.zeros((len(rows), self.observed_count, len(self.basis.axes) + 2))
        effects = self.effects.effects
        return effects.evaluate(
            build_design(effects.covariates, dataset, rows, dt), self.effects.parameters
        )
