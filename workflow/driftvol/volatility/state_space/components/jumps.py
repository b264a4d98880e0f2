"""Jumps: rare large returns, each of which either leaves V alone or raises it by its size."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, stdtr

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import JUMP_MODE, Parameter, Transition, Values


@dataclass(frozen=True, eq=False)
class JumpLaw(Storable):
    """A jump replaces the shock z by a Student-t variable with 3 degrees of freedom.

    Its size is log(1 + z^2). The constants were chosen on daily returns.

    Attributes
    ----------
    probability : ndarray
        In one period.
    persistent_fraction : ndarray
        Of the large jumps that move V.
    contamination_probability : ndarray
        Of a Cauchy variable with the scale `deviation`, so that splits of any size move no other
        parameter. It counts as a jump in the filter, and is no part of forecasts of risk.
    deviation : float
        Of z in a jump.
    min_size : float
        The probability that a jump counts as large rises from 0 at this size to 1 at one more.
    response, variance : tuple of float
        What a persistent jump adds to each factor: a mean per unit of size, and a variance.
    exit_probability : float
        With which the filter merges the aftermath of a jump into the regimes, in each period.
    min_weight : float
        Below this probability, the filter drops that aftermath.
    """

    probability: Array
    persistent_fraction: Array
    contamination_probability: Array
    deviation: float = 6.0
    min_size: float = 1.8
    response: tuple[float, ...] = (0.38, 0.2, 0.03)
    variance: tuple[float, ...] = (0.3, 0.15, 0.02)
    exit_probability: float = 0.15
    min_weight: float = 3e-4

    PARAMETERS: ClassVar = {
        "log_jump_probability": Parameter(-6.5, 1.2, 1.5, -14.0, -2.5),
        "log_contamination_probability": Parameter(-10.5, 2.0, 3.0, -16.0, -2.5),
        "logit_persistent_jumps": Parameter(0.0, 1.0, 1.5),
    }

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component from the `values` of PARAMETERS."""
        return cls(
            np.exp(values["log_jump_probability"]),
            expit(values["logit_persistent_jumps"]),
            np.exp(values["log_contamination_probability"]),
        )

    @cached_property
    def large_moments(self) -> tuple[float, float]:
        """The fraction of the jumps that are large, and their mean size."""
        # With z = deviation * tan(angle), the density of the angle is proportional to cos^2.
        angles = np.linspace(0, np.pi / 2, 200, endpoint=False) + np.pi / 800
        sizes = np.log1p((self.deviation * np.tan(angles)) ** 2)
        weights = 2 * np.cos(angles) ** 2 * np.clip(sizes - self.min_size, 0, 1)
        return float(weights.mean()), float(np.average(sizes, weights=weights))

    @property
    def peaks(self) -> tuple[Array, Array]:
        """The densities at zero of jumps and of contamination, times their probabilities."""
        scale = np.pi * self.deviation
        return 2 * self.probability / scale, self.contamination_probability / scale

    def compute_kernel(self, shocks: Array) -> Array:
        """Compute the Cauchy kernel of `shocks`, whose square is the kernel of a jump."""
        return 1 / (1 + (shocks / self.deviation) ** 2)

    def compute_cdf(self, shocks: Array) -> Array:
        """Compute the distribution function of z in a jump."""
        return stdtr(3, shocks * 3**0.5 / self.deviation)

    def draw_shocks(self, count: int, rng: np.random.Generator) -> Array:
        """Draw z for `count` jumps."""
        return rng.standard_t(3, count) * self.deviation / 3**0.5

    def draw_effects(self, shocks: Array, rng: np.random.Generator) -> Array:
        """Draw what the jumps with these `shocks` (m,) add to the factors, shape (factors, m)."""
        sizes = np.log1p(shocks**2)
        probabilities = self.persistent_fraction * np.clip(sizes - self.min_size, 0, 1)
        effects = rng.normal(np.outer(self.response, sizes), np.sqrt(self.variance)[:, None])
        return effects * (rng.random(len(sizes)) < probabilities)

    def iter_transitions(self, mode_count: int) -> Iterator[Transition]:
        """Yield the persistent jump from each mode."""
        effect = {"response": self.response, "variance": self.variance}
        for source in range(mode_count):
            yield Transition(source, JUMP_MODE, (0.0, self.persistent_fraction), **effect)
