"""Estimated drift fields with their bands, and diffusion matrices."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from driftvol.drift.result import COVARIANCE_BLOCK_SIZE, Curve, DifferenceCurve, DriftResult
from driftvol.drift.results.base import ModelResult
from driftvol.drift.terms.tensor import LocatedPoints, TensorBasis
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import (
    compute_pointwise_critical_value,
    compute_simultaneous_critical_value,
)
from driftvol.storage import Deferred, Storable, resolve

TABULATED_AXIS_SIZES = {2: 99, 3: 35}  # by dimension; chosen during development
MAX_LOG_VARIANCE_RADIUS = 20  # of a band: with very few points its limits would overflow
MIN_EIGENVALUE = 1e-6  # a numerical guard, which keeps correlation matrices positive definite


def complete_flow(drift: Array, states: Array) -> Array:
    """Prepend the velocity to `drift` (m, k) if it is an acceleration, giving shape (m, d)."""
    return drift if drift.shape == states.shape else np.hstack([states[:, drift.shape[1] :], drift])


@dataclass(frozen=True, eq=False)
class DiffusionField(Storable):
    """The covariance of the steps per unit of time, s s', for k fitted coordinates.

    Attributes
    ----------
    basis : TensorBasis
    log_variance : ndarray, shape (k, size)
        Coefficients of the log of the diagonal.
    log_variance_limits : ndarray, shape (2, k)
    correlation : ndarray, shape (k (k - 1) / 2, size)
        Coefficients of the inverse hyperbolic tangent of each pair's correlation.
    is_constant : bool
        Whether the data show no dependence on the state.
    noise_variances : ndarray of shape (k, size), or None
        Coefficients of the variance of the measurement errors.
    covariances : ndarray of shape (k (k + 1) / 2, size, size), or None
        Of each row of `log_variance`, and then of `correlation`.
    noise_parts : ndarray, shape (2, k)
        Fits of version 0.2.0 lack the last two attributes, and their `log_variance` includes the
        errors: they contribute the first row, plus the second times the total.
    noise_factor, min_diffusive_fraction : float
        In such fits, the contribution of a unit variance, and the floor of s s' over the total.
    """

    basis: TensorBasis
    log_variance: Array
    log_variance_limits: Array
    correlation: Array
    is_constant: bool
    noise_variances: Array | None = None
    covariances: Array | None = None
    noise_parts: Array = field(default_factory=lambda: np.zeros((2, 1)))
    noise_factor: float = 1.0
    min_diffusive_fraction: float = 0.0

    def __call__(self, states: Array, errors: Array | None = None) -> Array:
        """Evaluate at `states` (m, d), giving shape (m, k, k). It is constant beyond the data.

        `errors` (m, k (k + 1) / 2) are added to the log variances and the transformed correlations.
        """
        located, count = self.basis.locate(self.basis.clip_states(states)), len(self.log_variance)
        total, correlation = self._compute_total(located), located.evaluate(self.correlation)
        if errors is not None:
            total, correlation = total * np.exp(errors[:, :count]), correlation + errors[:, count:]
        variance = np.maximum(
            total - self.noise_parts[0] - self.noise_parts[1] * total,
            self.min_diffusive_fraction * total,
        )
        # The measurement noise is independent between coordinates: it adds only to the diagonal.
        ratio = np.sqrt(total / variance)
        rows, columns = np.triu_indices(count, 1)
        pairs = np.tanh(correlation) * ratio[:, rows] * ratio[:, columns]
        matrix = np.zeros((len(states), count, count))
        matrix[:, rows, columns] = matrix[:, columns, rows] = pairs
        # Shrink towards the identity where the pairs' correlations are not consistent.
        lowest = np.linalg.eigvalsh(matrix)[:, 0] if count > 2 else -np.abs(pairs).sum(axis=1)
        matrix /= np.maximum(MIN_EIGENVALUE - lowest, 1)[:, None, None]
        deviation = np.sqrt(variance)
        return (matrix + np.eye(count)) * deviation[:, :, None] * deviation[:, None, :]

    def compute_band(
        self, function: Callable[[Array], Array], states: Array, level: float
    ) -> Array:
        """Compute pointwise limits (2, m, k, k) of a `function` of the matrices at `states`."""
        if self.covariances is None:
            raise InputError("a field that version 0.2.0 saved has no diffusion_band: fit it again")
        located = self.basis.locate(self.basis.clip_states(states))
        radii = np.sqrt(located.evaluate_quadratic_forms(self.covariances).clip(0))
        radii = np.minimum(radii * compute_pointwise_critical_value(level), MAX_LOG_VARIANCE_RADIUS)
        centre, units = function(self(states)), np.eye(radii.shape[1])
        changes = np.array(
            [function(self(states, radii * unit)) - centre for unit in [*units, *-units]]
        )
        below, above = (
            np.linalg.norm(part, axis=0) for part in (changes.clip(max=0), changes.clip(0))
        )
        return np.array([centre - below, centre + above])

    def compute_noise_variance(self, states: Array) -> Array:
        """Compute the variance (m, k) of the measurement noise at `states` (m, d)."""
        located = self.basis.locate(self.basis.clip_states(states))
        if self.noise_variances is not None:
            return located.evaluate(self.noise_variances).clip(0)
        total = self._compute_total(located)
        return (self.noise_parts[0] + self.noise_parts[1] * total) / self.noise_factor

    def _compute_total(self, located: LocatedPoints) -> Array:
        return np.exp(np.clip(located.evaluate(self.log_variance), *self.log_variance_limits))


class FieldCurve(Curve):
    """A `Curve` with states (m, d), values (m, k), and a covariance for each of k components."""

    def compute_critical_value(self, x: Array, level: float, simultaneous: bool) -> float:
        pointwise = compute_pointwise_critical_value(level)
        if not simultaneous:
            return pointwise
        states = np.unique(x, axis=0)
        if len(states) > COVARIANCE_BLOCK_SIZE:
            # At random, since a regular stride can fall on one line of a grid.
            states = np.random.default_rng(0).choice(states, COVARIANCE_BLOCK_SIZE, replace=False)
        covariances = self.conservative.compute_covariance(states)
        component_level = level ** (1 / len(covariances))  # Sidak's inequality
        return max(
            compute_simultaneous_critical_value(matrix, component_level) for matrix in covariances
        )


@dataclass(frozen=True, eq=False)
class FieldDifference(FieldCurve, DifferenceCurve):
    """One field minus another, whose errors are independent."""

    def compute_standard_error(self, x: Array) -> Array:
        return np.hypot(self.first.compute_standard_error(x), self.second.compute_standard_error(x))


@dataclass(frozen=True, eq=False)
class FieldResult(FieldCurve, DriftResult, ModelResult):
    """The Gaussian-process fit of a drift field with k components, on states of d coordinates.

    States have shape (m, d), and values have shape (m, k). For order 1, k = d. For order 2, the
    state is a scalar position and a velocity, and the one component is the acceleration.

    Attributes
    ----------
    basis : TensorBasis
    coefficients, bias : ndarray, shape (k, size)
        Of the drift, and of an estimate of the scheme's error that the bands include.
    covariances : ndarray, shape (k, size, size)
    residual_correlation : ndarray, shape (k, k)
        Also the correlation between the components' equations.
    diffusion : DiffusionField
    noise_deviations : ndarray, shape (k,)
        Of the measurement noise in each observed coordinate.
    relaxation_rate : float
        The root mean square spectral radius of the flow's Jacobian.
    median_step : float
    scheme : {"continuous", "euler"}
    has_long_steps : bool
        Whether the steps are too long for the scheme to be accurate.
    skipped_count : int
        Of the steps that span a long pause.
    conservative_covariances : ndarray of shape (k, size, size), or None
        The mean squared errors if the drift also has a rough part.
    arcs : ndarray of shape (2, k), or None
        For angles that do not go round: the argument of `wrap_to_arcs`.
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
    scheme: str
    has_long_steps: bool
    skipped_count: int = 0
    conservative_covariances: Deferred[Array] | Array | None = None
    arcs: Array | None = None

    def __call__(self, x: Array) -> Array:
        return self.basis.evaluate(self.coefficients, x)

    @property
    def order(self) -> int:
        """The order of the curves: 2 if they take a velocity."""
        return 1 if len(self.coefficients) == len(self.basis.axes) else 2

    @property
    def frictions(self) -> Array | None:
        """For a vector position of order 2, each one's. The drift is the acceleration at rest."""
        friction = (self.components or {}).get("velocity", {}).get("friction")
        return friction and np.array(friction["estimate"])

    @property
    def conservative(self) -> FieldResult:
        if self.conservative_covariances is None:
            return self
        covariances = resolve(self.conservative_covariances)
        return replace(self, covariances=covariances, conservative_covariances=None)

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
