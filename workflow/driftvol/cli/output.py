"""Writing a fit's files, and printing its summary."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from itertools import chain
from pathlib import Path

lazy import pandas as pd
lazy from matplotlib.figure import Figure

from driftvol.api.fit import Fit, Report
from driftvol.errors import InputError
from driftvol.files import remove_abandoned_files, write_atomically, write_csv_rows, write_text
from driftvol.progress import show_progress
lazy from driftvol.plotting.style import apply_style, save_figure

FIGURE_FORMATS = ("png", "pdf", "svg")
FIT_FILE, SUMMARY_FILE = "fit.npz", "summary.json"
DPI = 130  # an 11-inch figure then fits a laptop screen
CSV_DIGITS = 15  # all the decimal digits that a double preserves


def require_output_directory(output_directory: Path) -> None:
    """Raise InputError, before any work is done, if `output_directory` cannot be written."""
    path = output_directory.absolute()
    existing = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
    if not existing.is_dir():
        raise InputError(f"--out must be a directory, and {existing} is a file")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--out must be writable, and {existing} is not")


def write_results(
    fit: Report, output_directory: Path, input_file: Path, formats: Sequence[str]
) -> None:
    """Write the tables, figures, summary and any saved fit; then print the summary.

    Every file is written in full before any replaces an earlier one. Files that an earlier run
    wrote and this one does not are removed, so that the directory describes one fit.
    """
    names = _write_files(fit, output_directory, input_file, formats)
    report = f"{fit.summary()}\nWrote {', '.join(names)} to {output_directory}"
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(report.encode(encoding, "replace").decode(encoding))


@show_progress("Writing the results")
def _write_files(
    fit: Report, output_directory: Path, input_file: Path, formats: Sequence[str]
) -> list[str]:
    tables = fit.to_tables()
    figures = [f"figure.{suffix}" for suffix in dict.fromkeys(formats)]
    names = [*tables, *figures, *[FIT_FILE] * isinstance(fit, Fit), SUMMARY_FILE]
    previous = [
        path for path in _list_previous_outputs(output_directory) if not path.samefile(input_file)
    ]
    for target in (output_directory / name for name in names):
        if os.path.lexists(target) and target not in previous:
            raise InputError(
                f"the results would replace {target}, which is not an unchanged result of an "
                "earlier run: move it, or choose another --out"
            )
    remove_abandoned_files(output_directory)
    summary = fit.to_dict() | {"input": input_file.name, "version": version("driftvol")}
    with ExitStack() as stack, apply_style():
        temporary = {
            name: stack.enter_context(write_atomically(output_directory / name)) for name in names
        }
        for name, table in tables.items():
            _write_table(temporary[name], table)
        save_figure(fit.plot(Figure()), [temporary[name] for name in figures], DPI)
        if isinstance(fit, Fit):
            fit.save(temporary[FIT_FILE])
        checksums = {name: _compute_checksum(temporary[name]) for name in names[:-1]}
        summary |= {"files": names, "checksums": checksums}
        text = json.dumps(summary, indent=2, allow_nan=False)
        write_text(temporary[SUMMARY_FILE], f"{text}\n")
    for path in previous:
        if path.name not in names:
            path.unlink()
    return names


def _write_table(target: Path, table: pd.DataFrame) -> None:
    # Formatting times by column is ten times faster than by Timestamp.
    columns = (column for _, column in table.items())
    values = ((column.astype(str) if column.dtype.kind == "M" else column) for column in columns)
    rows = zip(*(column.tolist() for column in values), strict=True)
    write_csv_rows(target, chain([table.columns], rows), CSV_DIGITS)


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _list_previous_outputs(output_directory: Path) -> list[Path]:
    """List the unchanged files that the directory's summary.json names. Others are the user's."""
    try:
        summary = json.loads((output_directory / SUMMARY_FILE).read_bytes())
        names = set(summary["files"] if {"format_version", "left_out"} <= set(summary) else ())
        checksums = dict(summary.get("checksums", ()))  # earlier versions wrote none
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return []
    paths = [path for path in output_directory.iterdir() if path.name in names and path.is_file()]
    return [
        path
        for path in paths
        if path.name not in checksums or checksums[path.name] == _compute_checksum(path)
    ]
