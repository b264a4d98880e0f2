import numpy as np
import pytest
from samples import MODELS, simulate_paths, simulate_ragged_paths

from driftvol import InputError, fit_drift


def compute_rmse(fit, model, states):
    x = np.linspace(*np.nanquantile(np.concatenate(states), [0.02, 0.98]), 80)
    return np.sqrt(np.mean((fit(x) - MODELS[model].drift(x)) ** 2))


def test_gp_removes_the_bias_of_the_time_step():
    data = simulate_paths("model3", 300)
    corrected, uncorrected = (
        fit_drift(data, 0.1, scheme=scheme) for scheme in ("continuous", "euler")
    )
    assert (
        compute_rmse(corrected, "model3", data)
        < 0.025
        < 0.07
        < compute_rmse(uncorrected, "model3", data)
    )


def test_euler_data_need_no_correction():
    data = simulate_paths("model3", 300, substeps=1)
    assert compute_rmse(fit_drift(data, 0.1, scheme="euler"), "model3", data) < 0.02


@pytest.mark.parametrize("model", ["kink", "step"])
def test_gp_has_less_error_than_the_kernel_estimator_on_a_rough_drift(model):
    errors = [
        [
            compute_rmse(fit_drift(data, 0.1, method=method), model, data) ** 2
            for method in ("gp", "nw-loocv")
        ]
        for data in (simulate_paths(model, 200, seed=seed) for seed in range(4))
    ]
    gp_error, kernel_error = np.mean(errors, axis=0)
    assert gp_error < kernel_error / 1.5


def test_uneven_ragged_paths():
    rows, times = simulate_ragged_paths("model3", 300)
    assert compute_rmse(fit_drift(rows, times=times), "model3", rows) < 0.04


def test_one_long_path():
    data = simulate_paths("double-well", 1, 20_000, substeps=5)
    fit = fit_drift(data[0], 0.1)
    assert compute_rmse(fit, "double-well", data) < 0.08
    fixed_points = [(round(point["x"]), point["stable"]) for point in fit.fixed_points]
    assert fixed_points == [(-1, True), (0, False), (1, True)]


def test_diffusion_is_estimated():
    x = np.linspace(0.3, 3.2, 20)
    np.testing.assert_allclose(
        fit_drift(simulate_paths("logistic", 300), 0.1).diffusion(x), 0.2 * x, 0.12
    )


def test_measurement_noise_does_not_bias_gp():
    clean = simulate_paths("model1", 400)[:, 10:]
    noisy = clean + np.random.default_rng(1).normal(0, 0.04, clean.shape)
    fit = fit_drift(noisy, 0.1)
    assert (
        compute_rmse(fit, "model1", clean)
        < 0.02
        < 0.1
        < compute_rmse(fit_drift(noisy, 0.1, noise=False), "model1", clean)
    )
    assert fit.to_dict()["measurement_noise"] == pytest.approx(0.04, rel=0.15)
    assert fit.diffusion(0.1) == pytest.approx(0.1, rel=0.2)
    assert "measurement noise" in fit.markov_check["verdict"]


def test_far_outliers_are_left_out_and_counted():
    data = simulate_paths("model3", 200)
    corrupted = data.copy()
    corrupted[[3, 50, 120], [20, 35, 8]] = 500, -40, 1e6
    fit = fit_drift(corrupted, 0.1)
    assert compute_rmse(fit, "model3", data) < 1.3 * compute_rmse(
        fit_drift(data, 0.1), "model3", data
    )
    assert fit.to_dict()["left_out"] == {"outlying steps": 6}


def test_correlated_increments_fail_the_markov_check():
    shocks = np.random.default_rng(2).normal(size=(50, 201))
    data = np.cumsum(shocks[:, 1:] + shocks[:, :-1], axis=1)
    assert "not a Markov diffusion" in fit_drift(data, 1).summary()
    assert fit_drift(simulate_paths(), 0.1).markov_check["markov"]


@pytest.mark.parametrize("method", ["gp", "nw-loocv", "nw-pco"])
@pytest.mark.parametrize(("scheme", "substeps"), [("euler", 1), ("continuous", 10)])
def test_bands_cover_and_are_narrow(method, scheme, substeps):
    x, covered, ratios = np.linspace(-0.1, 1.2, 30), [], []
    for seed in range(25):
        data = simulate_paths("model4", substeps=substeps, seed=seed)
        fit = fit_drift(data, 0.1, method=method, scheme=scheme)
        lower, upper = fit.band(x)
        truth, simultaneous = MODELS["model4"].drift(x), fit.band(x, simultaneous=True)
        assert np.all(simultaneous[0] < lower) and np.all(upper < simultaneous[1])
        covered.append((lower <= truth) & (truth <= upper))
        ratios.append([np.mean((upper - lower) ** 2), np.mean((fit(x) - truth) ** 2)])
    width, deviation = np.sqrt(np.mean(ratios, axis=0))
    assert np.mean(covered) > 0.9
    assert width < 1.6 * 2 * 1.96 * deviation


@pytest.mark.parametrize("model", ["kink", "step"])
def test_the_simultaneous_band_covers_a_rough_drift(model):
    x, covered = np.linspace(0.1, 1.2, 50), []
    for seed in range(40):
        lower, upper = fit_drift(simulate_paths(model, seed=seed), 0.1).band(x, simultaneous=True)
        covered.append(
            np.all((lower <= MODELS[model].drift(x)) & (MODELS[model].drift(x) <= upper))
        )
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("method", ["nw-loocv", "nw-pco"])
def test_kernel_bands_cover_the_bias_from_measurement_noise(method):
    data, x = simulate_paths("model1", 200), np.linspace(-0.1, 0.1, 20)
    fit = fit_drift(data + np.random.default_rng(1).normal(0, 0.04, data.shape), 0.1, method=method)
    lower, upper = fit.band(x)
    assert np.all((lower <= -x) & (-x <= upper))
    assert "is biased by such noise" in fit.summary()


def test_constant_paths_do_not_flatten_the_drift():
    data = simulate_paths("model1")
    fit = fit_drift(np.vstack([data, np.full((30, 51), 0.5)]), 0.1)
    assert fit(0.5) == pytest.approx(fit_drift(data, 0.1)(0.5))
    assert fit.to_dict()["left_out"] == {"outlying steps": 1500}


def test_the_fewest_points_give_a_finite_table():
    for seed in range(30):
        table = fit_drift(simulate_paths("double-well", 2, 11, seed=seed), 0.1).to_frame()
        assert np.isfinite(table.to_numpy(float)).all()


def test_diffusion_band_covers_and_is_narrow():
    x = np.linspace(0, 1.2, 20)
    samples = (simulate_paths("model2", substeps=1, seed=seed) for seed in range(120))
    fits = [fit_drift(paths, 0.1, scheme="euler", noise=False) for paths in samples]
    truth, estimates = MODELS["model2"].diffusion(x), [fit.diffusion(x) for fit in fits]
    for level in (0.8, 0.95):
        lower, upper = np.stack([fit.diffusion_band(x, level) for fit in fits], axis=1)
        assert np.all((lower < estimates) & (estimates < upper))
        coverage = np.mean((lower <= truth) & (truth <= upper))
        assert coverage == pytest.approx(level, abs=0.6 * (1 - level))
        assert np.mean((upper - lower) / truth) < 0.12


def test_diffusion_band_keeps_shapes_and_checks_the_level():
    fit = fit_drift(simulate_paths(), 0.1)
    assert np.isnan(fit.diffusion_band([[0.5, np.nan]])).tolist() == [[[False, True]]] * 2
    assert np.shape(fit.diffusion_band(0.5)) == (2,)
    with pytest.raises(InputError, match="level"):
        fit.diffusion_band(0.5, 95)


def test_noise_must_be_boolean():
    with pytest.raises(InputError, match="noise must be True, False or None"):
        fit_drift(simulate_paths(), 0.1, noise=0.04)
