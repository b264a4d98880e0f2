"""Figures of the `compare` target. Bars are two Monte-Carlo standard errors."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from driftvol.plotting.style import MUTED, escape_label, get_colour
from driftvol.study.execution.summary import Summary
from driftvol.study.report.labels import SIZE_SYMBOLS, format_model
from driftvol.study.report.panels import count_legend_columns, format_method_title
from driftvol.study.report.sweep_figures import draw_sweep
from driftvol.study.report.tidy import TidyTables


def draw_scenario(summary: Summary) -> Figure:
    """Draw the MISE against the size or, given one size, each MISE over the reference's.

    A scenario with one method has no ratios, and shows that method's MISE.
    """
    if len(summary.sizes) > 1:
        return draw_sweep(summary, "size", ["loss"])
    figure = Figure((7, 1.8 + 0.42 * len(summary.cases)), layout="constrained")
    axes, tidy = figure.add_subplot(xscale="log"), TidyTables(summary)
    (size,), reference = summary.sizes, tidy.reference
    has_ratios = len(summary.methods) > 1
    columns = ("ratio", "ratio_mcse") if has_ratios else ("mise", "mcse")
    for index, method in enumerate(summary.methods):
        cells = [summary.get_cell(case, size, method) for case in summary.cases]
        label = format_method_title(summary, cells[0])
        if method == reference:
            quantity = "MISE over that of" if has_ratios else "MISE of"
            axes.set_xlabel(f"{quantity} {label}, {SIZE_SYMBOLS[summary.kind]} = {size:,}")
            if has_ratios:
                axes.axvline(1, color=MUTED)
                continue
        y = np.arange(len(cells)) + 0.6 * ((index + 0.5) / len(summary.methods) - 0.5)
        rows = list(map(tidy.build_cell_row, cells))
        value, error = ([row.get(column, np.nan) for row in rows] for column in columns)
        axes.errorbar(value, y, xerr=2 * np.array(error), fmt=".", c=get_colour(index), label=label)
    titles = [escape_label(format_model(cell.model, cell.sweep)) for cell in cells]
    axes.set_yticks(range(len(cells)), titles)
    axes.set_ylim(len(cells) - 0.5, -0.5)
    low, high = axes.get_xlim()
    axes.set_xlim(low / 2.25, high * 2.25)  # spans two ticks, however close the points are
    multiples = (1, 2, 5) if high < 10 * low else (1, 3) if high < 1000 * low else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=multiples))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    figure.suptitle(f"{escape_label(summary.name)}, ± 2 standard errors", fontsize="medium")
    if has_ratios:
        handles, labels = axes.get_legend_handles_labels()
        column_count = count_legend_columns(labels, figure.get_figwidth())
        figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
    return figure
