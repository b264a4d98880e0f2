"""Sums of returns over several periods, by simulation."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.progress import track_items
from driftvol.volatility.state_space.inference import filter_kernel as kernel
from driftvol.volatility.state_space.model import Model

SIMULATION_SEED = 0  # fixed, so that a fit always gives the same value


def simulate_return_sums(model: Model, law: Array, weights: Array, path_count: int) -> Array:
    """Simulate sums of standardised returns times `weights` (horizon,), without breaks.

    The first state has the `law` (modes, LAW_SIZE). The result has shape (path_count,).
    """
    rng, jumps, regimes = np.random.default_rng(SIMULATION_SEED), model.jumps, model.regimes
    counts = rng.multinomial(path_count, law[:, kernel.WEIGHT] / law[:, kernel.WEIGHT].sum())
    parts = [
        rng.multivariate_normal(row[kernel.MEAN : kernel.COVARIANCE], row[kernel.ENTRIES], count)
        for row, count in zip(law[counts > 0], counts[counts > 0], strict=True)
    ]
    state, levels = np.vstack(parts).T.copy(), law[:, kernel.LEVEL].repeat(counts)
    sums = np.zeros(path_count)
    factors, (centre, deviation) = model.factors, model.bounded_moments

    def draw_paths(probability: Array) -> Array:
        return rng.choice(path_count, rng.binomial(path_count, probability.item()), replace=False)

    for weight in track_items(list(weights), "Simulating returns"):
        variances = np.exp(model.to_log_variance(state.sum(axis=0) + levels))
        shocks, jumping = model.shocks.draw_shocks(path_count, rng), draw_paths(jumps.probability)
        shocks[jumping] = jumps.draw_shocks(len(jumping), rng)
        sums += weight * (model.shocks.mean + shocks) * np.sqrt(variances + model.rounding_variance)
        state -= (1 - factors.decays) * np.maximum(state, model.floors)
        state += factors.loadings / deviation * (model.bound_shocks(shocks) - centre)
        state += np.sqrt(factors.noise_variances) * rng.standard_normal(state.shape, np.float32)
        state[:, jumping] += jumps.draw_effects(model.shocks.mean + shocks[jumping], rng)
        redrawn = draw_paths(regimes.redraw_probability)
        levels[redrawn] = rng.choice(regimes.levels[:, 0], len(redrawn), p=regimes.weights[:, 0])
    return sums
