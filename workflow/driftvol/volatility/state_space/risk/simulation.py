"""Sums of returns over several periods, by simulation."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.progress import track_items
from driftvol.volatility.state_space.components.base import FACTOR_COUNT
from driftvol.volatility.state_space.inference import filter_kernel as kernel
from driftvol.volatility.state_space.model import Model


@dataclass(frozen=True)
class Simulation:
    """The number of paths, and a fixed `seed`, so that a fit always gives the same values."""

    path_count: int
    seed: int = 0

    def simulate_sums(
        self, model: Model, laws: Array, weights: Array
    ) -> tuple[Array, Array, Array]:
        """Simulate sums of standardised returns times `weights` (n, horizon), without breaks.

        The first states have the `laws` (n, modes, LAW_SIZE). The factors are linear in the shocks,
        so all n share one set of paths of the part that the first state does not explain.

        Returns
        -------
        sums, earlier_sums, scales : ndarray, shape (n, path_count)
            With and without the last term, and what multiplies the mean and the shock in it.
        """
        rng, count = np.random.default_rng(self.seed), self.path_count
        factors, jumps, regimes = model.factors, model.jumps, model.regimes
        starts, levels = _draw_states(laws, rng.standard_normal((FACTOR_COUNT, count)))
        lasting = np.minimum(starts - model.floors, 0)
        starts, lasting = starts - lasting, lasting.sum(axis=1)
        shared, sums = np.zeros((FACTOR_COUNT, count)), np.zeros_like(levels)
        centre, deviation = model.bounded_moments

        def draw_paths(probability: Array) -> Array:
            return rng.choice(count, rng.binomial(count, probability.item()), replace=False)

        for lag in track_items(range(weights.shape[1]), "Simulating returns"):
            totals = factors.decays[:, 0] ** lag @ starts + levels + lasting + shared.sum(axis=0)
            variances = np.exp(model.to_log_variance(totals)) + model.rounding_variance
            scales = weights[:, [lag]] * np.sqrt(variances)
            shocks, jumping = model.shocks.draw_shocks(count, rng), draw_paths(jumps.probability)
            shocks[jumping] = jumps.draw_shocks(len(jumping), rng)
            earlier_sums, sums = sums, sums + (model.shocks.mean + shocks) * scales
            shared *= factors.decays
            shared += factors.loadings / deviation * (model.bound_shocks(shocks) - centre)
            shared += factors.noise_variances**0.5 * rng.standard_normal(shared.shape, np.float32)
            shared[:, jumping] += jumps.draw_effects(model.shocks.mean + shocks[jumping], rng)
            redrawn = draw_paths(regimes.redraw_probability)
            levels[:, redrawn] = rng.choice(
                regimes.levels[:, 0], len(redrawn), p=regimes.weights[:, 0]
            )
        return sums, earlier_sums, scales


def _draw_states(laws: Array, normals: Array) -> tuple[Array, Array]:
    """Map `normals` (factors, paths) to factors (n, factors, paths) and levels (n, paths)."""
    count = normals.shape[1]
    starts, levels = np.empty((len(laws), *normals.shape)), np.empty((len(laws), count))
    values, vectors = np.linalg.eigh(laws[..., kernel.ENTRIES])
    roots = vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ vectors.mT
    cumulative = np.pad(np.cumsum(laws[..., kernel.WEIGHT], axis=1), ((0, 0), (1, 0)))
    bounds = np.rint(count * cumulative / cumulative[:, -1:]).astype(int)
    for row, mode in np.argwhere(np.diff(bounds)):
        paths, law = slice(*bounds[row, mode : mode + 2]), laws[row, mode]
        means = law[kernel.MEAN : kernel.COVARIANCE, None]
        starts[row, :, paths] = means + roots[row, mode] @ normals[:, paths]
        levels[row, paths] = law[kernel.LEVEL]
    return starts, levels
