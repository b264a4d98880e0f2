"""Estimated drift fields, and their bands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from driftvol.drift.result import COVARIANCE_BLOCK_SIZE, DriftResult
from driftvol.drift.transitions.schemes import TransitionScheme
from driftvol.drift.vector.basis import TensorBasis
from driftvol.drift.vector.diffusion import DiffusionField
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import (
    compute_pointwise_critical_value,
    compute_simultaneous_critical_value,
)

TABULATED_AXIS_SIZES = {2: 99, 3: 35}  # by dimension; chosen during development


@dataclass(frozen=True, eq=False)
class FieldResult(DriftResult):
    """The Gaussian-process fit of a drift field with k components, on states of d coordinates.

    States have shape (m, d), and values have shape (m, k). For order 1, k = d. For order 2, the
    state is a position and a velocity, and the one component is the acceleration.

    Attributes
    ----------
    basis : TensorBasis
    coefficients, bias : ndarray, shape (k, size)
        Of the drift, and of an estimate of the scheme's error that the bands include.
    covariances : ndarray, shape (k, size, size)
    gains : ndarray of shape (k, size, r), or None
        The derivatives of `coefficients` in each component's whitened equations.
    residual_correlation : ndarray, shape (k, k)
        Also the correlation between the components' equations.
    diffusion : DiffusionField
    noise_deviations : ndarray, shape (k,)
        Of the measurement noise in each observed coordinate.
    relaxation_rate : float
        The root mean square spectral radius of the flow's Jacobian.
    median_step, exposure : float
    scheme : TransitionScheme
    degrees_of_freedom : float
    outlier_count, skipped_count : int
        Of steps that are outliers, and that span a long pause.
    is_noise_tested, has_converged : bool
    """

    basis: TensorBasis
    coefficients: Array
    bias: Array
    covariances: Array
    gains: Array | None
    residual_correlation: Array
    diffusion: DiffusionField
    noise_deviations: Array
    relaxation_rate: float
    median_step: float
    exposure: float
    scheme: TransitionScheme
    degrees_of_freedom: float
    outlier_count: int
    is_noise_tested: bool
    has_converged: bool
    skipped_count: int = 0

    def __call__(self, x: Array) -> Array:
        return self.basis.evaluate(self.coefficients, x)

    @property
    def order(self) -> int:
        """The order of the dynamics."""
        return 1 if len(self.coefficients) == len(self.basis.axes) else 2

    def compute_row_covariance(self, rows: Array) -> Array:
        """Compute the error covariance (k, m, m) of the linear functionals `rows` (m, size)."""
        bias = self.bias @ rows.T
        return rows @ self.covariances @ rows.T + bias[:, :, None] * bias[:, None, :]

    def compute_covariance(self, x: Array) -> Array:
        """Compute each component's error covariance (k, m, m) at the states `x` (m, d)."""
        return self.compute_row_covariance(self.basis.build_matrix(x))

    def compute_standard_error(self, x: Array) -> Array:
        """Compute the standard errors (m, k) at the states `x` (m, d)."""
        variances = self.basis.evaluate(self.bias, x) ** 2
        variances += self.basis.locate(x).evaluate_quadratic_forms(self.covariances)
        return np.sqrt(np.maximum(variances, 0))

    def compute_critical_value(self, x: Array, level: float, simultaneous: bool) -> float:
        pointwise = compute_pointwise_critical_value(level)
        if not simultaneous:
            return pointwise
        states = np.unique(x, axis=0)
        if len(states) > COVARIANCE_BLOCK_SIZE:
            # At random, since a regular stride can fall on one line of a grid.
            states = np.random.default_rng(0).choice(states, COVARIANCE_BLOCK_SIZE, replace=False)
        component_level = level ** (1 / len(self.coefficients))  # Sidak's inequality
        covariances = self.compute_covariance(states)
        return max(
            compute_simultaneous_critical_value(each, component_level) for each in covariances
        )

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        """Compute the limits (2, m, k) at `critical_value` times the standard `errors` (m, k)."""
        return self(x) + np.multiply.outer([-critical_value, critical_value], errors)

    def drop_gains(self) -> Self:
        """Return a smaller result, which can no longer be tested for a gradient."""
        return replace(self, gains=None)

    @property
    def converged(self) -> bool:
        return self.has_converged

    @property
    def parameters(self) -> dict[str, float]:
        return {"degrees_of_freedom": self.degrees_of_freedom}


@dataclass(frozen=True, eq=False)
class TabulatedField(DriftResult):
    """Another method's field, interpolated in `basis` so that it can be saved."""

    basis: TensorBasis
    coefficients: Array
    recorded_parameters: dict[str, float] = field(default_factory=dict)
    has_converged: bool = True

    @classmethod
    def from_curve(
        cls,
        curve: Callable[[Array], Array],
        reference: FieldResult,
        parameters: Mapping[str, float],
        converged: bool,
    ) -> Self:
        """Tabulate `curve` over the range of `reference`, whose shapes it must have."""
        basis = reference.basis.with_axis_size(TABULATED_AXIS_SIZES[len(reference.basis.axes)])
        values, shape = np.asarray(curve(basis.nodes), float), reference(basis.nodes).shape
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(
                f"the method's curve must map states of shape {basis.nodes.shape} to finite "
                f"values of shape {shape}; it gave the shape {values.shape}"
            )
        recorded = {name: float(value) for name, value in parameters.items()}
        return cls(basis, basis.interpolate(values), recorded, bool(converged))

    def __call__(self, x: Array) -> Array:
        return self.basis.evaluate(self.coefficients, x)

    @property
    def converged(self) -> bool:
        return self.has_converged

    @property
    def parameters(self) -> dict[str, float]:
        return self.recorded_parameters
