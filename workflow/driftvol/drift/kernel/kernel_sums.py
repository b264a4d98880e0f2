"""Gaussian kernel sums at any point, from linearly binned increments."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.drift.kernel.lattice import Lattice
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.storage import Storable
lazy from driftvol.drift.kernel import compiled

NODES_PER_BANDWIDTH = 24  # linear binning then has a relative error near 1 / (8 * 24^2) = 2e-4
WINDOW_RADIUS = 5  # in bandwidths: the Gaussian weight beyond it is below 4e-6
MAX_DISTANCE = 1e6  # in bandwidths: beyond it, rounding would hide which node is nearest


@dataclass(frozen=True, eq=False)
class KernelSums(Storable):
    """Sums of K_h(X - x) dX and K_h(X - x) dt over the increments.

    Attributes
    ----------
    bandwidth : float
    nodes : ndarray, shape (k,)
        The occupied nodes of a lattice.
    totals : ndarray, shape (2, k)
        dX and dt, binned at `nodes`.
    nodes_per_bandwidth : int
        Of the lattice.
    """

    bandwidth: float
    nodes: Array
    totals: Array
    nodes_per_bandwidth: int

    @classmethod
    def from_increments(cls, data: Increments, bandwidth: float) -> Self:
        """Bin `data` on a lattice that resolves `bandwidth`."""
        lattice = Lattice(data.sorted_starts, bandwidth / NODES_PER_BANDWIDTH, margin=0)
        totals = np.zeros((2, lattice.size))
        for chunk in (data[rows] for rows in iter_chunks(len(data))):
            position = lattice.locate(chunk.start)
            compiled.add_linear_bins(position, chunk.change, chunk.dt.copy(), totals)
        occupied = totals[1] > 0
        nodes = lattice.compute_positions()[occupied]
        return cls(bandwidth, nodes, totals.compress(occupied, 1), NODES_PER_BANDWIDTH)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Evaluate at `x` (m,) the ratio of the sums, and the log of the sum over dt."""
        max_distance = MAX_DISTANCE * self.bandwidth
        x = np.clip(x, self.nodes[0] - max_distance, self.nodes[-1] + max_distance)
        count = 2 * (x.max() - x.min()) / (self.bandwidth / self.nodes_per_bandwidth) + 2
        if len(x) > 2 * count:
            grid = np.linspace(x.min(), x.max(), int(count))
            mean, log_time = self(grid)
            return np.interp(x, grid, mean), np.interp(x, grid, log_time)
        mean, log_time = compiled.evaluate_sums(
            x, *self.find_windows(x), self.nodes, np.ascontiguousarray(self.totals), self.bandwidth
        )
        return mean, log_time - np.log(self.bandwidth * np.sqrt(2 * np.pi))

    def find_windows(self, x: Array) -> tuple[Array, int]:
        """Find the first (m,) of the nodes that are summed for each of `x`, and their number."""
        width = min(2 * WINDOW_RADIUS * self.nodes_per_bandwidth, len(self.nodes))
        return np.searchsorted(self.nodes[width // 2 : -width // 2], x), width
