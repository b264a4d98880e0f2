"""Further observations of V in each period: its squared high-low range and realised variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.measurements import MEASUREMENT_NAMES
from driftvol.volatility.state_space.components.base import Parameter, Values

# Below the lower bound of the scale, the filter's quadrature would not resolve the error.
_PARAMETERS = {
    "log_return_weight": Parameter(-1.0, 1.0, 1.0),
    "bias": Parameter(0.0, 2.0, 1.0),
    "log_scale": Parameter(-0.5, 1.0, 0.5, -1.6, 2.0),
    "asymmetry": Parameter(0.0, 0.3, 0.3),
}


@dataclass(frozen=True, eq=False)
class Measurement(Storable):
    """With T = V + return_weight * return^2, its log is as below, with a Student-t error.

        bias + log T + asymmetry return / sqrt(T) + scale sqrt(V / T) error

    The squared range of a Brownian motion is near 1.7 V + return^2, and only the first term varies.
    The asymmetry is negative where prices move more on the way down. Arrays have shape
    (len(MEASUREMENT_NAMES), lanes).
    """

    return_weight: Array
    bias: Array
    scale: Array
    asymmetry: Array

    @staticmethod
    def list_parameters(name: str) -> dict[str, Parameter]:
        """List the parameters of the measurement `name`, one of MEASUREMENT_NAMES."""
        return {f"{name}_{key}": parameter for key, parameter in _PARAMETERS.items()}

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component. A measurement that is not in `values` gets its prior means."""
        zero = np.zeros_like(values["level"])
        log_weight, bias, log_scale, asymmetry = (
            np.array([zero + values.get(f"{name}_{key}", prior.mean) for name in MEASUREMENT_NAMES])
            for key, prior in _PARAMETERS.items()
        )
        return cls(np.exp(log_weight), bias, np.exp(log_scale), asymmetry)
