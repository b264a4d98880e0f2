"""The state-space fit of any number of series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import interpolate_grid
from driftvol.volatility.result import DensityResult, GridLaw, compute_density_limits
lazy from driftvol.volatility.state_space.joint import Joint
lazy from driftvol.volatility.state_space.series_result import SeriesResult


@dataclass(frozen=True, eq=False)
class StateSpaceResult(DensityResult):
    """A fit of each series, and the dependence of each pair.

    Attributes
    ----------
    series : tuple of d SeriesResult
    joint : Joint or None
        The joint law, if there are exactly two series.
    brownian_correlations : ndarray, shape (d, d)
    log_volatility_correlations : ndarray, shape (3, d, d)
        The estimates, and their lower and upper 95% limits.
    pairs_converged : bool
    """

    series: tuple[SeriesResult, ...]
    joint: Joint | None
    brownian_correlations: Array
    log_volatility_correlations: Array
    pairs_converged: bool

    @property
    def converged(self) -> bool:
        return self.pairs_converged and all(each.converged for each in self.series)

    @property
    def parameters(self) -> dict[str, float]:
        return {"log_variance_var": float(self.get_marginal(0).covariance[0, 0])}

    def describe_smoothing(self) -> dict[str, Any]:
        return {"effective_sizes": [each.marginal.degrees_of_freedom for each in self.series]}

    @property
    def law(self) -> GridLaw:
        if len(self.series) > 2:
            raise InputError(
                f"a joint law needs one or two series, not {len(self.series)}: name a series, or "
                "fit a pair"
            )
        return self.get_marginal(0) if self.joint is None else self.joint.law

    def get_marginal(self, series: int) -> GridLaw:
        return self.series[series].marginal.law

    def __call__(self, points: Array) -> Array:
        return self.law.pdf(points)

    def get_correlations(self) -> Array:
        """Return the Brownian correlations, then `log_volatility_correlations`; (4, d, d)."""
        return np.concatenate([self.brownian_correlations[None], self.log_volatility_correlations])

    def compute_mass_errors(self, series: int, level: float) -> Array:
        marginal = self.series[series].marginal
        return marginal.compute_critical_value(level) * marginal.errors

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        law = self.law if series is None else self.get_marginal(series)
        if self.joint is None or series is not None:
            half_width = np.linalg.norm(self.compute_mass_errors(series or 0, level), axis=0)
        else:
            first, second = (
                np.sum(self.compute_mass_errors(each, level) ** 2, axis=0)
                / np.maximum(self.get_marginal(each).mass, np.finfo(float).eps) ** 2
                for each in (0, 1)
            )
            critical = np.mean(
                [each.marginal.compute_critical_value(level) for each in self.series]
            )
            relative = np.add.outer(first, second) + critical**2 * self.joint.log_variance
            half_width = law.mass * np.sqrt(relative)
        limits = compute_density_limits(law.mass, half_width) / law.steps.prod()
        return np.array([interpolate_grid(law.axes, each, points) for each in limits])
