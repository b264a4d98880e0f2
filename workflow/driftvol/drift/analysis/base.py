"""The interface through which a fit uses a drift result of any dimension."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftvol.drift.check.model_check import ModelCheck
from driftvol.drift.result import DriftResult
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred, Storable
lazy from driftvol.drift.dynamics.process import Process
lazy from driftvol.drift.dynamics.quantities import DerivedQuantities

DEFAULT_LEVEL = 0.95  # of the bands in tables and summaries; a convention
BAND_COLUMNS = "lower", "upper", "simultaneous_lower", "simultaneous_upper"
MAX_SUBSTEP_COUNT, MAX_SIMULATION_SIZE = 10**6, 10**9  # in one path and in all: a few minutes


@dataclass(frozen=True, eq=False)
class DriftAnalysis(Storable, ABC):
    """A result with its uncertainty, and statistics of its data.

    Methods take m finite states, of shape (m,) for a scalar state and else (m, d). Those that are
    not abstract raise InputError, or give None, unless a subclass supports them.

    Attributes
    ----------
    result : DriftResult
    reference : DriftResult
        The default estimator's fit, which gives the diffusion and the model check.
    is_reference : bool
        Whether `result` is that fit.
    support : object
        The range and density of the states, with the method `is_sparse`.
    checks : tuple of ModelCheck, or Deferred
        One for each coordinate. They take longer than the bands.
    path_count, increment_count : int
    findings : dict of str to dict of str to ndarray
        The tables "individuals" and "jumps", if the default estimator found such components.
    """

    result: DriftResult
    reference: Any
    is_reference: bool
    support: Any
    checks: Deferred[tuple[ModelCheck, ...]] | tuple[ModelCheck, ...]
    path_count: int
    increment_count: int
    findings: dict[str, dict[str, Array]] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def compute_band(self, states: Array, level: float, simultaneous: bool) -> Iterable[Array]:
        """Compute the lower and the upper confidence limit of the drift."""

    @abstractmethod
    def compute_diffusion(self, states: Array) -> Array:
        """Compute s, the coefficient of dW."""

    @abstractmethod
    def compute_diffusion_band(self, states: Array, level: float) -> Array:
        """Compute the lower and the upper pointwise confidence limit of s."""

    @abstractmethod
    def compute_diffusion_matrix(self, states: Array) -> Array:
        """Compute D = s s' / 2."""

    @abstractmethod
    def compute_noise_deviation(self, states: Array) -> Array:
        """Compute the standard deviation of the measurement noise."""

    @abstractmethod
    def simulate_paths(self, starts: Array, times: Array, rng: np.random.Generator) -> Array:
        """Simulate from the states `starts` at time zero to the increasing `times`."""

    @abstractmethod
    def list_processes(self) -> list[Process]:
        """List the simulators of the default estimator's fit, one for each region."""

    @abstractmethod
    def build_grid(self) -> Array:
        """Build the states of the default table."""

    @abstractmethod
    def tabulate(self, states: Array, level: float) -> dict[str, Array]:
        """Compute the columns of a table, apart from `state_columns` and "sparse"."""

    @abstractmethod
    def tabulate_difference(self, baseline: Any, x: Array | None, level: float) -> dict[str, Array]:
        """Tabulate this drift minus that of `baseline`, by default where both have data."""

    @property
    @abstractmethod
    def state_columns(self) -> list[str]:
        """The names of a table's first columns, which hold the states."""

    @property
    @abstractmethod
    def fixed_points(self) -> list[dict[str, Any]]:
        """The zeros of the drift where there are data."""

    @abstractmethod
    def describe(self, coordinate_names: tuple[str, ...]) -> dict[str, Any]:
        """Return the keys of a summary that depend on the kind of state."""

    @abstractmethod
    def list_notes(self) -> list[str]:
        """List the limits of the fit, for its summary."""

    @property
    def component_panels(self) -> list[str]:
        """The names of the panels that show components and covariates."""
        model, components = self.reference.model, self.reference.components or {}
        names = [name for name in ("offset", "mobility", "forcing", "jumps") if name in components]
        return names + ["effects"] * bool(model and model.effects)

    @property
    def markov_check(self) -> dict[str, Any] | None:
        """The key `markov_check` of a summary."""
        return None

    @property
    def gradient_test(self) -> dict[str, Any] | None:
        """The key `gradient_test` of a summary."""
        return None

    def create_quantities(self, level: float) -> DerivedQuantities:
        """Create the calculator of the potential, the stationary density and the time scales."""
        raise InputError("derived quantities need a state of one coordinate and order=1")


def require_simulation_size(times: Array, count: int, substep_count: int) -> None:
    """Raise InputError if `count` paths of `substep_count` steps would take too long."""
    if substep_count > MAX_SUBSTEP_COUNT or substep_count * count > MAX_SIMULATION_SIZE:
        raise InputError(
            f"times up to {times[-1]:g} need {substep_count:,} steps for each of {count:,} "
            f"paths; the limits are {MAX_SUBSTEP_COUNT:,} for each and "
            f"{MAX_SIMULATION_SIZE:,} in all"
        )
