"""Simulating how a fitted model would have been recorded, and comparing that with the data."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from driftvol.drift.check.model_check import ModelCheck
from driftvol.drift.check.segments import Segments
from driftvol.drift.check.statistics import PathSamples
from driftvol.drift.components.base import Component, sum_error_variances
from driftvol.drift.components.velocity import add_velocities
from driftvol.drift.support import BinnedSteps, Support
from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.arrays import Array

# Chosen during development.
REPLICATE_COUNT = 32
MAX_SUBSTEP_COUNT = 24  # bounds the time; it resolves steps of about five relaxation times
EXPOSURE_SUBSTEP_COUNT = 4
RANK_NODE_COUNT = 101


class Simulator(Protocol):
    """The true dynamics. States have shape (m, n), and durations broadcast to (m, 1)."""

    def count_substeps(self, duration: float) -> int:
        """Count the sub-steps that a step of `duration` needs."""

    def advance(
        self, states: Array, duration: Array | float, substep_count: int, rng: np.random.Generator
    ) -> Array:
        """Advance `states` in continuous time."""

    def advance_euler(self, states: Array, dt: Array | float, rng: np.random.Generator) -> Array:
        """Advance `states` by one Euler step."""

    def compute_step_moments(self, states: Array, dt: Array, is_euler: bool) -> tuple[Array, Array]:
        """Approximate the mean and variance (..., m, k) of each step of `states`."""


@dataclass(frozen=True)
class Recorder:
    """Simulates `segments` from their first states, with the `components` of a fit.

    `axes` are the n axes of the fit's basis.
    """

    simulator: Simulator
    components: tuple[Component, ...]
    is_euler: bool
    axes: tuple[SplineBasis, ...]
    segments: Segments

    def check_model(self, marginals: list[tuple[Support, BinnedSteps]]) -> tuple[ModelCheck, ...]:
        """Check each coordinate of the state, given its data's support and binned steps."""
        segments = self.segments
        simulated, observed = self._simulate_positions(np.random.default_rng(0))
        states = np.concatenate([segments.positions[None], simulated])
        observed = np.concatenate([segments.observed[None], observed])
        dt, times, k = segments.dt[..., None], segments.times, states.shape[-1]
        errors = 2 * sum_error_variances(self.components, states[..., :-1, :])
        if has_velocity := len(self.axes) > k:
            states, errors = add_velocities(states, dt), (3 * errors / dt**2)[..., 1:, :]
            dt, times, observed = (dt[:, 1:] + dt[:, :-1]) / 2, times[:, 1:], observed[..., 1:]
        means, variances = self.simulator.compute_step_moments(states, dt, self.is_euler)
        residuals = (np.diff(states[..., -k:], axis=-2) - means) / np.sqrt(variances + errors)
        checks = []
        for index, (axis, marginal) in enumerate(zip(self.axes, marginals, strict=True)):
            values, own_residuals = states[..., index], residuals[..., min(index, k - 1)]
            ranks = _compute_ranks((axis.wrap(values) - axis.low) / axis.width, observed[0])
            samples = PathSamples(values, ranks, own_residuals, observed, times)
            check = ModelCheck.from_samples(samples, dt[..., 0], *marginal)
            is_modelled = has_velocity and check.cause in ("inertia", "motion blur")
            checks.append(replace(check, cause="hidden variable") if is_modelled else check)
        return tuple(checks)

    def _simulate_positions(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Simulate positions (replicates, segments, m + 1, k), and mark the steps that are seen."""
        segments, (count, length, k) = self.segments, self.segments.positions.shape
        exposure = sum(component.averaging_time for component in self.components)
        states = self._draw_first_states(rng)
        states = self.simulator.advance(states, exposure / 3, 1, rng) if exposure else states
        recorded: Array = np.empty((length, len(states), k))
        recorded[0] = np.tile(segments.positions[:, 0], (REPLICATE_COUNT, 1))
        for step, dt in enumerate(np.tile(segments.dt, (REPLICATE_COUNT, 1)).T[..., None], 1):
            states = self._advance(states, np.maximum(dt - exposure, 0), rng)
            path = [states]
            for _ in range(EXPOSURE_SUBSTEP_COUNT if exposure else 0):
                path.append(
                    states := self._advance(
                        states, np.array(exposure / EXPOSURE_SUBSTEP_COUNT), rng
                    )
                )
            mean = np.trapezoid(path, dx=1 / EXPOSURE_SUBSTEP_COUNT, axis=0) if exposure else states
            recorded[step] = mean[:, :k]
        positions = recorded[1:].reshape(-1, k)
        is_visible = np.ones(len(positions), dtype=bool)
        for component in sorted(self.components, key=lambda component: component.stage):
            positions = component.record_positions(positions, rng)
            is_visible &= component.is_visible(positions)
        recorded[1:] = positions.reshape(length - 1, -1, k)
        recorded = recorded.reshape(length, REPLICATE_COUNT, count, k).transpose(1, 2, 0, 3)
        if np.all(is_visible):
            return recorded, np.tile(segments.observed, (REPLICATE_COUNT, 1, 1))
        # The simulated tracks end when they leave, whatever the lengths of the real ones.
        observed = np.logical_and.accumulate(np.reshape(is_visible, (length - 1, -1, count)))
        return recorded, observed.transpose(1, 2, 0)

    def _advance(self, states: Array, duration: Array, rng: np.random.Generator) -> Array:
        if self.is_euler:
            return self.simulator.advance_euler(states, duration, rng)
        count = min(self.simulator.count_substeps(duration.max()), MAX_SUBSTEP_COUNT)
        return self.simulator.advance(states, duration, count, rng)

    def _draw_first_states(self, rng: np.random.Generator) -> Array:
        """Draw true states given the recorded ones, under a normal model of the latter."""
        positions, dt, n = self.segments.positions, self.segments.dt[:, :1], len(self.axes)
        recorded = np.hstack([positions[:, 0], (positions[:, 1] - positions[:, 0]) / dt])[:, :n]
        variances = sum_error_variances(self.components, positions[:, 0])
        variances = np.hstack([variances, 2 * variances / dt**2])[:, :n]
        spreads = np.maximum(recorded.var(axis=0), variances.max(axis=0) + np.finfo(float).tiny)
        shrinkage = variances / spreads * [not axis.period for axis in self.axes]
        means = recorded - shrinkage * (recorded - recorded.mean(axis=0))
        size = REPLICATE_COUNT, *means.shape
        return rng.normal(means, np.sqrt(variances * (1 - shrinkage)), size).reshape(-1, n)


def _compute_ranks(fractions: Array, observed: Array) -> Array:
    """Evaluate the distribution function of sample 0 at `fractions` of the range of the states."""
    levels = np.linspace(0, 1, RANK_NODE_COUNT)
    quantiles = np.quantile(fractions[0, :, 1:][observed], levels)
    # Tied quantiles, as of counts, share their mean level.
    nodes, groups = np.unique(np.round(quantiles, 9), return_inverse=True)
    return np.interp(fractions, nodes, np.bincount(groups, levels) / np.bincount(groups))
