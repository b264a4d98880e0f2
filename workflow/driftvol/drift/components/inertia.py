"""Inertia in two or three coordinates: dX = V dt and dV = (b(X) - friction V) dt + s(X) dW.

Splines of both position and velocity would be too many, so the drift is linear in V.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftvol.drift.components.base import Particles
from driftvol.drift.components.extension import HiddenState, append_coordinates
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

CORRELATION_LIMITS = 0.1, 0.98  # of successive velocities, for the initial friction
LOG_DEVIATION = 3.0  # of the priors, about the initial values: effectively flat


@dataclass(frozen=True, eq=False)
class Inertia(HiddenState):
    """The parameters are the k log frictions, and the k log variances of a first velocity."""

    name, probability = "velocity", 0.5

    @classmethod
    def from_steps(cls, steps: Steps, units: Units) -> Self:
        """Match the variance and the autocorrelation of the velocities of standard `steps`."""
        velocities = steps.change / steps.dt[:, None]
        if not steps.follows.any():
            raise InputError("order=2 needs tracks of three or more points")
        variances = np.average(velocities**2, axis=0, weights=steps.dt)
        products = (velocities[1:] * velocities[:-1])[steps.follows[1:]]
        frictions = -np.log(np.clip(products.mean(axis=0) / variances, *CORRELATION_LIMITS))
        parameters = np.log(np.append(frictions, variances))
        return cls(
            parameters, np.array([parameters, np.full_like(parameters, LOG_DEVIATION)]), units
        )

    @property
    def frictions(self) -> Array:
        """The rate (k,) at which each velocity decays."""
        return np.exp(np.split(self.parameters, 2)[0]) / self.units.time

    @property
    def log_variances(self) -> Array:
        """The logs (k,) of the s^2 at which a first velocity is stationary, in standard units."""
        return np.log(2) + sum(np.split(self.parameters, 2))

    def describe(self) -> dict[str, Any]:
        return {"friction": self.estimate_interval(lambda own: np.log(own.frictions))}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        frictions, variances = np.split(np.exp(self.parameters), 2)
        model, k = append_coordinates(model, 0 * frictions, variances), len(frictions)
        model.coupling[:, k:] = np.vstack([np.eye(k), -np.diag(frictions)])
        return model._replace(first_driven=k)

    def assign_hidden(self, particles: Particles, values: Array) -> None:
        velocities = values * self.units.lengths[-values.shape[1] :]
        particles.states = np.hstack([particles.states, velocities])
