"""Pooling the steps that begin at nearly the same state, for a model without hidden states.

A step's law then depends only on its start and duration. So each cell's steps enter the likelihood
through their count, mean and covariance, and an iteration's time does not depend on their number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.drift.steps import Steps
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.numerics.compilation import compile_kernel

# By dimension. Pooling smooths the drift over a cell, and so far less than the splines do.
CELLS_PER_KNOT = {1: 4, 2: 2, 3: 2}
DURATION_CLASS_RATIO, MAX_DURATION_CLASS_COUNT = 1.25, 64  # chosen during development
MIN_VARIANCE = 1e-20  # of a cell's starts or durations, in standard units; less is rounding error


@dataclass(frozen=True, eq=False)
class PooledSteps:
    """The mean `steps` of m cells, their `counts` (m,), and their `covariances` (m, d, d).

    The latter are of the changes, less what their starts and durations explain within the cell.
    """

    steps: Steps
    counts: Array
    covariances: Array

    @classmethod
    def from_steps(cls, steps: Steps, basis: TensorBasis, is_separate: Array | bool) -> Self:
        """Pool `steps`, apart from those that `is_separate` marks and those of sparse cells."""
        d, labels = steps.dimension, _label_cells(steps, basis)
        counts = np.bincount(labels := np.where(is_separate, 0, labels + 1))
        is_pooled = (counts >= d + 3) & (np.arange(len(counts)) > 0)  # so that a residual remains
        indices = np.where(is_pooled, np.cumsum(is_pooled) - 1, -1)[labels]
        counts, references = counts[is_pooled], np.full((np.sum(is_pooled), 2 * d + 1), np.nan)
        means, moments = np.zeros(references.shape), np.zeros((*references.shape, 2 * d + 1))
        for rows in iter_chunks(len(steps)):
            values = np.column_stack(
                [basis.wrap_states(steps.start[rows]), steps.dt[rows], steps.change[rows]]
            )
            _add_moments(indices[rows], values, references, means, moments)
        means /= counts[:, None]
        moments = moments / counts[:, None, None] - means[:, :, None] * means[:, None]
        freedom = counts - 1
        for index in range(d + 1):  # regress on each coordinate of the start, and on the duration
            column, is_varying = moments[:, index], moments[:, index, index] > MIN_VARIANCE
            slopes = column / np.where(is_varying, column[:, index], np.inf)[:, None]
            moments, freedom = moments - column[:, :, None] * slopes[:, None], freedom - is_varying
        covariances = moments[:, -d:, -d:] * ((counts - 1) / freedom)[:, None, None]
        single, means = np.flatnonzero(indices < 0), means + references
        start = np.vstack([means[:, :d], steps.start[single]])
        end = np.vstack([means[:, :d] + means[:, -d:], steps.end[single]])
        dt = np.append(means[:, d], steps.dt[single])
        return cls(
            Steps(start, end, dt, np.arange(len(dt)), np.zeros(len(dt), dtype=bool)),
            np.append(counts, np.ones(len(single))),
            np.concatenate([covariances, np.zeros((len(single), d, d))]),
        )


def _label_cells(steps: Steps, basis: TensorBasis) -> Array:
    """Number the cell of each step's start and duration."""
    refinement, labels = CELLS_PER_KNOT[steps.dimension], np.empty(len(steps), np.intp)
    count, shortest, longest = refinement * (basis.shape[0] - 3), steps.dt.min(), steps.dt.max()
    width = max(np.log(DURATION_CLASS_RATIO), np.log(longest / shortest) / MAX_DURATION_CLASS_COUNT)
    for rows in iter_chunks(len(steps)):
        labels[rows] = np.log(steps.dt[rows] / shortest) / width if longest > shortest else 0
        for axis, states in zip(basis.axes, steps.start[rows].T, strict=True):
            labels[rows] = count * labels[rows] + refinement * axis.locate(states)
    return labels


@compile_kernel
def _add_moments(
    indices: Array, values: Array, references: Array, sums: Array, products: Array
) -> None:
    """Add each row of `values`, less the first one of its cell, to that cell's sums."""
    for row in range(len(indices)):
        cell = indices[row]
        for i in range(values.shape[1] if cell >= 0 else 0):
            if np.isnan(references[cell, i]):
                references[cell, i] = values[row, i]
            values[row, i] -= references[cell, i]
            sums[cell, i] += values[row, i]
            for j in range(i + 1):
                products[cell, i, j] += values[row, i] * values[row, j]
                products[cell, j, i] = products[cell, i, j]
