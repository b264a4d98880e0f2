"""Seeded data for the tests."""

import numpy as np

from driftvol import registry

MODELS = {
    name: entry.load() for entries in registry.MODELS.values() for name, entry in entries.items()
}


def simulate_paths(model="model3", count=100, steps=50, dt=0.1, substeps=10, seed=0):
    return MODELS[model].simulate(np.random.default_rng(seed), count, steps, dt, substeps)


def simulate_returns(model="exp-ou", size=3000, correlation=0.0, seed=0):
    return MODELS[model].simulate(np.random.default_rng(seed), size, 0.01, 10, correlation)[0]


def simulate_ragged_paths(model="model4", count=30, seed=0):
    """Return paths of different lengths at uneven times, and those times."""
    rng = np.random.default_rng(seed)
    fine = simulate_paths(model, count, 500, 0.01, 1, seed)
    indices = [np.cumsum(rng.integers(4, 13, rng.integers(10, 41))) for _ in fine]
    paths = [row[steps] for row, steps in zip(fine, indices, strict=True)]
    return paths, [steps / 100 for steps in indices]


def assert_close(actual, expected, tolerance=1e-3):
    """Compare with a tolerance relative to the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
