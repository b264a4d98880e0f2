"""The penalised-likelihood estimate and its bands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.numerics.grids import convolve_normal
from driftvol.volatility.likelihood.basis import Basis
from driftvol.volatility.likelihood.blocks import Blocking
from driftvol.volatility.likelihood.scoring import Solution
from driftvol.volatility.likelihood.uncertainty import CoefficientErrors
from driftvol.volatility.long_run import compute_student_critical_value
from driftvol.volatility.result import (
    DensityResult,
    GridLaw,
    compute_density_limits,
    require_uncertainty,
)

# Chosen during development.
CORRECTION_RELATIVE_ERROR = 0.5  # of the variance correction, which uses estimated persistence


@dataclass(frozen=True, eq=False)
class LikelihoodResult(DensityResult):
    """A smooth, non-negative density of log V with unit mass.

    It is `block_law` convolved with a normal law that restores the variance lost by pooling.

    Attributes
    ----------
    block_law : GridLaw
        The law of the logarithm of V's mean over a block.
    correction_mean : ndarray, shape (d,)
    correction_covariance : ndarray, shape (d, d)
    basis : Basis
    blocking : Blocking
    degrees_of_freedom : float
    all_converged : bool
        Whether the pilot fits and the final fit converged.
    solution : Solution or None
        The linearisation, which `add_uncertainty` replaces by `errors`.
    errors : CoefficientErrors, optional
    """

    block_law: GridLaw
    correction_mean: Array
    correction_covariance: Array
    basis: Basis
    blocking: Blocking
    degrees_of_freedom: float
    all_converged: bool
    solution: Solution | None
    errors: CoefficientErrors | None = None

    @property
    def converged(self) -> bool:
        return self.all_converged

    @property
    def parameters(self) -> dict[str, float]:
        return {"block": self.blocking.size, "degrees_of_freedom": self.degrees_of_freedom}

    @cached_property
    def law(self) -> GridLaw:
        mass = np.maximum(self._apply_correction(self.block_law.mass), 0)
        return GridLaw(self.block_law.axes, mass / mass.sum())

    def __call__(self, points: Array) -> Array:
        return self.law.pdf(points)

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        law, (sampling, smoothing) = self.law, self._mass_errors
        if series is not None and len(law.axes) == 2:
            law, other_axis = law.marginal(series), 2 - series
            sampling, smoothing = sampling.sum(other_axis), smoothing.sum(other_axis)
        half_width = np.hypot(
            compute_student_critical_value(level, len(sampling)) * np.linalg.norm(sampling, axis=0),
            compute_pointwise_critical_value(level) * np.linalg.norm(smoothing, axis=0),
        )
        limits = compute_density_limits(law.mass, half_width)
        return np.array([GridLaw(law.axes, limit).pdf(points) for limit in limits])

    def compute_mass_errors(self, series: int, level: float) -> Array:
        sampling, smoothing = self._mass_errors
        if sampling.ndim == 3:
            sampling, smoothing = sampling.sum(2 - series), smoothing.sum(2 - series)
        student = compute_student_critical_value(level, len(sampling))
        return np.vstack([student * sampling, compute_pointwise_critical_value(level) * smoothing])

    def _apply_correction(self, mass: Array) -> Array:
        steps = self.block_law.steps
        return convolve_normal(mass, steps, self.correction_mean, self.correction_covariance)

    @cached_property
    def _mass_errors(self) -> tuple[Array, Array]:
        """Independent components of the error of `law.mass`: from sampling, and from smoothing."""
        errors, mass = require_uncertainty(self.errors), self.block_law.mass
        coefficients = np.vstack([errors.sampling, errors.smoothing])
        changes = self.basis.evaluate_combinations(self.block_law.axes, coefficients)
        changes -= changes @ mass.reshape(-1, 1)
        changes *= mass.ravel()
        changes = self._apply_correction(changes.reshape(-1, *mass.shape))
        sampling, smoothing = np.split(changes, [len(errors.sampling)])
        correction_error = CORRECTION_RELATIVE_ERROR * (self.law.mass - mass)
        return sampling, np.concatenate([smoothing, [correction_error]])
