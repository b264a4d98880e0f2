"""One asset's parsed price rows, with the reason for each excluded row."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import AssetReturns, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.io.time_units import compute_median_step, convert_seconds
from driftvol.numerics.arrays import Array

# Each row ends at most one return of an asset. A row that several assets share takes the first of
# their statuses in this order, so it is excluded only if none of them uses it.
ROW_STATUSES = (
    "used",
    "returns with a missing value",
    "prices between ticks of the clock",
    "earlier rows of a repeated time",
    "repeated rows",
    "unchanged rows while the market was closed",
    "weekend rows without trading",
    "rows with a missing value",
    "rows outside the date range",
    "rows without a time",
    "empty rows",
    "rows of another ticker or of none",
)
_TIME = format_option("time")
_status_lock = Lock()  # the assets of a table share its statuses, and run on several threads


@dataclass
class AssetRows:
    """One asset's rows that are still in use. Arrays other than `status` have shape (n,).

    Attributes
    ----------
    name : str
    column : int
        The index in the table of the column of values.
    values : ndarray
        Log-prices if `is_log_price`, else log-returns.
    times : ndarray
        In seconds, if `time_kind` is "M" (dates) or "m" (durations).
    rows : ndarray of int
        Indices into the table.
    status : ndarray of int8
        For each row of the table, an index into ROW_STATUSES. All the assets share it.
    """

    name: str
    column: int
    values: Array
    times: Array
    rows: Array
    status: Array
    time_kind: str | None
    is_log_price: bool = True

    def get_times(self, index: Any) -> Array:
        """Return the times at `index`, as datetime64 if the table has dates."""
        times = self.times[index]
        return convert_seconds(times, "datetime64") if self.time_kind == "M" else times

    def describe_row(self, index: Any) -> str:
        """Name the data row and the date of the observation at `index`, for a message."""
        time = self.get_times([index])[0]
        date = f" ({np.datetime_as_string(time, 'auto')})" if self.time_kind == "M" else ""
        return f"data row {self.rows[index] + 1}{date}"

    def mark_rows(self, rows: Array, status: str) -> None:
        """Give `rows` of the table this `status`, unless they have an earlier one."""
        with _status_lock:
            self.status[rows] = np.minimum(self.status[rows], ROW_STATUSES.index(status))

    def select_rows(self, index: Array | slice) -> None:
        """Keep the observations at `index`, in that order."""
        self.values, self.times, self.rows = self.values[index], self.times[index], self.rows[index]

    def exclude_rows(self, mask: Array, reason: str) -> None:
        """Exclude the observations where `mask` is true, for `reason`."""
        if mask.any():
            self.mark_rows(self.rows[mask], reason)
            self.select_rows(~mask)
        require_enough_returns(len(self.rows), f"rows of {self.name!r} after excluding {reason}")

    def sort_by_time(self) -> None:
        """Sort, and trim the missing values before the first observation and after the last."""
        steps = np.diff(self.times)
        if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
            self.select_rows(slice(None, None, -1))  # so that simultaneous trades keep their order
            steps = -steps
        if np.any(steps < 0):
            if self.time_kind == "m":
                row = self.describe_row(np.argmax(np.diff(self.times) < 0) + 1)
                raise InputError(f"the time of day decreases in {row}: add dates")
            self.select_rows(np.argsort(self.times, kind="stable"))
        if self.times[0] == self.times[-1]:
            raise InputError(f"{self.name!r} has one time, so the time step is 0: check {_TIME}")
        is_outside = np.isnan(self.values)
        require_enough_returns(len(is_outside) - is_outside.sum(), f"values of {self.name!r}")
        is_outside[is_outside.argmin() : len(is_outside) - is_outside[::-1].argmin()] = False
        self.exclude_rows(is_outside, "rows with a missing value")

    def remove_repeated_rows(self) -> None:
        """Keep one row for each time. Raise InputError if a time has different values."""
        is_repeat = np.diff(self.times, prepend=np.nan) == 0
        if is_repeat.any():
            starts = np.flatnonzero(~is_repeat)
            low, high = (ufunc.reduceat(self.values, starts) for ufunc in (np.fmin, np.fmax))
            if len(conflicts := starts[low < high]):
                raise InputError(
                    f"{self.name!r} repeats {len(conflicts):,} of its times with another value, "
                    f"first that of {self.describe_row(conflicts[0])}: remove the wrong row, or "
                    f"name the assets with {format_option('ticker')} or timestamps with {_TIME}"
                )
            self.select_rows(np.lexsort((np.isnan(self.values), self.times)))  # blank rows last
            self.exclude_rows(is_repeat, "repeated rows")

    def find_unchanged_rows(self) -> Array:
        """Mask the rows that are missing, repeat the last price, or hold a zero return."""
        is_unchanged = np.isnan(self.values)
        present = self.values[~is_unchanged]
        changes = np.diff(present, prepend=np.nan) if self.is_log_price else present
        is_unchanged[~is_unchanged] = changes == 0
        return is_unchanged

    def compute_returns(self) -> AssetReturns:
        """Compute the returns between successive rows."""
        values, times, rows, spans = self.values, self.times, self.rows, np.diff(self.times)
        step, spans = compute_median_step(spans), spans.astype(np.float32)
        if self.is_log_price:
            self.mark_rows(rows[:1], "used")
            values, times, rows = np.diff(values), times[1:], rows[1:]
        else:
            spans = np.insert(spans, 0, step)
        self.mark_rows(rows[np.isnan(values)], "returns with a missing value")
        is_kept = ~np.isnan(values)
        require_enough_returns(int(is_kept.sum()), f"returns of {self.name!r}")
        gaps = np.zeros(len(rows), dtype=np.int32)
        if not is_kept.all():
            gaps = (np.diff(np.flatnonzero(is_kept), prepend=-1) - 1).astype(np.int32)
            values, times, rows, spans = (array[is_kept] for array in (values, times, rows, spans))
        self.mark_rows(rows, "used")
        return AssetReturns(values, times, rows, gaps, spans, step)


def map_usable[T, R](
    function: Callable[[T], R], items: dict[str, T], log: PreprocessingLog, mapper: Any = map
) -> dict[str, R]:
    """Apply `function` to each series in `items`, by name, through `mapper`.

    A series for which it raises InputError is reported in `log` and omitted, unless all are.
    """

    def catch_error(item: T) -> R | InputError:
        try:
            return function(item)
        except InputError as error:
            return error

    results = dict(zip(items, mapper(catch_error, list(items.values())), strict=True))
    errors = {name: error for name, error in results.items() if isinstance(error, InputError)}
    if len(errors) == len(results):
        raise next(iter(errors.values()))
    log.notes += [f"{name!r} was not fitted: {error}." for name, error in errors.items()]
    return {name: result for name, result in results.items() if name not in errors}
