"""The variance of a year is the sum of squared returns over the calendar time that they span."""

import numpy as np
import pandas as pd
import pytest
from reading import read_prices

from driftvol import InputError
from driftvol.datasets.preprocessing_log import PreprocessingLog

YEAR = pd.Timedelta(days=365.25)
# The step, the number of weeks, and when the market is open in local time.
MARKETS = {
    "daily": ("D", 60, lambda t: t.day_of_week < 5),
    "daily, Sunday to Thursday": ("D", 60, lambda t: ~t.day_of_week.isin([4, 5])),
    "daily, every day": ("D", 60, lambda t: t.day_of_week < 7),
    "currency": ("1h", 30, lambda t: t.day_of_week < 5),
    "crypto": ("1h", 30, lambda t: t.day_of_week < 7),
    "shares": ("15min", 30, lambda t: (t.day_of_week < 5) & (t.hour >= 9) & (t.hour < 16)),
    "shares with lunch": ("5min", 12, lambda t: (t.day_of_week < 5) & t.hour.isin([9, 10, 13, 14])),
}


def simulate_prices(times, seed=0):
    changes = np.random.default_rng(seed).normal(0, 0.002, len(times))
    return pd.Series(100 * np.exp(changes.cumsum()), times, name="price")


def compute_annual_variance(series, column=0):
    return np.nanmean(series.values[:, column] ** 2) / series.dt


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland", "America/Los_Angeles"])
@pytest.mark.parametrize("market", MARKETS)
def test_closed_periods_may_be_absent_blank_or_filled(market, zone):
    step, weeks, is_open = MARKETS[market]
    start = pd.Timestamp("2023-01-02 16:00" if step == "D" else "2023-01-02", tz=zone)
    times = pd.date_range(start, start + pd.DateOffset(weeks=weeks), freq=step, inclusive="left")
    prices = simulate_prices(times[is_open(times)])
    blank = prices.reindex(times)
    forms = [prices, blank, blank.ffill()]
    if zone:
        forms.append(blank.ffill().tz_convert(None))
    returns = np.log(prices).diff()
    expected = (returns**2).sum() / (pd.Timedelta(weeks=weeks) / YEAR)
    for form in forms:
        series = read_prices(form)
        assert len(series) == returns.count()
        assert compute_annual_variance(series) == pytest.approx(expected, rel=0.02)


def test_missing_bars_are_not_closures():
    prices = simulate_prices(pd.date_range("2023", periods=5000, freq="h"))
    series = read_prices(prices[np.random.default_rng(0).random(5000) > 0.2])
    assert 1 / series.dt == pytest.approx(8766, rel=0.01)


def test_stale_prices_on_trading_days_are_kept():
    prices = simulate_prices(pd.bdate_range("2020", periods=600))
    stale = prices.mask(np.arange(600) * 7 % 11 > 4).ffill()
    np.testing.assert_array_equal(read_prices(stale).values[:, 0], np.diff(np.log(stale)))


FIVE_DAY_PRICES = simulate_prices(pd.bdate_range("2020-01-06", periods=500), 1).drop(
    pd.bdate_range("2020-06", "2020-07")
)
SEVEN_DAY_PRICES = simulate_prices(pd.date_range("2020-01-01", periods=700), 2)
LATE_PRICES = simulate_prices(pd.bdate_range("2021", periods=200), 3)
ASSETS = pd.concat(
    {"five": FIVE_DAY_PRICES, "seven": SEVEN_DAY_PRICES, "late": LATE_PRICES}, axis=1, sort=True
)
LONG = ASSETS.rename_axis(index="date", columns="ticker").stack().dropna().reset_index(name="close")


@pytest.mark.parametrize("data", [ASSETS, LONG, LONG.sample(frac=1, random_state=0)])
def test_an_asset_does_not_depend_on_the_others(data):
    series = read_prices(data, columns=list(ASSETS) if data is ASSETS else None)
    assert sorted(series.names) == sorted(ASSETS)
    for column, name in enumerate(series.names):
        expected = read_prices(ASSETS[name] if data is ASSETS else ASSETS[name].dropna())
        rows = ~np.isnan(series.values[:, column])
        raw = (series.values * series.seasonal_factors)[rows, column]
        np.testing.assert_allclose(raw, expected.values[:, 0] * expected.get_factors(0))
        np.testing.assert_array_equal(series.times[rows], expected.times)
        np.testing.assert_array_equal(series.gaps[rows, column], expected.gaps[:, 0])
        assert compute_annual_variance(series, column) == pytest.approx(
            compute_annual_variance(expected)
        )


def test_a_five_day_asset_filled_to_seven_days():
    five = simulate_prices(pd.bdate_range("2020-01-01", periods=500), 1)
    series = read_prices(pd.concat({"a": five, "b": SEVEN_DAY_PRICES}, axis=1, sort=True).ffill())
    assert compute_annual_variance(series) == pytest.approx(
        compute_annual_variance(read_prices(five))
    )


def test_tickers_are_selected_and_the_rest_counted():
    series = read_prices(LONG, tickers=["late", "five"], log=(log := PreprocessingLog()))
    assert series.names == ("late", "five")
    assert log.left_out["rows of another ticker or of none"] == 700
    with pytest.raises(InputError, match="--ticker"):
        read_prices(LONG.rename(columns={"ticker": "which"}))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_date_range_is_inclusive_and_local(zone):
    series = read_prices(SEVEN_DAY_PRICES.tz_localize(zone), start="2020-03", end="2020-12")
    np.testing.assert_allclose(
        series.values[:, 0], np.diff(np.log(SEVEN_DAY_PRICES["2020-03":"2020-12"]))
    )
    with pytest.raises(InputError, match="--start"):
        read_prices(SEVEN_DAY_PRICES, start="01/02/2020")


def test_extra_columns_are_aligned_with_the_returns():
    table = pd.DataFrame({"close": FIVE_DAY_PRICES, "high": FIVE_DAY_PRICES + 1})[::-1]
    series = read_prices(table, extra_columns=["High"])
    np.testing.assert_array_equal(
        series.extra_columns["High"][:, 0], FIVE_DAY_PRICES[series.times] + 1
    )
