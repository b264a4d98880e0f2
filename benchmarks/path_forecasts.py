"""One-step forecasts of real paths, beside the best linear model of statsmodels.

`DRIFTVOL_PATHS=DIRECTORY ./run --peers python benchmarks/run.py path_forecasts`. The directory has
the public data of FILES, whose sources docs/accuracy.md credits; a missing file is skipped.
"""

import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
lazy from statsmodels.api import WLS
lazy from statsmodels.tsa.statespace.sarimax import SARIMAX

from driftvol import DriftFit, fit_drift
from measure import Rows

# For each file: the columns of the path, the time and the positions.
FILES = {
    "buffalo_one.csv": (None, "time", ["x_km", "y_km"]),
    "cell_hopping_long.csv": ("cell", "frame", ["x_um"]),
    "chickweight.csv": ("Chick", "Time", ["weight"]),
    "elnino.csv": (None, "month", ["sst"]),
    "lynx.csv": (None, "year", ["lynx"]),
    "magnetic_tweezers.csv": (None, None, ["x_nm"]),
    "raw_fish_polarisation.csv": (None, None, ["0", "1"]),
    "soi.csv": (None, "month", ["soi"]),
    "spt_rara.csv": ("track", "frame", ["x", "y"]),
    "theoph.csv": ("Subject", "Time", ["conc"]),
    "vix.csv": (None, "Date", ["vix"]),
}
# Conventions of this benchmark.
TRAINING_FRACTION, LEVEL, MAX_ADVICE_COUNT, HARMONIC_COUNT = 0.7, 0.9, 2, 3
ORDERS = (1, 0, 0), (1, 0, 1), (2, 0, 1), (3, 0, 2)  # of ARMA models, of positions and of steps
MAX_GAP_LENGTH = 50  # missing values between paths, over which an ARMA model forgets
BLOCK_COUNT = 20  # of the scored rows, for a standard error that allows for their dependence


def benchmark_path_forecasts() -> Rows:
    """Fit the first 70% of the paths, or of the time of a single one, and score the rest."""
    if not (directory := os.environ.get("DRIFTVOL_PATHS")):
        return
    for name, columns in FILES.items():
        if (file := Path(directory, name)).exists():
            yield {"file": name} | _score_file(_read_file(file, *columns))


def _read_file(file: Path, path: str | None, times: str | None, values: list[str]) -> pd.DataFrame:
    """Return the columns path, time (in days for dates) and the positions, in order."""
    raw = pd.read_csv(file, header=None if values[0].isdigit() else 0).rename(columns=str)
    table = raw[values].add_prefix("position ")
    table["path"], table["time"] = (
        pd.factorize(raw[path])[0] if path else 0,
        raw.get(times, raw.index),
    )
    if table.time.dtype.kind not in "if":
        table["time"] = (pd.to_datetime(table.time) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    table = table.drop_duplicates(["path", "time"]).astype({"time": float})
    return table.sort_values(["path", "time"], ignore_index=True)


def _score_file(table: pd.DataFrame) -> dict[str, str]:
    order = table.path if table.path.any() else table.time
    is_training = (order <= np.quantile(order.unique(), TRAINING_FRACTION)).to_numpy()
    values = [name for name in table if name.startswith("position")]
    start = time.process_time()
    fit, options = _follow_advice(table[is_training], values)
    seconds = time.process_time() - start
    ours = fit.evaluate_forecasts(table, level=LEVEL)
    is_scored = ~is_training & table.groupby("path")[values[0]].diff().notna()
    is_present = table[values[0]].notna()
    is_forecast = is_present & (is_present.groupby(table.path).cumsum() > 1)
    ours = ours[is_scored[is_forecast].to_numpy()]
    lower, observed, upper = (
        ours.filter(regex=f"^{x}").to_numpy() for x in ("lower", "observed", "upper")
    )
    by_coordinate = [dict(_score_peers(table, x, is_training, options)) for x in values]
    peers = {name: sum(x[name] for x in by_coordinate)[is_scored] for name in by_coordinate[0]}
    best = max(peers, key=lambda name: np.nan_to_num(peers[name].mean(), nan=-np.inf))
    gains = ours.log_density.to_numpy() - peers[best]
    sums = [block.sum() for block in np.array_split(gains - gains.mean(), BLOCK_COUNT)]
    error = np.sqrt(np.sum(np.square(sums)) * BLOCK_COUNT / (BLOCK_COUNT - 1)) / len(gains)
    return {
        "scored": f"{len(gains):,}",
        "options": ", ".join(options) or "none",
        "components": ", ".join(fit.components) or "none",
        "check": fit.model_check["cause"] or "passed",
        "best peer": best,
        "gain in log density": f"{gains.mean():+.3f} ± {error:.3f}",
        "90% intervals cover": f"{np.mean((lower <= observed) & (observed <= upper)):.1%}",
        "CPU seconds": f"{seconds:.1f}",
    }


def _follow_advice(table: pd.DataFrame, values: list[str]) -> tuple[DriftFit, dict[str, Any]]:
    """Fit by default, and then with the options that the model check names."""
    options: dict[str, Any] = {}
    for _ in range(MAX_ADVICE_COUNT + 1):
        fit, used = fit_drift(table, path="path", time="time", value=values, **options), options
        if (advice := fit.model_check["options"]).keys() <= options.keys():
            break
        options = options | advice
    return fit, used


def _score_peers(
    table: pd.DataFrame, column: str, is_training: np.ndarray, options: dict[str, Any]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each linear model's name and its log density of each row, given the earlier ones."""
    times, by_path = table.time.to_numpy(), table.groupby("path")
    regressors = [np.ones(len(table)), *[stats.zscore(times)] * ("covariates" in options)]
    for harmonic in range(1, HARMONIC_COUNT + 1) if "season" in options else ():
        phases = 2 * np.pi * harmonic * times / options["season"]
        regressors += [np.cos(phases), np.sin(phases)]
    design, dt = np.transpose(regressors), by_path.time.diff().to_numpy()
    steps = by_path[column].diff().to_numpy()
    scale = np.nanstd(steps)
    gap = min(MAX_GAP_LENGTH, len(table) // by_path.ngroups + 1)
    rows = np.arange(len(table)) + gap * table.path.to_numpy()
    exogenous = np.zeros((rows[-1] + 1, design.shape[1]))
    exogenous[rows] = design
    for kind, series in ("positions", table[column].to_numpy()), ("steps", steps):
        padded = np.full(rows[-1] + 1, np.nan)
        padded[rows] = series / scale
        end = rows[is_training][-1] + 1
        for order in ORDERS:
            with warnings.catch_warnings(action="ignore"):
                model = SARIMAX(padded[:end], exogenous[:end], order=order)
                parameters = model.fit(disp=False, return_params=True)
                logs = model.clone(padded, exogenous).loglikeobs(parameters)
            yield f"ARMA({order[0]}, {order[2]}) of {kind}", logs[rows] - np.log(scale)
    # The only one of these models that allows for uneven steps.
    velocities = pd.Series(steps / dt).groupby(table.path).shift().fillna(0)
    design = np.column_stack([design, by_path[column].shift(), velocities]) * dt[:, None]
    used = is_training & np.isfinite(steps)
    regression = WLS(steps[used], design[used], 1 / dt[used]).fit()
    yield (
        "regression of steps",
        stats.norm.logpdf(steps, design @ regression.params, np.sqrt(regression.scale * dt)),
    )
