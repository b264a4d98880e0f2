"""The law of the sum u at each of several times, as a mixture of normal laws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space.components.base import FACTOR_COUNT
from driftvol.volatility.state_space.inference import filter_kernel as kernel
from driftvol.volatility.state_space.model import Model

MIN_EXPONENT = -100.0  # exp is several times slower where it underflows
BISECTION_COUNT = 9  # before a linear interpolation, which then errs by about 1e-4


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The `weights`, `means` and `deviations` of the terms, each of shape (n, terms)."""

    weights: Array
    means: Array
    deviations: Array

    @classmethod
    def from_laws(cls, laws: Array, first_factor: int = 0) -> Self:
        """Sum the regime and the factors from `first_factor` on, in `laws` (n, modes, LAW_SIZE)."""
        is_included = 1.0 * (np.arange(FACTOR_COUNT) >= first_factor)
        rows, columns = np.tril_indices(FACTOR_COUNT)
        means = laws[..., kernel.LEVEL] + laws[..., kernel.MEAN : kernel.COVARIANCE] @ is_included
        variances = laws[..., kernel.COVARIANCE :] @ (
            is_included[columns] * (2 - (rows == columns))
        )
        return cls.from_moments(laws[..., kernel.WEIGHT], means, variances)

    @classmethod
    def from_moments(cls, weights: Array, means: Array, variances: Array) -> Self:
        """Normalise `weights`. A term without weight gets the moments of the last."""
        means, variances = (np.where(weights > 0, x, x[:, -1:]) for x in (means, variances))
        return cls(weights / weights.sum(axis=1, keepdims=True), means, np.sqrt(variances))

    @classmethod
    def from_forecast(cls, model: Model, laws: Array, lags: Array) -> Self:
        """Advance `laws` (n or 1, modes, LAW_SIZE) by `lags` (n or 1,) steps, without breaks."""
        rows, columns = np.tril_indices(FACTOR_COUNT)
        mean, covariance = (moment[..., 0] for moment in model.stationary_moments)
        decays = model.factors.decays[:, 0] ** lags[:, None, None]
        starts = laws[..., kernel.MEAN : kernel.COVARIANCE]
        offsets = np.maximum(starts, model.floors[:, 0]) - mean
        means = np.sum(starts - (1 - decays) * offsets, axis=-1)
        excess = (laws[..., kernel.COVARIANCE :] - covariance[rows, columns]) * decays[..., rows]
        variances = covariance.sum() + (excess * decays[..., columns]) @ (2 - (rows == columns))
        weights = np.broadcast_to(laws[..., kernel.WEIGHT], means.shape)
        # Each mode keeps its level, or else draws that of a regime.
        regimes = model.regimes
        kept = (1 - regimes.redraw_probability) ** lags[:, None]
        terms = [(kept * weights, means + laws[..., kernel.LEVEL], variances)]
        if len(regimes.levels) > 1:
            for weight, level in zip(regimes.weights, regimes.levels, strict=True):
                terms.insert(0, ((1 - kept) * weight * weights, means + level, variances))
        return cls.from_moments(*map(np.hstack, zip(*terms, strict=True)))

    def build_quadrature(self, model: Model) -> tuple[Array, Array]:
        """Build the weights and the values of log V of a quadrature, each of shape (n, nodes)."""
        sums = self.means[..., None] + self.deviations[..., None] * kernel.NODES
        weights = self.weights[..., None] * kernel.NODE_WEIGHTS
        shape = len(sums), sums.shape[1] * kernel.NODE_COUNT
        return weights.reshape(shape), model.to_log_variance(sums.reshape(shape))

    def tabulate(self, nodes: Array) -> Array:
        """Compute the masses (n, k) at evenly spaced `nodes` (k,), whose ends take all beyond."""
        centres = np.clip(self.means, nodes[0], nodes[-1])[..., None]
        deviations = np.maximum(self.deviations, (nodes[1] - nodes[0]) / 2)[..., None]
        terms = np.exp(np.maximum(-(((nodes - centres) / deviations) ** 2) / 2, MIN_EXPONENT))
        return np.vecmat(self.weights / terms.sum(axis=2), terms)

    def summarise(self, model: Model, level: float) -> Array:
        """Compute the mean of log V and its central interval at `level`, shape (3, n)."""

        def compute_cdf(sums: Array) -> Array:
            return np.vecdot(self.weights, ndtr((sums[:, None] - self.means) / self.deviations))

        limits = [
            solve_mixture(compute_cdf, self.means + self.deviations * ndtri(tail), tail)
            for tail in ((1 - level) / 2, (1 + level) / 2)
        ]
        mean = np.vecdot(*self.build_quadrature(model))
        return np.array([mean, *map(model.to_log_variance, limits)])


def solve_mixture(compute_cdf: Callable[[Array], Array], roots: Array, probability: float) -> Array:
    """Solve compute_cdf(x) = `probability` for n mixtures, given their terms' `roots` (n, k)."""
    ends = np.array([roots.min(axis=1), roots.max(axis=1)])
    errors = np.array([compute_cdf(end) - probability for end in ends])
    for _ in range(BISECTION_COUNT):
        middle = ends.mean(axis=0)
        error = compute_cdf(middle) - probability
        is_replaced = np.array([error < 0, error >= 0])
        ends, errors = np.where(is_replaced, middle, ends), np.where(is_replaced, error, errors)
    rise = errors[1] - errors[0]
    fraction = np.divide(-errors[0], rise, out=np.zeros_like(rise), where=rise > 0)
    return ends[0] + np.clip(fraction, 0, 1) * (ends[1] - ends[0])
