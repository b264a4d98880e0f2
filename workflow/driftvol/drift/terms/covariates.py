"""Covariates: numbers, labels and the phase of a cycle, each with functions and their priors.

Every function is zero at a covariate's mean, or on average over its labels or its cycle.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.datasets.trajectories import TIME, Trajectories
from driftvol.drift.steps import Steps
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers
from driftvol.storage import Storable

SEASON = "season"  # the name of that covariate
MAX_LABEL_COUNT = 24  # the documented limit
COSINE_COUNT, HARMONIC_COUNT = 8, 4  # both resolve an eighth of the range
SPECTRAL_EXPONENTS = (1.0, 2.5)  # of amplitudes in frequency: a rough prior and a smooth one
GRID_SIZE = 61  # of a table of an effect; a convention


@dataclass(frozen=True, eq=False)
class Covariate(Storable, ABC):
    """A variable on which the drift and the diffusion depend, through r functions."""

    name: str

    @abstractmethod
    def build_design(self, values: Any, dt: Array | float = 0.0) -> Array:
        """Evaluate the functions (m, r) during steps of `dt` that begin with these `values`."""

    @abstractmethod
    def list_factors(self) -> list[Array]:
        """List the factors (r, j) of the alternative priors on the functions' coefficients."""

    @abstractmethod
    def build_grid(self) -> Array:
        """Build the values at which its effects are tabulated."""

    def describe(self) -> dict[str, Any]:
        """Describe it, for a summary."""
        return {}

    @property
    def source(self) -> str:
        """The name of the values that it takes."""
        return self.name


@dataclass(frozen=True, eq=False)
class NumericCovariate(Covariate):
    """A line, and cosines over the range from `low` to `high` that are constant beyond it."""

    low: float
    high: float
    mean: float

    def build_design(self, values: Any, dt: Array | float = 0.0) -> Array:
        numbers = as_numbers(values, f"the values of the covariate {self.name!r}")
        numbers = numbers + dt / 2 * (self.name == TIME)
        fractions = (np.append(numbers, self.mean)[:, None] - self.low) / (self.high - self.low)
        cosines = np.cos(np.pi * fractions.clip(0, 1) * np.arange(1, COSINE_COUNT + 1))
        design = np.hstack([2 * fractions, cosines])
        return design[:-1] - design[-1]

    def list_factors(self) -> list[Array]:
        orders = np.append(1.0, np.arange(1, COSINE_COUNT + 1))
        return [np.eye(len(orders), 1), *(np.diag(orders**-x) for x in SPECTRAL_EXPONENTS)]

    def build_grid(self) -> Array:
        return np.linspace(self.low, self.high, GRID_SIZE)


@dataclass(frozen=True, eq=False)
class LabelCovariate(Covariate):
    """An indicator of each of the sorted `labels`, less its share of the data in `frequencies`."""

    labels: list[str]
    frequencies: Array

    def build_design(self, values: Any, dt: Array | float = 0.0) -> Array:
        indicators = np.asarray(values, str)[:, None] == np.array(self.labels)
        if not (is_known := indicators.any(axis=1)).all():
            raise InputError(
                f"the covariate {self.name!r} has the labels {', '.join(self.labels)}, "
                f"not {str(values[is_known.argmin()])!r}"
            )
        return indicators - self.frequencies

    def list_factors(self) -> list[Array]:
        return [np.eye(len(self.labels))]

    def build_grid(self) -> Array:
        return np.array(self.labels)


@dataclass(frozen=True, eq=False)
class Season(Covariate):
    """Harmonics of a cycle in time, of this `period`."""

    period: float

    def describe(self) -> dict[str, Any]:
        return {"period": self.period}

    @property
    def source(self) -> str:
        return TIME

    def build_design(self, values: Any, dt: Array | float = 0.0) -> Array:
        frequencies = np.repeat(np.arange(1, HARMONIC_COUNT + 1), 2) / self.period
        shifts = np.tile([0, np.pi / 2], HARMONIC_COUNT)
        phases = 2 * np.pi * np.outer(as_numbers(values, TIME) + dt / 2, frequencies) - shifts
        return np.cos(phases) * np.sinc(np.outer(dt, frequencies))  # the mean over each step

    def list_factors(self) -> list[Array]:
        orders = np.repeat(np.arange(1.0, HARMONIC_COUNT + 1), 2)
        return [np.eye(len(orders), 2), *(np.diag(orders**-x) for x in SPECTRAL_EXPONENTS)]

    def build_grid(self) -> Array:
        return np.linspace(0, self.period, GRID_SIZE)


def read_covariate(dataset: Trajectories, name: str) -> Array:
    """Return the values (n,) of the covariate `name` in `dataset`."""
    if name in dataset.covariates:
        return dataset.covariates[name]
    if name != TIME:
        raise InputError(f"the paths have no covariate {name!r}")
    return dataset.compute_times()


def build_design(
    covariates: Iterable[Covariate], dataset: Trajectories, rows: Array, dt: Array
) -> Array:
    """Build the design (m, r) of steps of `dt` (m,) from these `rows` of `dataset`."""
    return np.hstack(
        [item.build_design(read_covariate(dataset, item.source)[rows], dt) for item in covariates]
    )


def create_covariates(
    dataset: Trajectories, steps: Steps, names: Collection[str] | None, period: float | None
) -> tuple[Covariate, ...]:
    """Create the covariates with these `names`, and a season if it has a `period`."""
    listed = dict.fromkeys([names] if isinstance(names, str) else names or ())
    covariates = [
        _create_covariate(name, read_covariate(dataset, name)[steps.rows]) for name in listed
    ]
    if period is not None:
        if SEASON in listed:
            raise InputError(f"a covariate cannot be called {SEASON!r} if season is given")
        if period <= 2 * steps.median_step:
            raise InputError(
                f"season is {period:g}, and must exceed two time steps of {steps.median_step:g}: "
                "give it in the unit of time of the fit"
            )
        covariates.append(Season(SEASON, float(period)))
    return tuple(covariates)


def _create_covariate(name: str, values: Array) -> Covariate:
    """Create the covariate whose `values` (m,) are those at the starts of the steps."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        raise InputError(f"the covariate {name!r} is always {distinct[0]}, so it has no effect")
    if values.dtype.kind == "f":
        return NumericCovariate(name, float(distinct[0]), float(distinct[-1]), float(values.mean()))
    if len(distinct) > MAX_LABEL_COUNT:
        raise InputError(
            f"the covariate {name!r} has {len(distinct):,} labels, and the limit is "
            f"{MAX_LABEL_COUNT}"
        )
    return LabelCovariate(name, distinct.tolist(), counts / len(values))
