"""The command line's entry point. Only the chosen command's module is imported."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
lazy import subprocess

from driftvol.cli.parser import CommandParser
from driftvol.errors import InputError

# Each is a module of this package, with `add_arguments(parser, arguments)` and `run_command`.
_COMMANDS = {
    "volatility": "estimate the law of volatility from a file of prices",
    "backtest": "score forecasts of value at risk on a file of prices",
    "drift": "estimate drift and diffusion from a file of paths",
    "simulate": "write an example file",
    "reproduce": "run the Monte-Carlo studies with Snakemake",
}
EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 130, 141  # the shell's convention: 128 + SIGINT or SIGPIPE
GC_THRESHOLD = 2_000_000  # objects; the imports create fewer


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, and return its exit status.

    Without `arguments`, this is the process's entry point: it reads `sys.argv`, and only then
    changes process-wide settings.
    """
    if arguments is not None:
        if "reproduce" in arguments[:1]:  # Snakemake changes logging, signals and the environment
            return subprocess.call([sys.executable, "-P", "-m", __name__, *arguments])
        return _report_errors(arguments)
    # No estimator uses more, and starting the threads is a tenth of a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collection during the imports and at exit is a fifth of a small run.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    if (status := _report_errors(sys.argv[1:])) == EXIT_BROKEN_PIPE:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
    return status


def _report_errors(arguments: Sequence[str]) -> int:
    """Run the command, and convert an exception to a one-line message and an exit status."""
    try:
        try:
            return _run_command(list(arguments))
        finally:
            if sys.stdout:
                sys.stdout.flush()  # so that a closed pipe raises here and not at exit
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except Exception as error:
        message = str(error)
        if isinstance(error, MemoryError):
            message = "the data do not fit in the available memory: use fewer rows or columns"
        elif not isinstance(error, InputError | OSError):
            if sys.flags.dev_mode:
                raise
            message = f"{type(error).__name__}: {message} (PYTHONDEVMODE=1 shows the traceback)"
        print("error:", *message.split(), file=sys.stderr)
        return 1


def _run_command(arguments: list[str]) -> int:
    parser = CommandParser(
        prog="driftvol", description="Estimate drift from paths and volatility from prices."
    )
    parser.add_argument("--version", action="version", version=version("driftvol"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    command = arguments[0] if arguments else ""
    if command not in _COMMANDS:
        parser.parse_args(arguments[:1])  # prints the help, the version or an error, and exits
    module, subparser = import_module(f"driftvol.cli.{command}"), commands.choices[command]
    module.add_arguments(subparser, arguments[1:])
    options, unknown = subparser.parse_options(arguments[1:])
    if command == "reproduce":
        options["snakemake_arguments"] = unknown
    elif unknown:
        subparser.error(f"unknown arguments: {' '.join(unknown)}")
    return module.run_command(**options) or 0


if __name__ == "__main__":
    sys.exit(main())
