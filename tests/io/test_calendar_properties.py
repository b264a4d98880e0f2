"""A generated calendar gives its known volatility or a question, and never another number."""

import numpy as np
import pandas as pd
import pytest
from reading import read_prices

from driftvol import InputError

# The hours at which each session opens and closes.
SCHEDULES = (
    [(9.5, 16)],
    [(9.5, 11.5), (13, 15)],
    [(9, 10.25), (10.5, 11.5), (13.5, 15), (21, 23)],
    [(0, 2.5), (9, 15), (21, 24)],
    [(0, 23)],
    [(0, 24)],
)


def simulate_market(rng):
    """Return intraday prices, and the volatility of a year of such days."""
    minutes, schedule = rng.choice([5, 15, 30, 60]), SCHEDULES[rng.integers(len(SCHEDULES))]
    hours = np.concatenate([np.arange(a, b - 1e-9, minutes / 60) for a, b in schedule])
    day_count = max(rng.choice([8, 12, 30, 90]), 300 // len(hours))
    days_per_week = rng.choice([5, 5, 7])
    start = pd.Timestamp("2023-01-02") + pd.Timedelta(days=rng.integers(365))
    days = pd.date_range(start, periods=day_count, freq="B" if days_per_week == 5 else "D")
    days = days[rng.random(day_count) > 0.04 * (day_count >= 30)]  # holidays
    times = pd.DatetimeIndex(np.add.outer(days, pd.to_timedelta(hours, "h").round("s")).ravel())
    is_pause = times.diff() > pd.Timedelta(minutes=minutes)
    returns = rng.normal(0, 0.001, len(times)) * np.where(is_pause, rng.choice([0.5, 1, 3]), 1)
    years = day_count / days_per_week * 7 / 365.25
    return pd.Series(100 * np.exp(returns.cumsum()), times), np.sqrt(returns @ returns / years)


def compute_volatility(series):
    return np.sqrt(np.nanmean(series.values**2) / series.dt)


@pytest.mark.parametrize("seed", range(40))
def test_sessions_breaks_holidays_and_blank_rows(seed):
    rng = np.random.default_rng(seed)
    prices, expected = simulate_market(rng)
    grid = prices.asfreq(prices.index.diff().min())
    forms = [prices, prices[::-1], prices.mask(rng.random(len(prices)) < 0.1)]
    if grid.count() == len(prices):
        forms += [grid, grid.ffill()]
    for form in forms:
        assert compute_volatility(read_prices(form)) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("seed", range(40))
def test_a_change_of_frequency_is_fitted_or_reported(seed):
    rng = np.random.default_rng(seed)
    frequencies = rng.choice(["5min", "15min", "h", "D", "W", "ME"], 2, replace=False)
    counts = rng.choice([30, 250, 1000], 2)
    first = pd.date_range("1950-01-07 12:00", periods=counts[0], freq=frequencies[0])
    times = first.append(pd.date_range(first[-1], periods=counts[1], freq=frequencies[1])[1:])
    years = np.diff(times) / pd.Timedelta(days=365.25)
    returns = 0.2 * np.sqrt(years) * rng.choice([-1, 1], len(years))
    prices = pd.Series(np.exp(returns.cumsum()), times[1:])
    try:
        actual = compute_volatility(read_prices(prices, kind="prices"))
    except InputError as error:
        actual = str(error)
    assert "--start" in str(actual) or actual == pytest.approx(0.2, rel=0.06)


def test_a_change_of_frequency_names_its_dates():
    times = pd.bdate_range("2023-01-02", periods=100).append(
        pd.bdate_range("2023-05-22", periods=500, freq="5min")
    )
    prices = pd.Series(np.exp(np.random.default_rng(0).normal(0, 0.01, 600).cumsum()), times)
    with pytest.raises(InputError, match=r"row 1 \(2023-01-02\) to .* \(2023-05-22\).*--start"):
        read_prices(prices)
    assert 1 / read_prices(prices, end="2023-05-19").dt == pytest.approx(261, rel=0.02)


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.7])
def test_absent_days_are_no_change_of_frequency(fraction):
    rng, times = np.random.default_rng(0), pd.bdate_range("2000", periods=3000)
    prices = pd.Series(np.exp(rng.normal(0, 0.2 / 261**0.5, 3000).cumsum()), times)
    series = read_prices(prices[rng.random(3000) > fraction])
    assert compute_volatility(series) == pytest.approx(0.2, rel=0.1)


def test_a_split_at_night_does_not_count_as_overnight_variance():
    prices, expected = simulate_market(np.random.default_rng(3))
    series = read_prices(prices.mask(prices.index >= prices.index[200].ceil("D"), prices / 2))
    raw = series.values * series.seasonal_factors
    series.values[np.abs(raw) > 0.5] = np.nan
    assert compute_volatility(series) == pytest.approx(expected, rel=0.06)


def test_a_scheduled_break_is_one_period():
    times = pd.date_range("2023-01-02", periods=24 * 70, freq="h")
    times = times[times.hour.isin([10, 11, 13, 14])]
    prices = pd.Series(np.exp(np.random.default_rng(0).normal(0, 0.01, 280).cumsum()), times)
    assert 1 / read_prices(prices).dt == pytest.approx(4 * 365.25, rel=0.03)


@pytest.mark.parametrize(("step", "frequency", "fraction"), [("h", 8766, 0.2), ("B", 261, 0.85)])
def test_a_missing_return_takes_its_time_with_it(step, frequency, fraction):
    rng, times = np.random.default_rng(0), pd.date_range("2023", periods=4000, freq=step)
    returns = pd.Series(rng.choice([-0.2, 0.2], 4000) / frequency**0.5, times)
    series = read_prices(returns.mask(rng.random(4000) < fraction), kind="returns")
    assert compute_volatility(series) == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize(("frequency", "expected"), [("W-MON", 52.18), ("MS", 12), ("B", 260.9)])
@pytest.mark.parametrize("offset", [0, 3])
def test_dividend_rows_hold_no_period(frequency, expected, offset):
    times = pd.date_range("2000", periods=400, freq=frequency)
    prices = pd.Series(np.exp(np.random.default_rng(0).normal(0, 0.02, 400).cumsum()), times)
    dividends = pd.Series(np.nan, times[2:-9:6] + pd.Timedelta(days=offset))
    series = read_prices(pd.concat([dividends, prices]).sort_index(kind="stable"))
    np.testing.assert_allclose(series.values[:, 0], np.diff(np.log(prices)))
    assert 1 / series.dt == pytest.approx(expected, rel=0.005)


def test_illiquid_weekdays_are_not_weekends():
    rng, times = np.random.default_rng(0), pd.bdate_range("2018", periods=1500)
    prices = pd.Series(np.exp(rng.normal(0, 0.02, 1500).cumsum()), times)
    stale = prices.mask((rng.random(1500) < 0.9) & (times > times[0])).ffill()
    assert len(read_prices(stale)) == len(read_prices(stale.asfreq("D").ffill())) == 1499
