"""A sine basis that turns standard normal coefficients into a smooth random function."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class SineBasis:
    """Sines whose angular `frequencies` (count,) are the first multiples of the lowest one.

    Above `corner_frequency`, their amplitudes decay as under a third-order roughness penalty.
    """

    frequencies: Array
    corner_frequency: float

    @classmethod
    def from_length(cls, length: float, count: int, corner_frequency: float) -> Self:
        """Take the first `count` sines that vanish at both ends of an interval of `length`."""
        return cls(np.pi * np.arange(1, count + 1) / length, corner_frequency)

    @property
    def count(self) -> int:
        """The number of sines."""
        return len(self.frequencies)

    @property
    def length(self) -> float:
        """The length of the interval: half the period of the first sine."""
        return np.pi / self.frequencies[0]

    @property
    def amplitudes(self) -> Array:
        """The amplitudes, shape (count,)."""
        return self._compute_amplitudes(self.frequencies**2)

    def evaluate_from_centre(self, z: Array) -> Array:
        """Evaluate sines of amplitude 1 at `z` (n,) from the midpoint; zero outside the interval.

        A recurrence saves most of the calls of np.sin.
        """
        phase = np.pi * (np.clip(z / self.length, -0.5, 0.5) + 0.5)
        sines, double_cosine = np.zeros((self.count + 1, len(z))), 2 * np.cos(phase)
        sines[1] = np.sin(phase)
        for k in range(2, self.count + 1):
            sines[k] = double_cosine * sines[k - 1] - sines[k - 2]
        return sines[1:].T

    def evaluate_features(self, z: Array) -> Array:
        """Multiply `evaluate_from_centre` by the amplitudes."""
        return self.evaluate_from_centre(z) * self.amplitudes

    def select_products(self, count: int) -> tuple[Array, Array, Array]:
        """Select products of two sines, up to the frequency of the indices (0, `count` - 1).

        Returns the two indices of each, and its amplitude under an isotropic prior.
        """
        orders, squares = np.arange(1, count + 1), self.frequencies**2
        first, second = np.nonzero(np.add.outer(orders**2, orders**2) <= 1 + count**2)
        return first, second, self._compute_amplitudes(squares[first] + squares[second])

    def _compute_amplitudes(self, squared_frequencies: Array) -> Array:
        return (1 + squared_frequencies / self.corner_frequency**2) ** -1.5
