"""Plot elements that the study's figures share."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from driftvol.numerics.arrays import Array
from driftvol.plotting.style import BEAM, MEDIAN, TRUTH, escape_label
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean
from driftvol.study.report.formats import append_count, format_number
from driftvol.study.report.labels import format_method, format_model, get_equation

# In inches at the legend's 8 points: a mean character, and a handle with its padding.
CHARACTER_WIDTH, LEGEND_HANDLE_WIDTH = 0.062, 0.55


def draw_curves(axes: Axes, x: Array, truth: Array, curves: Array, median: Array) -> None:
    """Draw `curves` (r, m) behind `truth` and `median`, all at `x` (m,)."""
    lines: Sequence[Array] = [np.column_stack([x, curve]) for curve in curves]
    axes.add_collection(LineCollection(lines, colors=BEAM, alpha=0.22, linewidths=0.6))
    axes.plot(x, truth, color=TRUTH, linewidth=1.5)
    axes.plot(x, median, color=MEDIAN, linewidth=1.3)
    axes.set_xlim(x[0], x[-1])


def add_curve_legend(figure: Figure, count: int) -> None:
    """Add the legend of `draw_curves`, for `count` curves."""
    handles = [Line2D([], [], color=colour) for colour in (TRUTH, MEDIAN, BEAM)]
    labels = ["truth", "pointwise median", f"{count} estimates"]
    figure.legend(handles, labels, loc="outside lower center", ncols=3)


def count_legend_columns(labels: Sequence[str], width: float) -> int:
    """Count the columns, at most three, in which `labels` fit a figure `width` inches wide."""
    column_width = LEGEND_HANDLE_WIDTH + CHARACTER_WIDTH * max(map(len, labels), default=0)
    return max(1, min(3, int(width / column_width)))


def format_case_title(cell: Cell, separator: str = ": ") -> str:
    """Format the model of `cell` and its equation, for matplotlib."""
    title, equation = escape_label(format_model(cell.model, cell.sweep)), get_equation(cell.model)
    return f"{title}{separator}${equation}$" if equation else title


def format_method_title(summary: Summary, cell: Cell) -> str:
    """Format the method of `cell`, for matplotlib."""
    return escape_label(format_method(cell.method, summary.design | cell.sweep))


def format_mise(cell: Cell) -> str:
    """Format the MISE of `cell` with its standard error."""
    text = format_number(*estimate_mean(cell.loss))
    return f"MISE {append_count(text, len(cell.loss), len(cell.is_successful))}"


def pad_limits(low: float, high: float, fraction: float = 0.08) -> tuple[float, float]:
    """Widen an interval on both sides by a `fraction` of its length."""
    margin = fraction * (high - low) or 1.0
    return low - margin, high + margin
