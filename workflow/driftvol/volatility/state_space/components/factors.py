"""A fast, a middle and a slow autoregressive factor, whose sum drives log V."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import Parameter, Values

FACTOR_NAMES = ("fast", "middle", "slow")
SLOW_HALF_LIFE_RATIO = 16.0  # to the middle factor's; few samples are long enough to estimate it


@dataclass(frozen=True, eq=False)
class Factors(Storable):
    """Arrays have shape (FACTOR_COUNT, lanes).

    Attributes
    ----------
    deviations : ndarray
        The stationary standard deviations, without jumps.
    half_lives : ndarray
        In periods.
    leverages : ndarray
        The correlation of each factor's innovation with the last return's bounded shock.
    """

    deviations: Array
    half_lives: Array
    leverages: Array

    # The priors are centred on estimates for daily returns. No deviation can reach zero, so a short
    # sample without evidence of persistence gets forecasts that still react to its returns.
    PARAMETERS: ClassVar = {
        "log_middle_deviation": Parameter(-0.6, 1.0, 0.7, -6.0, 2.0),
        "log_fast_deviation_ratio": Parameter(-0.8, 1.0, 1.0, -5.0, 3.0),
        "log_slow_deviation_ratio": Parameter(-1.1, 1.0, 1.0, -5.0, 3.0),
        "log_fast_half_life": Parameter(0.5, 0.5, 0.7, -0.7, 4.0),
        "log_middle_half_life": Parameter(3.0, 1.0, 0.7, 0.7, 11.0),
        "leverage": Parameter(0.0, 0.7, 0.5, -2.0, 2.0, "optional"),
        "fast_leverage_ratio": Parameter(1.0, 0.5, 0.5, -1.0, 2.5),
        "slow_leverage_ratio": Parameter(0.5, 0.5, 0.5, -1.0, 2.5),
    }

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component from the `values` of PARAMETERS."""
        fast, middle = np.exp([values["log_fast_half_life"], values["log_middle_half_life"]])
        zero = np.zeros_like(fast)
        logs = values["log_fast_deviation_ratio"], zero, values["log_slow_deviation_ratio"]
        ratios = values["fast_leverage_ratio"], 1 + zero, values["slow_leverage_ratio"]
        return cls(
            np.exp(values["log_middle_deviation"] + np.array(logs)),
            np.array([fast, middle, SLOW_HALF_LIFE_RATIO * middle]),
            np.tanh(values["leverage"] * np.array(ratios)),
        )

    @property
    def decays(self) -> Array:
        """The autocorrelations at lag 1."""
        return 0.5 ** (1 / self.half_lives)

    @property
    def within_period_variance(self) -> Array:
        """The variance of u about its mean over a period, for factors in continuous time."""
        rates = np.log(2) / self.half_lives
        kept_fractions = 2 * (rates + np.expm1(-rates)) / rates**2
        return np.sum(self.deviations**2 * (1 / kept_fractions - 1), axis=0)

    @property
    def loadings(self) -> Array:
        """The response of each factor to a bounded shock of one standard deviation."""
        return self.leverages * self.deviations * np.sqrt(1 - self.decays**2)

    @property
    def noise_variances(self) -> Array:
        """The variances of the innovations, given the shock."""
        return (1 - self.leverages**2) * self.deviations**2 * (1 - self.decays**2)
