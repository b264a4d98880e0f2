"""Digests of settings and code. They are part of file names, so stale results are never found."""

import hashlib
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from driftvol.plugins.loading import Registry
from driftvol.registry import ESTIMATORS, SETTINGS, Entry, Kind, get_problem_entry
from driftvol.study.design.job import Experiment, Variant
from driftvol.study.execution.import_graph import PACKAGE_NAME, find_imported_files, list_imports

PACKAGE_DIRECTORY = Path(__file__).parents[2]
DIGEST_LENGTH = 10  # hexadecimal digits: 40 bits, and short enough to list in a file name
_RUNNER = "driftvol.study.execution.batch"
# These modules can import every entry. A job's own entries are hashed separately.
_REGISTRY_MODULES = ("driftvol.registry", "driftvol.plugins.loading")
_NON_NUMERICAL_MODULES = {PACKAGE_NAME, "matplotlib", "pydantic", "tabulate", "threadpoolctl"}


def compute_digest(*parts: object) -> str:
    """Hash values that JSON can represent."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def hash_files(paths: Iterable[str | Path]) -> str:
    """Hash the contents of `paths`."""
    return compute_digest(*(hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths))


def list_source_files(*modules: str) -> list[Path]:
    """List the package's files that `modules` import, their own included."""
    return find_imported_files(modules, PACKAGE_DIRECTORY, _REGISTRY_MODULES)


def compute_experiment_key(experiment: Experiment, registry: Registry) -> str:
    """Hash the settings and code that determine the samples of `experiment` and their loss."""
    kind, model = experiment.kind, registry.models[experiment.kind][experiment.model.name]
    extensions = [entry for name, entry in SETTINGS[kind].items() if name in experiment.settings]
    entries = [model, get_problem_entry(kind, model), *extensions]
    entries += experiment.list_noise_entries(registry)
    return compute_digest(asdict(experiment), hash_code(_RUNNER), *map(_hash_entry, entries))


def compute_method_key(
    kind: Kind, method: Variant, metrics: Iterable[str], registry: Registry
) -> str:
    """Hash the parameters and code that determine the records of `method` on a given sample."""
    metric_keys = {name: _hash_entry(registry.metrics[kind][name]) for name in metrics}
    entry = registry.estimators[kind][method.name]
    return compute_digest(asdict(method), _hash_entry(entry), metric_keys)


@cache
def hash_code(*modules: str) -> str:
    """Hash the import closure of `modules`, and the versions of the libraries that it imports."""
    files = list_source_files(*modules)
    # The fit functions look their estimators up in the registry, and so can any other caller.
    uses_registry = any(module.startswith(_REGISTRY_MODULES) for module in modules)
    estimator_modules = [
        entry.module
        for kind, entries in ESTIMATORS.items()
        if uses_registry or any(file.match(f"api/{kind}/*") for file in files)
        for entry in entries.values()
        if entry.module
    ]
    if estimator_modules:
        files = list_source_files(*modules, *estimator_modules)
    else:
        files = [file for file in files if file != PACKAGE_DIRECTORY / "registry.py"]
    imports = [*modules, *(name for file in files for name in list_imports(file.read_bytes()))]
    libraries = {name.partition(".")[0] for name in imports}
    libraries -= _NON_NUMERICAL_MODULES | sys.stdlib_module_names
    return compute_digest(hash_files(files), {name: find_versions(name) for name in libraries})


@cache
def find_versions(module: str) -> dict[str, str]:
    """Find the versions of the installed distributions that provide a top-level `module`."""
    try:
        return {module: version(module)}
    except PackageNotFoundError:
        names = _list_distributions().get(module, ()) if find_spec(module) else ()
        return {name: version(name) for name in names}


_list_distributions = cache(packages_distributions)


def _hash_entry(entry: Entry) -> str:
    required = [entry.requires] if entry.requires else []
    if entry.module:
        return compute_digest(entry.target, repr(entry.options), hash_code(entry.module, *required))
    assert entry.plugin is not None
    imports = list_imports(Path(entry.plugin).read_bytes())
    adapter = getattr(entry.target, "__module__", "")
    return compute_digest(hash_files([entry.plugin]), hash_code(adapter, *imports, *required))
