"""The settings that determine the samples, for each kind of study."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    model_validator,
)

from driftvol.numerics.arrays import MAX_OBSERVATIONS


def reject_boolean(value: Any) -> Any:
    """Raise ValueError for a boolean, which pydantic would convert to 0 or 1."""
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()} (YAML's yes, no, on or off)")
    return value


def _require_increasing(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] >= interval[1]:
        raise ValueError(f"must be [lower, upper] with lower < upper, not {list(interval)}")
    return interval


Number = Annotated[float, BeforeValidator(reject_boolean)]
Integer = Annotated[int, BeforeValidator(reject_boolean)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[Integer, Field(gt=0)]
Interval = Annotated[tuple[Number, Number], AfterValidator(_require_increasing)]


def _validate_step(value: Any, handler: Any) -> Any:
    """Validate `dt` with one error message, instead of one per member of its union type."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f"must be a positive number or 'balanced', not {value!r}") from None


def _expand_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def resolve_step(dt: float | str, size: int) -> float:
    """Return `dt`, or for "balanced" the step of Brenner Miguel's Theorem 2.3 at that `size`."""
    return 1 / (math.sqrt(size) * math.log(size) ** 2) if isinstance(dt, str) else dt


class StrictSection(BaseModel):
    """A section of the config, which rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class DriftSettings(StrictSection):
    """The settings of a drift study. docs/config.md explains each."""

    steps: Count
    horizon: Positive
    t0: Annotated[Number, Field(ge=0)]
    substeps: Count
    noise: Annotated[Number, Field(ge=0)]
    bandwidth_step: dict[str, Positive]
    bandwidth_count: Annotated[Count, Field(le=1000)]
    loss_interval: Interval | None = None

    def count_observations(self, size: int) -> int:
        """Count the increments in a sample of `size` paths."""
        return size * (self.steps - round(self.t0 / (self.horizon / self.steps)))

    @model_validator(mode="after")
    def _require_one_step(self) -> Self:
        if self.count_observations(1) < 1:
            raise ValueError(f"t0 ({self.t0:g}) must be a step before horizon ({self.horizon:g})")
        return self


class VolatilitySettings(StrictSection):
    """The settings of a volatility study. docs/config.md explains each."""

    dt: Annotated[Positive | Literal["balanced"], WrapValidator(_validate_step)]
    substeps: Annotated[Count, Field(le=MAX_OBSERVATIONS)]
    correlation: Annotated[Number, Field(ge=-0.95, le=0.95)]
    zeros: Annotated[Number, Field(ge=0, le=0.5)]
    chi: Positive | None
    noise: Annotated[
        dict[str, Any] | None, BeforeValidator(_expand_name, str | dict[str, Any] | None)
    ] = None
    dimension: Annotated[Count, Field(le=2)] = 2
    loss_interval: Interval | None = None

    @model_validator(mode="after")
    def _require_compatible(self) -> Self:
        if self.noise is not None and (self.correlation or self.zeros):
            raise ValueError(f"correlation and zeros must be 0 when noise is {self.noise}")
        return self

    def count_observations(self, size: int) -> int:
        """Count the returns of each series in a sample of the given `size`."""
        return size


SETTINGS_CLASSES: dict[str, type[DriftSettings | VolatilitySettings]] = {
    "drift": DriftSettings,
    "volatility": VolatilitySettings,
}
