"""The matrix of P(cell | node), kept as a sum of Kronecker products while that is cheaper."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftvol.numerics.arrays import Array

# The time per operation of the two small matrix products, relative to that of the large one.
# Chosen during development.
FACTORED_COST_FACTOR = 2


@dataclass(frozen=True, eq=False)
class CellKernel:
    """The sum over terms of kron(first[term], second[term]).

    Both have shape (terms, bins, nodes). A dense matrix is one term whose `second` is 1.
    """

    first: Array
    second: Array

    @staticmethod
    def from_matrix(matrix: Array) -> CellKernel:
        """Wrap a dense `matrix`, shape (cells, nodes)."""
        return CellKernel(matrix[None], np.ones((1, 1, 1)))

    @property
    def cell_count(self) -> int:
        """The number of rows."""
        return self.first.shape[1] * self.second.shape[1]

    @property
    def is_cheaper_than_matrix(self) -> bool:
        """Whether applying the factors takes less time than applying `to_matrix()`."""
        term_count, bin_count, node_count = self.first.shape
        return FACTORED_COST_FACTOR * term_count * (bin_count + node_count) < bin_count * node_count

    def to_matrix(self) -> Array:
        """Form the matrix, shape (cells, nodes)."""
        product = np.tensordot(self.first, self.second, axes=(0, 0))
        return product.transpose(0, 2, 1, 3).reshape(self.cell_count, -1)

    @cached_property
    def single_precision(self) -> CellKernel:
        """The same matrix in float32."""
        return CellKernel(self.first.astype(np.float32), self.second.astype(np.float32))

    def __matmul__(self, columns: Array) -> Array:
        term_count, bin_count, node_count = self.first.shape
        partial = columns.reshape(node_count, self.second.shape[2], -1)
        if self.second.size > 1:
            partial = self.second.reshape(-1, self.second.shape[2]) @ partial
        first = self.first.transpose(1, 2, 0).reshape(bin_count, -1)
        product = first @ partial.reshape(node_count * term_count, -1)
        return product.reshape(self.cell_count, *columns.shape[1:])
