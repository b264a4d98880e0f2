"""The figure of a vector fit, and its panels."""

from dataclasses import replace
from itertools import combinations
from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from driftvol.drift.results.field import complete_flow
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.plotting.drift_axes import PlottedFit, set_default_labels, set_figure_size
from driftvol.plotting.drift_check import draw_check, draw_residuals, draw_states
from driftvol.plotting.style import MEDIAN, escape_label, find_unused_colour, get_colour

# Conventions of this figure.
GRID_SIZE, ELLIPSE_GRID_SIZE, ELLIPSE_POINT_COUNT = 120, 9, 33
MIN_LINE_WIDTH, MAX_LINE_WIDTH = 0.4, 1.8
SECTION_HALF_WIDTH = 0.1  # of the range: fixed points this near a section are marked in it
DENSITY_HEADROOM = 1.6  # keeps the darkest grey light enough for the streamlines
LEGEND_HEADROOM = 1.25
MAX_ARROW_COUNT, FAINT_ALPHA = 300, 0.25
SPARSE_COLOUR, GROUP_PANEL_SIZE = "#fbf3e4", 4.2


def draw_figure(figure: Figure, fits: list[PlottedFit]) -> None:
    """Draw into an empty `figure` every panel of one fit, or the field of each labelled group."""
    if fits[0].label is None:
        _draw_all_panels(figure, fits[0])
    else:
        _draw_groups(figure, fits)


def _build_section(fit: PlottedFit, plane: tuple[int, int], size: int) -> tuple[Array, Array]:
    """Build a grid in the coordinates `plane`, with the others at their medians.

    Returns its axes (2, size) and its states (size^2, d), in which the first varies fastest.
    """
    support = fit.analysis.support
    low, high = support.central_range[:, plane]
    axes = np.linspace(low, high, size).T
    states = np.tile(support.centre, (size * size, 1))
    states[:, plane[::-1]] = build_grid_points([axes[1], axes[0]])
    return axes, states


def _draw_all_panels(figure: Figure, fit: PlottedFit) -> None:
    """A 3-dimensional field has 3 sections."""
    dimension = len(fit.summary["coordinates"])
    planes: Any = list(combinations(range(dimension), 2))
    rows: Any = [["drift0", "diffusion", "states0"], ["drift0", "check", "states1"]]
    set_figure_size(figure, 12, 5.6 if dimension == 2 else 7)
    if dimension == 2:
        panels = figure.subplot_mosaic(rows, width_ratios=[2, 1, 1])
    else:
        rows = [["drift0", "drift1", "drift2"], ["diffusion", "residuals", "check"]]
        panels = figure.subplot_mosaic(rows, height_ratios=[1.4, 1])
    for index, plane in enumerate(planes):
        _draw_field(panels.pop(f"drift{index}"), fit, plane, get_colour(0), has_background=True)
    for name, axes in panels.items():
        if name.startswith("states"):
            draw_states(axes, replace(fit, coordinate=int(name[-1])), get_colour(0))
            axes.set_ylim(0, LEGEND_HEADROOM * axes.get_ylim()[1])
            axes.legend(loc="upper right")
        else:
            draw_panel(axes, name, fit, None)


def _draw_groups(figure: Figure, fits: list[PlottedFit]) -> None:
    """Draw the field of each of `fits` in its own panel, on common axes."""
    column_count = ceil(sqrt(len(fits)))
    row_count = ceil(len(fits) / column_count)
    set_figure_size(figure, GROUP_PANEL_SIZE * column_count, GROUP_PANEL_SIZE * row_count)
    ranges = np.array([fit.analysis.support.central_range for fit in fits])
    low, high = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    for index, fit in enumerate(fits):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _draw_field(axes, fit, (0, 1), get_colour(index), has_background=True)
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        axes.set_title(f"{escape_label(fit.label)}: {axes.get_title()}")


def draw_differences(axes: Axes, fits: list[PlottedFit], colour: Any) -> None:
    """Draw each group's difference from the first as arrows, opaque where it is significant."""
    for index, fit in enumerate(fits):
        if table := fit.difference:
            states = np.column_stack([table[name] for name in fit.analysis.state_columns])
            values, lower, upper = (
                np.column_stack([table[name] for name in table if name.startswith(prefix)])
                for prefix in ("difference", "simultaneous_lower", "simultaneous_upper")
            )
            distances = np.abs(states[:, 2:] - fit.analysis.support.centre[2:]).sum(axis=1)
            rows = np.flatnonzero(~table["sparse"] & (distances == distances.min()))
            rows = rows[:: 1 + len(rows) // MAX_ARROW_COUNT]
            arrows = np.pad(values, ((0, 0), (states.shape[1] - values.shape[1], 0)))[rows, :2]
            alpha = np.where(((lower > 0) | (upper < 0)).any(axis=1), 1, FAINT_ALPHA)[rows]
            own_colour = get_colour(index) if colour is None else colour
            if len(rows):
                axes.quiver(
                    *states[rows, :2].T, *arrows.T, color=own_colour, alpha=alpha, angles="xy"
                )
            axes.plot([], [], color=own_colour, label=fit.legend_label)
    title = f"Drift minus that of {fits[0].legend_label}; faint where not significant"
    _set_plane_labels(axes, fits[0], (0, 1), title)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=True)


def draw_panel(axes: Axes, panel: str, fit: PlottedFit, colour: Any) -> None:
    """Draw one `panel` of `fit` over what `axes` contains, in an unused colour if it is None."""
    if panel in ("drift", "diffusion"):
        colour = find_unused_colour(axes) if colour is None else colour
        if panel == "drift":
            _draw_field(axes, fit, (0, 1), colour, has_background=fit.label is None)
        else:
            _draw_diffusion(axes, fit, colour)
        if fit.label is not None:
            axes.plot([], [], color=colour, label=escape_label(fit.label))
            axes.legend()
        return
    draw = draw_check if panel == "check" else draw_residuals
    for index, name in enumerate(fit.summary["coordinates"]):
        label = name if fit.label is None else f"{fit.label}: {name}"
        draw(axes, replace(fit, coordinate=index, label=label), colour or find_unused_colour(axes))
    if panel == "check" and fit.label is None and (cause := fit.summary["model_check"]["cause"]):
        axes.set_title(f"Model check failed: {cause}", color=MEDIAN)
    axes.legend(frameon=True)


def _draw_field(
    axes: Axes, fit: PlottedFit, plane: tuple[int, int], colour: Any, has_background: bool
) -> None:
    """Draw streamlines where there are data, over their density, and mark the fixed points."""
    support, shape = fit.analysis.support, (GRID_SIZE, GRID_SIZE)
    grid, states = _build_section(fit, plane, GRID_SIZE)
    sparse = support.is_sparse(states).reshape(shape)
    if has_background:
        density = np.ma.masked_where(sparse, support.compute_density(states).reshape(shape))
        norm = PowerNorm(0.5, 0, DENSITY_HEADROOM**2 * density.filled(0).max() or 1)
        axes.set_facecolor(SPARSE_COLOUR)
        axes.pcolormesh(*grid, density, cmap="Greys", norm=norm, rasterized=True)
    flow = complete_flow(fit.analysis.result(states), states)[:, plane].T.reshape(2, *shape)
    speed = np.hypot(*(flow / np.ptp(grid, axis=1)[:, None, None])) * ~sparse
    if speed.any():
        widths = np.interp(speed, [0, speed.max()], [MIN_LINE_WIDTH, MAX_LINE_WIDTH])
        horizontal, vertical = (np.ma.masked_where(sparse, component) for component in flow)
        axes.streamplot(
            grid[0], grid[1], horizontal, vertical, color=colour, linewidth=widths, density=1.3
        )
    _mark_fixed_points(axes, fit, plane)
    title = "Flow" if fit.summary["order"] == 2 else "Drift"
    title += f" ({escape_label(fit.summary['method'])})"
    _set_plane_labels(
        axes, fit, plane, title + " over the density of the data" * (fit.label is None)
    )


def _mark_fixed_points(axes: Axes, fit: PlottedFit, plane: tuple[int, int]) -> None:
    support, labels = fit.analysis.support, set()
    for point in fit.summary["fixed_points"]:
        distances = np.abs(point["x"] - support.centre) / np.ptp(support.central_range, axis=0)
        is_near = np.all(np.delete(distances, plane) < SECTION_HALF_WIDTH)
        label = point["type"] + ", uncertain" * (not point["significant"])
        label = label if is_near else "off the section"
        axes.plot(
            *np.take(point["x"], plane),
            "X" if "saddle" in point["type"] else "o",
            color=MEDIAN,
            markerfacecolor=MEDIAN if point["stable"] else "white",
            markersize=9 if is_near else 5,
            alpha=1 if point["significant"] else 0.45,
            label=None if label in labels else label,
            zorder=3,
        )
        labels.add(label)
    if labels:
        axes.legend(loc="upper right", frameon=True)


def _draw_diffusion(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    """Draw ellipses proportional to s; for order 2, a map of s."""
    support, plane = fit.analysis.support, (0, 1)
    if fit.summary["order"] == 2:
        grid, states = _build_section(fit, plane, GRID_SIZE)
        values = np.sqrt(fit.analysis.reference.diffusion(states)[:, 0, 0])
        image = np.ma.masked_where(support.is_sparse(states), values).reshape(GRID_SIZE, -1)
        axes.figure.colorbar(axes.pcolormesh(*grid, image, vmin=0, rasterized=True), ax=axes)
        _set_plane_labels(axes, fit, plane, "Diffusion s of the velocity")
        return
    grid, states = _build_section(fit, plane, ELLIPSE_GRID_SIZE)
    states = states[~support.is_sparse(states)]
    roots = np.linalg.cholesky(fit.analysis.reference.diffusion(states)[:, :2, :2])
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINT_COUNT)
    outlines = roots @ np.array([np.cos(angles), np.sin(angles)])
    extent = np.max(outlines / (grid[:, 1:2] - grid[:, :1]), initial=0)
    outlines = states[:, :2, None] + outlines / (2.2 * extent or 1)  # neighbours do not touch
    axes.plot(outlines[:, 0].T, outlines[:, 1].T, color=colour, linewidth=0.8)
    kind = "constant" if fit.summary["constant_diffusion"] else "state-dependent"
    _set_plane_labels(axes, fit, plane, f"Diffusion s: {kind}")


def _set_plane_labels(axes: Axes, fit: PlottedFit, plane: tuple[int, int], title: str) -> None:
    names, support = list(map(escape_label, fit.summary["coordinates"])), fit.analysis.support
    centre = support.wrap_states(support.centre)
    for other in set(range(len(names))) - set(plane):
        title = f"{title.partition(' over')[0]}, at {names[other]} = {centre[other]:.3g}"
    set_default_labels(axes, title=title, xlabel=names[plane[0]], ylabel=names[plane[1]])
