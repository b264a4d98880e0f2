"""The state-space estimator beside arch and stochvol: speed, smoothing and forecasts.

`./run --peers python benchmarks/run.py state_space smoothing forecasts`. The rows of stochvol need
`Rscript` on the PATH with that package. The forecasts use the S&P 500 and NASDAQ closes that arch
carries, and each column but the first of the CSV files of daily closes that DRIFTVOL_PRICES lists.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
lazy from arch import arch_model
lazy from arch.data import nasdaq, sp500

from driftvol import backtest_volatility, fit_volatility
from driftvol.models import markets
from driftvol.volatility.backtest.forecasts import Forecasts
from measure import Rows, compare_tasks, format_row, measure_peak_bytes, time_alternately

# Conventions of these benchmarks.
SIZE, DT, REPLICATION_COUNT = 2500, 1e-4, 8
RISK_LEVEL, SIGNIFICANCE = 0.99, 0.05
WINDOW, REFIT_INTERVAL, HORIZONS, LARGE_SHOCK = 1500, 500, (1, 10, 22), 5.0
MAX_MISSING_ROWS = 20  # the return across a longer run of blank rows is left out, for all methods
DRAW_COUNT, BURN_IN_COUNT = 3000, 1000
STOCHVOL_SCRIPT = f"""
paths <- commandArgs(TRUE); y <- scan(paths[1], quiet = TRUE); set.seed(1); library(stochvol)
time <- system.time(
  fit <- svtlsample(y, draws = {DRAW_COUNT}, burnin = {BURN_IN_COUNT}, quiet = TRUE))
write(c(time[["elapsed"]], colMeans(latent(fit))), paths[2], 1)
"""


def _has_stochvol() -> bool:
    command = ["Rscript", "-e", "library(stochvol)"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def _run_stochvol(returns: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the seconds that `svtlsample` takes, and its smoothed log variance of a return."""
    with TemporaryDirectory() as directory:
        script, source, target = (Path(directory, name) for name in ("fit.R", "in.txt", "out.txt"))
        script.write_text(STOCHVOL_SCRIPT)
        np.savetxt(source, returns)
        subprocess.run(["Rscript", script, source, target], check=True, capture_output=True)
        values = np.loadtxt(target)
    return values[0], values[1:]


def _simulate_market(model: markets.MarketModel, size: int, seed: int) -> tuple[np.ndarray, ...]:
    return tuple(
        array[:, 0] for array in model.simulate(np.random.default_rng([13, seed]), size, DT)
    )


def _fit_garch(returns: np.ndarray, process: str = "GARCH", count: int | None = None) -> object:
    """Fit the first `count` returns, at the unit scale that arch's optimiser needs."""
    model = arch_model(returns / returns[:count].std(), vol=process, o=1, dist="skewt")
    return model.fit(disp="off", last_obs=count, show_warning=False)


def benchmark_state_space() -> Rows:
    """Time the default fit beside arch's GJR and stochvol, and its queries beside the fit."""
    for model, size in (
        (markets.LEVERAGE, SIZE),
        (markets.STUDENT_T, SIZE),
        (markets.HESTON, 10 * SIZE),
    ):
        returns, _ = _simulate_market(model, size, 0)
        name, task = f"State space, {model.name}, {size:,}", partial(fit_volatility, returns, DT)
        yield from compare_tasks(name, task, {"arch GJR, skewed t": partial(_fit_garch, returns)})
        if size == SIZE and _has_stochvol():
            seconds, peak = time_alternately(task)[0], measure_peak_bytes(task)
            yield format_row(name, seconds, peak, "stochvol", _run_stochvol(returns)[0])
    fit = task()
    queries = {
        "smoothing": fit.smooth_volatility,
        "evaluating as many forecasts": partial(fit.evaluate_forecasts, returns),
        "10-day value at risk": partial(fit.compute_value_at_risk, horizon=10),
        "10 assets of 2,500": partial(fit_volatility, returns.reshape(10, -1).T, DT),
    }
    for label, query in queries.items():
        yield from compare_tasks(label.capitalize(), query, {f"the fit of {size:,}": task})


def benchmark_smoothing() -> Rows:
    """Compare the RMSE of the smoothed log V with stochvol's, on the same samples."""
    if not _has_stochvol():
        return
    for model in (markets.LEVERAGE, markets.STUDENT_T, markets.SHARP_REGIMES):
        errors = []
        for seed in range(REPLICATION_COUNT):
            returns, variance = _simulate_market(model, SIZE, seed)
            ours = 2 * np.log(fit_volatility(returns, DT).smooth_volatility()["volatility"])
            paths = np.array([ours, _run_stochvol(returns)[1] - np.log(DT)])
            errors.append(np.sqrt(np.mean((paths - np.log(variance)) ** 2, axis=1)))
        ours, peer = np.transpose(errors)
        columns = {"state space": ours, "stochvol": peer, "ratio": ours / peer}
        yield {"model": model.name} | {
            label: f"{values.mean():.3f} ± {stats.sem(values):.3f}"
            for label, values in columns.items()
        }


def _forecast_state_space(returns: np.ndarray, horizon: int) -> Forecasts:
    """Beyond one day only the variance is scored, which is not simulated."""
    options = {"window": WINDOW, "refit_interval": REFIT_INTERVAL, "path_count": 100}
    backtest = backtest_volatility(returns, level=RISK_LEVEL, horizon=horizon, **options)
    return backtest.series["1"].forecasts["state-space"]


def _forecast_garch(process: str, returns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give each day after the window its log density, value at risk and variances (days, lags)."""
    fit, scale = _fit_garch(returns, process, WINDOW), returns[:WINDOW].std()
    (mean, omega, alpha, gamma, beta, *shape), law = fit.params, fit.model.distribution
    horizon = max(HORIZONS) if process == "GARCH" else 1
    variances = fit.forecast(horizon=horizon, start=WINDOW - 1).variance.to_numpy()[:-1]
    if process == "EGARCH":
        # The limit of arch's bootstrap forecast. With Student-t shocks, the mean would be infinite.
        shocks = fit.std_resid[:WINDOW]
        news = omega + alpha * (np.abs(shocks) - np.sqrt(2 / np.pi)) + gamma * shocks
        powers = beta ** np.arange(max(HORIZONS))
        with np.errstate(over="ignore"):  # an explosive fit gets an infinite loss
            factors = np.exp(np.outer(powers[:-1], news)).mean(axis=1)
            variances = variances**powers * np.cumprod(np.append(1, factors))
    densities = law.loglikelihood(shape, returns[WINDOW:] / scale - mean, variances[:, 0], True)
    risks = -(mean + np.sqrt(variances[:, 0]) * law.ppf(1 - RISK_LEVEL, shape))
    return densities - np.log(scale), scale * risks, scale**2 * variances


def _read_daily_returns() -> dict[str, np.ndarray]:
    prices = {"S&P 500": sp500.load()["Close"], "NASDAQ": nasdaq.load()["Close"]}
    for path in filter(None, os.environ.get("DRIFTVOL_PRICES", "").split(os.pathsep)):
        prices |= dict(pd.read_csv(path, index_col=0).items())
    returns = {}
    for name, closes in prices.items():
        rows = np.flatnonzero(closes.notna())
        returns[name] = np.diff(np.log(closes.to_numpy()[rows]))[np.diff(rows) <= MAX_MISSING_ROWS]
    return returns


def _backtest_garch(process: str, returns: np.ndarray) -> list[Forecasts]:
    """Forecast at each of HORIZONS. Beyond one day, only the variance is that of the horizon."""
    starts = range(0, len(returns) - WINDOW, REFIT_INTERVAL)
    parts = (_forecast_garch(process, returns[i : i + WINDOW + REFIT_INTERVAL]) for i in starts)
    densities, risks, variances = map(np.concatenate, zip(*parts, strict=True))
    unused = np.full(len(risks), np.nan)
    tables = (
        np.array([densities, variances[:, :h].sum(axis=1), risks, unused, unused]) for h in HORIZONS
    )
    return [
        Forecasts(*table[:, : len(risks) - h + 1])
        for table, h in zip(tables, HORIZONS, strict=True)
    ]


def _score_series(returns: np.ndarray) -> dict[str, Any]:
    forecasts = [[_forecast_state_space(returns, horizon) for horizon in HORIZONS]]
    forecasts += [_backtest_garch(process, returns) for process in ("GARCH", "EGARCH")]
    scored, (ours, peer, _) = returns[WINDOW:], (daily := [method[0] for method in forecasts])
    outcomes = [
        [np.convolve(scored**power, np.ones(h), "valid") for power in (1, 2)] for h in HORIZONS
    ]
    scores = [
        [
            item.compute_scores(*sums, RISK_LEVEL, h)
            for item, sums, h in zip(method, outcomes, HORIZONS, strict=True)
        ]
        for method in forecasts
    ]
    gains = ours.log_density - peer.log_density
    follows_shock = np.append(False, scored**2 > LARGE_SHOCK**2 * peer.variance)[:-1]
    losses = np.array([[item["qlike"] for item in method] for method in scores])
    breaches = np.array([-scored > item.value_at_risk for item in daily])
    return {
        "days": len(scored),
        "gain": (gains.mean(), stats.sem(gains)),
        "qlike": losses[0] - losses[1:],
        "breaches": breaches.sum(axis=1),
        "rejected": np.array([method[0]["kupiec_p"] < SIGNIFICANCE for method in scores]),
        "after": np.array([follows_shock.sum(), *breaches[:, follows_shock].sum(axis=1)]),
    }


def benchmark_forecasts() -> Rows:
    """Score forecasts from rolling windows, beside arch's GJR and EGARCH with skewed t shocks."""

    def join_values(values: Iterable[Any], spec: str = "") -> str:
        return ", ".join(format(value, spec) for value in values)

    horizons, scores = join_values(HORIZONS), []
    columns = (
        "series",
        "days",
        "gain in log density over GJR",
        *(f"QLIKE less {name}'s at {horizons} days" for name in ("GJR", "EGARCH")),
        "99% breaches: ours, GJR, EGARCH (* rate rejected)",
        f"days after a {LARGE_SHOCK:g}-sigma move, and their breaches",
    )
    for name, returns in _read_daily_returns().items():
        if not sliding_window_view(returns, WINDOW)[::REFIT_INTERVAL].any(axis=1).all():
            print(f"{name} is left out: its price is constant over a window")
            continue
        scores.append(score := _score_series(returns))
        marks = zip(score["breaches"], score["rejected"], strict=True)
        cells = (
            name,
            f"{score['days']:,}",
            "{:+.4f} ± {:.4f}".format(*score["gain"]),
            *(join_values(row, "+.3g") for row in score["qlike"].round(3)),
            join_values(f"{count}{'*' * int(is_rejected)}" for count, is_rejected in marks),
            join_values(score["after"]),
        )
        yield dict(zip(columns, cells, strict=True))
    table = {key: np.array([score[key] for score in scores]) for key in scores[0]}
    gains = table["gain"][:, 0]
    cells = (
        f"all {len(scores)}",
        f"{table['days'].sum():,}",
        f"median {np.median(gains):+.4f}; positive on {np.sum(gains > 0)}",
        *(f"lower on {join_values(row)}" for row in np.sum(table["qlike"] < 0, axis=0)),
        f"rejected on {join_values(table['rejected'].sum(axis=0))}",
        join_values(table["after"].sum(axis=0)),
    )
    yield dict(zip(columns, cells, strict=True))
