"""The parameters of models and methods, and the construction of both from parameter values.

The parameters of a dataclass are its fields. A field that holds a Python function contributes that
function's arguments with defaults in place of itself.
"""

import inspect
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from driftvol.options import list_options
from driftvol.plugins.loading import Registry
from driftvol.registry import Entry, get_problem_entry
from driftvol.study.design.job import Experiment, Variant
lazy from driftvol.estimator import Estimator
lazy from driftvol.study.problems.base import Problem


def list_model_parameters(entry: Entry) -> dict[str, Any]:
    """List a model's parameters with their defaults."""
    values = _get_field_values(entry.load())
    return _list_parameters({name: value for name, value in values.items() if name != "name"})


def list_method_parameters(entry: Entry) -> dict[str, Any]:
    """List a method's parameters with their defaults."""
    defaults = {name: field.default for name, field in list_options(entry.load()).items()}
    return _list_parameters(defaults | dict(entry.options))


def build_model(entry: Entry, parameters: Mapping[str, Any]) -> Any:
    """Build the model of `entry` with the given `parameters`."""
    model = entry.load()
    if not parameters:
        return model
    return replace(model, **_bind_parameters(_get_field_values(model), parameters))


def build_problem(experiment: Experiment, registry: Registry) -> Problem:
    """Build the problem that simulates and scores the samples of `experiment`."""
    entry = registry.models[experiment.kind][experiment.model.name]
    model = build_model(entry, experiment.model.parameters)
    problem_class = get_problem_entry(experiment.kind, entry).load()
    settings = SimpleNamespace(experiment.settings)
    for law in experiment.list_noise_entries(registry):
        parameters = {key: value for key, value in settings.noise.items() if key != "name"}
        settings.noise = build_model(law, parameters)
    return problem_class(model, settings)


def build_estimator(
    entry: Entry, method: Variant, problem: Problem, size: int
) -> Estimator[Any, Any]:
    """Build the estimator of `method`, with the options that the study's settings determine."""
    cls, options = entry.load(), dict(entry.options)
    options |= _bind_parameters(dict.fromkeys(list_options(cls)) | options, method.parameters)
    return cls(**problem.add_default_options(list_options(cls), options, size))


def _convert_to_tuples(value: Any) -> Any:
    """Convert nested lists to tuples, so that `value` can be part of a memoisation key."""
    return tuple(map(_convert_to_tuples, value)) if isinstance(value, list) else value


def _get_field_values(model: Any) -> dict[str, Any]:
    names = list_options(model) if is_dataclass(model) else ()
    return {name: getattr(model, name) for name in names}


def _list_keywords(value: Any) -> dict[str, Any]:
    if not (inspect.isfunction(value) or isinstance(value, partial)):
        return {}
    arguments = inspect.signature(value).parameters
    defaults = ((name, argument.default) for name, argument in arguments.items())
    return {name: default for name, default in defaults if default is not inspect.Parameter.empty}


def _list_parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for name, value in values.items():
        parameters |= _list_keywords(value) if callable(value) else {name: value}
    return parameters


def _bind_parameters(values: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that `parameters` change. A function's argument shadows a field."""
    arguments = {name: _convert_to_tuples(value) for name, value in parameters.items()}
    fields: dict[str, Any] = {}
    bound_names: set[str] = set()
    for name, value in values.items():
        if keywords := {key: arguments[key] for key in _list_keywords(value) if key in arguments}:
            fields[name] = partial(value, **keywords)
            bound_names |= keywords.keys()
    return fields | {name: value for name, value in arguments.items() if name not in bound_names}
