"""The input of a drift fit's panels, and their axis labels."""

from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from driftvol.drift.check.model_check import ModelCheck
from driftvol.numerics.arrays import Array
from driftvol.plotting.style import escape_label
from driftvol.storage import resolve

MIN_LOG_AXIS_RATIO = 30  # of the largest state to the smallest; a convention


@dataclass(frozen=True)
class PlottedFit:
    """The input of the panels for one fit.

    Attributes
    ----------
    analysis : DriftAnalysis
    summary : dict
        The fit's `to_dict()`.
    label : str or None
        Without it, the legend names each of the fit's artists.
    difference : dict or None
        The table of the fit's difference from the first group.
    coordinate : int
        The index of the coordinate that the panels of the model check show.
    """

    analysis: Any
    summary: dict[str, Any]
    label: str | None
    difference: dict[str, Array] | None = None
    coordinate: int = 0

    @property
    def check(self) -> ModelCheck:
        return resolve(self.analysis.checks)[self.coordinate]

    @property
    def legend_label(self) -> str | None:
        return None if self.label is None else escape_label(self.label)

    def get_artist_label(self, name: str) -> str | None:
        """Return `name` as a legend entry, unless the fit has one entry of its own."""
        return name if self.label is None else None


def set_state_axis(axes: Axes, fit: PlottedFit) -> None:
    """Label the x axis, and make it logarithmic if the states span orders of magnitude."""
    if "coordinates" in fit.summary:
        set_default_labels(axes, xlabel=escape_label(fit.summary["coordinates"][fit.coordinate]))
        return
    (first, last), is_logarithmic = fit.summary["range"], fit.analysis.support.coordinate.scale
    if is_logarithmic and 0 < MIN_LOG_AXIS_RATIO * first < last and axes.dataLim.x0 > 0:
        axes.set_xscale("log")
    elif first <= 0 and axes.get_xscale() == "log":
        axes.set_xscale("linear")
    set_default_labels(axes, xlabel=escape_label(fit.summary["value"]))


def set_default_labels(axes: Axes, **labels: str) -> None:
    """Set those of `title`, `xlabel` and `ylabel` that are still empty."""
    axes.set(**{name: text for name, text in labels.items() if not getattr(axes, f"get_{name}")()})


def set_figure_size(figure: Any, width: float, height: float) -> None:
    """Set the size in inches of `figure`, or of the figure that it is a part of."""
    figure.get_figure(root=True).set_size_inches(width, height)
