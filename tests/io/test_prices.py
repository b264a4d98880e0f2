import numpy as np
import pandas as pd
import pytest
from samples import simulate_returns

from driftvol import fit_volatility
from driftvol.api.volatility.input import read_return_series
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.io.options import PriceOptions

RETURNS = simulate_returns(size=1500, correlation=0.5) / 10
DAILY = pd.DataFrame(
    np.exp(RETURNS.cumsum(axis=0)), pd.bdate_range("2010-01-04", periods=1500), ["a", "b"]
)


def get_quantiles(fit):
    return np.sqrt(fit.quantile([0.1, 0.5, 0.9]))


def simulate_sessions(days, bars=390, seed=0):
    """Minute prices of 20% volatility, with a busy open and large jumps overnight."""
    rng = np.random.default_rng(seed)
    pattern = 1 + 2 * np.exp(-np.arange(bars) / 30)
    changes = rng.normal(size=(days, bars)) * pattern / np.sqrt(np.mean(pattern**2))
    changes = np.column_stack([rng.normal(0, 15, days), changes]) * 0.2 / np.sqrt(252 * bars)
    opens = pd.bdate_range("2024-03-01 09:30", periods=days, normalize=False).to_numpy()
    times = np.add.outer(opens, np.arange(bars + 1) * np.timedelta64(60, "s")).ravel()
    return pd.Series(np.exp(changes.ravel().cumsum()), times)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (None, DAILY),
        (None, np.log(DAILY).diff()),
        ("log-prices", np.log(DAILY)),
        ("simple-returns", DAILY.pct_change()),
        ("prices", DAILY[::-1].reset_index()),
    ],
)
def test_kinds_give_the_fit_of_the_array(kind, data):
    fit = fit_volatility(data, kind=kind, columns=["a", "b"])
    assert 1 / fit.dt == pytest.approx(261, abs=0.3)
    np.testing.assert_allclose(
        get_quantiles(fit), get_quantiles(fit_volatility(RETURNS[1:], fit.dt)), 1e-4
    )


def test_without_dates_results_are_per_period():
    fit = fit_volatility(DAILY.a.reset_index(drop=True))
    assert "per period" in fit.summary()
    annual = fit_volatility(DAILY.a.reset_index(drop=True), periods_per_year=400)
    np.testing.assert_allclose(get_quantiles(annual), 20 * get_quantiles(fit), 1e-4)


@pytest.mark.parametrize(("frequency", "expected"), [("D", 365.25), ("W", 52.18), ("h", 8766)])
def test_periods_per_year_come_from_the_dates(frequency, expected):
    prices = DAILY.a.set_axis(pd.date_range("2000-01-01", periods=1500, freq=frequency))
    assert 1 / fit_volatility(prices).dt == pytest.approx(expected, 1e-3)


def test_a_return_across_a_gap_counts_for_all_its_periods():
    prices = DAILY.a.drop(DAILY.index[500:700])
    series, _ = read_return_series(prices, None, PriceOptions(), PreprocessingLog())
    assert series.seasonal_factors[499, 0] ** 2 == pytest.approx(201, rel=0.01)
    assert series.gaps[499, 0] == pytest.approx(200, rel=0.01)
    summary = fit_volatility(prices).to_dict()
    assert (summary["left_out"], summary["returns"]) == ({}, len(prices) - 1)
    assert summary["periods_per_year"] == pytest.approx(261, abs=0.5)


def test_many_missing_prices_do_not_lengthen_the_returns():
    incomplete = DAILY.a.mask(np.random.default_rng(0).random(1500) < 0.25)
    summary = fit_volatility(incomplete).to_dict()
    assert (
        summary["returns"] == incomplete.diff().count() == 1499 - sum(summary["left_out"].values())
    )
    assert summary["periods_per_year"] == pytest.approx(261, abs=0.5)


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Sydney"])
def test_nights_are_included_and_seasonality_is_removed(zone):
    prices = simulate_sessions(40)
    fit = fit_volatility(prices.tz_localize(zone))
    assert fit.to_dict()["returns"] == len(prices) - 1
    expected = np.sqrt((np.log(prices).diff() ** 2).sum() / (8 * 7 / 365.25))
    np.testing.assert_allclose(get_quantiles(fit), expected, rtol=0.12)


def test_dates_and_times_in_two_columns():
    prices = simulate_sessions(5)
    table = pd.DataFrame(
        {
            "day": prices.index.strftime("%Y-%m-%d"),
            "time": prices.index.strftime("%H:%M"),
            "price": prices.to_numpy(),
        }
    )
    np.testing.assert_allclose(
        get_quantiles(fit_volatility(table)), get_quantiles(fit_volatility(prices))
    )


def test_ticks_with_bid_ask_bounce_are_resampled():
    rng = np.random.default_rng(1)
    seconds = np.sort(rng.uniform(0, 23_400, (20, 8000)))
    shocks = rng.normal(size=seconds.shape) * np.sqrt(np.diff(seconds, prepend=0) / 23_400 / 365)
    bounce = rng.choice([-1e-4, 1e-4], seconds.size)
    times = pd.to_datetime((seconds + 86_400 * np.arange(20)[:, None]).ravel(), unit="s")
    fit = fit_volatility(pd.Series(np.exp(0.2 * shocks.ravel().cumsum() + bounce), times))
    assert "clock" in fit.summary()
    assert get_quantiles(fit)[1] == pytest.approx(0.2, rel=0.08)


def test_a_given_clock_sets_the_step():
    fit = fit_volatility(simulate_sessions(20), clock=300)
    assert fit.to_dict()["returns"] == 20 * 79 - 1
    assert 1 / fit.dt == pytest.approx(365.25 * 5 / 7 * 79, rel=0.03)
    assert get_quantiles(fit)[1] == pytest.approx(0.2 * (1 + 15**2 / 390) ** 0.5, rel=0.1)
    with pytest.raises(ValueError, match="timestamps"):
        fit_volatility(DAILY.a.reset_index(drop=True), clock=300)


def test_returns_keep_their_times_and_seasonal_factors():
    prices = simulate_sessions(5)
    series, _ = read_return_series(prices, None, PriceOptions(), PreprocessingLog())
    expected = np.log(prices).diff().iloc[1:]
    np.testing.assert_array_equal(series.times, expected.index)
    np.testing.assert_allclose((series.values * series.seasonal_factors)[:, 0], expected)
    np.testing.assert_array_equal(np.sign(series.values[:, 0]), np.sign(expected))
