"""Simulating a fitted diffusion together with its components and covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from driftvol.drift.components.base import Component, Particles
from driftvol.drift.results.fitted_model import FittedModel
from driftvol.drift.terms.effects import compute_drift_effects
from driftvol.numerics.arrays import Array
from driftvol.progress import track_items


class Simulator(Protocol):
    """The diffusion alone. States have shape (m, d), and durations broadcast to (m, 1).

    `scales` multiply s, and broadcast to (m, k).
    """

    def count_substeps(self, duration: float) -> int:
        """Count the sub-steps that a step of `duration` needs."""

    def advance(
        self,
        states: Array,
        duration: Array | float,
        substep_count: int,
        rng: np.random.Generator,
        scales: Array | float = 1.0,
    ) -> Array:
        """Advance `states` in continuous time."""

    def advance_euler(
        self,
        states: Array,
        dt: Array | float,
        rng: np.random.Generator,
        scales: Array | float = 1.0,
    ) -> Array:
        """Advance `states` by one Euler step."""

    def compute_roots(self, states: Array) -> Array:
        """Compute the Cholesky roots (m, k, k) of s s'."""

    def compute_step_moments(self, states: Array, dt: Array, is_euler: bool) -> tuple[Array, Array]:
        """Approximate the mean and variance (..., m, k) of each step of `states`."""


@dataclass(frozen=True)
class Process:
    """The diffusion of `simulator`, and the rest of `model`, which a fit of version 0.2.0 lacks.

    The two alternate within each sub-step, in Strang's splitting.
    """

    simulator: Simulator
    model: FittedModel | None
    is_euler: bool = False

    @cached_property
    def components(self) -> list[Component]:
        """Those of `model`, in the order in which they act on a position."""
        return sorted(self.model.components if self.model else (), key=lambda item: item.stage)

    @cached_property
    def max_substep(self) -> float:
        """The longest sub-step that the components allow."""
        return min((component.max_substep for component in self.components), default=np.inf)

    def count_substeps(self, duration: float) -> int:
        """Count the sub-steps that a step of `duration` needs."""
        return max(self.simulator.count_substeps(duration), int(duration / self.max_substep) + 1)

    def advance(
        self,
        particles: Particles,
        duration: Array,
        substep_count: int,
        rng: np.random.Generator,
        effects: Array | None = None,
    ) -> None:
        """Advance `particles` by `duration`, under the filter's `effects` (m, k, d + 2)."""
        simulator, effects = self.simulator, effects if self.model and self.model.effects else None
        scales = np.exp((particles.log_scales + (0 if effects is None else effects[..., -1])) / 2)
        if self.is_euler:
            change = self._compute_added_drifts(particles, effects) * duration
            particles.states = simulator.advance_euler(particles.states, duration, rng, scales)
            particles.states[:, -scales.shape[1] :] += change
            self._evolve(particles, duration, rng)
        elif effects is None and np.isinf(self.max_substep):
            particles.states = simulator.advance(
                particles.states, duration, substep_count, rng, scales
            )
        else:
            dt, driven = duration / substep_count, slice(-scales.shape[1], None)
            for _ in range(substep_count):
                self._evolve(particles, dt / 2, rng)
                particles.states[:, driven] += (
                    self._compute_added_drifts(particles, effects) * dt / 2
                )
                particles.states = simulator.advance(particles.states, dt, 1, rng, scales)
                particles.states[:, driven] += (
                    self._compute_added_drifts(particles, effects) * dt / 2
                )
                self._evolve(particles, dt / 2, rng)

    def record_positions(self, positions: Array, rng: np.random.Generator) -> Array:
        """Simulate the errors with which the true `positions` (m, k) are recorded."""
        for component in self.components:
            positions = component.record_positions(positions, rng)
        return positions

    def simulate_paths(
        self, particles: Particles, times: Array, substep_counts: Array, rng: np.random.Generator
    ) -> Array:
        """Simulate m `particles` from time zero to the increasing `times`, giving (m, times, d)."""
        for component in self.components:
            component.start(particles, rng)
        paths, durations = (
            np.empty((len(times), *particles.states.shape)),
            np.diff(times, prepend=0),
        )
        for index in track_items(range(len(times)), "Simulating"):
            if count := substep_counts[index]:
                self.advance(particles, durations[index], count, rng)
            paths[index] = particles.states
        return np.ascontiguousarray(paths.swapaxes(0, 1))

    def _evolve(self, particles: Particles, duration: Array, rng: np.random.Generator) -> None:
        for component in self.components:
            component.evolve(particles, duration, self.simulator.compute_roots, rng)

    def _compute_added_drifts(self, particles: Particles, effects: Array | None) -> Array:
        if effects is None or self.model is None:
            return particles.forces
        units = self.model.units
        changes = compute_drift_effects(
            effects, units.convert_positions(particles.states[:, : len(self.model.basis.axes)])
        )
        return particles.forces + changes * units.get_rates(changes.shape[1])
