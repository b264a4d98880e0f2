"""Integrating out each path's own log variance, for the component `Mobility`.

Each gets a normal posterior, by variational inference. Expectations under it are means over two
runs of the filter, a standard deviation above and below its mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.drift.components.mobility import Mobility
from driftvol.drift.likelihoods.base import Quadratic
from driftvol.numerics.arrays import Array

FIRST_PASS_COUNT = 3  # in the first evaluation. Each later one continues with one pass
MIN_FACTOR = 0.1  # by which one pass multiplies a variance


@dataclass(frozen=True, eq=False)
class PathScores:
    """For each of j paths, derivatives of its log likelihood at one value of its log variance.

    Attributes
    ----------
    paths : ndarray of int, shape (m,)
        Of the steps, sorted and counted from zero.
    log_scales, gradients, information : ndarray, shape (j,)
    cross_information : ndarray, shape (j, p)
        With the parameters of the model.
    """

    paths: Array
    log_scales: Array
    gradients: Array
    information: Array
    cross_information: Array

    @classmethod
    def allocate(cls, paths: Array, log_scales: Array, size: int) -> Self:
        """Create zeros for `size` parameters."""
        count = len(log_scales)
        return cls(paths, log_scales, np.zeros(count), np.zeros(count), np.zeros((count, size)))

    def add_steps(self, batch: slice, design: Array, responses: Array, direction: Array) -> None:
        """Add the equations of the steps in `batch`. `direction` (p,) raises log s^2 by 1."""
        column, firsts = design @ direction, np.flatnonzero(np.diff(self.paths[batch], prepend=-1))
        paths = self.paths[batch][firsts]
        self.gradients[paths] += np.add.reduceat(np.sum(column * responses, axis=0), firsts)
        self.information[paths] += np.add.reduceat(np.sum(column**2, axis=0), firsts)
        self.cross_information[paths] += np.add.reduceat(
            np.einsum("rm,rmp->mp", column, design), firsts
        )


@dataclass(frozen=True, eq=False)
class PathPosterior:
    """The `means` and the standard `deviations` (j,) of the paths' log variances."""

    means: Array
    deviations: Array

    @classmethod
    def from_counts(cls, counts: Array, mobility: Mobility) -> Self:
        """Start at zero, for paths with these `counts` of observed values."""
        return cls(np.zeros(len(counts)), (counts / 2 + 1 / mobility.variance) ** -0.5)

    def list_log_scales(self) -> list[Array]:
        """List the two points of the quadrature. Signs alternate, so each run is typical."""
        offsets = self.deviations * (-1.0) ** np.arange(len(self.means))
        return [self.means + offsets, self.means - offsets]

    def update(
        self, scores: list[PathScores], mobility: Mobility, remoteness: Array, block: slice
    ) -> tuple[PathPosterior, float, Quadratic]:
        """Take a scoring step, from the `scores` at `list_log_scales`.

        Returns
        -------
        posterior : PathPosterior
        gain, quadratic : float and Quadratic
            What integration adds to the mean log likelihood of the runs, and to its derivatives.
        """
        (first, second), prior_variance = scores, mobility.variance
        gradients, information, cross = (
            (getattr(first, name) + getattr(second, name)) / 2
            for name in ("gradients", "information", "cross_information")
        )
        curvatures = (second.gradients - first.gradients) / (first.log_scales - second.log_scales)
        errors = self.means - mobility.parameters[1] * remoteness
        # Halfway to the optimum, in logs: a full step can oscillate.
        variances = self.deviations / np.sqrt(curvatures.clip(0) + 1 / prior_variance)
        weights = 1 / (information + 1 / prior_variance)
        changes = weights * (gradients - errors / prior_variance)
        squares = ((errors + changes) ** 2 + variances) / prior_variance
        # The lower bound of the log marginal likelihood, and what a small step adds to it.
        ratios = self.deviations**2 / prior_variance
        gain = np.sum(1 + np.log(ratios) - ratios - errors**2 / prior_variance) / 2
        gain += np.sum((changes**2 / weights).clip(max=1)) / 2
        spread, slope = block.start, block.start + 1
        quadratic = Quadratic(-changes @ cross, np.zeros((cross.shape[1],) * 2))
        quadratic.gradient[block] += (
            np.sum(squares - 1) / 2,
            (errors + changes) @ remoteness / prior_variance,
        )
        cross[:, slope] = -remoteness / prior_variance
        quadratic.information[:] = -(cross.T * weights) @ cross
        quadratic.information[slope, slope] += remoteness @ remoteness / prior_variance
        quadratic.information[spread, spread] += np.sum((1 - weights / prior_variance) ** 2) / 2
        # An innovation's variance is linear in s^2, not in its log.
        means = self.means + np.log(np.maximum(1 + changes, MIN_FACTOR))
        return PathPosterior(means, np.sqrt(variances)), gain, quadratic
