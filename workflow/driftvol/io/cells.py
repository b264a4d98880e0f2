"""Classification of cells and column names, and parsing of columns as numbers or labels."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from driftvol.errors import InputError, format_option
from driftvol.io.options import TableOptions, TrackOptions, as_list
from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_chunks

_MISSING_WORDS = ("NA", "N/A", "n.a.", "NaN", "NaT", "null", "None", "<NA>", "#N/A")
MISSING_CODES = frozenset(("", ".", "-", "--", "?")).union(
    _MISSING_WORDS, map(str.lower, _MISSING_WORDS), map(str.upper, _MISSING_WORDS)
)
MAX_LISTED_NAMES = 20  # keeps a message within a few lines
SAMPLE_SIZE, MAX_TYPED_COLUMNS = 100, 50  # the rows and columns whose types are inferred
CHUNK_SIZE = 1 << 16  # cells; a cast reports an invalid cell only after all the others
CLASSIFIED_CELL_COUNT = 1 << 14  # holds a file's first rows, which are classified several times
TEXT_DTYPE = pd.ArrowDtype(pa.string())  # read_csv fills it ten times faster than "str"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DURATION = (
    r"-?[\d.]+ ?(days?|hours?|hrs?|h|minutes?|min|seconds?|sec|[mµun]?s)(\b|\d)"
    r"|-?[\d.]+ ?d($|[\d ,])|P[\dT][\d.DTHM]*[DHMS]$"
)
_DATE = re.compile(
    r"(?i)([a-z]+,? )?(\d{1,4}[-/._年] ?\d\d?[-/._月] ?\d"  # 2024-01-31, Wed 31.01.24
    rf"|\d*(st|nd|rd|th)?[-/. ]*{MONTH}[a-z]*[-/., ]*\d)"  # 31 Jan 2024, Jan-24
    rf"|\d{{4}}([-/]\d\d|[- ]?Q\d)$|\d\d/\d{{4}}$|\d{{8}}[ T_-]+\d\d|\d+:\d\d|{DURATION}"
)
_NUMBER = re.compile(
    r"[-+\u2212(.,$€£¥\s]*\d[-+\u2212\d\s.,'\u2019()%$€£¥eE]*([dD][-+]\d+)?|[-+]?[Ii]nf(inity)?"
)
_TIME_NAME = re.compile(
    r"\b(date|time|datetime|timestamp|datum|zeit|t|frame|unix|epoch|days?|hours|minutes|seconds)\b"
)


@lru_cache(CLASSIFIED_CELL_COUNT)
def classify_cell(cell: str) -> str:
    """Return "number", "date" (also a time or a duration), "text", or "" for a missing value."""
    if cell in MISSING_CODES:
        return ""
    return "date" if _DATE.match(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def normalise_name(name: Hashable) -> str:
    """Remove differences of case, spacing and Unicode form from a column name."""
    return re.sub(r"[\s_<>]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def is_time_name(name: Hashable) -> bool:
    """Return whether a column name contains a word such as date, time or frame."""
    return bool(_TIME_NAME.search(normalise_name(name)))


def format_names(names: Iterable[Hashable]) -> str:
    """List the first `names` for a message."""
    quoted = [repr(name) for name in names]
    excess = len(quoted) - MAX_LISTED_NAMES
    return ", ".join(quoted[:MAX_LISTED_NAMES]) + f" and {excess} more" * (excess > 0)


def reject_cells(column: pd.Series, is_invalid: Array | pd.Series, problem: str) -> None:
    """Raise an InputError that shows the first invalid cell of `column`, if there is one."""
    if np.any(is_invalid):
        first_row, other_count = int(np.argmax(is_invalid)), np.count_nonzero(is_invalid) - 1
        raise InputError(
            f"column {column.name!r} has '{column.iloc[first_row]}' in data row {first_row + 1}"
            f"{f' (and {other_count:,} more like it)' if other_count else ''}, {problem}"
        )


def list_text_codes(options: TableOptions) -> list[str]:
    """List the codes for a missing value that are not numbers, so that any column may have them."""
    return [code for code in map(str, as_list(options.missing)) if classify_cell(code) != "number"]


def strip_text(column: pd.Series, codes: Iterable[Any] = ()) -> pd.Series:
    """Convert `column` to trimmed strings, with NaN for MISSING_CODES and for `codes`."""
    text = column.astype("str").str.strip()
    is_missing = text.isin([*MISSING_CODES, *map(str, codes)])
    return text.mask(is_missing) if is_missing.any() else text


def encode_labels(column: pd.Series, missing: list[str]) -> tuple[Array, list[str]]:
    """Encode the labels of `column` as integers, in order of appearance.

    Returns
    -------
    codes : ndarray of int, shape (n,)
        -1 where the cell is empty or in `missing`. "None" and "NA" are labels.
    labels : list of str
    """
    is_first = np.ones(len(column), dtype=bool)
    if column.dtype == "str":  # labels come in runs, so hash only the first cell of each
        is_first[1:] = column.array[1:] != column.array[:-1]
    codes, distinct = pd.factorize(column.array[is_first])
    text = pd.Series(distinct if column.dtype == "str" else list(map(str, distinct)), dtype="str")
    text = text.str.strip() if text.str.isascii().all() else text.str.strip().str.normalize("NFC")
    merged, labels = pd.factorize(text.mask(text.isin(["", *missing])))
    lengths = np.diff(np.flatnonzero(is_first), append=len(column))
    return np.append(merged, -1).astype(np.int32)[codes].repeat(lengths), labels.tolist()


def parse_numbers(column: pd.Series, options: TableOptions, table_mark: str | None = None) -> Array:
    """Convert `column` to finite floats, with NaN where missing.

    `table_mark`, the decimal mark of the table's other cells, resolves ambiguous cells.
    """
    if column.dtype.kind in "Mmbc":
        raise InputError(f"column {column.name!r} holds {column.dtype} values, not real numbers")
    if column.dtype.kind in "fiu":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values = _parse_text(column, options, table_mark)
    if isinstance(options, TrackOptions) and np.isinf(values).any():  # a tracker lost its target
        values = np.where(np.isinf(values), np.nan, values)
    for code in as_list(options.missing):
        with suppress(ValueError, TypeError):
            values = np.where(values == float(str(code).replace(",", ".")), np.nan, values)
    reject_cells(column, np.isinf(values), f"which is infinite: see {format_option('missing')}")
    return values


def _parse_text(column: pd.Series, options: TableOptions, table_mark: str | None) -> Array:
    has_commas = (options.decimal or table_mark) == ","
    if column.dtype == "str":
        with suppress(ValueError):  # nothing but plain numbers
            return _cast_plain_numbers(column, has_commas)
    text = strip_text(column, as_list(options.missing))
    with suppress(ValueError):  # plain numbers and missing values
        return _cast_plain_numbers(text, has_commas)
    # Patterns spell out [0-9]: for the shorthand, pandas goes through Python cell by cell.
    if text.str.contains(r"[^-+0-9.,eE]|-$").any():
        text = text.str.normalize("NFKC").str.replace("\u2212", "-")
        for pattern, replacement in (
            (r"\s*[$€£¥]\s*", ""),
            *[("([0-9])[ '\u2019]([0-9]{3})", r"\1\2")] * 2,  # twice, as the matches overlap
            (r"^\((.*)\)$", r"-\1"),
            (r"^(.*[0-9])-$", r"-\1"),
            (r"\s*%$", "e-2"),
            ("([0-9.])[dD]([-+][0-9]+)$", r"\1e\2"),  # Fortran's double precision
        ):
            text = text.str.replace(pattern, replacement, regex=True)
    invalid_masks = {
        mark: text.notna() & ~text.str.fullmatch(_build_number_pattern(mark))
        for mark in options.decimal or ".,"
    }
    mark = min(invalid_masks, key=lambda mark: invalid_masks[mark].sum())
    decimal_option = format_option("decimal")
    problem = f"which is not a number: see {format_option('missing')} and {decimal_option}"
    reject_cells(column, invalid_masks[mark], problem)
    if len(invalid_masks) == 2 and not any(mask.any() for mask in invalid_masks.values()):
        mark = table_mark or "."
        problem = f"whose comma may mark decimals or thousands: pass {decimal_option}"
        reject_cells(column, text.str.contains(",", regex=False) & (not table_mark), problem)
    return _cast_plain_numbers(text.str.replace("," if mark == "." else ".", ""), mark == ",")


def _build_number_pattern(decimal_mark: str) -> str:
    point, group = (",", r"\.") if decimal_mark == "," else (r"\.", ",")
    integer = f"([1-9][0-9]{{0,2}}({group}[0-9]{{2}})*({group}[0-9]{{3}})+|[0-9]+)"
    return f"[-+]?(({integer}({point}[0-9]*)?|{point}[0-9]+)([eE][-+]?[0-9]+)?|(?i:inf(inity)?))"


def _cast_plain_numbers(text: pd.Series, has_commas: bool) -> Array:
    """Raise ValueError if a cell has more than a sign, digits, a decimal mark and an exponent."""
    if has_commas:
        text = text.str.replace(".", "_").str.replace(",", ".")  # a point must not pass the cast
    return cast_text(text, pa.float64())


def cast_text(text: pd.Series, data_type: pa.DataType) -> Array:
    """Convert strings with Arrow's strict parsers, which raise ValueError for any other form."""
    strings, values = pa.array(text), np.empty(len(text), data_type.to_pandas_dtype())

    def cast_rows(rows: slice) -> None:
        values[rows] = strings[rows].cast(data_type)

    cast_rows(slice(SAMPLE_SIZE))  # fails far sooner than a chunk
    list(map_chunks(cast_rows, len(text), CHUNK_SIZE, "Converting cells"))
    return values
