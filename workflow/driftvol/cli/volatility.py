"""`driftvol volatility`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftvol.api.fit import load_fit
from driftvol.api.volatility.fit import VolatilityFit
from driftvol.api.volatility.function import ReportOptions, fit_volatility
from driftvol.api.volatility.options import RiskOptions
from driftvol.cli.arguments import add_file_arguments, add_method_arguments, add_option_arguments
from driftvol.cli.output import require_output_directory, write_results
from driftvol.errors import InputError, reject_options
from driftvol.io.options import PriceOptions
from driftvol.options import list_options


def add_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the command's arguments to `parser`."""
    add_file_arguments(parser)
    add_realised_argument(parser)
    update_help = "a saved fit to extend with the later rows of FILE, with its parameters fixed"
    parser.add_argument("--update", type=Path, metavar="FIT", help=update_help)
    add_option_arguments(parser, "table", PriceOptions)
    add_option_arguments(parser, "summary", ReportOptions)
    add_option_arguments(parser, "risk", RiskOptions)
    add_method_arguments(parser, "volatility", arguments)


def add_realised_argument(parser: ArgumentParser) -> None:
    """Add --realised to `parser`."""
    realised_help = "a column of realised variance, for sharper forecasts"
    parser.add_argument("--realised", "--realized", metavar="COL", help=realised_help)


def run_command(
    file: Path, out: Path, formats: list[str], update: Path | None, **options: Any
) -> None:
    """Fit the prices in `file` or extend the fit `update`, and write to the directory `out`."""
    require_output_directory(out)
    fit = fit_volatility(file, **options) if update is None else _update_fit(update, file, options)
    write_results(fit, out, file, formats)


def _update_fit(path: Path, file: Path, options: dict[str, Any]) -> VolatilityFit:
    accepted = {"realised", *list_options(PriceOptions), *list_options(RiskOptions)}
    others = {
        name: value for name, value in options.items() if name not in accepted and value != []
    }
    reject_options(others, "without --update, which keeps the fit's model")
    if not isinstance(fit := load_fit(path), VolatilityFit):
        raise InputError(f"{path} is not a saved volatility fit")
    return fit.update(file, **{name: options[name] for name in accepted & options.keys()})
