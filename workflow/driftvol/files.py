"""Atomic file output."""

import csv
import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

lazy import psutil

# What np.load and json raise on a truncated or corrupted archive.
CORRUPTION_ERRORS = (
    BadZipFile,
    EOFError,
    KeyError,
    NotImplementedError,
    OSError,
    RuntimeError,
    ValueError,
    zlib.error,
)


@contextmanager
def write_atomically(target: str | Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` only if the block succeeds."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays last because writers choose their format by it.
    temporary = target.with_name(f".temporary-{os.getpid()}-{target.name}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def remove_abandoned_files(directory: Path) -> None:
    """Remove the temporary files in `directory` whose processes on this host have ended."""
    for path in directory.glob(".temporary-*"):
        match = re.match(r"\.temporary-(\d{1,9})-", path.name)
        if match and path.is_file() and not psutil.pid_exists(int(match[1])):
            path.unlink(missing_ok=True)


def write_text(target: str | Path, text: str) -> None:
    """Write `text` to `target` atomically, as UTF-8 with LF line ends."""
    with write_atomically(target) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_csv(
    target: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str], digits: int = 8
) -> None:
    """Write the `columns` of `rows` atomically, floats to `digits` significant digits."""
    write_csv_rows(target, chain([columns], (map(row.get, columns) for row in rows)), digits)


def write_csv_rows(target: Path, rows: Iterable[Iterable[Any]], digits: int) -> None:
    """Write `rows`, the header first, atomically, floats to `digits` significant digits."""
    float_format = f"%.{digits}g"
    with (
        write_atomically(target) as temporary,
        temporary.open("w", newline="", encoding="utf-8") as stream,
    ):
        csv.writer(stream, lineterminator="\n").writerows(
            [_format_field(value, float_format) for value in row] for row in rows
        )


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _format_field(value: Any, float_format: str) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else float_format % value
    return escape_formula(value) if isinstance(value, str) else value
