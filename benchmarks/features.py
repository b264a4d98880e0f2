"""Each feature at its usual size and at ten times that."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from samples import MODELS, simulate_paths
from scipy import stats

from driftvol import fit_density, fit_drift, fit_volatility, load_fit
from driftvol.models import markets
from measure import Rows, Task, format_duration, measure_peak_bytes, time_alternately

SIZE_RATIO, RETURN_COUNT, DT = 10, 2500, 1e-4


def _simulate_market(size: int, seed: int = 0) -> np.ndarray:
    return markets.HESTON.simulate(np.random.default_rng([15, seed]), size, DT)[0][:, 0]


def _save_and_load(fit: object, directory: str) -> object:
    fit.save(path := Path(directory, "fit.npz"))
    return load_fit(path)


def _iter_tasks(factor: int, directory: str) -> Iterator[tuple[str, Task]]:
    """Yield each feature's name, with the usual size, and its task at `factor` times that size."""
    rng = np.random.default_rng(15)
    paths = simulate_paths("morse", 200 * factor, 40, 1.0, 100, seed=15)
    yield "Drift at long steps, 8,000 steps", partial(fit_drift, paths, 1.0)
    short = simulate_paths("morse", 200 * factor, 40, seed=15)
    yield "Drift and its summary, 8,000 steps", lambda: fit_drift(short, 0.1).summary()
    drift = fit_drift(short, 0.1)
    yield "Simulating 1,000 paths", partial(drift.simulate_paths, 0, range(41), 1000 * factor)
    yield "Saving and loading that drift", partial(_save_and_load, drift, directory)
    for label, name, options in (
        ("Field in 2 dimensions", "vortex", {}),
        ("Field in 3 dimensions", "thomas", {}),
        ("Second order", "oscillator", {"order": 2}),
    ):
        states = MODELS[name].simulate(rng, 100 * factor, 100, 0.1, 5)
        states = states[..., 0] if options else states
        yield f"{label}, 10,000 steps", partial(fit_drift, states, 0.1, **options)

    returns = _simulate_market(RETURN_COUNT * factor)
    yield "State space, 2,500 returns", partial(fit_volatility, returns, DT)
    fit, test_returns = fit_volatility(returns, DT), _simulate_market(RETURN_COUNT * factor, 1)
    yield "Smoothing them", fit.smooth_volatility
    yield "Saving and loading that fit", partial(_save_and_load, fit, directory)
    yield "Evaluating 2,500 forecasts", partial(fit.evaluate_forecasts, test_returns)
    yield "Forecasting 60 periods", partial(fit.forecast_volatility, 60 * factor)
    yield "Value at risk over 10 periods", partial(fit.compute_value_at_risk, horizon=10 * factor)
    assets = np.column_stack([_simulate_market(RETURN_COUNT, seed) for seed in range(5 * factor)])
    yield "5 assets and their 10 pairs", partial(fit_volatility, assets, DT)

    noises = {"beta": stats.beta(2, 1), "Weibull": stats.weibull_min(4)}
    for name, noise in noises.items():
        size = 10_000 * factor
        observations = rng.gamma(4, size=size) * noise.rvs(size, random_state=rng)
        yield f"Density under {name} noise, 10,000", partial(fit_density, observations, noise)


def benchmark_features() -> Rows:
    with TemporaryDirectory() as directory:
        usual, large = (_iter_tasks(factor, directory) for factor in (1, SIZE_RATIO))
        for (name, task), (_, large_task) in zip(usual, large, strict=True):
            seconds, large_seconds = time_alternately(task, large_task)
            peak, large_peak = map(measure_peak_bytes, (task, large_task))
            yield {
                "task": name,
                "time": format_duration(seconds),
                "peak MB": f"{peak / 1e6:.1f}",
                "time at 10x": f"{large_seconds / seconds:.1f}x",
                "memory at 10x": f"{large_peak / peak:.1f}x",
            }
