"""Seeded tracks, as instruments record them."""

from functools import cache

import numpy as np
from samples import simulate_paths
from scipy.signal import lfilter


@cache
def simulate_well(dt, count=200, steps=40):
    return simulate_paths("shallow-well", count, steps, dt, round(100 * dt))


def simulate_ou(dt, count=200, steps=40, seed=0):
    """Return exact stationary paths of dX = -X dt + dW."""
    shocks = np.random.default_rng(seed).normal(0, 0.5**0.5, (count, steps + 1))
    shocks[:, 1:] *= np.sqrt(-np.expm1(-2 * dt))
    return lfilter([1], [1, -np.exp(-dt)], shocks)


def simulate_blurred_ou(dt, count=200, steps=40):
    return simulate_ou(dt / 12, count, 12 * steps - 1).reshape(count, steps, 12).mean(axis=2)


def add_noise(paths, deviation, seed=1):
    return paths + deviation * np.random.default_rng(seed).standard_normal(paths.shape)


def censor_exits(paths, limit):
    return np.where(np.logical_or.accumulate(np.abs(paths) > limit, axis=1), np.nan, paths)


def assert_within(band, expected):
    np.testing.assert_array_less(band[-2], expected)
    np.testing.assert_array_less(expected, band[-1])
