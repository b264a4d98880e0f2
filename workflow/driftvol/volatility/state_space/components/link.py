"""The increasing function from the sum of the factors to log V, which makes the law of V free."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.sine_basis import SineBasis
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import Parameter, Values

# In standard deviations of the sum. Beyond RADIUS a sample has no data, and the slope is one.
RADIUS, NODE_COUNT = 4.5, 145
SINE_COUNT, CORNER_FREQUENCY = 8, 1.0


@cache
def _build_features() -> Array:
    """Build sines with mean zero under the normal law, shape (NODE_COUNT, SINE_COUNT).

    The mean of the log slope would only rescale the factors.
    """
    positions = np.linspace(-RADIUS, RADIUS, NODE_COUNT)
    basis = SineBasis.from_length(2 * RADIUS, SINE_COUNT + 1, CORNER_FREQUENCY)
    sines = basis.evaluate_features(positions)
    means = np.exp(-(positions**2) / 2) @ sines
    return (sines - np.outer(sines[:, 0], means / means[0]))[:, 1:]


@dataclass(frozen=True, eq=False)
class Link(Storable):
    """log V = level + u + scale * deviation(u / scale), for the sum u of factors and regime.

    Attributes
    ----------
    level : ndarray
        log V at u = 0.
    log_slopes : ndarray, shape (nodes, lanes)
        Of log V in u, at evenly spaced values of u / scale from -`radius` to `radius`.
    radius : float
    """

    level: Array
    log_slopes: Array
    radius: float = RADIUS

    PARAMETERS: ClassVar = {"level": Parameter(0.0, 5.0, 1.0)} | {
        f"link_{index}": Parameter(0.0, 0.2, 1.0, shrinkage="roughness")
        for index in range(SINE_COUNT)
    }

    @classmethod
    def from_parameters(cls, values: Values) -> Self:
        """Build the component from the `values` of PARAMETERS."""
        coefficients = np.array([values[f"link_{index}"] for index in range(SINE_COUNT)])
        return cls(values["level"], _build_features() @ coefficients)

    @cached_property
    def positions(self) -> Array:
        """The values of u / scale at the nodes."""
        return np.linspace(-self.radius, self.radius, len(self.log_slopes))

    @cached_property
    def deviations(self) -> Array:
        """The integral of slope - 1 from the middle node, shape (nodes, lanes)."""
        excess = np.expm1(self.log_slopes) * (self.positions[1] - self.positions[0])
        integrals = np.cumsum(excess, axis=0) - excess / 2
        return integrals - integrals[len(integrals) // 2]
