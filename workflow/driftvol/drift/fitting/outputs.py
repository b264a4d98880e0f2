"""From a fit in standard units to a result in the user's."""

from dataclasses import replace
from typing import Any

import numpy as np

from driftvol.drift.components.base import Component, sum_error_variances
from driftvol.drift.components.boundary import Boundary
from driftvol.drift.components.exposure import Exposure
from driftvol.drift.components.noise import Noise, compute_noise_coordinates
from driftvol.drift.components.outliers import Outliers
from driftvol.drift.fitting.errors import CurveErrors
from driftvol.drift.fitting.iterate import Iterate
from driftvol.drift.fitting.procedure import Problem
from driftvol.drift.likelihoods.choice import MAX_NONLINEARITY, compute_filter_inflation
from driftvol.drift.results.curve import EXACT_RULE, RegionResult
from driftvol.drift.results.spline import Spline
from driftvol.drift.results.time_scale import TimeScaleError
from driftvol.drift.schemes import CONTINUOUS, EULER
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred
lazy from driftvol.drift.results.field import DiffusionField, FieldResult

SUMMARY_QUANTILES = np.linspace(0.005, 0.995, 100)  # the states over which curves are averaged


class ResultBuilder:
    """Builds a result from what `fit_model` returns, and the count of steps left out before it."""

    def __init__(
        self, problem: Problem, iterate: Iterate, transition: str, screened_count: int
    ) -> None:
        self._problem, self._iterate, self._transition = problem, iterate, transition
        self._model = model = iterate.model
        self._outlier_count = int(screened_count + iterate.evaluation.outlier_count)
        is_exact = transition in (EXACT_RULE, EULER)
        inflation = 1.0 if is_exact else compute_filter_inflation(model, len(problem.steps))
        self._errors = CurveErrors.from_iterate(iterate, problem.source, inflation)
        self._components, k = self._list_components(), model.observed_count
        self._coefficients = model.scales[:, None] * model.coefficients
        log_units = 2 * np.log(model.scales[:k, None]) + np.log(model.units.time)
        self._coefficients[k : 2 * k] += log_units

    def build_region(self) -> RegionResult:
        """Build the result for a scalar state of order 1."""
        errors = self._errors
        (basis,) = self._problem.basis.axes
        (data,) = self._problem.steps.coordinates
        drift = Spline(
            basis,
            self._coefficients[0],
            errors.compute_covariance(0, 0),
            True,
            shifts=errors.compute_shifts(0),
        )
        log_diffusion = Spline(
            basis,
            self._coefficients[1] / 2,
            errors.compute_covariance(1, 1) / 4,
            shifts=errors.compute_shifts(1) / 2,
        )
        cross, weights = errors.compute_covariance(0, 1) / 2, self._model.node_weights
        states = data.quantile(SUMMARY_QUANTILES)
        # For an Ornstein-Uhlenbeck process, this is the step over the relaxation time.
        variance = np.exp(self._model.coefficients[1] @ weights)
        spread = np.var(states / basis.width)
        if variance > 2 * spread > 0 and self._transition != EULER:
            loadings = 2 * np.array([cross, log_diffusion.coefficient_covariance]) @ weights
            deviation = float(np.sqrt(2 * weights @ loadings[1]))
            decay = float(variance / spread / 2)
            drift, log_diffusion = (
                replace(
                    spline,
                    time_scale=TimeScaleError(
                        deviation, decay, row / deviation, spline is not drift
                    ),
                )
                for spline, row in zip((drift, log_diffusion), loadings, strict=True)
            )
        noise_variance = sum_error_variances(self._components, basis.nodes[:, None])[:, 0]
        exits = self._find_limits("exits")
        return RegionResult(
            drift=drift,
            log_diffusion=log_diffusion,
            transition=self._transition,
            noise_variance=noise_variance if noise_variance.any() else None,
            summary_states=states,
            field_of_view=None if exits is None else exits[:, 0],
            autocorrelation=self._iterate.evaluation.residuals.autocorrelation,
            feature_count=errors.systems[0].posterior.feature_count,
            increment_count=len(data),
            cross_covariance=cross,
            uncertainty=Deferred(errors.compute_region_uncertainty),
            **self._list_shared_fields(),
        )

    def build_field(self) -> FieldResult:
        """Build the result for a vector state, or for order 2."""
        model, errors, basis = self._model, self._errors, self._problem.basis
        k = model.observed_count
        weights = model.node_weights
        (rate, nonlinearity) = model.step_scales
        # The bands of a field are symmetric, so the effects of absent components have both signs.
        shifts = map(errors.compute_shifts, range(len(model.terms)))
        covariances = np.array(
            [errors.compute_covariance(i, i) + x.T @ x for i, x in enumerate(shifts)]
        )
        drift, log_variance, correlation = np.split(self._coefficients, [k, 2 * k])
        spreads = np.square(self._coefficients - self._coefficients @ weights[:, None]) @ weights
        diffusion = DiffusionField(
            basis=basis,
            log_variance=log_variance,
            log_variance_limits=np.array([log_variance.min(axis=1), log_variance.max(axis=1)]),
            correlation=correlation,
            is_constant=bool(np.all((spreads < np.diagonal(covariances, 0, 1, 2) @ weights)[k:])),
            noise_variances=basis.interpolate(
                sum_error_variances(self._components, basis.nodes[:, :k])
            ),
            covariances=covariances[k:],
        )
        median = np.median(self._problem.states.start, axis=0)[None]
        deviations = np.sqrt(np.diag(matrix := diffusion(median)[0]))
        return FieldResult(
            basis=basis,
            coefficients=drift,
            bias=np.zeros_like(drift),
            covariances=covariances[:k],
            residual_correlation=matrix / np.outer(deviations, deviations),
            diffusion=diffusion,
            noise_deviations=np.sqrt(sum_error_variances(self._components, median[:, :k])[0]),
            relaxation_rate=rate / model.units.time,
            median_step=self._problem.steps.median_step,
            scheme=EULER if self._transition == EULER else CONTINUOUS,
            has_long_steps=self._transition != EULER and nonlinearity > MAX_NONLINEARITY,
            conservative_covariances=Deferred(errors.compute_conservative_covariances),
            **self._list_shared_fields(),
        )

    def _list_components(self) -> tuple[Component, ...]:
        """List those that were given or found, and then those that were estimated."""
        model, selection, k = self._model, self._iterate.selection, self._model.observed_count
        components = [
            replace(item, count=self._outlier_count) if isinstance(item, Outliers) else item
            for item in model.components
        ]
        values, basis = np.vstack([selection.values, selection.limits]), self._problem.basis
        if "noise" in selection.present:
            slopes = model.parameters[model.blocks[-1]]
            median = np.median(self._problem.steps.start, axis=0)
            factors = np.exp(slopes * compute_noise_coordinates(basis, median[None]))
            deviations = np.sqrt(values[:, :k] * factors) * model.units.lengths[:k]
            components.append(Noise(deviations[0], deviations[1:], basis, slopes, median))
        if "exposure" in selection.present:
            durations = values[:, k:] * model.units.time
            components.append(Exposure(float(durations[0, 0]), durations[1:]))
        return tuple(components)

    def _list_shared_fields(self) -> dict[str, Any]:
        iterate = self._iterate
        steps = self._problem.steps
        specification = self._problem.specification
        descriptions = {item.name: item.describe() for item in self._components}
        for name in iterate.selection.present:
            descriptions[name]["probability"] = iterate.selection.probabilities[name]
        if not self._outlier_count and "outliers" not in specification.required:
            descriptions.pop("outliers", None)
        exact, step = iterate.evaluation.exact, iterate.step
        gain = step @ (exact.gradient + exact.shift(step).gradient) / 2
        log_jacobian = (
            len(self._problem.states) * np.log(self._model.units.lengths[: steps.dimension]).sum()
        )
        return {
            "degrees_of_freedom": iterate.degrees_of_freedom,
            "outlier_count": self._outlier_count,
            "is_noise_tested": specification.can_estimate_noise(steps),
            "converged": iterate.converged,
            "log_likelihood": float(iterate.evaluation.log_likelihood + gain - log_jacobian),
            "components": descriptions,
            "walls": self._find_limits("walls"),
            "model_components": self._components,
        }

    def _find_limits(self, kind: str) -> Array | None:
        """Find the "exits" or the "walls" (2, k), or None if there are none."""
        limits = (getattr(item, kind) for item in self._components if isinstance(item, Boundary))
        return next((values for values in limits if np.isfinite(values).any()), None)
