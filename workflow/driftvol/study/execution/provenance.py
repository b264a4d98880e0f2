"""The provenance record: the config and software versions of a set of results."""

import json
import platform
import subprocess
from importlib.metadata import version
from typing import Any

from driftvol.study.design.config import Config
from driftvol.study.execution.cache_key import PACKAGE_DIRECTORY, find_versions, hash_files

FORMAT_VERSION = 1
LIBRARIES = ("numpy", "scipy", "finufft", "numba", "pandas", "matplotlib", "snakemake")


def format_provenance(config: Config, studies: tuple[str, ...]) -> str:
    """Format as JSON the config of `studies`, and the versions of the code and its libraries."""
    packages = {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    for study in map(config.studies.__getitem__, studies):
        for method in study.methods:
            if module := config.registry.estimators[study.kind][method.name].requires:
                packages |= find_versions(module)
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "seed": config.seed,
        "code": {
            "version": version("driftvol"),
            "commit": _find_commit(),
            "sources": hash_files(sorted(PACKAGE_DIRECTORY.rglob("*.py"))),
            "plugins": {plugin: hash_files([plugin]) for plugin in config.plugins},
        },
        "packages": packages,
        "config": {"seed": config.seed, "plugins": config.plugins}
        | {name: config.studies[name].to_dict() for name in studies},
    }
    return json.dumps(record, indent=2) + "\n"


def _find_commit() -> str | None:
    """Find the checkout's commit. An installed copy has none, even inside a repository."""
    if not (PACKAGE_DIRECTORY.parents[1] / ".git").exists():
        return None
    command = ["git", "-C", str(PACKAGE_DIRECTORY), "describe"]
    command += ["--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None
