"""How time and memory grow from 10^6 to 10^7 observations."""

from functools import partial

import numpy as np
from samples import simulate_paths, simulate_returns
from scipy.signal import lfilter

from driftvol import fit_drift, fit_volatility
from driftvol.api.methods import list_methods
from measure import Rows, Task, format_row, measure_peak_bytes, time_alternately

SIZE_RATIO = 10


def _run_repeatedly(task: Task) -> None:
    for _ in range(SIZE_RATIO):
        task()


def benchmark_growth() -> Rows:
    """Time one large fit beside ten fits of a tenth of its data."""
    short = simulate_paths("double-well", 200_000, 49, substeps=1)
    long = lfilter([0.4], [1, -0.9], np.random.default_rng(0).normal(size=(10, 10**6)))
    returns = np.vstack([simulate_returns("skewed", 10**6, seed=seed) for seed in range(10)])
    for label, kind, large, small in [
        ("short paths", "drift", short, short[: len(short) // SIZE_RATIO]),
        ("ten long paths", "drift", long, long[:, : long.shape[1] // SIZE_RATIO].copy()),
        ("returns", "volatility", returns, returns[: len(returns) // SIZE_RATIO]),
    ]:
        fit = fit_drift if kind == "drift" else fit_volatility
        for method in list_methods(kind):
            small_fit, large_fit = (
                partial(fit, data, 0.1, method=method) for data in (small, large)
            )
            seconds, baseline = time_alternately(large_fit, partial(_run_repeatedly, small_fit))
            peak = measure_peak_bytes(large_fit)
            yield format_row(f"{method}, {label}, 10^7", seconds, peak, "10 x 10^6", baseline) | {
                "memory over input, 10^6": f"{measure_peak_bytes(small_fit) / small.nbytes:.1f}x",
                "10^7": f"{peak / large.nbytes:.1f}x",
            }
