"""The MISE that Marie and Rosier report, and its comparison with ours."""

from typing import Any

from driftvol.study.execution.summary import Cell

_MISE = {
    "nw-loocv": {"model1": 3.03e-4, "model2": 6.52e-4, "model3": 2.45e-3, "model4": 9.15e-3},
    "nw-oracle": {"model1": 2.67e-4, "model2": 4.96e-4, "model3": 1.99e-3, "model4": 6.02e-3},
}
# The source gives no settings. These are the ones that we assume; under others, its figures
# are not comparable.
_ASSUMED_SETTINGS = {"steps": 50, "horizon": 5, "t0": 1, "substeps": 1, "noise": 0}
_ASSUMED_SETTINGS |= {"bandwidth_count": 10}
_ASSUMED_BANDWIDTH_STEP = {"model1": 0.02, "model2": 0.02, "model3": 0.01, "model4": 0.01}


def get_published_mise(cell: Cell, design: dict[str, Any]) -> float | None:
    """Get the published MISE of `cell`, or None unless it has exactly the assumed settings."""
    model = cell.model.name
    published = _MISE.get(cell.method.name, {}).get(model)
    if published is None or cell.model.parameters or cell.method.parameters:
        return None
    values = {name: design[name] for name in design["settings"]} | cell.sweep
    settings = {name: value for name, value in values.items() if value is not None}
    step = settings.pop("bandwidth_step").get(model)
    is_comparable = settings == _ASSUMED_SETTINGS and step == _ASSUMED_BANDWIDTH_STEP[model]
    return published if is_comparable else None


def describe_agreement(mise: float, error: float, published: float) -> str:
    """Describe how `mise`, with the standard error `error`, compares with `published`."""
    if abs(mise - published) <= 2 * error:
        return "agrees within 2 standard errors"
    side = "lower" if mise < published else "higher"
    return f"{side}, {'within' if 0.5 <= mise / published <= 2 else 'beyond'} a factor of 2"
