"""The options of the readers. Importing them does not import pandas."""

from argparse import BooleanOptionalAction
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from driftvol.datasets.durations import DAY, YEAR
from driftvol.errors import InputError, require_one_of
from driftvol.options import define_option, list_options

KINDS = ("prices", "log-prices", "returns", "simple-returns")
DATE_ORDERS = ("dmy", "mdy", "ymd")
SEPARATOR_NAMES = ("tab", "whitespace", "fixed")
SECONDS_PER_UNIT = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": DAY, "year": YEAR}


@dataclass(frozen=True)
class FileOptions:
    """Where a file holds its table. A field that is None is inferred."""

    sheet: str | None = define_option(None, "the sheet of a workbook", metavar="NAME")
    encoding: str | None = define_option(
        None, "such as shift_jis (default: UTF-8, UTF-16 or Windows-1252)", metavar="NAME"
    )
    separator: str | None = define_option(
        None, "one character, tab, whitespace, or fixed for aligned columns", metavar="MARK"
    )
    skip_rows: int | None = define_option(
        None, "the number of lines above the header", type=int, metavar="N"
    )
    header_rows: int | None = define_option(
        None, "the number of header rows; 0 if there is none", type=int, metavar="N"
    )
    max_rows: int | None = define_option(
        None, "read only this many lines below the header", type=int, metavar="N"
    )

    def __post_init__(self) -> None:
        for name, field in list_options(self).items():
            value, argument = getattr(self, name), field.metadata.get("argument", {})
            if value is not None and "choices" in argument:
                require_one_of(value, argument["choices"], name)
            is_count = isinstance(value, Integral) and int(value) >= 0
            if value is not None and argument.get("type") is int and not is_count:
                raise InputError(f"{name} must be a non-negative integer, not {value!r}")
        mark = self.separator
        is_character = isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
        if mark is not None and not is_character:
            require_one_of(mark, SEPARATOR_NAMES, "separator, unless it is one character,")


@dataclass(frozen=True)
class TableOptions(FileOptions):
    """How the cells of a table are written. A column is given by name, or by position from 1."""

    time: Hashable | None = define_option(
        None, "the column of times, dates or frames; '' for none (default: found)", metavar="COL"
    )
    date_order: str | None = define_option(
        None, "the order of day, month and year in dates like 01/02/03", choices=DATE_ORDERS
    )
    date_format: str | None = define_option(
        None,
        "of the time column: a strptime format such as %%d%%m%%Y or %%M:%%S; unix; excel; number",
        metavar="FORMAT",
    )
    decimal: str | None = define_option(
        None, "the decimal mark: . or ,", choices=(".", ","), metavar="MARK"
    )
    missing: Any = define_option(
        None, "additional codes for a missing value, such as -99.99", nargs="*", metavar="CODE"
    )


@dataclass(frozen=True)
class TrackOptions(TableOptions):
    """How a table holds its paths. With no `value`, it is wide or has a single column."""

    value: Hashable | list[Hashable] | None = define_option(
        None,
        "the column of positions, by name or as 1, 2, ... Omit for a wide table",
        nargs="+",
        metavar="COL",
    )
    path: Hashable | None = define_option(
        None, "the column that names each row's path; '' for one path", metavar="COL"
    )
    paths_in: str | None = define_option(
        None, "for a wide table (default: found)", choices=("rows", "columns")
    )
    time_unit: str | None = define_option(
        None,
        "for timestamps (default: the longest that is no longer than the median step)",
        choices=tuple(SECONDS_PER_UNIT),
    )
    angle_check: bool | None = define_option(
        None, "reject positions that wrap around like angles", action=BooleanOptionalAction
    )


@dataclass(frozen=True)
class PriceOptions(TableOptions):
    """How a table holds its prices or returns."""

    columns: Sequence[Hashable] | Hashable | None = define_option(
        None, "the columns of prices, by name or as 1, 2, ...", nargs="+", metavar="COL"
    )
    ticker: Hashable | None = define_option(
        None, "the column that names each row's asset; '' for none (default: found)", metavar="COL"
    )
    tickers: Sequence[str] | str | None = define_option(
        None, "the assets to read from that column (default: all)", nargs="+", metavar="NAME"
    )
    kind: str | None = define_option(
        None, "what the columns hold (default: prices); returns are log-returns", choices=KINDS
    )
    percent: bool | None = define_option(
        None, "whether returns are in percent", action=BooleanOptionalAction
    )
    start: Any = define_option(None, "the first date to use, such as 2020-03", metavar="DATE")
    end: Any = define_option(None, "the last date to use, inclusive", metavar="DATE")
    periods_per_year: float | None = define_option(
        None, "default: from the dates; with none, results are per period", type=float, metavar="P"
    )
    clock: float | None = define_option(
        None, "sample intraday prices this often (default: chosen)", type=float, metavar="SECONDS"
    )
    extra_columns: Sequence[Hashable] | None = None  # to read into ReturnSeries.extra_columns


def as_list(value: Any) -> list[Any]:
    """Convert an option that is None, one item or an iterable of items to a list."""
    if value is None:
        return []
    return [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
