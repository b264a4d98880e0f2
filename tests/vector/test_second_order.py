"""Accelerations fitted to positions alone."""

import numpy as np
import pytest
from field_samples import measure_errors, simulate_field

from driftvol import fit_drift
from driftvol.models.fields import DUFFING, OSCILLATOR, VAN_DER_POL


@pytest.mark.parametrize("noise", [0, 0.05])
def test_oscillator_at_twenty_samples_a_period(noise):
    dt = 2 * np.pi / 20
    positions = np.random.default_rng(1).normal(simulate_field(OSCILLATOR, dt, 200)[..., 0], noise)
    fit = fit_drift(positions, dt, order=2)
    (point,) = fit.fixed_points
    assert point["stiffness"]["estimate"] == pytest.approx(1, rel=0.05)
    assert point["friction"]["estimate"] == pytest.approx(0.5, rel=0.05)
    assert fit.diffusion([0, 0]) == pytest.approx(1, rel=0.04)
    assert fit.noise_deviations[0] == pytest.approx(noise, abs=0.004)
    assert fit.model_check["passed"]


def test_nonlinear_friction():
    states = simulate_field(VAN_DER_POL)
    fit = fit_drift(states[..., 0], 0.1, order=2)
    assert measure_errors(fit, VAN_DER_POL, states)[0] < 0.04
    assert [point["type"] for point in fit.fixed_points] == ["unstable spiral"]


@pytest.mark.parametrize("model", [DUFFING, VAN_DER_POL], ids=lambda model: model.name)
def test_noise_that_dominates_the_differenced_velocity(model):
    rng = np.random.default_rng(5)
    states = model.simulate(rng, 100, 80, 0.1, 20)
    fit = fit_drift(rng.normal(states[..., 0], 0.08), 0.1, order=2)
    assert fit.converged
    assert fit.noise_deviations[0] == pytest.approx(0.08, rel=0.05)
    assert measure_errors(fit, model, states)[0] < 0.08


def test_scalar_model_check_points_to_order_two():
    assert "order=2" in fit_drift(simulate_field(OSCILLATOR, paths=30)[..., 0], 0.1).summary()


def test_cell_tracks_have_negative_friction_in_the_constriction(real_data):
    columns = {"path": "cell", "time": "frame", "value": "x_um"}
    fit = fit_drift(
        real_data / "cell_hopping_long.csv", order=2, components=["noise", "outliers"], **columns
    )
    assert fit.converged
    assert fit([-10, 10]) > 0 > fit([10, -10])
    assert 1 < fit.diffusion([33, 0]) < 5
