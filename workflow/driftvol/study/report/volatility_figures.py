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
    add_curve_legend,
    draw_curves,
    format_case_title,
    format_method_title,
    format_mise,
    pad_limits,
)
from driftvol.volatility.law import GridLaw
from driftvol.volatility.mellin.spectrum import STEP

# Conventions of these figures.
POINT_COUNT = 120
CENTRAL_LEVELS = np.array([0.05, 0.5, 0.95])
MAX_LINEAR_RANGE = 3.0  # of log V, from its median to its 95% quantile, on a linear axis
CONTOUR_FRACTIONS = np.array([0.1, 0.3, 0.6, 0.9])  # of the true density's maximum
_CAP = r"$e^{\pi (k_1 + k_2)} \leq n$"
RULE_CAPTIONS = {
    "fine": f"rule (2.3) in steps of {STEP}, up to {_CAP}",
    "literal": f"rule (2.3) on integers, up to {_CAP}",
    "general": f"rule (4.7) in steps of {STEP}, up to {_CAP}",
    "general-literal": r"rule (4.7) on integers, up to $\Lambda(k) \leq n$",
    "direct": rf"penalty $\chi \Lambda(k) / n$ in steps of {STEP}, up to $k \leq \log n$",
}


class DensityView:
    """Interpolates one case's tabulated densities of log V; as densities of V if `is_linear`."""

    def __init__(self, cell: Cell, section: float, is_linear: bool) -> None:
        self._axes, self.truth = cell.arrays["axes"], cell.arrays["truth"]
        law = GridLaw(tuple(self._axes), self.truth / self.truth.sum())
        low, middle, high = np.transpose([law.marginal(i).quantile(CENTRAL_LEVELS) for i in (0, 1)])
        self.is_linear = is_linear and bool(np.all(high - middle < MAX_LINEAR_RANGE))
        is_inside = np.all((low < np.log(section)) & (np.log(section) < high))
        section_point = np.full(2, np.log(section)) if is_inside and self.is_linear else middle
        if self.is_linear:
            self.x = np.linspace(np.exp(self._axes[:, 0]), np.exp(high), POINT_COUNT).T
            self.section_point, self.names = np.exp(section_point), ("x", "y")
        else:
            self.x = np.linspace(self._axes[:, 0], self._axes[:, -1], POINT_COUNT).T
            self.section_point, self.names = section_point, (r"\log x", r"\log y")

    def interpolate_surface(self, table: Array) -> Array:
        """Interpolate `table` at `x`, with the second coordinate in rows as `contour` expects."""
        return self._build_matrix(1, self.x[1]) @ table.T @ self._build_matrix(0, self.x[0]).T

    def interpolate_section(self, tables: Array, series: int) -> Array:
        """Interpolate `tables` along coordinate `series`, with the other at `section_point`."""
        across = self._build_matrix(1 - series, self.section_point[1 - series, None])[0]
        along = self._build_matrix(series, self.x[series])
        return (across @ tables if series else tables @ across) @ along.T

    def draw_section(self, axes: Axes, cell: Cell, series: int, curve_count: int) -> None:
        """Draw the section along coordinate `series`, with `curve_count` single estimates."""
        tables = self.truth, cell.arrays["curves"][:curve_count], cell.arrays["median"]
        sections = (self.interpolate_section(table, series) for table in tables)
        draw_curves(axes, self.x[series], *sections)
        axes.set_xlabel(f"${self.names[series]}$")
        other = 1 - series
        axes.set_title(f"section at ${self.names[other]}$ = {self.section_point[other]:z.2f}")
        peak = max(self.interpolate_section(self.truth, index).max() for index in range(2))
        axes.set_ylim(pad_limits(-0.1 * peak, 1.25 * peak))

    def _build_matrix(self, series: int, x: Array) -> Array:
        """Build the matrix of local cubic interpolation along one axis."""
        axis, logs = self._axes[series], np.log(x) if self.is_linear else x
        matrix = build_cubic_interpolator(axis, logs)
        return matrix / x[:, None] if self.is_linear else matrix


def draw_halves(
    summary: Summary, case: str, panels: list[tuple[int, str]], section: float, curve_count: int
) -> Figure:
    """Draw Brenner Miguel's layout. Each half has truth and median above, two sections below."""
    cells = [summary.get_cell(case, size, method) for size, method in panels]
    view = DensityView(cells[0], section, is_linear=True)
    figure = Figure(figsize=(11, 6.3), layout="constrained")
    truth = view.interpolate_surface(view.truth)
    levels = np.asarray(MaxNLocator(12).tick_values(0, truth.max()))
    halves = figure.subfigures(1, 2, squeeze=False, wspace=0.04)[0]
    for half, cell in zip(halves, cells, strict=True):
        top, bottom = half.subplots(2, 2, sharey="row")
        title = f"{format_method_title(summary, cell)}, n = {cell.size:,}: {format_mise(cell)}"
        half.suptitle("\n".join([title, *_describe_cutoff(cell)]), fontsize="medium")
        median = view.interpolate_surface(cell.arrays["median"])
        surfaces = {"true density": truth, "pointwise median": median}
        for axes, (title, surface) in zip(top, surfaces.items(), strict=True):
            filled = axes.contourf(*view.x, surface, levels, cmap="YlGnBu", extend="both")
            axes.set(title=title, xlabel=f"${view.names[0]}$")
        half.colorbar(filled, ax=top, label="density", pad=0.02)
        for series, axes in enumerate(bottom):
            view.draw_section(axes, cell, series, curve_count)
        top[0].set_ylabel(f"${view.names[1]}$")
        bottom[0].set_ylabel("density")
    figure.suptitle(format_case_title(cell))
    add_curve_legend(figure, len(cell.arrays["curves"][:curve_count]))
    return figure


def _describe_cutoff(cell: Cell) -> list[str]:
    """Describe the rule that selected the Mellin cut-off of `cell`, if any, and its choices."""
    if "flag/at_boundary" not in cell.arrays or "parameter/cutoff2" not in cell.arrays:
        return []
    rule = (
        "direct" if "direct" in cell.method.name else cell.method.parameters.get("cutoff", "fine")
    )
    cutoff = ", ".join(f"{np.nanmedian(cell.arrays[f'parameter/cutoff{i}']):.3g}" for i in (1, 2))
    fraction = np.nanmean(cell.arrays["flag/at_boundary"])
    return [
        RULE_CAPTIONS[rule],
        f"median cut-off ({cutoff}), at its cap in {fraction:.0%} of replications",
    ]


def draw_comparison(
    summary: Summary, cases: list[str], methods: list[str], curve_count: int
) -> Figure:
    """Draw densities of log V at the largest size: a column per method, two rows per case."""
    size = summary.sizes[-1]
    figure = Figure((0.8 + 3 * len(methods), 0.5 + 5.2 * len(cases)), layout="constrained")
    for block, case in zip(figure.subfigures(len(cases), squeeze=False)[:, 0], cases, strict=True):
        top, bottom = block.subplots(2, len(methods), sharey="row", squeeze=False)
        cells = [summary.get_cell(case, size, method) for method in methods]
        view = DensityView(cells[0], 1.0, is_linear=False)
        truth = view.interpolate_surface(view.truth)
        levels = [float(f"{level:.2g}") for level in truth.max() * CONTOUR_FRACTIONS]
        for upper_axes, lower_axes, cell in zip(top, bottom, cells, strict=True):
            median = view.interpolate_surface(cell.arrays["median"])
            for surface, colour in ((truth, TRUTH), (median, MEDIAN)):
                contours = upper_axes.contour(*view.x, surface, levels, colors=colour, linewidths=1)
                upper_axes.clabel(contours, fmt="%g", fontsize=6, inline_spacing=2)
            title = f"{format_method_title(summary, cell)}\n{format_mise(cell)}"
            upper_axes.set(title=title, xlabel=f"${view.names[0]}$")
            view.draw_section(lower_axes, cell, 0, curve_count)
        block.suptitle(f"{format_case_title(cell)}, n = {size:,}")
        top[0].set_ylabel(f"${view.names[1]}$")
        bottom[0].set_ylabel("density of log V")
    add_curve_legend(figure, len(cell.arrays["curves"][:curve_count]))
    return figure
