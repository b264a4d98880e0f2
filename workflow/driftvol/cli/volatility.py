"""`driftvol volatility`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftvol.api.volatility.function import ReportOptions, fit_volatility
from driftvol.cli.arguments import add_file_arguments, add_method_arguments, add_option_arguments
from driftvol.cli.output import require_output_directory, write_results
from driftvol.io.options import PriceOptions


def add_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the command's arguments to `parser`."""
    add_file_arguments(parser)
    parser.add_argument(
        "--realised",
        "--realized",
        metavar="COL",
        help="a column of realised variance, to draw behind the estimate",
    )
    add_option_arguments(parser, "table", PriceOptions)
    add_option_arguments(parser, "summary", ReportOptions)
    add_method_arguments(parser, "volatility", arguments)


def run_command(file: Path, out: Path, formats: list[str], **options: Any) -> None:
    """Fit the prices in `file`, and write the results to the directory `out`."""
    require_output_directory(out)
    write_results(fit_volatility(file, **options), out, file, formats)
