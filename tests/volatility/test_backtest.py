"""Backtests, and the tests of coverage against their formulas."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from driftvol import InputError, backtest_volatility, fit_volatility
from driftvol.cli.main import main
from driftvol.models import markets
from driftvol.volatility.backtest import coverage

RETURNS = markets.LEVERAGE.simulate(np.random.default_rng(0), 500, 1e-4)[0][:, 0]
OPTIONS = {"window": 400, "refit_interval": 50}
RISK_COLUMNS = ["variance", "value_at_risk", "expected_shortfall"]


@cache
def backtest_returns():
    return backtest_volatility(RETURNS, level=0.95, **OPTIONS)


def test_a_backtest_equals_fits_of_its_windows():
    table = backtest_returns().to_frame()
    assert list(table["time"]) == list(range(400, 500))
    # The second fit starts from the first, and so ends near the mode, at another point.
    for start, tolerance in ((0, 1e-9), (50, 0.05)):
        fit = fit_volatility(RETURNS[start : start + 400])
        expected = fit.evaluate_forecasts(RETURNS[start + 400 : start + 450], 0.95)
        assert list(table) == [*expected, "expected_shortfall"]
        np.testing.assert_allclose(
            table[RISK_COLUMNS[:2]][start : start + 50], expected[RISK_COLUMNS[:2]], rtol=tolerance
        )
        differences = table["log_density"][start : start + 50].to_numpy() - expected["log_density"]
        assert np.abs(differences).max() < tolerance
        assert table["expected_shortfall"][start] == pytest.approx(
            fit.compute_expected_shortfall(0.95), rel=tolerance
        )


def test_a_growing_window_a_horizon_and_the_short_side():
    options = {"window": 200, "refit_interval": 295, "growing": True, "path_count": 2000}
    backtest = backtest_volatility(RETURNS, level=0.9, horizon=5, side="short", **options)
    last, fit = backtest.to_frame().iloc[-1], fit_volatility(RETURNS[:495])
    assert (last["time"], last["increment"]) == (495, pytest.approx(RETURNS[495:].sum()))
    assert last["variance"] == pytest.approx(
        np.sum(fit.forecast_volatility(5)["rms_volatility"] ** 2)
    )
    assert last["value_at_risk"] == pytest.approx(
        fit.compute_value_at_risk(0.9, 5, side="short"), rel=0.1
    )
    table, scores = backtest.to_frame()[::5], backtest.tabulate_scores().iloc[0]
    assert (scores["tested"], scores["breaches"]) == (
        60,
        np.sum(table["increment"] > table["value_at_risk"]),
    )


@pytest.mark.parametrize(("frequency", "horizon"), [("B", 1), ("B", 3), ("4h", 1)])
def test_changing_later_returns_changes_no_earlier_forecast(frequency, horizon):
    rng = np.random.default_rng(horizon + len(frequency))
    index, first = pd.date_range("2020-01-06", periods=260, freq=frequency), rng.integers(205, 250)
    returns = RETURNS[:260] * (1 + 2 * (index.hour == 8))
    changed = np.append(returns[:first], [-0.3, *rng.choice([0, 0.3, 0.01], 259 - first)])
    options = {"window": 200, "refit_interval": 30, "horizon": horizon, "path_count": 200}
    expected, actual = (
        backtest_volatility(pd.Series(np.exp(values.cumsum()), index), **options)
        for values in (returns, changed)
    )
    for method in ("state-space", "riskmetrics"):
        before, after = (
            item.to_frame(method).set_index("time")[RISK_COLUMNS] for item in (expected, actual)
        )
        np.testing.assert_allclose(after[: index[first]], before[: index[first]], rtol=1e-6)
        assert np.all(after[index[first + 1] :].iloc[0] > 1.1 * before.loc[index[first + 1]])


def test_riskmetrics_and_the_scores_equal_their_formulas():
    variances = [np.mean(RETURNS[:400] ** 2)]
    for value in RETURNS[:-1]:
        variances.append(0.94 * variances[-1] + 0.06 * value**2)
    variances, returns = np.array(variances[400:]), RETURNS[400:]
    law, table = stats.norm(scale=variances**0.5), backtest_returns().to_frame("riskmetrics")
    shortfalls = variances**0.5 * stats.norm.expect(lb=stats.norm.ppf(0.95), conditional=True)
    expected = [returns, law.logpdf(returns), variances, law.ppf(0.95), shortfalls]
    np.testing.assert_allclose(table.iloc[:, 2:].T, expected, rtol=1e-7)
    scores = backtest_returns().to_dict()["series"]["1"]["riskmetrics"]
    assert scores["qlike"] == pytest.approx(np.mean(np.log(variances) + returns**2 / variances))
    assert scores["breaches"] == np.sum(returns < law.ppf(0.05))
    assert scores["shortfall_p"] == pytest.approx(
        coverage.compute_shortfall_p_value(law.cdf(returns), 0.05)
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_coverage_tests_equal_their_formulas(seed):
    transforms = np.random.default_rng(seed).random(400).repeat(1 + (np.arange(400) % 9 == 0))
    hits, n, p = transforms < 0.1, len(transforms), 0.1
    x = hits.sum()
    ratio = (1 - p) ** (n - x) * p**x / ((1 - x / n) ** (n - x) * (x / n) ** x)
    assert coverage.compute_kupiec_p_value(hits, p) == pytest.approx(
        stats.chi2.sf(-2 * np.log(ratio), 1)
    )
    n00, n01, n10, n11 = (
        np.sum((hits[:-1] == i) & (hits[1:] == j)) for i in (0, 1) for j in (0, 1)
    )
    p0, p1, pooled = n01 / (n00 + n01), n11 / (n10 + n11), (n01 + n11) / (n - 1)
    ratio = (1 - pooled) ** (n00 + n10) * pooled ** (n01 + n11)
    ratio /= (1 - p0) ** n00 * p0**n01 * (1 - p1) ** n10 * p1**n11
    assert coverage.compute_christoffersen_p_value(hits) == pytest.approx(
        stats.chi2.sf(-2 * np.log(ratio), 1)
    )
    score = n**0.5 * (np.mean((p - transforms) * hits / p) - p / 2) / np.sqrt(p * (1 / 3 - p / 4))
    assert coverage.compute_shortfall_p_value(transforms, p) == pytest.approx(
        2 * stats.norm.sf(abs(score))
    )


def test_the_coverage_tests_hold_their_size_and_have_power():
    def compute_rejection_rates(samples):
        p_values = [
            (
                coverage.compute_kupiec_p_value(transforms < 0.05, 0.05),
                coverage.compute_christoffersen_p_value(transforms < 0.05),
                coverage.compute_shortfall_p_value(transforms, 0.05),
            )
            for transforms in samples
        ]
        return np.mean(np.array(p_values) < 0.05, axis=0)

    uniforms = np.random.default_rng(0).random((1000, 2500))
    assert compute_rejection_rates(uniforms) == pytest.approx(0.05, abs=0.02)  # 3 standard errors
    assert np.all(compute_rejection_rates(0.6 * uniforms[:50].repeat(2, axis=1)) > 0.9)


def test_basel_zones_are_those_of_its_table():
    zones = [coverage.find_basel_zone(np.arange(300) < 50 + count, 0.01) for count in range(12)]
    assert zones == ["green"] * 5 + ["yellow"] * 5 + ["red"] * 2
    assert coverage.compute_christoffersen_p_value(np.zeros(1, bool)) == 1


def test_the_figure_shows_returns_limits_and_breaches():
    table = backtest_returns().to_frame()
    returns, limits, _, breaches = backtest_returns().plot(Figure()).axes[0].lines
    np.testing.assert_array_equal(returns.get_ydata(), RETURNS[400:])
    np.testing.assert_array_equal(limits.get_ydata(), -table["value_at_risk"])
    assert (
        list(breaches.get_xdata()) == list(table.query("increment < -value_at_risk")["time"]) != []
    )


def test_the_command_goes_on_past_a_short_series_and_frozen_prices(tmp_path, capsys):
    prices = np.exp(np.append(RETURNS[:150], np.zeros(150)).cumsum())
    table = pd.DataFrame({"$A": prices, "B": np.where(np.arange(300) < 80, prices, np.nan)})
    table.set_axis(pd.bdate_range("2020", periods=300, name="date")).to_csv(tmp_path / "in.csv")
    options = f"--columns $A B --window 100 --refit-interval 150 --side short --out {tmp_path}"
    assert main(["backtest", str(tmp_path / "in.csv"), *options.split()]) == 0
    text = capsys.readouterr().out
    assert "'B' has 79 returns, and window + horizon is 101" in text
    assert "1 of 2 fits of '$A'" in text
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["files"] == ["forecasts.csv", "scores.csv", "figure.png", "summary.json"]
    assert (summary["side"], summary["series"]["$A"]["state-space"]["tested"]) == ("short", 199)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 10}, "window must be an integer from 50"),
        ({}, "has 500 returns"),
        ({"refit_interval": 0}, "refit_interval"),
        ({"level": 99}, "level"),
        ({"method": "mellin"}, "no option 'method'"),
        ({"realised": np.ones(3)}, "a value for each of the 500"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        backtest_volatility(RETURNS, **options)
