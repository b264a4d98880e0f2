"""From a method's name and keyword options to an estimator."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftvol.errors import InputError, require_one_of
from driftvol.estimator import Estimator
from driftvol.options import list_options
from driftvol.plugins.loading import Registry
from driftvol.registry import Entry, Kind

type PluginFiles = str | Path | Iterable[str | Path]


def list_methods(kind: Kind, plugins: PluginFiles = ()) -> dict[str, Entry]:
    """List the entries that the fit functions and commands offer, the default first."""
    registry = Registry([plugins] if isinstance(plugins, str | Path) else plugins)
    return {
        name: entry for name, entry in registry.estimators[kind].items() if not entry.study_only
    }


def create_estimator(
    kind: Kind, method: str | Estimator | None, plugins: PluginFiles, options: Mapping[str, Any]
) -> tuple[str, Estimator]:
    """Create the estimator that a fit function was asked for.

    Parameters
    ----------
    kind : {"drift", "volatility"}
    method : str, Estimator or None
        A name in the registry, or an estimator. None means the first method that has all of
        `options`.
    plugins : path or iterable of paths
        Files whose methods join the registry.
    options : mapping
        Values of the estimator's fields. None means the default.

    Returns
    -------
    name : str
    estimator : Estimator

    Raises
    ------
    InputError
        If the method is unknown or lacks one of `options`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    entries = list_methods(kind, plugins)
    if isinstance(method, Estimator):
        name = type(method).__name__
        if method.kind != kind:
            raise InputError(f"method must estimate {kind}, and {name} estimates {method.kind}")
        _require_options(name, list_options(method), options, entries)
        instance: Any = method
        return name, replace(instance, **options)
    if method is None:
        method = select_method(entries, options.keys())
    require_one_of(method, entries, "method")
    entry = entries[method]
    if not entry.is_available:
        raise InputError(f"the method {method} needs {entry.requires}, which is not installed")
    _require_options(method, _list_fields(entry), options, entries)
    return method, entry.load()(**entry.options, **options)


def select_method(entries: Mapping[str, Entry], options: Set[str]) -> str:
    """Select the first of `entries` that has all of `options`, or else the first."""
    accepting = (name for name, entry in entries.items() if options <= _list_fields(entry))
    return next(accepting, next(iter(entries)))


def _list_fields(entry: Entry) -> set[str]:
    return list_options(entry.load()).keys() - entry.options.keys()


def _require_options(
    method: str, fields: Iterable[str], options: Iterable[str], entries: Mapping[str, Entry]
) -> None:
    """Reject an option that `method` would ignore, naming the methods that have it."""
    for option in options:
        if option not in fields:
            others = [name for name, entry in entries.items() if option in _list_fields(entry)]
            if not others:
                raise InputError(f"there is no option {option!r}")
            raise InputError(
                f"{option} can be given only with the method {' or '.join(others)}, not {method}"
            )
