"""The default estimator on what real markets do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import simulate_returns
from scipy import stats

from driftvol import fit_volatility, load_fit
from driftvol.datasets.return_series import ReturnSeries
from driftvol.models import markets
from driftvol.volatility.state_space.dependence import pairs
from driftvol.volatility.state_space.diagnostics import check_transforms
from driftvol.volatility.state_space.dynamics import FactorDynamics
from driftvol.volatility.state_space.inference import fitting, likelihood
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.risk.simulation import Simulation

DT = 1e-4


def simulate_market(model, size, seed=0):
    returns, variance = model.simulate(np.random.default_rng(seed), size, DT)
    return returns[:, 0], variance[:, 0]


def summarise_series(fit):
    return next(iter(fit.to_dict()["series"].values()))


@cache
def fit_leverage_sample():
    returns, variance = simulate_market(markets.LEVERAGE, 12_000)
    return fit_volatility(returns[:4000], DT), returns, variance


def test_student_t_shocks_are_not_read_as_volatility():
    returns, variance = simulate_market(markets.STUDENT_T, 10_000)
    summary = summarise_series(fit_volatility(returns, DT))
    assert summary["log_variance_var"] == pytest.approx(np.log(variance).var(), rel=0.15)
    assert summary["model"]["tail_degrees_of_freedom"] == pytest.approx(5, abs=1)
    assert abs(summary["model"]["leverage"]) < 0.05


def test_dynamics_are_recovered_and_absent_features_are_shrunk_away():
    summary = summarise_series(fit_leverage_sample()[0])
    model = summary["model"]
    assert model["leverage"] == pytest.approx(-0.7, abs=0.1)
    assert (
        model["half_life_interval"][0] < np.log(0.5) / np.log(0.98) < model["half_life_interval"][1]
    )
    assert model["tail_degrees_of_freedom"] is None
    assert summary["jump_count"] == 0
    assert summary["return_check"]["fits"]


def test_a_small_mean_return_under_leverage_does_not_shift_the_law():
    returns, variance = simulate_market(markets.LEVERAGE, 2500)
    shocks = returns / np.sqrt(variance * DT)
    first, second = [
        summarise_series(fit_volatility(np.sqrt(variance * DT) * (shocks - offset), DT))
        for offset in shocks.mean() + np.array([-0.025, 0.025])
    ]
    assert first["log_variance_mean"] == pytest.approx(second["log_variance_mean"], abs=0.05)


def test_a_bad_tick_and_a_split_are_listed_and_change_nothing_else():
    returns, _ = simulate_market(markets.LOG_NORMAL, 1500)
    prices = pd.Series(np.exp(returns.cumsum()), pd.bdate_range("2015-01-01", periods=1500))
    damaged = prices.copy()
    damaged.iloc[400] *= 100
    damaged.iloc[900:] /= 2
    fit = fit_volatility(damaged)
    clean, summary = summarise_series(fit_volatility(prices)), summarise_series(fit)
    assert summary["log_variance_var"] == pytest.approx(clean["log_variance_var"], rel=0.05)
    assert summary["return_check"]["fits"] == clean["return_check"]["fits"]
    jumps = fit.list_jumps()
    assert list(jumps["time"]) == list(prices.index[[400, 401, 900]])
    assert list(jumps["reversed"]) == [True, True, False]
    assert f"{prices.index[900]:%Y-%m-%d} -0." in fit.summary()


@pytest.mark.parametrize("method", ["state-space", "likelihood", "mellin"])
@pytest.mark.parametrize("probability", [0.15, 0.6])
def test_the_return_after_stale_prices_spans_the_wait(method, probability):
    stale = replace(markets.LOG_NORMAL, stale_probability=probability)
    levels = [0.5] if method == "mellin" else [0.1, 0.5, 0.9]
    actual, expected = (
        np.sqrt(fit_volatility(simulate_market(model, 6000)[0], DT, method=method).quantile(levels))
        for model in (stale, markets.LOG_NORMAL)
    )
    np.testing.assert_allclose(actual, expected, rtol=0.1)


def test_stale_prices_keep_the_correlation_and_closures_carry_no_variance():
    returns = simulate_returns(size=4000, correlation=0.7)
    is_fresh = np.random.default_rng(0).random(returns.shape) > 0.4
    prices = pd.DataFrame(returns.cumsum(axis=0)).where(is_fresh).ffill().fillna(0)
    fit = fit_volatility(np.diff(prices, axis=0), 0.01)
    assert fit.correlation == pytest.approx(0.7, abs=0.06)
    closed = fit_volatility(np.insert(returns[:, 0], np.arange(0, 4000, 4), 0), 0.01)
    assert closed.quantile(0.5) == pytest.approx(fit_volatility(returns[:, 0], 0.01).quantile(0.5))


def test_marginals_ignore_other_columns_and_the_joint_law_has_them():
    returns = simulate_returns("two-regime", 2000).copy()
    returns[:300, 0] = np.nan
    pair, alone = fit_volatility(returns, 0.01), fit_volatility(returns[:, 1], 0.01)
    np.testing.assert_array_equal(pair.quantile([0.1, 0.9], 1), alone.quantile([0.1, 0.9]))
    median = alone.quantile(0.5)
    assert pair.cdf([1e9, median]) == pytest.approx(0.5, abs=1e-4)
    assert pair.log_volatility_correlation > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_constant_volatilities_have_no_determined_correlation(seed):
    rng = np.random.default_rng(seed)
    returns = stats.multivariate_t(shape=[[1, 0.6], [0.6, 1]], df=5).rvs(1500, rng)
    fit = fit_volatility(returns, 1.0)
    matrices = fit.tabulate_correlations()
    assert (
        matrices["log_volatility_lower"].iloc[0, 1]
        < 0
        < matrices["log_volatility_upper"].iloc[0, 1]
    )
    assert "fat tails with a constant volatility would look the same" in fit.summary()


def test_joint_fat_tails_do_not_pass_for_correlated_volatility():
    shocks = stats.multivariate_t(shape=[[1, 0.8], [0.8, 1]], df=4).rvs(6000, 0)
    variances = np.column_stack(
        [simulate_market(markets.LOG_NORMAL, 6000, seed)[1] for seed in (1, 2)]
    )
    matrices = fit_volatility(shocks * np.sqrt(variances), 1.0).tabulate_correlations()
    assert (
        matrices["log_volatility_lower"].iloc[0, 1]
        < 0
        < matrices["log_volatility_upper"].iloc[0, 1]
    )
    assert matrices["log_volatility_upper"].iloc[0, 1] < 0.5


def test_many_assets_give_a_table_matrices_and_a_figure(tmp_path):
    pair = simulate_returns("two-regime", 1500, correlation=0.5)
    fit = fit_volatility(np.column_stack([pair, simulate_returns(size=1500, seed=5)[:, 0]]), 0.01)
    fit.save(tmp_path / "fit.npz")
    loaded = load_fit(tmp_path / "fit.npz")
    for name, table in fit.to_tables().items():
        pd.testing.assert_frame_equal(loaded.to_tables()[name], table)
    assert list(fit.tabulate_marginals()["series"]) == ["1", "2", "3"]
    matrices = fit.tabulate_correlations()
    np.testing.assert_allclose(matrices["brownian"].iloc[0], [1, 0.5, 0], atol=0.1)
    assert matrices["log_volatility_lower"].iloc[0, 1] > 0.5 > matrices["log_volatility"].iloc[0, 2]
    assert fit.compute_value_at_risk().shape == fit.quantile(0.5).shape == (3,)
    assert len(loaded.plot(Figure()).axes) == 5
    with pytest.raises(ValueError, match="name a series"):
        fit.pdf([1.0, 1.0, 1.0])


def test_smoothed_and_filtered_bands_cover_the_path():
    fit, _, variance = fit_leverage_sample()
    actual, errors = np.sqrt(variance[:4000]), []
    for table in (fit.smooth_volatility(), fit.filter_volatility()):
        assert list(table) == ["time", "series", "volatility", "lower", "upper"]
        assert np.mean((table["lower"] < actual) & (actual < table["upper"])) == pytest.approx(
            0.95, abs=0.03
        )
        errors.append(np.sqrt(np.mean(np.log(table["volatility"] / actual) ** 2)))
    assert errors[0] < 0.17 < errors[1]


def test_forecasts_are_calibrated_and_use_no_later_return():
    fit, returns, _ = fit_leverage_sample()
    table = fit.evaluate_forecasts(returns[4000:])
    assert np.mean(-table["increment"] > table["value_at_risk"]) == pytest.approx(0.01, abs=0.004)
    assert np.mean(table["increment"] ** 2 / table["variance"]) == pytest.approx(1, abs=0.06)
    changed = fit.evaluate_forecasts(np.append(returns[4000:4100], 1.0))
    columns = ["variance", "value_at_risk"]
    np.testing.assert_allclose(changed[columns], table[columns][:101], rtol=1e-5)
    assert table["value_at_risk"][0] == pytest.approx(fit.compute_value_at_risk())
    assert table["variance"][0] == pytest.approx(
        fit.forecast_volatility(1)["rms_volatility"][0] ** 2 * DT
    )
    x = np.linspace(-0.1, 0.1, 41) * np.sqrt(table["variance"][0]) / 0.015
    density = np.exp([fit.evaluate_forecasts([increment])["log_density"][0] for increment in x])
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)


def test_forecasts_revert_to_the_stationary_law():
    fit = fit_leverage_sample()[0]
    last = fit.forecast_volatility(1000, level=0.8).iloc[-1]
    np.testing.assert_allclose(
        last[["lower", "upper"]].astype(float), np.sqrt(fit.quantile([0.1, 0.9])), rtol=0.1
    )


def test_tail_risk_agrees_with_simulation():
    fit = fit_leverage_sample()[0]
    series = fit._result.dynamics[0]
    sums = Simulation(1_000_000).simulate_sums(
        series.model, series.next_law[None], np.ones((1, 1))
    )[0]
    losses = -(series.observations.centre + series.observations.scale * sums)
    limit = np.quantile(losses, 0.99)
    assert fit.compute_value_at_risk() == pytest.approx(limit, rel=0.02)
    assert fit.compute_expected_shortfall() == pytest.approx(
        losses[losses > limit].mean(), rel=0.03
    )
    assert fit.compute_value_at_risk(side="short") == pytest.approx(
        np.quantile(-losses, 0.99), rel=0.02
    )
    gains = -losses[-losses > np.quantile(-losses, 0.99)]
    assert fit.compute_expected_shortfall(side="short") == pytest.approx(gains.mean(), rel=0.03)
    # Leverage skews sums of returns towards losses.
    assert 1 < fit.compute_value_at_risk(0.99, 9) / (3 * limit) < 1.3


@pytest.mark.parametrize("method", ["state-space", "likelihood"])
def test_quantile_intervals_cover(method):
    levels = np.array([0.1, 0.5, 0.9])
    actual, is_covered = np.exp(stats.norm.ppf(levels, scale=0.9)), []
    for seed in range(20):
        fit = fit_volatility(simulate_market(markets.LOG_NORMAL, 1250, seed)[0], DT, method=method)
        lower, upper = fit.compute_quantile_interval(levels)
        is_covered.append((lower < actual) & (actual < upper))
    assert np.mean(is_covered) > 0.85
    assert upper[1] / lower[1] < 5
    assert fit.compute_cdf_interval(upper)[0] == pytest.approx(levels, abs=1e-3)


def test_the_check_names_what_fails():
    rng = np.random.default_rng(0)
    assert np.mean([not check_transforms(rng.random(1000))[1] for _ in range(200)]) > 0.9
    normal = rng.normal(size=4001)
    cases = {
        "returns are autocorrelated": (normal[1:] - 0.3 * normal[:-1]) / 1.09**0.5,
        "losses exceed": np.where(normal < -1.5, 1.3 * normal, normal),
        "another shape": normal + 0.2,
        "sizes of returns depend": normal[np.argsort(np.abs(normal) + 10 * rng.random(4001))],
    }
    for description, shocks in cases.items():
        assert description in " ".join(check_transforms(stats.norm.cdf(shocks))[1])


def test_a_gap_lets_volatility_move():
    returns, _ = simulate_market(markets.LOG_NORMAL, 1000)
    gaps = np.where(np.arange(1000) == 500, 40, 0)[:, None]
    observations = Observations.from_series(
        ReturnSeries(returns[:, None], DT, ("a",), gaps=gaps), 0
    )
    model = fit_leverage_sample()[0]._result.dynamics[0].model
    _, lower, upper = np.log(
        FactorDynamics.from_observations(model, observations).estimate_history(0.95, False)
    )
    assert observations.locate_rows()[1][500] == 540
    assert (upper - lower)[500] > 1.3 * (upper - lower)[499]


def test_a_pilot_and_segments_reach_the_mode_on_any_number_of_threads(monkeypatch):
    fit, returns, _ = fit_leverage_sample()
    monkeypatch.setattr(fitting, "PILOT_STEP_COUNT", 1000)
    monkeypatch.setattr(fitting, "PILOT_SEGMENT_LENGTH", 500)
    monkeypatch.setattr(likelihood, "SEGMENT_LENGTH", 2000)
    summaries = []
    for thread_count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        summaries.append(summarise_series(fit_volatility(returns[:4000], DT)))
    assert summaries[0] == summaries[1]
    for key in ("leverage", "half_life_periods"):
        assert summaries[0]["model"][key] == pytest.approx(
            summarise_series(fit)["model"][key], rel=0.03
        )


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("forecast_volatility", (0,), "horizon"),
        ("compute_value_at_risk", (99,), "level"),
        ("compute_value_at_risk", (0.99, 2.5), "horizon"),
        ("evaluate_forecasts", (np.zeros((5, 2)),), "shape"),
        ("smooth_volatility", (0.95, "x"), "series"),
    ],
)
def test_bad_arguments_name_their_cause(method, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(fit_leverage_sample()[0], method)(*arguments)


def test_other_methods_refuse_answers_by_date():
    with pytest.raises(ValueError, match="needs a method with dynamics, such as state-space"):
        fit_volatility(simulate_returns(), 0.01, method="likelihood").smooth_volatility()


@pytest.mark.parametrize(
    "name",
    [
        "LEVERAGE",
        "HESTON",
        "SHARP_REGIMES",
        "LONG_MEMORY",
        "STALE",
        "LOGISTIC",
        "BURSTS",
        "CASCADE",
        "BOUNDED",
    ],
)
def test_market_models_have_their_stated_laws(name):
    model = getattr(markets, name)
    samples = [simulate_market(model, 200, seed) for seed in range(300)]
    returns, variance = np.transpose(samples, (1, 0, 2))
    u = np.linspace(-14, 10, 2401)
    cdf = np.cumsum(model.log_density(u)) * 0.01
    assert stats.kstest(np.log(variance[:, -1]), lambda x: np.interp(x, u, cdf)).pvalue > 0.01
    assert np.mean(returns**2) / DT == pytest.approx(variance.mean(), rel=0.05)


def test_ranges_and_realised_variances_sharpen_the_path_and_the_forecasts():
    _, variance = simulate_market(markets.LOG_NORMAL, 3000)
    steps = np.random.default_rng(1).normal(size=(3000, 50)) * np.sqrt(variance * DT / 50)[:, None]
    logs = steps.cumsum().reshape(3000, 50)
    table = np.exp(pd.DataFrame({"Close": logs[:, -1], "High": logs.max(1), "Low": logs.min(1)}))
    table["rv"] = 1e4 * np.sum(steps**2, axis=1)  # in squared percent
    returns, ranges = np.diff(logs[1499:, -1]), np.ptp(logs[1500:], axis=1)
    errors, scores = [], []
    cases = [({}, {}), ({"high_low": ["High", "Low"]}, {"ranges": ranges})]
    for options, arrays in [*cases, ({"realised": "rv"}, {"realised": table["rv"][1500:]})]:
        fit = fit_volatility(table[:1500], DT, columns="Close", **options)
        errors.append(np.std(np.log(fit.smooth_volatility()["volatility"] ** 2 / variance[1:1500])))
        forecasts = fit.evaluate_forecasts(returns, **arrays)["log_density"]
        np.testing.assert_allclose(fit.evaluate_forecasts(table)["log_density"], forecasts, 1e-6)
        scores.append(forecasts.mean())
    assert errors[1] < 0.7 * errors[0]
    assert errors[2] < 0.8 * errors[1]
    assert scores[2] > scores[1] > scores[0] + 0.01
    with pytest.raises(ValueError, match="Low >= High > 0 must hold"):
        fit_volatility(table, DT, columns="Close", high_low=["Low", "High"])


def test_value_at_risk_of_many_assets_fits_no_pair(monkeypatch):
    monkeypatch.setattr(pairs, "estimate_correlation", None)
    fit = fit_volatility(simulate_market(markets.LOG_NORMAL, 600)[0].reshape(3, -1).T, DT)
    assert fit.compute_value_at_risk().shape == (3,)
    with pytest.raises(TypeError, match="not callable"):
        fit.tabulate_correlations()


def test_a_shared_volatility_has_a_correlation_near_one():
    _, variance = simulate_market(markets.LOG_NORMAL, 6000)
    shocks = np.random.default_rng(1).normal(size=(6000, 2))
    fit = fit_volatility(shocks * np.sqrt(variance)[:, None], 1.0)
    assert fit.converged
    assert fit.log_volatility_correlation > 0.88
