"""The expansion of a config section into cells, by parameter grids and setting sweeps."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, product
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from driftvol.datasets.increments import MIN_INCREMENTS
from driftvol.datasets.return_series import MIN_RETURNS
from driftvol.numerics.arrays import MAX_OBSERVATIONS
from driftvol.plugins.loading import Registry
from driftvol.registry import SETTINGS, Entry, Kind
from driftvol.study.design.job import Experiment, Variant, format_label, format_value
from driftvol.study.design.parameters import (
    build_estimator,
    build_model,
    build_problem,
    list_method_parameters,
    list_model_parameters,
)
from driftvol.study.design.settings import (
    SETTINGS_CLASSES,
    Count,
    Integer,
    Positive,
    StrictSection,
    reject_boolean,
    resolve_step,
)
from driftvol.study.design.validation import report_config_errors, require_known
lazy from driftvol.volatility.mellin.cutoff import compute_min_literal_size
lazy from driftvol.volatility.mellin.noise_laws import resolve_transform

# The documented limits.
MAX_REPLICATIONS = 1_000_000
MAX_CELLS = 10_000
DEFAULT_MAX_REPLICATIONS = 10_000

ReplicationCount = Annotated[Integer, Field(ge=2, le=MAX_REPLICATIONS)]


class Design(StrictSection, extra="allow"):
    """A section of the config. Its extra keys, in `model_extra`, are its settings."""

    models: list[str | dict[str, Any]]
    sizes: Annotated[list[Count], Field(min_length=1)]
    methods: Annotated[list[str | dict[str, Any]], Field(min_length=1)]
    replications: ReplicationCount
    batch_size: Count
    coverage: bool
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    metrics: list[str] = Field(default_factory=list)
    exclude: list[str] = Field(default_factory=list)
    relative_mcse: Positive | None = None
    max_replications: ReplicationCount = DEFAULT_MAX_REPLICATIONS
    on_error: Literal["stop", "record"] = "stop"


@dataclass(frozen=True)
class Case:
    """A model at one point of the sweep. With a size, it is an experiment."""

    model: Variant
    sweep: dict[str, Any]
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        """Text such as "cir, shape=2.5, dt=0.1"."""
        return format_label(self.model.label, self.sweep)


class Study:
    """A validated design. Its cells are the product of `cases`, `sizes` and `methods`.

    Parameters
    ----------
    name : str
        The name of its outputs.
    key : str
        Its location in the config, for error messages.
    kind : {"drift", "volatility"}
    section : mapping
        Its keys in the config.
    registry : Registry
    seed : int
    is_validated : bool
        Whether to skip the checks that import models and methods.

    Raises
    ------
    ConfigError
    """

    def __init__(
        self,
        name: str,
        key: str,
        kind: Kind,
        section: Mapping[str, Any],
        registry: Registry,
        seed: int,
        is_validated: bool,
    ) -> None:
        self._is_validated = is_validated
        self.name, self.kind, self.registry, self.seed, self._key = name, kind, registry, seed, key
        with report_config_errors(key):
            design = self.design = Design.model_validate(section)
        models, estimators = registry.models[kind], registry.estimators[kind]
        require_known(f"{key}.exclude", design.exclude, [*models, *estimators])
        require_known(f"{key}.metrics", design.metrics, registry.metrics[kind])
        self.metrics = _deduplicate(["ise", *design.metrics, *["coverage"] * design.coverage])
        self.models = self._expand_variants("models", models, list_model_parameters)
        methods = self._expand_variants("methods", estimators, list_method_parameters)
        self.methods = [method for method in methods if estimators[method.name].is_available]
        names = _deduplicate(method.name for method in methods)
        self.not_installed = [name for name in names if not estimators[name].is_available]

        sweep = dict(design.sweep)
        with report_config_errors(f"{key}.sweep.sizes"):
            sizes = TypeAdapter(list[Count]).validate_python(sweep.pop("sizes", design.sizes))
        self.sizes = sorted(set(sizes))
        with report_config_errors(key):
            factors: list[list[Any]] = [self.models, self.sizes, self.methods, *sweep.values()]
            _require_cell_limit(math.prod(map(len, factors)))
        self.settings = self._validate_settings({})
        points = _deduplicate(map(self._validate_settings, _expand_grid(sweep)), format_value)
        self.cases = [
            Case(
                model,
                {name: point.get(name) for name in sweep},
                _select_model_settings(point, model),
            )
            for model in self.models
            for point in points
        ]
        if not is_validated:
            self._validate_variants()

    @property
    def rounds(self) -> list[range]:
        """The replications that each round can add. Only `relative_mcse` gives several rounds."""
        design, rounds = self.design, [range(1, self.design.replications + 1)]
        while design.relative_mcse and (count := rounds[-1][-1]) < design.max_replications:
            rounds.append(range(count + 1, min(2 * count, design.max_replications) + 1))
        return rounds

    def build_experiment(self, case: Case, size: int) -> Experiment:
        """Build the experiment of `case` at the given `size`."""
        settings = case.settings
        if "dt" in settings:
            settings = settings | {"dt": resolve_step(settings["dt"], size)}
        return Experiment(self.kind, case.model, size, self.seed, settings)

    def to_dict(self) -> dict[str, Any]:
        """Return the section with every grid expanded and the plugins' entries added."""
        variants = {
            key: [
                {"name": item.name, **item.parameters} if item.parameters else item.name
                for item in values
            ]
            for key, values in (("models", self.models), ("methods", self.methods))
        }
        return self.design.model_dump() | self.settings | variants | {"sizes": self.sizes}

    def _expand_variants(
        self,
        group: str,
        entries: Mapping[str, Entry],
        list_parameters: Callable[[Entry], dict[str, Any]],
    ) -> list[Variant]:
        key, variants = f"{self._key}.{group}", []
        for item in getattr(self.design, group):
            parameters = {"name": item} if isinstance(item, str) else dict(item)
            require_known(key, [name := str(parameters.pop("name", ""))], entries)
            defaults = list_parameters(entries[name]) if parameters else {}
            require_known(f"{key}: the parameters of {name}", parameters, defaults)
            grid = {}
            for parameter, value in sorted(parameters.items()):
                with report_config_errors(f"{key}: {name}: {parameter}"):
                    grid[parameter] = _list_grid_values(value, defaults[parameter])
            with report_config_errors(key):
                _require_cell_limit(math.prod(map(len, grid.values())))
            variants += [Variant(name, point) for point in _expand_grid(grid)]
        listed_names = {variant.name for variant in variants}
        if self._should_include_plugins():
            plugin_names = (name for name, entry in entries.items() if entry.plugin)
            variants += (Variant(name) for name in plugin_names if name not in listed_names)
        included = (variant for variant in variants if variant.name not in self.design.exclude)
        return _deduplicate(included, attrgetter("label"))

    def _should_include_plugins(self) -> bool:
        """Return whether to add unlisted plugins: only if samples have the default form."""
        if self.name == self.kind:
            return True
        design, models = self.design, self.registry.models[self.kind]
        names = (model if isinstance(model, str) else model.get("name") for model in design.models)
        extra = design.model_extra or {}
        settings = design.sweep | {key: value for key, value in extra.items() if value is not None}
        return not (
            any(models[name].problem for name in names if name in models)
            or settings.keys() & SETTINGS[self.kind].keys()
            or settings.get("dimension", 2) != 2
        )

    def _validate_settings(self, point: dict[str, Any]) -> dict[str, Any]:
        """Validate the section's settings, with those of one `point` of the sweep."""
        key = f"{self._key}.sweep" if point else self._key
        values, extensions = (self.design.model_extra or {}) | point, {}
        for name, entry in SETTINGS[self.kind].items():
            if (value := values.pop(name, None)) is not None:
                adapter = TypeAdapter(annotation := get_setting_type(entry))
                with report_config_errors(f"{key}.{name}"):
                    value = value if annotation is bool else reject_boolean(value)
                    extensions[name] = adapter.dump_python(
                        adapter.validate_python(value), mode="json"
                    )
        with report_config_errors(key):
            settings = SETTINGS_CLASSES[self.kind].model_validate(values)
        models = self.registry.models[self.kind]
        require_known(f"{key}.bandwidth_step", getattr(settings, "bandwidth_step", ()), models)
        minimum = MIN_INCREMENTS if self.kind == "drift" else MIN_RETURNS
        if not self._is_validated and any(
            method.name == "mellin-literal" for method in self.methods
        ):
            minimum = compute_min_literal_size(getattr(settings, "dimension", 2))
        with report_config_errors(f"{self._key}.sizes"):
            for size in self.sizes:
                if not minimum <= (count := settings.count_observations(size)) <= MAX_OBSERVATIONS:
                    raise ValueError(
                        f"{size} gives {count:,} observations, and the methods need {minimum} to "
                        f"{MAX_OBSERVATIONS:,}"
                    )
        values = settings.model_dump(mode="json") | extensions
        if self.kind == "volatility" and values["noise"] is not None:
            values["noise"] = self._validate_noise(f"{key}.noise", values["noise"])
        return values

    def _validate_noise(self, key: str, noise: dict[str, Any]) -> dict[str, Any]:
        parameters, laws = dict(noise), self.registry.noise_laws
        require_known(key, [name := str(parameters.pop("name", ""))], laws)
        defaults = list_model_parameters(laws[name])
        require_known(f"{key}: the parameters of {name}", parameters, defaults)
        with report_config_errors(key):
            for parameter, value in parameters.items():
                parameters[parameter] = _parse_numbers(reject_boolean(value))
            resolve_transform(build_model(laws[name], parameters))
        return {"name": name, **parameters}

    def _validate_variants(self) -> None:
        """Build each model and method that has parameters, so that a bad value starts no job."""
        methods = [method for method in self.methods if method.parameters]
        for index, (model, cases) in enumerate(groupby(self.cases, attrgetter("model"))):
            if not (model.parameters or (methods and index == 0)):
                continue
            case = next(cases)
            with report_config_errors(f"{self._key}.models: {model.label}"):
                problem = build_problem(self.build_experiment(case, self.sizes[0]), self.registry)
            for method in methods:
                with report_config_errors(f"{self._key}.methods: {method.label}"):
                    entry = self.registry.estimators[self.kind][method.name]
                    build_estimator(entry, method, problem, self.sizes[0])


def get_setting_type(entry: Entry) -> Any:
    """Get the type of a registered setting: the annotation of its function's second argument."""
    return list(inspect.signature(entry.load()).parameters.values())[1].annotation


def _select_model_settings(settings: dict[str, Any], model: Variant) -> dict[str, Any]:
    """Drop the other models' bandwidth steps, which must not be part of this one's cache key."""
    if "bandwidth_step" not in settings:
        return settings
    steps = {name: step for name, step in settings["bandwidth_step"].items() if name == model.name}
    return settings | {"bandwidth_step": steps}


def _expand_grid(grid: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _list_grid_values(value: Any, default: Any) -> list[Any]:
    """List the grid values of `value`, which is a grid if nested deeper than `default`."""
    values = value if _get_nesting_depth(value) > _get_nesting_depth(default) else [value]
    if not values:
        raise ValueError("a grid needs at least one value")
    if isinstance(default, int | float | tuple) and not isinstance(default, bool):
        for grid_value in values:
            reject_boolean(grid_value)
    return _parse_numbers(values)


def _get_nesting_depth(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + max(map(_get_nesting_depth, value), default=0)
    return getattr(value, "ndim", 0)


def _parse_numbers(value: Any) -> Any:
    """Convert text to numbers, because YAML's 1e-3 and nested --config values arrive as text."""
    if isinstance(value, list):
        return [_parse_numbers(item) for item in value]
    if isinstance(value, str):
        for number_type in (int, float):
            with suppress(ValueError):
                return number_type(value)
    return value


def _require_cell_limit(count: int) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"{count:,} cells exceed the limit of {MAX_CELLS:,}")


def _deduplicate[T](items: Iterable[T], format_item: Callable[[T], str] = str) -> list[T]:
    """Keep the first of the `items` that have the same text."""
    unique: dict[str, T] = {}
    for item in items:
        unique.setdefault(format_item(item), item)
    return list(unique.values())
