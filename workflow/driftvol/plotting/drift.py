"""The figure of a drift fit, and its panels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.plotting.drift_axes import (
    PlottedFit,
    set_default_labels,
    set_figure_size,
    set_state_axis,
)
from driftvol.plotting.drift_check import draw_check, draw_residuals, draw_states
from driftvol.plotting.style import MUTED, escape_label, find_unused_colour, get_colour

POINTWISE_ALPHA, SIMULTANEOUS_ALPHA = 0.25, 0.1
# The diffusion axis ends above the bands, but at no more than a multiple of the estimate.
BAND_HEADROOM, ESTIMATE_HEADROOM = 1.2, 2
MAX_BAND_EXTENT = 2  # in ranges of the curve: how far a band may stretch the drift's axis


def draw_figure(figure: Figure, fits: list[PlottedFit]) -> None:
    """Draw every panel of `fits`, overlaid, into an empty `figure`."""
    rows: Any = [["drift", "diffusion", "states"], ["drift", "residuals", "check"]]
    if any(fit.difference for fit in fits):
        rows[1][0] = "difference"
    if "bandwidth_selection" in fits[0].summary["smoothing"]:
        rows = [[*row, "criterion"] for row in rows]
    set_figure_size(figure, 3 * len(rows[0]) + 3, 5.4)
    panels = figure.subplot_mosaic(rows, width_ratios=[2, *[1] * (len(rows[0]) - 1)])
    if "difference" in panels:
        draw_differences(panels.pop("difference"), fits, None)
    for panel, axes in panels.items():
        for index, fit in enumerate(fits):
            _DRAW_FUNCTIONS[panel](axes, fit, get_colour(index))
    for panel in ("drift", "states", "residuals") if fits[0].label is None else ("drift",):
        _draw_legend(panels[panel])


def draw_differences(axes: Axes, fits: list[PlottedFit], colour: Any) -> None:
    """Draw each group's difference from the first, in its own colour if `colour` is None."""
    for index, fit in enumerate(fits):
        if table := fit.difference:
            own_colour = get_colour(index) if colour is None else colour
            axes.plot(table["x"], table["difference"], color=own_colour, label=fit.legend_label)
            _draw_band(axes, table, "simultaneous_", own_colour, POINTWISE_ALPHA, None)
    axes.axhline(0, color=MUTED, linewidth=0.6)
    set_state_axis(axes, fits[0])
    title = f"Drift minus that of {fits[0].legend_label}, with 95% simultaneous band"
    set_default_labels(axes, title=title, ylabel=_format_rate_label(fits[0]))
    _draw_legend(axes)


def draw_panel(axes: Axes, panel: str, fit: PlottedFit, colour: Any) -> None:
    """Draw one `panel` of `fit` over what `axes` contains, in an unused colour if it is None."""
    _DRAW_FUNCTIONS[panel](axes, fit, find_unused_colour(axes) if colour is None else colour)
    _draw_legend(axes)


def _draw_drift(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    table, summary, x = fit.analysis.table, fit.summary, fit.analysis.table["x"]
    get_label, previous_limits = fit.get_artist_label, axes.get_ylim() if axes.has_data() else ()
    dense = np.where(table["sparse"], np.nan, table["drift"])
    axes.plot(x, dense, color=colour, label=fit.legend_label or "estimate")
    if table["sparse"].any():
        axes.plot(x, table["drift"], ":", color=colour, label=get_label("too few data"))
    _draw_band(axes, table, "", colour, POINTWISE_ALPHA, get_label("95% pointwise"))
    if fit.label is None:
        _draw_band(axes, table, "simultaneous_", colour, SIMULTANEOUS_ALPHA, "95% simultaneous")
        _draw_mean_steps(axes, fit)
    _draw_fixed_points(axes, fit, colour)
    shown = np.concatenate([table["drift"], fit.check.observed_steps.rates, [0]])
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = MAX_BAND_EXTENT * (high - low)
    has_sign = (table["lower"] > 0).any() or (table["upper"] < 0).any()
    if has_sign and (table["lower"].min() < low - margin or table["upper"].max() > high + margin):
        axes.set_ylim(min([low - margin, *previous_limits]), max([high + margin, *previous_limits]))
    axes.axhline(0, color=MUTED, linewidth=0.6)
    title = f"Drift ({escape_label(summary['method'])})"
    if axes.get_title().startswith("Drift (") and axes.get_title() != title:
        axes.set_title("Drift")  # the axes show several methods
    set_state_axis(axes, fit)
    set_default_labels(axes, title=title, ylabel=_format_rate_label(fit))


def _draw_mean_steps(axes: Axes, fit: PlottedFit) -> None:
    """Draw the binned data. At a finite step their mean is not the drift, but the dashed line."""
    steps, simulated = fit.check.observed_steps, fit.check.simulated_steps
    style: Any = {"color": "black", "linewidth": 0.7}
    label = "data: mean step / time"
    axes.errorbar(steps.states, steps.rates, steps.rate_errors, fmt=".", ms=4, label=label, **style)
    axes.plot(simulated.states, simulated.rates, "--", label="simulated: mean step / time", **style)


def _draw_fixed_points(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    styles = {
        "stable fixed point": {"marker": "o", "mfc": colour},
        "unstable fixed point": {"marker": "o", "mfc": "white"},
        "zero, not significant": {"marker": "x"},
    }
    zeros: dict[str, list[float]] = {}
    for point in fit.summary["fixed_points"]:
        index = int(not point["stable"]) if point["significant"] else -1
        zeros.setdefault(list(styles)[index], []).append(point["x"])
    for name, x in zeros.items():
        style: Any = styles[name] | {"color": colour, "linestyle": "none", "zorder": 3}
        axes.plot(x, np.zeros(len(x)), label=fit.get_artist_label(name), **style)


def _format_rate_label(fit: PlottedFit) -> str:
    return f"change per {escape_label(fit.summary['time_unit'])}"


def _draw_diffusion(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    table, previous_top = fit.analysis.table, axes.get_ylim()[1] if axes.has_data() else 0
    axes.plot(table["x"], table["diffusion"], color=colour, label=fit.legend_label)
    _draw_band(axes, table, "diffusion_", colour, POINTWISE_ALPHA, None)
    band_top, estimate_top = table["diffusion_upper"].max(), table["diffusion"].max()
    top = min(BAND_HEADROOM * band_top, ESTIMATE_HEADROOM * estimate_top)
    axes.set_ylim(0, max(top, previous_top))
    set_state_axis(axes, fit)
    set_default_labels(axes, title="Diffusion coefficient s  (D = s² / 2)", ylabel="s")


def _draw_criterion(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    smoothing = fit.summary["smoothing"]
    if (selection := smoothing.get("bandwidth_selection")) is None:
        raise InputError("panel='criterion' needs a fit whose bandwidth was selected")
    candidates, criterion = np.array(selection["candidates"]), np.array(selection["criterion"])
    axes.plot(candidates, criterion - criterion.min(), ".-", color=colour, label=fit.legend_label)
    axes.axvline(smoothing["bandwidth"], color=colour, linestyle="--", linewidth=0.8)
    axes.set_xscale("log")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    ticks = candidates[[0, len(candidates) // 2, -1]]
    axes.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
    if selection["at_edge"] and axes.get_title() in ("", "Criterion"):
        axes.set_title("Criterion: minimum at an edge")
    set_default_labels(axes, title="Criterion", xlabel="bandwidth", ylabel="above its minimum")


_DRAW_FUNCTIONS = {
    "drift": _draw_drift,
    "diffusion": _draw_diffusion,
    "states": draw_states,
    "residuals": draw_residuals,
    "check": draw_check,
    "criterion": _draw_criterion,
}


def _draw_band(
    axes: Axes, table: dict[str, Array], prefix: str, colour: Any, alpha: float, label: str | None
) -> None:
    lower, upper = table[f"{prefix}lower"], table[f"{prefix}upper"]
    axes.fill_between(table["x"], lower, upper, color=colour, alpha=alpha, linewidth=0, label=label)


def _draw_legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
