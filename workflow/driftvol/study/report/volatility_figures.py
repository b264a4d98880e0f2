"""Figures of the volatility study."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_cubic_interpolator
from driftvol.plotting.style import MEDIAN, TRUTH
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.report.panels import (
    add_beam_legend,
    draw_beam,
    format_case_title,
    format_method_title,
    format_mise,
    pad_limits,
)
from driftvol.volatility.law import GridLaw

# Conventions of these figures.
POINT_COUNT = 120
BULK_LEVELS = np.array([0.05, 0.5, 0.95])
MAX_LINEAR_RANGE = 3.0  # of log V, from its median to its 95% quantile, on a linear axis
CONTOUR_SHARES = np.array([0.1, 0.3, 0.6, 0.9])  # of the true density's maximum


class DensityView:
    """Interpolates the tabulated densities of log V of one case: as densities of V if `linear`."""

    def __init__(self, cell: Cell, section: float, linear: bool) -> None:
        self._axes, self.truth = cell.arrays["axes"], cell.arrays["truth"]
        law = GridLaw(tuple(self._axes), self.truth / self.truth.sum())
        low, middle, high = np.transpose([law.marginal(i).quantile(BULK_LEVELS) for i in (0, 1)])
        self.linear = linear and bool(np.all(high - middle < MAX_LINEAR_RANGE))
        inside = np.all((low < np.log(section)) & (np.log(section) < high))
        cut = np.full(2, np.log(section)) if inside and self.linear else middle
        if self.linear:
            self.x = np.linspace(np.exp(self._axes[:, 0]), np.exp(high), POINT_COUNT).T
            self.cut, self.names = np.exp(cut), ("x", "y")
        else:
            self.x = np.linspace(self._axes[:, 0], self._axes[:, -1], POINT_COUNT).T
            self.cut, self.names = cut, (r"\log x", r"\log y")

    def interpolate_surface(self, table: Array) -> Array:
        """Interpolate `table` at `x`, with the second coordinate in rows as `contour` expects."""
        return self._build_matrix(1, self.x[1]) @ table.T @ self._build_matrix(0, self.x[0]).T

    def interpolate_section(self, tables: Array, series: int) -> Array:
        """Interpolate `tables` along coordinate `series`, with the other at its `cut`."""
        across = self._build_matrix(1 - series, self.cut[1 - series, None])[0]
        along = self._build_matrix(series, self.x[series])
        return (across @ tables if series else tables @ across) @ along.T

    def draw_section(self, axes: Axes, cell: Cell, series: int, beam: int) -> None:
        """Draw the section along coordinate `series`, with `beam` single estimates."""
        tables = self.truth, cell.arrays["beam"][:beam], cell.arrays["median"]
        draw_beam(axes, self.x[series], *(self.interpolate_section(t, series) for t in tables))
        axes.set_xlabel(f"${self.names[series]}$")
        axes.set_title(f"section at ${self.names[1 - series]}$ = {self.cut[1 - series]:z.2f}")
        peak = max(self.interpolate_section(self.truth, each).max() for each in range(2))
        axes.set_ylim(pad_limits(-0.1 * peak, 1.25 * peak))

    def _build_matrix(self, series: int, x: Array) -> Array:
        """Build the matrix of local cubic interpolation along one axis."""
        axis, logs = self._axes[series], np.log(x) if self.linear else x
        matrix = build_cubic_interpolator(axis, logs)
        return matrix / x[:, None] if self.linear else matrix


def draw_halves(
    summary: Summary, case: str, sides: list[tuple[int, str]], section: float, beam: int
) -> Figure:
    """Draw Brenner Miguel's layout. Each half has truth and median above, two sections below."""
    cells = [summary.get_cell(case, size, method) for size, method in sides]
    view = DensityView(cells[0], section, linear=True)
    figure = Figure(figsize=(11, 5.9), layout="constrained")
    truth = view.interpolate_surface(view.truth)
    levels = np.asarray(MaxNLocator(12).tick_values(0, truth.max()))
    halves = figure.subfigures(1, 2, squeeze=False, wspace=0.04)[0]
    for half, cell in zip(halves, cells, strict=True):
        top, bottom = half.subplots(2, 2, sharey="row")
        title = f"{format_method_title(summary, cell)}, n = {cell.size:,}: {format_mise(cell)}"
        half.suptitle(title, fontsize="medium")
        median = view.interpolate_surface(cell.arrays["median"])
        surfaces = {"true density": truth, "pointwise median": median}
        for axes, (title, surface) in zip(top, surfaces.items(), strict=True):
            filled = axes.contourf(*view.x, surface, levels, cmap="YlGnBu", extend="both")
            axes.set(title=title, xlabel=f"${view.names[0]}$")
        half.colorbar(filled, ax=top, label="density", pad=0.02)
        for series, axes in enumerate(bottom):
            view.draw_section(axes, cell, series, beam)
        top[0].set_ylabel(f"${view.names[1]}$")
        bottom[0].set_ylabel("density")
    figure.suptitle(format_case_title(cell))
    add_beam_legend(figure, len(cell.arrays["beam"][:beam]))
    return figure


def draw_comparison(summary: Summary, cases: list[str], methods: list[str], beam: int) -> Figure:
    """Draw densities of log V at the largest size: a method a column, two rows a case."""
    size = summary.sizes[-1]
    figure = Figure((0.8 + 3 * len(methods), 0.5 + 5.2 * len(cases)), layout="constrained")
    for block, case in zip(figure.subfigures(len(cases), squeeze=False)[:, 0], cases, strict=True):
        top, bottom = block.subplots(2, len(methods), sharey="row", squeeze=False)
        cells = [summary.get_cell(case, size, method) for method in methods]
        view = DensityView(cells[0], 1.0, linear=False)
        truth = view.interpolate_surface(view.truth)
        levels = [float(f"{level:.2g}") for level in truth.max() * CONTOUR_SHARES]
        for above, below, cell in zip(top, bottom, cells, strict=True):
            median = view.interpolate_surface(cell.arrays["median"])
            for surface, colour in ((truth, TRUTH), (median, MEDIAN)):
                contours = above.contour(*view.x, surface, levels, colors=colour, linewidths=1)
                above.clabel(contours, fmt="%g", fontsize=6, inline_spacing=2)
            title = f"{format_method_title(summary, cell)}\n{format_mise(cell)}"
            above.set(title=title, xlabel=f"${view.names[0]}$")
            view.draw_section(below, cell, 0, beam)
        block.suptitle(f"{format_case_title(cell)}, n = {size:,}")
        top[0].set_ylabel(f"${view.names[1]}$")
        bottom[0].set_ylabel("density of log V")
    add_beam_legend(figure, len(cell.arrays["beam"][:beam]))
    return figure
