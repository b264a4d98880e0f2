"""The accuracy and invariances of fitted fields."""

from dataclasses import replace

import numpy as np
import pytest
from field_samples import measure_errors, simulate_field

from driftvol import FieldModel, fit_drift
from driftvol.models.fields import (
    CUBIC_FIELD,
    ROTATING_TRAP,
    THOMAS,
    THREE_WELLS,
    TOGGLE_SWITCH,
)


def test_rotating_trap_is_a_stable_spiral_and_no_gradient():
    fit = fit_drift(simulate_field(ROTATING_TRAP, 0.25), 0.25)
    (point,) = fit.fixed_points
    assert (point["type"], point["significant"]) == ("stable spiral", True)
    np.testing.assert_allclose(point["eigenvalues"], [-1 - 2j, -1 + 2j], atol=0.08)
    np.testing.assert_allclose(point["x"], 0, atol=0.02)
    np.testing.assert_allclose(fit.diffusion([0, 0]), 0.5 * np.eye(2), atol=0.02)
    assert not fit.gradient_test["is_gradient"]
    assert fit.model_check["passed"]
    assert fit.to_dict()["constant_diffusion"]
    assert not fit.noise_deviations.any()


def test_toggle_switch_has_two_nodes_and_a_saddle():
    fit = fit_drift(states := simulate_field(TOGGLE_SWITCH), 0.1)
    assert [point["type"] for point in fit.fixed_points] == ["stable node", "saddle", "stable node"]
    error, coverage = measure_errors(fit, TOGGLE_SWITCH, states)
    assert error < 0.008
    assert coverage > 0.85


def test_gradient_is_accepted_after_a_linear_change_of_coordinates():
    fit = fit_drift(simulate_field(THREE_WELLS) @ np.array([[100, 0.4], [0, 1]]), 0.1)
    assert fit.gradient_test["is_gradient"]
    matrix = fit.compute_diffusion_matrix([0, 0])
    np.testing.assert_allclose(matrix, 0.245 * np.array([[1e4, 40], [40, 1.16]]), rtol=0.1)


def test_units_offsets_and_orders_do_not_matter():
    states = simulate_field(CUBIC_FIELD, paths=30) + np.random.default_rng(1).normal(
        0, 0.1, (30, 101, 2)
    )
    scales, offsets, points = np.array([1e-9, -3e4]), np.array([1e-7, 5.0]), states[0]

    def transform(values):
        return (values * scales + offsets)[..., ::-1]

    # The quadrature's points depend on the order of the axes, at fourth order.
    fit, other = fit_drift(states, 0.1), fit_drift(transform(states)[::-1], 6.0)
    for expected, actual in zip(fit.band(points), other.band(transform(points)), strict=True):
        np.testing.assert_allclose(60 * actual[:, 1] / scales[0], expected[:, 0], atol=5e-4)
    np.testing.assert_allclose(
        60 * other(transform(points))[:, ::-1] / scales, fit(points), atol=5e-4
    )
    p_values = [field_fit.gradient_test["p_value"] for field_fit in (fit, other)]
    assert np.log(p_values[0]) == pytest.approx(np.log(p_values[1]), rel=0.01)


@pytest.mark.parametrize("options", [{}, {"noise_deviation": 0.12}])
def test_measurement_noise_is_corrected(options):
    states = simulate_field(CUBIC_FIELD)
    fit = fit_drift(np.random.default_rng(1).normal(states, 0.12), 0.1, **options)
    assert measure_errors(fit, CUBIC_FIELD, states)[0] < 0.005
    np.testing.assert_allclose(fit.noise_deviations, 0.12, rtol=0.06)
    np.testing.assert_allclose(np.diag(fit.diffusion([0, 0])), 0.5, rtol=0.06)


def test_exposure_is_corrected():
    states = (
        simulate_field(ROTATING_TRAP, 0.01, steps=1000)[:, 1:].reshape(100, 100, 10, 2).mean(axis=2)
    )
    fit = fit_drift(states, 0.1, exposure=0.1)
    assert measure_errors(fit, ROTATING_TRAP, states)[0] < 0.003
    np.testing.assert_allclose(np.diag(fit.diffusion([0, 0])), 0.5, rtol=0.05)


def test_ragged_paths_with_gaps_uneven_steps_and_outliers():
    rng, states = np.random.default_rng(1), simulate_field(CUBIC_FIELD, 0.04, steps=300)
    corrupted = states.copy()
    corrupted[rng.random(states.shape) < 0.01] = np.nan
    corrupted[::20, 50, 0] = 1e4
    kept = [np.flatnonzero(rng.random(rng.integers(100, 301)) < 0.5) for _ in states]
    paths = [path[indices] for path, indices in zip(corrupted, kept, strict=True)]
    fit = fit_drift(paths, times=[0.04 * indices for indices in kept])
    assert measure_errors(fit, CUBIC_FIELD, states)[0] < 0.006
    np.testing.assert_allclose(np.diag(fit.diffusion([0, 0])), 0.5, rtol=0.04)


def test_state_dependent_diffusion():
    model = replace(ROTATING_TRAP, diffusion=lambda x: 0.4 * np.exp([0.8, 0] * x[:, ::-1]))
    fit, points = fit_drift(simulate_field(model, 0.05), 0.05), np.array([[0, -0.4], [0, 0.4]])
    actual = np.diagonal(fit.diffusion(points), axis1=1, axis2=2)
    np.testing.assert_allclose(actual, model.diffusion(points), rtol=0.07)
    assert not fit.to_dict()["constant_diffusion"]


def test_periodic_coordinate():
    def compute_drift(states):
        angle, y = states.T
        return np.column_stack([0.6 - np.sin(angle), -y])

    model = FieldModel("washboard", compute_drift, lambda states: 0.8)
    states = simulate_field(model)
    wrapped = np.dstack([states[..., 0] % (2 * np.pi), states[..., 1]])
    fit = fit_drift(wrapped, 0.1, period=[2 * np.pi, 0])
    assert measure_errors(fit, model, states)[0] < 0.006
    np.testing.assert_allclose(fit([1, 0.2]), fit([1 + 4 * np.pi, 0.2]))
    assert [point["type"] for point in fit.fixed_points] == ["stable node", "saddle"]
    assert not fit.gradient_test["is_gradient"]  # the curl is zero, but the angle circulates
    assert fit.model_check["passed"]


def test_band_includes_the_bias_of_long_steps():
    fit = fit_drift(states := simulate_field(THREE_WELLS, 0.6), 0.6)
    assert measure_errors(fit, THREE_WELLS, states)[1] > 0.86
    assert "estimate of the bias" in fit.summary()


def test_three_dimensions():
    fit = fit_drift(states := simulate_field(THOMAS, 0.2, paths=30), 0.2)
    error, coverage = measure_errors(fit, THOMAS, states)
    assert error < 0.025
    assert coverage > 0.8
    assert not fit.gradient_test["is_gradient"]
    assert len(fit.plot().axes) == 6


def test_model_check_flags_unequal_centres():
    centres = np.random.default_rng(1).normal(0, 0.5, (100, 1, 2))
    states = simulate_field(replace(ROTATING_TRAP, drift=np.negative)) + centres
    assert fit_drift(states, 0.1, components=[]).model_check["cause"] == "unequal paths"


def test_deterministic_paths():
    model = replace(CUBIC_FIELD, diffusion=lambda states: 0.0)
    fit = fit_drift(states := simulate_field(model, paths=30), 0.1)
    assert measure_errors(fit, model, states)[0] < 1e-5
