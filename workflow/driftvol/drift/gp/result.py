"""The result of the Gaussian-process estimator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from driftvol.drift.gp.splines import Spline
from driftvol.drift.result import (
    Curve,
    DriftResult,
    PiecewiseCurve,
    draw_gaussian_errors,
    require_uncertainty,
)
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import with_variance
from driftvol.storage import Storable, define_transient

if TYPE_CHECKING:
    from driftvol.drift.gp.final_system import FinalSystem

EXACT_RULE = "exact"  # the `transition` of a region that the exact likelihood fitted


@dataclass(frozen=True, eq=False)
class RegionUncertainty(Storable):
    """Errors of the drift that its posterior covariance leaves out.

    Attributes
    ----------
    excess_covariance : ndarray, shape (size, size)
        The cluster-robust sandwich estimate, minus the covariance that the fit assumed.
    conservative_covariance : ndarray, shape (size, size)
        The mean squared error if the drift also has a Brownian component.
    feature_bias : ndarray, shape (size,)
        At the nodes, the largest bias from smoothing a plausible local feature.
    """

    excess_covariance: Array
    conservative_covariance: Array
    feature_bias: Array


@dataclass(frozen=True, eq=False)
class RegionResult(Curve, Storable):
    """The drift and log s(x) over one connected region of states.

    It has a `system` after `fit`, which `add_uncertainty` replaces with `uncertainty`.

    Attributes
    ----------
    transition : {"trapezoid", "exact", "euler"}
    noise_variance : ndarray of shape (size,), or None
        Of the measurement noise, at the nodes of the basis.
    summary_states : ndarray
        Evenly spaced quantiles of the states.
    is_noise_tested : bool
        False if the paths are too short for a test of measurement noise.
    field_of_view : ndarray of shape (2,), or None
        The limits at which tracks were censored.
    autocorrelation : ndarray, shape (2, lags)
        Of the residuals: the correlations and their z-scores.
    cross_covariance : ndarray of shape (size, size), or None
        Of the coefficients of the drift with those of log s.
    """

    drift: Spline
    log_diffusion: Spline
    transition: str
    noise_variance: Array | None
    summary_states: Array
    is_noise_tested: bool
    field_of_view: Array | None
    autocorrelation: Array
    degrees_of_freedom: float
    feature_count: int
    increment_count: int
    outlier_count: int
    converged: bool
    cross_covariance: Array | None = None
    system: FinalSystem | None = define_transient()
    uncertainty: RegionUncertainty | None = None

    def __call__(self, x: Array) -> Array:
        return self.drift(x)

    def compute_covariance(self, x: Array) -> Array:
        """Compute the posterior covariance, inflated for overdispersion and for local features."""
        uncertainty, basis = require_uncertainty(self.uncertainty), self.drift.basis
        rows = self.drift.build_matrix(x)
        posterior = rows @ self.drift.coefficient_covariance @ rows.T
        excess = np.einsum("xa,xa->x", rows @ uncertainty.excess_covariance, rows)
        bias = basis.interpolate_nodes(x, uncertainty.feature_bias)
        return with_variance(posterior, np.diag(posterior) + np.maximum(excess, 0) + bias**2)

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        return self.drift.compute_limits(x, errors, critical_value)

    def compute_noise_deviation(self, x: Array) -> Array:
        """Compute the standard deviation of the measurement noise at the states `x`."""
        if self.noise_variance is None:
            return np.zeros_like(x)
        return np.sqrt(self.drift.basis.interpolate_nodes(x, self.noise_variance))

    @property
    def noise_deviation(self) -> float:
        """The median over the states of the standard deviation of the measurement noise."""
        return float(np.median(self.compute_noise_deviation(self.summary_states)))

    def is_time_scale_bounded(self, critical_value: float) -> bool:
        """Tell whether the rates have an upper limit at `critical_value` standard errors."""
        return self.drift.time_scale is None or self.drift.time_scale.is_bounded(critical_value)

    def draw_curves(self, x: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw b and log s at `x` (m,) from their joint posterior, each of shape (count, m)."""
        splines = self.drift, self.log_diffusion
        drift, diffusion = (spline.coefficient_covariance for spline in splines)
        cross = np.zeros_like(drift) if self.cross_covariance is None else self.cross_covariance
        covariance = np.block([[drift, cross], [cross.T, diffusion]])
        time_scales = [spline.time_scale for spline in splines if spline.time_scale]
        if time_scales:
            loadings = np.concatenate([time_scale.loadings for time_scale in time_scales])
            covariance = np.block([[covariance, loadings[:, None]], [loadings, 1.0]])
        errors = draw_gaussian_errors(covariance, count, rng)
        curves = []
        for index, spline in enumerate(splines):
            own = errors[:, index * len(drift) : (index + 1) * len(drift)]
            values, deviations = spline(x), own @ spline.build_matrix(x).T
            if spline.time_scale:
                curves.append(spline.time_scale.add_errors(values, deviations, errors[:, -1:]))
            else:
                curves.append(values + deviations)
        return curves[0], curves[1]

    @property
    def conservative(self) -> Spline:
        covariance = require_uncertainty(self.uncertainty).conservative_covariance
        return replace(self.drift, coefficient_covariance=covariance)


@dataclass(frozen=True, eq=False)
class GaussianProcessResult(DriftResult):
    """The drift and diffusion, fitted independently in each region.

    Attributes
    ----------
    regions : tuple of RegionResult
        The main region is first.
    outlier_count : int
        The number of increments that no region used.
    exposure : float
        The time over which each position was averaged.
    """

    regions: tuple[RegionResult, ...]
    outlier_count: int
    exposure: float = 0.0

    def __call__(self, x: Array) -> Array:
        return self._drift(x)

    def compute_covariance(self, x: Array) -> Array:
        return self._drift.compute_covariance(x)

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        return self._drift.compute_limits(x, errors, critical_value)

    @property
    def conservative(self) -> Curve:
        return self._drift.conservative

    @property
    def main_region(self) -> RegionResult:
        """The region that contains most of the increments."""
        return self.regions[0]

    @property
    def noise_deviations(self) -> Array:
        """The typical standard deviation of the measurement noise, shape (1,)."""
        return np.array([self.main_region.noise_deviation])

    @cached_property
    def log_diffusion(self) -> Curve:
        """The curve log s(x). Its bands do not need `add_uncertainty`."""
        curves = [region.log_diffusion for region in self._sorted_regions]
        return PiecewiseCurve(curves, self._drift.boundaries)

    def diffusion(self, x: Array) -> Array:
        """Evaluate s at the states `x` (m,)."""
        return np.exp(self.log_diffusion(x))

    @property
    def converged(self) -> bool:  # type: ignore[override]
        return all(region.converged for region in self.regions)

    @property
    def parameters(self) -> dict[str, float]:
        return {"degrees_of_freedom": self.main_region.degrees_of_freedom}

    def describe_smoothing(self) -> dict[str, Any]:
        return self.parameters | {"local_features": self.main_region.feature_count}

    @cached_property
    def _sorted_regions(self) -> list[RegionResult]:
        return sorted(self.regions, key=lambda region: region.drift.basis.low)

    @cached_property
    def _drift(self) -> PiecewiseCurve:
        bases = [region.drift.basis for region in self._sorted_regions]
        edges = np.array([[basis.low, basis.high] for basis in bases])
        return PiecewiseCurve(self._sorted_regions, (edges[:-1, 1] + edges[1:, 0]) / 2)
