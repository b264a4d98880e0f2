"""The high-low range of each period, as a further observation of V."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable

# A Brownian motion with variance V that ends at r has a squared range near r^2 + BRIDGE_FACTOR V.
# The factor is pi / 2 at r = 0 and tends to 2 for large r.
BRIDGE_FACTOR = 1.7

# All the following were chosen during development.
RANGE_DEGREES = 8.0  # of the Student-t error of a log range
MIN_RANGE_SCALE = 0.1
REWEIGHTING_COUNT = 10


def read_ranges(series: ReturnSeries, names: Sequence[str], column: int) -> Array:
    """Compute log(high / low) of one series from its extra columns `names`, shape (n,)."""
    if not all(name in series.extra_columns for name in names):
        raise InputError(
            f"{format_option('high_low')} needs a table with the columns {list(names)}"
        )
    high, low = (series.extra_columns[name][:, column] for name in names)
    if (is_invalid := (low <= 0) | (high < low)).any():
        row = is_invalid.argmax()
        raise InputError(
            f"{names[0]} >= {names[1]} > 0 must hold, but return {row + 1} of series "
            f"{series.names[column]} has {high[row]:g} and {low[row]:g}"
        )
    return np.log(high / low)


def _compute_residuals(
    returns: Array, log_ranges: Array, variance: Array, bridge_factor: float
) -> tuple[Array, Array]:
    """Return the log ranges less a Brownian motion's, and the latter's derivative by log V."""
    squared_range = returns[:, None, None] ** 2 + bridge_factor * variance
    residuals = log_ranges[:, None, None] - np.log(squared_range) / 2
    return residuals, bridge_factor / 2 * variance / squared_range


@dataclass(frozen=True)
class RangeLaw(Storable):
    """Given V and the return, a log range is a Brownian motion's plus a Student-t error.

    The error's `location` is negative for a market that closes, as the range misses the night.
    Methods take `returns` and `log_ranges` of shape (levels,), and V of shape (fast states, nodes).
    """

    location: float
    scale: float
    degrees_of_freedom: float = RANGE_DEGREES
    bridge_factor: float = BRIDGE_FACTOR

    @classmethod
    def from_counts(cls, returns: Array, log_ranges: Array, variance: Array, counts: Array) -> Self:
        """Maximise the likelihood, given the expected `counts` of each level in each state."""
        is_known = ~np.isnan(log_ranges)
        residuals, _ = _compute_residuals(
            returns[is_known], log_ranges[is_known], variance, BRIDGE_FACTOR
        )
        counts = weights = counts[is_known] / counts[is_known].sum()
        for _ in range(REWEIGHTING_COUNT):
            location = np.average(residuals, weights=weights)
            squares = (residuals - location) ** 2
            squared_scale = max(np.sum(weights * squares), MIN_RANGE_SCALE**2)
            weights = counts * (RANGE_DEGREES + 1) / (RANGE_DEGREES + squares / squared_scale)
        return cls(float(location), float(squared_scale**0.5))

    def compute_likelihood(
        self, returns: Array, log_ranges: Array, variance: Array
    ) -> tuple[Array, Array]:
        """Compute each level's likelihood, up to a factor, and the slope of its log in log V."""
        residuals, slopes = _compute_residuals(returns, log_ranges, variance, self.bridge_factor)
        errors = np.nan_to_num((residuals - self.location) / self.scale)
        degrees = self.degrees_of_freedom
        kernel = 1 + errors**2 / degrees
        likelihood = (kernel / kernel.min(axis=(1, 2), keepdims=True)) ** (-(degrees + 1) / 2)
        return likelihood, (1 + 1 / degrees) * errors / (kernel * self.scale) * slopes
