"""The variance and bias of the Nadaraya-Watson estimator, from binned residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from driftvol.datasets.increments import Increments
from driftvol.drift.kernel.lattice import Lattice
from driftvol.drift.results.curve import GaussianProcessResult
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.numerics.bands import with_variance
from driftvol.storage import Storable

NODES_PER_BANDWIDTH = 6  # chosen during development
# The kernel weights of two nodes 10 bandwidths apart have a product below exp(-25).
GRAM_BLOCK_SIZE = 10 * NODES_PER_BANDWIDTH


@dataclass(frozen=True, eq=False)
class KernelUncertainty(Storable):
    """Residual statistics at k lattice nodes. Their size does not depend on the path count.

    Attributes
    ----------
    nodes, time : ndarray, shape (k,)
        The occupied nodes, and the sum of dt at each.
    mean_rate, variance_rate : ndarray, shape (k,)
        Smooth estimates of the mean and variance of dX, per unit of time.
    gram_blocks : ndarray, shape (k, 2 * GRAM_BLOCK_SIZE)
        R'R, for residuals R summed by cluster and node. Each block of rows has its diagonal block
        and twice the block to the right; the blocks beyond are negligible.
    reference : GaussianProcessResult
        The drift without the biases of kernel smoothing, the time step and measurement noise.
    """

    nodes: Array
    time: Array
    mean_rate: Array
    variance_rate: Array
    gram_blocks: Array
    reference: GaussianProcessResult

    @classmethod
    def from_increments(
        cls,
        data: Increments,
        bandwidth: float,
        regression: GaussianProcessResult,
        reference: GaussianProcessResult,
    ) -> Self:
        """Bin the residuals of `data` from `regression`, a smooth fit of dX / dt on the start."""
        lattice = Lattice(data.sorted_starts, bandwidth / NODES_PER_BANDWIDTH, margin=0)
        time, residuals = np.zeros(lattice.size), []
        for chunk, bounds in data.iter_chunks(data.cluster_bounds):
            node = np.rint(lattice.locate(chunk.start)).astype(np.intp)
            time += np.bincount(node, chunk.dt, lattice.size)
            residual = chunk.change - regression(chunk.start) * chunk.dt
            residuals.append(csr_array((residual, node, bounds), (len(bounds) - 1, lattice.size)))
            residuals[-1].sum_duplicates()
        occupied = np.flatnonzero(time)
        nodes = lattice.compute_positions()[occupied]
        by_cluster = vstack(residuals).tocsc()[:, occupied]
        gram_blocks = np.zeros((len(nodes), 2 * GRAM_BLOCK_SIZE))
        for rows in iter_chunks(len(nodes), GRAM_BLOCK_SIZE):
            columns = by_cluster[:, rows.start : rows.stop + GRAM_BLOCK_SIZE]
            gram_blocks[rows, : columns.shape[1]] = (by_cluster[:, rows].T @ columns).toarray()
        gram_blocks[:, GRAM_BLOCK_SIZE:] *= 2
        variance_rate = regression.diffusion(nodes) ** 2
        return cls(nodes, time[occupied], regression(nodes), variance_rate, gram_blocks, reference)

    def compute_covariance(self, x: Array, bandwidth: float, denominator_bias: Array) -> Array:
        """Compute the error covariance (m, m) at `x` (m,).

        Its diagonal is the larger of the cluster-robust and the model-based variance, plus the
        squared bias. `denominator_bias` (m,) is the estimate minus the kernel-weighted mean.
        """
        exponent = ((self.nodes[:, None] - x) / bandwidth) ** 2 / 2
        weights = np.exp(exponent.min(axis=0) - exponent)
        weights /= self.time @ weights
        cluster_variance = np.zeros(len(x))
        block_size = self.gram_blocks.shape[1] // 2
        for rows in iter_chunks(len(weights), block_size):
            neighbours = weights[rows.start : rows.stop + block_size]
            products = self.gram_blocks[rows, : len(neighbours)] @ neighbours
            cluster_variance += np.einsum("kx,kx->x", weights[rows], products)
        model_covariance = (weights.T * (self.time * self.variance_rate)) @ weights
        bias = (self.time * self.mean_rate) @ weights + denominator_bias - self.reference(x)
        variance = np.maximum(cluster_variance, np.diag(model_covariance))
        return with_variance(model_covariance, variance + bias**2)
