"""A drift that is a formula. The splines represent it, and their own parameters stay zero."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
lazy from scipy.optimize import least_squares

from driftvol.drift.components.extension import Extension
from driftvol.drift.terms.formula import Formula
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.units import Units
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points

FLAT_DEVIATION = 100.0  # of a parameter's prior, in its `scales`: effectively flat
RELATIVE_SCALE = 10.0  # the most that a scale exceeds a parameter's size, if it has little effect


@dataclass(frozen=True, eq=False)
class ParametricDrift(Extension):
    """The parameters are those of `formula` over their `scales`.

    Attributes
    ----------
    formula : Formula
    basis : TensorBasis
        In the user's units.
    observed_count : int
    scales : ndarray, shape (q,)
    """

    name, needs_filter, is_poolable, max_step = "formula", False, True, np.inf
    formula: Formula
    basis: TensorBasis
    observed_count: int
    scales: Array

    @classmethod
    def from_curves(
        cls, formula: Formula, basis: TensorBasis, units: Units, coefficients: Array, weights: Array
    ) -> Self:
        """Start at the formula nearest to the drifts `coefficients` (k, size), with `weights`."""
        defaults, k = np.array(list(formula.defaults.values())), len(coefficients)
        states = _list_interpolation_states(basis)
        if not (is_finite := np.isfinite(formula.evaluate(states, defaults, k)).all(axis=1)).all():
            raise InputError(
                f"formula is not finite at the state {states[is_finite.argmin()].squeeze()}, which "
                "is within the range of the data, for its default parameters"
            )
        raw = cls(defaults, np.zeros(0), units, formula, basis, k, np.ones(len(defaults)))

        def compute_errors(parameters: Array) -> Array:
            errors = replace(raw, parameters=parameters).compute_drift_coefficients() - coefficients
            return (errors * np.sqrt(weights)).ravel() / np.sqrt(np.sum(coefficients**2 * weights))

        solution = least_squares(compute_errors, defaults, x_scale="jac")
        # A scale changes the drift by about its own size.
        limits = RELATIVE_SCALE * (np.abs(solution.x) + np.abs(defaults) + (defaults == 0))
        scales = 1 / np.maximum(np.linalg.norm(solution.jac, axis=0), 1 / limits)
        parameters = solution.x / scales
        prior = np.array([parameters, np.full(len(scales), FLAT_DEVIATION)])
        return replace(raw, parameters=parameters, prior=prior, scales=scales)

    def compute_drift_coefficients(self) -> Array:
        """Interpolate the formula, giving spline coefficients (k, size) in standard units."""
        k, states = self.observed_count, _list_interpolation_states(self.basis)
        values = self.formula.evaluate(states, self.parameters * self.scales, k)
        coefficients = (values / self.units.get_rates(k)).T.reshape(k, *self.basis.shape)
        for axis in self.basis.axes:
            coefficients = np.tensordot(coefficients, axis.inner_interpolator, (1, 1))
        return coefficients.reshape(k, -1)

    def describe(self) -> dict[str, Any]:
        intervals = self.estimate_interval(lambda own: own.parameters * own.scales, np.asarray)
        rows = zip(*map(np.atleast_1d, intervals.values()), strict=True)
        parameters = (dict(zip(intervals, map(float, row), strict=True)) for row in rows)
        return {
            "text": self.formula.text,
            "parameters": dict(zip(self.formula.defaults, parameters, strict=True)),
        }


def _list_interpolation_states(basis: TensorBasis) -> Array:
    return build_grid_points([axis.inner_nodes for axis in basis.axes])
