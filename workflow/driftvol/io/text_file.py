"""Splitting delimited text into a header and columns of strings."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError, format_option
from driftvol.io.cells import SAMPLE_SIZE, TEXT_DTYPE, classify_cell, format_names
from driftvol.io.decoding import MAX_NON_DATA_LINES, convert_aligned_columns, count_bytes, read_text
from driftvol.io.layout import HEADER_OPTIONS, WHITESPACE, Layout, Row, detect_separator
from driftvol.io.options import TableOptions
from driftvol.io.regular_rows import read_regular_rows

MAX_FOOTER_ROWS, MAX_COLUMNS = 20, 100_000  # chosen during development; the documented limit
MIN_FILLED_FRACTION = 0.6  # of lines; a double-spaced file has 0.5
SAMPLE_BYTES = 1 << 21  # bounds the lines that are inspected, in a very wide table
CHUNK_CELLS, MIN_CHUNK_ROWS = 500_000, 200  # pandas needs about 50 bytes a cell
# A line like "#a1,0.5" is data, and "#N/A" is a missing value.
_COMMENT = r"(?m)^#(?!N/A|[A-Z/0]+[!?])(?:[ \t#!@].*|(?!.*{} *\"?[-+.]?\d).*)\n"
_SEPARATOR_OPTION = format_option("separator")


class TextFile:
    """A file's `header` rows, its `width` in columns, and readers of its data rows.

    A row that has all the `requested` column names is part of the header. The lines that are
    neither header nor data are counted in `log`.
    """

    def __init__(
        self, path: Path, options: TableOptions, requested: Collection[str], log: PreprocessingLog
    ) -> None:
        self.header: list[Row] = []
        self._path, self._options, self._log = path, options, log
        self._data = read_text(path, options)
        del self._data[: self._find_line_start(options.skip_rows or 0)]
        log.exclude_lines("lines above the data", options.skip_rows or 0)
        separator = options.separator or detect_separator(self._list_lines(), options.decimal)
        names = {"tab": "\t", "fixed": "\t", "whitespace": WHITESPACE}
        self._separator = separator = names.get(separator, separator)
        self._separator_pattern = separator if separator == WHITESPACE else re.escape(separator)
        if options.separator == "fixed":
            self._data = convert_aligned_columns(self._data)
        comment = self._remove_comments()
        layout = self._remove_header(requested)
        self._remove_footer(layout)
        rows = self.header or layout.rows[layout.data_start :]
        if not self.header and len({len(row) for row in rows if row}) > 1:
            rows = self._split_lines(self._data.decode().split("\n"))[0]  # paths of any length
        self.width = max(map(len, rows))
        is_text_comment = {*map(classify_cell, comment)} - {""} == {"text"}
        if not self.header and len(comment) == self.width and is_text_comment:
            self.header = [comment]  # as numpy.savetxt writes it
        if len(self.header) == 1 and layout.has_row_names(self.header[0]):
            self.header, self.width = [["", *self.header[0]]], self.width + 1
        # A blank line is a missing value in a single column, and several may separate paths.
        is_single_column = not any(any(row[1:]) for row in layout.rows[layout.header_start :])
        is_double_spaced = sum(map(bool, layout.rows)) < MIN_FILLED_FRACTION * len(layout.rows)
        self._keeps_blank_lines = is_single_column or (
            count_bytes(self._data, b"\n\n") > 1 and not is_double_spaced
        )
        # Runs of spaces hide which cell of a short row is empty, unless each row is a whole path.
        has_columns = self.header or requested or (separator == WHITESPACE and b"  " in self._data)
        self._needs_full_rows = separator == WHITESPACE and has_columns

    def read_sample(self) -> pd.DataFrame:
        """Read the first data rows as text."""
        rows = filter(any, self._split_lines(self._list_lines())[0])
        cells = [(row + [""] * self.width)[: self.width] for row in islice(rows, SAMPLE_SIZE)]
        return pd.DataFrame(cells, columns=range(self.width), dtype=object)

    def read_columns(self, columns: Sequence[int]) -> pd.DataFrame:
        """Read the `columns`, by index, of all the data rows as text."""
        if self._separator != WHITESPACE:
            with suppress(pa.ArrowInvalid):
                layout = self._separator, self.width, columns, self._keeps_blank_lines
                return read_regular_rows(self._data, *layout)
        return self._read_ragged_rows(columns)

    def _read_ragged_rows(self, columns: Sequence[int]) -> pd.DataFrame:
        """Read with pandas, which is slower but pads short rows and skips runs of spaces."""
        chunks, has_quotes = [], b'"' in self._data
        keeps_blanks = self._keeps_blank_lines
        lines = [line for line in self._list_lines() if keeps_blanks or line.strip(" \n")]
        first_row = next(iter(self._split_lines(lines)[0]), [])
        try:
            for chunk in pd.read_csv(
                pa.BufferReader(self._data),
                sep=self._separator,
                # An extra column reveals a long row. pandas warns if the first row has more.
                names=range(max(self.width + 1, len(first_row))),
                index_col=False,
                dtype=TEXT_DTYPE,
                na_filter=False,
                skipinitialspace=self._separator != " ",
                skip_blank_lines=not keeps_blanks,
                low_memory=False,
                chunksize=max(CHUNK_CELLS // self.width, MIN_CHUNK_ROWS),
            ):
                self._require_aligned_cells(chunk, has_quotes)
                chunks.append(chunk[list(columns)])
        except pd.errors.ParserError as error:
            if "EOF inside string" in str(error):
                line = self._data[: self._data.rfind(b'"')].rsplit(b"\n", 1)[-1].decode() + '"'
                location = self._describe_line(re.escape(line))
                raise InputError(f"{location} never closes a quote") from None
            raise InputError(f"the data are not one table: {error}; see {HEADER_OPTIONS}") from None
        return pd.concat(chunks, ignore_index=True) if chunks[1:] else chunks[0]

    def _require_aligned_cells(self, chunk: pd.DataFrame, has_quotes: bool) -> None:
        reject, width = partial(self._reject_rows, chunk), self.width
        for _, cells in chunk.items() if has_quotes else ():
            multiline = cells[cells.str.contains("\n", regex=False)]
            has_rows = multiline.str.count(self._separator_pattern) >= width - 1
            reject(has_rows, "opens a quote that encloses the next rows: remove or close it")
        problem = f"has over {width} cells: see {_SEPARATOR_OPTION}, {HEADER_OPTIONS}"
        reject(chunk[width].str.strip() != "", problem)
        if self._needs_full_rows:
            problem = f"has under {width} cells: pass fixed or ' ' as {_SEPARATOR_OPTION}"
            reject((chunk[width - 1] == "") & (chunk[0] != ""), problem)

    def _reject_rows(self, chunk: pd.DataFrame, is_invalid: pd.Series, problem: str) -> None:
        if is_invalid.any():
            text = "\0".join(filter(None, chunk.loc[is_invalid.idxmax()])).split("\n")[0]
            line = self._describe_line(r"[^\w\n]+".join(map(re.escape, text.split("\0"))))
            raise InputError(f"{line} {problem}")

    def _describe_line(self, pattern: str) -> str:
        """Name the file's first line that begins with `pattern`, for a message."""
        text = read_text(self._path, self._options).decode()
        match = re.search(rf"(?m)^[^\w\n]*{pattern}.*", text)
        number = text.count("\n", 0, match.start()) + 1 if match else 0
        return f"line {number} ({match[0][:100]!r})" if match else "a line"

    def _find_line_start(self, index: int) -> int:
        """Return the offset of the line at `index`, or the end of the data if there are fewer."""
        match = re.match(rb"(?:.*\n|.+){0,%d}+" % min(index, len(self._data)), self._data)
        return match.end() if match else 0

    def _list_lines(self) -> list[str]:
        end = self._data.find(b"\n", SAMPLE_BYTES) + 1 or None
        lines = islice(io.BytesIO(self._data[:end]), MAX_NON_DATA_LINES)
        return [line.decode() for line in lines]

    def _split_lines(self, lines: list[str]) -> tuple[list[Row], list[int]]:
        """Return the rows, and the number of lines before each row and after the last."""
        delimiter = self._separator
        if delimiter == WHITESPACE:
            delimiter, lines = " ", [" ".join(line.split()) for line in lines]

        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=self._separator != " ")
        try:
            pairs = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        except csv.Error as error:
            raise InputError(f"a line has an open quote or no separator: {error}") from None
        if any(len(row) > MAX_COLUMNS for row, _ in pairs):
            raise InputError(f"a line has over {MAX_COLUMNS:,} cells: transpose the table")
        return [row for row, _ in pairs], [0, *(count for _, count in pairs)]

    def _remove_comments(self) -> Row:
        """Remove the comment lines, and return the cells of the last one at the top."""
        top = re.match(rb"(?:#+(.*\n))+", self._data)
        cells = self._split_lines([top[1].decode()])[0][0] if top else []
        if b"#" in self._data:
            pattern = _COMMENT.format(self._separator_pattern).encode()
            data, count = re.subn(pattern, b"", self._data)
            self._data = bytearray(data)
            self._log.exclude_lines("comment and footer lines", count)
        return cells

    def _remove_header(self, requested: Collection[str]) -> Layout:
        rows, line_counts = self._split_lines(self._list_lines())
        layout = Layout(rows, requested, self._options.header_rows)
        start, stop = layout.header_start, layout.data_start
        self.header = rows[start:stop]
        self._log.exclude_lines("lines above the data", sum(map(any, rows[:start])))
        first, last = (self._find_line_start(line_counts[index]) for index in (start, stop))
        header_bytes = b"\n" + self._data[first:last]
        del self._data[:last]
        # A search for one byte is far faster, and most data lack some letter of their header.
        may_repeat = self.header and all(byte in self._data for byte in set(header_bytes))
        if may_repeat and (count := self._data.count(header_bytes)):
            self._log.exclude_lines("repeated headers", count)
            self._data = self._data.replace(header_bytes, b"\n")
        return layout

    def _remove_footer(self, layout: Layout) -> None:
        if self._options.max_rows is not None:
            end = self._find_line_start(self._options.max_rows)
            count = len(self._data[end:].strip().splitlines())
            self._log.exclude_lines("lines after max_rows", count)
            del self._data[end:]
        lines = self._data[-SAMPLE_BYTES:].rsplit(b"\n", MAX_FOOTER_ROWS)[1:]
        rows = [self._split_lines([line.decode()])[0][0] for line in lines]
        start = len(rows) - layout.count_footer_rows(rows)
        if labels := [next(filter(None, row)) for row in rows[start:] if any(row)]:
            self._log.exclude_lines("comment and footer lines", len(labels))
            self._log.notes.append(f"The last lines were read as a footer: {format_names(labels)}.")
        del self._data[len(self._data) - len(b"\n".join(lines[start:])) :]
        if not self._data or self._data.isspace():
            raise InputError("the file has no rows of numbers below its header")
