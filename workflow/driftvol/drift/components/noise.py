"""Measurement noise: independent normal errors, whose size may change with the state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.drift.components.base import Component, describe_interval
from driftvol.drift.steps import Steps
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel, Workspace, count_dimensions
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_exp
from driftvol.numerics.small_matrices import compute_packed_index

PRIOR_PROBABILITY = 0.45  # about as likely as not; a convention


@dataclass(frozen=True, eq=False)
class Noise(Component):
    """Errors of variance `deviations`^2 exp(`slopes` (u - u at the median state)).

    Along each axis of `basis`, u runs from -1 to 1 evenly in the knots. With logarithmic knots
    that is a power law, as for Poisson or relative errors.

    Attributes
    ----------
    deviations : ndarray, shape (k,)
    limits : ndarray of shape (2, k), or None
        Of `deviations`. This and the next three are None if the noise was given.
    basis : TensorBasis or None
    slopes, median_state : ndarray of shape (k,), or None
    """

    name = "noise"
    deviations: Array
    limits: Array | None = None
    basis: TensorBasis | None = None
    slopes: Array | None = None
    median_state: Array | None = None

    def require_plausible(self, steps: Steps) -> None:
        """Raise InputError if the noise exceeds `steps`. It alone gives them sqrt(2) times that."""
        size = np.sqrt(np.mean(steps.change**2, axis=0)).min()
        if self.deviations[0] > size:
            raise InputError(
                f"noise_deviation {self.deviations[0]:g} exceeds the root mean square step, "
                f"{size:g}: give it in the unit of the states"
            )

    def describe(self) -> dict[str, Any]:
        return {"deviation": describe_interval(self.deviations, self.limits)}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        if self.basis is None or self.median_state is None or self.slopes is None:
            return add_known_variances(model, self.deviations, units)
        median = compute_noise_coordinates(self.basis, self.median_state[None])[0]
        levels = (self.deviations / units.lengths[: len(median)]) ** 2 / np.exp(
            self.slopes * median
        )
        return model._replace(noise_levels=levels, noise_slopes=self.slopes)

    def compute_error_variances(self, positions: Array) -> Array:
        if self.basis is None or self.median_state is None:
            return np.broadcast_to(self.deviations**2, positions.shape)
        offsets = compute_noise_coordinates(self.basis, positions)
        offsets -= compute_noise_coordinates(self.basis, self.median_state[None])
        return self.deviations**2 * np.exp(self.slopes * offsets)

    def record_positions(self, positions: Array, rng: np.random.Generator) -> Array:
        return rng.normal(positions, np.sqrt(self.compute_error_variances(positions)))


def compute_noise_coordinates(basis: TensorBasis, positions: Array) -> Array:
    """Compute u (m, k) at `positions` (m, k) of the observed coordinates."""
    pairs = zip(basis.axes, positions.T, strict=False)
    return np.transpose([2 * axis.locate(x) / (axis.size - 3) - 1 for axis, x in pairs])


def add_known_variances(model: FilterModel, deviations: Array, units: Units) -> FilterModel:
    """Return `model` with further errors of the standard `deviations` (k,)."""
    variances = model.known_variances + (deviations / units.lengths[: len(deviations)]) ** 2
    return model._replace(known_variances=variances)


@compile_kernel
def add_noise_variances(work: Workspace) -> None:
    """Add the noise to `work.noise`, and write its derivatives in the levels and slopes."""
    _, k, _, width = count_dimensions(work)
    for i in range(k):
        coordinate = min(max(2 * work.positions[0, i] / (int(work.axis_size) - 3) - 1, -1.0), 1.0)
        factor, row = compute_exp(work.noise_slopes[i] * coordinate), compute_packed_index(i, i)
        work.noise[i, i] += work.known_variances[i] + work.noise_levels[i] * factor
        work.noise_tangent[row, width - 2 * k - 1 + i] = work.noise_levels[i] * factor * coordinate
        work.noise_tangent[row, width - k - 1 + i] = factor
