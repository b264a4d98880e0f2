"""Scalar diffusions with unequal paths, jumps, a hidden force or a cycle."""

from dataclasses import dataclass

import numpy as np

from driftvol.models.diffusion import DriftModel
from driftvol.numerics.arrays import Array

BURN_IN_TIME = 4.0  # in relaxation times of these models, so that the paths start in equilibrium


@dataclass(frozen=True)
class ExtendedModel(DriftModel):
    """A `DriftModel` with further parts, each absent at its default.

    Attributes
    ----------
    mobility_spread : float
        The standard deviation of log s between paths.
    force, force_time : float
        The standard deviation and the time constant of an Ornstein-Uhlenbeck force.
    jump_rate, jump_mean, jump_deviation : float
    season_amplitude, season : float
        Of a sine in time that is added to the drift.
    """

    start: float = 0.0
    mobility_spread: float = 0.0
    force: float = 0.0
    force_time: float = 0.3
    jump_rate: float = 0.0
    jump_mean: float = 0.0
    jump_deviation: float = 0.0
    season_amplitude: float = 0.0
    season: float = 2.0

    def simulate(
        self, rng: np.random.Generator, paths: int, steps: int, dt: float, substeps: int = 1
    ) -> Array:
        """Simulate as `DriftModel` does, after a time of BURN_IN_TIME."""
        h, first = dt / substeps, -int(BURN_IN_TIME / dt) * substeps
        states, x = np.empty((paths, steps + 1)), np.full(paths, self.start)
        force, scales = (
            rng.normal(0, self.force, paths),
            rng.lognormal(0, self.mobility_spread, paths),
        )
        decay = np.exp(-h / self.force_time)
        for index in range(first, steps * substeps + 1):
            if index >= 0 and index % substeps == 0:
                states[:, index // substeps] = x
            cycle = self.season_amplitude * np.sin(2 * np.pi * (index + 0.5) * h / self.season)
            x = rng.normal(
                x + (self.drift(x) + force + cycle) * h, scales * self.diffusion(x) * h**0.5
            )
            if self.force:
                force = rng.normal(decay * force, self.force * np.sqrt(1 - decay**2))
            if self.jump_rate:
                sizes = rng.normal(self.jump_mean, self.jump_deviation, paths)
                x += sizes * (rng.random(paths) < self.jump_rate * h)
        return states


def _compute_well_drift(x: Array) -> Array:
    return x - x * x * x


STATIONARY = ExtendedModel("stationary", np.negative, lambda x: 1.0)
MOBILE = ExtendedModel("mobile", np.negative, lambda x: 1.0, mobility_spread=0.4)
PULSES = ExtendedModel("pulses", np.negative, lambda x: 0.5, jump_rate=0.1, jump_mean=2.0)
JUMPING_WELL = ExtendedModel(
    "jumping-well", _compute_well_drift, lambda x: 0.5, jump_rate=0.2, jump_deviation=1.0
)
FORCED = ExtendedModel("forced", np.negative, lambda x: 0.5, force=1.0)
FORCED_WELL = ExtendedModel("forced-well", _compute_well_drift, lambda x: 0.3, force=0.8)
SEASONAL = ExtendedModel("seasonal", _compute_well_drift, lambda x: 0.7, season_amplitude=0.8)
