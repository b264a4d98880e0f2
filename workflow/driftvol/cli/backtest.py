"""`driftvol backtest`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftvol.api.volatility.backtest import backtest_volatility
from driftvol.api.volatility.options import BacktestOptions, RiskOptions
from driftvol.cli.arguments import add_file_arguments, add_option_arguments
from driftvol.cli.output import require_output_directory, write_results
from driftvol.cli.volatility import add_realised_argument
from driftvol.io.options import PriceOptions


def add_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the command's arguments to `parser`."""
    add_file_arguments(parser)
    add_realised_argument(parser)
    high_low_help = "columns with each period's highest and lowest price"
    parser.add_argument("--high-low", nargs=2, metavar=("HIGH", "LOW"), help=high_low_help)
    add_option_arguments(parser, "windows", BacktestOptions)
    add_option_arguments(parser, "risk", RiskOptions)
    add_option_arguments(parser, "table", PriceOptions)


def run_command(file: Path, out: Path, formats: list[str], **options: Any) -> None:
    """Backtest the prices in `file`, and write the results to the directory `out`."""
    require_output_directory(out)
    write_results(backtest_volatility(file, **options), out, file, formats)
