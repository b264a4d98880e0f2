"""The state-space estimator beside arch and stochvol: speed, smoothing and forecasts.

`./run --peers python benchmarks/run.py state_space smoothing forecasts`. The rows of stochvol need
`Rscript` on the PATH with that package. The forecasts use the S&P 500 and NASDAQ closes that arch
carries, and each column of the CSV files of daily closes that DRIFTVOL_PRICES lists.
"""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import xlogy
lazy from arch import arch_model
lazy from arch.data import nasdaq, sp500

from driftvol import fit_volatility
from driftvol.models import markets
from measure import Rows, compare_tasks, format_row, measure_peak_bytes, time_alternately

# Conventions of these benchmarks.
SIZE, DT, REPLICATION_COUNT = 2500, 1e-4, 8
TRAINING_FRACTION, RISK_LEVEL, SIGNIFICANCE = 0.6, 0.99, 0.05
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


def _fit_garch(returns: np.ndarray, process: str = "GARCH", **options: int) -> object:
    return arch_model(100 * returns, vol=process, o=1, dist="t").fit(disp="off", **options)


def benchmark_state_space() -> Rows:
    """Time the default fit beside arch's GJR-t and stochvol, and its queries beside the fit."""
    for model, size in (
        (markets.LEVERAGE, SIZE),
        (markets.STUDENT_T, SIZE),
        (markets.HESTON, 10 * SIZE),
    ):
        returns, _ = _simulate_market(model, size, 0)
        name, task = f"State space, {model.name}, {size:,}", partial(fit_volatility, returns, DT)
        yield from compare_tasks(name, task, {"arch GJR-t": partial(_fit_garch, returns)})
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


def _test_exceedances(is_exceeded: np.ndarray) -> str:
    """Give the count, and whether Kupiec's and Christoffersen's tests pass."""

    def compute_log_likelihood(events: np.ndarray, probability: float | None = None) -> float:
        count = events.sum()
        probability = count / max(len(events), 1) if probability is None else probability
        return xlogy(count, probability) + xlogy(len(events) - count, 1 - probability)

    before, after = is_exceeded[:-1], is_exceeded[1:]
    markov = compute_log_likelihood(after[before]) + compute_log_likelihood(after[~before])
    gains = (
        compute_log_likelihood(is_exceeded) - compute_log_likelihood(is_exceeded, 1 - RISK_LEVEL),
        markov - compute_log_likelihood(after),
    )
    verdicts = ("pass" if stats.chi2.sf(2 * gain, 1) > SIGNIFICANCE else "fail" for gain in gains)
    return f"{is_exceeded.sum()} {'/'.join(verdicts)}"


def benchmark_forecasts() -> Rows:
    """Score one-step forecasts of the returns after the training part, with fixed parameters."""
    prices = {"S&P 500": sp500.load()["Close"], "NASDAQ": nasdaq.load()["Close"]}
    for path in filter(None, os.environ.get("DRIFTVOL_PRICES", "").split(os.pathsep)):
        prices |= {
            name: column.dropna()
            for name, column in pd.read_csv(path).select_dtypes("number").items()
        }
    for name, closes in prices.items():
        returns = np.diff(np.log(closes.to_numpy()))
        count = int(TRAINING_FRACTION * len(returns))
        table = fit_volatility(returns[:count], 1.0).evaluate_forecasts(returns[count:], RISK_LEVEL)
        scores, is_exceeded = table["log_density"], returns[count:] < -table["value_at_risk"]
        row = {"series": name, "days": f"{len(table):,}", "log density": f"{scores.mean():.4f}"}
        verdicts = {"exceedances": _test_exceedances(is_exceeded.to_numpy())}
        for label, process in (("GJR-t", "GARCH"), ("EGARCH-t", "EGARCH")):
            fit = _fit_garch(returns, process, last_obs=count)
            degrees = fit.params["nu"]
            variance = fit.forecast(start=count - 1).variance.iloc[:-1, 0]
            law = stats.t(
                degrees, fit.params["mu"] / 100, np.sqrt(variance * (1 - 2 / degrees)) / 100
            )
            gains = scores.to_numpy() - law.logpdf(returns[count:])
            row[f"gain over {label}"] = f"{gains.mean():+.4f} ± {stats.sem(gains):.4f}"
            verdicts[f"of {label}"] = _test_exceedances(returns[count:] < law.ppf(1 - RISK_LEVEL))
        yield row | verdicts
