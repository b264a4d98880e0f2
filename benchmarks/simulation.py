"""The simulator of diffusions beside its peers."""

from collections.abc import Callable
from functools import partial

import numpy as np
import sdeint
import sdepy
from samples import MODELS

from driftvol import DriftModel
from measure import Rows, compare_tasks

MAX_SDEINT_PATHS = 200  # it takes the paths as one system, with a square noise matrix


def _create_sdepy_process(model: DriftModel, count: int) -> Callable[[np.ndarray], object]:
    @sdepy.integrate
    def evaluate_terms(t: float, x: np.ndarray) -> dict[str, object]:
        return {"dt": model.drift(x), "dw": model.diffusion(x)}

    return evaluate_terms(x0=model.start, paths=count)


def benchmark_simulation() -> Rows:
    """Time 500 Euler steps of few paths and of many."""
    for name, count in [("model3", 200), ("double-well", 200), ("double-well", 20_000)]:
        model, times, rng = MODELS[name], np.linspace(0, 5, 501), np.random.default_rng(0)
        baselines = {"sdepy": partial(_create_sdepy_process(model, count), times)}
        if count <= MAX_SDEINT_PATHS:
            noise = np.eye(count) * model.diffusion(0.0)
            baselines["sdeint"] = partial(
                sdeint.itoEuler,
                lambda x, t, b=model.drift: b(x),
                lambda x, t, s=noise: s,
                np.full(count, model.start),
                times,
            )
        task = partial(model.simulate, rng, count, 500, 0.01)
        yield from compare_tasks(f"Simulating {name}, {count:,} x 500", task, baselines)
