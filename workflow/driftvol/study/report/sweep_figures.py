"""Figures of each metric against one factor. Bars are two Monte-Carlo standard errors."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from driftvol.plotting.style import PALETTE, escape_label, get_colour
from driftvol.study.design.job import Variant, format_label, format_value
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean
from driftvol.study.report.factors import Factor
from driftvol.study.report.labels import SIZE_SYMBOLS, format_method, format_metric
from driftvol.study.report.panels import count_legend_columns, format_case_title
from driftvol.study.report.tidy import TidyTables

MAX_COLUMNS, MAX_TICKS, MAX_LEVEL_TICKS = 4, 8, 5
MIN_LOG_RANGE = 8  # the ratio of extreme values from which an axis is logarithmic
LINE_STYLES = ("-", "--", "-.", (0, (1, 1)))


def draw_sweep(summary: Summary, column: str, metrics: list[str] | None = None) -> Figure:
    """Draw `metrics`, by default all, against the factor `column`, or against "size".

    Each model has a panel for each metric. A method without the factor is a horizontal line.
    """
    tidy = TidyTables(summary)
    factor, metrics = tidy.factors.get(column), metrics or ["loss", *tidy.metrics]
    # By model, by line, by value of the factor.
    lines: dict[str, dict[str, dict[Any, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for cell in summary.cells:
        value = tidy.build_keys(cell).get(column)
        if factor and factor.group == "sweep" and value is None:
            value = format_value(None)
        if value is not None or (factor and factor.group == "method"):
            lines[cell.model.name][_format_line(summary, cell, factor)][value] = cell
    labels = list(dict.fromkeys(label for model_lines in lines.values() for label in model_lines))
    column_count = min(MAX_COLUMNS, len(lines))
    row_count = -(-len(lines) // column_count) * len(metrics)
    width = max(6.5, 3.1 * column_count)
    legend_columns = count_legend_columns(labels, width)
    height = 0.8 + 2.5 * row_count + 0.18 * len(labels) / legend_columns
    figure = Figure((width, height), layout="constrained")
    handles: dict[str, Any] = {}
    for index, model_lines in enumerate(lines.values()):
        for offset, metric in enumerate(metrics):
            row = index // column_count * len(metrics) + offset
            position = row * column_count + index % column_count + 1
            axes = figure.add_subplot(row_count, column_count, position)
            handles |= _draw_panel(axes, model_lines, labels, f"metric/{metric}")
            xlabel = column if factor else SIZE_SYMBOLS[summary.kind]
            axes.set(xlabel=escape_label(xlabel), ylabel=escape_label(format_metric(metric)))
            if offset == 0:
                [cell, *_] = next(iter(model_lines.values())).values()
                model_cell = replace(cell, model=Variant(cell.model.name), sweep={})
                axes.set_title(format_case_title(model_cell, "\n"), fontsize=8)
    figure.suptitle(f"{escape_label(summary.name)}: means ± 2 standard errors", fontsize="medium")
    figure.legend(handles.values(), list(handles), loc="outside lower center", ncols=legend_columns)
    return figure


def _format_line(summary: Summary, cell: Cell, factor: Factor | None) -> str:
    """Label the line of `cell` with its parameters, except its model and `factor`."""
    model, sweep = (
        {name: value for name, value in values.items() if (group, name) != factor}
        for group, values in (("model", cell.model.parameters), ("sweep", cell.sweep))
    )
    if factor and len(summary.sizes) > 1:
        sweep[SIZE_SYMBOLS[summary.kind]] = cell.size
    # A line along substeps or scheme has no single scheme.
    settings = {} if factor and factor.name in ("substeps", "scheme") else summary.design | sweep
    omitted = factor.name if factor and factor.group == "method" else ""
    label = format_method(cell.method, settings, omitted)
    if omitted in cell.method.parameters:
        label += f", by {omitted}"
    return escape_label(format_label(format_label(label, model), sweep))


def _draw_panel(
    axes: Axes, lines: dict[str, dict[Any, Cell]], labels: list[str], field: str
) -> dict[str, Any]:
    values = list(dict.fromkeys(x for line in lines.values() for x in line if x is not None))
    is_numeric = not any(isinstance(value, str) for value in values)
    positions = {value: value if is_numeric else index for index, value in enumerate(values)}
    handles: dict[str, Any] = {}
    means: list[float] = []
    for label, line in lines.items():
        index = labels.index(label)
        style: Any = {"color": get_colour(index)}
        style["linestyle"] = LINE_STYLES[index // len(PALETTE) % len(LINE_STYLES)]
        arrays = {x: cell.arrays[field] for x, cell in line.items() if field in cell.arrays}
        points = {x: estimate_mean(array) for x, array in arrays.items()}
        means += (mean for mean, _ in points.values())
        if None in points:
            mean, error = points[None]
            axes.axhspan(mean - 2 * error, mean + 2 * error, color=style["color"], alpha=0.15, lw=0)
            handles[label] = axes.axhline(mean, linewidth=1, **style)
        elif points:
            x, y, errors = np.transpose(sorted((positions[x], *points[x]) for x in points))
            handles[label] = axes.errorbar(x, y, 2 * errors, marker=".", **style)
    if is_numeric and _is_wide_range(values):
        axes.set_xscale("log")
    if _is_wide_range(means):
        axes.set_yscale("log")
    if not is_numeric or len(values) <= MAX_TICKS:
        ticks = [escape_label(format_value(value)) for value in values]
        rotation = 0 if is_numeric and len(values) <= MAX_LEVEL_TICKS else 35
        axes.set_xticks(list(positions.values()), ticks, rotation=rotation)
        axes.xaxis.set_minor_locator(NullLocator())
    return handles


def _is_wide_range(values: list[float]) -> bool:
    return bool(values) and 0 < MIN_LOG_RANGE * min(values) <= max(values)
