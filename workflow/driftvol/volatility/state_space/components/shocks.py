"""An ordinary return: the root of V, times a mean plus a skewed Student-t shock."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import poch, stdtr

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import Parameter, Values


@dataclass(frozen=True, eq=False)
class Shocks(Storable):
    """A two-piece Student-t law with mean 0 and variance 1.

    Attributes
    ----------
    mean : ndarray
        Of a return over the root of V. In that unit it cannot hide a fall of V to any level.
    skew : ndarray
        The two halves of the density have the scales 1 - skew and 1 + skew.
    tails : ndarray, shape (2, lanes)
        The inverse of the degrees of freedom of each half.
    """

    mean: Array
    skew: Array
    tails: Array

    # The priors are wide beside the estimates for daily returns. Above 3 degrees of freedom, the
    # tail of a shock is lighter than that of a jump. The mean is not optional: leverage adds up the
    # shocks, so a mean that is shrunk to zero would shift the level of V by many times its error.
    PARAMETERS: ClassVar = {
        "mean": Parameter(0.0, 0.2, 0.5),
        "skew": Parameter(0.0, 0.1, 0.2, -0.3, 0.3, "optional"),
        "tail": Parameter(0.0, 0.15, 0.1, 1e-3, 0.31, "optional"),
    }

    # A measurement of V removes most of the error of V from a forecast, so the shock alone must
    # give the tail of losses. A value shared with that of gains is then too light.
    LOWER_TAIL_PARAMETERS: ClassVar = {"lower_tail": Parameter(0.1, 0.1, 0.1, 1e-3, 0.31)}

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component from the `values` of PARAMETERS, and any LOWER_TAIL_PARAMETERS."""
        tails = np.array([values.get("lower_tail", values["tail"]), values["tail"]])
        return cls(values["mean"], values["skew"], tails)

    @cached_property
    def sides(self) -> Array:
        """The root mean square of each half before the law is scaled, shape (2, lanes)."""
        return 1 + np.outer([-1, 1], self.skew)

    @cached_property
    def masses(self) -> Array:
        """The probability of each half, which makes the density continuous, shape (2, lanes)."""
        widths = self.sides / self._unit_peaks
        return widths / widths.sum(axis=0)

    @cached_property
    def constants(self) -> tuple[Array, Array, Array]:
        """The mean and deviation of the unscaled two-piece law, and its density at the mode."""
        magnitudes = 2 * self._unit_peaks * (1 - 2 * self.tails) / (1 - self.tails)
        lower, upper = self.masses * self.sides * magnitudes
        mean, square = upper - lower, np.sum(self.masses * self.sides**2, axis=0)
        return mean, np.sqrt(square - mean**2), 2 / np.sum(self.sides / self._unit_peaks, axis=0)

    def compute_density(self, shocks: Array) -> Array:
        """Compute the density of `shocks`."""
        (_, deviation, peak), (values, tail) = self.constants, self._to_student(shocks)
        return peak * deviation * np.exp(-(1 + 1 / tail) / 2 * np.log1p(tail * values**2))

    def compute_cdf(self, shocks: Array) -> Array:
        """Compute the distribution function of `shocks`."""
        values, tail = self._to_student(shocks)
        outer = 2 * stdtr(1 / tail, -np.abs(values))
        return np.where(values > 0, 1 - self.masses[1] * outer, self.masses[0] * outer)

    def draw_shocks(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` shocks of a model with one lane."""
        halves, (shift, deviation, _) = 1 * (rng.random(count) < self.masses[1]), self.constants
        scales = np.ravel(self.sides * np.sqrt(1 - 2 * self.tails)) * [-1, 1]
        shocks = scales[halves] * np.abs(rng.standard_t(1 / self.tails[halves, 0]))
        return (shocks - shift) / deviation

    @cached_property
    def _unit_peaks(self) -> Array:
        """The density at zero of each half's Student-t law with variance 1."""
        degrees = 1 / self.tails
        return poch(degrees / 2, 0.5) / np.sqrt(np.pi * (degrees - 2))

    def _to_student(self, shocks: Array) -> tuple[Array, Array]:
        """Map `shocks` to Student-t variables. Also return the value of `tails` for each."""
        shift, deviation, _ = self.constants
        values = shocks * deviation + shift
        scales = self.sides * np.sqrt(1 - 2 * self.tails)
        return values / np.where(values > 0, *scales[::-1]), np.where(values > 0, *self.tails[::-1])
