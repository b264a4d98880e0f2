"""Components that have parameters of their own, and those that add coordinates to the state."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import block_diag

from driftvol.drift.components.base import Component, Particles, describe_interval
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value, compute_symmetric_root

LEVEL = 0.95  # of the intervals of components; a convention
DIFFERENCE_STEP = 1e-4  # of central differences in a parameter, which is a log or of order 1
# A score test at this z-score has a Bayes factor of about 1, and passes 1% of samples by chance.
SCREENING_Z_SCORE = 2.4
MAX_INNOVATION = 4.0  # score tests clip whitened innovations here, so that no single one decides
MIN_PATH_COUNT = 3  # the fewest individuals from which a spread can be estimated


@dataclass(frozen=True, eq=False)
class Innovations:
    """What a fit leaves unexplained, from which extensions are proposed.

    Attributes
    ----------
    steps : Steps
    values, markov_values : ndarray, shape (m, k)
        Whitened. The latter are of a plain regression of steps on states: noise can absorb the
        signs of an offset or of a tracking error.
    deviations : ndarray, shape (k,)
        Their standard deviation before that, in standard units and over one standard step.
    first_means, first_variances : ndarray, shape (k,)
        Of the first position of a track, in standard units. An angle has the variance zero.
    units : Units
    excess_kurtosis : float
        That the diffusion itself may give them.
    """

    steps: Steps
    values: Array
    markov_values: Array
    deviations: Array
    first_means: Array
    first_variances: Array
    units: Units
    excess_kurtosis: float

    @property
    def clipped(self) -> Array:
        """`values` within MAX_INNOVATION."""
        return self.values.clip(-MAX_INNOVATION, MAX_INNOVATION)


@dataclass(frozen=True, eq=False)
class Extension(Component):
    """A component with q parameters, for standard `units`, that are estimated with the curves.

    Attributes
    ----------
    parameters : ndarray, shape (q,)
    prior : ndarray, shape (2, q)
        Their independent normal means and standard deviations.
    units : Units
    covariance : ndarray of shape (q, q), or None
        Of the posterior, after a fit.
    """

    needs_filter = True
    probability: ClassVar[float] = 0.25  # prior: it is selected at a Bayes factor of 3
    max_step: ClassVar[float] = 1.5  # of a parameter in one iteration, for logs
    parameters: Array
    prior: Array
    units: Units
    covariance: Array | None = field(default=None, kw_only=True)

    @classmethod
    def propose(cls, innovations: Innovations) -> tuple[Self, bool]:
        """Choose initial parameters, and tell whether a cheap test finds a fit worthwhile."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator) -> Self:
        """Draw its parameters from their posterior."""
        assert self.covariance is not None
        errors = compute_symmetric_root(self.covariance) @ rng.standard_normal(len(self.parameters))
        return replace(self, parameters=self.parameters + errors)

    def differentiate(self, function: Callable[[Self], Array]) -> Array:
        """Differentiate `function` of this component in each parameter, along a new first axis."""
        values = [
            [function(replace(self, parameters=self.parameters + sign * step)) for sign in (1, -1)]
            for step in DIFFERENCE_STEP * np.eye(len(self.parameters))
        ]
        return np.array([above - below for above, below in values]) / (2 * DIFFERENCE_STEP)

    def estimate_interval(
        self, function: Callable[[Self], Array], transform: Callable[[Array], Array] = np.exp
    ) -> dict[str, Any]:
        """Describe `transform` of `function`, whose values (j,) have a nearly normal posterior."""
        values, slopes = function(self), self.differentiate(function)
        errors = np.sqrt(np.sum(slopes * (self.covariance @ slopes), axis=0).clip(0))
        radii = np.outer([-1, 1], errors) * compute_pointwise_critical_value(LEVEL)
        return describe_interval(transform(values), transform(values + radii))


class HiddenState(Extension):
    """An extension that appends one hidden coordinate to the state for each observed one."""

    @abstractmethod
    def assign_hidden(self, particles: Particles, values: Array) -> None:
        """Give `particles` these `values` (m, k) of its coordinates, in standard units."""


def append_coordinates(model: FilterModel, loadings: Array, variances: Array) -> FilterModel:
    """Append k constant coordinates that do not affect the others.

    At first they are `loadings` (k,) times the centred first position, plus noise of `variances`.
    """
    k, n = len(loadings), len(model.first_mean)
    mapping = np.vstack([np.eye(n), loadings[:, None] * np.eye(k, n)])
    covariance = mapping @ model.first_covariance @ mapping.T
    return model._replace(
        first_mean=np.pad(model.first_mean, (0, k)),
        first_covariance=covariance + block_diag(np.zeros((n, n)), np.diag(variances)),
        arguments=np.pad(model.arguments, ((0, 0), (0, k))),
        coupling=np.pad(model.coupling, (0, k)),
        hidden_diffusion=np.pad(model.hidden_diffusion, (0, k)),
    )
