"""Figures of each metric against one factor. Bars are two Monte-Carlo standard errors.

A colour is a method, and a panel is a model at one level of each other factor. The parameters of
a method, and the factors that have too many levels for panels, are shades of its colour.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from driftvol.plotting.style import PALETTE, escape_label, get_colour
from driftvol.study.design.job import Variant, format_label, format_value
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean
from driftvol.study.report.labels import SIZE_SYMBOLS, format_method, format_metric
from driftvol.study.report.panels import count_legend_columns, format_case_title
from driftvol.study.report.tidy import TidyTables, count_values

MAX_COLUMNS, MAX_FACETS, MAX_TICKS, MAX_LEVEL_TICKS = 4, 24, 8, 5
MAX_LEGEND_SHADES = 5  # of one method, evenly spaced among its lines
MIN_LOG_RANGE = 8  # the ratio of extreme values from which an axis is logarithmic
LINE_STYLES = ("-", "--", "-.", (0, (1, 1)))

type Lines = dict[str, dict[Any, Cell]]  # by label, then by value of the factor


def draw_sweep(summary: Summary, column: str, metrics: list[str] | None = None) -> Figure:
    """Draw `metrics`, by default all, against the factor `column`, or against "size".

    A method without the factor is a horizontal line.
    """
    tidy = TidyTables(summary)
    metrics, symbol = metrics or ["loss", *tidy.metrics], SIZE_SYMBOLS[summary.kind]
    facets, column_count = _group_cells(tidy, column)
    styles, legend_labels = _assign_styles(list(facets.values()))
    row_count = -(-len(facets) // column_count) * len(metrics)
    width = max(6.5, 3.1 * column_count)
    legend_columns = count_legend_columns(legend_labels, width)
    height = 0.8 + 2.5 * row_count + 0.18 * len(legend_labels) / legend_columns
    figure = Figure((width, height), layout="constrained")
    panels: dict[tuple[str, str], list[Axes]] = defaultdict(list)  # those that share a y axis
    for index, ((model, levels), lines) in enumerate(facets.items()):
        for offset, metric in enumerate(metrics):
            row = index // column_count * len(metrics) + offset
            position = row * column_count + index % column_count + 1
            shared = next(iter(panels[model, metric]), None)
            axes = figure.add_subplot(row_count, column_count, position, sharey=shared)
            panels[model, metric].append(axes)
            _draw_panel(axes, lines, styles, f"metric/{metric}")
            xlabel = symbol if column == "size" else column
            axes.set(xlabel=escape_label(xlabel), ylabel=escape_label(format_metric(metric)))
            if offset == 0:
                model_cell = replace(summary.cells[0], model=Variant(model), sweep={})
                title = f"{format_case_title(model_cell, '\n')}\n{escape_label(levels)}"
                axes.set_title(title.rstrip(), fontsize=8)
    for (model, metric), (axes, *_) in panels.items():
        cells = (cell for cell in summary.cells if cell.model.name == model)
        arrays = (cell.arrays.get(f"metric/{metric}", np.empty(0)) for cell in cells)
        if _is_wide_range([estimate_mean(array)[0] for array in arrays if count_values(array)]):
            axes.set_yscale("log")
    figure.suptitle(f"{escape_label(summary.name)}: means ± 2 standard errors", fontsize="medium")
    handles = [Line2D([], [], **styles[label]) for label in legend_labels]
    figure.legend(handles, legend_labels, loc="outside lower center", ncols=legend_columns)
    return figure


def _group_cells(tidy: TidyTables, column: str) -> tuple[dict[tuple[str, str], Lines], int]:
    """Group the cells by model and facet levels. Return them, and the grid's number of columns."""
    summary, factor = tidy.summary, tidy.factors.get(column)
    group, name = factor or ("", "")
    keys = {cell: tidy.build_keys(cell) for cell in summary.cells}
    if group == "model":
        keys = {cell: row for cell, row in keys.items() if column in row}

    def count_levels(*columns: str) -> int:
        return len({tuple(map(row.get, columns)) for row in keys.values()})

    others = [key for key, (kind, _) in tidy.factors.items() if kind != "method"] + ["size"]
    others = [key for key in others if key != column and count_levels(key) > 1]
    faceted: list[str] = []
    for key in sorted(others, key=count_levels):
        faceted += [key] * (count_levels("model", *faceted, key) <= MAX_FACETS)

    def select_levels(cell: Cell, is_faceted: bool) -> dict[str, Any]:
        return {
            SIZE_SYMBOLS[summary.kind] if key == "size" else key: keys[cell].get(key)
            for key in others
            if (key in faceted) == is_faceted and (key in keys[cell] or key in cell.sweep)
        }

    facets: dict[tuple[str, str], Lines] = defaultdict(lambda: defaultdict(dict))
    # Cells with different substeps or schemes have no single scheme to name.
    is_mixed = name == "scheme" or "substeps" in tidy.factors
    omitted = name if group == "method" else ""
    for cell, row in keys.items():
        label = format_method(cell.method, {} if is_mixed else summary.design, omitted)
        label += f", by {omitted}" * (omitted in cell.method.parameters)
        label = escape_label(format_label(label, select_levels(cell, False)))
        levels = format_label("", select_levels(cell, True)).removeprefix(", ")
        value = row.get(column, format_value(None) if group == "sweep" else None)
        facets[cell.model.name, levels][label][value] = cell
    # A row of the grid has the levels of the factor that varies fastest, if they fit.
    level_count = count_levels(max(faceted, key=others.index, default="model"))
    return facets, level_count if 1 < level_count <= MAX_COLUMNS else min(MAX_COLUMNS, len(facets))


def _assign_styles(facets: list[Lines]) -> tuple[dict[str, Any], list[str]]:
    """Return the style of each line by label, and the labels that the legend lists."""
    methods: dict[str, dict[str, None]] = defaultdict(dict)
    for lines in facets:
        for label, cells in lines.items():
            methods[next(iter(cells.values())).method.name][label] = None
    styles: dict[str, Any] = {}
    legend_labels: list[str] = []
    for index, labels in enumerate(map(list, methods.values())):
        colour = np.array(to_rgb(get_colour(index)))
        line_style = LINE_STYLES[index // len(PALETTE) % len(LINE_STYLES)]
        # From 60% white to 45% black, mixed into the method's colour.
        shades = np.linspace(0.6, -0.45, len(labels)) if len(labels) > 1 else [0.0]
        for label, shade in zip(labels, shades, strict=True):
            mixture = (1 - abs(shade)) * colour + max(shade, 0)
            styles[label] = {"color": tuple(mixture), "linestyle": line_style}
        positions = np.linspace(0, len(labels) - 1, min(len(labels), MAX_LEGEND_SHADES))
        legend_labels += (labels[round(position)] for position in positions)
    return styles, legend_labels


def _draw_panel(axes: Axes, lines: Lines, styles: dict[str, Any], field: str) -> None:
    values = list(dict.fromkeys(x for line in lines.values() for x in line if x is not None))
    is_numeric = not any(isinstance(value, str) for value in values)
    positions = {value: value if is_numeric else index for index, value in enumerate(values)}
    fractions = []
    for label, line in lines.items():
        style = styles[label]
        arrays = {x: cell.arrays[field] for x, cell in line.items() if field in cell.arrays}
        points = {x: estimate_mean(array) for x, array in arrays.items() if count_values(array)}
        fractions += [(count_values(arrays[x]), len(line[x].is_successful)) for x in points]
        if None in points:
            mean, error = points[None]
            axes.axhspan(mean - 2 * error, mean + 2 * error, color=style["color"], alpha=0.15, lw=0)
            axes.axhline(mean, linewidth=1, **style)
        elif points:
            x, y, errors = np.transpose(sorted((positions[x], *points[x]) for x in points))
            axes.errorbar(x, y, 2 * errors, marker=".", **style)
    if partial := [(count, total) for count, total in fractions if count < total]:
        note = "as few as {} of {} replications".format(*min(partial))
        axes.text(1, 1, note, transform=axes.transAxes, ha="right", va="top", fontsize=7)
    if is_numeric and _is_wide_range(values):
        axes.set_xscale("log")
    if not is_numeric or len(values) <= MAX_TICKS:
        ticks = [escape_label(format_value(value)) for value in values]
        rotation = 0 if is_numeric and len(values) <= MAX_LEVEL_TICKS else 35
        axes.set_xticks(list(positions.values()), ticks, rotation=rotation)
        axes.xaxis.set_minor_locator(NullLocator())


def _is_wide_range(values: list[float]) -> bool:
    return bool(values) and 0 < MIN_LOG_RANGE * min(values) <= max(values)
