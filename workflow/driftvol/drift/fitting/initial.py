"""The start of a fit: its spaces, a linear model, and the diffusion that matches an Euler fit."""

from dataclasses import replace

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.components.inertia import Inertia
from driftvol.drift.model import Model
from driftvol.drift.steps import Steps
from driftvol.drift.terms.covariates import Covariate
from driftvol.drift.terms.splines import SplineBasis
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.terms.term import POLYNOMIAL_DEGREE, Term
from driftvol.drift.units import Units
from driftvol.numerics.arrays import CHUNK_SIZE, Array

# By the dimension of the state, and chosen during development. For m steps, a field's axes have
# factor * m^(1/6) splines, within limits. The counts are of a Term's functions along each axis.
AXIS_SIZE_RULES = {2: (3.6, 9, 24), 3: (1.8, 6, 10)}
PILOT_DRIFT_COUNTS = {1: 18, 2: 6, 3: 4}
PILOT_DIFFUSION_COUNTS, DIFFUSION_COUNTS = {1: 8, 2: 3, 3: 2}, {1: 20, 2: 6, 3: 4}
DEVIATIONS_PER_ORDER = 3.0  # along a hidden coordinate, in the range for each of its functions
MIN_SQUARE = 1e-20  # of an initial residual, in standard units: the data may be deterministic


def build_basis(states: Steps, periods: Array) -> TensorBasis:
    """Build a basis over the range of `states`, whose size grows with their number."""
    pairs = zip(states.coordinates, [*periods, 0.0], strict=False)
    basis = TensorBasis(tuple(SplineBasis.from_increments(x, float(p) or None) for x, p in pairs))
    if states.dimension == 1:
        return basis
    factor, minimum, maximum = AXIS_SIZE_RULES[states.dimension]
    return basis.with_axis_size(int(np.clip(factor * len(states) ** (1 / 6), minimum, maximum)))


def build_terms(basis: TensorBasis, is_pilot: bool) -> tuple[Term, Term]:
    """Build the spaces of the drift and of the diffusion."""
    n = len(basis.axes)
    drift_count = PILOT_DRIFT_COUNTS[n] if is_pilot else basis.shape[0]
    diffusion_count = (PILOT_DIFFUSION_COUNTS if is_pilot else DIFFUSION_COUNTS)[n]
    return Term.from_basis(basis, drift_count, True), Term.from_basis(basis, diffusion_count, False)


def refine_model(pilot: Model, coefficients: Array) -> Model:
    """Put the curves `coefficients` into the full spaces, as far as the data resolve them.

    A hidden velocity is known only to within a step's standard deviation, which blurs finer detail.
    """
    drift, diffusion = build_terms(pilot.basis, is_pilot=False)
    if len(pilot.basis.axes) > pilot.observed_count:
        deviation = np.sqrt(np.exp(pilot.coefficients[1]) @ pilot.node_weights)
        count = max(
            int(pilot.basis.axes[1].width / deviation / DEVIATIONS_PER_ORDER), POLYNOMIAL_DEGREE + 1
        )
        drift, diffusion = drift.limit_orders(1, count), diffusion.limit_orders(1, count - 1)
    return pilot.with_curves(coefficients, drift, diffusion)


def create_linear_model(
    states: Steps,
    k: int,
    basis: TensorBasis,
    units: Units,
    components: tuple[Component, ...],
    covariates: tuple[Covariate, ...],
) -> Model:
    """Regress the changes of the last `k` coordinates of `states` on their starts.

    `states` and `basis` are in standard units. Along an axis with logarithmic knots, the variance
    is a power law.
    """
    rows = slice(None, None, 1 + len(states) // CHUNK_SIZE)
    start, roots = states.start[rows], np.sqrt(states.dt[rows, None])
    located, changes = basis.locate(start), states.change[rows, -k:] / roots
    is_logarithmic = [axis.is_logarithmic for axis in basis.axes]
    node_positions = basis.locate(basis.nodes).position
    coefficients, recording = np.zeros((k * (k + 3) // 2, basis.size)), np.zeros(2 * k + 1)
    for index, change in enumerate(changes.T):
        design, node_design = (
            _add_constant(x[:, is_logarithmic]) for x in (located.position, node_positions)
        )
        logs = np.linalg.lstsq(design[change != 0], np.log(change[change != 0] ** 2))[0]
        if is_logarithmic[index]:  # the noise starts with the same power law
            recording[index] = logs[sum(is_logarithmic[:index])] * (basis.shape[0] - 3) / 2
        scales, log_variance = np.exp(-design @ logs / 2), node_design @ logs
        design, node_design = (
            _add_constant(x[:, basis.periods == 0]) for x in (start, basis.nodes)
        )
        design = design * roots * scales[:, None]
        line = np.linalg.lstsq(design, change * scales)[0]
        squares = np.maximum((change * scales - design @ line) ** 2, MIN_SQUARE * scales**2)
        values = np.column_stack([node_design @ line, log_variance + np.log(squares.mean())])
        coefficients[[index, k + index]] = basis.interpolate(values)
    weights = basis.locate(states.start).sum_rows(np.ones((len(states), 1)))[0].clip(0)
    terms = build_terms(basis, is_pilot=True)
    model = Model(
        basis, units, k, weights / weights.sum(), *terms, components, recording, covariates
    )
    model = replace(model, parameters=np.pad(recording, (len(model.effects.indices[0]), 0)))
    return model.with_curves(coefficients, *terms)


def create_free_model(linear: Model, states: Steps, fits_noise: bool) -> Model:
    """Replace the curves of `linear`, of order 2, with those of a particle without forces.

    Noise in a position biases a regression on its velocity, but not these moments: the changes of
    the velocity have the variance 6 v + 4 q and the autocovariance q - 4 v, for a noise of variance
    v and q = s^2 / 6. `states` are in standard units.
    """
    changes = states.change[:, 1]
    variance = np.mean(changes**2)
    covariance = np.mean((changes[1:] * changes[:-1])[states.follows[1:]])
    # Below its standard error, q is replaced with that.
    q = max((2 * variance + 3 * covariance) / 11, variance / np.sqrt(len(changes)))
    coefficients = np.outer([0, np.log(6 * q)], np.ones(linear.basis.size))
    model = linear.with_curves(coefficients, linear.drift, linear.diffusion)
    model.parameters[model.noise_levels] = fits_noise * max(variance - 4 * q, 0) / 6
    return model


def add_inertia(linear: Model, steps: Steps) -> Model:
    """Replace the curves of `linear` with those of a free particle with friction, from `steps`."""
    inertia, k = Inertia.from_steps(steps, linear.units), steps.dimension
    coefficients = np.zeros_like(linear.coefficients)
    coefficients[k : 2 * k] = inertia.log_variances[:, None]
    return linear.with_curves(coefficients, linear.drift, linear.diffusion).add_extension(inertia)


def convert_euler_curves(model: Model) -> Array:
    """Compute the coefficients of a diffusion with about the steps of the Euler `model`.

    By the trapezoid rule, a step is (I - J / 2)^-1 times that of Euler for the Jacobian J. That is
    I + M / 2 for the Jacobian M of the mean step, which is above -I if the steps are Markov.
    """
    k, basis, coefficients = model.observed_count, model.basis, model.coefficients.copy()
    jacobians = model.compute_step_derivatives()[0]
    eigenvalues = jacobians[:, 0] if k == 1 else np.linalg.eigvals(jacobians).real
    jacobians /= np.maximum(-eigenvalues.min(axis=1), 1)[:, None, None]
    factors = np.linalg.inv(np.eye(k) + jacobians / 2)
    means, logs = np.split(basis.evaluate(coefficients[: 2 * k], basis.nodes), 2, axis=1)
    coefficients[:k] = basis.interpolate(np.matvec(factors, means))
    coefficients[k : 2 * k] += (np.log(np.matvec(factors**2, np.exp(logs))) - logs).T
    return coefficients


def _add_constant(columns: Array) -> Array:
    return np.column_stack([columns, np.ones(len(columns))])
