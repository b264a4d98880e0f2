"""Forcing: a hidden force with memory, added to the drift. It is an Ornstein-Uhlenbeck process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftvol.drift.components.base import Particles
from driftvol.drift.components.extension import (
    HiddenState,
    Innovations,
    append_coordinates,
)
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel

TIME_CONSTANTS = np.array([1.0, 4.0, 16.0, 64.0])  # in steps: those that the score test tries
MEMORY_Z_SCORE = 2.9  # the largest of those two-sided tests exceeds it in 1% of clean samples
# The prior means and deviations of: the log rate, in steps, which spans those time constants; the
# log variance, over that of an innovation; and the correlation with a track's first position.
PRIOR = np.array([[-1.0, -0.7, 0.3], [1.5, 2.0, 0.4]])
MAX_RATE_PER_SUBSTEP = 0.5  # splitting then has an error of 2% in the force's long-run variance


@dataclass(frozen=True, eq=False)
class Forcing(HiddenState):
    """The parameters are the log rate, the k log variances, and k transformed correlations."""

    # A force can take the place of a linear drift, so a needless one does much harm.
    name, probability = "forcing", 0.08

    @classmethod
    def propose(cls, innovations: Innovations) -> tuple[Self, bool]:
        steps, k = innovations.steps, len(innovations.deviations)
        prior = np.repeat(PRIOR, [1, k, k], axis=1)
        prior[0, 1 : k + 1] += 2 * np.log(innovations.deviations)
        states, decays = (
            innovations.units.convert_positions(steps.start),
            np.exp(-1 / TIME_CONSTANTS),
        )
        products = _sum_memory_products(innovations.clipped, states, steps.follows, decays)
        # The correlation of each innovation with its past, given a constant and the state.
        given = (
            products[..., 2:, :2] @ np.linalg.pinv(products[..., :2, :2]) @ products[..., :2, 2:]
        )
        (past, cross), (_, own) = (products[..., 2:, 2:] - given).sum(axis=0).transpose(1, 2, 0)
        z_scores = cross * np.sqrt(k * len(steps) / np.maximum(past * own, np.finfo(float).tiny))
        time_constant, parameters = TIME_CONSTANTS[z_scores.argmax()], prior[0].copy()
        parameters[: k + 1] -= np.log(time_constant) + np.append(PRIOR[0, 0], np.zeros(k))
        is_promising = np.abs(z_scores).max() > MEMORY_Z_SCORE
        return cls(parameters, prior, innovations.units), bool(is_promising)

    @property
    def rate(self) -> float:
        """The inverse of the time constant."""
        return float(np.exp(self.parameters[0]) / self.units.time)

    @property
    def deviations(self) -> Array:
        """The stationary standard deviation of the force on each coordinate."""
        log_variances = np.split(self.parameters[1:], 2)[0]
        return np.exp(log_variances / 2) * self.units.get_rates(len(log_variances))

    @property
    def max_substep(self) -> float:
        return MAX_RATE_PER_SUBSTEP / self.rate

    def describe(self) -> dict[str, Any]:
        return {
            "deviation": self.estimate_interval(lambda force: np.log(force.deviations)),
            "time_constant": self.estimate_interval(lambda force: -np.log([force.rate])),
        }

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        rate, (logs, angles) = np.exp(self.parameters[0]), np.split(self.parameters[1:], 2)
        k, variances, correlations = len(logs), np.exp(logs), np.tanh(angles)
        loadings = correlations * np.sqrt(variances / np.diag(model.first_covariance)[:k])
        model = append_coordinates(model, loadings, variances * (1 - correlations**2))
        model.coupling[model.first_driven : model.first_driven + k, -k:] = np.eye(k)
        model.coupling[-k:, -k:] = -rate * np.eye(k)
        model.hidden_diffusion[-k:, -k:] = np.diag(2 * rate * variances)
        return model

    def assign_hidden(self, particles: Particles, values: Array) -> None:
        particles.forces = values * self.units.get_rates(values.shape[1])

    def start(self, particles: Particles, rng: np.random.Generator) -> None:
        particles.forces = rng.normal(0, self.deviations, particles.forces.shape)

    def evolve(
        self,
        particles: Particles,
        duration: Array,
        compute_roots: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        decay = np.exp(-self.rate * duration)
        particles.forces = rng.normal(
            decay * particles.forces, self.deviations * np.sqrt(1 - decay**2)
        )


@compile_kernel
def _sum_memory_products(values: Array, states: Array, follows: Array, decays: Array) -> Array:
    """Sum the products of 1, the state, the decayed sum of the earlier `values`, and the value.

    The result has shape (k, len(decays), 4, 4).
    """
    products, row = np.zeros((values.shape[1], len(decays), 4, 4)), np.ones(4)
    for column in range(values.shape[1]):
        for index in range(len(decays)):
            for step in range(len(values)):
                row[2] = decays[index] * row[2] + row[3] if follows[step] else 0.0
                row[1], row[3] = states[step, column], values[step, column]
                for i in range(4):
                    for j in range(4):
                        products[column, index, i, j] += row[i] * row[j]
    return products
