"""The prior of each block of a model's parameters, at each stage of a fit."""

from dataclasses import dataclass, field
from enum import IntEnum, auto

import numpy as np

from driftvol.drift.model import Model
from driftvol.drift.terms.priors import Priors
from driftvol.drift.terms.term import Term
from driftvol.numerics.arrays import Array
lazy from driftvol.drift.terms.tensor_priors import TensorPriors

# The prior standard deviation of the mean of log s^2 about its value when a stage begins. It
# matters only where the steps are too long to show the time scale. Chosen during development.
LEVEL_DEVIATION = 1.5
# Of the slope of the noise's log variance: a factor of e between the middle and an end. With
# logarithmic knots it is at least the slope of an error that is proportional to the state.
NOISE_SLOPE_DEVIATION = 1.0


type PriorSource = Priors | TensorPriors


class Stage(IntEnum):
    """Which priors an iteration averages over.

    At long steps a low density can be explained by the drift or by a large s, so the posterior has
    several modes. A rigid s keeps the first, inaccurate iterations from choosing between them.
    """

    RIGID_DIFFUSION = auto()
    PILOT_PRIORS = auto()
    COMPARISON = auto()  # the same priors, with a maximum precise enough to compare evidence
    ALL_PRIORS = auto()


@dataclass(frozen=True, eq=False)
class Prior:
    """The `mean` (r,) of a block, and the arguments of `average_priors` for its deviation."""

    mean: Array
    fixed: Array
    alternatives: list[Array] = field(default_factory=list)
    features: Array | None = None
    feature_count: int = 0  # of those that are part of `fixed`


def build_priors(model: Model, source: PriorSource, stage: Stage) -> list[Prior]:
    """Build the prior of each of `model.blocks`, from those on the coefficients in its basis."""
    k, is_final = model.observed_count, stage is Stage.ALL_PRIORS
    alternatives = source.drift_factors if is_final else source.pilot_factors
    drift = Prior(
        np.zeros(model.drift.size),
        project_factor(model.drift, source.linear_factor),
        [project_factor(model.drift, factor) for factor in alternatives],
        source.local_features if is_final else None,
    )
    if model.formula_map is not None:
        drift = Prior(drift.mean, zeros := np.zeros((model.drift.size, 1)), [zeros])
    alternatives = source.variance_factors if is_final else source.smooth_variance_factors
    alternatives = [] if stage is Stage.RIGID_DIFFUSION else alternatives
    alternatives = [project_factor(model.diffusion, factor) for factor in alternatives]
    fixed = source.build_fixed_variance_factor(LEVEL_DEVIATION, model.node_weights)
    constant, fixed = model.diffusion.constant, project_factor(model.diffusion, fixed)
    levels = model.coefficients[k:] @ model.node_weights
    variances = [Prior(level * constant, fixed, alternatives) for level in levels]
    decades = [axis.is_logarithmic * axis.spacing * axis.size for axis in model.basis.axes[:k]]
    slopes = np.diag(np.maximum(decades, NOISE_SLOPE_DEVIATION))
    effects = [
        Prior(np.zeros(len(factors[0])), 0 * factors[0][:, :1], factors)
        for factors in model.effects.block_factors
    ]
    extensions = [Prior(item.prior[0], np.diag(item.prior[1])) for item, _ in model.extensions]
    noise = Prior(model.parameters[model.blocks[-1]], slopes)
    return [*[drift] * k, *variances, *effects, *extensions, noise]


def project_factor(term: Term, factor: Array) -> Array:
    """Convert a prior's `factor` to the parameters of `term`."""
    return compress_factor(term.projector @ factor)


def compress_factor(factor: Array) -> Array:
    """Return a factor of the same covariance with no more columns than rows."""
    return factor if factor.shape[1] <= len(factor) else np.linalg.qr(factor.T, mode="r").T
