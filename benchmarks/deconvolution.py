"""fit_density and the compact kernels, beside their formulas evaluated directly."""

from functools import partial

import direct_drift
import numpy as np
from samples import simulate_paths
from scipy import stats

import driftvol
from measure import Rows, compare_tasks


def _transform_directly(observations: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Compute only Mhat / Mg for Beta(2, 1) noise, by matrix products."""
    factors = [
        np.exp(1j * np.outer(frequencies, np.log(column))) * (1 + 0.5j * frequencies[:, None])
        for column in observations.T
    ]
    return factors[0].mean(axis=1) if len(factors) == 1 else factors[0] @ factors[1].T


def benchmark_density() -> Rows:
    rng, noise = np.random.default_rng(0), stats.beta(2, 1)
    for shape in ((1000, 1), (100_000, 1), (1000, 2), (20_000, 2)):
        observations = rng.gamma(4, size=shape) * noise.rvs(shape, random_state=rng)
        count = int(np.log(shape[0])) * 20
        baseline = partial(_transform_directly, observations, 0.05 * np.arange(-count, count + 1))
        task = partial(driftvol.fit_density, observations, noise)
        yield from compare_tasks(f"fit_density, {shape}", task, {"matrix products": baseline})


def benchmark_kernels() -> Rows:
    candidates = 0.02 * np.arange(1, 11)
    for count in (20, 100):
        paths = simulate_paths("model4", count, steps=40)
        steps = direct_drift.flatten_paths(paths, [0.1 * np.arange(41)] * count)
        fit = partial(driftvol.fit_drift, paths, dt=0.1, method="nw-loocv", bandwidth=candidates)
        baselines = {
            "the Gaussian kernel": fit,
            "the direct formula": partial(_compute_loocv_directly, steps, candidates),
        }
        task = partial(fit, kernel="epanechnikov")
        yield from compare_tasks(f"LOO-CV, Epanechnikov, {count} paths", task, baselines)


def _compute_loocv_directly(steps: object, candidates: np.ndarray) -> list[float]:
    return [direct_drift.compute_loocv(steps, h) for h in candidates]
