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
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
lazy from arch import arch_model
lazy from arch.data import nasdaq, sp500

from driftvol import InputError, fit_volatility
from driftvol.models import markets
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.risk.predictive import ReturnLaws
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


class Forecasts(NamedTuple):
    """For each day: its log density and value at risk, and later variances (days, lags)."""

    log_densities: np.ndarray
    risks: np.ndarray
    variances: np.ndarray


def _forecast_state_space(returns: np.ndarray) -> Forecasts:
    fit, later = fit_volatility(returns[:WINDOW], 1.0), returns[WINDOW:]
    table, dynamics = fit.evaluate_forecasts(later, RISK_LEVEL), fit._result.dynamics[0]
    chunks = dynamics.continue_with(later, None)[0].map_chunks(attrgetter("predicted"), "")
    laws, model = np.concatenate(list(chunks))[1:], dynamics.model
    variances = [
        ReturnLaws.from_mixtures(model, Mixtures.from_forecast(model, laws, lag)).compute_variance()
        for lag in np.arange(max(HORIZONS))[:, None]
    ]
    variances = dynamics.observations.scale**2 * np.transpose(variances)
    variances[:, 0] = table["variance"]  # larger after stale prices
    return Forecasts(table["log_density"].to_numpy(), table["value_at_risk"].to_numpy(), variances)


def _forecast_garch(process: str, returns: np.ndarray) -> Forecasts:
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
    return Forecasts(densities - np.log(scale), scale * risks, scale**2 * variances)


def _read_daily_returns() -> dict[str, np.ndarray]:
    prices = {"S&P 500": sp500.load()["Close"], "NASDAQ": nasdaq.load()["Close"]}
    for path in filter(None, os.environ.get("DRIFTVOL_PRICES", "").split(os.pathsep)):
        prices |= dict(pd.read_csv(path, index_col=0).items())
    returns = {}
    for name, closes in prices.items():
        rows = np.flatnonzero(closes.notna())
        returns[name] = np.diff(np.log(closes.to_numpy()[rows]))[np.diff(rows) <= MAX_MISSING_ROWS]
    return returns


def _compute_qlike(returns: np.ndarray, variances: np.ndarray, horizon: int) -> float:
    """Score the forecasts of the sum of squared returns over `horizon` days."""
    sums = np.convolve(returns**2, np.ones(horizon), "valid")
    forecasts = variances[: len(sums), :horizon].sum(axis=1)
    return float(np.mean(np.log(forecasts) + sums / forecasts))


def _is_rate_rejected(is_exceeded: np.ndarray) -> bool:
    """Apply Kupiec's test."""
    count, size = is_exceeded.sum(), len(is_exceeded)
    gain = stats.binom.logpmf(count, size, count / size) - stats.binom.logpmf(
        count, size, 1 - RISK_LEVEL
    )
    return bool(stats.chi2.sf(2 * gain, 1) < SIGNIFICANCE)


def _score_series(returns: np.ndarray) -> dict[str, Any]:
    methods = {
        "ours": _forecast_state_space,
        "GJR": partial(_forecast_garch, "GARCH"),
        "EGARCH": partial(_forecast_garch, "EGARCH"),
    }
    starts = range(0, len(returns) - WINDOW, REFIT_INTERVAL)
    windows = [returns[start : start + WINDOW + REFIT_INTERVAL] for start in starts]
    forecasts = {
        name: Forecasts(*map(np.concatenate, zip(*map(method, windows), strict=True)))
        for name, method in methods.items()
    }
    scored, ours, peer = returns[WINDOW:], forecasts["ours"], forecasts["GJR"]
    gains = ours.log_densities - peer.log_densities
    follows_shock = np.append(False, scored**2 > LARGE_SHOCK**2 * peer.variances[:, 0])[:-1]
    breaches = [-scored > item.risks for item in forecasts.values()]
    losses = np.array(
        [
            [_compute_qlike(scored, item.variances, h) for h in HORIZONS]
            for item in forecasts.values()
        ]
    )
    return {
        "days": len(scored),
        "gain": (gains.mean(), stats.sem(gains)),
        "qlike": losses[0] - losses[1:],
        "breaches": np.sum(breaches, axis=1),
        "rejected": np.array(list(map(_is_rate_rejected, breaches))),
        "after": np.array(
            [follows_shock.sum(), *np.sum(np.array(breaches)[:, follows_shock], axis=1)]
        ),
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
        try:
            scores.append(score := _score_series(returns))
        except InputError as error:
            print(f"{name} is left out: {error}")
            continue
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
