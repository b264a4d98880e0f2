"""Simulating a fitted diffusion."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import exprel

from driftvol.drift.results.curve import RegionResult
from driftvol.numerics.arrays import CHUNK_SIZE, Array, iter_chunks
lazy from driftvol.drift.components.boundary import reflect_states
lazy from driftvol.drift.dynamics import compiled

# The largest product of a sub-step and the rate of the dynamics. At this value the scheme's error
# in the stationary variance of an Ornstein-Uhlenbeck process is 1%, a quarter of its square.
MAX_RATE_PER_SUBSTEP = 0.2
TABLE_NODES_PER_KNOT = 3
EXTRAPOLATION_WIDTH = 1e4  # in ranges of the data: how far the drift continues as a line


@dataclass(frozen=True)
class DiffusionSimulator:
    """Steps of dX = b(X) dt + s(X) dW, with b and s interpolated linearly in a table.

    Attributes
    ----------
    x : ndarray, shape (m,)
        Increasing states. Beyond them b and s are constant, or periodic.
    drift, diffusion : ndarray, shape (m,)
    rate : float
        The typical rate of the dynamics, which sets the sub-step.
    period : float or None
        If given, `x` spans one period. Simulated angles are not wrapped.
    walls : ndarray of shape (2, 1), or None
    """

    x: Array
    drift: Array
    diffusion: Array
    rate: float
    period: float | None = None
    walls: Array | None = None

    @classmethod
    def from_region(cls, region: RegionResult) -> Self:
        """Tabulate the fitted curves. Beyond the data, b continues as a line and s is constant."""
        basis, drift = region.drift.basis, region.drift
        x = basis.to_states(np.linspace(0, basis.size - 3, TABLE_NODES_PER_KNOT * basis.size))
        diffusion = np.exp(region.log_diffusion(x))
        rates = np.gradient(drift(x), x) ** 2 + np.gradient(diffusion, x) ** 4
        if region.walls is not None:  # the rate of relaxation against a wall
            rates += (drift(x) / diffusion) ** 4
        rate = float(np.sqrt(np.interp(region.summary_states, x, rates).mean()))
        if not basis.period:
            margin = EXTRAPOLATION_WIDTH * basis.width
            x = np.concatenate([[basis.low - margin], x, [basis.high + margin]])
            diffusion = np.pad(diffusion, 1, mode="edge")
        return cls(x, drift(x), diffusion, rate, basis.period, region.walls)

    def evaluate(self, states: Array) -> tuple[Array, Array]:
        """Evaluate b and s at `states`."""
        flat, period = states.flatten(), self.period or 0.0
        drift, diffusion = (
            compiled.evaluate_table(flat, self.x, curve, period).reshape(states.shape)
            for curve in (self.drift, self.diffusion)
        )
        return drift, diffusion

    def count_substeps(self, duration: float) -> int:
        """Count the sub-steps that a step of `duration` needs."""
        return int(duration * self.rate / MAX_RATE_PER_SUBSTEP) + 1

    def compute_roots(self, states: Array) -> Array:
        """Evaluate s at `states` (m, 1), giving shape (m, 1, 1)."""
        return self.evaluate(states)[1][..., None]

    def advance_euler(
        self,
        states: Array,
        dt: Array | float,
        rng: np.random.Generator,
        scales: Array | float = 1.0,
    ) -> Array:
        """Advance `states` by one Euler step of `dt`."""
        drift, diffusion = self.evaluate(states)
        states = (
            states
            + drift * dt
            + scales * diffusion * np.sqrt(dt) * rng.standard_normal(states.shape)
        )
        return states if self.walls is None else reflect_states(states, self.walls)

    def advance(
        self,
        states: Array,
        duration: Array | float,
        substep_count: int,
        rng: np.random.Generator,
        scales: Array | float = 1.0,
    ) -> Array:
        """Advance `states` by `duration`, with Platen's explicit scheme of weak order two."""
        flat = states.flatten()
        dt, scales = (np.full(states.shape, x).ravel() for x in (duration / substep_count, scales))
        curves = self.x, self.drift, self.diffusion, self.period or 0.0
        size = max(CHUNK_SIZE // len(flat), 1) if self.walls is None else 1
        for steps in iter_chunks(substep_count, size):
            shocks = rng.standard_normal((steps.stop - steps.start, len(flat)))
            compiled.advance_states(flat, dt, scales, shocks, *curves)
            flat = flat if self.walls is None else reflect_states(flat, self.walls)
        return flat.reshape(states.shape)

    def compute_step_moments(self, states: Array, dt: Array, is_euler: bool) -> tuple[Array, Array]:
        """Approximate the steps of `states` (..., m + 1, 1), as if the drift were linear."""
        starts, decay = states[..., :-1, :], self.rate * dt * (not is_euler)
        drift, diffusion = self.evaluate(starts)
        mean = drift * dt * exprel(-decay)
        midpoint_diffusion = self.evaluate(starts + mean / 2)[1]
        return mean, (diffusion**2 + 3 * midpoint_diffusion**2) / 4 * dt * exprel(-2 * decay)
