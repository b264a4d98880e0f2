"""One asset's parsed price rows, with the reason for each excluded row."""

from dataclasses import dataclass
from threading import Lock

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array

# Each row ends at most one return of an asset. A row that several assets share takes the first of
# their statuses in this order, so it is excluded only if none of them uses it.
ROW_STATUSES = (
    "used",
    "returns across a night or a pause",
    "returns across a gap in the dates",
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


@dataclass(frozen=True)
class AssetReturns:
    """One asset's returns, each over one period. Arrays have shape (n,).

    Attributes
    ----------
    values : ndarray
        Log-returns.
    times, rows : ndarray
        The end time of each return, and its row index in the table.
    gaps : ndarray of int
        The number of excluded returns just before each return.
    """

    values: Array
    times: Array
    rows: Array
    gaps: Array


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
        In seconds, if the table has dates or durations.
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
    is_log_price: bool = True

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
        require_enough_returns(len(self.rows), f"usable rows of {self.name!r}")

    def sort_by_time(self, is_time_of_day: bool) -> None:
        """Sort, and trim the missing values before the first observation and after the last."""
        steps = np.diff(self.times)
        if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
            self.select_rows(slice(None, None, -1))  # so that simultaneous trades keep their order
            steps = -steps
        if np.any(steps < 0):
            if is_time_of_day:
                row = self.rows[np.argmax(np.diff(self.times) < 0) + 1] + 1
                raise InputError(f"the time of day decreases in data row {row}: add dates")
            self.select_rows(np.argsort(self.times, kind="stable"))
        if self.times[0] == self.times[-1]:
            raise InputError(f"{self.name!r} has one time, so the time step is 0: check {_TIME}")
        is_outside = np.isnan(self.values)
        if not is_outside.all():
            is_outside[is_outside.argmin() : len(is_outside) - is_outside[::-1].argmin()] = False
        self.exclude_rows(is_outside, "rows with a missing value")

    def remove_repeated_rows(self) -> None:
        """Exclude copies of a row. Raise InputError if one time has different values."""
        is_repeat = np.diff(self.times, prepend=np.nan) == 0
        repeated, previous = self.values[is_repeat], self.values[np.roll(is_repeat, -1)]
        if not np.array_equal(repeated, previous, equal_nan=True):
            raise InputError(
                f"{len(repeated):,} rows of {self.name!r} repeat a date, some with other values: "
                f"name the column of assets with {format_option('ticker')}, or one of full "
                f"timestamps with {_TIME}"
            )
        self.exclude_rows(is_repeat, "repeated rows")

    def find_unchanged_rows(self) -> Array:
        """Mask the rows that are missing, repeat the last price, or hold a zero return."""
        is_present = ~np.isnan(self.values)
        changes = self.values[is_present]
        is_unchanged = ~is_present
        is_unchanged[is_present] = (
            np.diff(changes, prepend=np.nan) if self.is_log_price else changes
        ) == 0
        return is_unchanged

    def compute_returns(self, is_one_period: Array | None = None, reason: str = "") -> AssetReturns:
        """Compute the returns over the steps, shape (n - 1,), that last one period.

        The other steps are excluded for `reason`.
        """
        values, times, rows = self.values, self.times, self.rows
        if self.is_log_price:
            self.mark_rows(rows[:1], "used")
            values, times, rows = np.diff(values), times[1:], rows[1:]
        is_kept = ~np.isnan(values)
        self.mark_rows(rows[~is_kept], "returns with a missing value")
        if is_one_period is not None:
            is_one_period = is_one_period if self.is_log_price else np.append(True, is_one_period)
            self.mark_rows(rows[~is_one_period], reason)
            is_kept &= is_one_period
        require_enough_returns(int(is_kept.sum()), f"usable rows of {self.name!r}")
        if is_kept.all():
            gaps = np.zeros(len(rows), dtype=np.int32)
        else:
            gaps = (np.diff(np.flatnonzero(is_kept), prepend=-1) - 1).astype(np.int32)
            values, times, rows = values[is_kept], times[is_kept], rows[is_kept]
        with _status_lock:
            self.status[rows] = ROW_STATUSES.index("used")
        return AssetReturns(values, times, rows, gaps)


def count_statuses(status: Array, log: PreprocessingLog) -> int:
    """Add the rows that were read and excluded to `log`, and return the number that were used."""
    counts = np.bincount(status[status > 0], minlength=len(ROW_STATUSES))
    log.rows_read += len(status)
    for reason, count in zip(ROW_STATUSES, counts, strict=True):
        log.exclude_rows(reason, count)
    return int(np.count_nonzero(status == 0))
