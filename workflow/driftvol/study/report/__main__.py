"""The reporting jobs: `python -m driftvol.study.report ACTION [SETTINGS] --from ... --to ...`."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

lazy from matplotlib.figure import Figure

from driftvol.errors import InputError
from driftvol.files import write_atomically
from driftvol.study.execution.summary import Summary
lazy from driftvol.plotting.style import apply_style, save_figure
lazy from driftvol.study.report.comparison import write_comparison
lazy from driftvol.study.report.tables import write_study_tables
lazy from driftvol.study.report.theory import write_verdicts


def main() -> None:
    """Run the action that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "action", choices=("figures", "tables", "comparison", "verdicts", "snapshot")
    )
    parser.add_argument("settings", type=json.loads, nargs="?")
    parser.add_argument("--from", dest="sources", type=Path, nargs="*", required=True)
    parser.add_argument("--to", dest="targets", type=Path, nargs="+", required=True)
    arguments = parser.parse_args()
    settings, targets = arguments.settings, arguments.targets
    if arguments.action == "snapshot":
        for source, target in zip(arguments.sources, targets, strict=True):
            with write_atomically(target) as temporary:
                shutil.copyfile(source, temporary)
        return
    try:
        summaries = [Summary.read(path) for path in arguments.sources]
    except InputError as error:
        sys.exit(str(error))
    match arguments.action:
        case "figures":
            for name, (function, options) in settings["figures"].items():
                paths = [path for path in targets if path.stem == name]
                with apply_style():
                    save_figure(
                        _draw_figure(function, summaries[0], options), paths, settings["dpi"]
                    )
        case "verdicts":
            write_verdicts(summaries, targets[0].parent)
        case "tables":
            write_study_tables(summaries[0], targets[0].parent)
        case "comparison":
            write_comparison(summaries, targets[0].parent)


def _draw_figure(function: str, summary: Summary, options: dict[str, Any]) -> Figure:
    """Draw a figure, or a notice if a cell without a successful replication prevents it."""
    try:
        return resolve_name(f"driftvol.study.report.{function}")(summary, **options)
    except KeyError, ValueError:
        if all(len(cell.loss) for cell in summary.cells):
            raise
    figure = Figure((6, 1))
    figure.text(0.5, 0.5, "Not drawn: every replication of a cell failed.", ha="center")
    return figure


if __name__ == "__main__":
    main()
