"""Regimes: a level that is added to the factors, and is drawn anew at random times."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import softmax

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import Parameter, Values


@dataclass(frozen=True, eq=False)
class Regimes(Storable):
    """A Markov chain on three levels, or one level if the component is absent.

    Attributes
    ----------
    levels, weights : ndarray, shape (regimes, lanes)
        The stationary law, whose mean is zero.
    redraw_probability : ndarray
    """

    levels: Array
    weights: Array
    redraw_probability: Array

    # The levels and log odds are relative to the middle regime.
    PARAMETERS: ClassVar = {
        "low_regime_level": Parameter(-1.0, 3.0, 1.0),
        "high_regime_level": Parameter(1.0, 3.0, 1.0),
        "low_regime_log_odds": Parameter(0.0, 1.0, 0.7),
        "high_regime_log_odds": Parameter(0.0, 1.0, 0.7),
        "log_redraw_probability": Parameter(-4.5, 1.5, 1.0, -14.0, -1.5),
    }

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component from the `values` of PARAMETERS, or one regime without them."""
        zero = np.zeros_like(values["level"])
        if "log_redraw_probability" not in values:
            return cls(zero[None], 1 + zero[None], zero)
        levels = np.array([values["low_regime_level"], zero, values["high_regime_level"]])
        weights = softmax([values["low_regime_log_odds"], zero, values["high_regime_log_odds"]], 0)
        centred = levels - np.sum(weights * levels, axis=0)
        return cls(centred, weights, np.exp(values["log_redraw_probability"]))

    @property
    def variance(self) -> Array:
        """The stationary variance of the level."""
        return np.sum(self.weights * self.levels**2, axis=0)
