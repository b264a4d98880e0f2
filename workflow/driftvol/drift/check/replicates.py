"""Simulating how a fitted model would have been recorded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel

from driftvol.drift.check.segments import Segments
from driftvol.drift.check.statistics import PathSamples
from driftvol.drift.dynamics.simulator import DiffusionSimulator
from driftvol.drift.gp.result import RegionResult
from driftvol.drift.transitions.schemes import EulerScheme
from driftvol.numerics.arrays import Array

# Chosen during development.
REPLICATE_COUNT = 32
MAX_SUBSTEP_COUNT = 24  # bounds the time; it resolves steps of about five relaxation times
EXPOSURE_SUBSTEP_COUNT = 4
RANK_NODE_COUNT = 101


@dataclass(frozen=True)
class ReplicateSimulator:
    """Simulates `segments` from their first states, with the noise, blur and exits of a fit."""

    region: RegionResult
    exposure: float
    segments: Segments

    def build_samples(self) -> PathSamples:
        """Build the data's sample and REPLICATE_COUNT simulated ones."""
        segments, basis = self.segments, self.region.drift.basis
        simulated = self._simulate_states(np.random.default_rng(0))
        observed = np.broadcast_to(segments.observed, simulated[..., 1:].shape)
        if (limits := self.region.field_of_view) is not None:
            # The simulated tracks end when they leave, whatever the lengths of the real ones.
            inside = (simulated[..., 1:] >= limits[0]) & (simulated[..., 1:] <= limits[1])
            observed = np.logical_and.accumulate(inside, axis=2)
        states = np.concatenate([segments.states[None], simulated])
        levels = np.linspace(0, 1, RANK_NODE_COUNT)
        quantiles = np.quantile(basis.wrap(segments.states[:, 1:][segments.observed]), levels)
        # Tied quantiles, as of counts, share their mean level.
        nodes, groups = np.unique(
            np.round((quantiles - basis.low) / basis.width, 9), return_inverse=True
        )
        levels = np.bincount(groups, levels) / np.bincount(groups)
        return PathSamples(
            states,
            np.interp((basis.wrap(states) - basis.low) / basis.width, nodes, levels),
            self._compute_residuals(states),
            np.concatenate([segments.observed[None], observed]),
            segments.times,
        )

    @cached_property
    def _simulator(self) -> DiffusionSimulator:
        return DiffusionSimulator.from_region(self.region)

    def _simulate_states(self, rng: np.random.Generator) -> Array:
        segments, simulator = self.segments, self._simulator
        recorded = np.empty((segments.states.shape[1], REPLICATE_COUNT, len(segments.states)))
        recorded[0] = segments.states[:, 0]
        states = self._draw_initial_states(recorded[0], rng)
        for step, dt in enumerate(segments.dt.T, 1):
            if self.region.transition == EulerScheme.rule:
                recorded[step] = states = simulator.advance_euler(states, dt, rng)
                continue
            count = min(simulator.count_substeps(dt.max()), MAX_SUBSTEP_COUNT)
            states = simulator.advance(states, np.maximum(dt - self.exposure, 0), count, rng)
            recorded[step] = states
            if self.exposure:
                recorded[step] = 0
                for _ in range(EXPOSURE_SUBSTEP_COUNT):
                    previous = states
                    states = simulator.advance(
                        states, self.exposure / EXPOSURE_SUBSTEP_COUNT, 1, rng
                    )
                    recorded[step] += (previous + states) / (2 * EXPOSURE_SUBSTEP_COUNT)
        if self.region.noise_variance is not None:
            deviations = self.region.compute_noise_deviation(recorded[1:])
            recorded[1:] += deviations * rng.standard_normal(deviations.shape)
        return recorded.transpose(1, 2, 0)

    def _draw_initial_states(self, recorded: Array, rng: np.random.Generator) -> Array:
        """Draw true states given `recorded` ones, under a Gaussian model of the latter."""
        variance = self.region.compute_noise_deviation(recorded) ** 2
        if variance.any() and not self._simulator.period:
            shrinkage = variance / np.maximum(recorded.var(), variance.max())
            recorded = recorded - shrinkage * (recorded - recorded.mean())
            variance = variance * (1 - shrinkage)
        variance = variance + self._simulator.evaluate(recorded)[1] ** 2 * self.exposure / 3
        return recorded + np.sqrt(variance) * rng.standard_normal(recorded.shape)

    def _compute_residuals(self, states: Array) -> Array:
        """Standardise the steps as if the drift were linear. The simulations share the error."""
        starts, dt, simulator = states[..., :-1], self.segments.dt, self._simulator
        decay = simulator.rate * dt * (self.region.transition != EulerScheme.rule)
        drift, diffusion = simulator.evaluate(starts)
        mean = drift * dt * exprel(-decay)
        midpoint_diffusion = simulator.evaluate(starts + mean / 2)[1]
        variance = (diffusion**2 + 3 * midpoint_diffusion**2) / 4 * dt * exprel(-2 * decay)
        variance += 2 * self.region.compute_noise_deviation(starts) ** 2
        return (np.diff(states) - mean) / np.sqrt(variance)
