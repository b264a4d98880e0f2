"""The text summary of a drift fit, formatted from its `to_dict()`."""

import math
from collections.abc import Iterable
from typing import Any

from driftvol.api.fit import format_closing_lines
from driftvol.drift.gp.result import EXACT_RULE

RANGE_DIGITS = 3  # states are shown to a thousandth of their range, whatever their offset
NO_FIXED_POINT = "No fixed point where there are data"


def format_drift_summary(summary: dict[str, Any]) -> str:
    """Format the `to_dict()` of a DriftFit."""
    names, unit = summary.get("coordinates"), summary["time_unit"]
    if names is None:
        subject, findings = f"Drift of {summary['value']} per {unit}", _format_curve(summary)
    else:
        subject, findings = f"Drift of ({', '.join(names)}) per {unit}", _format_field(summary)
        if summary["order"] == 2:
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
    for point in summary["fixed_points"]:
        qualifier = "" if point["significant"] else ", but the band allows that there is none"
        stability = "Stable" if point["stable"] else "Unstable"
        x, low, high = (format_state(point[key]) for key in ("x", "lower", "upper"))
        lines.append(f"{stability} fixed point at {x} ({low} to {high}){qualifier}")
    if not summary["fixed_points"]:
        lines.append(NO_FIXED_POINT)
    if relaxation := summary["relaxation_time"]:
        lines.append(
            "Relaxation time: {estimate:.3g} ({lower:.3g} to {upper:.3g})".format(**relaxation)
        )
    if limits := [format_state(x) for x in summary["field_of_view"] if x is not None]:
        lines.append(f"Tracks end on passing {' or '.join(limits)}: exits are treated as censored")
    ranges = [" to ".join(map(format_state, bounds)) for bounds in summary["sparse_ranges"]]
    if ranges:
        lines.append(f"Too few data from {', from '.join(ranges)}")
    if summary["measurement_noise"]:
        lines.append(f"Measurement noise: standard deviation {summary['measurement_noise']:.3g}")
    return [*lines, summary["markov_check"]["verdict"]]


def _format_field(summary: dict[str, Any]) -> list[str]:
    lines = list(map(_format_fixed_point, summary["fixed_points"])) or [NO_FIXED_POINT]
    rows = "; ".join(map(_format_numbers, summary["mean_diffusion_matrix"]))
    dependence = "constant" if summary["constant_diffusion"] else "depends on the state, with mean"
    lines.append(f"Diffusion D = s s' / 2: {dependence} [{rows}]")
    if any(noise := summary["measurement_noise"]):
        lines.append(f"Measurement noise: standard deviation {_format_numbers(noise)}")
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
    return line + ("" if point["significant"] else "; its stability is uncertain")
