"""The model that the default estimator fits: its curves, its components and its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.components.boundary import NO_LIMITS
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.terms.term import Term
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array

MAX_STEP_SCALE = 5.0  # at one node, so that a few poorly determined ones do not set the mean


@dataclass(frozen=True, eq=False)
class Model:
    """A model of a state of n coordinates, in standard units.

    The curves are the drifts of the last k coordinates, their log variances, and the inverse
    hyperbolic tangent of each pair's correlation. The parameters are those of each curve in turn,
    then the k slopes and the k levels of the estimated noise, and the estimated exposure.

    Attributes
    ----------
    basis : TensorBasis
    units : Units
    observed_count : int
        k.
    node_weights : ndarray, shape (basis.size,)
        The fraction of the states at each spline.
    drift, diffusion : Term
        The spaces of the drifts, and of the other curves.
    components : tuple of Component
        Those that have no parameters to estimate.
    parameters : ndarray, shape (p,)
    """

    basis: TensorBasis
    units: Units
    observed_count: int
    node_weights: Array
    drift: Term
    diffusion: Term
    components: tuple[Component, ...]
    parameters: Array

    @property
    def terms(self) -> list[Term]:
        """The space of each curve."""
        k = self.observed_count
        return [self.drift] * k + [self.diffusion] * (k * (k + 1) // 2)

    @cached_property
    def blocks(self) -> list[slice]:
        """The parameters of each curve, and then the slopes of the noise."""
        sizes = [*(term.size for term in self.terms), self.observed_count]
        return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]

    @property
    def noise_levels(self) -> slice:
        """The parameters that are the variances of the noise in the middle of the knots."""
        return slice(self.blocks[-1].stop, self.blocks[-1].stop + self.observed_count)

    @property
    def exposure(self) -> slice:
        """The parameter that is the exposure."""
        return slice(self.noise_levels.stop, self.noise_levels.stop + 1)

    @property
    def recording(self) -> slice:
        """The parameters of `noise_levels` and of `exposure`."""
        return slice(self.noise_levels.start, self.exposure.stop)

    @property
    def scales(self) -> Array:
        """The unit of each curve's changes, in the user's units."""
        rates = self.units.lengths[-self.observed_count :] / self.units.time
        return np.append(rates, np.ones(len(self.terms) - len(rates)))

    @cached_property
    def coefficients(self) -> Array:
        """The spline coefficients of the curves, shape (curves, basis.size)."""
        pairs = zip(self.terms, self.blocks, strict=False)
        return np.array([term.matrix @ self.parameters[block] for term, block in pairs])

    def with_curves(self, coefficients: Array, drift: Term, diffusion: Term) -> Self:
        """Return the model with the curves nearest to `coefficients` in other spaces."""
        model = replace(self, drift=drift, diffusion=diffusion)
        curves = [term.projector @ row for term, row in zip(model.terms, coefficients, strict=True)]
        recording = self.parameters[-2 * self.observed_count - 1 :]
        return replace(model, parameters=np.concatenate([*curves, recording]))

    def compute_step_derivatives(self) -> tuple[Array, Array]:
        """Differentiate the drifts at the nodes, over the standard deviation of a step.

        Returns
        -------
        jacobians : ndarray, shape (size, n, n)
        second_differences : ndarray, shape (size, k, n)
            The second derivative along each axis, times that standard deviation.
        """
        basis, k, n = self.basis, self.observed_count, len(self.basis.axes)
        deviations = np.pad(np.exp(self.coefficients[k : 2 * k].T / 2), ((0, 0), (n - k, 0)))
        deltas = np.maximum(deviations, basis.node_spacing / 2)
        offsets = np.eye(n)[:, None] * deltas
        stencil = np.concatenate([basis.nodes[None], basis.nodes + offsets, basis.nodes - offsets])
        values = basis.evaluate(self.coefficients[:k], stencil.reshape(-1, n))
        centre, above, below = np.split(
            np.moveaxis(values.reshape(-1, basis.size, k), 0, 2), [1, n + 1], 2
        )
        jacobians = np.tile(np.eye(n, k=1), (basis.size, 1, 1))
        jacobians[:, n - k :] = (above - below) / (2 * deltas[:, None])
        return jacobians, (above - 2 * centre + below) * (deviations / deltas**2)[:, None]

    @cached_property
    def step_scales(self) -> tuple[float, float]:
        """The root mean squares of |b'| dt and of |b''| s dt^(3/2): how long a step is."""
        jacobians, second_differences = self.compute_step_derivatives()
        eigenvalues = jacobians[:, 0] if jacobians.shape[1] == 1 else np.linalg.eigvals(jacobians)
        sizes = np.abs(eigenvalues).max(axis=1), np.abs(second_differences).max(axis=(1, 2))
        rate, nonlinearity = np.sqrt(
            np.square(sizes).clip(max=MAX_STEP_SCALE**2) @ self.node_weights
        )
        return float(rate), float(nonlinearity)

    def build_filter_model(self) -> FilterModel:
        """Build the filter's arguments, apart from its scheme and its law of first states."""
        k, axes = self.observed_count, self.basis.axes
        knots = [
            (axis.centre, axis.spread, axis.origin, axis.spacing, axis.low, axis.high, period)
            for axis, period in zip(axes, self.basis.periods, strict=True)
        ]
        no_limits = np.transpose([NO_LIMITS] * k).copy()
        model = FilterModel(
            axis_size=self.basis.shape[0],
            knots=np.array(knots),
            coefficients=self.coefficients.T.copy(),
            known_variances=np.zeros(k),
            noise_levels=self.parameters[self.noise_levels],
            noise_slopes=self.parameters[self.blocks[-1]],
            exposure=float(self.parameters[self.exposure][0]),
            outlier_limit=np.inf,
            exits=no_limits,
            walls=no_limits,
            first_mean=np.zeros(len(axes)),
            first_covariance=np.eye(len(axes)),
            is_euler=False,
        )
        for component in self.components:
            model = component.configure_filter(model, self.units)
        return model
