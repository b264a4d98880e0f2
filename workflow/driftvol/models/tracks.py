"""Scalar models for long steps, wide ranges, counts and jumps."""

from dataclasses import dataclass

import numpy as np

from driftvol.models.diffusion import DriftModel
from driftvol.numerics.arrays import Array


@dataclass(frozen=True)
class ImmigrationDeathModel:
    """Counts with arrivals at `arrival_rate`, and departures at rate 1 per individual."""

    name: str
    arrival_rate: float = 3.0

    def drift(self, x: Array) -> Array:
        """Evaluate the mean change per unit of time."""
        return self.arrival_rate - x

    def diffusion(self, x: Array) -> Array:
        """Evaluate the root of the variance per unit of time."""
        return np.sqrt(self.arrival_rate + x)

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate exact stationary transitions, with the shapes of `DriftModel.simulate`."""
        survival = np.exp(-dt)
        counts = rng.poisson(self.arrival_rate * (1 - survival), (steps + 1, paths))
        counts[0] = rng.poisson(self.arrival_rate, paths)
        for step in range(steps):
            counts[step + 1] += rng.binomial(counts[step], survival)
        return counts.T.astype(float, order="C")


@dataclass(frozen=True)
class StudentStepModel(DriftModel):
    """Euler steps with unit-variance Student-t shocks, so not a diffusion."""

    degrees_of_freedom: float = 5.0

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate one shock for each observed step, whatever `substeps` is."""
        scale = np.sqrt(dt * (1 - 2 / self.degrees_of_freedom))
        states = np.full((paths, steps + 1), float(self.start))
        for step, shock in enumerate(rng.standard_t(self.degrees_of_freedom, (steps, paths))):
            x = states[:, step]
            states[:, step + 1] = x + self.drift(x) * dt + self.diffusion(x) * scale * shock
        return states


@dataclass(frozen=True)
class ReflectedModel(DriftModel):
    """Paths that are folded into [-1, 1]. Without a drift, that is reflection at walls."""

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate as `DriftModel` does, and fold."""
        return fold_states(super().simulate(rng, paths, steps, dt, substeps))


def fold_states(states: Array) -> Array:
    """Reflect `states` at -1 and 1, until they lie between."""
    return np.abs((states + 3) % 4 - 2) - 1


ORNSTEIN_UHLENBECK = DriftModel("ou", np.negative, lambda x: 1.0, start=0.0)
SHALLOW_WELL = DriftModel("shallow-well", lambda x: x - x * x * x, lambda x: 0.7, start=0.0)
SATURATING = DriftModel(
    "saturating", lambda x: -2 * np.tanh(2 * x), lambda x: 0.9 + 0.2 * np.sin(x), start=0.0
)
GEOMETRIC = DriftModel("geometric", lambda x: 0.5 * x, lambda x: 0.2 * x, start=1.0)
SQUARE_ROOT = DriftModel("square-root", lambda x: 1 - x, lambda x: np.sqrt(np.abs(x)), start=1.0)
POPULATION = DriftModel("population", lambda x: x * (1 - x / 100), lambda x: 0.3 * x, start=5.0)
FREE = DriftModel("free", np.zeros_like, lambda x: 1.0, start=0.0)
BOX = ReflectedModel("box", np.zeros_like, lambda x: 1.0, start=0.0)
COUNTS = ImmigrationDeathModel("counts")
STUDENT_STEPS = StudentStepModel("student-steps", np.negative, lambda x: 1.0, start=0.0)

MORSE = DriftModel("morse", lambda x: np.exp(-2 * x) - np.exp(-x) - 0.3 * x, lambda x: 0.6, 0.0)
GENE_SWITCH = DriftModel(
    "gene-switch",
    lambda x: 0.3 + 1.6 * x**4 / (1 + x**4) - x,
    lambda x: 0.35 + 0.1 * np.tanh(x - 1),
    start=1.0,
)

# Held out: no estimator was developed or calibrated on these.
ALLEE = DriftModel(
    "allee", lambda x: 0.2 + x * (x - 1) * (1 - x / 3), lambda x: 0.5 + 0.2 * np.tanh(x - 1), 1.0
)
WASHBOARD = DriftModel("washboard", lambda x: 0.4 - np.sin(3 * x) - 0.3 * x, lambda x: 0.7, -1.0)
