"""A text file, compressed file or workbook as UTF-8 text with LF line ends."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.io.common import get_handle
lazy from bs4 import UnicodeDammit

from driftvol.errors import InputError, format_option
from driftvol.io.cells import format_names
from driftvol.io.options import FileOptions
from driftvol.numerics.arrays import require_within_limit

MAX_BYTES, MAX_WORKBOOK_BYTES = 4_000_000_000, 200_000_000  # the documented limits
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
MIN_TABLE_CELLS = 40  # two columns of the fewest steps; a smaller sheet holds notes
BLOCK_BYTES = 1 << 22  # the limits are checked after each block
MAX_NON_DATA_LINES = 300  # the allowance for titles and footers in the limit on rows


def read_text(path: Path, options: FileOptions) -> bytearray:
    """Return the contents of `path`. A sheet becomes tab-separated text.

    The ends of a bytearray can be deleted without a copy of the rest.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    _require_size(path, path.stat().st_size, MAX_WORKBOOK_BYTES if is_workbook else MAX_BYTES)
    try:
        data = _read_sheet(path, options.sheet) if is_workbook else _decompress(path)
    except InputError:
        raise
    except Exception as error:  # each decompressor and workbook format has its own error types
        raise InputError(f"{path} is not a readable {path.suffix} file: {error}") from None
    if not is_workbook and (options.encoding or not data.isascii() or b"\0" in data):
        text = _decode(bytes(data), options.encoding).removeprefix("\ufeff")
        data = bytearray(text, "utf-8")
    for line_end in (b"\r\n", b"\r\n", b"\r"):  # twice, for CR CR LF
        data = data.replace(line_end, b"\n") if b"\r" in data else data
    return data


def count_bytes(data: bytes | bytearray, sequence: bytes) -> int:
    """Count a `sequence` of 1 or 2 bytes, overlaps included. Faster than `bytes.count`."""
    size, count = len(sequence), 0
    for block in range(0, len(data), BLOCK_BYTES):
        for start in range(block, block + size):
            length = min(BLOCK_BYTES, len(data) - start) // size
            words = np.frombuffer(data, f"<u{size}", length, start)
            count += int(np.count_nonzero(words == int.from_bytes(sequence, "little")))
    return count


def convert_aligned_columns(data: bytearray) -> bytearray:
    """Convert text whose columns are aligned with spaces to tab-separated text."""
    if not data.strip():
        return data
    options = {"header": None, "dtype": str, "na_filter": False, "infer_nrows": len(data)}
    return _format_cells(pd.read_fwf(io.BytesIO(data), **options))


def _format_cells(cells: pd.DataFrame) -> bytearray:
    text = cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return bytearray(text, "utf-8")


def _require_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{path} exceeds the limit of {limit:,} bytes")


def _decompress(path: Path) -> bytearray:
    data, line_count = bytearray(), 0
    with get_handle(path, "rb", compression="infer", is_text=False) as handles:
        while block := handles.handle.read(BLOCK_BYTES):
            data += block
            line_count += count_bytes(block, b"\n")
            _require_size(path, len(data), MAX_BYTES)
            require_within_limit(line_count - MAX_NON_DATA_LINES)
    return data


def _decode(data: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return data.decode(encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(f"check {format_option('encoding')}: {error}") from None
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or ""
    # Western languages have no run of four accented letters; other scripts decoded as cp1252 do.
    is_western = encoding == "cp1252" and not re.search("[^\0-\x7f]{4}", text)
    if "\0" in text or not (is_western or encoding.startswith("utf")):
        raise InputError(
            "the file is neither text in UTF-8, UTF-16 or Windows-1252 nor a workbook: for "
            f"another encoding, such as shift_jis or cp1251, pass {format_option('encoding')}"
        )
    return text


def _read_sheet(path: Path, name: str | None) -> bytearray:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, engine="calamine", na_filter=False
    )
    tables = [sheet_name for sheet_name, cells in sheets.items() if cells.size >= MIN_TABLE_CELLS]
    if name is None and len(tables) <= 1:
        name = next(iter(tables or sheets))
    if name not in sheets:
        raise InputError(f"choose one of the sheets {format_names(sheets)} with --sheet")
    return _format_cells(sheets[name].loc[:, (sheets[name] != "").any()])
