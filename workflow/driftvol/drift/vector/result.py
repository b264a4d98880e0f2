"""Estimated drift fields with their bands, and diffusion matrices."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from driftvol.drift.result import COVARIANCE_BLOCK_SIZE, DriftResult
from driftvol.drift.vector.basis import LocatedPoints, TensorBasis
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import (
    compute_pointwise_critical_value,
    compute_simultaneous_critical_value,
)
from driftvol.storage import Storable, define_transient

# Both chosen during development.
TABULATED_AXIS_SIZES = {2: 99, 3: 35}  # by dimension
MIN_DIFFUSIVE_FRACTION = 0.01  # of a residual's variance; the rest may be measurement noise
MIN_EIGENVALUE = 1e-6  # a numerical guard, which keeps correlation matrices positive definite


def complete_flow(drift: Array, states: Array) -> Array:
    """Prepend the velocity to `drift` (m, k) if it is an acceleration, giving shape (m, d)."""
    return drift if drift.shape == states.shape else np.hstack([states[:, 1:], drift])


@dataclass(frozen=True, eq=False)
class DiffusionField(Storable):
    """The covariance of the steps per unit of time, s s', for k fitted coordinates.

    Attributes
    ----------
    basis : TensorBasis
    log_variance : ndarray, shape (k, size)
        Coefficients of the log of the diagonal, with the measurement noise's contribution.
    log_variance_limits : ndarray, shape (2, k)
    noise_parts : ndarray, shape (2, k)
        That contribution is the first row, plus the second times the total.
    noise_factor : float
        The contribution of a unit variance.
    correlation : ndarray, shape (k (k - 1) / 2, size)
        Coefficients of the inverse hyperbolic tangent of each pair's correlation.
    is_constant : bool
        Whether the data show no dependence on the state.
    min_diffusive_fraction : float
        The floor of s s', relative to the total variance.
    """

    basis: TensorBasis
    log_variance: Array
    log_variance_limits: Array
    noise_parts: Array
    noise_factor: float
    correlation: Array
    is_constant: bool
    min_diffusive_fraction: float = MIN_DIFFUSIVE_FRACTION

    def __call__(self, states: Array) -> Array:
        """Evaluate at `states` (m, d), giving shape (m, k, k). It is constant beyond the data."""
        located = self.basis.locate(self.basis.clip_states(states))
        total = self._compute_total(located)
        variance = np.maximum(
            total - self.noise_parts[0] - self.noise_parts[1] * total,
            self.min_diffusive_fraction * total,
        )
        # The measurement noise is independent between coordinates: it adds only to the diagonal.
        ratio, count = np.sqrt(total / variance), len(self.log_variance)
        rows, columns = np.triu_indices(count, 1)
        pairs = np.tanh(located.evaluate(self.correlation)) * ratio[:, rows] * ratio[:, columns]
        matrix = np.zeros((len(states), count, count))
        matrix[:, rows, columns] = matrix[:, columns, rows] = pairs
        # Shrink towards the identity where the pairs' correlations are not consistent.
        lowest = np.linalg.eigvalsh(matrix)[:, 0] if count > 2 else -np.abs(pairs).sum(axis=1)
        matrix /= np.maximum(MIN_EIGENVALUE - lowest, 1)[:, None, None]
        deviation = np.sqrt(variance)
        return (matrix + np.eye(count)) * deviation[:, :, None] * deviation[:, None, :]

    def compute_noise_variance(self, states: Array) -> Array:
        """Compute the variance (m, k) of the measurement noise at `states` (m, d)."""
        total = self._compute_total(self.basis.locate(self.basis.clip_states(states)))
        return (self.noise_parts[0] + self.noise_parts[1] * total) / self.noise_factor

    def _compute_total(self, located: LocatedPoints) -> Array:
        return np.exp(np.clip(located.evaluate(self.log_variance), *self.log_variance_limits))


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
    scheme : {"continuous", "euler"}
    has_long_steps : bool
        Whether the steps are too long for the scheme to be accurate.
    degrees_of_freedom : float
    outlier_count, skipped_count : int
        Of steps that are outliers, and that span a long pause.
    is_noise_tested, converged : bool
    """

    basis: TensorBasis
    coefficients: Array
    bias: Array
    covariances: Array
    residual_correlation: Array
    diffusion: DiffusionField
    noise_deviations: Array
    relaxation_rate: float
    median_step: float
    exposure: float
    scheme: str
    has_long_steps: bool
    degrees_of_freedom: float
    outlier_count: int
    is_noise_tested: bool
    converged: bool
    skipped_count: int = 0
    gains: Array | None = define_transient()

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
            compute_simultaneous_critical_value(matrix, component_level) for matrix in covariances
        )

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        """Compute the limits (2, m, k) at `critical_value` times the standard `errors` (m, k)."""
        return self(x) + np.multiply.outer([-critical_value, critical_value], errors)

    @property
    def parameters(self) -> dict[str, float]:
        return {"degrees_of_freedom": self.degrees_of_freedom}


@dataclass(frozen=True, eq=False)
class TabulatedField(DriftResult):
    """Another method's field, interpolated in `basis` so that it can be saved."""

    basis: TensorBasis
    coefficients: Array
    recorded_parameters: dict[str, float] = field(default_factory=dict)
    converged: bool = True

    @classmethod
    def from_curve(
        cls,
        curve: Callable[[Array], Array],
        parameters: dict[str, float],
        converged: bool,
        reference: FieldResult,
    ) -> Self:
        """Tabulate `curve` over the range of `reference`, whose shapes it must have."""
        basis = reference.basis.with_axis_size(TABULATED_AXIS_SIZES[len(reference.basis.axes)])
        values, shape = np.asarray(curve(basis.nodes), float), reference(basis.nodes).shape
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(
                f"the method's curve must map states of shape {basis.nodes.shape} to finite "
                f"values of shape {shape}; it gave the shape {values.shape}"
            )
        return cls(basis, basis.interpolate(values), parameters, converged)

    def __call__(self, x: Array) -> Array:
        return self.basis.evaluate(self.coefficients, x)

    @property
    def parameters(self) -> dict[str, float]:
        return self.recorded_parameters
