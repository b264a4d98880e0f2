"""The effects of covariates: each shifts the drifts, tilts them, and scales the variances."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftvol.drift.terms.covariates import Covariate
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable

KINDS = "drift", "slope", "diffusion"


@dataclass(frozen=True, eq=False)
class Effects(Storable):
    """The parameters of `covariates`: a block for each of them and each of KINDS.

    During a step they set an array (k, d + 2), as in the filter: for each of k drifts an added
    constant, its slopes along the d arguments, and the change of its log variance.

    Attributes
    ----------
    covariates : tuple of Covariate
    observed_count : int
        k.
    is_linear : ndarray of bool, shape (d,)
        Which arguments are not angles, and so can have a slope.
    """

    covariates: tuple[Covariate, ...]
    observed_count: int
    is_linear: Array

    @property
    def shape(self) -> tuple[int, int]:
        """k and d + 2."""
        return self.observed_count, len(self.is_linear) + 2

    def iter_blocks(self) -> Iterator[tuple[Covariate, str, Array, Array]]:
        """Yield each block's covariate and kind, its design columns, and its flat array entries."""
        entries, first = np.arange(np.prod(self.shape)).reshape(self.shape), 0
        by_kind = entries[:, 0], entries[:, 1:-1][:, self.is_linear].ravel(), entries[:, -1]
        for covariate in self.covariates:
            columns = np.arange(first, first := first + len(covariate.list_factors()[0]))
            for kind, selected in zip(KINDS, by_kind, strict=True):
                if len(selected):
                    yield covariate, kind, columns, selected

    @cached_property
    def block_factors(self) -> list[list[Array]]:
        """For each block, the factors of its alternative priors."""
        return [
            [np.kron(np.eye(len(entries)), factor) for factor in covariate.list_factors()]
            for covariate, _, _, entries in self.iter_blocks()
        ]

    @cached_property
    def indices(self) -> tuple[Array, Array]:
        """For each of the q parameters, its column of the design and its flat array entry."""
        pairs = [
            (column, entry)
            for _, _, columns, entries in self.iter_blocks()
            for entry in entries
            for column in columns
        ]
        columns, entries = np.array(pairs, np.intp).reshape(-1, 2).T
        return columns.copy(), entries.copy()

    def evaluate(self, design: Array, parameters: Array) -> Array:
        """Compute the arrays (m, k, d + 2) for `design` (m, r)."""
        matrix = np.zeros((design.shape[1], np.prod(self.shape)))
        matrix[self.indices] = parameters
        return (design @ matrix).reshape(-1, *self.shape)


def compute_drift_effects(effects: Array, states: Array) -> Array:
    """Compute what `effects` (m, k, d + 2) add to the drifts at `states` (m, d), all standard."""
    return effects[..., 0] + np.matvec(effects[..., 1:-1], states)
