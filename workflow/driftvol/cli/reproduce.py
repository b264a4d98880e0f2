"""`driftvol reproduce`."""

import re
import runpy
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

lazy from platformdirs import PlatformDirs

from driftvol.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries a copy of the workflow; a checkout has the original.
_WORKFLOW = _PACKAGE / "_workflow" if (_PACKAGE / "_workflow").is_dir() else _PACKAGE.parents[1]
_PROFILE_FILE = re.compile(r"(profile|config)(\.v\d+\+)?\.yaml")  # the names that Snakemake reads


def add_arguments(parser: ArgumentParser, arguments: Sequence[str]) -> None:
    """Add the command's arguments to `parser`."""
    parser.epilog = (
        "Other arguments go to Snakemake: a target such as compare, --dry-run, --profile slurm."
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="results go to DIR/results")
    add("--preset", choices=("quick", "extended"), help="default: the papers' studies")
    config_help = "your settings, which override the preset"
    add("--configfile", type=Path, action="append", default=[], metavar="FILE", help=config_help)
    add("--cores", default="all", metavar="N", help="default: all")


def run_command(
    out: Path,
    preset: str | None,
    configfile: list[Path],
    cores: str,
    snakemake_arguments: list[str],
) -> None:
    """Run Snakemake on the packaged workflow, in the directory `out`."""
    for path in configfile:
        if not path.is_file():
            raise InputError(f"--configfile {path} does not exist")
    configs = [_WORKFLOW / f"workflow/presets/{preset}.yaml"] * bool(preset) + configfile
    for index, argument in enumerate(snakemake_arguments):
        if argument.startswith("--profile="):
            snakemake_arguments[index] = f"--profile={_resolve_profile(argument.partition('=')[2])}"
        elif index and snakemake_arguments[index - 1] == "--profile":
            snakemake_arguments[index] = _resolve_profile(argument)
    # The user's arguments come first, or --configfile would consume a target.
    arguments = ["snakemake", *snakemake_arguments, "--cores", cores]
    arguments += ["--snakefile", str(_WORKFLOW / "Snakefile"), "--directory", str(out.resolve())]
    arguments += ["--configfile", *(str(path.resolve()) for path in configs)] * bool(configs)
    # In this process, so that signals reach Snakemake and its exit status is the command's.
    original_arguments, sys.argv = sys.argv, arguments
    try:
        runpy.run_module("snakemake", run_name="__main__")
    finally:
        sys.argv = original_arguments


def _resolve_profile(name: str) -> str:
    """Return the path of the packaged profile `name`, unless Snakemake finds the user's own."""
    directories = PlatformDirs("snakemake", "snakemake")
    search_paths = (".", directories.user_config_dir, directories.site_config_dir)
    packaged = _WORKFLOW / "profiles" / name
    for path in (Path(directory, name) for directory in search_paths):
        if path.is_file() or any(_PROFILE_FILE.fullmatch(file.name) for file in path.glob("*")):
            return name
    return str(packaged) if packaged.is_dir() else name
