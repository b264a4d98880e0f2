"""Rounding returns and ranges to a few levels, so that the kernels work from tables."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_chunks
from driftvol.storage import Storable

CHUNK_SIZE = 1 << 16  # fits the processor's cache


@dataclass(frozen=True)
class Quantiser(Storable):
    """The levels of standardised returns and ranges. The defaults were chosen during development.

    Attributes
    ----------
    step, scale : float
        Levels are `step` apart in asinh(return / `scale`). Rounding to them adds at most
        step^2 / 12 = 0.1% to the variance of a return.
    max_code : int
        Larger returns, above 24,000 deviations, share this level.
    log_range_step : float
        Its rounding variance is small beside the error of a log range.
    max_range_code : int
    """

    step: float = 0.12
    scale: float = 0.3
    max_code: int = 100
    log_range_step: float = 0.15
    max_range_code: int = 60

    def quantise_returns(self, returns: Array) -> tuple[Array, Array]:
        """Quantise standardised `returns`, shape (n,), that are NaN where missing.

        Returns
        -------
        levels : ndarray of int16, shape (n,)
            Indices into `level_values`. Level 0 is a missing return.
        level_values : ndarray, shape (levels,)
        """
        codes = np.empty(len(returns), np.int16)

        def quantise_chunk(chunk: slice) -> Array:
            positions = np.rint(np.arcsinh(returns[chunk] / self.scale) / self.step)
            codes[chunk] = np.nan_to_num(
                np.clip(positions, -self.max_code, self.max_code) + (self.max_code + 1)
            )
            return np.bincount(codes[chunk], minlength=2 * self.max_code + 2)

        is_used = (
            reduce(np.add, map_chunks(quantise_chunk, len(codes), CHUNK_SIZE, "Quantising")) > 0
        )
        is_used[0] = True
        values = self.scale * np.sinh(self.step * (np.flatnonzero(is_used) - self.max_code - 1))
        values[0] = 0
        return (np.cumsum(is_used) - 1).astype(np.int16)[codes], values

    def compute_level_edges(self, level_values: Array) -> Array:
        """Compute the lower and upper limit of the returns of each level, shape (2, levels)."""
        positions = np.arcsinh(level_values / self.scale)
        return self.scale * np.sinh([positions - self.step / 2, positions + self.step / 2])

    def split_levels(
        self, levels: Array, level_values: Array, ranges: Array
    ) -> tuple[Array, Array, Array]:
        """Split the levels of returns by their standardised `ranges`, shape (n,).

        Returns
        -------
        levels, level_values : ndarray
            As `quantise_returns` gives them.
        level_ranges : ndarray, shaped like `level_values`
            The log range of each level. It is NaN for a range that is missing or zero.
        """
        is_known = (ranges > 0) & (levels > 0)
        codes = np.zeros(len(levels), int)
        positions = np.rint(np.log(ranges[is_known]) / self.log_range_step)
        codes[is_known] = (
            np.clip(positions, -self.max_range_code, self.max_range_code) + self.max_range_code + 1
        )
        pairs, inverse = np.unique(
            np.append(0, codes * len(level_values) + levels), return_inverse=True
        )
        codes, parents = np.divmod(pairs, len(level_values))
        level_ranges = np.where(
            codes, self.log_range_step * (codes - self.max_range_code - 1), np.nan
        )
        return inverse[1:].astype(np.int16), level_values[parents], level_ranges
