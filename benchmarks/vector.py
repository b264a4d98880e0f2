"""Drift fields and second-order dynamics, beside StochasticForceInference."""

from functools import partial

import numpy as np

from driftvol import fit_drift
from driftvol.datasets.trajectories import Trajectories
from driftvol.models.fields import CUBIC_FIELD, OSCILLATOR, THOMAS, THREE_WELLS, FieldModel
from driftvol.study.peers.sfi import fit_sfi_polynomial
from measure import Rows, compare_tasks

DT, STEP_COUNT = 0.1, 100
# Each model with a degree at which SFI is at or near its best.
CASES = [(CUBIC_FIELD, 3), (THREE_WELLS, 6), (THOMAS, 3)]


def simulate_field(model: FieldModel, path_count: int) -> np.ndarray:
    """Simulate `path_count` paths of STEP_COUNT steps."""
    return model.simulate(np.random.default_rng(7), path_count, STEP_COUNT, DT, 5)


def benchmark_vector() -> Rows:
    """Time the field fits beside warm SFI fits, and a million steps beside a tenth of them."""
    for model, degree in CASES:
        paths = simulate_field(model, 100)
        peer = partial(fit_sfi_polynomial, Trajectories.from_array(paths, DT), degree, "clean")
        peer()  # compiles it
        label = f"Drift field, {model.name}, 10,000 steps"
        task = partial(fit_drift, paths, DT)
        yield from compare_tasks(label, task, {f"SFI clean, degree {degree}": peer})
    paths = simulate_field(THREE_WELLS, 10_000)
    default = {"the 2-dimensional fit": partial(fit_drift, paths[:100], DT)}
    loocv = partial(fit_drift, paths[:100], DT, method="nw-loocv")
    yield from compare_tasks("LOO-CV in 2 dimensions, 10,000 steps", loocv, default)
    second_order = partial(fit_drift, simulate_field(OSCILLATOR, 100)[..., 0], DT, order=2)
    yield from compare_tasks("order=2, 10,000 steps", second_order, default)
    tenth = {"100,000 steps": partial(fit_drift, paths[:1000], DT)}
    label = "Drift field, three-wells, 1,000,000 steps"
    yield from compare_tasks(label, partial(fit_drift, paths, DT), tenth)
