"""A fitted scalar curve: a spline, and the errors of its coefficients."""

from dataclasses import dataclass, replace

import numpy as np

from driftvol.drift.result import Curve
from driftvol.drift.results.time_scale import TimeScaleError
from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.storage import Storable
lazy from driftvol.drift.terms import compiled


@dataclass(frozen=True, eq=False)
class Spline(Curve, Storable):
    """A spline with Gaussian coefficients: outside its range linear if `extrapolate`, else flat.

    With a `time_scale`, its errors are skewed. Each row of `shifts` (j, size) is a further error of
    one sign: the effect of a component that the data leave open, in standard deviations.
    """

    basis: SplineBasis
    coefficients: Array
    coefficient_covariance: Array
    extrapolate: bool = False
    time_scale: TimeScaleError | None = None
    shifts: Array | None = None

    def __call__(self, x: Array) -> Array:
        basis = self.basis
        values = compiled.evaluate_spline(basis.locate(x), np.array(self.coefficients))
        if self.extrapolate:
            values += basis.compute_overshoot(x) @ (basis.edge_slopes @ self.coefficients)
        return values

    def build_matrix(self, x: Array) -> Array:
        """Build the matrix (m, size) that maps the coefficients to the values at `x`."""
        basis = self.basis
        return basis.build_extrapolating_matrix(x) if self.extrapolate else basis.build_matrix(x)

    def compute_covariance(self, x: Array) -> Array:
        rows = self.build_matrix(x)
        return rows @ self.coefficient_covariance @ rows.T

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        values, limits = self(x), super().compute_limits(x, errors, critical_value)
        if self.time_scale is not None:
            loadings = replace(self, coefficients=self.time_scale.loadings)(x)
            for chunk in iter_chunks(len(x)):
                limits[:, chunk] = self.time_scale.compute_limits(
                    values[chunk], errors[chunk], loadings[chunk], critical_value
                )
        signs = np.array([[-1], [1]])
        for shift in self.evaluate_shifts(x):
            limits = values + signs * np.hypot(
                limits - values, critical_value * (signs * shift).clip(0)
            )
        return limits

    def evaluate_shifts(self, x: Array) -> list[Array]:
        """Evaluate each of `shifts` at `x`."""
        return (
            []
            if self.shifts is None
            else [replace(self, coefficients=row)(x) for row in self.shifts]
        )
