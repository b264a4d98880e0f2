"""Seeded samples of vector models, and the errors of their fits."""

import numpy as np


def simulate_field(model, dt=0.1, paths=100, steps=100, seed=0):
    return model.simulate(np.random.default_rng(seed), paths, steps, dt, 20)


def measure_errors(fit, model, states):
    """Return the mean squared error, and the coverage of the band."""
    points = states.reshape(-1, states.shape[-1])[::7]
    expected, (lower, upper) = model.drift(points).squeeze(), fit.band(points)
    covered = (lower <= expected) & (expected <= upper)
    return np.mean((fit(points) - expected) ** 2), covered.mean()
