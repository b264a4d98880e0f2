"""Candidate bandwidths, and the criterion by which one is selected."""

from dataclasses import dataclass

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable

NORMAL_INTERQUARTILE_RANGE = 1.349  # of N(0, 1)
BANDWIDTH_MULTIPLIERS = np.geomspace(0.1, 6, 16)  # chosen during development


@dataclass(frozen=True, eq=False)
class Selection(Storable):
    """A `criterion` (k,) at increasing `candidates` (k,). Its minimiser is selected."""

    candidates: Array
    criterion: Array

    @property
    def best(self) -> float:
        """The selected bandwidth."""
        return float(self.candidates[np.argmin(self.criterion)])

    @property
    def at_edge(self) -> bool:
        """Whether the selected bandwidth is the smallest or largest of several candidates."""
        return len(self.candidates) > 1 and self.best in self.candidates[[0, -1]]


def compute_default_bandwidths(data: Increments) -> Array:
    """Compute 16 multiples of the normal reference rule, with a robust scale of `data.start`."""
    lower, upper = data.quantile([0.25, 0.75])
    scale = (upper - lower) / NORMAL_INTERQUARTILE_RANGE or data.start.std()
    return scale * len(data) ** -0.2 * BANDWIDTH_MULTIPLIERS
