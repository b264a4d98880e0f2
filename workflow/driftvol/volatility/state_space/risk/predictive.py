"""The law of one standardised return, given a law of V."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space.mixtures import Mixtures, solve_mixture
from driftvol.volatility.state_space.model import Model


@dataclass(frozen=True, eq=False)
class ReturnLaws:
    """Mixtures of (mean + shock) * `scales`, with `weights`. Both have shape (returns, nodes)."""

    model: Model
    weights: Array
    scales: Array

    @classmethod
    def from_mixtures(cls, model: Model, mixtures: Mixtures) -> Self:
        """Integrate over the laws `mixtures` of the sum u."""
        weights, log_variances = mixtures.build_quadrature(model)
        return cls(model, weights, np.sqrt(np.exp(log_variances) + model.rounding_variance))

    def compute_density(self, returns: Array) -> Array:
        """Compute the density of each of `returns`, shape (n,)."""
        densities = self.model.compute_shock_density(self._to_shocks(returns))
        return np.vecdot(self.weights, densities / self.scales)

    def compute_cdf(self, returns: Array) -> Array:
        """Compute the distribution function at each of `returns`, shape (n,)."""
        return np.vecdot(self.weights, self._interpolate(self.model.shock_table, returns))

    def compute_variance(self) -> Array:
        """Compute the variances, with jumps, shape (n,)."""
        return np.vecdot(self.weights, self.scales**2) * self.model.shock_variance

    def compute_quantile(self, probability: float) -> Array:
        """Compute the quantiles at `probability`, shape (n,)."""
        shock = np.sinh(np.interp(probability, *self.model.shock_table[::-1]))
        shock += self.model.shocks.mean
        sign = np.copysign(1, shock)

        def to_returns(signed_logs: Array) -> Array:
            return shock * np.exp(sign * signed_logs)

        roots = sign * np.log(self.scales)
        return to_returns(
            solve_mixture(lambda x: self.compute_cdf(to_returns(x)), roots, probability)
        )

    def compute_tail_mean(self, quantiles: Array, probability: float) -> Array:
        """Compute the mean of each return below its one of `quantiles` at `probability`."""
        positions, cdf = self.model.shock_table
        terms = cdf * np.cosh(positions) * (positions[1] - positions[0])
        integrals = self._interpolate((positions, np.cumsum(terms) - terms / 2), quantiles)
        return quantiles - np.vecdot(self.weights, integrals * self.scales) / probability

    def _to_shocks(self, returns: Array) -> Array:
        return returns[:, None] / self.scales - self.model.shocks.mean

    def _interpolate(self, table: tuple[Array, Array], returns: Array) -> Array:
        return np.interp(np.arcsinh(self._to_shocks(returns)), *table)
