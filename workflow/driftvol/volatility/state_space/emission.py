"""The law of a standardised return given V: a skewed Student-t shock, a jump, or a bad price."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, poch, stdtr

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space import parameters as index

# Bad prices follow a Cauchy law, so that one of any size moves no parameter. Chosen during
# development: about one in the largest daily samples, at the scale of the smallest splits.
CONTAMINATION_PROBABILITY, CONTAMINATION_SCALE = 5e-5, 30.0
_DIFFERENCE_STEP = 1e-6


def _compute_shock_constants(skew: float, tail: float) -> Array:
    """The mean and deviation of the two-piece law, and the log of its unit-variance t's peak."""
    degrees = 1 / tail
    peak = poch(degrees / 2, 0.5) / math.sqrt(math.pi * (degrees - 2))
    mean = 4 * skew * peak * (degrees - 2) / (degrees - 1)
    return np.array([mean, math.sqrt(1 + 3 * skew**2 - mean**2), math.log(peak)])


@dataclass(frozen=True)
class EmissionLaw(Storable):
    """Methods take returns and values of V that broadcast.

    Attributes
    ----------
    mean : float
    skew : float
        The two halves of the shock's density have the scales 1 - skew and 1 + skew.
    tail : float
        The inverse of the shock's degrees of freedom.
    jump_probability : float
        In one period.
    jump_variance : float
        What a jump adds to the variance of a return, which is then normal.
    rounding_variance : float
        What rounded prices add to V.
    contamination_probability, contamination_scale : float
        Of bad prices.
    """

    mean: float
    skew: float
    tail: float
    jump_probability: float
    jump_variance: float
    rounding_variance: float
    contamination_probability: float = CONTAMINATION_PROBABILITY
    contamination_scale: float = CONTAMINATION_SCALE

    @classmethod
    def from_parameters(cls, parameters: Array, rounding_variance: float = 0.0) -> Self:
        """Take the law from a parameter vector, shape (PARAMETER_COUNT,)."""
        mean, skew, tail = parameters[[index.MEAN, index.SKEW, index.TAIL]]
        probability = math.exp(parameters[index.LOG_JUMP_PROBABILITY])
        variance = math.exp(2 * parameters[index.LOG_JUMP_SCALE])
        return cls(mean, skew, tail, probability, variance, rounding_variance)

    def compute_densities(self, returns: Array, variance: Array) -> tuple[Array, Array]:
        """The density of `returns`, as the part without a jump or bad price and the part with."""
        ordinary, jump, contamination, _ = self._evaluate(returns, variance)
        return ordinary, jump + contamination

    def compute_cdf(self, returns: Array, variance: Array) -> Array:
        """The distribution function, without the contamination."""
        mean, skew, tail = self.mean, self.skew, self.tail
        shift, deviation, _ = _compute_shock_constants(skew, tail)
        variance = variance + self.rounding_variance
        shock = (returns - mean) / np.sqrt(variance) * deviation + shift
        side = 1 + skew * np.sign(shock)
        half = stdtr(1 / tail, shock / side / math.sqrt(1 - 2 * tail)) - 0.5
        jump = ndtr((returns - mean) / np.sqrt(variance + self.jump_variance))
        ordinary = (1 - skew) / 2 + side * half
        return ordinary + self.jump_probability * (jump - ordinary)

    def compute_variance(self, variance: Array) -> Array:
        """The variance of a return, with jumps and without the contamination."""
        return variance + self.rounding_variance + self.jump_probability * self.jump_variance

    def draw_returns(self, variance: Array, rng: np.random.Generator) -> Array:
        """Draw a return for each of `variance`, shape (n,), without the contamination."""
        mean, skew, tail = self.mean, self.skew, self.tail
        shift, deviation, _ = _compute_shock_constants(skew, tail)
        count, variance = len(variance), variance + self.rounding_variance
        sides = np.where(rng.random(count) < (1 + skew) / 2, 1 + skew, skew - 1)
        shocks = sides * np.abs(rng.standard_t(1 / tail, count)) * math.sqrt(1 - 2 * tail)
        returns = (shocks - shift) / deviation * np.sqrt(variance)
        is_jump = rng.random(count) < self.jump_probability
        returns[is_jump] = rng.normal(0, np.sqrt(variance[is_jump] + self.jump_variance))
        return mean + returns

    def differentiate_log_density(self, returns: Array, variance: Array) -> tuple[Array, Array]:
        """The density, and the derivatives of its log in a further axis of SHORT_LANE_COUNT.

        Lane FAST_VARIANCE holds the derivative by log V.
        """
        skew, tail = self.skew, self.tail
        constants = _compute_shock_constants(skew, tail)
        by_skew = (
            _compute_shock_constants(skew + _DIFFERENCE_STEP, tail) - constants
        ) / _DIFFERENCE_STEP
        by_tail = (
            _compute_shock_constants(skew, tail + _DIFFERENCE_STEP) - constants
        ) / _DIFFERENCE_STEP
        deviation = constants[1]
        ordinary, jump, contamination, (scaled, side, shock, log_kernel) = self._evaluate(
            returns, variance
        )
        density = ordinary + jump + contamination
        ordinary /= density
        jump /= density
        total = variance + self.rounding_variance
        jump_total = total + self.jump_variance
        centred = returns - self.mean
        # Minus the derivative of the log density by the shock, before it is divided by `side`.
        slope = (1 + tail) * shock / ((1 - 2 * tail + tail * shock**2) * side)
        jump_slope = jump * (centred**2 / jump_total - 1) / jump_total

        def differentiate_constants(change: Array) -> Array:
            return change[2] + change[1] / deviation - slope * (scaled * change[1] + change[0])

        terms = np.zeros((*density.shape, index.SHORT_LANE_COUNT), np.float32)
        terms[..., index.MEAN] = (
            ordinary * slope * (deviation / np.sqrt(total)) + jump * centred / jump_total
        )
        terms[..., index.SKEW] = ordinary * (
            differentiate_constants(by_skew) + slope * np.abs(shock)
        )
        terms[..., index.TAIL] = ordinary * (
            differentiate_constants(by_tail)
            + log_kernel / (2 * tail**2)
            - slope * side * shock / (2 * tail * (1 - 2 * tail))
        )
        odds = self.jump_probability / (1 - self.jump_probability)
        terms[..., index.LOG_JUMP_PROBABILITY] = jump - odds * ordinary
        terms[..., index.LOG_JUMP_SCALE] = jump_slope * self.jump_variance
        terms[..., index.FAST_VARIANCE] = (
            ordinary * (slope * scaled * deviation - 1) / total + jump_slope
        ) * (variance / 2)
        return density, terms

    def _evaluate(
        self, returns: Array, variance: Array
    ) -> tuple[Array, Array, Array, tuple[Array, ...]]:
        mean, skew, tail = self.mean, self.skew, self.tail
        shift, deviation, log_peak = _compute_shock_constants(skew, tail)
        total = variance + self.rounding_variance
        scaled = (returns - mean) / np.sqrt(total)
        shock = scaled * deviation + shift
        side = 1 + skew * np.sign(shock)
        shock /= side
        log_kernel = np.log1p(tail / (1 - 2 * tail) * shock**2)
        ordinary = np.exp(log_peak - (1 + tail) / (2 * tail) * log_kernel)
        ordinary *= (1 - self.jump_probability) * deviation / np.sqrt(total)
        total = total + self.jump_variance
        jump = np.exp((returns - mean) ** 2 / (-2 * total))
        jump *= self.jump_probability / np.sqrt(2 * np.pi * total)
        scale = self.contamination_scale
        contamination = self.contamination_probability * scale / (np.pi * (scale**2 + returns**2))
        return ordinary, jump, contamination, (scaled, side, shock, log_kernel)
