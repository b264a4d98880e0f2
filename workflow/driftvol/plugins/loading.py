"""The registry's entries together with those of users' plugin files."""

import re
import sys
from collections.abc import Collection, Iterable
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from driftvol.errors import InputError
from driftvol.registry import ESTIMATORS, FIELD_PROBLEM, METRICS, MODELS, NOISE_LAWS, Entry, Kind
lazy from driftvol.models.diffusion import DriftModel
lazy from driftvol.models.fields import FieldModel
lazy from driftvol.models.variance import VolatilityModel
lazy from driftvol.plugins.adapters import DriftFunctionEstimator, VolatilityFunctionEstimator
lazy from driftvol.plugins.methods import PRIVILEGED_SUFFIXES, Method, Metric
lazy from driftvol.volatility.mellin.noise_laws import NoiseLaw

NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_-]*"  # names become parts of file names
# The built-in names that plugins cannot use. A plugin's entry replaces a built-in one of any
# other name, so that a new built-in name breaks no plugin.
RESERVED_NAMES = frozenset(
    (
        *("model1", "model2", "model3", "model4", "kink", "step", "double-well", "logistic"),
        *("bump", "exp-ou", "cir", "exp-cir", "two-regime", "two-factor", "three-regime"),
        *("inverse-gamma", "skewed", "cyclic", "gp", "nw-loocv", "nw-pco", "nw-oracle", "pygam"),
        *("scipy-spline", "kernelsmooth", "sfi-oracle", "likelihood", "likelihood-single"),
        *("mellin", "mellin-literal", "mellin-general", "mellin-oracle", "mellin-direct"),
    )
)


class Registry:
    """Entries by kind and name in `models`, `estimators` and `metrics`; by name in `noise_laws`.

    Parameters
    ----------
    plugins : iterable of str or Path
        Python files with any of the lists MODELS, METHODS, METRICS and NOISE_LAWS.
    """

    def __init__(self, plugins: Iterable[str | Path] = ()) -> None:
        self.models = {kind: dict(entries) for kind, entries in MODELS.items()}
        self.estimators = {kind: dict(entries) for kind, entries in ESTIMATORS.items()}
        self.metrics = {kind: dict(entries) for kind, entries in METRICS.items()}
        self.noise_laws = dict(NOISE_LAWS)
        self._plugin_names: set[str] = set()
        for plugin in dict.fromkeys(map(str, plugins)):
            module = _load_module(plugin)
            items = [*getattr(module, "MODELS", ()), *getattr(module, "METHODS", ())]
            # A plugin may use these two names for other things.
            metrics = [item for item in _get_list(module, "METRICS") if isinstance(item, Metric)]
            laws = [item for item in _get_list(module, "NOISE_LAWS") if isinstance(item, NoiseLaw)]
            if not (items or metrics or laws):
                raise InputError(
                    f"the plugin {plugin} has no list MODELS, METHODS, METRICS or NOISE_LAWS"
                )
            for item in items:
                self._register_item(item, plugin)
            for metric in metrics:
                for entries in self.metrics.values():
                    _require_new_name(metric.name, plugin, entries)
                    entries[metric.name] = Entry(metric.compute, plugin=plugin)
            for law in laws:
                _require_new_name(law.name, plugin, self.noise_laws)
                self.noise_laws[law.name] = Entry(law, plugin=plugin)

    def _register_item(self, item: object, plugin: str) -> None:
        if not isinstance(item, DriftModel | FieldModel | VolatilityModel | Method):
            raise InputError(f"{plugin}: the list item {item!r} is not a model or a method")
        _require_new_name(item.name, plugin, RESERVED_NAMES | self._plugin_names)
        self._plugin_names.add(item.name)
        if isinstance(item, Method):
            self.estimators[item.kind][item.name] = _create_entry(item, plugin)
        elif isinstance(item, FieldModel):
            self.models["drift"][item.name] = Entry(item, plugin=plugin, problem=FIELD_PROBLEM)
        else:
            kind: Kind = "drift" if isinstance(item, DriftModel) else "volatility"
            self.models[kind][item.name] = Entry(item, plugin=plugin)


def _get_list(module: ModuleType, name: str) -> Iterable[object]:
    value = getattr(module, name, ())
    return value if isinstance(value, list | tuple) else ()


def _require_new_name(name: str, plugin: str, used_names: Collection[str]) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{plugin}: the name {name!r} must be letters, digits, - and _")
    if name in used_names:
        raise InputError(f"{plugin}: the name {name!r} is already in use")


def _create_entry(method: Method, plugin: str) -> Entry:
    needs_truth = method.name.endswith(PRIVILEGED_SUFFIXES)
    if isinstance(method.fit, type) and hasattr(method.fit, "add_uncertainty"):
        return Entry(method.fit, {}, method.needs, needs_truth, plugin)
    adapter = DriftFunctionEstimator if method.kind == "drift" else VolatilityFunctionEstimator
    return Entry(adapter, {"function": method.fit}, method.needs, needs_truth, plugin)


def _load_module(plugin: str) -> ModuleType:
    if not (Path(plugin).suffix == ".py" and Path(plugin).is_file()):
        raise InputError(f"the plugin {plugin} must be an existing .py file")
    return _execute_source(plugin, Path(plugin).read_bytes())


@cache
def _execute_source(plugin: str, source: bytes) -> ModuleType:
    """Compile from `source`, because cached bytecode can miss an edit made within a second."""
    spec = spec_from_file_location(f"driftvol_plugin_{Path(plugin).stem}", plugin)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    exec(compile(source, plugin, "exec"), vars(module))
    return module
