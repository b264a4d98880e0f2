"""From a fit in standard units to a result in the user's."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from driftvol.drift.components.base import Component, sum_error_variances
from driftvol.drift.components.boundary import Boundary
from driftvol.drift.components.exposure import Exposure
from driftvol.drift.components.extension import Extension
from driftvol.drift.components.inertia import Inertia
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.noise import Noise, compute_noise_coordinates
from driftvol.drift.components.outliers import Outliers
from driftvol.drift.components.parametric import ParametricDrift
from driftvol.drift.fitting.errors import CurveErrors, compute_alternative_shifts
from driftvol.drift.fitting.procedure import Solution
from driftvol.drift.likelihoods.choice import MAX_NONLINEARITY, compute_filter_inflation
from driftvol.drift.results.curve import EXACT_RULE, RegionResult
from driftvol.drift.results.effects import FittedEffects
from driftvol.drift.results.fitted_model import FittedModel
from driftvol.drift.results.spline import Spline
from driftvol.drift.results.time_scale import TimeScaleError
from driftvol.drift.schemes import CONTINUOUS, EULER
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred
lazy from driftvol.drift.results.field import DiffusionField, FieldResult

SUMMARY_QUANTILES = np.linspace(0.005, 0.995, 100)  # the states over which curves are averaged
ERROR_DRAW_COUNT = 12  # estimate to 40% a variance that is a small part of a forecast's
GRID_SUBSTEP = 0.25  # of the filter that forecasts from a fit on the grid, whose steps are long


class ResultBuilder:
    """Builds a result from a `Solution`, and the count of steps left out before it."""

    def __init__(self, solution: Solution, screened_count: int) -> None:
        problem, iterate, transition = solution.problem, solution.iterate, solution.likelihood.name
        self._problem, self._iterate, self._transition = problem, iterate, transition
        self._solution, self._model = solution, (model := iterate.model)
        screened_count += solution.dropped_count
        self._outlier_count = int(screened_count + iterate.evaluation.outlier_count)
        is_exact = transition in (EXACT_RULE, EULER)
        inflation = 1.0 if is_exact else compute_filter_inflation(model, len(problem.steps))
        self._errors = CurveErrors.from_iterate(iterate, problem.source, inflation)
        self._shifts = np.array(list(map(self._errors.compute_shifts, range(len(model.terms)))))
        if solution.search:
            alternatives = compute_alternative_shifts(solution.search, problem.source)
            self._shifts = np.hstack([self._shifts, alternatives.swapaxes(0, 1)])
        k = model.observed_count
        self._coefficients = model.scales[:, None] * model.coefficients
        log_units = 2 * np.log(model.scales[:k, None]) + np.log(model.units.time)
        self._coefficients[k : 2 * k] += log_units
        self._components = self._list_components()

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
            shifts=self._shifts[0],
        )
        log_diffusion = Spline(
            basis,
            self._coefficients[1] / 2,
            errors.compute_covariance(1, 1) / 4,
            shifts=self._shifts[1] / 2,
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
        if inertia := model.find_extension(Inertia):
            rate = max(np.sqrt(rate), inertia[0].frictions.max() * model.units.time)
        # The bands of a field are symmetric, so the effects of absent components have both signs.
        covariances = np.array(
            [errors.compute_covariance(i, i) + x.T @ x for i, x in enumerate(self._shifts)]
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
            if not isinstance(item, Extension)
        ]
        for extension, block in model.extensions:
            fitted = replace(extension, covariance=self._errors.covariance[block, block])
            components.append(self._scale_jumps(fitted) if isinstance(fitted, Jumps) else fitted)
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

    def _scale_jumps(self, jumps: Jumps) -> Jumps:
        """Give `jumps` the size of a typical innovation, and the part of it that is not from s."""
        model, k = self._model, self._model.observed_count
        deviations = self._iterate.evaluation.residuals.deviations * model.units.lengths[-k:]
        variances = np.exp(self._coefficients[k : 2 * k] @ model.node_weights) * model.units.time
        hidden_variances = (deviations**2 - variances).clip(0)
        return replace(
            jumps,
            deviations=np.sqrt(variances + hidden_variances),
            hidden_variances=hidden_variances,
        )

    def _build_model(self) -> FittedModel:
        model, errors, basis = self._model, self._errors, self._problem.basis
        curves, draws = range(2 * model.observed_count), errors.draw_errors(ERROR_DRAW_COUNT)
        curve_draws = [
            draws[:, block] @ term.matrix.T
            for term, block in zip(model.terms, model.blocks, strict=False)
        ]
        blocks = (
            block for item, block in model.extensions if not isinstance(item, ParametricDrift)
        )
        effects, block = None, model.effect_parameters
        if model.covariates:
            systems = self._iterate.variance_systems[-len(model.effects.block_factors) :]
            effects = FittedEffects(
                model.effects,
                model.units,
                model.parameters[block],
                errors.covariance[block, block],
                np.array(
                    [errors.maps[i] @ errors.covariance[model.blocks[i], block] for i in curves]
                ),
                np.array([system.posterior.log_bayes_factor for system in systems]),
                np.median(self._problem.states.start, axis=0),
            )
        max_substep = (
            GRID_SUBSTEP
            if self._transition == EXACT_RULE
            else self._solution.likelihood.max_substep
        )
        return FittedModel(
            basis,
            model.units,
            model.coefficients,
            (np.stack(curve_draws, axis=1), draws[:, block], *(draws[:, x] for x in blocks)),
            tuple(item for item in self._components if not isinstance(item, ParametricDrift)),
            effects,
            self._problem.first_law,
            max_substep,
        )

    def _list_shared_fields(self) -> dict[str, Any]:
        iterate = self._iterate
        steps = self._problem.steps
        specification = self._problem.specification
        descriptions = {item.name: item.describe() for item in self._components}
        for name in iterate.selection.present:
            descriptions[name]["probability"] = iterate.selection.probabilities[name]
        for extension, _ in self._model.extensions:
            if isinstance(extension, ParametricDrift):
                descriptions[extension.name]["log_bayes_factor"] = self._errors.weigh_formula()
            elif (search := self._solution.search) and not isinstance(extension, Inertia):
                descriptions[extension.name]["probability"] = search.compute_probability(
                    extension.name
                )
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
            "model": self._build_model(),
            "select_formula": partial(self._errors.select_formula, self._problem.basis),
        }

    def _find_limits(self, kind: str) -> Array | None:
        """Find the "exits" or the "walls" (2, k), or None if there are none."""
        limits = (getattr(item, kind) for item in self._components if isinstance(item, Boundary))
        return next((values for values in limits if np.isfinite(values).any()), None)
