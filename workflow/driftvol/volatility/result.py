"""The base class of estimated densities of log V."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.estimator import Result
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.volatility.diagnostics import SeriesDiagnostics, check_returns
from driftvol.volatility.dynamics import VolatilityDynamics
from driftvol.volatility.law import MIN_TAIL_MASS, GridLaw
from driftvol.volatility.squared_returns import compute_squared_returns


class DensityResult(Result, ABC):
    """An estimated density of log V.

    A subclass must define `__call__`. If it does not define `law`, a fit tabulates it over the
    range of the data. If it does not define `band`, the limits are NaN.

    Attributes
    ----------
    dynamics : sequence of VolatilityDynamics
        One for each series, or none if the method estimates only the stationary law.
    """

    dynamics: Sequence[VolatilityDynamics] = ()

    @abstractmethod
    def __call__(self, points: Array) -> Array:
        """Evaluate the density at (m, d) `points` of log V. Shape (m,)."""

    @property
    def law(self) -> GridLaw:
        """The estimate as a probability law: non-negative, with unit mass."""
        raise NotImplementedError(f"{type(self).__name__} has no grid; use tabulate_density")

    @property
    def has_law(self) -> bool:
        """Whether the subclass defines `law`."""
        return type(self).law is not DensityResult.law

    @property
    def has_band(self) -> bool:
        """Whether the subclass defines `band`."""
        return type(self).band is not DensityResult.band

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        """Compute pointwise confidence limits.

        Parameters
        ----------
        points : ndarray, shape (m, d), or (m, 1) if `series` is given
            Values of log V.
        level : float
            The confidence level.
        series : int, optional
            The index of a marginal. By default the limits are those of the joint density.

        Returns
        -------
        ndarray, shape (2, m)
            The lower and the upper limits.
        """
        return np.full((2, len(points)), np.nan)

    def get_marginal(self, series: int) -> GridLaw:
        """Return the law of the series with index `series`."""
        return self.law.marginal(series)

    def compute_mass_errors(self, series: int, level: float) -> Array:
        """Compute independent errors of `get_marginal(series).mass`, shape (components, nodes).

        For any linear function of the mass, the norm of their values is the half-width of its
        confidence interval at `level`. They are NaN unless a subclass defines them.
        """
        return np.full((1, len(self.get_marginal(series).mass)), np.nan)

    def compute_cdf_limits(self, series: int, level: float) -> tuple[Array, Array]:
        """Compute pointwise limits of a marginal distribution function.

        Returns
        -------
        edges : ndarray, shape (m,)
            Ascending values of log V.
        limits : ndarray, shape (2, m)
            The lower and the upper limit, both non-decreasing. They are symmetric in the probit
            of the probability, on which scale errors of location and scale are linear.
        """
        law, errors = self.get_marginal(series), self.compute_mass_errors(series, level)
        cdf = np.cumsum(law.mass)
        is_inner = (cdf > MIN_TAIL_MASS) & (cdf < 1 - MIN_TAIL_MASS)
        probit = ndtri(cdf[is_inner])
        radius = np.linalg.norm(np.cumsum(errors, axis=1)[:, is_inner], axis=0)
        radius *= np.sqrt(2 * np.pi) * np.exp(probit**2 / 2)
        # Where a limit turns back in the tails, it is held at its extreme value.
        centre = np.searchsorted(probit, 0)
        limits = ndtr([probit - radius, probit + radius])
        limits[:, centre:] = np.maximum.accumulate(limits[:, centre:], axis=1)
        limits[:, centre::-1] = np.minimum.accumulate(limits[:, centre::-1], axis=1)
        return law.axes[0][is_inner] + law.steps[0] / 2, limits

    def build_correlations(self, brownian_correlation: float | None) -> Array:
        """Build the correlations of the Brownian motions and of log V, and the latter's 95% limits.

        The shape is (4, d, d), with NaN where unknown.
        """
        dimension = len(self.law.axes)
        values = [
            brownian_correlation,
            self.law.correlation if dimension == 2 else None,
            None,
            None,
        ]
        return np.where(np.eye(dimension), 1, np.array(values, dtype=float)[:, None, None])

    def describe_sample(
        self, dataset: ReturnSeries, correlation: float | None, log: PreprocessingLog
    ) -> tuple[int, float]:
        """Count in `log` the returns that were left out. `correlation` is the estimator's option.

        Returns the number of times that were used, and the Brownian correlation of a pair.
        """
        returns = dataset.compute_once(compute_squared_returns, correlation)
        log.count_excluded("returns with a missing value", returns.incomplete_count)
        log.count_excluded("zero returns from times without trading", returns.non_trading_count)
        return len(returns), returns.correlation

    def diagnose_series(
        self, dataset: ReturnSeries, correlation: float | None, series: int
    ) -> SeriesDiagnostics:
        """Compare the fit with the returns of the series with index `series`."""
        returns = dataset.compute_once(compute_squared_returns, correlation)
        law = self.get_marginal(series)
        check = check_returns(law, returns.squares[series], returns.rounding[series])
        history = self.dynamics[series].tabulate_history() if self.dynamics else None
        return SeriesDiagnostics(check, returns.zero_counts[series], history)

    def evaluate_on_grid(self, axes: tuple[Array, ...]) -> Array:
        """Evaluate the density on the Cartesian product of `axes`, with one array axis for each."""
        return self(build_grid_points(axes)).reshape([len(axis) for axis in axes])


def require_uncertainty[T](errors: T | None) -> T:
    """Return a result's `errors`, or raise InputError if they have not been computed."""
    if errors is None:
        raise InputError("band needs the result of estimator.add_uncertainty(result, dataset)")
    return errors
