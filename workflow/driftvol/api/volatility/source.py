"""What a fit keeps of its input, so that it can read the rows that follow."""

import os
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from driftvol.api.input import is_table
from driftvol.api.volatility.calendar import Calendar
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError, format_option
from driftvol.io.options import KINDS, PriceOptions, as_list
from driftvol.io.time_units import compute_median_step, convert_step, convert_to_seconds
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
lazy from driftvol.api.volatility import rows as reader
lazy from driftvol.io.returns import is_daily

# Those options of a fit that describe the layout of its table, and so hold for later rows too.
LAYOUT_OPTIONS = (
    *("sheet", "encoding", "separator", "skip_rows", "header_rows"),
    *("time", "date_order", "date_format", "decimal", "missing", "ticker"),
)
TICK_REASON = "prices between ticks of the clock"


@dataclass(frozen=True, eq=False)
class SeenRows(Storable):
    """One series' rows so far.

    Attributes
    ----------
    times : ndarray, shape (n,)
        As in Rows, or the ticks of a clock. Of an array of returns, only the last is kept.
    levels : ndarray, shape (n,)
        The log-prices, or the cumulative sum of the log-returns.
    calendar : Calendar or None
        That of the fitted sample, if it has dates.
    """

    times: Array
    levels: Array
    calendar: Calendar | None = None


@dataclass(frozen=True, eq=False)
class Source(Storable):
    """The layout of a fit's input, and its rows.

    Attributes
    ----------
    series : tuple of d SeenRows
    options : dict
        Fields of PriceOptions: the layout, `columns`, `kind` and `percent`.
    time_kind : str or None
        As in Rows.
    is_daily, is_table : bool
    has_prices : bool
        Whether the `levels` of the series are log-prices.
    clock : float
        The seconds between the ticks at which prices were sampled, or 0.
    high_low : list of two str, or empty
    realised : str or None
        The columns of the measurements.
    """

    series: tuple[SeenRows, ...]
    options: dict[str, Any]
    time_kind: str | None = None
    is_daily: bool = False
    is_table: bool = False
    has_prices: bool = False
    clock: float = 0.0
    high_low: Sequence[str] = ()
    realised: str | None = None

    @classmethod
    def from_times(cls, times: Array | None, row_count: int, series_count: int) -> Self:
        """Describe an input of which only the `times` of its `row_count` returns are known."""
        time_kind = "M" if times is not None and times.dtype.kind == "M" else None
        last = (
            convert_to_seconds(times[-1:]) if time_kind and times is not None else [row_count - 1.0]
        )
        return cls(
            (SeenRows(np.array(last), np.zeros(1)),) * series_count, {"kind": "returns"}, time_kind
        )

    @classmethod
    def from_input(
        cls,
        data: Any,
        options: PriceOptions,
        dataset: ReturnSeries,
        log: PreprocessingLog,
        cycle_lengths: Sequence[int],
    ) -> Self:
        """Describe the `data` from which `dataset` and `log` were read with `options`."""
        if dataset.times is None:
            return cls.from_times(None, len(dataset), dataset.dimension)
        reading, seconds = log.reading, convert_to_seconds(dataset.times)
        kind = next(kind for kind in KINDS if kind in reading["columns"])
        kept = {name: _to_storable(getattr(options, name)) for name in LAYOUT_OPTIONS}
        columns = reading["columns"][kind]
        if len(set(columns)) < len(columns):
            columns = _to_storable(options.columns)
        kept |= {"columns": columns, "kind": kind, "percent": options.percent}
        # Durations are the times that are described in text without being dates.
        time_kind = "M" if dataset.times.dtype.kind == "M" else None
        if time_kind is None and reading["first_time"] is not None:
            time_kind = "m" if isinstance(reading["first_time"], str) else "f"
        has_calendar = time_kind in ("M", "m")
        clock = convert_step(options.clock, "the clock")[0] if options.clock else 0.0
        if TICK_REASON in log.rows_left_out:
            clock = clock or compute_median_step(np.diff(seconds))
        source = cls(
            (), kept, time_kind, has_calendar and is_daily(seconds), is_table(data), clock=clock
        )

        prices = {}
        if kind.endswith("prices") and _is_rereadable(data):
            prices = source._read_prices(data, options, dataset.names)
        series = []
        for column, name in enumerate(dataset.names):
            returns = dataset.values[:, column] * dataset.get_factors(column)
            times, returns = seconds[~np.isnan(returns)], returns[~np.isnan(returns)]
            calendar = Calendar.from_times(times, cycle_lengths[column]) if has_calendar else None
            if (rows := prices.get(name)) is None:
                series.append(SeenRows(times, np.cumsum(returns), calendar))
                continue
            rows = rows.select_rows(~np.isnan(rows.values) & (rows.times <= times[-1]))
            rows = rows.select_rows(np.diff(rows.times, append=np.inf) > 0)
            indices = np.searchsorted(rows.times, times, side="right") - 1
            rows = rows.select_rows(indices if clock else slice(max(indices[0] - 1, 0), None))
            levels = to_logarithms(rows, kind, options.percent, name)
            series.append(SeenRows(times if clock else rows.times, levels, calendar))
        return replace(source, series=tuple(series), has_prices=bool(prices))

    def _read_prices(
        self, data: Any, options: PriceOptions, names: Sequence[str]
    ) -> dict[str, Any]:
        """Read the prices, of which `read_returns` keeps only the differences."""
        if not self.is_table:
            return reader.read_array_rows(data, names)
        table = reader.open_rows(data, options)
        options = replace(options, columns=self.options["columns"], extra_columns=None)
        return reader.read_table_rows(table, options, names, self.is_daily)


def to_logarithms(rows: reader.Rows, kind: str, percent: bool | None, name: str) -> Array:
    """Convert the `rows` of the series `name` to log-prices or log-returns."""
    values = rows.values / 100 if percent and not rows.has_percent_sign else rows.values
    if kind not in ("prices", "simple-returns"):
        return values
    bound = 0 if kind == "prices" else -1
    if (is_invalid := values <= bound).any():
        raise InputError(
            f"{name!r} has {rows.values[is_invalid][0]:g} in data row "
            f"{rows.indices[is_invalid][0] + 1}, but {kind} must exceed {bound}: see "
            f"{format_option('kind')}"
        )
    return np.log(values) if kind == "prices" else np.log1p(values)


def _is_rereadable(data: Any) -> bool:
    """Tell whether `data` can be read again, unlike a pipe or a stream of record batches."""
    return Path(data).is_file() if isinstance(data, str | os.PathLike) else isinstance(data, Sized)


def _to_storable(option: Any) -> Any:
    """Convert an option, or each of its items, to None, an integer or text."""
    if option is None or isinstance(option, str | int):
        return option
    items = as_list(option)
    return str(option) if len(items) == 1 and items[0] is option else list(map(_to_storable, items))
