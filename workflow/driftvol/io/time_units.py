"""Times and time steps: their types, their units and their text in a summary."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from driftvol.errors import InputError, format_option
from driftvol.io.options import SECONDS_PER_UNIT
from driftvol.numerics.arrays import Array, as_positive_number

UNIT_TOLERANCE = 1.05  # a step of 59 s counts as a minute; chosen during development
STEP_SAMPLE_SIZE = 100_000  # steps whose median is reported
MAX_SECONDS = 1e12  # within the range of datetime64[us]
_SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True)
class Times:
    """A column of times, NaT or NaN where missing.

    Attributes
    ----------
    values : ndarray, shape (n,)
        datetime64 in UTC, timedelta64, or floats in an unknown unit.
    local : ndarray of datetime64, shape (n,), optional
        Wall-clock times, if the column has a time zone.
    """

    values: Array
    local: Array | None = None

    @classmethod
    def from_pandas(cls, index: Any) -> Self:
        """Convert a pandas Index of timestamps or durations."""
        if index.dtype.kind == "m":
            return cls(index.astype("timedelta64[ns]").to_numpy())
        zoned = pd.DatetimeIndex(index)
        local = zoned.tz_localize(None).to_numpy()
        return cls(zoned.tz_convert(None).to_numpy(), local) if zoned.tz else cls(local)

    @property
    def kind(self) -> str:
        """The NumPy kind of the values: "M", "m" or "f"."""
        return self.values.dtype.kind

    def get_local(self) -> Array:
        """Return the wall-clock times."""
        return self.values if self.local is None else self.local


def convert_seconds(seconds: Array, dtype: str) -> Array:
    """Convert float `seconds` to "datetime64" (counted from 1970) or "timedelta64"."""
    if np.any(np.abs(seconds) > MAX_SECONDS):
        raise InputError(f"times exceed {MAX_SECONDS:g} s: check {format_option('date_format')}")
    microseconds = seconds * 1e6
    return np.rint(microseconds, out=microseconds).astype(f"{dtype}[us]")


def convert_step(step: Any, name: str) -> tuple[float, bool]:
    """Return the parameter `name` as a positive float, and whether that counts seconds."""
    if hasattr(step, "to_timedelta64"):
        step = step.to_timedelta64()
    elif isinstance(step, timedelta):
        step = np.timedelta64(step)
    elif hasattr(step, "freqstr") and step.rule_code in ("D", "h", "min", "s", "ms", "us", "ns"):
        step = np.timedelta64(step.nanos, "ns")
    if is_duration := isinstance(step, np.timedelta64):
        step = float(step.astype("timedelta64[ns]") / _SECOND)
    return as_positive_number(step, name), is_duration


def convert_to_seconds(times: Array, origin: Any = None) -> Array:
    """Convert datetime64 or timedelta64 `times` to seconds from `origin`; by default from zero."""
    if times.dtype.kind not in "Mm":
        return times
    return (times - (np.zeros((), times.dtype) if origin is None else origin)) / _SECOND


def choose_unit(seconds: float) -> str:
    """Return the longest unit of time that is no longer than a step of `seconds`."""
    units = [unit for unit, size in SECONDS_PER_UNIT.items() if size <= UNIT_TOLERANCE * seconds]
    return units[-1] if units else "second"


def format_time_range(times: Array) -> tuple[Any, Any]:
    """Return the first and last of `times` for a summary: ISO text, seconds as text, or floats."""
    ends = np.array([np.fmin.reduce(times), np.fmax.reduce(times)])
    if ends.dtype.kind == "m":
        return f"{ends[0] / _SECOND:g} s", f"{ends[1] / _SECOND:g} s"
    return tuple((np.datetime_as_string(ends, "auto") if ends.dtype.kind == "M" else ends).tolist())


def compute_median_step(steps: float | Array) -> float:
    """Return the median of the first positive `steps`, or 1 if there are none."""
    sample = np.ravel(steps)[:STEP_SAMPLE_SIZE]
    return float(np.median(sample[sample > 0])) if np.any(sample > 0) else 1.0


def scale_steps(
    steps: float | Array, in_seconds: bool, dt: Any, unit: str | None, plain_unit: str
) -> tuple[float | Array, str]:
    """Express `steps` in the unit of time of the fit, and return them with its name.

    Parameters
    ----------
    steps : float or ndarray
        In seconds if `in_seconds`; else in multiples of `dt`, or in `plain_unit` if that is None.
    in_seconds : bool
    dt : float or duration, optional
    unit : str, optional
        The user's choice. By default, the one nearest the median step.
    plain_unit : str
    """
    if dt is not None:
        if in_seconds:
            raise InputError("dt cannot be given with timestamps, which set the time step")
        dt, in_seconds = convert_step(dt, "the time step dt")
        steps, plain_unit = steps * dt, "unit of dt"
    if not in_seconds:
        return steps, unit or plain_unit
    unit = unit or choose_unit(compute_median_step(steps))
    return steps / SECONDS_PER_UNIT[unit], unit
