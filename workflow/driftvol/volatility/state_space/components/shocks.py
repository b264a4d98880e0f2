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
    tail : ndarray
        The inverse of the degrees of freedom.
    """

    mean: Array
    skew: Array
    tail: Array

    # The priors are wide beside the estimates for daily returns. Above 3 degrees of freedom, the
    # tail of a shock is lighter than that of a jump. The mean is not optional: leverage adds up the
    # shocks, so a mean that is shrunk to zero would shift the level of V by many times its error.
    PARAMETERS: ClassVar = {
        "mean": Parameter(0.0, 0.2, 0.5),
        "skew": Parameter(0.0, 0.1, 0.2, -0.3, 0.3, "optional"),
        "tail": Parameter(0.0, 0.15, 0.1, 1e-3, 0.31, "optional"),
    }

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component from the `values` of PARAMETERS."""
        return cls(values["mean"], values["skew"], values["tail"])

    @cached_property
    def constants(self) -> tuple[Array, Array, Array]:
        """The mean and deviation of the unscaled two-piece law, and its density at the mode."""
        degrees = 1 / self.tail
        peak = poch(degrees / 2, 0.5) / np.sqrt(np.pi * (degrees - 2))
        mean = 4 * self.skew * peak * (degrees - 2) / (degrees - 1)
        return mean, np.sqrt(1 + 3 * self.skew**2 - mean**2), peak

    def compute_density(self, shocks: Array) -> Array:
        """Compute the density of `shocks`."""
        _, deviation, peak = self.constants
        log_kernel = np.log1p(self.tail * self._to_student(shocks)[0] ** 2)
        return peak * deviation * np.exp(-(1 + 1 / self.tail) / 2 * log_kernel)

    def compute_cdf(self, shocks: Array) -> Array:
        """Compute the distribution function of `shocks`."""
        values, side = self._to_student(shocks)
        return (values > 0) - np.copysign(side, values) * stdtr(1 / self.tail, -np.abs(values))

    def draw_shocks(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` shocks of a model with one lane."""
        skew, tail, (shift, deviation, _) = self.skew.item(), self.tail.item(), self.constants
        sides = np.where(rng.random(count) < (1 + skew) / 2, 1 + skew, skew - 1)
        shocks = sides * np.abs(rng.standard_t(1 / tail, count)) * (1 - 2 * tail) ** 0.5
        return (shocks - shift) / deviation

    def _to_student(self, shocks: Array) -> tuple[Array, Array]:
        """Map `shocks` to Student-t variables. Also return the scale of each one's half."""
        shift, deviation, _ = self.constants
        values = shocks * deviation + shift
        side = 1 + np.where(values > 0, self.skew, -self.skew)
        return values / side / np.sqrt(1 - 2 * self.tail), side
