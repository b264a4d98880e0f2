"""The lines of a drift fit's summary on its extensions, its covariates and its formula."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

EFFECT_NAMES = {"drift": "the drift", "slope": "its slope", "diffusion": "the diffusion"}
MIN_LOG_BAYES_FACTOR = math.log(10)  # strong evidence, on Jeffreys's scale


def format_components(summary: dict[str, Any]) -> list[str]:
    """Format those parts of the `to_dict()` of a DriftFit."""
    lines, components = [], summary["components"]
    if inertia := components.get("velocity"):
        lines.append(f"Friction: {_format(inertia['friction'])} per {summary['time_unit']}")
    if offset := components.get("offset"):
        lines.append(
            f"Paths differ in set point, with standard deviation {_format(offset['deviation'])}: "
            "the curves are of a typical one"
        )
    if mobility := components.get("mobility"):
        factor = _format(mobility["log_deviation"], np.exp)
        lines.append(f"Paths differ in diffusion: one standard deviation multiplies s by {factor}")
    if force := components.get("forcing"):
        lines.append(
            f"Hidden force: standard deviation {_format(force['deviation'])}, time constant "
            f"{_format(force['time_constant'])} {pluralise_unit(summary)}"
        )
    if jumps := components.get("jumps"):
        lines.append(
            f"Jumps: {_format(jumps['rate'])} per {summary['time_unit']}, of mean "
            f"{_format(jumps['mean'])} and standard deviation {_format(jumps['deviation'])}"
        )
    lines += [
        _format_effect(name, effect["log_bayes_factors"])
        for name, effect in summary["effects"].items()
    ]
    if formula := components.get("formula"):
        lines += [f"Formula: {text}" for text in [format_equation(formula)] if text]
        lines += [f"  {name} = {_format(x)}" for name, x in formula["parameters"].items()]
        log_factor = formula["log_bayes_factor"]
        verdict = "fits as well as" if log_factor > -MIN_LOG_BAYES_FACTOR else "fits worse than"
        lines.append(f"The formula {verdict} a free curve (log Bayes factor {log_factor:.1f})")
    return lines


def format_equation(formula: dict[str, Any]) -> str | None:
    """Write the estimates into the text of the component `formula`, if it has one."""
    if not formula.get("text"):
        return None

    def format_name(match: re.Match[str]) -> str:
        if (interval := formula["parameters"].get(match["name"])) is None:
            return match[0]
        number = f"{interval['estimate']:.3g}"
        return f"({number}){match['power']}" if match["power"] else number

    text = re.sub(r"\b(?P<name>[^\W\d]\w*)(?P<power> *(\*\*|\^))?", format_name, formula["text"])
    return text.replace("+ -", "- ").replace("- -", "+ ")


def pluralise_unit(summary: dict[str, Any]) -> str:
    """Turn "day" into "days", and "unit of dt" into "units of dt"."""
    noun, space, rest = summary["time_unit"].partition(" ")
    return f"{noun}s{space}{rest}"


def _format_effect(name: str, log_factors: dict[str, float]) -> str:
    found = [EFFECT_NAMES[kind] for kind, x in log_factors.items() if x > MIN_LOG_BAYES_FACTOR]
    evidence = ", ".join(f"{kind} {value:z.1f}" for kind, value in log_factors.items())
    finding = f"changes {' and '.join(found)}" if found else "has no clear effect"
    return f"Covariate {name} {finding} (log Bayes factors: {evidence})"


def _format(interval: dict[str, Any], transform: Callable[[Any], Any] = np.asarray) -> str:
    """Format an estimate and its limits, for each coordinate."""
    rows = np.transpose([transform(np.ravel(values)) for values in interval.values()])
    return ", ".join("{:z.3g} ({:z.3g} to {:z.3g})".format(*row) for row in rows)
