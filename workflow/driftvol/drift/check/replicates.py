"""Simulating how a fitted model would have been recorded, and comparing that with the data."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from driftvol.drift.check.model_check import ModelCheck
from driftvol.drift.check.segments import Segments
from driftvol.drift.check.statistics import PathSamples
from driftvol.drift.components.base import Particles, sum_error_variances
from driftvol.drift.components.velocity import add_velocities
from driftvol.drift.dynamics.process import Process
from driftvol.drift.support import BinnedSteps, Support
from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.arrays import Array

# Chosen during development.
REPLICATE_COUNT = 32
MAX_SUBSTEP_COUNT = 24  # bounds the time; it resolves steps of about five relaxation times
EXPOSURE_SUBSTEP_COUNT = 4
RANK_NODE_COUNT = 101
NORMAL_QUANTILE_LEVEL = 0.68  # at which |N(0, 1)| is 1


@dataclass(frozen=True)
class Recorder:
    """Simulates `segments` from their first states.

    Attributes
    ----------
    process : Process
    axes : tuple of SplineBasis
        The d axes of the fit's basis.
    segments : Segments
    effects : ndarray, shape (segments, m, k, d + 2)
        Of the covariates, as in the filter.
    individuals : Particles or None
        REPLICATE_COUNT times each segment's start, if the model has more than the state to draw.
    """

    process: Process
    axes: tuple[SplineBasis, ...]
    segments: Segments
    effects: Array
    individuals: Particles | None

    def check_model(self, marginals: list[tuple[Support, BinnedSteps]]) -> tuple[ModelCheck, ...]:
        """Check each coordinate of the state, given its data's support and binned steps."""
        segments = self.segments
        simulated, observed = self._simulate_positions(np.random.default_rng(0))
        states = np.concatenate([segments.positions[None], simulated])
        observed = np.concatenate([segments.observed[None], observed])
        dt, times, k = segments.dt[..., None], segments.times, states.shape[-1]
        errors = 2 * sum_error_variances(self.process.components, states[..., :-1, :])
        if len(self.axes) > k:
            states, errors = add_velocities(states, dt), (3 * errors / dt**2)[..., 1:, :]
            dt, times, observed = (dt[:, 1:] + dt[:, :-1]) / 2, times[:, 1:], observed[..., 1:]
        means, variances = self.process.simulator.compute_step_moments(
            states, dt, self.process.is_euler
        )
        residuals = (np.diff(states[..., -k:], axis=-2) - means) / np.sqrt(variances + errors)
        # Hidden variables and covariates can make the steps much larger than s does.
        residuals /= np.maximum(
            np.quantile(np.abs(residuals[1]), NORMAL_QUANTILE_LEVEL, axis=(0, 1)), 1
        )
        checks = []
        for index, (axis, marginal) in enumerate(zip(self.axes, marginals, strict=True)):
            values, own_residuals = states[..., index], residuals[..., min(index, k - 1)]
            ranks = _compute_ranks((axis.wrap(values) - axis.low) / axis.width, observed[0])
            samples = PathSamples(values, ranks, own_residuals, observed, times)
            check = ModelCheck.from_samples(samples, dt[..., 0], *marginal)
            checks.append(replace(check, cause=self._revise_cause(check)))
        return tuple(checks)

    def _revise_cause(self, check: ModelCheck) -> str | None:
        """Allow for a velocity in the model, or for a force that fails to stand in for one."""
        names = {component.name for component in self.process.components}
        if "velocity" in names:
            return "hidden variable" if check.cause in ("inertia", "motion blur") else check.cause
        has_memory = "autocorrelation" in check.failed_tests and check.cause != "cycle"
        return "inertia" if has_memory and "forcing" in names else check.cause

    def _simulate_positions(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Simulate positions (replicates, segments, m + 1, k), and mark the steps that are seen."""
        segments, (count, length, k) = self.segments, self.segments.positions.shape
        process, effects = self.process, self.effects
        exposure = sum(component.averaging_time for component in process.components)
        particles = deepcopy(self.individuals) or Particles.from_states(
            self._draw_first_states(rng), k
        )
        for index, axis in enumerate(self.axes):  # an angle starts on the turn of its segment
            if axis.period:
                distances = (
                    np.tile(segments.positions[:, 0, index], REPLICATE_COUNT)
                    - particles.states[:, index]
                )
                particles.states[:, index] += axis.period * np.rint(distances / axis.period)
        if exposure:
            replace(process, is_euler=False).advance(particles, np.array(exposure / 3), 1, rng)

        def advance_positions(duration: Array, step: int) -> Array:
            count = min(process.count_substeps(duration.max()), MAX_SUBSTEP_COUNT)
            process.advance(
                particles,
                duration,
                count,
                rng,
                np.tile(effects[:, step - 1], (REPLICATE_COUNT, 1, 1)),
            )
            return particles.states[:, :k] + particles.offsets

        recorded: Array = np.empty((length, REPLICATE_COUNT * count, k))
        recorded[0] = np.tile(segments.positions[:, 0], (REPLICATE_COUNT, 1))
        for step, dt in enumerate(np.tile(segments.dt, (REPLICATE_COUNT, 1)).T[..., None], 1):
            recorded[step] = first = advance_positions(np.maximum(dt - exposure, 0), step)
            if exposure:
                part = np.array(exposure / EXPOSURE_SUBSTEP_COUNT)
                path = [
                    first,
                    *(advance_positions(part, step) for _ in range(EXPOSURE_SUBSTEP_COUNT)),
                ]
                recorded[step] = np.trapezoid(path, dx=1 / EXPOSURE_SUBSTEP_COUNT, axis=0)
        positions = process.record_positions(recorded[1:].reshape(-1, k), rng)
        is_visible = np.ones(len(positions), dtype=bool)
        for component in process.components:
            is_visible &= component.is_visible(positions)
        recorded[1:] = positions.reshape(length - 1, -1, k)
        recorded = recorded.reshape(length, REPLICATE_COUNT, count, k).transpose(1, 2, 0, 3)
        if np.all(is_visible):
            return recorded, np.tile(segments.observed, (REPLICATE_COUNT, 1, 1))
        # The simulated tracks end when they leave, whatever the lengths of the real ones.
        observed = np.logical_and.accumulate(np.reshape(is_visible, (length - 1, -1, count)))
        return recorded, observed.transpose(1, 2, 0)

    def _draw_first_states(self, rng: np.random.Generator) -> Array:
        """Draw true states given the recorded ones, under a normal model of the latter."""
        positions, dt, n = self.segments.positions, self.segments.dt[:, :1], len(self.axes)
        recorded = np.hstack([positions[:, 0], (positions[:, 1] - positions[:, 0]) / dt])[:, :n]
        variances = sum_error_variances(self.process.components, positions[:, 0])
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
