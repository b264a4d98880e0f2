"""Figures of the drift study."""

from itertools import chain

import numpy as np
from matplotlib.figure import Figure

from driftvol.plotting.style import MUTED, get_colour
from driftvol.study.execution.summary import Summary
from driftvol.study.report.panels import (
    add_curve_legend,
    draw_curves,
    format_case_title,
    format_method_title,
    format_mise,
    pad_limits,
)

ERROR_QUANTILE = 0.99  # of the absolute errors, which sets the limits of an axis
MAX_TICKS = 10
MAX_MARKER_AREA = 900  # in squared points


def draw_estimates(summary: Summary, case: str, methods: list[str], curve_count: int) -> Figure:
    """Draw each method's estimates around the truth, for one case at the largest size."""
    figure = Figure(figsize=(1.4 + 3.8 * len(methods), 4), layout="constrained")
    panels = figure.subplots(1, len(methods), sharey=True, squeeze=False)[0]
    for axes, method in zip(panels, methods, strict=True):
        cell = summary.get_cell(case, summary.sizes[-1], method)
        (x,), truth = cell.arrays["axes"], cell.arrays["truth"]
        curves = cell.arrays["curves"][:curve_count]
        draw_curves(axes, x, truth, curves, cell.arrays["median"])
        title = f"{format_method_title(summary, cell)}, N = {cell.size:,}: {format_mise(cell)}"
        axes.set(title=title, xlabel="$x$")
    panels[0].set(ylabel="drift $b(x)$", ylim=pad_limits(truth.min(), truth.max(), 0.2))
    figure.suptitle(format_case_title(cell))
    add_curve_legend(figure, len(curves))
    return figure


def draw_comparison(
    summary: Summary, cases: list[str], methods: list[str], curve_count: int
) -> Figure:
    """Draw the errors at the largest size, with a case in each column and a method in each row."""
    size = summary.sizes[-1]
    figure = Figure((0.8 + 2.9 * len(cases), 1.1 + 2 * len(methods)), layout="constrained")
    grid = figure.subplots(len(methods), len(cases), sharex="col", sharey="col", squeeze=False)
    for panels, case in zip(grid.T, cases, strict=True):
        limit = 0.0
        for axes, method in zip(panels, methods, strict=True):
            cell = summary.get_cell(case, size, method)
            (x,), truth = cell.arrays["axes"], cell.arrays["truth"]
            errors = cell.arrays["curves"] - truth
            draw_curves(axes, x, 0 * x, errors[:curve_count], cell.arrays["median"] - truth)
            heading = [format_case_title(cell, "\n")] if axes is panels[0] else []
            lines = [*heading, format_method_title(summary, cell), format_mise(cell)]
            axes.set_title("\n".join(lines), fontsize=8)
            limit = max(limit, np.quantile(np.abs(errors), ERROR_QUANTILE))
        panels[-1].set(xlabel="$x$", ylim=pad_limits(-limit, limit))
    figure.supylabel(f"estimate minus true drift, N = {size:,}", fontsize="medium")
    add_curve_legend(figure, len(errors[:curve_count]))
    return figure


def draw_pco(summary: Summary, cases: list[str], method: str, curve_count: int) -> Figure:
    """Draw PCO's estimates at the largest size, above the pairs of bandwidths that it selected."""
    figure = Figure((0.8 + 2.9 * len(cases), 5.6), layout="constrained")
    for (upper, lower), case in zip(
        figure.subplots(2, len(cases), squeeze=False).T, cases, strict=True
    ):
        cell = summary.get_cell(case, summary.sizes[-1], method)
        (x,), truth, curves = cell.arrays["axes"], cell.arrays["truth"], cell.arrays["curves"]
        draw_curves(upper, x, truth, curves[:curve_count], cell.arrays["median"])
        upper.set_title(f"{format_case_title(cell, '\n')}\n{format_mise(cell)}", fontsize=8)
        upper.set(xlabel="$x$", ylim=pad_limits(truth.min(), truth.max(), 0.2))
        selected = [cell.arrays[f"parameter/{name}"] for name in ("bandwidth", "density_bandwidth")]
        pairs, counts = np.unique(selected, axis=1, return_counts=True)
        lower.scatter(*pairs, MAX_MARKER_AREA * counts / counts.sum(), get_colour(0), alpha=0.6)
        lower.axline((0, 0), slope=1, color=MUTED, linewidth=0.6)
        limits = 0, 1.2 * np.nanmax(pairs)
        lower.set(xlabel="numerator's bandwidth $h$", xlim=limits, ylim=limits)
    figure.axes[0].set_ylabel("drift $b(x)$")
    figure.axes[len(cases)].set_ylabel(r"denominator's bandwidth $\eta$")
    title = f"{format_method_title(summary, cell)}, N = {cell.size:,}"
    figure.suptitle(f"{title}. Below, the area of a point is its share of the replications")
    add_curve_legend(figure, len(curves[:curve_count]))
    return figure


def draw_bandwidths(summary: Summary, cases: list[str], methods: list[str]) -> Figure:
    """Draw how often each method selects each bandwidth: a column per case, a row per size."""
    sizes = summary.sizes
    figure = Figure((0.8 + 2.9 * len(cases), 1.2 + 1.8 * len(sizes)), layout="constrained")
    grid = figure.subplots(len(sizes), len(cases), sharex="col", sharey=True, squeeze=False)
    for panels, case in zip(grid.T, cases, strict=True):
        cells = [[summary.get_cell(case, size, method) for method in methods] for size in sizes]
        pooled = np.concatenate([cell.arrays["parameter/bandwidth"] for cell in chain(*cells)])
        centres = np.unique(pooled)
        if len(centres) > MAX_TICKS:  # as when the candidates scale with each sample
            centres = np.geomspace(centres[0], centres[-1], MAX_TICKS)
        edges = np.sqrt(centres[1:] * centres[:-1])
        positions, width = np.arange(len(centres)), 0.8 / len(methods)
        for axes, row in zip(panels, cells, strict=True):
            for index, cell in enumerate(row):
                bins = np.searchsorted(edges, cell.arrays["parameter/bandwidth"])
                heights = 100 * np.bincount(bins, minlength=len(centres)) / len(bins)
                offset, label = (index + 0.5) * width - 0.4, format_method_title(summary, cell)
                axes.bar(positions + offset, heights, width, color=get_colour(index), label=label)
            heading = [format_case_title(cell, "\n")] if axes is panels[0] else []
            axes.set_title("\n".join([*heading, f"N = {cell.size:,}"]), fontsize=8)
        panels[-1].set_xticks(positions, [f"{centre:.2g}" for centre in centres], rotation=45)
        panels[-1].set_xlabel("selected bandwidth $h$")
    figure.supylabel("% of replications", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
