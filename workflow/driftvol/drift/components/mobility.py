"""Mobility: each individual has its own s^2, which is the curve times a log-normal factor.

In equilibrium, mobile individuals lie further out. So the mean of the log factor is a multiple of
the first position's *remoteness*: the log of 1 plus its squared z-score, less the mean of that.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftvol.drift.components.extension import SCREENING_Z_SCORE, Extension, Innovations
from driftvol.numerics.arrays import Array

# The prior means and deviations of the log variance of the log factor, with which s differs by a
# factor of 1.1 to 4 between individuals; and of that multiple, which is about 1 in equilibrium.
PRIOR = np.array([[-0.7, 0.2], [1.3, 0.5]])


@dataclass(frozen=True, eq=False)
class Mobility(Extension):
    """The parameters are those of PRIOR.

    Attributes
    ----------
    centres, precisions : ndarray, shape (k,)
        Of the first positions, in standard units.
    remoteness_moments : ndarray, shape (2,)
        The mean that is subtracted, and the variance.
    """

    name = "mobility"
    centres: Array
    precisions: Array
    remoteness_moments: Array

    @classmethod
    def propose(cls, innovations: Innovations) -> tuple[Self, bool]:
        """Test whether the squared innovations of one path are correlated."""
        steps, squares = innovations.steps, np.sum(innovations.clipped**2, axis=1)
        squares = (squares - squares.mean()) / max(squares.std(), np.finfo(float).tiny)
        counts, sums = (np.bincount(steps.path, terms) for terms in (None, squares))
        error = np.sqrt(2.0 * counts @ (counts - 1))
        is_promising = sums @ sums - len(squares) > SCREENING_Z_SCORE * error > 0
        variances, units = innovations.first_variances, innovations.units
        precisions = 1 / np.where(variances, variances, np.inf)
        mobility = cls(PRIOR[0], PRIOR, units, innovations.first_means, precisions, np.zeros(2))
        values = mobility.compute_remoteness(units.convert_positions(steps.start[~steps.follows]))
        mobility.remoteness_moments[:] = values.mean(), values.var()
        return mobility, bool(is_promising)

    @property
    def variance(self) -> float:
        """The variance of the log factor, given the first position."""
        return float(np.exp(self.parameters[0]))

    @property
    def total_variance(self) -> float:
        """The variance of the log factor."""
        return float(self.variance + self.parameters[1] ** 2 * self.remoteness_moments[1])

    def compute_remoteness(self, positions: Array) -> Array:
        """Compute that (m,) of `positions` (m, k), which are in standard units."""
        squares = np.mean((positions - self.centres) ** 2 * self.precisions, axis=1)
        return np.log1p(squares) - self.remoteness_moments[0]

    def describe(self) -> dict[str, Any]:
        interval = self.estimate_interval(lambda own: np.log([np.sqrt(own.total_variance) / 2]))
        return {"log_deviation": interval}
