"""A second observation of V in each period, such as its squared high-low range."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import Parameter, Values


@dataclass(frozen=True, eq=False)
class Measurement(Storable):
    """With T = V + return_weight * return^2, its log is log T + bias + scale sqrt(V / T) error.

    The error is Student-t. The squared range of a Brownian motion is near 1.7 V + return^2, and
    only the first term varies. The bias is lower for a market whose range misses the night.
    """

    return_weight: Array
    bias: Array
    scale: Array

    # Below the lower bound of the scale, the filter's quadrature would not resolve the error.
    PARAMETERS: ClassVar = {
        "log_return_weight": Parameter(-0.5, 1.0, 1.0),
        "measurement_bias": Parameter(0.3, 2.0, 1.0),
        "log_measurement_scale": Parameter(-0.5, 1.0, 0.5, -1.6, 2.0),
    }

    @classmethod
    def from_parameters(cls, values: Values) -> Self | None:
        """Build the component from the `values` of PARAMETERS, or None without them."""
        if "measurement_bias" not in values:
            return None
        weight, scale = np.exp([values["log_return_weight"], values["log_measurement_scale"]])
        return cls(weight, values["measurement_bias"], scale)
