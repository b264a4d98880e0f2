"""The stationary law of log V that a fitted model implies, and the errors of that law."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import convolve_normal
from driftvol.volatility.law import GridLaw
from driftvol.volatility.long_run import (
    compute_batch_bounds,
    compute_error_components,
    compute_student_critical_value,
)
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.chain_kernels import solve_stationary_law
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.optimiser import ParameterPosterior
from driftvol.volatility.state_space.priors import OPTIONAL, PRIOR_DEVIATION, invert_precision
from driftvol.volatility.state_space.smoothing import Smoother

# All chosen during development.
LAW_NODE_COUNT = 192
NEGLIGIBLE_MASS = 1e-8  # of a node at which the law's axis may end
AXIS_PADDING = 3.5  # in standard deviations of the convolution
DIFFERENCE_STEP = 1e-2  # in posterior standard deviations
# Shrinkage hides error that a rougher fit would show, so errors are those under this prior
# variance of the sines: a multiple of the chosen one, with a minimum.
ROUGHNESS_FACTOR, MIN_ROUGH_VARIANCE = 4.0, 0.3
# The law is convolved with this multiple of the error variance of its location. A factor of one
# is the posterior mean; the rest offsets the variance that a short sample underestimates.
LOCATION_VARIANCE_FACTOR = 2.0
MAX_WIDENING = 0.5  # of that convolution's variance, relative to that of the modes
BIAS_FACTOR = 2.0  # the rougher fit is itself shrunk, and reveals only part of the bias
# The slowest variation of the smoothed path counts as long memory beyond this multiple of what
# the model explains. The factor allows for the 4 degrees of freedom of that estimate.
MAX_EXPLAINED_RATIO, LONG_MEMORY_FACTOR = 2.0, 2.0
MIN_DEGREES_OF_FREEDOM = 4
TILT_TOLERANCE, MAX_TILT_ITERATION_COUNT, MAX_TILT_STEP = 1e-3, 50, 3.0


def factorise_covariance(covariance: Array) -> Array:
    """Compute independent errors of the free parameters, in rows, with that `covariance`."""
    free = covariance.diagonal() > 0
    components = np.zeros((free.sum(), len(free)))
    components[:, free] = np.linalg.cholesky(covariance[np.ix_(free, free)]).T
    return components


def compute_error_covariance(posterior: ParameterPosterior) -> Array:
    """Compute the covariance of the parameters' errors, with the bias of shrinkage.

    It is their second moment about the estimate, under a prior that shrinks less.
    """
    variance = posterior.prior_variance.copy()
    variance[OPTIONAL] = PRIOR_DEVIATION[OPTIONAL] ** 2
    variance[index.SINES] = np.maximum(ROUGHNESS_FACTOR * variance[index.SINES], MIN_ROUGH_VARIANCE)
    covariance = invert_precision(posterior.evaluation.information, variance, posterior.free)
    bias = covariance @ (posterior.offset * (1 / posterior.prior_variance - 1 / variance))
    return covariance + BIAS_FACTOR**2 * np.outer(bias, bias)


@dataclass(frozen=True, eq=False)
class Marginal:
    """The law of log V of one series.

    Attributes
    ----------
    law : GridLaw
    errors : ndarray, shape (components, LAW_NODE_COUNT)
        Independent errors of `law.mass`, each of one standard deviation.
    degrees_of_freedom : int
        Of those errors: the number of effectively independent values of V.
    node_mass : ndarray, shape (nodes,)
        The stationary law of the slow component.
    """

    law: GridLaw
    errors: Array
    degrees_of_freedom: int
    node_mass: Array

    @classmethod
    def from_smoother(
        cls, model: Model, smoother: Smoother, covariance: Array, offset: float
    ) -> Self:
        """Tabulate the law of log V + `offset`, given the `covariance` of the parameters.

        The chain's stationary law is tilted to the mean and variance of the smoothed states. That
        changes little under a correct model. With leverage and autocorrelated returns, as on real
        markets, it keeps the law where the sample's V is.
        """
        step_count = len(smoother.levels)
        transition = model.build_mean_transition(model.compute_shock_moments())
        node_mass = solve_stationary_law(transition)
        centred = model.nodes - node_mass @ model.nodes
        autocorrelation = (node_mass * centred) @ transition @ centred / (node_mass @ centred**2)
        effective_size = max(step_count * (1 - autocorrelation) / 2, MIN_DEGREES_OF_FREEDOM)
        occupation = smoother.compute_occupation(compute_batch_bounds(step_count))
        if model.is_persistent:
            target = occupation.sum(axis=0) / occupation.sum()
            node_mass = _match_moments(node_mass, target, model.grid.standardised)

        components = factorise_covariance(covariance)
        node_errors = _compute_log_mass_errors(model, covariance, components, step_count)
        node_errors -= (node_errors @ node_mass)[:, None]
        axis, spacing = _build_axis(model, node_mass, effective_size)
        matrix, slope = model.grid.build_interpolation(model.parameters[index.WARP], axis)
        mass = slope * np.exp(matrix @ np.log(node_mass))
        mass /= mass.sum()
        errors = node_errors @ matrix.T * mass
        flux = mass * (matrix @ model.differentiate_nodes())
        errors[: len(components)] -= np.outer(components[:, index.WARP], np.gradient(flux, spacing))

        gradient = np.gradient(mass, spacing)
        location_variance = np.sum((errors @ gradient / (gradient @ gradient)) ** 2)
        batch_means = occupation @ model.nodes / occupation.sum(axis=1)
        excess = _estimate_excess_variance(batch_means, np.sum((errors @ axis) ** 2))
        errors = np.vstack([errors, np.sqrt(excess) * gradient])
        within = _compute_within_step_variance(model)
        added = model.parameters[index.FAST_VARIANCE] + within
        # The inverse of the Fisher information of location is the squared width of the modes.
        squared_width = 1 / np.sum(gradient**2 / (mass + NEGLIGIBLE_MASS))
        uncertain = LOCATION_VARIANCE_FACTOR * location_variance + excess / LONG_MEMORY_FACTOR
        added += min(uncertain, MAX_WIDENING * squared_width)
        # The log of a mean exceeds the mean of the logs by half their variance.
        shift, steps = np.array([-within / 2]), np.array([spacing])
        table = convolve_normal(np.vstack([mass, errors]), steps, shift, np.array([[added]]))
        mass, errors = np.maximum(table[0], 0), table[1:]
        curvature = np.gradient(np.gradient(mass, spacing), spacing)
        errors[: len(components)] += np.outer(components[:, index.FAST_VARIANCE], curvature / 2)
        errors -= np.outer(errors.sum(axis=1), mass)
        law = GridLaw((axis + offset,), mass / mass.sum())
        return cls(law, errors, int(effective_size), node_mass)

    def compute_critical_value(self, level: float) -> float:
        """Compute the multiple of a standard error that gives an interval at `level`."""
        return compute_student_critical_value(level, self.degrees_of_freedom)


def _match_moments(mass: Array, target: Array, z: Array) -> Array:
    """Tilt `mass` by exp(a z + b z^2) to the first two moments of `target`, by Newton's method."""
    features = np.array([z, z**2])
    for _ in range(MAX_TILT_ITERATION_COUNT):
        centred = features - (features @ mass)[:, None]
        step = np.linalg.solve((centred * mass) @ centred.T, centred @ target)
        change = step @ centred
        size = np.sqrt(mass @ change**2)
        mass = mass * np.exp(np.minimum(change / (1 + size), MAX_TILT_STEP))
        mass /= mass.sum()
        if size < TILT_TOLERANCE:
            break
    return mass


def _compute_log_mass_errors(
    model: Model, covariance: Array, components: Array, step_count: int
) -> Array:
    """Compute independent errors of the log of the nodes' stationary mass, by the delta method.

    The first rows are those of the parameters' `components`. The last two are the sampling errors
    of the shocks' mean and of its slope in the state, which move V through leverage.
    """
    moments = model.compute_shock_moments()

    def solve_log_mass(model: Model, moments: Array) -> Array:
        return np.log(solve_stationary_law(model.build_mean_transition(moments)))

    log_mass, lanes = solve_log_mass(model, moments), np.arange(index.PARAMETER_COUNT)
    steps = DIFFERENCE_STEP * np.sqrt(covariance.diagonal())
    jacobian = np.zeros((len(lanes), len(log_mass)))
    for lane in lanes[(steps > 0) & (lanes > index.WARP) & (lanes != index.FAST_PERSISTENCE)]:
        moved = model.move_parameters(steps * (lanes == lane))
        jacobian[lane] = (solve_log_mass(moved, moments) - log_mass) / steps[lane]
    shock_errors = [
        solve_log_mass(model, moments + np.outer([step_count**-0.5, 0], shape)) - log_mass
        for shape in (np.ones_like(log_mass), model.grid.standardised)
    ]
    return np.vstack([components @ jacobian, shock_errors])


def _build_axis(model: Model, node_mass: Array, effective_size: float) -> tuple[Array, float]:
    """Build an axis of log V that holds the law after its convolution. Also return its spacing."""
    variance = node_mass @ (model.nodes - node_mass @ model.nodes) ** 2
    added = variance * LOCATION_VARIANCE_FACTOR / effective_size + _compute_within_step_variance(
        model
    )
    padding = AXIS_PADDING * np.sqrt(added + model.parameters[index.FAST_VARIANCE])
    low, high = model.nodes[node_mass > NEGLIGIBLE_MASS][[0, -1]]
    axis = np.linspace(low - padding, high + padding, LAW_NODE_COUNT)
    return axis, float(axis[1] - axis[0])


def _compute_within_step_variance(model: Model) -> float:
    """Compute the variance of log V within a period, which a return averages away.

    For a diffusion it is a sixth of the variance of the change over the period.
    """
    parameters, spacing = model.parameters, model.grid.nodes[1] - model.grid.nodes[0]
    fast = 2 * parameters[index.FAST_VARIANCE] * (1 - parameters[index.FAST_PERSISTENCE])
    return float(np.exp(parameters[index.LOG_STEP_VARIANCE]) * spacing**2 + fast) / 6


def _estimate_excess_variance(batch_means: Array, model_variance: float) -> float:
    """Estimate the variance of the mean of log V that the model misses, as for long memory."""
    components = compute_error_components(batch_means, 0)  # the slowest few
    excess = np.sum(components**2) - MAX_EXPLAINED_RATIO * model_variance
    return float(LONG_MEMORY_FACTOR * max(excess, 0))
