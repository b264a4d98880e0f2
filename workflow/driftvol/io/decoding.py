"""A text file, compressed file or workbook as UTF-8 text with LF line ends."""

import io
import re
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle, infer_compression
lazy from bs4 import UnicodeDammit

from driftvol.errors import InputError, format_option
from driftvol.io.options import FileOptions
from driftvol.io.workbook import read_sheet
from driftvol.numerics.arrays import require_within_limit

# The documented limits.
MAX_BYTES, MAX_WORKBOOK_BYTES, MAX_LINE_BYTES = 4_000_000_000, 200_000_000, 10_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
MAX_UNCHECKED_BYTES = 1 << 29  # of decompressed text that is held before its full size is known
MIN_PROJECTED_BYTES = 1 << 27  # of text, from which a file's rate of expansion is taken as known
BLOCK_BYTES = 1 << 22  # the limits are checked after each block
MAX_NON_DATA_LINES = 300  # the allowance for titles and footers in the limit on rows


def read_text(path: Path, options: FileOptions) -> bytearray:
    """Return the contents of `path`. A sheet becomes tab-separated text.

    The ends of a bytearray can be deleted without a copy of the rest.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    _require_size(path, path.stat().st_size, MAX_WORKBOOK_BYTES if is_workbook else MAX_BYTES)
    try:
        data = _format_cells(read_sheet(path, options.sheet)) if is_workbook else _decompress(path)
    except InputError, MemoryError:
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
    return bytearray(cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n"), "utf8")


def _require_size(subject: Path | str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{subject} exceeds the limit of {limit:,} bytes")


def _decompress(path: Path) -> bytearray:
    data, unchecked_size = bytearray(), max(MAX_UNCHECKED_BYTES, path.stat().st_size)
    for block in _read_blocks(path):
        if len(data) <= unchecked_size < len(data) + len(block):
            deque(_read_blocks(path), maxlen=0)  # checks the limits without holding the text
        data += block
    return data


def _read_blocks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed contents of `path`. Raise InputError once they exceed a limit."""
    size = line_count = line_start = 0
    with ExitStack() as stack:
        stream, is_zip = stack.enter_context(path.open("rb")), path.suffix.lower() == ".zip"
        source = (
            _open_zip_member(stack.enter_context(zipfile.ZipFile(stream)), path)
            if is_zip
            else stream
        )
        compression = None if is_zip else infer_compression(path, "infer")
        handles = stack.enter_context(
            get_handle(source, "rb", compression=compression, is_text=False)
        )
        while block := handles.handle.read(BLOCK_BYTES):
            if line_end := max(block.rfind(b"\n"), block.rfind(b"\r")) + 1:
                line_start = size + line_end
            size, line_count = size + len(block), line_count + count_bytes(block, b"\n")
            _require_size(path, size, MAX_BYTES)
            if size > MIN_PROJECTED_BYTES:
                subject = f"{path}, at the rate at which its first {size:,} bytes expand,"
                _require_size(subject, size * path.stat().st_size // stream.tell(), MAX_BYTES)
            _require_size(f"line {line_count + 1} of {path}", size - line_start, MAX_LINE_BYTES)
            require_within_limit(line_count - MAX_NON_DATA_LINES)
            yield block


def _open_zip_member(archive: zipfile.ZipFile, path: Path) -> Any:
    """Open the one file in `archive`, apart from directories and the hidden files of macOS."""
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", name)]
    if len(names) != 1:
        raise InputError(f"{path} must hold one file, not {len(names)}: extract the table")
    return archive.open(names[0])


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
