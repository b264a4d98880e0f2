"""What the panels of a drift fit share."""

from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from driftvol.drift.check.model_check import ModelCheck
from driftvol.drift.support import BinnedSteps
from driftvol.numerics.arrays import Array
from driftvol.plotting.style import escape_label

MIN_LOG_AXIS_RATIO = 30  # of the largest state to the smallest; a convention


@dataclass(frozen=True)
class PlottedFit:
    """What the panels show of one fit. Without a `label`, the legend names each of its artists.

    `difference` is the table of its difference from the first group, if it has one.
    """

    table: dict[str, Array]
    summary: dict[str, Any]
    steps: BinnedSteps
    check: ModelCheck
    is_logarithmic: bool
    label: str | None
    difference: dict[str, Array] | None = None

    @property
    def legend_label(self) -> str | None:
        return None if self.label is None else escape_label(self.label)

    def name_artist(self, name: str) -> str | None:
        """Return `name` as a legend entry, unless the fit has one entry of its own."""
        return name if self.label is None else None


def set_state_axis(axes: Axes, fit: PlottedFit) -> None:
    """Label the x axis, and make it logarithmic if the states span orders of magnitude."""
    first, last = fit.table["x"][[0, -1]]
    if fit.is_logarithmic and 0 < MIN_LOG_AXIS_RATIO * first < last and axes.dataLim.x0 > 0:
        axes.set_xscale("log")
    elif first <= 0 and axes.get_xscale() == "log":
        axes.set_xscale("linear")
    set_default_labels(axes, xlabel=escape_label(fit.summary["value"]))


def set_default_labels(axes: Axes, **labels: str) -> None:
    """Set those of `title`, `xlabel` and `ylabel` that are still empty."""
    axes.set(**{name: text for name, text in labels.items() if not getattr(axes, f"get_{name}")()})
