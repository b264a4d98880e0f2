"""One view of a file or a data frame: its columns, found by name or position, and their cells."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, permutations, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError, format_option, reject_options
from driftvol.io import cells
from driftvol.io.cells import SAMPLE_SIZE, TEXT_DTYPE, classify_cell, format_names, normalise_name
from driftvol.io.options import FileOptions, TableOptions, as_list
from driftvol.io.text_file import TextFile
from driftvol.numerics.arrays import Array, require_within_limit
from driftvol.options import list_options

PARQUET_SUFFIXES = (".parquet", ".pq")
MAX_NAME_PARTS = 3  # DeepLabCut's individual, body part and coordinate
# Any other mark followed by three digits may group thousands.
_FRACTION = re.compile(r"-?(0[.,]\d+|\d+[.,](\d\d?|\d{4,}))")
_SENTINEL = r"-99(\.9+)?|-?9{3,}(\.9+)?"  # conventional codes for a missing value


@dataclass
class Table:
    """Columns addressed by index.

    Attributes
    ----------
    frame : DataFrame
        Labelled by column index. For a text file, the first rows until `load_columns` is called.
    headers : list of tuple
        Each column's cells in the header rows, without the empty ones.
    columns : list of int
        The columns of data. A data frame's index levels follow them, in `index_columns`.
    """

    frame: pd.DataFrame
    headers: list[tuple[Hashable, ...]]
    options: TableOptions
    columns: list[int]
    index_columns: list[int] = field(default_factory=list)
    loader: Callable[[Sequence[int]], pd.DataFrame] | None = None
    decimal_mark: str | None = None
    matched_names: dict[int, str] = field(default_factory=dict)

    def __getitem__(self, index: int) -> pd.Series:
        column = self.frame[index].rename(self.get_name(index))
        return column.astype("str") if column.dtype == TEXT_DTYPE else column

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def has_header(self) -> bool:
        """Whether any column of data has a name."""
        return any(self.headers[index] for index in self.columns)

    def get_name(self, index: int) -> str:
        """Return the name by which a column was found, or else its header or its position."""
        name = self.matched_names.get(index) or " ".join(map(str, self.headers[index]))
        return " ".join(name.split("\n")) or str(index + 1)

    def describe_columns(self) -> str:
        """List the names of the columns for a message."""
        return format_names(map(self.get_name, self.columns + self.index_columns))

    def match_columns(self, name: Hashable) -> list[int]:
        """List the columns called `name`: exactly, or up to case, header levels and a unit."""
        text = normalise_name(" ".join(map(str, name)) if isinstance(name, tuple) else name)
        candidates = [(index, self.headers[index]) for index in self.columns + self.index_columns]
        for list_variants, key in ((tuple, name), (_list_name_variants, text)):
            if matches := [index for index, parts in candidates if key in list_variants(parts)]:
                parts = [part for part in self.headers[matches[0]] if normalise_name(part) == text]
                if len(matches) == 1 and parts:
                    self.matched_names[matches[0]] = str(parts[0])
                return matches
        return []

    def find_column(self, name: Hashable) -> int:
        """Return the index of the column called `name`, or else at that position from 1."""
        matches = self.match_columns(name)
        if not matches and str(name).isdecimal() and int(str(name)) - 1 in self.columns:
            return int(str(name)) - 1
        if not matches:
            raise InputError(
                f"there is no column {name!r}; the columns are {self.describe_columns()}"
            )
        if not all(self.frame[index].equals(self.frame[matches[0]]) for index in matches[1:]):
            choices = ", ".join(f"{index + 1} ({self.get_name(index)!r})" for index in matches)
            raise InputError(
                f"{len(matches)} columns are named {name!r}: pass the position or the full name "
                f"of one of {choices}"
            )
        return matches[0]

    def get_type(self, index: int) -> str:
        """Return the most common `classify_cell` of a column's first cells; "" if all missing."""
        column = self.frame[index]
        if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.PeriodDtype):
            return "date"
        if column.dtype.kind in "fiu":
            return "number"
        types = Counter(classify_cell(str(cell).strip()) for cell in column.head(SAMPLE_SIZE))
        del types[""]
        return max(types, key=types.__getitem__, default="")

    def load_columns(self, columns: Iterable[int | None]) -> None:
        """Read all the rows of the `columns`. The others may no longer be available."""
        if self.loader:
            self.frame = self.loader(sorted({index for index in columns if index is not None}))
            self.loader = None

    def release_cells(self, columns: Iterable[int] | None = None) -> None:
        """Free the memory of the cells of these `columns`, by default of all."""
        self.frame = pd.DataFrame() if columns is None else self.frame.drop(columns=[*columns])
        pa.default_memory_pool().release_unused()

    def read_numbers(self, index: int) -> Array:
        """Read a column that is to be analysed, shape (n,), with NaN where missing."""
        values = cells.parse_numbers(self[index], self.options, self.decimal_mark)
        if len(values) and np.isnan(values).all():
            raise InputError(f"column {self.get_name(index)!r} is empty")
        self.reject_sentinels(values, f"column {self.get_name(index)!r}")
        return values

    def read_labels(self, index: int, columns: list[int]) -> tuple[Array, list[str]]:
        """Apply `encode_labels`. A number that marks missing values in `columns` stays a label."""
        codes = cells.list_text_codes(self.options)

        def count_missing(*missing: str) -> list[int]:
            options, mark = replace(self.options, missing=missing), self.decimal_mark
            return [np.isnan(cells.parse_numbers(self[i], options, mark)).sum() for i in columns]

        numbers = set(map(str, as_list(self.options.missing))) - set(codes)
        codes += [code for code in numbers if count_missing(*codes) == count_missing(*codes, code)]
        return cells.encode_labels(self[index], codes)

    def reject_sentinels(self, values: Array, description: str) -> None:
        """Raise InputError for an outlier like -99.99 that may be a missing-value code."""
        for reduce in (np.fmin.reduce, np.fmax.reduce) if self.options.missing is None else ():
            extreme = reduce(values, axis=None, initial=np.nan)
            if re.fullmatch(_SENTINEL, f"{extreme:.7g}"):
                distances = np.abs(values[np.abs(values - extreme) > 0] - extreme)
                if len(distances) and distances.min() > np.ptp(distances):
                    raise InputError(
                        f"{description} has {extreme:.7g}, far from its other values: if that "
                        f"marks a missing value pass it as {format_option('missing')}, or else "
                        "pass '' there"
                    )


def open_table(
    data: Any, options: TableOptions, requested: Iterable[Any], log: PreprocessingLog
) -> Table:
    """Open a file, a pandas object, or any table with the Arrow C stream interface.

    Parameters
    ----------
    data : path, DataFrame, Series, Arrow or Polars table, or Table
    options : TableOptions
    requested : iterable
        The column names that the user gave, which help to find a file's header.
    log : PreprocessingLog
        Receives the counts of a file's lines that are not data.
    """
    if isinstance(data, Table):
        return data
    is_file = isinstance(data, str | os.PathLike)
    if is_file and Path(data).suffix.lower() not in PARQUET_SUFFIXES:
        names = [str(name) for name in requested if name not in (None, "")]
        return _convert_file(TextFile(Path(data), options, names, log), options)
    file_options = {name: getattr(options, name) for name in list_options(FileOptions)}
    reject_options(file_options, "with a text file or a workbook")
    if not isinstance(data, pd.DataFrame | pd.Series):
        try:
            data = _read_parquet(Path(data)) if is_file else _convert_arrow(data)
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"the data cannot be read as a table: {error}") from None
    require_within_limit(len(data))
    frame = data.to_frame("" if data.name is None else data.name) if data.ndim == 1 else data
    return _convert_frame(frame, options)


def _read_parquet(path: Path) -> pd.DataFrame:
    with parquet.ParquetFile(path) as file:
        require_within_limit(file.metadata.num_rows)
        return file.read(use_pandas_metadata=True).to_pandas(date_as_object=False)


def _convert_arrow(data: Any) -> pd.DataFrame | pd.Series:
    stream = pa.chunked_array(data)
    if pa.types.is_struct(stream.type):
        return pa.Table.from_struct_array(stream).to_pandas(date_as_object=False)
    return stream.to_pandas().rename(getattr(data, "name", None))


def _convert_frame(frame: pd.DataFrame, options: TableOptions) -> Table:
    names, index = list(frame.columns), frame.index
    columns = list(range(len(names)))
    frame = frame.set_axis(columns, axis=1).reset_index(drop=True)
    is_row_number = index.dtype.kind in "iu" and index.is_unique and not np.any(index[:1] > 1e5)
    if index.name is not None or not is_row_number:  # larger integers may be dates, like 20240131
        for level, name in enumerate(index.names):
            frame[len(names)] = index.get_level_values(level).array
            default = f"level_{level}" if index.nlevels > 1 else "index"
            names.append(default if name is None else name)
    levels = [name if isinstance(name, tuple) else (name,) for name in names]
    headers = [tuple(part for part in parts if str(part)) for parts in levels]
    return Table(frame, headers, options, columns, list(range(len(columns), len(names))))


def _convert_file(file: TextFile, options: TableOptions) -> Table:
    columns, levels = list(range(file.width)), file.header
    if len(set(zip_longest(*levels))) < file.width:  # merged cells name only their first column
        levels = [list(accumulate(row, _fill_cell)) for row in levels[:-1]] + levels[-1:]
    parts = (filter(None, texts) for _, *texts in zip_longest(columns, *levels))
    headers: list[tuple[Hashable, ...]] = [tuple(dict.fromkeys(texts)) for texts in parts]
    if len(levels) > 2 and levels[-1] and not any(levels[-1][1:]):
        headers[0] = (levels[-1][0],)  # pandas puts the level names above the name of its index
    sample = file.read_sample()
    texts = sample.iloc[:, : cells.MAX_TYPED_COLUMNS].to_numpy().ravel()
    marks = {"," if "," in cell else "." for cell in texts if _FRACTION.fullmatch(cell)}
    mark = marks.pop() if len(marks) == 1 else None
    return Table(sample, headers, options, columns, loader=file.read_columns, decimal_mark=mark)


def _fill_cell(previous: str, cell: str) -> str:
    return cell or previous


def _list_name_variants(parts: tuple[Hashable, ...]) -> set[str]:
    """List the normalised names of a column: its header cells, alone or joined, without a unit."""
    words = [normalise_name(part) for part in parts]
    orders = (order for count in range(MAX_NAME_PARTS) for order in permutations(words, count + 1))
    without_units = {re.sub(r" ?([(\[].*[)\]]|\*+)$", "", word) for word in words}
    return {*map(" ".join, orders), " ".join(words)} | without_units
