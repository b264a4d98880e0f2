"""Forecasts over several steps, by simulating from the filter's law at the end of each path."""

from dataclasses import replace

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.components.base import sum_error_variances
from driftvol.drift.dynamics.process import Process
from driftvol.drift.forecasts.filtering import PathFilter
from driftvol.numerics.arrays import CHUNK_SIZE, Array, iter_chunks

SAMPLE_COUNT = 2000  # the tail probability of a 90% interval has a standard error of 0.7%
MIN_VARIANCE_FRACTION = 0.25  # that an exposure leaves; a whole step's leaves 0.62 of the first


def extend_paths(dataset: Trajectories, horizon: int, step: float) -> tuple[Trajectories, Array]:
    """Append `horizon` missing rows to each path, `step` apart. Covariates keep their last values.

    Also return each row's number of steps beyond its path's data.
    """
    counts = np.where(np.diff(dataset.path, append=-1), 1 + horizon, 1)
    sources = np.repeat(np.arange(len(counts)), counts)
    ahead, path = (
        np.arange(len(sources)) - np.repeat(np.cumsum(counts) - counts, counts),
        dataset.path[sources],
    )
    steps = np.append(np.broadcast_to(dataset.steps, len(counts) - 1), np.nan)[sources[:-1]]
    return replace(
        dataset,
        states=np.where(ahead[:, None] > 0, np.nan, dataset.states[sources]),
        path=path,
        steps=np.where(ahead[1:] > 0, step, steps),
        covariates={name: values[sources] for name, values in dataset.covariates.items()},
    ), ahead


def simulate_futures(
    paths: PathFilter, process: Process, ahead: Array, level: float, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """Forecast the rows that `extend_paths` counts as `ahead`. Return them, and columns (j, k)."""
    model, k = paths.model, paths.model.observed_count
    ends = paths.last_indices[ahead[paths.rows[paths.last_indices]] > 0]
    indices = ends[:, None] + np.arange(-ahead.max(), 0)  # of the steps that end at those rows
    errors = paths.compute_error_covariances(
        lambda run: run.predicted_means[indices.ravel()], paths.log_scales
    )
    deviations = (
        np.sqrt(np.diagonal(errors, 0, 1, 2)).reshape(*indices.shape, k) * model.units.lengths[:k]
    )
    dt, summaries = paths.dt * model.units.time, np.empty((3, *deviations.shape))
    effects = model.compute_effects(paths.dataset, paths.rows, dt)
    for chunk in iter_chunks(len(indices), 4 * CHUNK_SIZE // SAMPLE_COUNT):
        particles = paths.draw_particles(indices[chunk, 0], SAMPLE_COUNT, rng)
        for step, selected in enumerate(indices[chunk].T):
            duration = float(dt[selected[0]])
            count = process.count_substeps(duration)
            process.advance(
                particles,
                np.array(duration),
                count,
                rng,
                np.tile(effects[selected], (SAMPLE_COUNT, 1, 1)),
            )
            positions = process.record_positions(particles.states[:, :k] + particles.offsets, rng)
            samples = rng.normal(positions.reshape(SAMPLE_COUNT, -1, k), deviations[chunk, step])
            mean = samples.mean(axis=0)
            limits = np.quantile(samples - mean, [(1 - level) / 2, (1 + level) / 2], axis=0)
            if any(component.averaging_time for component in model.components):
                limits *= _compute_blur_factors(paths, process, selected, mean, samples.var(axis=0))
            summaries[:, chunk, step] = mean, *(mean + limits)
    lasts = np.maximum.accumulate(np.arange(len(dt)) * ~np.isnan(paths.positions[:, 0]))[ends]
    summaries += (paths.dataset.states[paths.rows[lasts]] - paths.positions[lasts])[
        :, None
    ]  # an angle's turns
    columns = dict(zip(("mean", "lower", "upper"), summaries.reshape(3, -1, k), strict=True))
    return paths.rows[indices.ravel()] + 1, columns


def _compute_blur_factors(
    paths: PathFilter, process: Process, indices: Array, means: Array, variances: Array
) -> Array:
    """Compute the factors (j, k) that give the simulated `variances` those of the filter.

    An exposure acts as noise of a negative variance, which cannot be simulated.
    """
    model, run, k = paths.model, paths.central_run, means.shape[1]
    predicted = np.diagonal(run.laws[run.last_entries[indices], 1], 0, 1, 2)[:, :k]
    exposure = sum(component.averaging_time for component in model.components)
    blur = np.sum(process.simulator.compute_roots(means) ** 2, axis=2) * exposure / 6
    expected = predicted * model.units.lengths[:k] ** 2 + sum_error_variances(
        model.components, means
    )
    return np.sqrt(((expected - blur) / variances).clip(MIN_VARIANCE_FRACTION, 1))
