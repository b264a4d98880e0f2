"""Leave-one-path-out cross-validation of the Nadaraya-Watson bandwidth (Marie and Rosier)."""

import numpy as np

from driftvol.datasets.increments import Increments, iter_chunk_bounds
from driftvol.drift.kernel.kernel_sums import KernelSums
from driftvol.drift.kernel.lattice import Lattice, compute_path_bounds, scale_weights
from driftvol.drift.kernel.selection import Selection
from driftvol.drift.kernel.stencil import STENCIL_SIZE
from driftvol.numerics.arrays import Array
from driftvol.progress import track_items
lazy from driftvol.drift.kernel import compiled


def select_by_loocv(data: Increments, candidates: Array) -> Selection:
    """Compute CV(h) as published: each path is left out of the numerator only.

    Parameters
    ----------
    data : Increments
    candidates : ndarray, shape (k,)
        Increasing bandwidths. The cost is linear in k and in the number of increments.
    """
    weights, units = scale_weights(data)
    chunks = list(iter_chunk_bounds(compute_path_bounds(data)))
    # Binning once saves a pass over the data for each candidate, unless all fit in one chunk.
    bins = KernelSums.from_increments(data, candidates.min()) if len(chunks) > 1 else None
    criterion = np.zeros(len(candidates))
    for index in track_items(range(len(candidates)), "Cross-validating"):
        # A Gaussian of width h is the convolution of two of width h / sqrt(2), so spreading to a
        # lattice and gathering back gives the kernel sums at the states.
        lattice = Lattice(data.sorted_starts, candidates[index] / 2**0.5, STENCIL_SIZE // 2)
        own = np.zeros(lattice.size, np.float32)
        if bins is not None:
            binned_weights = (bins.totals.T / units).astype(np.float32, order="C")
            totals = lattice.spread_weights(bins.nodes, binned_weights).astype(np.float32)
        for rows, bounds in chunks:
            position = lattice.locate(data.start[rows])
            if bins is None:
                totals = compiled.sum_stencils(position, weights, lattice.size)
            criterion[index] += compiled.compute_loocv_term(
                position, weights[rows], bounds, totals, own
            )
    return Selection(candidates, criterion * units[0] ** 2 / units[1])
