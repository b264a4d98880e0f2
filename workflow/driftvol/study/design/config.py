"""The workflow's configuration, validated before any job starts. config.yaml has the defaults."""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import Field

from driftvol.plugins.loading import NAME_PATTERN, Registry
from driftvol.registry import Kind
from driftvol.study.design.settings import Count, Integer, Positive, StrictSection
from driftvol.study.design.study import Study
from driftvol.study.design.validation import report_config_errors, require_known

KINDS: tuple[Kind, ...] = ("drift", "volatility")
# The keys that a scenario does not inherit from the section of its kind.
_NOT_INHERITED = {
    "drift": ("sweep", "metrics", "loss_interval"),
    "volatility": ("sweep", "metrics", "loss_interval", "noise", "dimension"),
}


class Scenario(StrictSection, extra="allow"):
    """A name, and the keys of the drift or volatility section that it changes."""

    name: Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
    kind: Kind


class PlotSection(StrictSection):
    """The section `plot`."""

    dpi: Annotated[Integer, Field(ge=30, le=1200)]
    beam: Annotated[Integer, Field(ge=0, le=100)]
    section: Positive
    volatility_sizes: tuple[Count, Count] | None


class CalibrationSection(StrictSection):
    """The section `calibration`."""

    models: Annotated[list[str], Field(min_length=1)]
    sizes: Annotated[list[Annotated[Integer, Field(ge=600)]], Field(min_length=1)]
    replications: Annotated[Integer, Field(ge=2)]


class Sections(StrictSection):
    """The top level. `Study` validates the sections `drift` and `volatility`."""

    seed: Annotated[Integer, Field(ge=0)]
    plugins: list[str]
    drift: dict[str, Any]
    volatility: dict[str, Any]
    plot: PlotSection
    calibration: CalibrationSection
    compare: list[Scenario]
    theory: list[Scenario] = Field(default_factory=list)


class Config:
    """A validated config.

    Parameters
    ----------
    raw : mapping
    only : collection of str, optional
        The scenarios to include, for a job that needs no others.
    is_validated : bool
        Whether the workflow has accepted `raw`. The checks that import models and methods are then
        skipped.

    Attributes
    ----------
    studies : dict of str to Study
        The two main studies and the scenarios, by name.
    targets : dict of str to list of str
        The names of the studies of each Snakemake target.

    Raises
    ------
    ConfigError
        If a key, name or value of `raw` cannot be used.
    """

    def __init__(
        self,
        raw: Mapping[str, Any],
        only: Collection[str] | None = None,
        is_validated: bool = False,
    ) -> None:
        self._is_validated = is_validated
        with report_config_errors(""):
            sections = self._sections = Sections.model_validate(raw)
        self.seed, self.plugins = sections.seed, sections.plugins
        self.plot, self.calibration = sections.plot, sections.calibration
        with report_config_errors("plugins"):
            self.registry = Registry(self.plugins)
        self.studies: dict[str, Study] = {}
        for kind in KINDS:
            self._add_study(kind, kind, kind, {})
            with report_config_errors(f"{kind}.methods"):
                for name in self.studies[kind].not_installed:
                    module = self.registry.estimators[kind][name].requires
                    raise ValueError(f"{name} needs {module}, which is not installed")
        self.targets: dict[str, list[str]] = {"all": list(KINDS), "compare": [], "theory": []}
        for target in ("compare", "theory"):
            for scenario in getattr(sections, target):
                if only is None or scenario.name in only:
                    overrides = dict(scenario.model_extra or {})
                    if target == "theory":  # the theorems cover only built-in entries
                        overrides["on_error"] = "stop"  # and a verdict needs every replication
                        overrides["exclude"] = self._list_plugin_names(scenario.kind)
                    key = f"{target}.{scenario.name}"
                    self._add_study(scenario.name, key, scenario.kind, overrides)
                    self.targets[target].append(scenario.name)
        models = self.registry.models["volatility"]
        require_known("calibration.models", self.calibration.models, models)
        with report_config_errors("plot.volatility_sizes"):
            sizes = self.studies["volatility"].sizes
            if unknown := set(self.plot.volatility_sizes or ()) - set(sizes):
                raise ValueError(f"{min(unknown)} must be among volatility.sizes {sizes}")

    def to_json(self) -> str:
        """Serialise for a command line."""
        return json.dumps(self._sections.model_dump(mode="json"))

    def _add_study(self, name: str, key: str, kind: Kind, overrides: Mapping[str, Any]) -> None:
        with report_config_errors(key):
            if name in self.studies:
                raise ValueError(f"the name {name!r} is already in use")
        omitted = () if name == kind else _NOT_INHERITED[kind]
        base = getattr(self._sections, kind)
        section = {field: base[field] for field in base if field not in omitted} | dict(overrides)
        self.studies[name] = Study(
            name, key, kind, section, self.registry, self.seed, self._is_validated
        )

    def _list_plugin_names(self, kind: Kind) -> list[str]:
        entries = self.registry.models[kind] | self.registry.estimators[kind]
        return [name for name, entry in entries.items() if entry.plugin]
