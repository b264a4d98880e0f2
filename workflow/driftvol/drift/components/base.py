"""The interface of a component, and of one whose size is estimated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable


@dataclass(eq=False)
class Particles:
    """m simulated individuals, in the user's units.

    Attributes
    ----------
    states : ndarray, shape (m, d)
    offsets, forces : ndarray, shape (m, k)
        Added to the recorded positions, and to the drifts.
    log_scales : ndarray, shape (m, k)
        Added to the log variances.
    """

    states: Array
    offsets: Array
    forces: Array
    log_scales: Array

    @classmethod
    def from_states(cls, states: Array, observed_count: int) -> Self:
        """Create typical individuals at `states`."""
        return cls(np.array(states), *np.zeros((3, len(states), observed_count)))


class Component(Storable, ABC):
    """A part of the model, in the user's units. Positions have shape (m, k).

    Its methods put it into the filter, and simulate its effect on a recording. The defaults change
    nothing.
    """

    name: ClassVar[str]
    stage: ClassVar[int] = 0  # components act on a simulated position in this order
    needs_filter: ClassVar[bool] = False  # whether the grid likelihood lacks it
    is_poolable: ClassVar[bool] = False  # whether a step's law stays a smooth function of its start

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Describe it, as an entry of `fit.components`."""

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        """Return `model` with this component added."""
        return model

    def select_steps(self, steps: Steps) -> Steps:
        """Select the `steps` that the model describes."""
        return steps

    def start(self, particles: Particles, rng: np.random.Generator) -> None:
        """Give `particles` whose past is unknown this component's stationary law."""
        return

    def evolve(
        self,
        particles: Particles,
        duration: Array,
        compute_roots: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        """Simulate this component's own dynamics over `duration` (m, 1).

        `compute_roots` maps states (j, d) to the Cholesky roots (j, k, k) of s s'.
        """
        return

    @property
    def max_substep(self) -> float:
        """The longest duration for which `evolve` can be separated from the diffusion."""
        return np.inf

    @property
    def averaging_time(self) -> float:
        """The time over which the states are averaged into one observation."""
        return 0.0

    def compute_error_variances(self, positions: Array) -> Array:
        """Compute the variances (m, k) of the errors that `record_positions` adds."""
        return np.zeros_like(positions)

    def record_positions(self, positions: Array, rng: np.random.Generator) -> Array:
        """Simulate this component's effect on the recorded `positions`."""
        return positions

    def is_visible(self, positions: Array) -> Array | bool:
        """Mark (m,) the `positions` that do not end their track."""
        return True


@dataclass(frozen=True, eq=False)
class Candidate:
    """A component whose parameters are zero if it is absent, and else uniform up to a limit.

    Attributes
    ----------
    name : str
    indices : slice
        Of its parameters, among the levels of the noise and the exposure.
    limits : ndarray or None
        In standard units. None if they depend on the fit.
    probability : float
        The prior probability that it is present.
    limit_probability : float
        If it is, that of a parameter being at its limit.
    is_plausible : callable or None
        Tests the `Residuals.autocorrelation` of a fit without it.
    """

    name: str
    indices: slice
    limits: Array | None
    probability: float
    limit_probability: float = 0.0
    is_plausible: Callable[[Array], bool] | None = None

    def require(self) -> Self:
        """Return it as certain to be present."""
        return replace(self, probability=1.0, is_plausible=None)

    def with_limits(self, step_information: Array, values: Array) -> Self:
        """Fill in `limits`, from each parameter's information in one step and its value.

        A variance with an effect of one standard error in one step is about all of that step's.
        """
        if self.limits is not None:
            return self
        errors = step_information[self.indices].clip(np.finfo(float).tiny) ** -0.5
        return replace(self, limits=np.maximum(errors, 2 * values[self.indices]))


def sum_error_variances(components: Iterable[Component], positions: Array) -> Array:
    """Sum the variances of the errors that `components` add at `positions` (..., k)."""
    flat = positions.reshape(-1, positions.shape[-1])
    variances = (component.compute_error_variances(flat) for component in components)
    return sum(variances, np.zeros_like(flat)).reshape(positions.shape)


def describe_interval(estimates: Array, limits: Array | None) -> dict[str, Any]:
    """Describe `estimates` (k,) with their `limits` (2, k), which are None if they were given."""
    values = [estimates] * 3 if limits is None else [estimates, *limits]
    keys = "estimate", "lower", "upper"
    return {key: np.squeeze(value).tolist() for key, value in zip(keys, values, strict=True)}
