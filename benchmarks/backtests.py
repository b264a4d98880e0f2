"""Backtests and updates beside arch, and measurements of variance beside log-HAR.

`./run --peers python benchmarks/run.py backtest measurements`. The rows of realised variance need
DRIFTVOL_REALISED: a CSV file whose first columns are the date, the log-return and that variance.
"""

import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats
lazy from arch.data import nasdaq, sp500
lazy from arch.univariate import ConstantMean, FixedVariance, SkewStudent

import arch_backtest
from arch_backtest import RISK_LEVEL, WINDOW
from commands import DRIFTVOL
from driftvol import backtest_volatility, fit_volatility
from driftvol.models import markets
from measure import Command, Rows, compare_tasks

# Conventions of these benchmarks.
DAY_COUNT, SHORT_INTERVAL, INTERVAL, HORIZON, HAR_LAGS = 5000, 20, 250, 10, (1, 5, 22)


def _simulate_prices(size: int, seed: int = 0) -> pd.Series:
    returns = markets.LEVERAGE.simulate(np.random.default_rng([14, seed]), size + 1, 1e-4)[0][:, 0]
    return pd.Series(np.exp(returns.cumsum()), pd.bdate_range("1990", periods=size + 1), name="A")


def benchmark_backtest() -> Rows:
    """Time backtests beside the same loop with arch, and updates beside a refit."""
    prices = _simulate_prices(WINDOW + DAY_COUNT)
    for interval, horizon in ((SHORT_INTERVAL, 1), (INTERVAL, HORIZON)):
        task = partial(backtest_volatility, prices, refit_interval=interval, horizon=horizon)
        peer = {
            "arch GJR, skewed t": partial(arch_backtest.backtest_gjr, prices, interval, horizon)
        }
        yield from compare_tasks(f"Backtest, refit every {interval}, horizon {horizon}", task, peer)
    sample = prices[: 2500 + 1]
    fit, refit = fit_volatility(sample[:-1]), {"a refit of 2,500": partial(fit_volatility, sample)}
    yield from compare_tasks("Update by one day", partial(fit.update, sample[-1:]), refit)
    table = pd.DataFrame({f"A{seed}": _simulate_prices(WINDOW, seed) for seed in range(100)})

    def compute_risks(count: int) -> object:
        return fit_volatility(table, columns=list(table)[:count]).compute_value_at_risk()

    baseline = {"20 assets": partial(compute_risks, 20)}
    yield from compare_tasks("Value at risk, 100 assets", partial(compute_risks, 100), baseline)
    with TemporaryDirectory() as directory:
        file, saved, output = (Path(directory, name) for name in ("prices.csv", "fit.npz", "out"))
        prices.to_csv(file)
        options = [file, "--out", output]
        command = Command([DRIFTVOL, "backtest", *options, "--refit-interval", SHORT_INTERVAL])
        peer = {
            "arch GJR, as a script": Command(
                [sys.executable, arch_backtest.__file__, file, SHORT_INTERVAL]
            )
        }
        yield from compare_tasks(f"driftvol backtest, refit every {SHORT_INTERVAL}", command, peer)
        fit_volatility(prices[:-1]).save(saved)
        command = Command([DRIFTVOL, "volatility", *options, "--update", saved])
        baseline = {"without --update": Command([DRIFTVOL, "volatility", *options])}
        yield from compare_tasks(
            f"driftvol volatility --update, {len(prices):,} rows", command, baseline
        )


def _backtest_log_har(returns: np.ndarray, realised: np.ndarray) -> pd.DataFrame:
    """Regress log realised variance on logs of its earlier means. The shocks are skewed t."""
    means = [pd.Series(realised).rolling(lag, min_periods=1).mean().shift() for lag in HAR_LAGS]
    design, tables = np.column_stack([np.ones(len(returns)), *np.log(means)]), []
    for start in range(WINDOW, len(returns), INTERVAL):
        window, later = slice(max(start - WINDOW, 1), start), slice(start, start + INTERVAL)
        variances = np.exp(design @ np.linalg.lstsq(design[window], np.log(realised[window]))[0])
        scale = returns[window].std()
        variances *= np.mean(returns[window] ** 2 / variances[window]) / scale**2
        model = ConstantMean(
            returns[window] / scale,
            volatility=FixedVariance(variances[window]),
            distribution=SkewStudent(),
        )
        mean, factor, *shape = model.fit(disp="off").params
        law, variances = model.distribution, factor * variances[later]
        densities = law.loglikelihood(shape, returns[later] / scale - mean, variances, True)
        risks = -scale * (mean + np.sqrt(variances) * law.ppf(1 - RISK_LEVEL, shape))
        columns = {"log_density": densities - np.log(scale), "variance": scale**2 * variances}
        tables.append(pd.DataFrame(columns | {"value_at_risk": risks, "increment": returns[later]}))
    return pd.concat(tables, ignore_index=True)


def _compare_tables(
    name: str, tables: dict[str, pd.DataFrame], realised: np.ndarray | None
) -> Rows:
    """Score the forecasts `tables`, by method, as differences from the first."""

    def compute_scores(table: pd.DataFrame) -> dict[str, pd.Series | None]:
        returns, variances = table["increment"], table["variance"]
        excess = returns + table["value_at_risk"]
        scores = {
            "log density": table["log_density"],
            "QLIKE": np.log(variances) + returns**2 / variances,
            "quantile loss, basis points": 1e4 * excess * (1 - RISK_LEVEL - (excess < 0)),
        }
        outcomes = np.nan if realised is None else realised[WINDOW:]
        return scores | {"QLIKE for realised variance": np.log(variances) + outcomes / variances}

    first = compute_scores(next(iter(tables.values())))
    for method, table in tables.items():
        breaches = -table["increment"] > table["value_at_risk"]
        row = {
            "series": name,
            "method": method,
            "99% breaches": f"{breaches.sum()} of {len(table):,}",
        }
        for key, values in compute_scores(table).items():
            differences = values - first[key]
            is_shown = differences.abs().max() > 0
            row[key] = f"{differences.mean():+.4f} ± {stats.sem(differences):.4f}" * int(is_shown)
        yield row


def benchmark_measurements() -> Rows:
    """Score one-day forecasts with ranges and with realised variance, less those without."""
    for name, module in (("S&P 500", sp500), ("NASDAQ", nasdaq)):
        tables = {
            method: backtest_volatility(
                module.load(), columns="Close", high_low=high_low
            ).to_frame()
            for method, high_low in (("closes alone", None), ("with ranges", ["High", "Low"]))
        }
        yield from _compare_tables(name, tables, None)
    if path := os.environ.get("DRIFTVOL_REALISED"):
        returns, realised = pd.read_csv(path).iloc[:, 1:3].to_numpy().T
        tables = {
            "log-HAR": _backtest_log_har(returns, realised),
            "returns alone": backtest_volatility(returns).to_frame(),
            "with realised variance": backtest_volatility(returns, realised=realised).to_frame(),
        }
        # Realised variance misses part of the variance of the returns.
        scaled = realised * np.mean(returns**2) / realised.mean()
        yield from _compare_tables(Path(path).stem, tables, scaled)
