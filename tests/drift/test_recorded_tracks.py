import numpy as np
import pytest
from samples import MODELS, simulate_paths
from track_samples import add_noise, assert_within, censor_exits, simulate_blurred_ou, simulate_ou

from driftvol import DriftModel, InputError, fit_drift
from driftvol.drift.analysis.fixed_points import find_fixed_points


@pytest.mark.parametrize(("dt", "steps"), [(0.01, 500), (1, 100)])
def test_counts(dt, steps):
    fit = fit_drift(simulate_paths("counts", 40, steps, dt), dt)
    lower, upper = fit.band(1, 0.99)
    assert 1 < lower < 2 < upper < 3
    assert fit.diffusion(3) == pytest.approx(6**0.5, rel=0.1)
    summary = fit.to_dict()
    assert summary["left_out"].get("outlying steps", 0) < 3
    assert summary["measurement_noise"] == 0
    assert summary["model_check"]["cause"] == ("discrete states" if dt < 1 else None)


@pytest.mark.parametrize("sign", [1, -1])
def test_geometric_growth(sign):
    paths = sign * simulate_paths("geometric", 100, 120)
    table = fit_drift(paths, 0.1).to_frame()
    np.testing.assert_allclose(table.diffusion, 0.2 * table.x.abs(), rtol=0.15)
    assert np.mean(table.x.abs() < np.median(np.abs(paths))) == pytest.approx(0.45, abs=0.15)
    assert not table["sparse"].any()


def test_square_root_diffusion_near_zero():
    model = DriftModel("cir", lambda x: 0.5 - x, lambda x: np.sqrt(np.abs(x)), 0.5)
    paths = np.abs(model.simulate(np.random.default_rng(0), 100, 100, 0.02, 40))
    x = np.array([0.01, 0.1, 1, 2])
    assert fit_drift(paths, 0.02).diffusion(x) == pytest.approx(np.sqrt(x), rel=0.15)


def test_relative_measurement_error():
    paths = simulate_paths("population", 200, 60)
    fit, x = fit_drift(add_noise(paths, 0.1 * paths), 0.1), np.array([10, 50, 100])
    assert fit.diffusion(x) == pytest.approx(0.3 * x, rel=0.15)
    assert fit.noise_deviation(x) == pytest.approx(0.1 * x, rel=0.15)


def test_three_point_tracks_show_their_noise():
    fit = fit_drift(add_noise(simulate_ou(0.1, 4000, 2), 0.25), 0.1)
    assert fit.diffusion([-1, 0, 1]) == pytest.approx(1, rel=0.15)
    assert fit.noise_deviation(0) == pytest.approx(0.25, rel=0.15)


def test_two_point_tracks_need_a_known_noise_level():
    paths = add_noise(simulate_ou(0.1, 8000, 1), 0.2)
    assert "noise cannot be tested" in fit_drift(paths, 0.1).summary()
    fit = fit_drift(paths, 0.1, noise_deviation=0.2)
    assert "cannot be tested" not in fit.summary()
    assert fit([-1, 1]) == pytest.approx([1, -1], abs=0.25)
    assert fit.diffusion(0) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(("dt", "count"), [(0.02, 300), (0.2, 1500)])
def test_exits_are_censored(dt, count):
    fit = fit_drift(censor_exits(simulate_paths("free", count, 100, dt, 2), 1), dt)
    x = np.array([-0.98, 0, 0.98])
    assert_within(fit.band(x, 0.99), 0)
    assert np.abs(fit(x)).max() < 0.6
    assert fit.diffusion(x) == pytest.approx(1, rel=0.05)
    summary = fit.to_dict()
    assert summary["field_of_view"] == pytest.approx([-1, 1], abs=0.01)
    assert summary["model_check"]["passed"]
    assert not any(point["significant"] for point in fit.fixed_points)


def test_a_reflecting_wall_is_not_an_exit():
    paths = np.abs(simulate_paths("free", 200, 60, 0.02, 2))
    lengths = np.random.default_rng(0).integers(5, 60, 200)
    ragged = [path[:length] for path, length in zip(paths, lengths, strict=True)]
    assert fit_drift(ragged, 0.02).to_dict()["field_of_view"] == [None, None]


def test_zeros_that_share_an_interval_count_once():
    x = np.linspace(-1, 1, 200)
    drift = -(x**9) + 0.02 * np.sin(20 * x)
    table = {"x": x, "drift": drift, "lower": drift - 0.1, "upper": drift + 0.1, "sparse": x > 9}
    points = find_fixed_points(table)
    assert len(points) > 4
    assert sum(point["significant"] for point in points) == 1


@pytest.mark.parametrize("deviation", [0, 0.15])
def test_a_known_exposure_removes_the_bias_of_blur(deviation):
    fit = fit_drift(add_noise(simulate_blurred_ou(0.1, 400), deviation), 0.1, exposure=0.1)
    assert fit.diffusion(0) == pytest.approx(1, rel=0.05)
    assert fit.noise_deviation(0) == pytest.approx(deviation, abs=0.04)
    assert_within(fit.band(1, 0.99), -1)
    assert fit.model_check["passed"]


@pytest.mark.parametrize("dt", [0.1, 1])
def test_an_angle(dt):
    model = DriftModel("rotor", lambda x: 0.5 - np.sin(x), lambda x: 1.0, 0)
    degrees = np.degrees(model.simulate(np.random.default_rng(0), 60, 150, dt, 30)) % 360
    fit, x = fit_drift(degrees, dt, period=360), np.arange(-360, 720, 30)
    assert np.radians(fit(x)) == pytest.approx(model.drift(np.radians(x)), abs=0.25)
    assert [point["x"] for point in fit.fixed_points] == pytest.approx([30, 150], abs=10)
    assert fit.to_dict()["range"] == [0, 360]
    assert fit.model_check["passed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": 0.1}, "noise_deviation"),
        ({"noise_deviation": -1}, "noise_deviation must be positive"),
        ({"noise_deviation": 0.1, "noise": False}, "noise=False"),
        ({"noise_deviation": 5}, "noise_deviation 5 exceeds"),
        ({"exposure": 0.2}, "exceeds the shortest time step"),
        ({"period": np.nan}, "period must be positive"),
        ({"period": 360, "method": "nw-pco"}, "period"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        fit_drift(simulate_ou(0.1, 10), 0.1, **options)


@pytest.mark.parametrize(("model", "state"), [("kink", 0.6), ("step", 0.55)])
def test_the_pointwise_band_covers_a_sharp_feature(model, state):
    paths = simulate_paths(model, 25 * 150).reshape(25, 150, -1)
    lower, upper = np.transpose([fit_drift(sample[:, 10:], 0.1).band(state) for sample in paths])
    assert (
        np.mean((lower < MODELS[model].drift(state)) & (MODELS[model].drift(state) < upper)) > 0.8
    )
