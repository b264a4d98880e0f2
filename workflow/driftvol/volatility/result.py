"""The base class of estimated densities of log V, and laws tabulated on a grid."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import ndtr, ndtri

from driftvol.errors import InputError
from driftvol.estimator import Result
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points, interpolate_grid
from driftvol.numerics.threads import limit_blas_threads
from driftvol.storage import Storable

# All chosen during development.
MAX_UPPER_HALF_WIDTHS = 2  # the upper limit is at most this many half-widths above the estimate
MIN_TAIL_MASS = 1e-6  # limits of a distribution function are tabulated up to this tail
MIN_RELATIVE_MASS = 1e-9  # guards a division


@dataclass(frozen=True, eq=False)
class GridLaw(Storable):
    """A law of log V, given by its masses on a uniform grid.

    Attributes
    ----------
    axes : tuple of d ndarrays
        The nodes of each series.
    mass : ndarray, with one axis for each of `axes`
    """

    axes: tuple[Array, ...]
    mass: Array

    @property
    def steps(self) -> Array:
        """The grid spacing, shape (d,)."""
        return np.array([axis[1] - axis[0] for axis in self.axes])

    def marginal(self, series: int) -> GridLaw:
        """Return the one-dimensional law of the series with index `series`."""
        others = tuple(i for i in range(len(self.axes)) if i != series)
        return GridLaw((self.axes[series],), self.mass.sum(axis=others))

    def pdf(self, points: Array) -> Array:
        """Interpolate the density at (m, d) `points`. Shape (m,)."""
        return interpolate_grid(self.axes, self.mass / self.steps.prod(), points)

    @cached_property
    def points(self) -> Array:
        """The nodes in the order of `mass.ravel()`, shape (mass.size, d)."""
        return build_grid_points(self.axes)

    @cached_property
    def mean(self) -> Array:
        """The mean of log V, shape (d,)."""
        with limit_blas_threads():
            return self.mass.ravel() @ self.points

    @cached_property
    def covariance(self) -> Array:
        """The covariance of log V, shape (d, d)."""
        centred = self.points - self.mean
        with limit_blas_threads():
            return (centred.T * self.mass.ravel()) @ centred

    @property
    def correlation(self) -> float:
        """The correlation of log V between the first two series."""
        covariance = self.covariance
        return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))

    @cached_property
    def _cumulative(self) -> tuple[tuple[Array, ...], Array]:
        edges = tuple(
            np.append(axis - step / 2, axis[-1] + step / 2)
            for axis, step in zip(self.axes, self.steps, strict=True)
        )
        total = reduce(lambda sums, axis: sums.cumsum(axis), range(self.mass.ndim), self.mass)
        return edges, np.pad(total, (1, 0))

    def cdf(self, points: Array) -> Array:
        """Evaluate the distribution function at (m, d) `points`. Shape (m,)."""
        return np.clip(interpolate_grid(*self._cumulative, points, clamp=True), 0, 1)

    def quantile(self, levels: Array) -> Array:
        """Compute the quantiles of a one-dimensional law, shaped like `levels`."""
        (edges,), total = self._cumulative
        return np.interp(levels, total, edges)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Draw independent values of log V, shape (size, d)."""
        nodes = rng.choice(self.points, size, p=self.mass.ravel())
        return nodes + rng.uniform(-0.5, 0.5, nodes.shape) * self.steps


class DensityResult(Result, ABC):
    """An estimated density of log V.

    A subclass must define `__call__`. If it does not define `law`, a fit tabulates it over the
    range of the data. If it does not define `band`, the limits are NaN.
    """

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

    def evaluate_on_grid(self, axes: tuple[Array, ...]) -> Array:
        """Evaluate the density on the Cartesian product of `axes`, with one array axis for each."""
        return self(build_grid_points(axes)).reshape([len(axis) for axis in axes])


def compute_density_limits(mass: Array, half_width: Array) -> Array:
    """Convert `half_width` to non-negative limits of `mass`, in a first axis of length 2."""
    # The error is closest to symmetric on the square-root scale. The delta method overstates
    # the upper limit where the error is several times the density, so that limit is capped.
    root = np.sqrt(mass)
    radius = half_width / (2 * np.sqrt(mass + MIN_RELATIVE_MASS * mass.max()))
    upper = np.minimum((root + radius) ** 2, mass + MAX_UPPER_HALF_WIDTHS * half_width)
    return np.array([np.maximum(root - radius, 0) ** 2, upper])


def require_uncertainty[T](errors: T | None) -> T:
    """Return a result's `errors`, or raise InputError if they have not been computed."""
    if errors is None:
        raise InputError("band needs the result of estimator.add_uncertainty(result, dataset)")
    return errors
