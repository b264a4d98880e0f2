"""Velocity: a hidden second coordinate, whose drift is the acceleration of the observed one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS
from driftvol.drift.components.base import Component
from driftvol.drift.steps import Steps
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

MIN_RELATIVE_ACCELERATION = 1e-10  # of the largest velocity, per step; a numerical guard


@dataclass(frozen=True)
class Velocity(Component):
    """The state is (position, velocity). The filter and the simulators see that from its size."""

    name = "velocity"

    def describe(self) -> dict[str, Any]:
        return {}


def add_velocities(positions: Array, dt: Array) -> Array:
    """Compute the mean position and velocity (..., m, 2) between `positions` (..., m + 1, 1)."""
    start, end = positions[..., :-1, :], positions[..., 1:, :]
    return np.concatenate([(start + end) / 2, (end - start) / dt], axis=-1)


def to_phase_space(steps: Steps) -> Steps:
    """Convert steps of a scalar position to those of its mean and velocity between observations.

    Raises
    ------
    InputError
        If the position has too few consecutive values, or no acceleration.
    """
    states = add_velocities(np.stack([steps.start, steps.end], axis=1), steps.dt[:, None, None])[
        :, 0
    ]
    dt = (steps.dt[:-1] + steps.dt[1:]) / 2
    phase = Steps(states[:-1], states[1:], dt, steps.path[1:], steps.follows[:-1])
    phase = phase.select(steps.follows[1:])
    if (run_count := np.count_nonzero(phase.follows)) < MIN_INCREMENTS:
        raise InputError(
            f"too few points: order=2 needs {MIN_INCREMENTS} runs of four consecutive "
            f"positions, and there are {run_count}"
        )
    if np.abs(phase.change[:, 1]).max() <= MIN_RELATIVE_ACCELERATION * np.abs(states[:, 1]).max():
        raise InputError("the velocity is constant along every path: there is no acceleration")
    phase.require_independent_coordinates()
    return phase
