"""Hidden states of a vector position: its velocity, and offsets."""

import numpy as np
import pytest
from samples import assert_close, simulate_paths
from scipy.linalg import expm

from driftvol import fit_drift, load_fit

STIFFNESS, FRICTION = np.array([1.0, 2.0]), 0.8


def simulate_inertial_trap(count=30, steps=100, dt=0.2):
    """Return exact stationary positions of two damped oscillators with s = 1."""
    matrix = np.block([[np.zeros((2, 2)), np.eye(2)], [-np.diag(STIFFNESS), -FRICTION * np.eye(2)]])
    stationary = np.diag(np.append(1 / STIFFNESS, [1, 1]) / (2 * FRICTION))
    transition, rng = expm(matrix * dt), np.random.default_rng(0)
    shock = stationary - transition @ stationary @ transition.T
    states = [rng.multivariate_normal(np.zeros(4), stationary, count)]
    for shocks in rng.multivariate_normal(np.zeros(4), shock, (steps, count)):
        states.append(states[-1] @ transition.T + shocks)
    return np.stack(states, axis=1)[..., :2]


def test_order_2_fits_a_plane(tmp_path):
    paths = simulate_inertial_trap()
    fit_drift(paths, 0.2, order=2).save(tmp_path / "fit.npz")
    fit, state = load_fit(tmp_path / "fit.npz"), np.array([0.5, -0.5, 1.0, 0.5])
    assert fit.components.keys() == {"velocity"}
    assert_close(fit.components["velocity"]["friction"]["estimate"], np.full(2, FRICTION), 0.2)
    (lower, upper), expected = fit.band(state, 0.99), -STIFFNESS * state[:2] - FRICTION * state[2:]
    assert np.all((lower < expected) & (expected < upper) & (upper - lower < 1))
    assert fit(state[:2]) == pytest.approx(fit([*state[:2], 0, 0]))
    assert_close(fit.diffusion(state), np.eye(2), 0.06)
    assert [point["type"] for point in fit.fixed_points] == ["stable spiral"]
    assert fit.model_check["passed"]
    spreads = fit.simulate_paths(np.zeros(4), [8], 1000, 0).std(axis=0)[0]
    assert_close(spreads, np.sqrt(np.append(1 / STIFFNESS, [1, 1]) / (2 * FRICTION)), 0.12)
    future = fit.forecast_paths(paths[:, :-3], 0.2, horizon=3, level=0.9)
    positions = paths[:, -3:, 1].ravel()
    assert np.mean((future.lower2 < positions) & (positions < future.upper2)) > 0.78
    assert fit_drift(paths, 0.2, components=[]).model_check["options"] == {"order": 2}


def test_offsets_are_found_in_a_plane():
    offsets = np.random.default_rng(2).normal(0, [1, 0.5], (60, 2))
    fit = fit_drift(simulate_paths("rotating-trap", 60, 50) + offsets[:, None], 0.1)
    assert_close(fit.components["offset"]["deviation"]["estimate"], offsets.std(axis=0), 0.12)
    assert np.corrcoef(fit.individuals.offset2, offsets[:, 1])[0, 1] > 0.85
    assert fit.model_check["passed"]
