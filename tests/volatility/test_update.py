"""Extending a fit with later rows, and scoring its forecasts of them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from driftvol import InputError, fit_volatility, load_fit
from driftvol.cli.main import main
from driftvol.models import markets

SIZE = 300  # of the fitted rows; 30 follow
DAYS = pd.bdate_range("2015-01-05", periods=SIZE + 30, name="date")
RISK_COLUMNS = ["variance", "value_at_risk"]


def simulate_prices(seed=0, index=DAYS):
    returns = markets.LEVERAGE.simulate(np.random.default_rng(seed), len(index), 1e-4)[0][:, 0]
    return pd.Series(50 * np.exp(returns.cumsum()), index, name="A")


PRICES = simulate_prices()


@cache
def fit_prices():
    return fit_volatility(PRICES[:SIZE])


def build_crisis():
    """A bad price across the border of the sample, a crash, a closure, and a late second asset."""
    table = pd.DataFrame({"A": PRICES, "B": simulate_prices(1)})
    table.iloc[[SIZE - 1, SIZE + 3], 0] *= 3
    table.iloc[SIZE + 6 :, 0] *= 0.7
    table.iloc[SIZE - 2 : SIZE + 2, 1] = np.nan
    return table.drop(DAYS[SIZE + 8 : SIZE + 27]), {}


def build_stale_prices():
    is_stale = np.random.default_rng(0).random(len(DAYS)) < 0.4
    return PRICES.mask(is_stale).ffill()[: SIZE + 10].to_frame(), {}


def build_intraday_bars():
    """With a change of the clock, and a missing bar."""
    hours = pd.timedelta_range("10h", "16h", freq="2h")
    index = pd.DatetimeIndex(np.add.outer(DAYS[:78].to_numpy(), hours.to_numpy()).ravel())
    index += pd.to_timedelta(1 * (np.arange(312) >= SIZE + 4), "h")
    returns = np.diff(np.log(simulate_prices(index=index)), prepend=0) * np.tile([5, 2, 1, 1], 78)
    return pd.DataFrame({"A": np.exp(np.append(0, returns[1:]).cumsum())}, index).drop(
        index[SIZE + 6]
    ), {}


def build_measured_percent_returns():
    table = (100 * np.log(PRICES).diff()).to_frame()[1 : SIZE + 9]
    table["rv"] = table["A"] ** 2 + np.random.default_rng(0).gamma(4, size=len(table))
    table.iloc[SIZE + 2] = np.nan
    return table, {"columns": "A", "percent": True, "realised": "rv"}


def build_array():
    return np.diff(np.log(PRICES.to_numpy()))[: SIZE + 8], {}


@pytest.mark.parametrize(
    "build_case",
    [
        build_crisis,
        build_stale_prices,
        build_intraday_bars,
        build_measured_percent_returns,
        build_array,
    ],
)
def test_updates_row_by_row_equal_one_update_and_the_scored_forecasts(build_case, tmp_path):
    data, options = build_case()
    fit = stepped = fit_volatility(data[:SIZE], **options)
    risks = []
    for row in range(SIZE, len(data)):
        risks.append(np.ravel(stepped.compute_value_at_risk())[0])
        stepped = stepped.update(data[row : row + 1])
        if row == SIZE + 3:
            stepped.save(tmp_path / "fit.npz")
            stepped = load_fit(tmp_path / "fit.npz")
    whole = fit.update(data[SIZE:] if build_case is build_array else data)
    for name, table in whole.to_tables().items():
        pd.testing.assert_frame_equal(stepped.to_tables()[name], table, rtol=1e-7)
    assert stepped.summary() == whole.summary()
    np.testing.assert_array_equal(whole.quantile(0.5), fit.quantile(0.5))
    scored = fit.evaluate_forecasts(data[SIZE:], series=0, percent=options.get("percent"))
    # Only the scored forecasts know of a closure or a missing bar before their return.
    assert np.count_nonzero(~np.isclose(scored["value_at_risk"], risks, rtol=1e-7)) == (
        build_case in (build_crisis, build_intraday_bars)
    )


def test_an_update_extends_the_history_and_lists_later_bad_prices():
    table, _ = build_crisis()
    fit = fit_volatility(table["A"][:SIZE])
    updated = fit.update(table["A"])
    assert list(updated.smooth_volatility()["time"]) == list(table.index[1:])
    assert updated.return_count == len(table) - 1 > fit.return_count
    jumps = updated.list_jumps().set_index("time")
    assert list(jumps.index[jumps["reversed"]]) == list(DAYS[SIZE + np.array([-1, 0, 3, 4])])
    assert jumps["increment"][DAYS[SIZE + 6]] == pytest.approx(
        np.log(table["A"]).diff().iloc[SIZE + 6]
    )
    assert f"({DAYS[-1]:%Y-%m-%d})" in updated.summary()
    assert updated.update(table["A"]).summary() == updated.summary()
    pd.testing.assert_frame_equal(updated.filter_volatility()[: SIZE - 1], fit.filter_volatility())


def test_later_bars_are_read_by_their_time_of_day():
    table, _ = build_intraday_bars()
    risks = fit_volatility(table[:SIZE]).evaluate_forecasts(table)["value_at_risk"].to_numpy()
    assert np.flatnonzero(risks > risks.max() / 2).tolist() == [0, 4, 7]


def test_every_form_of_the_later_data_gives_the_same_forecasts(tmp_path):
    returns, fit = np.log(PRICES).diff(), fit_prices()
    PRICES.to_csv(tmp_path / "prices.csv")
    expected = fit.evaluate_forecasts(returns[SIZE:].to_numpy())
    weekends = PRICES[SIZE:].asfreq("D").ffill()
    for data, options in [
        *((data, {}) for data in (PRICES, PRICES[SIZE:], PRICES[::-1], weekends)),
        *((data, {}) for data in (returns, returns[SIZE:].rename("r"), tmp_path / "prices.csv")),
        (100 * returns[SIZE:], {"percent": True}),
        (np.log(PRICES), {"kind": "log-prices"}),
        (PRICES.pct_change(), {"kind": "simple-returns"}),
    ]:
        actual = fit.evaluate_forecasts(data, **options)
        assert list(actual["time"]) == list(DAYS[SIZE:])
        np.testing.assert_allclose(actual.iloc[:, 2:], expected.iloc[:, 2:], rtol=1e-7)


def test_a_fit_of_a_stream_takes_prices_that_start_at_one_of_its_rows():
    fit = fit_volatility(pa.Table.from_pandas(PRICES[:SIZE].reset_index()).to_reader())
    expected = fit_prices().update(PRICES).compute_value_at_risk()
    assert fit.update(PRICES[SIZE - 1 :]).compute_value_at_risk() == pytest.approx(expected)
    with pytest.raises(InputError, match="must start at one of its rows"):
        fit.update(PRICES[SIZE:])


def test_a_long_table_and_trades_are_read_as_the_sample_was():
    long = (
        build_crisis()[0].melt(var_name="ticker", value_name="close", ignore_index=False).dropna()
    )
    fit = fit_volatility(long[long.index < DAYS[SIZE]], columns="close")
    updated = fit.update(long[long.index == DAYS[SIZE]])  # which lacks B
    assert list(updated.smooth_volatility().groupby("series")["time"].max()) == [
        DAYS[SIZE],
        DAYS[SIZE - 3],
    ]
    seconds = np.random.default_rng(0).exponential(5, 2000).cumsum()
    trades = simulate_prices(index=DAYS[0] + pd.to_timedelta(seconds, "s"))
    actual = (
        fit_volatility(trades[:1000], clock=60).update(trades[:1500]).evaluate_forecasts(trades)
    )
    expected = np.log(trades).resample("60s", closed="right", label="right").last().diff()[:-1]
    np.testing.assert_allclose(actual["increment"], expected[actual["time"]], rtol=1e-7)
    assert list(actual["time"]) == list(expected.index[expected.index > trades.index[1499]])


@pytest.mark.parametrize("seed", range(4))
def test_changing_later_returns_changes_no_earlier_forecast(seed):
    rng = np.random.default_rng(seed)
    returns = rng.choice([0, 0.01, 0.5], 30, p=[0.3, 0.6, 0.1]) * rng.normal(size=30)
    expected = fit_prices().evaluate_forecasts(returns)[RISK_COLUMNS]
    for index in rng.choice(np.arange(1, 30), 6):
        changed = returns.copy()
        changed[index:] = rng.choice([0, np.nan, -returns[index - 1], 1], 30 - index)
        actual = fit_prices().evaluate_forecasts(changed, kind="returns")[RISK_COLUMNS]
        np.testing.assert_allclose(actual[: index + 1], expected[: index + 1], rtol=1e-9)


@pytest.mark.parametrize(
    ("method", "data", "options", "cause"),
    [
        (
            "update",
            PRICES * np.where(DAYS[100] == DAYS, 1.001, 1),
            {},
            r"differs in data row 101 \(2015-05-25\)",
        ),
        ("update", PRICES[SIZE:].set_axis(DAYS[:30]), {}, "differs in data row"),
        ("update", pd.concat([PRICES, 1.01 * PRICES[-1:]]), {}, "repeats data row"),
        ("update", PRICES[SIZE:] * (DAYS[SIZE:] < DAYS[-1]), {}, "prices must exceed 0"),
        ("update", np.log(PRICES).diff(), {}, "do not continue its prices"),
        ("update", np.zeros(3), {}, "the fit has times"),
        ("update", PRICES, {"clock": 60}, "only for a new fit"),
        ("update", PRICES, {"window": 5}, "no option 'window'"),
        ("update", PRICES, {"realised": np.ones(330)}, "only for a fit that observes it"),
        ("update", PRICES, {"side": "both"}, "side must be one of long, short"),
        ("evaluate_forecasts", PRICES[SIZE:].to_numpy(), {}, "look like prices"),
        ("evaluate_forecasts", PRICES[:SIZE], {}, "no row after"),
        ("evaluate_forecasts", np.log(PRICES).diff().shift(), {}, "differs in data row 3"),
    ],
)
def test_unusable_later_data_name_their_cause(method, data, options, cause):
    with pytest.raises(InputError, match=cause):
        getattr(fit_prices(), method)(data, **options)


def test_the_command_updates_a_fit_in_its_own_directory(tmp_path, capsys):
    PRICES[:SIZE].to_csv(file := tmp_path / "prices.csv")
    fit_volatility(file, level=0.975, side="short").save(saved := tmp_path / "saved.npz")
    PRICES.to_csv(file)
    arguments = ["volatility", str(file), "--update", str(saved), "--out", str(tmp_path)]
    assert main([*arguments, "--method", "mellin"]) == 1
    assert "method can be given only without --update" in capsys.readouterr().err
    assert main([*arguments, "--horizon", "2"]) == 0
    assert "Next 2 periods, short: 97.5% value at risk" in capsys.readouterr().out
    latest = json.loads((tmp_path / "summary.json").read_text())["series"]["A"]["latest"]
    expected = fit_prices().update(PRICES).compute_value_at_risk(0.975, 2, side="short")
    assert latest["value_at_risk"] == pytest.approx(expected, rel=1e-4)
