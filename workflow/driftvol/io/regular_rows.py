"""Reading delimited text with Arrow, on several threads, if every line is one full row."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from driftvol.io.decoding import count_bytes
from driftvol.numerics.threads import map_chunks

CHUNK_BYTES_PER_COLUMN = 1 << 13  # Arrow allocates every column again for each chunk
MIN_CHUNK_BYTES, MAX_CHUNK_BYTES = 1 << 22, 1 << 30  # the fastest tried, and half Arrow's limit


def read_regular_rows(
    data: bytearray, separator: str, width: int, columns: Sequence[int], keep_blank_lines: bool
) -> pd.DataFrame:
    """Read the `columns`, by index, of text with LF line ends as strings.

    Raises
    ------
    pyarrow.ArrowInvalid
        Unless each line is blank or has `width` cells, none of which begins with a space.
    """
    names = list(map(str, range(width)))
    types = {names[index]: pa.string() for index in columns}
    parsing = csv.ParseOptions(delimiter=separator, ignore_empty_lines=not keep_blank_lines)
    conversion = csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=[*types])

    def find_line_start(offset: int) -> int:
        return offset and (data.find(b"\n", offset) + 1 or len(data))

    def parse_lines(chunk: slice) -> list[pa.RecordBatch]:
        text = data[find_line_start(chunk.start) : find_line_start(chunk.stop)]
        if not text:
            return []
        paddings = (b"\n ", f"{separator} ".encode()) if b" " in text else ()
        if text.startswith(b" ") or any(count_bytes(text, padding) for padding in paddings):
            raise pa.ArrowInvalid("a cell begins with a space")
        reading = csv.ReadOptions(column_names=names, block_size=len(text), use_threads=False)
        table = csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
        if b'"' in text:
            line_count = count_bytes(text, b"\n") + (not text.endswith(b"\n"))
            if len(table) < line_count or count_bytes(text, b'"') % 2:
                raise pa.ArrowInvalid("a quote may span lines")
        return table.to_batches()

    size = min(max(MIN_CHUNK_BYTES, CHUNK_BYTES_PER_COLUMN * width), MAX_CHUNK_BYTES)
    chunks = map_chunks(parse_lines, len(data), size, "Splitting rows")
    table = pa.Table.from_batches(batch for batches in chunks for batch in batches)
    arrays = map(pd.arrays.ArrowExtensionArray, table.columns)
    return pd.DataFrame(dict(zip(columns, arrays, strict=True)), copy=False)
