"""Removal of the figures and tables that only an earlier config required."""

from collections.abc import Collection
from pathlib import Path

from driftvol.files import write_text

MANIFEST = ".outputs"  # in each directory: the names of the files that the workflow manages


def remove_obsolete_outputs(directory: Path, outputs: Collection[str]) -> None:
    """Remove the files of `directory` that its manifest lists and `outputs` does not.

    The manifest then lists those of `outputs` that exist. No other file is touched.
    """
    manifest = directory / MANIFEST
    previous = manifest.read_text().splitlines() if manifest.exists() else []
    current = {Path(path).name for path in outputs if Path(path).parent == directory}
    names = {path.name for path in directory.glob("*")}
    for name in names.intersection(previous) - current:
        (directory / name).unlink()
    write_text(manifest, "".join(f"{name}\n" for name in sorted(current & names)))
