"""Selection of a table's price columns and ticker column."""

from collections.abc import Hashable

from driftvol.datasets.return_series import require_few_series
from driftvol.errors import InputError, format_option
from driftvol.io.cells import format_names, is_time_name, normalise_name
from driftvol.io.options import PriceOptions, as_list
from driftvol.io.table import Table

# Each in order of preference.
PRICE_NAMES = (
    "adj close", "adjusted close", "adjclose", "adj. close", "close", "close/last", "closing price",
    "close price", "last", "last price", "price", "schluss", "schlusskurs", "clôture", "dernier",
    "cierre", "último", "終値", "收盘", "收盘价", "종가",
)  # fmt: skip
TICKER_NAMES = ("ticker", "symbol", "sym", "isin", "permno")
TEXT_TICKER_NAMES = ("instrument", "asset", "security", "name")  # with numbers, these may be prices


def list_ticker_columns(table: Table, options: PriceOptions, used_columns: list[int]) -> list[int]:
    """List the columns that may name each row's asset, best first, ignoring `used_columns`."""
    if options.ticker is not None:
        return [] if options.ticker == "" else [table.find_column(options.ticker)]
    for names, types in ((TICKER_NAMES, ("text", "number")), (TEXT_TICKER_NAMES, ("text",))):
        matches = [i for name in names for i in table.match_columns(name) if i not in used_columns]
        if matches := [index for index in matches if table.get_type(index) in types]:
            return matches if "number" in types else matches[:1]
    if options.tickers is not None:
        raise InputError(f"name the column of tickers with {format_option('ticker')}")
    return []


def find_price_columns(table: Table, options: PriceOptions) -> list[int]:
    """Return the indices of the columns in `options.columns`; none if it is not given."""
    names = as_list(options.columns)
    if isinstance(options.columns, tuple) and options.columns in table.headers:
        names = [options.columns]  # one column of a multi-level header
    require_few_series(len(names))
    columns = [_find_price_column(table, name) for name in names]
    if len(set(columns)) < len(columns):
        raise InputError(f"columns must be different, not {format_names(names)}")
    return columns


def infer_price_columns(table: Table, used_columns: list[int], is_file: bool) -> list[int]:
    """Return the columns of closing prices; or else the only one, or a data frame's only two."""
    unused_columns = [index for index in table.columns if index not in used_columns]
    for name in PRICE_NAMES:
        if matches := [index for index in table.match_columns(name) if index in unused_columns]:
            # Under a multi-level header, each asset has one.
            headers = {table.headers[index] for index in matches if len(table.headers[index]) > 1}
            return matches if len(matches) in (1, len(headers)) else [table.find_column(name)]
    if len(unused_columns) > 1:
        unused_columns = [index for index in unused_columns if _is_price_candidate(table, index)]
    if len(unused_columns) == 1 or (unused_columns and not is_file and len(table.columns) <= 2):
        return unused_columns
    raise InputError(f"choose from {table.describe_columns()} with {format_option('columns')}")


def find_extra_columns(
    table: Table, names: list[Hashable], price_columns: list[int]
) -> dict[str, dict[int, int]]:
    """Return for each of `names` and each price column that of the same asset, or the only one."""

    def find_column(name: Hashable, index: int) -> int:
        matches, parts = table.match_columns(name), set(table.headers[index])
        if len(matches) < 2 or len(table.headers[matches[0]]) < 2:
            return table.find_column(name)
        return max(matches, key=lambda match: len(parts.intersection(table.headers[match])))

    return {str(name): {i: find_column(name, i) for i in price_columns} for name in names}


def _is_price_candidate(table: Table, index: int) -> bool:
    """Exclude text, times, and the unnamed columns of a table that has a header."""
    header, cell_type = table.headers[index], table.get_type(index)
    if not table.has_header:
        return cell_type == "number"
    is_named = header not in ((), ("Unnamed: 0",))
    return is_named and cell_type in ("number", "") and not any(map(is_time_name, header))


def _find_price_column(table: Table, name: Hashable) -> int:
    """Under a multi-level header, the name of an asset selects its closing price."""
    matches = [index for index in table.match_columns(name) if len(table.headers[index]) > 1]
    for price_name in PRICE_NAMES if len(matches) > 1 else ():
        closes = [i for i in matches if price_name in map(normalise_name, table.headers[i])]
        if len(closes) == 1:
            table.matched_names[closes[0]] = " ".join(map(str, as_list(name)))
            return closes[0]
    return table.find_column(name)
