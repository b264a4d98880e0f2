"""The volatility estimators' Python interface beside their baselines."""

from functools import partial

import finufft
import numpy as np
from direct_volatility import compute_mellin_ratio
from samples import simulate_returns

from driftvol import fit_volatility
from measure import Rows, compare_tasks

MODE_COUNT, FREQUENCY_STEP = 120, 0.05  # the grid of the rule's cut-offs at 20,000 returns
MAX_PRODUCT_ROWS = 20_000  # bounds the memory of the matrix products
CASES = [("cyclic", 1000), ("exp-ou", 20_000), ("skewed", 20_000), ("skewed", 10**6)]


def _evaluate_by_products(squares: np.ndarray) -> object:
    frequencies = [(np.arange(MODE_COUNT) - MODE_COUNT // 2) * FREQUENCY_STEP] * 2
    parts = np.array_split(squares, -(-len(squares) // MAX_PRODUCT_ROWS))
    return sum(compute_mellin_ratio(part, frequencies) for part in parts)


def benchmark_volatility() -> Rows:
    """Time each method at several sizes."""
    for model, size in CASES:
        increments = simulate_returns(model, size, seed=7)
        squares, label = increments**2 / 0.01, f"{model}, {size:,} x 2"
        products = baseline = {"matrix products": partial(_evaluate_by_products, squares)}
        if size > MAX_PRODUCT_ROWS:
            x, y = np.log(squares.T).copy() * FREQUENCY_STEP
            arguments = x, y, np.ones(size, complex), (MODE_COUNT, MODE_COUNT)
            baseline = {"one FINUFFT": partial(finufft.nufft2d1, *arguments, eps=1e-10, nthreads=1)}
        mellin = partial(fit_volatility, increments, 0.01, method="mellin")
        yield from compare_tasks(f"Mellin, {label}", mellin, baseline)
        likelihood = partial(fit_volatility, increments, 0.01, method="likelihood")
        yield from compare_tasks(f"Likelihood, {label}", likelihood, products)
