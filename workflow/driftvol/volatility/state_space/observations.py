"""Returns of one series, standardised and quantised so that the kernels work from tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.squared_returns import validate_returns
from driftvol.volatility.state_space.quantiser import Quantiser
from driftvol.volatility.state_space.ranges import read_ranges
from driftvol.volatility.zeros import ImputedReturns, impute_zeros, merge_stale_returns

NORMAL_MEDIAN_MAGNITUDE = 0.6745  # the median of |N(0, 1)|

# All the following were chosen during development.
MAX_GAP_STEPS = 50  # a longer gap advances the chain by this many steps
MAX_MEDIAN_SAMPLE_SIZE = 1 << 18
SCALE_LIMITS = 1e-140, 1e140  # of the volatility, so that V and its moments are finite


def impute_column(series: ReturnSeries, column: int) -> tuple[Array, ImputedReturns]:
    """Return the rows at which one series is present, and its returns there without zeros.

    Call it through `series.compute_once`.
    """
    values = series.values[:, column]
    rows = np.flatnonzero(~np.isnan(values))
    require_enough_returns(len(rows), f"increments in series {series.names[column]}")
    values = values if len(rows) == len(values) else values[rows]
    validate_returns(values, series.names[column])
    # Every series gets the same dither, so that its fit does not depend on its column.
    return rows, impute_zeros(values, 0)


@dataclass(frozen=True, eq=False)
class Observations(Storable):
    """One series on its own time line, which has a step for each return and each missing one.

    Attributes
    ----------
    quantiser : Quantiser
    levels, level_values : ndarray
        As `quantise_returns` gives them, for (return - centre) / scale at each step.
    level_ranges : ndarray or None
        As `split_levels` gives them, if the series has high-low ranges.
    centre, scale : float
    rounding_variance : float
        What rounded prices add to the variance of a standardised return.
    row_steps : ndarray of int32, shape (rows,), or None
        The step of each row of the dataset, or -1 where the series has no return. None if step
        and row are the same.
    period_factor : float
        The root mean square of the seasonal factors: a raw return over one of the dataset.
    zero_count, dropped_zero_count : int
        All zero returns, and those that rounding does not explain.
    is_stale : bool
        Whether the return after dropped zeros carries their variance.
    """

    quantiser: Quantiser
    levels: Array
    level_values: Array
    level_ranges: Array | None
    centre: float
    scale: float
    rounding_variance: float
    row_steps: Array | None
    period_factor: float
    zero_count: int
    dropped_zero_count: int
    is_stale: bool

    @classmethod
    def from_series(
        cls, series: ReturnSeries, column: int, high_low: Sequence[str] | None = None
    ) -> Self:
        """Prepare the series with index `column`. No other series affects the result.

        `high_low` names the extra columns with each period's highest and lowest price.
        """
        rows, imputed = series.compute_once(impute_column, column)
        is_fresh = ~np.isnan(imputed.values)
        require_enough_returns(int(is_fresh.sum()), "returns that are not zero")
        values = imputed.values.copy()
        if imputed.is_stale:
            values[is_fresh] = merge_stale_returns(np.nan_to_num(values), is_fresh)
        elif not is_fresh.all():
            rows, values = rows[is_fresh], values[is_fresh]
        sample = values[~np.isnan(values)][:: 1 + len(values) // MAX_MEDIAN_SAMPLE_SIZE]
        centre = float(np.median(sample))
        deviations = np.abs(sample - centre)
        scale = float(np.median(deviations[deviations > 0])) / NORMAL_MEDIAN_MAGNITUDE
        if not SCALE_LIMITS[0] < scale / series.dt**0.5 < SCALE_LIMITS[1]:
            raise InputError("the squared increments overflow or underflow: rescale them")
        values -= centre
        values /= scale
        quantiser = Quantiser()
        levels, level_values = quantiser.quantise_returns(values)

        factors = (
            np.ones(1) if series.seasonal_factors is None else series.seasonal_factors[rows, column]
        )
        level_ranges = None
        if high_low is not None:
            ranges = read_ranges(series, high_low, column)[rows] / (scale * factors)
            require_enough_returns(int(np.sum(ranges[levels > 0] > 0)), "high-low ranges")
            levels, level_values, level_ranges = quantiser.split_levels(
                levels, level_values, ranges
            )

        row_steps = None
        gaps = np.zeros(1, int) if series.gaps is None else series.gaps[rows, column]
        if gaps.any() or len(rows) < len(series):
            steps = np.arange(len(rows)) + np.cumsum(np.minimum(gaps, MAX_GAP_STEPS))
            row_steps = np.full(len(series), -1, np.int32)
            row_steps[rows] = steps
            time_line = np.zeros(steps[-1] + 1, np.int16)
            time_line[steps], levels = levels, time_line
        return cls(
            quantiser=quantiser,
            levels=levels,
            level_values=level_values,
            level_ranges=level_ranges,
            centre=centre,
            scale=scale,
            rounding_variance=float(np.mean(imputed.added_variance)) / scale**2,
            row_steps=row_steps,
            period_factor=float(np.mean(factors**2)) ** 0.5,
            zero_count=imputed.zero_count,
            dropped_zero_count=int(np.count_nonzero(~is_fresh)),
            is_stale=imputed.is_stale,
        )

    @property
    def squared_level_values(self) -> Array:
        """The mean square of the returns of each level, which is positive at zero too."""
        widths = np.diff(self.quantiser.compute_level_edges(self.level_values), axis=0)[0]
        return self.level_values**2 + widths**2 / 12

    @property
    def return_count(self) -> int:
        """The number of steps with a return."""
        return int(np.count_nonzero(self.levels))

    def locate_rows(self) -> tuple[Array, Array]:
        """Return the rows of the dataset at which the series is present, and their steps."""
        steps = self.row_steps
        rows = np.arange(len(self.levels)) if steps is None else np.flatnonzero(steps >= 0)
        return rows, rows if steps is None else steps[rows]
