"""`driftvol drift`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftvol.cli.arguments import add_file_arguments, add_method_arguments, add_option_arguments
from driftvol.cli.output import require_output_directory, write_results
from driftvol.io.options import TrackOptions
lazy from driftvol.api.drift.functions import fit_drift, fit_drift_by_group


def add_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the command's arguments to `parser`."""
    add_file_arguments(parser)
    add = parser.add_argument
    add("--dt", type=float, help="the time between rows, or between frames (default: 1)")
    add("--group", metavar="COL", help="fit each label in this column on its own")
    add_option_arguments(parser, "table", TrackOptions)
    add_method_arguments(parser, "drift", arguments)


def run_command(
    file: Path, out: Path, formats: list[str], group: str | None, **options: Any
) -> None:
    """Fit the paths in `file`, and write the results to the directory `out`."""
    require_output_directory(out)
    fit = fit_drift_by_group(file, group, **options) if group else fit_drift(file, **options)
    write_results(fit, out, file, formats)
