"""Laws of log V tabulated on a grid, and their errors."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.numerics.grids import build_grid_points, interpolate_grid
from driftvol.storage import Storable
from driftvol.volatility.long_run import compute_student_critical_value

MAX_UPPER_HALF_WIDTHS = 2  # chosen during development
MIN_TAIL_MASS = 1e-6  # limits of a cdf are tabulated up to this tail; chosen during development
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
        return self.mass.ravel() @ self.points

    @cached_property
    def covariance(self) -> Array:
        """The covariance of log V, shape (d, d)."""
        centred = self.points - self.mean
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

    def invert_quantile_limits(self, errors: Array) -> tuple[Array, Array]:
        """Give limits of a one-dimensional cdf from those of each quantile, by the delta method.

        `errors` and the result are as for `DensityResult.compute_cdf_limits`.
        """
        (edges,), cdf = self._cumulative
        is_inner = (cdf[1:-1] > MIN_TAIL_MASS) & (cdf[1:-1] < 1 - MIN_TAIL_MASS)
        densities = (self.mass[1:] + self.mass[:-1]) / (2 * self.steps) + np.finfo(float).eps
        radius = (np.linalg.norm(np.cumsum(errors, axis=1), axis=0)[:-1] / densities)[is_inner]
        quantiles, levels = edges[1:-1][is_inner], cdf[1:-1][is_inner]
        # A lower limit of one quantile is one of every higher quantile too, and conversely.
        lowest = np.maximum.accumulate(quantiles - radius)
        highest = np.minimum.accumulate((quantiles + radius)[::-1])[::-1]
        # The ramp keeps both strictly increasing, so that either can be interpolated in the other.
        ramp = MIN_TAIL_MASS * levels
        points = np.union1d(lowest + ramp, highest + ramp)
        return points, np.array([np.interp(points, x + ramp, levels) for x in (highest, lowest)])

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Draw independent values of log V, shape (size, d)."""
        nodes = rng.choice(self.points, size, p=self.mass.ravel())
        return nodes + rng.uniform(-0.5, 0.5, nodes.shape) * self.steps


@dataclass(frozen=True, eq=False)
class LawErrors(Storable):
    """Independent components of the error of a `GridLaw.mass`, each of one standard deviation.

    Attributes
    ----------
    sampling : ndarray, shape (k, *mass.shape)
        Components with a Student-t law.
    degrees_of_freedom : int
        Of that law.
    smoothing : ndarray, shape (j, *mass.shape)
        Components with a normal law.
    max_upper_half_widths : float
        The upper limit of the density is at most this many half-widths above the estimate.
    is_linear_in_quantiles : bool
        Whether the errors move each quantile linearly, as opposed to the probit of each
        probability. Only then can the limits reach a law without spread.
    """

    sampling: Array
    degrees_of_freedom: int
    smoothing: Array
    max_upper_half_widths: float = MAX_UPPER_HALF_WIDTHS
    is_linear_in_quantiles: bool = False

    def scale_components(self, level: float) -> Array:
        """Stack all the components, each times its critical value at the confidence `level`."""
        student = compute_student_critical_value(level, self.degrees_of_freedom)
        normal = compute_pointwise_critical_value(level)
        return np.concatenate([student * self.sampling, normal * self.smoothing])

    def compute_band(self, law: GridLaw, points: Array, level: float) -> Array:
        """Compute pointwise limits (2, m) of the density of `law` at (m, d) `points`."""
        half_width = np.linalg.norm(self.scale_components(level), axis=0)
        return self.interpolate_limits(law, half_width, points)

    def interpolate_limits(self, law: GridLaw, half_width: Array, points: Array) -> Array:
        """Convert the `half_width` of `law.mass` to non-negative limits (2, m) of the density."""
        # The error is closest to symmetric on the square-root scale. The delta method overstates
        # the upper limit where the error is several times the density, so that limit is capped.
        mass, root = law.mass, np.sqrt(law.mass)
        radius = half_width / (2 * np.sqrt(mass + MIN_RELATIVE_MASS * mass.max()))
        upper = np.minimum((root + radius) ** 2, mass + self.max_upper_half_widths * half_width)
        limits = np.maximum(root - radius, 0) ** 2, upper
        return np.array([GridLaw(law.axes, limit).pdf(points) for limit in limits])
