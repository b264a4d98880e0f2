"""`driftvol simulate`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

lazy import numpy as np
lazy import pandas as pd

from driftvol.errors import InputError, require_one_of
from driftvol.files import remove_abandoned_files, write_atomically
from driftvol.registry import MODELS
lazy from driftvol.models.diffusion import DriftModel
lazy from driftvol.models.variance import VolatilityModel

MAX_SIZE = 1_000_000  # that many paths give a file at the documented limit of rows
# Paths: the drift study's grid, with the substeps of its continuous-time scenario.
PATH_COUNT, STEP_COUNT, DT, PATH_SUBSTEPS = 100, 50, 0.1, 20
# Prices: about twenty years of two typical shares, with the volatility study's substeps.
RETURN_COUNT, WEEKDAYS_PER_YEAR, PRICE_SUBSTEPS = 5000, 261, 10
START_DATE, START_PRICE, MEDIAN_VOLATILITY, CORRELATION = "2000-01-03", 100, 0.2, 0.6


def add_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("kind", choices=("prices", "paths"), help="daily prices, or a long table of paths")
    add("--out", type=Path, required=True, metavar="FILE", help="the CSV file to write")
    add("--model", help="default: exp-ou for prices, double-well for paths")
    size_help = f"default: {RETURN_COUNT} returns, or {PATH_COUNT} paths of {STEP_COUNT} steps"
    add("--size", type=int, metavar="N", help=size_help)
    add("--seed", type=int, default=0, help="default: 0")
    add("--force", action="store_true", help="replace the file if it exists")


def run_command(
    kind: str, out: Path, model: str | None, size: int | None, seed: int, force: bool
) -> None:
    """Write a simulated table of `kind` to the CSV file `out`."""
    if out.exists() and not force:
        raise InputError(f"{out} exists: pass --force to replace it")
    if not (size is None or 0 < size <= MAX_SIZE):
        raise InputError(f"--size must be from 1 to {MAX_SIZE:,}, not {size}")
    if seed < 0:
        raise InputError(f"--seed must be non-negative, not {seed}")
    models = MODELS["volatility" if kind == "prices" else "drift"]
    model = model or ("exp-ou" if kind == "prices" else "double-well")
    require_one_of(model, models, "--model")
    rng = np.random.default_rng(seed)
    if kind == "prices":
        table = _simulate_prices(models[model].load(), rng, size or RETURN_COUNT)
    else:
        table = _simulate_paths(models[model].load(), rng, size or PATH_COUNT)
    remove_abandoned_files(out.parent)
    with write_atomically(out) as temporary:
        table.to_csv(temporary, index=False, float_format="%.8g")
    print(f"Wrote {len(table):,} rows of {', '.join(table)} from the model {model} to {out}")


def _simulate_prices(model: VolatilityModel, rng: np.random.Generator, size: int) -> pd.DataFrame:
    dt = 1 / WEEKDAYS_PER_YEAR
    increments, variances = model.simulate(rng, size, dt, PRICE_SUBSTEPS, CORRELATION)
    scale = MEDIAN_VOLATILITY / np.sqrt(np.median(variances, axis=0))
    log_prices = np.pad(increments * scale, ((1, 0), (0, 0))).cumsum(axis=0)
    prices = dict(zip("AB", START_PRICE * np.exp(log_prices).T, strict=False))
    days = np.busday_offset(np.datetime64(START_DATE), np.arange(len(log_prices)))
    return pd.DataFrame({"date": days.astype(str)} | prices)


def _simulate_paths(model: DriftModel, rng: np.random.Generator, size: int) -> pd.DataFrame:
    paths = model.simulate(rng, size, STEP_COUNT, DT, PATH_SUBSTEPS)
    path, step = np.indices(paths.shape[:2]).reshape(2, -1)
    coordinates = dict(zip("xyz", paths.reshape(len(path), -1).T, strict=False))
    return pd.DataFrame({"path": path + 1, "time": step * DT} | coordinates)
