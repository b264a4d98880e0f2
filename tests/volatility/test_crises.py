"""The default estimator after crashes, breaks, bad prices and closures, and on short samples."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from driftvol import fit_volatility, load_fit
from driftvol.models import markets

DT, NORMAL_RISK = 1e-4, 2.326  # the 99% value at risk of a standard normal return


def simulate_days(size, seed=0, model=markets.LOG_NORMAL):
    """Simulate returns of about 1% a day, and their volatility."""
    returns, variance = model.simulate(np.random.default_rng(seed), size, DT)
    return returns[:, 0], np.sqrt(variance[:, 0])


def to_prices(returns, index):
    return pd.Series(np.exp(np.append(0, returns).cumsum()), index, name="A")


def summarise_series(fit):
    return next(iter(fit.to_dict()["series"].values()))


@cache
def fit_calm_sample():
    return fit_volatility(simulate_days(1500)[0], DT)


def forecast_risks(returns):
    return fit_calm_sample().evaluate_forecasts(returns)["value_at_risk"].to_numpy()


@pytest.mark.parametrize("size", [1e-5, 1e-3, 0.15, 5.0])
def test_value_at_risk_follows_volatility_to_any_level(size):
    risks = forecast_risks(size * np.random.default_rng(1).normal(size=80))
    assert 0.6 < np.median(risks[40:]) / (NORMAL_RISK * size) < 1.7


def test_value_at_risk_does_not_drift_back_after_a_lasting_fall():
    returns = 0.01 * np.random.default_rng(1).normal(size=400)
    ratios = forecast_risks(returns / 100) * 100 / forecast_risks(returns)
    assert ratios[100:].mean() == pytest.approx(1, abs=0.1)


def test_value_at_risk_rises_with_the_size_of_the_last_move():
    sizes = 0.02 * 2.0 ** np.arange(8)
    risks = np.array([forecast_risks([-size, 0.0])[1] for size in sizes])
    assert np.all(np.diff(risks) > 0)
    assert np.all(risks > sizes / 6)
    crash = fit_volatility(np.append(simulate_days(1500)[0], -0.25), DT)
    assert 0.1 < crash.compute_value_at_risk() < 0.5


def test_frozen_prices_do_not_take_value_at_risk_to_zero():
    expected = forecast_risks(np.full(60, np.nan))
    np.testing.assert_allclose(forecast_risks(np.zeros(60)), expected, rtol=0.1)


def test_a_bad_price_counts_until_its_reversal():
    risks, expected = forecast_risks([0.7, -0.695, 0.01]), forecast_risks([np.nan, np.nan, 0.01])
    assert risks[1] > 5 * expected[1]
    assert risks[2] == pytest.approx(expected[2])


def test_the_rebound_after_a_second_crash_day_is_not_a_bad_price():
    returns = np.append(simulate_days(500)[0], [-0.13, -0.12, 0.115, 0.05])
    assert not fit_volatility(returns, DT).list_jumps()["reversed"].any()


def test_blocks_of_unadjusted_prices_are_listed_and_leave_the_volatility():
    returns, volatility = simulate_days(300)
    steps = [240, 244, 250, 253, 265, 272, 280]
    returns[steps] += np.log(15) * (-1) ** np.arange(7)
    fit = fit_volatility(returns, DT)
    assert fit.list_jumps().query("abs(increment) > 0.1")["time"].tolist() == steps
    lower, upper = summarise_series(fit)["latest"]["interval"]
    assert volatility[-1] / 3 < lower < volatility[-1] < upper < 3 * volatility[-1]


def test_a_peg_is_smoothed_within_the_band_and_is_part_of_the_law(tmp_path):
    returns, volatility = simulate_days(900)
    factors = np.repeat([1, 0.01], [600, 300])
    fit_volatility(returns * factors, DT).save(tmp_path / "fit.npz")
    fit, actual = load_fit(tmp_path / "fit.npz"), volatility * factors
    table = fit.smooth_volatility()
    assert np.mean((table["lower"] < actual) & (actual < table["upper"])) > 0.88
    assert np.abs(np.log(table["volatility"] / actual)).max() < np.log(4)
    assert fit.cdf(0.1**2) == pytest.approx(1 / 3, abs=0.25)


def test_value_at_risk_reacts_after_a_short_sample_without_persistence():
    rng = np.random.default_rng(0)
    fit = fit_volatility(0.01 * rng.normal(size=250), DT)
    assert not summarise_series(fit)["model"]["persistent"]
    risks = fit.evaluate_forecasts(0.03 * rng.normal(size=40))["value_at_risk"]
    assert risks[20:].median() > 2 * risks[0]


def test_the_intervals_of_a_constant_volatility_hold_it():
    is_covered = []
    for seed in range(8):
        fit = fit_volatility(np.random.default_rng(seed).normal(size=500), 1.0)
        lower, upper = fit.compute_quantile_interval([0.01, 0.1, 0.5, 0.9, 0.99])
        is_covered.append((lower < 1) & (upper > 1))
    assert np.all(np.mean(is_covered, axis=0) >= 7 / 8)
    binomial = fit_volatility(np.random.default_rng(0).choice([-1.0, 1.0], 500), 1.0)
    assert binomial.quantile([0.1, 0.9]) == pytest.approx(1, abs=0.3)
    lower, upper = binomial.compute_quantile_interval([0.01, 0.5, 0.99])
    assert np.all((lower < 1) & (upper > 1))


@pytest.mark.parametrize("seed", range(8))
def test_rms_volatility_is_that_of_all_squared_returns_over_the_calendar(seed):
    rng = np.random.default_rng(seed)
    index = pd.bdate_range("2010-01-04", periods=601)
    if seed % 4 == 3:
        hours = pd.timedelta_range("10h", "16h", freq="h")
        index = pd.DatetimeIndex(
            np.add.outer(index[:86].to_numpy(), hours.to_numpy()).ravel()[:601]
        )
    returns = simulate_days(600, seed)[0]
    returns[rng.choice(600, 3)] += rng.normal(0, 0.15, 3)
    returns[np.diff(index.day) != 0] *= 1 + seed % 3
    is_zero = rng.random(600) < rng.choice([0, 0.2, 0.5])
    if seed % 2:  # stale prices, and else a closed market
        prices = to_prices(returns, index).mask(np.append(False, is_zero)).ffill()
    else:
        prices = to_prices(np.where(is_zero, 0, returns), index)
    prices = prices.drop(index[200 : 200 + rng.integers(5, 150)])
    years = (prices.index[-1] - prices.index[0]) / pd.Timedelta(days=365.25)
    expected = np.sum(np.diff(np.log(prices)) ** 2) / years
    prices.iloc[100] *= 10
    actual = summarise_series(fit_volatility(prices))["model"]["rms_volatility"] ** 2
    assert actual == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("method", ["state-space", "likelihood"])
def test_zeros_of_a_closed_market_shorten_the_year(method):
    returns = simulate_days(1000)[0]
    closed, expected = (
        fit_volatility(values, periods_per_year=count, method=method).quantile(0.5)
        for values, count in ((np.insert(returns, np.arange(0, 1000, 4), 0), 250), (returns, 200))
    )
    assert closed == pytest.approx(expected)


def test_the_return_at_a_reopening_raises_value_at_risk():
    index = pd.bdate_range("2015-01-05", periods=505).delete(range(500, 504))
    returns = simulate_days(499)[0]
    calm, crash = (fit_volatility(to_prices(np.append(returns, x), index)) for x in (0.01, -0.15))
    assert crash.return_count == 500
    assert crash.compute_value_at_risk() > 1.5 * calm.compute_value_at_risk()


def test_intraday_value_at_risk_is_for_the_coming_bar_and_the_coming_day():
    days, times = pd.bdate_range("2020-01-06", periods=100), pd.timedelta_range("10h", "16h", 13)
    index = pd.DatetimeIndex(np.add.outer(days.to_numpy(), times.to_numpy()).ravel())
    sizes = 0.001 * np.tile([5, *np.linspace(2.5, 1, 12)], 100)[1:]
    returns = sizes * np.random.default_rng(0).normal(size=len(sizes))
    fit = fit_volatility(to_prices(returns, index).iloc[:1170])
    risks = fit.evaluate_forecasts(returns[1169:])["value_at_risk"] / (NORMAL_RISK * sizes[1169:])
    assert risks.to_numpy().reshape(10, 13).mean(axis=0) == pytest.approx(1, abs=0.3)
    latest = summarise_series(fit)["latest"]
    assert latest["value_at_risk"] == pytest.approx(NORMAL_RISK * 0.005, rel=0.25)
    daily = NORMAL_RISK * np.linalg.norm(sizes[:13])
    assert latest["daily_value_at_risk"] == pytest.approx(daily, rel=0.2)
    assert "Next day: 99% value at risk" in fit.summary()


def test_latest_has_its_date_and_a_gap_is_drawn_as_one():
    index = pd.bdate_range("2010-01-04", periods=601)
    table = pd.DataFrame(
        {name: to_prices(simulate_days(600, seed)[0], index) for seed, name in enumerate("AB")}
    )
    table.iloc[500:, 1] = np.nan
    fit = fit_volatility(table.drop(index[200:300]), columns=["A", "B"])
    times = [series["latest"]["time"] for series in fit.to_dict()["series"].values()]
    assert times == [f"{index[600]:%Y-%m-%d}", f"{index[499]:%Y-%m-%d}"]
    assert f"at the last return ({times[1]})" in fit.summary()
    axes = fit.plot_panel(Figure().subplots(), "history")
    assert [len(band.get_paths()) for band in axes.collections] == [2, 2]
