"""The command line's entry point. Only the chosen command's module is imported."""

import atexit
import gc
import os
import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from driftvol.errors import InputError

# Each is a module of this package, with `add_arguments(parser, arguments)` and `run(**options)`.
_COMMANDS = {
    "volatility": "estimate the law of volatility from a file of prices",
    "drift": "estimate drift and diffusion from a file of paths",
    "simulate": "write an example file",
    "reproduce": "run the Monte-Carlo studies with Snakemake",
}
EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 130, 141  # the shell's convention: 128 + SIGINT or SIGPIPE
GC_THRESHOLD = 2_000_000  # objects; the imports create fewer


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit status."""
    # No estimator uses more, and starting the threads is a tenth of a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:
        # Garbage collection during the imports and at exit is a fifth of a small run.
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
        arguments = sys.argv[1:]
    try:
        try:
            return _run_command(list(arguments))
        finally:
            if sys.stdout:
                sys.stdout.flush()  # so that a closed pipe raises here and not at exit
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception as error:
        message = str(error)
        if not isinstance(error, InputError | OSError):
            if sys.flags.dev_mode:
                raise
            message = f"{type(error).__name__}: {message} (PYTHONDEVMODE=1 shows the traceback)"
        print("error:", *message.split(), file=sys.stderr)
        return 1


def _run_command(arguments: list[str]) -> int:
    parser = _Parser(
        prog="driftvol", description="Estimate drift from paths and volatility from prices."
    )
    parser.add_argument("--version", action="version", version=version("driftvol"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    command = arguments[0] if arguments else ""
    if command not in _COMMANDS:
        parser.parse_args(arguments[:1])  # prints the help, the version or an error, and exits
    module, subparser = import_module(f"driftvol.cli.{command}"), commands.choices[command]
    module.add_arguments(subparser, arguments[1:])
    parsed, others = subparser.parse_known_args(_reorder_arguments(subparser, arguments[1:]))
    if command == "reproduce":
        parsed.snakemake_arguments = others
    elif others:
        subparser.error(f"unknown arguments: {' '.join(others)}")
    return module.run(**vars(parsed)) or 0


def _reorder_arguments(parser: ArgumentParser, arguments: list[str]) -> list[str]:
    """Move FILE to the front if a list of values consumes it, as in `--value x FILE`."""
    parser.exit_on_error = False
    try:
        parser.parse_known_args(arguments)
    except ArgumentError:
        for index in range(len(arguments) - 1, 0, -1):
            path, is_first_value = Path(arguments[index]), arguments[index - 1].startswith("--")
            if not is_first_value and path.exists() and not path.is_dir():
                return [arguments[index], *arguments[:index], *arguments[index + 1 :]]
    finally:
        parser.exit_on_error = True
    return arguments
