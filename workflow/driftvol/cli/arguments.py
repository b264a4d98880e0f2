"""The arguments that `driftvol drift` and `driftvol volatility` share."""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftvol.api.methods import list_methods
from driftvol.cli.output import FIGURE_FORMATS
from driftvol.cli.parser import ListAction
from driftvol.options import list_options
from driftvol.registry import Kind


def add_file_arguments(parser: ArgumentParser) -> None:
    """Add the input file, the output directory and the figure formats."""
    add = parser.add_argument
    file_help = "a CSV or text file, which may be compressed; a workbook; or Parquet"
    file_action = add("file", type=Path, metavar="FILE", help=file_help)
    file_action.required = False  # CommandParser can take it from the end of a list
    add("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    add(
        "--format",
        dest="formats",
        action=ListAction,
        nargs="+",
        choices=FIGURE_FORMATS,
        default=FIGURE_FORMATS[:1],
        help="of the figure (default: png)",
    )


def add_option_arguments(parser: ArgumentParser, title: str, cls: type) -> None:
    """Add a group with an argument for each field of `cls` that `define_option` made."""
    group = parser.add_argument_group(title)
    for name, keywords in _list_arguments(cls).items():
        group.add_argument(_format_flag(name), **keywords)


def add_method_arguments(parser: ArgumentParser, kind: Kind, arguments: Sequence[str]) -> None:
    """Add --method, --plugin and the options of every method, the plugins' in `arguments` too."""
    plugin: dict[str, Any] = {"dest": "plugins", "type": Path, "action": "append", "default": []}
    preparser = type(parser)(prog=parser.prog, add_help=False)
    preparser.add_argument("--plugin", **plugin)
    entries = list_methods(kind, preparser.parse_known_args(arguments)[0].plugins)
    group = parser.add_argument_group("method")
    group.add_argument(
        "--method", choices=list(entries), help="default: the first that has the given options"
    )
    group.add_argument("--plugin", metavar="FILE", help="a Python file with METHODS", **plugin)
    options: dict[str, dict[str, Any]] = {}
    methods = defaultdict(list)
    for method, entry in entries.items():
        for name, keywords in _list_arguments(entry.load()).items():
            options.setdefault(name, keywords)
            methods[name].append(method)
    for name, keywords in options.items():
        action = group.add_argument(_format_flag(name), **keywords)
        action.help = f"{action.help} [{', '.join(methods[name])}]"


def _list_arguments(cls: type) -> dict[str, dict[str, Any]]:
    """List the keywords of `add_argument` for each command-line field of `cls`."""
    return {
        name: {"action": ListAction} | keywords if keywords.get("nargs") in ("+", "*") else keywords
        for name, field in list_options(cls).items()
        if (keywords := field.metadata.get("argument"))
    }


def _format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
