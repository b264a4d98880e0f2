"""The prior of the parameters, and the choice of its variances by marginal likelihood."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_evidence import (
    QuadraticModel,
    VariancePrior,
    compute_inclusion_probability,
    shrink_prior_variance,
)
from driftvol.volatility.state_space import parameters as index

# By parameter: the mean and deviation of its normal prior, its two bounds, and its largest step.
# All were chosen during development, to be wide relative to estimates from daily returns.
# The fit sets the prior means of MEAN and LOG_STEP_VARIANCE from the data's scale.
_PRIORS = {
    index.MEAN: (0.0, 0.1, -10.0, 10.0, 0.5),
    index.SKEW: (0.0, 0.1, -0.6, 0.6, 0.2),
    index.TAIL: (0.0, 0.15, 1e-3, 0.4, 0.1),
    index.LOG_JUMP_PROBABILITY: (-8.0, 2.0, -16.0, -2.5, 2.0),
    index.LOG_JUMP_SCALE: (1.9, 0.5, 1.0, 4.0, 0.5),
    index.FAST_VARIANCE: (0.0, 0.5, 1e-3, 3.0, 0.2),
    index.WARP: (0.0, 0.15, -0.55, 0.55, 0.2),
    index.LEVERAGE: (0.0, 0.8, -3.0, 3.0, 0.6),
    index.LOG_STEP_VARIANCE: (0.0, 2.0, -9.0, 4.5, 1.2),
    index.LOG_REDRAW_PROBABILITY: (-7.5, 2.5, -16.0, -0.7, 2.0),
    index.FAST_PERSISTENCE: (0.65, 0.15, 0.4, 0.95, 0.2),
    index.LINEAR: (0.0, 3.0, -np.inf, np.inf, np.inf),
    index.QUADRATIC: (-0.5, 3.0, -np.inf, np.inf, np.inf),
}
_SINE_PRIOR = 0.0, 1.0, -np.inf, np.inf, np.inf
PRIOR_MEAN, PRIOR_DEVIATION, LOWER_BOUNDS, UPPER_BOUNDS, MAX_STEPS = np.transpose(
    [_PRIORS.get(parameter, _SINE_PRIOR) for parameter in range(index.PARAMETER_COUNT)]
)
# Each of these equals its prior mean with probability 1/2.
OPTIONAL = [index.MEAN, index.SKEW, index.TAIL, index.LEVERAGE]
SINE_VARIANCE_PRIOR = VariancePrior(np.geomspace(1e-2, 3e3, 31), null_probability=0.15)
MIN_PRECISION = 1e-9


def invert_precision(information: Array, variance: Array, free: Array) -> Array:
    """Compute the posterior covariance, which is zero for parameters that are not `free`."""
    block, covariance = np.ix_(free, free), np.zeros_like(information)
    covariance[block] = np.linalg.inv(information[block] + np.diag(1 / variance[free]))
    return covariance


def update_prior_variance(quadratic: QuadraticModel, free: Array, damping: float = 1.0) -> Array:
    """Move the log prior variances the fraction `damping` towards their estimates.

    Only those of the sines and of the OPTIONAL parameters change.
    """
    information, linear_term = quadratic.information, quadratic.linear_term
    variance = quadratic.prior_variance
    selected = variance.copy()
    sines = slice(np.count_nonzero(free[: index.SINES.start]), None)
    selected[index.SINES] = SINE_VARIANCE_PRIOR.estimate_variance(
        information[np.ix_(free, free)], linear_term[free], variance[free], sines
    )
    optional = [parameter for parameter in OPTIONAL if free[parameter]]
    rows = invert_precision(information, selected, free)[optional]
    posterior_precision = 1 / rows[:, optional].diagonal()
    precision = np.maximum(posterior_precision - 1 / variance[optional], MIN_PRECISION)
    estimate = rows @ linear_term * posterior_precision / precision
    full_variance = PRIOR_DEVIATION[optional] ** 2
    inclusion = compute_inclusion_probability(estimate, precision, full_variance)
    selected[optional] = shrink_prior_variance(inclusion, precision, full_variance)
    return variance * (selected / variance) ** damping
