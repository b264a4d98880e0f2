"""Nadaraya-Watson with kernels of compact support, by linear binning and convolution.

Each kernel has unit variance, so that a bandwidth smooths as much as it does for the Gaussian.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.sparse import csr_array

from driftvol.datasets.increments import Increments
from driftvol.drift.kernel.kernel_sums import KernelSums
from driftvol.drift.kernel.lattice import compute_path_bounds
from driftvol.drift.kernel.pco import MAX_TABLE_CELLS, evaluate_weight
from driftvol.drift.kernel.selection import Selection
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, iter_chunks

# The radius at unit variance, and the density on [0, 1] at unit radius.
KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "epanechnikov": (5**0.5, lambda u: 3 / 4 * (1 - u**2)),
    "biweight": (7**0.5, lambda u: 15 / 16 * (1 - u**2) ** 2),
    "triangular": (6**0.5, lambda u: 1 - u),
}
# Chosen during development: the criteria are then within 1% of direct summation.
NODES_PER_BANDWIDTH = 12
MAX_NODE_COUNT = 1 << 22
EVALUATION_CHUNK_SIZE = 256  # states; chosen during development


def evaluate_kernel(kernel: str, distance: Array, bandwidth: float | Array) -> Array:
    """Evaluate K_h at `distance`, for the name of a `kernel`."""
    unit_radius, density = KERNELS[kernel]
    radius = unit_radius * bandwidth
    return density(np.minimum(np.abs(distance) / radius, 1)) / radius


@dataclass(frozen=True, eq=False)
class CompactKernelSums(KernelSums):
    """`KernelSums` for the name of a `kernel`. Where no state is in range, the ratio is zero."""

    kernel: str

    @classmethod
    def from_gaussian(cls, sums: KernelSums, kernel: str) -> Self:
        """Reuse the bins of `sums`."""
        return cls(**vars(sums), kernel=kernel)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        (first, width), sums = self.find_windows(x), np.empty((2, len(x)))
        for chunk in iter_chunks(len(x), EVALUATION_CHUNK_SIZE):
            distance = sliding_window_view(self.nodes, width)[first[chunk]] - x[chunk, None]
            totals = sliding_window_view(self.totals, width, axis=1)[:, first[chunk]]
            weights = evaluate_kernel(self.kernel, distance, self.bandwidth)
            sums[:, chunk] = np.einsum("xn,kxn->kx", weights, totals)
        time = np.maximum(sums[1], np.finfo(float).tiny)
        return sums[0] / time, np.log(time)


class BinnedPaths:
    """dX and dt of each path on one periodic lattice, and the criteria that follow from them.

    Parameters
    ----------
    data : Increments
    kernel : str
    candidates : ndarray, shape (k,)
        Increasing bandwidths.
    smallest : float
        The smallest bandwidth to resolve.
    """

    def __init__(self, data: Increments, kernel: str, candidates: Array, smallest: float) -> None:
        self._kernel, self._candidates = kernel, candidates
        self._step, self._total_time = smallest / NODES_PER_BANDWIDTH, data.dt.sum()
        margin = KERNELS[kernel][0] * candidates[-1] + self._step
        origin = data.start.min() - margin
        size = (data.start.max() + margin - origin) / self._step + 2
        if size > MAX_NODE_COUNT:
            raise InputError(
                f"the bandwidth {smallest:g} is too small for kernel={kernel!r}: the states need "
                f"{size:.3g} lattice nodes, and the limit is {MAX_NODE_COUNT:,}"
            )
        self._size = next_fast_len(int(size), real=True)
        self._positions = origin + self._step * np.arange(self._size)
        fraction, node = np.modf((data.start - origin) / self._step)
        bounds = compute_path_bounds(data)
        columns = np.column_stack([node, node + 1]).astype(int).ravel()
        shares = np.column_stack([1 - fraction, fraction])
        self._tables = [
            csr_array(
                ((shares * weights[:, None]).ravel(), columns, 2 * bounds),
                (len(bounds) - 1, self._size),
            )
            for weights in (data.change, data.dt)
        ]
        self._totals = rfft([table.sum(axis=0) for table in self._tables])

    def select_by_loocv(self) -> Selection:
        """Compute the criterion of `loocv.select_by_loocv`."""
        multipliers = [self._transform_kernel(h) for h in self._candidates]
        smoothed = [irfft(self._totals * multiplier, self._size) for multiplier in multipliers]
        criterion = np.zeros(len(multipliers))
        for change, time in self._iter_tables():
            spectra, (row, node) = rfft(change), np.nonzero(time)
            for index, (numerator, denominator) in enumerate(smoothed):
                own = irfft(spectra * multipliers[index], self._size)[row, node]
                drift = (numerator[node] - own) / denominator[node]
                criterion[index] += drift @ (drift * time[row, node] - 2 * change[row, node])
        return Selection(self._candidates, criterion)

    def select_by_pco(
        self, overfit: float, weight: Callable[[Array], Array] | None
    ) -> tuple[Selection, Selection]:
        """Compute the criteria of `pco.select_by_pco`."""
        delta, base = evaluate_weight(weight, self._positions), self._transform_kernel(overfit)
        cross_spectra = np.zeros((2, len(base)), dtype=complex)
        for tables in self._iter_tables():
            spectra = rfft(tables)
            weighted = rfft(irfft(spectra * base, self._size) * delta[:, None])
            cross_spectra += np.sum(spectra * weighted.conj(), axis=1)
        criteria = np.empty((2, len(self._candidates)))
        for index, h in enumerate(self._candidates):
            multiplier = self._transform_kernel(h)
            difference = irfft(self._totals * (multiplier - base), self._size)
            inner_products = irfft(cross_spectra * multiplier, self._size)[:, 0]
            criteria[:, index] = np.sum(difference**2 * delta, axis=1) + 2 * inner_products
        numerator, denominator = criteria * self._step / self._total_time**2
        return Selection(self._candidates, numerator), Selection(self._candidates, denominator)

    def _transform_kernel(self, bandwidth: float) -> Array:
        offsets = np.fft.fftfreq(self._size) * self._size * self._step
        values = evaluate_kernel(self._kernel, offsets, bandwidth)
        return rfft(values / (values.sum() * self._step)).real

    def _iter_tables(self) -> Iterator[Array]:
        """Yield dense tables (2, paths, nodes) for a few paths at a time."""
        for rows in iter_chunks(self._tables[0].shape[0], max(MAX_TABLE_CELLS // self._size, 1)):
            yield np.array([table[rows].toarray() for table in self._tables])
