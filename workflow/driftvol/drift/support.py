"""The support of the states: the output grid, the sparse states and the binned steps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.drift.screening import trim_extreme_states
from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.storage import Storable
lazy from driftvol.drift.binning import add_binned_steps

# All chosen during development.
TAIL_PROBABILITY = 0.005  # on each side of the central range
# A state is sparse with fewer increments than this within this fraction of the central range.
SPARSE_COUNT, SPARSE_WINDOW = 5, 0.05
MIN_BIN_COUNT, MAX_BIN_COUNT = 5, 30  # within these limits, the square root of n / SPARSE_COUNT
MIN_RELATIVE_DISTANCE = 1e-3  # from the singularity, as a fraction of the nearest state's


@dataclass(frozen=True, eq=False)
class GridCoordinate(Storable):
    """The coordinate in which the output grid is uniform.

    It is the state itself, the state wrapped into [origin, origin + period], or with a `scale`
    the signed log((state - origin) / scale).
    """

    origin: float = 0.0
    scale: float | None = None
    period: float | None = None

    @classmethod
    def from_basis(cls, basis: SplineBasis, data: Increments) -> Self:
        """Follow `basis`. An angle starts at zero, unless `data` has negative values."""
        if basis.period:
            return cls(-basis.period / 2 * (data.sorted_starts[0] < 0), period=basis.period)
        if basis.is_logarithmic:
            return cls(
                basis.centre, min(basis.low - basis.centre, basis.high - basis.centre, key=abs)
            )
        return cls()

    def transform(self, x: Array) -> Array:
        """Map states to the coordinate."""
        if self.period:
            return self.origin + (x - self.origin) % self.period
        if self.scale:
            distances = np.maximum((x - self.origin) / self.scale, MIN_RELATIVE_DISTANCE)
            return np.sign(self.scale) * np.log(distances)
        return x

    def invert(self, values: Array) -> Array:
        """Map values of the coordinate to states."""
        return (
            self.origin + self.scale * np.exp(np.sign(self.scale) * values)
            if self.scale
            else values
        )


@dataclass(frozen=True, eq=False)
class BinnedSteps(Storable):
    """Steps by the bin of their start.

    Attributes
    ----------
    edges : ndarray, shape (k + 1,)
    fractions : ndarray, shape (k,)
        Of all the steps.
    states, rates, rate_errors : ndarray, shape (k,)
        The mean start, the sum of changes over the sum of durations, and its standard error.
        NaN in a sparse bin.
    """

    edges: Array
    fractions: Array
    states: Array
    rates: Array
    rate_errors: Array


@dataclass(frozen=True, eq=False)
class Support(Storable):
    """The range and the dense intervals of the states.

    Attributes
    ----------
    coordinate : GridCoordinate
    full_range, central_range : tuple of float
        Of the starting states: all of them, and the central 99% of the main region.
    window : float
        The distance in `coordinate` within which increments are counted.
    dense_runs : ndarray, shape (2, k)
        In `coordinate`, each column (a, b) means that [a - window, b + window] is not sparse.
    bin_edges : ndarray
    """

    coordinate: GridCoordinate
    full_range: tuple[float, float]
    central_range: tuple[float, float]
    window: float
    dense_runs: Array
    bin_edges: Array

    @classmethod
    def from_increments(cls, data: Increments, basis: SplineBasis | None = None) -> Self:
        """Summarise the starting states of `data`, in the coordinate of `basis` if one is given."""
        coordinate = GridCoordinate.from_basis(basis, data) if basis else GridCoordinate()
        full_range = data.sorted_starts[0], data.sorted_starts[-1]
        if coordinate.scale or coordinate.period:
            start, end = coordinate.transform(data.start), coordinate.transform(data.end)
            data = replace(data, start=start, end=end)
        starts = data.sorted_starts
        if coordinate.period:
            low, high = full_range = coordinate.origin, coordinate.origin + coordinate.period
        else:
            low, high = trim_extreme_states(data).quantile([TAIL_PROBABILITY, 1 - TAIL_PROBABILITY])
            low, high = (low, high) if low < high else (starts[0], starts[-1])
        resolution, has_ties = high - low, False
        for chunk in iter_chunks(len(starts) - 1):
            gaps = starts[1:][chunk] - starts[chunk]
            is_tie = gaps == 0
            resolution = np.where(is_tie, resolution, gaps).min(initial=resolution)
            has_ties |= bool(is_tie.any())
        window = max(SPARSE_WINDOW * (high - low), resolution)
        # SPARSE_COUNT consecutive states lie within `window` of [upper - window, lower + window].
        # Those of each chunk are merged, and then the runs of all the chunks.
        upper, lower = starts[SPARSE_COUNT - 1 :], starts[: 1 - SPARSE_COUNT]
        runs = [
            _merge_runs(upper[chunk], lower[chunk], window) for chunk in iter_chunks(len(upper))
        ]
        upper, lower = np.hstack(runs)
        dense_runs = _merge_runs(upper, lower, window)

        count = int(np.clip(np.sqrt(len(data) / SPARSE_COUNT), MIN_BIN_COUNT, MAX_BIN_COUNT))
        edges = np.linspace(low, high, count + 1)
        if resolution * MAX_BIN_COUNT**2 > high - low and has_ties:
            # Each bin holds the same number of the values that rounded states can take.
            width = resolution * np.ceil((high - low) / count / resolution)
            edges = np.arange(low - resolution / 2, high + width, width)
        low, high = coordinate.invert(np.array([low, high]))
        return cls(
            coordinate, full_range, (low, high), window, dense_runs, coordinate.invert(edges)
        )

    def build_grid(self, size: int, limits: tuple[float, float] | None = None) -> Array:
        """Build `size` states between `limits`, by default over `central_range`."""
        low, high = limits or self.central_range
        if not self.coordinate.scale:
            return np.linspace(low, high, size)
        first, last = self.coordinate.transform(np.array([low, high]))
        return np.clip(self.coordinate.invert(np.linspace(first, last, size)), low, high)

    def is_sparse(self, x: Array) -> Array:
        """Mark the states `x`, of any shape, that are outside the data or have too few nearby."""
        (firsts, lasts), values = self.dense_runs, self.coordinate.transform(x)
        run_count = np.searchsorted(firsts, values + self.window, side="right")
        is_dense = np.append(-np.inf, lasts)[run_count] >= values - self.window
        if self.coordinate.period:
            return ~is_dense
        return ~is_dense | (x < self.full_range[0]) | (x > self.full_range[1])

    def bin_steps(self, starts: Array, changes: Array, dt: Array) -> BinnedSteps:
        """Bin n steps by their `starts`."""
        edges = self.bin_edges
        starts = self.coordinate.transform(starts) if self.coordinate.period else starts
        sums = np.zeros((5, len(edges) - 1))
        for chunk in iter_chunks(len(starts)):
            add_binned_steps(edges, starts[chunk], changes[chunk], dt[chunk].copy(), sums)
        counts, state_sums, change_sums, squares, durations = sums
        dense_counts = np.where(counts < SPARSE_COUNT, np.nan, counts)
        durations = np.where(counts < SPARSE_COUNT, np.nan, durations)
        errors = np.sqrt(np.maximum(squares - change_sums**2 / dense_counts, 0)) / durations
        fractions = counts / max(len(starts), 1)
        return BinnedSteps(
            edges, fractions, state_sums / dense_counts, change_sums / durations, errors
        )


def _merge_runs(upper: Array, lower: Array, window: float) -> Array:
    """Merge the increasing intervals [`upper` - window, `lower` + window] that overlap, (2, k)."""
    non_empty = upper - lower <= 2 * window
    upper, lower = upper[non_empty], lower[non_empty]
    is_first = upper - np.append(-np.inf, lower[:-1]) >= 2 * window
    return np.array([upper[is_first], lower[np.roll(is_first, -1)]])
