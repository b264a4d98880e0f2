"""The model that the default estimator fits: its curves, its components and its parameters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.components.boundary import NO_LIMITS
from driftvol.drift.components.extension import Extension, HiddenState
from driftvol.drift.components.parametric import ParametricDrift
from driftvol.drift.terms.covariates import Covariate
from driftvol.drift.terms.effects import Effects
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.terms.term import Term
from driftvol.drift.units import Units
from driftvol.drift.workspace import HIDDEN_PARAMETER_COUNT, FilterModel, count_observed
from driftvol.numerics.arrays import Array

# Times the squared relative change of s over a step. Geometric growth has 16, to first order.
KURTOSIS_FACTOR = 24.0
MAX_STEP_SCALE = 5.0  # at one node, so that a few poorly determined ones do not set the mean

type FirstLaw = tuple[Array, Array]  # the mean and the covariance of the first state of a track


@dataclass(frozen=True, eq=False)
class Model:
    """A model of a state of n coordinates, in standard units.

    The curves are the drifts of the last k coordinates, their log variances, and the inverse
    hyperbolic tangent of each pair's correlation. The parameters are those of each curve in turn,
    of the effects, of each extension, then the k slopes and the k levels of the estimated noise,
    and the estimated exposure.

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
        An `Extension` among them holds its initial parameters. Hidden states come last.
    parameters : ndarray, shape (p,)
    covariates : tuple of Covariate
    """

    basis: TensorBasis
    units: Units
    observed_count: int
    node_weights: Array
    drift: Term
    diffusion: Term
    components: tuple[Component, ...]
    parameters: Array
    covariates: tuple[Covariate, ...] = ()

    @property
    def terms(self) -> list[Term]:
        """The space of each curve."""
        k = self.observed_count
        return [self.drift] * k + [self.diffusion] * (k * (k + 1) // 2)

    @cached_property
    def effects(self) -> Effects:
        """The parameters of the covariates."""
        return Effects(self.covariates, self.observed_count, self.basis.periods == 0)

    @cached_property
    def extensions(self) -> list[tuple[Extension, slice]]:
        """Each extension at its current parameters, and their block."""
        extensions = [item for item in self.components if isinstance(item, Extension)]
        pairs = zip(extensions, self.blocks[-1 - len(extensions) : -1], strict=True)
        return [(replace(item, parameters=self.parameters[block]), block) for item, block in pairs]

    @property
    def current_components(self) -> tuple[Component, ...]:
        """`components`, with the extensions at their current parameters."""
        given = (item for item in self.components if not isinstance(item, Extension))
        return *given, *(extension for extension, _ in self.extensions)

    @property
    def effect_parameters(self) -> slice:
        """The parameters of `effects`."""
        first = self.blocks[len(self.terms)].start
        return slice(first, first + len(self.effects.indices[0]))

    @cached_property
    def formula_map(self) -> Array | None:
        """The matrix (p, p) that adds to a step the change that its formula makes in the drifts."""
        if not (found := self.find_extension(ParametricDrift)):
            return None
        (formula, block), matrix = found, np.eye(len(self.parameters))
        slopes = formula.differentiate(ParametricDrift.compute_drift_coefficients)
        matrix[: self.blocks[self.observed_count].start, block] = (
            (slopes @ self.drift.projector.T).reshape(len(slopes), -1).T
        )
        return matrix

    @cached_property
    def variance_direction(self) -> Array:
        """The change of the parameters that adds 1 to every log variance."""
        direction, k = np.zeros(len(self.parameters)), self.observed_count
        for block in self.blocks[k : 2 * k]:
            direction[block] = self.diffusion.constant
        return direction

    @cached_property
    def blocks(self) -> list[slice]:
        """The parameters of each curve, effect and extension, and then the slopes of the noise."""
        sizes = [
            *(term.size for term in self.terms),
            *(len(factors[0]) for factors in self.effects.block_factors),
            *(len(item.parameters) for item in self.components if isinstance(item, Extension)),
            self.observed_count,
        ]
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
        rates = self.units.get_rates(self.observed_count)
        return np.append(rates, np.ones(len(self.terms) - len(rates)))

    @cached_property
    def coefficients(self) -> Array:
        """The spline coefficients of the curves, shape (curves, basis.size)."""
        pairs = zip(self.terms, self.blocks, strict=False)
        coefficients = np.array([term.matrix @ self.parameters[block] for term, block in pairs])
        if found := self.find_extension(ParametricDrift):
            coefficients[: self.observed_count] += found[0].compute_drift_coefficients()
        return coefficients

    def with_curves(self, coefficients: Array, drift: Term, diffusion: Term) -> Self:
        """Return the model with the curves nearest to `coefficients` in other spaces."""
        model = replace(self, drift=drift, diffusion=diffusion)
        curves = [term.projector @ row for term, row in zip(model.terms, coefficients, strict=True)]
        count = model.exposure.stop - model.effect_parameters.start
        return replace(model, parameters=np.concatenate([*curves, self.parameters[-count:]]))

    @property
    def is_poolable(self) -> bool:
        """Whether a step's law is a smooth function of its start and duration alone."""
        return not self.covariates and all(item.is_poolable for item in self.components)

    def find_extension[T: Extension](self, kind: type[T]) -> tuple[T, slice] | None:
        """Find the extension of this `kind`, and its block."""
        return next(
            ((item, block) for item, block in self.extensions if isinstance(item, kind)), None
        )

    def add_extension(self, extension: Extension) -> Self:
        """Return the model with `extension` at its initial parameters."""
        components = sorted(
            (*self.current_components, extension), key=lambda item: isinstance(item, HiddenState)
        )
        parameters = [
            self.parameters[: self.effect_parameters.stop],
            *(item.parameters for item in components if isinstance(item, Extension)),
            self.parameters[self.blocks[-1].start :],
        ]
        return replace(self, components=tuple(components), parameters=np.concatenate(parameters))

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

    def estimate_excess_kurtosis(self) -> float:
        """Estimate the most that the curvature of b and the slope of s give a step's kurtosis."""
        basis, k, d = self.basis, self.observed_count, len(self.basis.axes)
        logs, squares = self.coefficients[k : 2 * k], np.zeros(basis.size)
        for index, row in enumerate(logs):
            offsets = np.outer(np.exp(row / 2), np.eye(d)[d - k + index])
            above, below = (
                basis.evaluate(row[None], basis.nodes + x)[:, 0] for x in (offsets, -offsets)
            )
            squares = np.maximum(squares, ((above - below) / 4) ** 2)
        return KURTOSIS_FACTOR * float(
            squares.clip(max=1) @ self.node_weights + self.step_scales[1] ** 2
        )

    def build_filter_model(
        self, first_law: FirstLaw | None = None, is_euler: bool = False
    ) -> FilterModel:
        """Build the filter's arguments, with the derivatives in the hidden states' parameters."""
        plain = create_filter_model(self.basis, self.coefficients, first_law, is_euler)._replace(
            noise_levels=self.parameters[self.noise_levels],
            noise_slopes=self.parameters[self.blocks[-1]],
            exposure=float(self.parameters[self.exposure][0]),
        )
        components = self.current_components

        def build_matrices(changed: Component) -> Array:
            others = (changed if type(item) is type(changed) else item for item in components)
            model = add_components(plain, others, self.units)
            return np.array([model.coupling, model.hidden_diffusion, model.first_covariance])

        model = add_components(plain, components, self.units)
        hidden = (item for item in components if isinstance(item, HiddenState))
        if tangents := [row for item in hidden for row in item.differentiate(build_matrices)]:
            model.hidden_tangents[-len(tangents) :] = tangents
        return model


def create_filter_model(
    basis: TensorBasis, coefficients: Array, first_law: FirstLaw | None, is_euler: bool
) -> FilterModel:
    """Create the filter's arguments for curves alone, all in standard units.

    `coefficients` has shape (k (k + 3) / 2, basis.size). Beyond the first k, an axis is a velocity.
    """
    d, k = len(basis.axes), count_observed(coefficients)
    knots = [
        (axis.centre, axis.spread, axis.origin, axis.spacing, axis.low, axis.high, period)
        for axis, period in zip(basis.axes, basis.periods, strict=True)
    ]
    no_limits = np.transpose([NO_LIMITS] * k).copy()
    first_mean, first_covariance = first_law or (np.zeros(d), np.eye(d))
    return FilterModel(
        axis_size=basis.shape[0],
        knots=np.array(knots),
        coefficients=coefficients.T.copy(),
        known_variances=np.zeros(k),
        noise_levels=np.zeros(k),
        noise_slopes=np.zeros(k),
        exposure=0.0,
        outlier_limit=np.inf,
        exits=no_limits,
        walls=no_limits,
        first_mean=first_mean,
        first_covariance=first_covariance,
        arguments=np.eye(d),
        coupling=np.eye(d, k=k),
        hidden_diffusion=np.zeros((d, d)),
        first_driven=d - k,
        hidden_tangents=np.zeros(0),
        is_euler=is_euler,
    )


def add_components(
    model: FilterModel, components: Iterable[Component], units: Units
) -> FilterModel:
    """Return `model` with `components`, and with zeros for its `hidden_tangents`."""
    for component in components:
        model = component.configure_filter(model, units)
    d, n = model.arguments.shape
    return model._replace(hidden_tangents=np.zeros((1 + HIDDEN_PARAMETER_COUNT * (n - d), 3, n, n)))
