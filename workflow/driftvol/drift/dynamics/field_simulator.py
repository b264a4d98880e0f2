"""Simulating a fitted drift field."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from driftvol.drift.dynamics.simulator import MAX_RATE_PER_SUBSTEP
from driftvol.drift.results.field import FieldResult, complete_flow
from driftvol.numerics.arrays import Array
lazy from driftvol.drift.components.boundary import reflect_states

EXTRAPOLATION_MARGIN = 1.0  # in ranges of the data: beyond it the drift is constant; a convention
# Over the scalar simulator's sub-step, since Heun's error accumulates along an orbit. Chosen
# during development.
SUBSTEP_REFINEMENT = 1.5
MIN_SUBSTEPS_PER_STEP = 0.1  # of the data: resolves the diffusion where the drift is nearly flat


@dataclass(frozen=True)
class FieldSimulator:
    """Steps of dX = b(X) dt + s(X) dW, with b from `drift` and s from `reference`."""

    drift: Callable[[Array], Array]
    reference: FieldResult

    def count_substeps(self, duration: float) -> int:
        """Count the sub-steps that a step of `duration` needs."""
        reference = self.reference
        rate = SUBSTEP_REFINEMENT * reference.relaxation_rate / MAX_RATE_PER_SUBSTEP
        min_count = MIN_SUBSTEPS_PER_STEP if reference.walls is None else 1
        return int(duration * max(rate, min_count / reference.median_step)) + 1

    def compute_flow(self, states: Array) -> Array:
        """Compute the rate of change (m, d) of all the coordinates at `states` (m, d)."""
        reference, d = self.reference, len(self.reference.basis.axes)
        drift = self.drift(reference.basis.clip_states(states[:, :d], EXTRAPOLATION_MARGIN))
        if states.shape[1] > d:
            drift = drift - reference.frictions * states[:, d:]
        return complete_flow(drift, states)

    def compute_roots(self, states: Array) -> Array:
        """Compute the Cholesky roots (m, k, k) of s s' at `states` (m, d)."""
        return np.linalg.cholesky(
            self.reference.diffusion(states[:, : len(self.reference.basis.axes)])
        )

    def draw_shocks(
        self, states: Array, dt: Array | float, rng: np.random.Generator, scales: Array | float
    ) -> Array:
        """Draw the noise (m, d) of an Euler step of `dt`, a number or of shape (m, 1)."""
        roots = self.compute_roots(states) * np.expand_dims(scales, -1)
        normal = rng.standard_normal((len(states), states.shape[1]))
        k = roots.shape[1]
        shocks = np.matvec(roots, normal[:, :k]) * np.sqrt(dt)
        if states.shape[1] == k:
            return shocks
        # The integral of the noise, beyond the part that the trapezoid rule gives.
        return np.hstack([np.matvec(roots, normal[:, k:]) * np.sqrt(dt**3 / 12), shocks])

    def advance_euler(
        self,
        states: Array,
        dt: Array | float,
        rng: np.random.Generator,
        scales: Array | float = 1.0,
    ) -> Array:
        """Advance `states` (m, d) by one Euler step of `dt`."""
        flow = self.compute_flow(states)
        return self._reflect(states + flow * dt + self.draw_shocks(states, dt, rng, scales))

    def advance(
        self,
        states: Array,
        duration: Array | float,
        substep_count: int,
        rng: np.random.Generator,
        scales: Array | float = 1.0,
    ) -> Array:
        """Advance `states` by `duration`, by Heun's scheme with s at the start of each sub-step."""
        dt = duration / substep_count
        for _ in range(substep_count):
            flow = self.compute_flow(states)
            predicted = states + flow * dt + self.draw_shocks(states, dt, rng, scales)
            states = self._reflect(predicted + (self.compute_flow(predicted) - flow) * (dt / 2))
        return states

    def compute_step_moments(self, states: Array, dt: Array, is_euler: bool) -> tuple[Array, Array]:
        """Approximate the steps of `states` (..., m + 1, d), by the trapezoid rule or Euler's."""
        if self.reference.frictions is not None:  # the velocity is hidden, so any scale serves
            return np.zeros(1), np.mean(np.diff(states[0], axis=-2) ** 2 / dt, axis=(0, 1)) * dt
        points, order = states.reshape(-1, states.shape[-1]), self.reference.order
        drift = self.compute_flow(points).reshape(states.shape)[..., order - 1 :]
        variance = np.diagonal(self.reference.diffusion(points), 0, 1, 2).reshape(drift.shape)
        mean = drift[..., :-1, :] if is_euler else (drift[..., :-1, :] + drift[..., 1:, :]) / 2
        # A velocity is a mean over a step, which leaves 2 / 3 of the variance of its change.
        return mean * dt, variance[..., :-1, :] * dt * (1 if order == 1 else 2 / 3)

    def _reflect(self, states: Array) -> Array:
        walls = self.reference.walls
        return states if walls is None else reflect_states(states, walls)
