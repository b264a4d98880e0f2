"""The panels of a drift fit's extensions and covariates, in rows below the others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftvol.datasets.trajectories import TIME
from driftvol.drift.analysis.base import DEFAULT_LEVEL
from driftvol.drift.terms.covariates import SEASON
from driftvol.plotting.drift_axes import PlottedFit, set_default_labels
from driftvol.plotting.style import MUTED, escape_label, find_unused_colour, get_colour

# Conventions of this figure.
COLUMN_COUNT, ROW_HEIGHT, BAND_ALPHA = 3, 2.2, 0.25
MAX_INDIVIDUAL_COUNT, BIN_COUNT, TIME_CONSTANT_COUNT = 100, 30, 4
EFFECT_TITLES = {
    "drift": "Added to the drift",
    "slope": "Added to its slope",
    "diffusion": "Factor on s",
}

type Drawer = Callable[[Axes, Any], None]


def draw_figure(
    figure: Figure, fit: PlottedFit, draw_curves: Callable[[Any, list[PlottedFit]], None]
) -> None:
    """Draw the usual panels with `draw_curves`, and those of the components below them."""
    drawers = [
        draw for panel in fit.analysis.component_panels for draw in _list_drawers(panel, fit)
    ]
    row_count = -(-len(drawers) // COLUMN_COUNT)
    layout = figure.add_gridspec(2, 1)
    upper, lower = (figure.add_subfigure(cell) for cell in (layout[0], layout[1]))
    draw_curves(upper, [fit])
    width, height = figure.get_size_inches()
    layout.set_height_ratios([height, ROW_HEIGHT * row_count])
    figure.set_size_inches(width, height + ROW_HEIGHT * row_count)
    cells = lower.add_gridspec(row_count, COLUMN_COUNT)
    for index, draw in enumerate(drawers):
        draw(lower.add_subplot(cells[index]), get_colour(0))


def draw_panel(axes: Axes, panel: str, fit: PlottedFit, colour: Any) -> None:
    """Draw one `panel`. That of the effects shows the first covariate's on the drift."""
    _list_drawers(panel, fit)[0](axes, find_unused_colour(axes) if colour is None else colour)


def _list_drawers(panel: str, fit: PlottedFit) -> list[Drawer]:
    if panel == "effects":
        by_panel: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for table in fit.analysis.reference.model.effects.tabulate(DEFAULT_LEVEL):
            by_panel.setdefault((table["covariate"], table["effect"]), []).append(table)
        return [partial(_draw_effect, fit, tables) for tables in by_panel.values()]
    drawers: dict[str, Drawer] = {
        "offset": partial(_draw_individuals, fit, "offset", "Set point of each path"),
        "mobility": partial(_draw_individuals, fit, "diffusion_factor", "Factor on s of each path"),
        "forcing": partial(_draw_force, fit),
        "jumps": partial(_draw_jumps, fit),
    }
    return [drawers[panel]]


def _draw_effect(fit: PlottedFit, tables: list[dict[str, Any]], axes: Axes, colour: Any) -> None:
    """Draw one effect of one covariate, on each coordinate."""
    for index, table in enumerate(tables):
        values, estimate, lower, upper = (
            table[key] for key in ("value", "estimate", "lower", "upper")
        )
        style: Any = {
            "color": get_colour(index) if index else colour,
            "label": f"coordinate {index + 1}",
        }
        if values.dtype.kind == "U":
            axes.errorbar(
                np.arange(len(values)),
                estimate,
                [estimate - lower, upper - estimate],
                fmt="o",
                **style,
            )
            axes.set_xticks(range(len(values)), list(map(escape_label, values)))
        else:
            axes.plot(values, estimate, **style)
            axes.fill_between(
                values, lower, upper, color=style["color"], alpha=BAND_ALPHA, linewidth=0
            )
    axes.axhline(float(table["effect"] == "diffusion"), color=MUTED, linewidth=0.6)
    if len(tables) > 1:
        axes.legend()
    unit = f" ({fit.summary['time_unit']})" * (table["covariate"] in (TIME, SEASON))
    set_default_labels(
        axes, title=EFFECT_TITLES[table["effect"]], xlabel=escape_label(table["covariate"] + unit)
    )


def _draw_individuals(fit: PlottedFit, name: str, title: str, axes: Axes, colour: Any) -> None:
    """Draw evenly spaced ranks of the column `name`, in the first coordinate, with intervals."""
    table = fit.analysis.findings["individuals"]
    suffix = "" if name in table else "1"
    estimate, lower, upper = (table[f"{name}{part}{suffix}"] for part in ("", "_lower", "_upper"))
    ranks = np.unique(np.linspace(0, len(estimate) - 1, MAX_INDIVIDUAL_COUNT).astype(int))
    shown = np.argsort(estimate)[ranks]
    axes.vlines(
        ranks + 1, lower[shown], upper[shown], color=colour, alpha=2 * BAND_ALPHA, linewidth=0.8
    )
    axes.plot(ranks + 1, estimate[shown], ".", color=colour, markersize=3)
    axes.axhline(float(name != "offset"), color=MUTED, linewidth=0.6)
    set_default_labels(axes, title=title, xlabel="rank of the path")


def _draw_force(fit: PlottedFit, axes: Axes, colour: Any) -> None:
    estimate, *limits = fit.summary["components"]["forcing"]["time_constant"].values()
    lags = np.linspace(0, TIME_CONSTANT_COUNT * estimate)
    axes.plot(lags, np.exp(-lags / estimate), color=colour)
    axes.fill_between(
        lags, *(np.exp(-lags / x) for x in limits), color=colour, alpha=BAND_ALPHA, linewidth=0
    )
    label = f"lag ({escape_label(fit.summary['time_unit'])})"
    set_default_labels(axes, title="Autocorrelation of the hidden force", xlabel=label)


def _draw_jumps(fit: PlottedFit, axes: Axes, colour: Any) -> None:
    table = fit.analysis.findings["jumps"]
    sizes = table.get("size", table.get("size1"))
    axes.hist(sizes, BIN_COUNT, color=colour)
    axes.axvline(0, color=MUTED, linewidth=0.6)
    set_default_labels(
        axes, title=f"Sizes of {len(sizes):,} likely jumps", xlabel="size", ylabel="count"
    )
