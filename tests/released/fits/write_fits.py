"""Wrote the files of this directory, with version 0.2.0 (commit c89d7be) installed.

NAME.npz is a saved fit of format 1. NAME.json has the values of its documented methods.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from documented_values import evaluate_fit
from scipy import signal, stats

import driftvol
from driftvol import fit_density, fit_drift, fit_drift_by_group, fit_volatility

DIRECTORY = Path(__file__).parent
WELL = driftvol.DriftModel("well", lambda x: x - x**3, lambda x: 0.6, start=0.0)
TRAP = driftvol.DriftModel("trap", lambda x: -x, lambda x: 1.0, start=0.0)
ROTOR = driftvol.DriftModel("rotor", lambda x: 0.5 - np.sin(x), lambda x: 1.0, start=0.0)
GROWTH = driftvol.DriftModel("growth", lambda x: 0.3 * x, lambda x: 0.6 * x, start=1.0)


class BandedLine:
    def __call__(self, x):
        return -0.9 * x

    def band(self, x):
        return -0.9 * x - 0.2, -0.9 * x + 0.3


class BandedNormal:
    def __call__(self, u):
        return stats.norm(-3.5, 1).pdf(u).prod(axis=1)

    def band(self, u):
        return 0.8 * self(u), 1.3 * self(u)


METHODS = [
    driftvol.DriftMethod("line", lambda sample: driftvol.Estimate(lambda x: -x, {"degree": 1})),
    driftvol.DriftMethod("banded-line", lambda sample: BandedLine()),
    driftvol.VolatilityMethod("banded-normal", lambda sample: BandedNormal()),
]


def simulate_paths(model, seed, count=12, steps=40, dt=0.1):
    return model.simulate(np.random.default_rng(seed), count, steps, dt, 20)


def simulate_field(dimension, seed, count=6, steps=40):
    matrix = -np.eye(dimension) + np.eye(dimension, k=1) - np.eye(dimension, k=-1)
    model = driftvol.FieldModel("spiral", lambda x: x @ matrix, lambda x: 0.7, (0.5,) * dimension)
    return simulate_paths(model, seed, count, steps)


def simulate_oscillator(seed):
    shocks = np.random.default_rng(seed).normal(size=(4, 300))
    return signal.lfilter([0.02, 0.005], [1, -1.87, 0.9], shocks)[:, 200:]


def simulate_returns(seed, size=600, series_count=1, slow=0.8, fast=0.0):
    """Return daily log-returns with leverage, shape (size, series_count), and their variances."""
    rng = np.random.default_rng(seed)
    shocks = rng.standard_t(8, (size + 1, series_count)) * 0.87
    steps = 0.8 * rng.normal(size=(size, 1)) - 0.6 * shocks[:-1]
    logs = slow * signal.lfilter([0.24], [1, -0.97], steps, axis=0)
    logs += fast * signal.lfilter([0.71], [1, -0.7], rng.normal(size=steps.shape), axis=0)
    variances = 1e-4 * np.exp(logs)
    return shocks[1:] * np.sqrt(variances), variances


def tabulate_paths(paths):
    paths = np.atleast_3d(paths)
    path, frame = np.indices(paths.shape[:2]).reshape(2, -1)
    columns = dict(zip("xy", paths.reshape(len(path), -1).T, strict=False))
    return pd.DataFrame({"path": path, "frame": frame, "side": path % 2} | columns)


def tabulate_prices(seed):
    """Return daily prices with highs, lows, realised variances, a bad price and a gap."""
    rng, (returns, variances) = np.random.default_rng(seed), simulate_returns(seed)
    close, deviations = 50 * np.exp(returns[:, 0].cumsum()), np.sqrt(variances[:, 0])
    close[300] *= 1.4
    table = pd.DataFrame({"Date": pd.bdate_range("2020", periods=len(close)), "Close": close})
    ends = np.array([close, np.append(close[0], close[:-1])])
    table["High"] = ends.max(axis=0) * np.exp(0.4 * deviations * rng.gamma(3, 1 / 3, len(close)))
    table["Low"] = ends.min(axis=0) / np.exp(0.4 * deviations * rng.gamma(3, 1 / 3, len(close)))
    table["rv"] = deviations**2 * rng.gamma(9, 0.08, len(close))
    return table.drop(range(100, 110))


def fit_drifts():
    well, trap = simulate_paths(WELL, 1), simulate_paths(TRAP, 2)
    noisy = simulate_paths(TRAP, 3, 20) + np.random.default_rng(3).normal(0, 0.2, (20, 41))
    confined = simulate_paths(TRAP, 4, 150, 12)
    confined[np.logical_or.accumulate(np.abs(confined) > 0.7, axis=1)] = np.nan
    distant = np.vstack([simulate_paths(TRAP, 5, 60), 4000 + simulate_paths(TRAP, 6, 1, 40)])
    columns = {"path": "path", "time": "frame"}
    yield "drift", fit_drift(well, 0.1)
    yield "drift-noise", fit_drift(noisy, 0.1)
    yield "drift-long-steps", fit_drift(simulate_paths(TRAP, 7, 6, 60, dt=2.0), 2.0)
    yield "drift-independent", fit_drift(simulate_paths(TRAP, 7, 6, 30, dt=5.0), 5.0)
    yield "drift-angle", fit_drift(simulate_paths(ROTOR, 8) % (2 * np.pi), 0.1, period=2 * np.pi)
    yield "drift-growth", fit_drift(simulate_paths(GROWTH, 9, 30), 0.1, scheme="euler")
    yield "drift-confined", fit_drift(confined, 0.1)
    yield "drift-distant", fit_drift(distant, 0.1, exposure=0.02)
    yield "drift-two-points", fit_drift(simulate_paths(TRAP, 10, 150)[:, -2:], 0.1, paths_in="rows")
    yield "drift-loocv", fit_drift(well, 0.1, bandwidth=[0.3, 0.5], kernel="epanechnikov")
    yield "drift-pco", fit_drift(trap, 0.1, method="nw-pco", bandwidth=[0.3, 0.5, 0.9])
    yield "drift-plugin", fit_drift(trap, 0.1, method="line", plugins=__file__)
    yield "drift-plugin-band", fit_drift(trap, 0.1, method="banded-line", plugins=__file__)
    yield (
        "drift-groups",
        fit_drift_by_group(tabulate_paths(well), "side", 0.1, value="x", **columns),
    )
    field = simulate_field(2, 11)
    yield (
        "field",
        fit_drift(field + np.random.default_rng(11).normal(0, 0.1, field.shape), 0.1, noise=True),
    )
    yield "field-3d", fit_drift(simulate_field(3, 12, 4), 0.1)
    yield "field-order-2", fit_drift(simulate_oscillator(13), 0.1, order=2)
    yield "field-loocv", fit_drift(field, 0.1, bandwidth=[0.4, 0.6])
    yield "field-plugin", fit_drift(field, 0.1, method="line", plugins=__file__)
    table = tabulate_paths(field)
    yield (
        "field-groups",
        fit_drift_by_group(table, "side", 0.1, value=["x", "y"], scheme="euler", **columns),
    )


def fit_volatilities():
    single, pair = simulate_returns(1)[0], simulate_returns(2, series_count=2)[0]
    prices, stale = tabulate_prices(3), simulate_returns(4)[0][:, 0].cumsum()
    stale[np.random.default_rng(4).random(len(stale)) < 0.25] = np.nan
    stale = pd.Series(stale).ffill().diff().dropna().to_numpy()
    options = {"columns": "Close", "high_low": ["High", "Low"], "realised": "rv", "above": [0.2]}
    yield "volatility", fit_volatility(prices, **options)
    yield "volatility-fast", fit_volatility(simulate_returns(5, 4000, fast=1.0)[0], 1 / 252)
    yield "volatility-constant", fit_volatility(simulate_returns(6, 300, slow=0)[0])
    yield "volatility-stale", fit_volatility(stale, 1 / 252)
    yield "volatility-pair", fit_volatility(pair, 1 / 252)
    yield "volatility-three", fit_volatility(simulate_returns(7, 400, 3)[0], 1 / 252)
    yield "likelihood", fit_volatility(single, 1 / 252, method="likelihood")
    yield "likelihood-pair", fit_volatility(pair, 1 / 252, method="likelihood")
    yield "mellin", fit_volatility(single.round(3), 1 / 252, method="mellin")
    yield "mellin-pair", fit_volatility(pair, 1 / 252, cutoff=0.6)
    yield (
        "volatility-plugin",
        fit_volatility(single, 1 / 252, method="banded-normal", plugins=__file__),
    )
    rng, noise = np.random.default_rng(8), stats.beta(2, 1)
    observations = rng.gamma(4, size=(500, 2)) * noise.rvs((500, 2), random_state=rng)
    yield "density", fit_density(observations[:, 0], noise)
    yield "density-pair", fit_density(observations, noise, cutoff=0.5)


if __name__ == "__main__":
    for name, fit in (*fit_drifts(), *fit_volatilities()):
        fit.save(DIRECTORY / f"{name}.npz")
        values = evaluate_fit(driftvol.load_fit(DIRECTORY / f"{name}.npz"))
        (DIRECTORY / f"{name}.json").write_text(json.dumps(values) + "\n")
