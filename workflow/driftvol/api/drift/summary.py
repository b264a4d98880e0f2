"""The text summary of a drift fit, formatted from its `to_dict()`."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from driftvol.api.drift.component_summary import format_components, pluralise_unit
from driftvol.api.fit import format_closing_lines
from driftvol.drift.results.curve import EXACT_RULE

RANGE_DIGITS = 3  # states are shown to a thousandth of their range, whatever their offset
NO_FIXED_POINT = "No significant fixed point where there are data"
MAX_LIMIT_RATIO = 100  # of an upper limit to its estimate; beyond it the data set no limit
LIMIT_LINES = {
    "exits": "Tracks end on passing {}: exits are treated as censored",
    "walls": "Reflecting wall at {}",
}


def format_drift_summary(summary: dict[str, Any]) -> str:
    """Format the `to_dict()` of a DriftFit."""
    names, unit = summary.get("coordinates"), summary["time_unit"]
    if names is None:
        subject, findings = f"Drift of {summary['value']} per {unit}", _format_curve(summary)
    else:
        subject, findings = f"Drift of ({', '.join(names)}) per {unit}", _format_field(summary)
        if summary["components"].get("velocity"):
            subject = f"Acceleration of ({', '.join(names)}) per {unit} squared, at rest"
        elif summary["order"] == 2:
            subject = f"Acceleration of {names[0]} per {unit} squared, by position and velocity"
    smoothing = ", ".join(
        f"{name.replace('_', ' ')} {value:.3g}"
        for name, value in summary["smoothing"].items()
        if isinstance(value, float)
    )
    lines = [
        f"{subject}, from {summary['increments']:,} increments of {summary['paths']:,} "
        f"path{'s' * (summary['paths'] > 1)}",
        f"Method: {summary['method']}" + (f"; {smoothing}" if smoothing else ""),
    ]
    return "\n".join(lines + findings + format_closing_lines(summary))


def _format_curve(summary: dict[str, Any]) -> list[str]:
    first, last = summary["range"]
    digits = RANGE_DIGITS - math.floor(math.log10(last - first))

    def format_state(state: float) -> str:
        return f"{round(state, digits):z.12g}"

    lines = []
    if summary["transition"] == EXACT_RULE:
        lines.append("Steps are long beside the relaxation time: the exact likelihood was used")
    for point in _select_significant(summary):
        stability = "Stable" if point["stable"] else "Unstable"
        x, low, high = (format_state(point[key]) for key in ("x", "lower", "upper"))
        lines.append(f"{stability} fixed point at {x} ({low} to {high})")
    if not _select_significant(summary):
        lines.append(NO_FIXED_POINT)
    if relaxation := summary["relaxation_time"]:
        estimate, lower, upper = relaxation.values()
        limit = (
            f" to {upper:.3g}" if upper < MAX_LIMIT_RATIO * estimate else ", with no upper limit"
        )
        lines.append(
            f"Relaxation time: {estimate:.3g} {pluralise_unit(summary)} ({lower:.3g}{limit})"
        )
    lines += _format_limits("exits", summary["field_of_view"], format_state)
    ranges = [" to ".join(map(format_state, bounds)) for bounds in summary["sparse_ranges"]]
    if ranges:
        lines.append(f"Too few data from {', from '.join(ranges)}")
    boundary = summary["components"].get("boundary", {"walls": []})
    lines += _format_limits("walls", boundary["walls"], format_state)
    return [
        *lines,
        *_format_recording(summary),
        *format_components(summary),
        summary["markov_check"]["verdict"],
    ]


def _select_significant(summary: dict[str, Any]) -> list[dict[str, Any]]:
    return [point for point in summary["fixed_points"] if point["significant"]]


def _format_limits(
    kind: str, limits: list[float | None], format_state: Callable[[float], str]
) -> list[str]:
    states = [format_state(limit) for limit in limits if limit is not None]
    return [LIMIT_LINES[kind].format(" and ".join(states))] if states else []


def _format_recording(summary: dict[str, Any]) -> list[str]:
    lines, components = [], summary["components"]
    if rounding := components.get("rounding"):
        resolution = _format_numbers(np.ravel(rounding["resolution"]))
        lines.append(f"Rounded to {resolution}: one position in {rounding['stride']} is used")
    if np.any(noise := summary["measurement_noise"]):
        lines.append(f"Measurement noise: standard deviation {_format_numbers(np.ravel(noise))}")
    if exposure := components.get("exposure"):
        estimate, lower, upper = exposure["duration"].values()
        interval = f" ({lower:.3g} to {upper:.3g})" if lower < upper else ""
        lines.append(
            f"Each position is a mean over {estimate:.3g} {pluralise_unit(summary)}{interval}"
        )
    return lines


def _format_field(summary: dict[str, Any]) -> list[str]:
    lines = list(map(_format_fixed_point, _select_significant(summary))) or [NO_FIXED_POINT]
    rows = "; ".join(map(_format_numbers, summary["mean_diffusion_matrix"]))
    dependence = "constant" if summary["constant_diffusion"] else "depends on the state, with mean"
    lines.append(f"Diffusion D = s s' / 2: {dependence} [{rows}]")
    for kind, limits in summary["components"].get("boundary", {}).items():
        for name, pair in zip(summary["coordinates"], np.reshape(limits, (-1, 2)), strict=False):
            lines += _format_limits(kind, pair, lambda x, name=name: f"{name} = {x:.4g}")  # type: ignore[misc]
    lines += _format_recording(summary) + format_components(summary)
    tests = summary["gradient_test"], summary["model_check"]
    return lines + [test["verdict"] for test in tests if test]


def _format_numbers(values: Iterable[float]) -> str:
    return ", ".join(f"{value:z.3g}" for value in values)


def _format_interval(value: float, upper: float) -> str:
    """Format `value` and its distance to `upper`, to two significant digits of the latter."""
    digits = 1 - math.floor(math.log10(upper - value or 1))
    return f"{round(value, digits):z.12g} +/- {upper - value:.2g}"


def _format_fixed_point(point: dict[str, Any]) -> str:
    coordinates = list(map(_format_interval, point["x"], point["upper"], strict=True))
    eigenvalues = ", ".join(
        f"{real:.3g}" + (f" +/- {imaginary:.3g}i" if imaginary else "")
        for real, imaginary in point["eigenvalues"]
        if imaginary >= 0
    )
    location = coordinates[0] if "stiffness" in point else f"({', '.join(coordinates)})"
    line = f"{point['type'].capitalize()} at {location}; eigenvalues {eigenvalues}"
    for name in ("stiffness", "friction"):
        if name in point:
            line += "; {} {estimate:.3g} ({lower:.3g} to {upper:.3g})".format(name, **point[name])
    if "spiral" not in point["type"] and any(imaginary for _, imaginary in point["eigenvalues"]):
        line += "; its rotation is not significant"
    return line
