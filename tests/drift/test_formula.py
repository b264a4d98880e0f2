"""Parametric drifts, and the selection of a sparse polynomial."""

import numpy as np
import pytest
from samples import assert_close, simulate_paths
from track_samples import add_noise, assert_within, simulate_well

from driftvol import InputError, fit_drift, load_fit

PATHS = simulate_well(0.1)


def test_a_linear_formula_of_euler_steps_is_least_squares():
    paths = simulate_paths("ou", 100, 40, 0.1, 1)
    starts, changes = paths[:, :-1].ravel(), np.diff(paths).ravel() / 0.1
    (slope, intercept), covariance = np.polyfit(starts, changes, 1, cov=True)
    table = fit_drift(paths, 0.1, scheme="euler", formula="a*x + b", components=[]).parameters
    errors = np.sqrt(np.diag(covariance))
    assert np.all(np.abs(table.estimate - [slope, intercept]) < 0.2 * errors)
    np.testing.assert_allclose(table.upper - table.estimate, 1.96 * errors, rtol=0.05)


@pytest.mark.parametrize(
    ("paths", "dt"), [(add_noise(PATHS, 0.15), 0.1), (simulate_well(1, 60), 1)]
)
def test_intervals_hold_the_parameters(paths, dt, tmp_path):
    fit_drift(paths, dt, formula=lambda x, a=2.0, b=0.5: a * x - b * x**3).save(
        tmp_path / "fit.npz"
    )
    fit, x = load_fit(tmp_path / "fit.npz"), np.linspace(-1.3, 1.3, 7)
    assert_within(fit.parameters.to_numpy().T, 1)
    a, b = fit.parameters.estimate
    assert_close(fit(x), a * x - b * x**3)
    assert_within(fit.band(x[::2], simultaneous=True), (x - x**3)[::2])
    assert fit.components["formula"]["log_bayes_factor"] > -2


def test_a_formula_may_be_nonlinear_and_undefined_beyond_the_data():
    paths = simulate_paths("population", 60, 60)
    table = fit_drift(paths, 0.1, formula="r * x * (1 - exp(c * log(x / K)))").parameters
    assert_within(table.loc[["r", "c", "K"]].to_numpy().T, [1, 1, 100])


def test_a_wrong_formula_loses_to_the_free_curve():
    fit = fit_drift(PATHS, 0.1, formula="-a * x")
    assert fit.components["formula"]["log_bayes_factor"] < -20
    assert "fits worse than a free curve" in fit.summary()


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("shallow-well", "a1*x + a2*x**3"),
        ("ou", "a1*x"),
        ("cubic-field", "a1*x1 + a2*x2 + a3*x1**3, a4*x1 + a5*x2"),
    ],
)
def test_the_true_terms_are_selected(model, expected):
    paths = simulate_paths(model, 100, 60)
    fit = fit_drift(paths, 0.1)
    paths[:] = 0  # the fit keeps its own copy
    selected = fit.select_formula()
    assert selected.components["formula"]["text"] == expected
    np.testing.assert_allclose(selected.parameters.estimate.abs(), 1, atol=0.2)
    assert selected.equation.startswith(f"{selected.parameters.estimate['a1']:.3g}*x")
    assert selected.equation in selected.summary()


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("__import__('os')", "may contain only"),
        ("x.real * a", "may contain only"),
        ("a * x +", "not an expression"),
        ("a * 9**9**9 * x", "must give 1 value"),
        ("a * x, b * x", "must give 1 value"),
        ("a * log(x)", "not finite at the state"),
        ("-x", "no parameter"),
        (lambda x, a: a * x, "needs a number as its default"),
        (3, "a function or an expression"),
    ],
)
def test_a_bad_formula_names_its_cause(formula, cause):
    with pytest.raises(InputError, match=cause):
        fit_drift(PATHS, 0.1, formula=formula)


def test_selection_needs_the_data(tmp_path):
    fit_drift(PATHS, 0.1).save(tmp_path / "fit.npz")
    with pytest.raises(InputError, match="needs the data"):
        load_fit(tmp_path / "fit.npz").select_formula()
