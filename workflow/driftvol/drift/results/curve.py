"""The result of the Gaussian-process estimator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from driftvol.drift.result import (
    Curve,
    DriftResult,
    PiecewiseCurve,
    draw_gaussian_errors,
)
from driftvol.drift.results.base import ModelResult
from driftvol.drift.results.spline import Spline
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import with_variance
from driftvol.storage import Storable, resolve

EXACT_RULE = "exact"  # the `transition` of a region that the exact likelihood fitted


@dataclass(frozen=True, eq=False)
class RegionUncertainty(Storable):
    """Errors of the drift that its posterior covariance leaves out.

    Attributes
    ----------
    conservative_covariance : ndarray, shape (size, size)
        The mean squared error if the drift also has a Brownian component.
    feature_bias : ndarray, shape (size,)
        At the nodes, the largest bias from smoothing a plausible local feature.
    excess_covariance : ndarray of shape (size, size), or None
        Only in fits of version 0.2.0. Where its variances are positive, they are added.
    """

    conservative_covariance: Array
    feature_bias: Array
    excess_covariance: Array | None = None


@dataclass(frozen=True, eq=False)
class RegionResult(Curve, ModelResult):
    """The drift and log s(x) over one connected region of states.

    Attributes
    ----------
    transition : {"gaussian", "exact", "euler"}
        A fit of version 0.2.0 may have "trapezoid".
    noise_variance : ndarray of shape (size,), or None
        Of the measurement noise, at the nodes of the basis.
    summary_states : ndarray
        Evenly spaced quantiles of the states.
    field_of_view : ndarray of shape (2,), or None
        The limits at which tracks were censored.
    autocorrelation : ndarray, shape (2, lags)
        Of the residuals: the correlations and their z-scores.
    cross_covariance : ndarray of shape (size, size), or None
        Of the coefficients of the drift with those of log s.
    uncertainty : RegionUncertainty or Deferred
        None in the reference of a kernel fit that version 0.2.0 saved.
    """

    drift: Spline
    log_diffusion: Spline
    transition: str
    noise_variance: Array | None
    summary_states: Array
    field_of_view: Array | None
    autocorrelation: Array
    feature_count: int
    increment_count: int
    cross_covariance: Array | None = None
    uncertainty: Any = None

    def __call__(self, x: Array) -> Array:
        return self.drift(x)

    def compute_covariance(self, x: Array) -> Array:
        """Compute the posterior covariance, inflated for overdispersion and for local features."""
        uncertainty, basis = resolve(self.uncertainty), self.drift.basis
        rows = self.drift.build_matrix(x)
        posterior = rows @ self.drift.coefficient_covariance @ rows.T
        variance = np.diag(posterior) + basis.interpolate_nodes(x, uncertainty.feature_bias) ** 2
        if uncertainty.excess_covariance is not None:
            variance += np.vecdot(rows @ uncertainty.excess_covariance, rows).clip(0)
        return with_variance(posterior, variance)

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
        curves, sizes = (
            [],
            rng.standard_normal((max(len(self.drift.evaluate_shifts(x)), 2), count, 1)).clip(0),
        )
        for index, spline in enumerate(splines):
            own = errors[:, index * len(drift) : (index + 1) * len(drift)]
            values, deviations = spline(x), own @ spline.build_matrix(x).T
            if spline.time_scale:
                curves.append(spline.time_scale.add_errors(values, deviations, errors[:, -1:]))
            else:
                curves.append(values + deviations)
            for size, shift in zip(sizes, spline.evaluate_shifts(x), strict=False):
                curves[-1] += size * shift
        return curves[0], curves[1]

    @property
    def conservative(self) -> Spline:
        covariance = resolve(self.uncertainty).conservative_covariance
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
    arcs : ndarray of shape (2, 1), or None
        For an angle that does not go round: the argument of `wrap_to_arcs`.
    """

    regions: tuple[RegionResult, ...]
    outlier_count: int
    arcs: Array | None = None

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
    def components(self) -> dict[str, dict[str, Any]] | None:
        """Those of the main region."""
        return self.main_region.components

    @property
    def model(self) -> Any:
        """That of the main region."""
        return self.main_region.model

    @property
    def select_formula(self) -> Any:
        """That of the main region."""
        return self.main_region.select_formula

    @property
    def log_likelihood(self) -> float:
        """The sum over the regions."""
        return sum(region.log_likelihood for region in self.regions)

    @property
    def noise_deviations(self) -> Array:
        """The typical standard deviation of the measurement noise, shape (1,)."""
        return np.array([self.main_region.noise_deviation])

    @cached_property
    def log_diffusion(self) -> Curve:
        """The curve log s(x)."""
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
