"""The components that the default finds by itself, and the option that fixes them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import MODELS, assert_close, simulate_paths
from track_samples import add_noise, assert_within, censor_exits, simulate_blurred_ou, simulate_ou

from driftvol import InputError, fit_drift, fit_drift_by_group, load_fit
from driftvol.api.drift.summary import format_drift_summary
from driftvol.models.tracks import fold_states

NOISY = add_noise(simulate_ou(0.1, 50), 0.2)


def test_clean_data_have_no_component():
    assert (
        sum(bool(fit_drift(simulate_ou(0.1, 30, seed=seed), 0.1).components) for seed in range(30))
        <= 2
    )


def test_noise_is_reported_with_its_interval(tmp_path):
    fit_drift(NOISY, 0.1).save(tmp_path / "fit.npz")
    fit = load_fit(tmp_path / "fit.npz")
    assert fit.components.keys() == {"noise"}
    noise = fit.components["noise"]
    assert 0.17 < noise["deviation"]["lower"] < 0.2 < noise["deviation"]["upper"] < 0.23
    assert noise["probability"] > 0.999
    assert fit.to_dict()["components"] == fit.components
    assert fit.log_likelihood > fit_drift(NOISY, 0.1, components=[]).log_likelihood + 20


@pytest.mark.parametrize("names", [[], ["noise"], ["exposure"], ["noise", "outliers", "boundary"]])
def test_the_option_gives_exactly_these_components(names):
    assert fit_drift(NOISY, 0.1, components=names).components.keys() == set(names)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"components": ["jitter"]}, "each of components must be one of"),
        ({"components": 3}, "list of names"),
        ({"components": ["noise"], "noise": False}, "noise=False"),
        ({"components": ["velocity"]}, "order=2"),
        ({"components": ["exposure"], "order": 2}, "cannot be combined"),
    ],
)
def test_bad_components_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        fit_drift(NOISY, 0.1, **options)


def test_the_band_allows_for_noise_that_long_steps_leave_open():
    samples = (add_noise(simulate_ou(1, 1, 2000, seed), 0.4, seed + 99) for seed in range(20))
    lower, upper = np.transpose([fit_drift(paths, 1).diffusion_band(0) for paths in samples])
    assert np.mean((lower < 1) & (upper > 1)) >= 0.85
    assert np.median(upper - lower) < 1


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_found_in_bursts(seed):
    indices = (102 * np.arange(400)[:, None] + [0, 1, 2]).ravel()
    path = add_noise(simulate_ou(0.02, 1, indices[-1], seed), 0.1, seed + 99)[0, indices]
    fit = fit_drift(path, times=0.02 * indices)
    assert fit.noise_deviation(0) == pytest.approx(0.1, rel=0.2)
    assert_within(fit.diffusion_band(0, 0.99), 1)


@pytest.mark.parametrize("seed", range(3))
def test_coarse_rounding_is_found(seed):
    fit = fit_drift(np.round(simulate_ou(0.01, 1, 20_000, seed) / 0.7) * 0.7, 0.01)
    assert fit.components["rounding"]["resolution"] == pytest.approx(0.7)
    assert fit.diffusion(0) == pytest.approx(1, rel=0.1)
    assert "Rounded to 0.7" in fit.summary()
    assert fit.model_check["passed"]


def test_an_exposure_is_found():
    fit = fit_drift(simulate_blurred_ou(0.3, 20, 60), 0.3)
    assert fit.components["exposure"]["duration"]["estimate"] == pytest.approx(0.3, rel=0.15)
    assert_within(fit.diffusion_band(0), 1)
    assert fit.model_check["passed"]


@pytest.mark.parametrize("model", ["free", "free-plane"])
def test_walls_are_no_drift(model):
    paths = fold_states(simulate_paths(model, 50, 100, 0.02, 1))
    fit = fit_drift(paths, 0.02)
    walls = np.reshape(fit.components["boundary"]["walls"], (-1, 2))
    np.testing.assert_allclose(walls, [[-1, 1]] * len(walls), atol=0.01)
    assert_within(fit.band(paths[:, -1], 0.99), 0)
    assert not any(point["significant"] for point in fit.fixed_points)
    assert np.abs(fit.simulate_paths(paths[0, 0], [1, 20], 50, seed=0)).max() <= 1
    assert "Reflecting wall at" in fit.summary()
    assert fit.model_check["passed"]


def test_a_drift_against_a_wall():
    rng, states = np.random.default_rng(0), [np.full(100, 0.5)]
    for shock in rng.normal(0, 0.001**0.5, (2000, 100)):
        states.append(np.abs(states[-1] - 0.001 + shock))
    fit = fit_drift(np.transpose(states)[:, ::20], 0.02)
    assert_within(fit.band([0.05, 0.5, 1]), -1)
    assert fit([0.05, 0.5, 1]) == pytest.approx(-1, abs=0.4)


def test_exits_from_a_square_are_no_trap():
    paths = simulate_paths("free-plane", 200, 100, 0.02, 1)
    is_lost = np.isnan(censor_exits(np.abs(paths).max(axis=2), 1))
    fit = fit_drift(np.where(is_lost[..., None], np.nan, paths), 0.02)
    np.testing.assert_allclose(fit.components["boundary"]["exits"], [[-1, 1]] * 2, atol=0.01)
    assert not any(point["significant"] for point in fit.fixed_points)
    assert fit.model_check["passed"]


def test_an_angle_on_an_arc_is_an_ordinary_state():
    paths = simulate_ou(0.1, 20, 200)
    fit, expected = fit_drift((paths + 359.5) % 360 - 180, 0.1, period=360), fit_drift(paths, 0.1)
    assert fit.compute_relaxation_time() == pytest.approx(expected.compute_relaxation_time(), 1e-3)
    assert fit([179, -179.5, 540]) == pytest.approx(expected([-0.5, 1, 0.5]), rel=1e-3)
    assert not fit.is_sparse([179, -179.5]).any()
    assert fit.simulate_paths(-179, [0, 20], 99, 0).mean(axis=0) == pytest.approx(
        [-179, -180.5], abs=0.3
    )


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize("dt", [0.2, 1.0])
def test_the_fit_is_the_same_in_any_unit(dt, noise):
    paths = add_noise(simulate_paths("shallow-well", 50, 40, dt, 20), noise)
    x = np.linspace(-1, 1, 5)
    expected = fit_drift(paths, dt)
    exponents = np.random.default_rng(0).uniform([-50, -30], [50, 30], (2, 2))
    for length, time in 10.0 ** np.vstack([exponents, [[-9, 0], [-59, 20], [59, -20]]]):
        fit = fit_drift(paths * length, dt * time)
        assert fit.converged
        assert_close(np.multiply(fit.band(x * length), time / length), expected.band(x), 1e-4)
        assert_close(fit.diffusion(x * length) * time**0.5 / length, expected.diffusion(x), 1e-4)


def test_a_field_has_a_band_for_its_diffusion_and_differences_between_groups():
    paths = np.concatenate(
        [simulate_paths(name, 40, 50) for name in ("rotating-trap", "cubic-field")]
    )
    table = pd.DataFrame(paths.reshape(-1, 2), columns=["x", "y"]).assign(
        path=np.arange(80).repeat(51)
    )
    fits = fit_drift_by_group(
        table.assign(kind=table.path // 40), "kind", 0.1, path="path", value=["x", "y"]
    )
    lower, upper = fits[0].diffusion_band([0, 0], 0.99)
    assert_within((lower, upper), 0.5 * np.eye(2))
    assert np.all(upper - lower < 0.15)
    points = np.array([[0.3, 0.2], [-0.2, 0.4]])
    difference = fits.compute_difference(1, 0, points, 0.99)
    expected = MODELS["cubic-field"].drift(points) - MODELS["rotating-trap"].drift(points)
    assert_within(
        [difference[[f"{side}1", f"{side}2"]].to_numpy() for side in ("lower", "upper")], expected
    )
    assert fits.to_dict()["differences"]["1"]["significant"]
    fits.plot_panel(axes := Figure().subplots(), "difference")
    assert len(axes.collections) == 1


def test_summaries_name_units_and_missing_limits():
    summary = fit_drift(NOISY, np.timedelta64(1, "D")).summary()
    assert "per day" in summary
    assert " days (" in summary
    values = fit_drift(NOISY, 0.1).to_dict()
    values["relaxation_time"]["upper"] = 7.83e10
    values["fixed_points"].append(values["fixed_points"][0] | {"significant": False})
    assert "no upper limit" in format_drift_summary(values)
    assert format_drift_summary(values).count("fixed point") == 1
