"""Observations of a period's variance beside its return: the high-low range and realised variance.

An array of `variances` has shape (n, 2), with a column for each of MEASUREMENT_NAMES: the square of
log(high / low), and the realised variance in any unit. It is NaN where there is none.
"""

from collections.abc import Sequence

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array

MEASUREMENT_NAMES = ("range", "realised")
REALISED_COLUMN = "realised variance"  # its key in `ReturnSeries.extra_columns`


def read_variances(series: ReturnSeries, column: int, high_low: Sequence[str] = ()) -> Array | None:
    """Read the `variances` of one series from its extra columns, or None if it has none."""
    extras = {name: values[:, column] for name, values in series.extra_columns.items()}
    if not all(name in extras for name in high_low):
        raise InputError(
            f"{format_option('high_low')} needs a table with the columns {list(high_low)}"
        )
    ranges = compute_ranges(extras, high_low, series.names[column]) if high_low else None
    return stack_variances(ranges, extras.get(REALISED_COLUMN))


def compute_ranges(columns: dict[str, Array], high_low: Sequence[str], series_name: str) -> Array:
    """Compute log(high / low) from the two `columns` that `high_low` names."""
    high, low = (columns[name] for name in high_low)
    if (is_invalid := (low <= 0) | (high < low)).any():
        row = is_invalid.argmax()
        raise InputError(
            f"{high_low[0]} >= {high_low[1]} > 0 must hold, but return {row + 1} of series "
            f"{series_name} has {high[row]:g} and {low[row]:g}"
        )
    return np.log(high / low)


def stack_variances(ranges: Array | None, realised: Array | None) -> Array | None:
    """Build `variances` from arrays (n,). The result is None if both are None."""
    if ranges is None and realised is None:
        return None
    if realised is not None and np.any(realised <= 0):
        raise InputError(f"realised variances must be positive, not {np.nanmin(realised):g}")
    squares = np.nan if ranges is None else np.where(ranges > 0, ranges**2, np.nan)
    return np.column_stack(np.broadcast_arrays(squares, np.nan if realised is None else realised))
