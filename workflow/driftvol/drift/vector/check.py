"""The scalar fit's model check, applied to each coordinate of a simulated field."""

from dataclasses import dataclass, replace

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.drift.check.model_check import ModelCheck
from driftvol.drift.check.replicates import (
    EXPOSURE_SUBSTEP_COUNT,
    MAX_SUBSTEP_COUNT,
    RANK_NODE_COUNT,
    REPLICATE_COUNT,
)
from driftvol.drift.check.segments import MAX_CHECKED_STEP_COUNT, Segments
from driftvol.drift.check.statistics import PathSamples
from driftvol.drift.support import Support
from driftvol.drift.transitions.schemes import SCHEMES, EulerScheme
from driftvol.drift.vector.increments import VectorIncrements
from driftvol.drift.vector.result import FieldResult
from driftvol.drift.vector.simulator import FieldSimulator
from driftvol.drift.vector.support import FieldSupport
from driftvol.numerics.arrays import Array


def check_field(
    result: FieldResult, data: VectorIncrements, support: FieldSupport
) -> tuple[ModelCheck, ...]:
    """Compare each coordinate of `data` with simulations of `result`."""
    # Segments of the steps' indices, so that all the coordinates have the same ones.
    numbers = np.arange(len(data), dtype=float)
    segments = Segments.from_increments(
        Increments(numbers, numbers + 1, data.dt, data.path, data.follows, None),
        MAX_CHECKED_STEP_COUNT,
    )
    indices = np.minimum(segments.states[:, :-1], segments.states[:, -1:] - 1).astype(np.intp)
    changes = (data.end[indices] - data.start[indices]) * segments.observed[:, :, None]
    observed = np.cumsum(np.hstack([data.start[indices[:, :1]], changes]), axis=1)
    recorder = _Recorder(FieldSimulator(result, result), data, indices, np.random.default_rng(0))
    states = np.concatenate([observed[None], recorder.record_replicates()])
    residuals = _compute_residuals(recorder.simulator, states, data, indices)
    mask = np.broadcast_to(segments.observed, residuals.shape[:-1])
    wrapped, levels = result.basis.wrap_states(states), np.linspace(0, 1, RANK_NODE_COUNT)
    starts, checks = support.wrap_states(data.start), []
    for index in range(data.dimension):
        quantiles = np.quantile(wrapped[0, :, 1:, index][segments.observed], levels)
        ranks = np.interp(wrapped[..., index], quantiles, levels)
        residual = residuals[..., min(index, residuals.shape[-1] - 1)]
        samples = PathSamples(states[..., index], ranks, residual, mask, segments.times)
        steps = data.get_coordinate(index)
        steps = replace(steps, start=starts[:, index], end=starts[:, index] + steps.change)
        marginal = Support.from_increments(steps, result.basis.axes[index])
        binned = marginal.bin_steps(steps.start, steps.change, steps.dt)
        check = ModelCheck.from_samples(samples, segments.dt, marginal, binned)
        if data.order == 2 and check.cause in ("inertia", "motion blur"):
            check = replace(check, cause="hidden variable")
        checks.append(check)
    return tuple(checks)


@dataclass(frozen=True)
class _Recorder:
    """Simulates how the steps `indices` (segments, n) of `data` would have been recorded."""

    simulator: FieldSimulator
    data: VectorIncrements
    indices: Array
    rng: np.random.Generator

    def record_replicates(self) -> Array:
        """Return states of shape (REPLICATE_COUNT, segments, n + 1, d)."""
        indices = np.tile(self.indices, (REPLICATE_COUNT, 1))
        record = self._record_states if self.data.order == 1 else self._record_positions
        recorded = np.stack(record(self.data.start[indices[:, 0]], indices.T), axis=1)
        return recorded.reshape(REPLICATE_COUNT, -1, *recorded.shape[1:])

    def _record_states(self, first: Array, indices: Array) -> list[Array]:
        result, recorded = self.simulator.reference, [first]
        # The true states given the recorded ones, under a Gaussian model of the latter.
        variance = result.diffusion.compute_noise_variance(first)
        spread = np.maximum(first.var(axis=0), variance + np.finfo(float).tiny)
        shrinkage = variance / spread * (result.basis.periods == 0)
        states = first - shrinkage * (first - first.mean(axis=0))
        states += np.sqrt(variance * (1 - shrinkage)) * self.rng.standard_normal(states.shape)
        states += self.simulator.draw_shocks(states, result.exposure / 3, self.rng)
        for dt in self.data.dt[indices, None]:
            mean = states = self._advance(states, np.maximum(dt - result.exposure, 0))
            if result.exposure:
                path = [states]
                for _ in range(EXPOSURE_SUBSTEP_COUNT):
                    duration = result.exposure / EXPOSURE_SUBSTEP_COUNT
                    path.append(states := self.simulator.advance(states, duration, 1, self.rng))
                mean = np.trapezoid(path, dx=1 / EXPOSURE_SUBSTEP_COUNT, axis=0)
            recorded.append(self._add_noise(mean))
        return recorded

    def _record_positions(self, first: Array, indices: Array) -> list[Array]:
        assert self.data.start_interval is not None
        intervals, recorded = self.data.start_interval[indices, None], [first]
        # The state at the end of the first interval, given the means over it.
        states = first + self.simulator.compute_flow(first) * intervals[0] / 2
        states[:, 1] += self.simulator.draw_shocks(first, intervals[0] / 3, self.rng)[:, 1]
        position = self._add_noise(states)
        for dt in 2 * self.data.dt[indices, None] - intervals:
            states = self._advance(states, dt)
            previous, position = position, self._add_noise(states)
            recorded.append(np.hstack([(previous + position) / 2, (position - previous) / dt]))
        return recorded

    def _advance(self, states: Array, dt: Array) -> Array:
        if self.simulator.reference.scheme == EulerScheme.name:
            return self.simulator.advance_euler(states, dt, self.rng)
        count = min(self.simulator.count_substeps(dt.max()), MAX_SUBSTEP_COUNT)
        return self.simulator.advance(states, dt, count, self.rng)

    def _add_noise(self, states: Array) -> Array:
        """Return the observed coordinates of `states`, with measurement noise."""
        variance = self.simulator.reference.diffusion.compute_noise_variance(states)
        return self.rng.normal(states[:, : variance.shape[1]], np.sqrt(variance))


def _compute_residuals(
    simulator: FieldSimulator, states: Array, data: VectorIncrements, indices: Array
) -> Array:
    """Standardise the steps of `states` (samples, segments, n + 1, d), giving (..., n, k)."""
    result, points = simulator.reference, states.reshape(-1, data.dimension)
    drift = simulator.compute_flow(points).reshape(states.shape)[..., data.fitted]
    mean = SCHEMES[result.scheme].average_endpoints(drift[:, :, :-1], lambda: drift[:, :, 1:])
    variance = np.diagonal(result.diffusion(points), axis1=1, axis2=2).reshape(drift.shape)
    diffusive, measured = (factors[0, indices, None] for factors in data.error_covariances)
    noise = result.diffusion.compute_noise_variance(points).reshape(drift.shape)
    variance = variance[:, :, :-1] * diffusive + noise[:, :, :-1] * measured
    changes = np.diff(states[..., data.fitted], axis=2)
    return (changes - mean * data.dt[indices, None]) / np.sqrt(variance)
