"""Applying a fit to paths: one-step forecasts, smoothing and simulated futures."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from samples import assert_close, simulate_paths
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother
from track_samples import add_noise, simulate_blurred_ou, simulate_ou

from driftvol import InputError, fit_drift, load_fit

SAMPLES = {
    "noise": lambda seed: add_noise(simulate_ou(0.1, 100, seed=seed), 0.3, seed + 9),
    "mobility": lambda seed: simulate_paths("mobile", 100, 40, seed=seed),
    "forcing": lambda seed: simulate_paths("forced-well", 100, 40, seed=seed),
    "jumps": lambda seed: simulate_paths("jumping-well", 100, 40, seed=seed),
    "exposure": lambda seed: simulate_blurred_ou(0.1, 200)[seed::2],
}


@cache
def fit_sample(name):
    return fit_drift(SAMPLES[name](0), 0.1)


def compute_coverage(table, values):
    return np.mean((table.lower < np.ravel(values)) & (np.ravel(values) < table.upper))


@pytest.mark.parametrize("name", SAMPLES)
def test_intervals_cover_new_paths(name):
    fit, paths = fit_sample(name), SAMPLES[name](1)
    assert name in fit.components
    table = fit.evaluate_forecasts(paths, 0.1, level=0.9)
    assert table.observed.tolist() == paths[:, 1:].ravel().tolist()
    assert compute_coverage(table, table.observed) == pytest.approx(0.9, abs=0.02)
    assert table.residual.std() == pytest.approx(1, abs=0.12)
    future = fit.forecast_paths(paths[:, :-4], 0.1, horizon=4, level=0.9)
    assert future.time[:4].tolist() == pytest.approx(
        0.1 * np.arange(paths.shape[1] - 4, paths.shape[1])
    )
    assert compute_coverage(future, paths[:, -4:]) == pytest.approx(0.9, abs=0.06)
    # The filter and the simulation give the first step by different routes.
    first, widths = table.groupby("path").nth(-4), lambda rows: (rows.upper - rows.lower).mean()
    assert widths(future[future.step == 1]) == pytest.approx(widths(first), rel=0.05)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_log_densities_of_the_data_sum_to_the_likelihood(name):
    total = fit_sample(name).evaluate_forecasts(SAMPLES[name](0), 0.1).log_density.sum()
    assert total == pytest.approx(fit_sample(name).log_likelihood, abs=20 if name == "jumps" else 3)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_later_observation_changes_no_earlier_forecast(name):
    rng, paths = np.random.default_rng(0), SAMPLES[name](1)[:4]
    changed, first = paths.copy(), rng.integers(5, 30)
    changed[:, first:] += rng.normal(size=changed[:, first:].shape)
    columns = ["mean", "lower", "upper"]
    before, after = (fit_sample(name).evaluate_forecasts(x, 0.1) for x in (paths, changed))
    is_early = before.time < 0.1 * first + 0.05
    assert_close(*(table[columns][is_early].to_numpy() for table in (after, before)), 1e-7)
    assert not np.allclose(after[columns][~is_early], before[columns][~is_early])


def test_smoothing_through_gaps_equals_statsmodels():
    paths = add_noise(simulate_ou(0.1, 400), 0.3)
    fit = fit_drift(paths, 0.1, formula="-a * x", noise_deviation=0.3)
    path, rate = paths[0].copy(), fit.parameters.estimate["a"]
    path[[5, 6, 7, 20, 40]] = np.nan
    kalman = KalmanSmoother(1, 1, design=[[1.0]], obs_cov=[[0.09]], selection=[[1.0]])
    kalman["transition", 0, 0] = np.exp(-0.1 * rate)
    kalman["state_cov", 0, 0] = fit.diffusion(path[0]) ** 2 * -np.expm1(-0.2 * rate) / (2 * rate)
    kalman.bind(path.copy())
    kalman.initialize_known(np.array([paths[:, 0].mean()]), np.array([[paths[:, 0].var() - 0.09]]))
    expected, table = kalman.smooth(), fit.smooth_paths(path, 0.1)
    assert_close(table.estimate, expected.smoothed_state[0], 0.01)
    assert_close(
        (table.upper - table.estimate) / 1.96, np.sqrt(expected.smoothed_state_cov[0, 0]), 0.02
    )
    forecasts = fit.evaluate_forecasts(path, 0.1)
    assert_close(forecasts.log_density, expected.llf_obs[~np.isnan(path)][1:], 0.02)


def test_a_loaded_fit_reads_a_table_by_its_own_columns(tmp_path):
    dates = pd.date_range("2024-01-01", periods=301, freq="h")
    table = pd.DataFrame(
        {"when": dates, "level": simulate_ou(0.2, 1, 300)[0], "other": np.arange(301.0) ** 2}
    )
    fit = fit_drift(table[:200], time="when", value="level")
    fit.save(tmp_path / "fit.npz")
    scores = load_fit(tmp_path / "fit.npz").evaluate_forecasts(table)
    pd.testing.assert_frame_equal(scores, fit.evaluate_forecasts(table))
    assert scores.time.tolist() == dates[1:].tolist()
    # A day is 24 of the fit's hours, so each such forecast is nearly the stationary law.
    assert fit.evaluate_forecasts(table[::24])["mean"].std() < 0.1
    assert fit.forecast_paths(table[:1], horizon=2).time.tolist() == dates[1:3].tolist()


def test_an_angle_is_forecast_across_its_seam():
    angles = (np.random.default_rng(0).normal(20, 10, (20, 60)).cumsum(axis=1)) % 360
    fit = fit_drift(angles, 1, period=360)
    assert fit.evaluate_forecasts(angles, 1).residual.abs().max() < 5
    assert_close(
        fit.forecast_paths(angles, 1, horizon=1)["mean"] - angles[:, -1], np.full(20, 20), 0.2
    )
    assert_close(fit.smooth_paths(angles, 1).estimate, angles.ravel(), 1e-6)


@pytest.mark.parametrize(
    ("paths", "options", "cause"),
    [
        (np.zeros((3, 5, 2)), {}, "2 coordinate"),
        (np.full((3, 5), np.nan), {}, "no observation"),
        (np.ones((3, 5)), {"horizon": 0}, "horizon must be"),
        (np.ones((3, 5)), {"horizon": 10**6}, "the limit is 200,000"),
        (np.ones((3, 5)), {"level": 90}, "level must"),
        (np.ones((3, 5)), {"noise": True}, "noise can be given only to fit_drift"),
    ],
)
def test_bad_input_names_its_cause(paths, options, cause):
    with pytest.raises(InputError, match=cause):
        fit_sample("noise").forecast_paths(paths, 0.1, **options)
