"""The drift estimators' Python interface beside their peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from samples import simulate_paths

from driftvol import fit_drift
from driftvol.api.drift.fit import DriftFit
from driftvol.datasets.trajectories import Trajectories
from driftvol.registry import ESTIMATORS
from driftvol.study.peers.sfi import fit_sfi_polynomial
from measure import Rows, Task, compare_tasks

METHODS = ("gp", "nw-loocv", "nw-pco")
MAX_KERNELSMOOTH_SIZE = 20_000  # its cost is quadratic
# Model, paths, steps, and initial steps that are dropped as in the study.
CASES = [
    ("model3", 200, 40, 10),
    ("bump", 200, 40, 0),
    ("logistic", 20, 40, 0),
    ("double-well", 4, 2000, 0),
    ("bump", 20_000, 40, 0),
]
ACTIONS: dict[str, Callable[[Any], object]] = {
    "summary": DriftFit.summary,
    "first-passage time": partial(DriftFit.compute_first_passage_time, start=-1, target=1),
    "1,000 simulated paths": partial(DriftFit.simulate_paths, start=0, times=range(41), count=1000),
}


def create_peer_task(name: str, paths: np.ndarray, dt: float) -> Task:
    """Create a task that fits the registry's estimator `name` to `paths`."""
    return partial(ESTIMATORS["drift"][name].load()().fit, Trajectories.from_array(paths, dt))


def _create_kernel_tasks(paths: np.ndarray) -> list[Task]:
    candidates = paths.std() * np.linspace(0.03, 0.3, 10)
    return [
        partial(fit_drift, paths, 0.1, method=method, bandwidth=candidates)
        for method in METHODS[1:]
    ]


def _apply_to_fit(action: Callable[[Any], object], fit: Task) -> object:
    return action(fit())


def _benchmark_long_steps() -> Rows:
    """Time the exact likelihood, and what a fit computes on request."""
    paths = simulate_paths("shallow-well", 2000, 40, 1.0, 100, seed=7)
    task = partial(fit_drift, paths[:200], 1.0)
    peer = partial(fit_sfi_polynomial, Trajectories.from_array(paths[:200], 1.0), 3, "clean")
    peer()  # compiles it, which could take long enough to count as the measurement
    yield from compare_tasks("Default drift, long steps, 200 x 40", task, {"SFI, warm": peer})
    large = partial(fit_drift, paths, 1.0)
    yield from compare_tasks("Default drift, long steps, 2,000 x 40", large, {"200 x 40": task})
    short = partial(fit_drift, simulate_paths("shallow-well", 200, 40, seed=7), 0.1)
    for steps, fit in {"short": short, "long": task}.items():
        for name, action in ACTIONS.items():
            label = f"Fit and {name}, {steps} steps, 200 x 40"
            yield from compare_tasks(label, partial(_apply_to_fit, action, fit), {"the fit": fit})


def benchmark_drift() -> Rows:
    """Time each method at several sizes, and at long and uneven steps."""
    yield from _benchmark_long_steps()
    for model, count, steps, first in CASES:
        paths = simulate_paths(model, count, first + steps, substeps=1, seed=7)[:, first:]
        label, (loocv, pco) = f"{model}, {count:,} x {steps:,}", _create_kernel_tasks(paths)
        if paths.size < MAX_KERNELSMOOTH_SIZE:
            peer = create_peer_task("kernelsmooth", paths, 0.1)
            yield from compare_tasks(f"LOO-CV, {label}", loocv, {"kernelsmooth": peer})
        yield from compare_tasks(f"PCO, {label}", pco, {"our LOO-CV": loocv})
        peers = {name: create_peer_task(name, paths, 0.1) for name in ("pygam", "scipy-spline")}
        yield from compare_tasks(f"Default drift, {label}", partial(fit_drift, paths, 0.1), peers)
    loocv, pco = _create_kernel_tasks(simulate_paths("bump", 250_000, 40, substeps=1, seed=7))
    yield from compare_tasks("LOO-CV, bump, 250,000 x 40", loocv, {"our PCO": pco})
    fine = simulate_paths("bump", 200, 400, 0.0125, 1)
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(401), (200, 1)), axis=1)
    indices = np.sort(shuffled[:, :41])
    for method in METHODS:
        paths = np.take_along_axis(fine, indices, 1)
        uneven = partial(fit_drift, paths, times=indices / 80, method=method)
        even = partial(fit_drift, fine[:, ::10], 0.125, method=method)
        label = f"{method}, bump, 200 x 40 uneven steps"
        yield from compare_tasks(label, uneven, {"even steps": even})
