"""Settings of a drift study that simulate measurement artefacts of real tracks."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from driftvol.datasets.trajectories import Trajectories

BURST_LENGTH = 3  # the fewest observations that show measurement noise

type NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
type Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
type Count = Annotated[int, Field(ge=1)]


def average_frames(
    dataset: Trajectories, value: Count, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """Replace each run of `value` observations with its mean, as a camera's exposure does."""
    paths, dt = dataset.to_array()
    frame_count = paths.shape[1] // value
    frames = paths[:, : frame_count * value].reshape(len(paths), frame_count, value, -1)
    return Trajectories.from_array(frames.mean(axis=2), dt * value)


def add_relative_noise(
    dataset: Trajectories, value: NonNegative, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """Add measurement noise whose standard deviation is `value` times the state."""
    return replace(dataset, states=dataset.states * rng.normal(1, value, dataset.states.shape))


def shift_paths(
    dataset: Trajectories, value: NonNegative, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """Give each path its own offset, of standard deviation `value`."""
    offsets = rng.normal(0, value, (dataset.path[-1] + 1, dataset.dimension))
    return replace(dataset, states=dataset.states + offsets[dataset.path])


def add_trend(
    dataset: Trajectories, value: NonNegative, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """Add an offset that grows by `value` over the length of each path."""
    paths, dt = dataset.to_array()
    return Trajectories.from_array(paths + np.linspace(0, value, paths.shape[1])[:, None], dt)


def limit_field_of_view(
    dataset: Trajectories, value: Positive, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """End each path before its first observation beyond -`value` or `value`."""
    paths, dt = dataset.to_array()
    is_outside = (np.abs(paths) > value).any(axis=2, keepdims=True)
    has_left = np.logical_or.accumulate(is_outside, axis=1)
    return Trajectories.from_array(np.where(has_left, np.nan, paths), dt)


def round_states(
    dataset: Trajectories, value: Positive, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """Round each observation to a multiple of `value`."""
    return replace(dataset, states=np.rint(dataset.states / value) * value)


def keep_bursts(
    dataset: Trajectories, value: Count, truth: Any, rng: np.random.Generator
) -> Trajectories:
    """Keep bursts of BURST_LENGTH observations, with a step `value` times as long between them."""
    paths, dt = dataset.to_array()
    indices = np.flatnonzero(np.arange(paths.shape[1]) % (BURST_LENGTH - 1 + value) < BURST_LENGTH)
    steps = np.tile(np.append(dt * np.diff(indices), np.nan), len(paths))[:-1]
    return replace(Trajectories.from_array(paths[:, indices], dt), steps=steps)
