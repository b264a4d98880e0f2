"""The specification of a job, as data that can be serialised to JSON."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from driftvol.registry import Entry, Kind


@dataclass(frozen=True)
class Variant:
    """A model or a method by name, with one value for each parameter that the config gives."""

    name: str
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """Text such as "cir, shape=2.5"."""
        return format_label(self.name, self.parameters)


@dataclass(frozen=True)
class Experiment:
    """The distribution of a sample. With a replication's number, it fixes the sample."""

    kind: Kind
    model: Variant
    size: int
    seed: int
    settings: dict[str, Any]

    def list_noise_entries(self, registry: Any) -> list[Entry]:
        """List the entry of the law that a volatility study's setting `noise` names, if any."""
        noise = self.settings.get("noise") if self.kind == "volatility" else None
        return [registry.noise_laws[noise["name"]]] if noise else []


@dataclass(frozen=True)
class Job:
    """Methods to fit to the samples of one experiment, and the metrics to record."""

    experiment: Experiment
    methods: tuple[Variant, ...]
    metrics: tuple[str, ...]
    plugins: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Convert to values that JSON can represent."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Invert `to_dict`."""
        experiment = values["experiment"] | {"model": Variant(**values["experiment"]["model"])}
        methods = tuple(Variant(**method) for method in values["methods"])
        metrics, plugins = tuple(values["metrics"]), tuple(values["plugins"])
        return cls(Experiment(**experiment), methods, metrics, plugins)


def format_value(value: Any) -> str:
    """Format a parameter's value on one line, as in "[1, 2.5]" or "beta(a=3)"."""
    match value:
        case float():
            return f"{value:.10g}"
        case list() | tuple():
            return f"[{', '.join(map(format_value, value))}]"
        case {"name": str(name)}:
            parameters = {key: item for key, item in value.items() if key != "name"}
            arguments = format_label("", parameters).removeprefix(", ")
            return f"{name}({arguments})" if arguments else name
        case dict():
            items = (f"{key}: {format_value(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
    return value if isinstance(value, str) else json.dumps(value)


def format_label(name: str, parameters: dict[str, Any]) -> str:
    """Join `name` and each `parameter=value` with commas."""
    return ", ".join([name, *(f"{key}={format_value(value)}" for key, value in parameters.items())])
