"""The cost of the drift's components, beside a fit of the same paths without any."""

from functools import partial

import numpy as np
from samples import simulate_paths

from driftvol import fit_drift
from measure import Rows, compare_tasks


def benchmark_drift_components() -> Rows:
    """Time the default fit on 200 paths of 40 steps with each component, and with none."""
    simulate = partial(simulate_paths, count=200, steps=40, seed=7)
    samples = {name: simulate(name) for name in ("stationary", "mobile", "pulses", "forced")}
    samples["offsets"] = samples["stationary"] + np.random.default_rng(7).normal(size=(200, 1))
    for name, paths in samples.items():
        task = partial(fit_drift, paths, 0.1)
        yield from compare_tasks(name, task, {"components=[]": partial(task, components=[])})
    task = partial(fit_drift, simulate("seasonal"), 0.1)
    yield from compare_tasks(
        "seasonal, season=2",
        partial(task, season=2),
        {"components=[]": partial(task, components=[])},
    )
