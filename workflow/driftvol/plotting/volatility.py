"""The panels of a volatility fit. Each can be drawn into axes that already show another fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, NullLocator, PercentFormatter

from driftvol.numerics.arrays import Array
from driftvol.plotting.style import MUTED, escape_label, find_unused_colour, get_colour
from driftvol.volatility.diagnostics import ReturnCheck

# Conventions of the figure.
FIGURE_WIDTHS = {2: 9, 3: 12}  # in inches, by the number of panels in the first row
ROW_HEIGHTS = (3.9, 2.9)
MAX_DRAWN_SERIES = 6  # further series appear only in the correlation matrix
MAX_LABELLED_SERIES = 24  # of that matrix
MAX_DRAWN_TIMES = 5000
# A line breaks at a step of over this multiple of the usual one, and of dates also over this long,
# which no weekend or holiday is.
MIN_GAP_RATIO, MIN_GAP = 10, np.timedelta64(14, "D")
MAX_LINEAR_RATIO = 5  # of two volatilities on a linear axis, and so about that of their peaks
PANEL_WIDTHS = (1.4, 1, 1)
BAND_ALPHA, HISTOGRAM_ALPHA = 0.22, 0.35
REGION_MASSES = (0.95, 0.8, 0.5)
REGION_COLOURS = ("#d5e3f3", "#8db4dc", get_colour(0))
MIN_PLOTTED_COUNT, MAX_PLOTTED_FRACTION = 0.3, 1.3  # the limits of the survival axis
MIN_INTEGER_PERCENT_LIMIT = 0.1  # a shorter axis shows percentages with decimals

type Histogram = tuple[Array, Array]


@dataclass(frozen=True)
class VolatilityPlot:
    """Draws the panels of one fit. `label` and `colour` are those of `Fit.plot_panel`.

    Attributes
    ----------
    summary : dict
        The fit's `to_dict()`.
    limits : list of d floats
        The upper end of each series' volatility axis.
    """

    summary: dict[str, Any]
    limits: list[float]

    def draw_figure(
        self,
        figure: Figure,
        tables: list[dict[str, Array]],
        realised: Histogram | None,
        checks: Sequence[ReturnCheck],
        joint: tuple[tuple[Array, ...], Array] | None,
        history: tuple[pd.DataFrame, pd.DataFrame] | None,
    ) -> None:
        """Draw every panel into the empty `figure`. `history` is the input of `draw_history`."""
        widths, heights = (
            PANEL_WIDTHS[: len(tables) + 1],
            ROW_HEIGHTS[: 1 if history is None else 2],
        )
        figure.set_size_inches(FIGURE_WIDTHS[len(widths)], sum(heights))
        grid = figure.add_gridspec(
            len(heights), len(widths), width_ratios=widths, height_ratios=heights
        )
        density, returns, *rest = (
            figure.add_subplot(grid[0, column]) for column in range(len(widths))
        )
        if history is not None:
            self.draw_history(figure.add_subplot(grid[1, :]), *history)
        if len(tables) > 2:
            self.draw_correlations(rest[0])
        self.draw_density(density, tables, realised)
        density.set_title(f"{density.get_title()} ({escape_label(self.summary['method'])})")
        self.draw_returns(returns, checks)
        if joint is not None:
            self.draw_joint(rest[0], *joint, filled=True)
            brownian, estimate, *limits = (
                matrix[0][1] for matrix in self.summary["correlations"].values()
            )
            text = "undetermined" if limits == [-1, 1] else f"{estimate:.2f}"
            if None not in limits and limits != [-1, 1]:
                text += f" [{limits[0]:.2f}, {limits[1]:.2f}]"
            first = "" if brownian is None else f"Brownian correlation {brownian:.2f}\n"
            rest[0].set_title(f"{rest[0].get_title()}\n{first}log-volatility correlation {text}")

    def draw_history(
        self,
        axes: Axes,
        history: pd.DataFrame,
        jumps: pd.DataFrame,
        label: str | None = None,
        colour: Any = None,
    ) -> None:
        """Draw the tables of `smooth_volatility` and `list_jumps`."""
        styles = self._iter_styles(axes, label, colour)
        for name, style in zip(self.summary["series"], styles, strict=False):
            table = history[history["series"] == name]
            table = table.iloc[:: 1 + len(table) // MAX_DRAWN_TIMES]
            times, (line, *band) = break_at_gaps(table, ["volatility", "lower", "upper"])
            axes.plot(times, line, linewidth=0.9, **style)
            axes.fill_between(times, *band, color=style["color"], alpha=BAND_ALPHA, linewidth=0)
            marks = jumps.loc[jumps["series"] == name, "time"].to_numpy()
            if len(marks):
                top, transform = np.ones(len(marks)), axes.get_xaxis_transform()
                axes.plot(marks, top, "v", color=style["color"], transform=transform, markersize=6)
        axes.autoscale(axis="y")
        axes.margins(x=0)
        title = "Smoothed volatility with its 95% band"
        axes.set(title=title + "; triangles mark jumps" * bool(len(jumps)), ylim=(0, None))
        axes.set_ylabel(self._format_axis_label())
        if times.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        self._format_ticks(axes.yaxis)
        axes.legend(loc="upper left")

    def draw_correlations(self, axes: Axes) -> None:
        """Draw the correlations of the log-volatilities below the diagonal, Brownian ones above."""
        matrices = {
            key: np.array(matrix, float) for key, matrix in self.summary["correlations"].items()
        }
        widths = matrices["log_volatility_upper"] - matrices["log_volatility_lower"]
        determined = np.where(widths == 2, np.nan, matrices["log_volatility"])
        names = list(map(escape_label, self.summary["series"]))
        matrix = np.where(np.tri(len(names), dtype=bool), determined, matrices["brownian"])
        np.fill_diagonal(matrix, np.nan)
        axes.figure.colorbar(axes.imshow(matrix, "RdBu", vmin=-1, vmax=1), ax=axes, shrink=0.8)
        if len(names) <= MAX_LABELLED_SERIES:
            axes.set_xticks(range(len(names)), names, rotation=90)
            axes.set_yticks(range(len(names)), names)
        axes.grid(False)
        axes.set_title("Correlations: Brownian above,\nlog-volatility below")

    def draw_density(
        self,
        axes: Axes,
        tables: list[dict[str, Array]],
        realised: Histogram | None,
        label: str | None = None,
        colour: Any = None,
    ) -> None:
        """Draw each series' density and band, over the histogram of realised volatility.

        Volatilities of very different sizes get a log axis, on which their peaks are alike.
        """
        limits, is_overlay = self.limits[:MAX_DRAWN_SERIES], axes.has_data()
        is_log = (
            axes.get_xscale() == "log"
            if is_overlay
            else max(limits) > MAX_LINEAR_RATIO * min(limits)
        )
        lefts = [table["volatility"][0] * is_log for table in tables[:MAX_DRAWN_SERIES]]
        ends = [*lefts, *limits, *axes.get_xlim() * is_overlay]
        if realised is not None:
            (heights, edges), name = realised, "realised, rescaled"
            heights = heights * ((edges[1:] + edges[:-1]) / 2) ** is_log
            axes.stairs(heights, edges, fill=True, color=MUTED, alpha=HISTOGRAM_ALPHA, label=name)
        for table, style in zip(tables, self._iter_styles(axes, label, colour), strict=False):
            x = table["volatility"]
            line, *band = (table[key] * x**is_log for key in ("density", "lower", "upper"))
            axes.plot(x, line, **style)
            axes.fill_between(x, *band, color=style["color"], alpha=BAND_ALPHA, linewidth=0)
        has_band = any(np.isfinite(table["upper"]).any() for table in tables)
        axes.autoscale(axis="y")  # an earlier fit has fixed the limits
        axes.set(
            title="Density with its 95% band" if has_band else "Density",
            xlabel=self._format_axis_label(),
            ylabel="density of its logarithm" if is_log else "density",
            xscale="log" if is_log else "linear",
            xlim=(min(ends), max(ends)),
            ylim=(0, None),
        )
        self._format_ticks(axes.xaxis)
        if is_log:
            is_percent = self.summary["unit"] == "year"
            axes.xaxis.set_major_formatter(lambda x, _: f"{100 * x:g}%" if is_percent else f"{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.legend()

    def draw_returns(
        self,
        axes: Axes,
        checks: Sequence[ReturnCheck],
        label: str | None = None,
        colour: Any = None,
    ) -> None:
        """Draw the observed and the fitted survival function of each series' absolute returns."""
        bottom, is_overlay = MIN_PLOTTED_COUNT / self.summary["returns"], axes.has_data()
        if is_overlay and axes.get_ylim()[0] > 0:
            bottom = min(bottom, axes.get_ylim()[0])
        styles = zip(checks, self._iter_styles(axes, label, colour), strict=False)
        for index, (check, style) in enumerate(styles):
            magnitudes, observed, fitted = check.survival
            is_first = index == 0 and not is_overlay
            if label is None:
                style["label"] = "fitted" if is_first else None
            name = "observed" if is_first else None
            axes.plot(magnitudes, observed, ".", color=style["color"], label=name)
            axes.plot(magnitudes, fitted, linewidth=1, **style)
        axes.autoscale(axis="x")
        axes.set(title="Check against the returns", yscale="log")
        axes.set(xlim=(0, None), ylim=(bottom, MAX_PLOTTED_FRACTION))
        axes.set(xlabel="size of a return, on the same scale", ylabel="share of larger returns")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
        self._format_ticks(axes.xaxis)
        if label is not None or not is_overlay:
            axes.legend()

    def draw_joint(
        self,
        axes: Axes,
        grid: tuple[Array, ...],
        density: Array,
        label: str | None = None,
        colour: Any = None,
        filled: bool = False,
    ) -> None:
        """Draw the highest-density regions: as outlines, which can be overlaid, or `filled`."""
        previous = (axes.get_xlim()[1], axes.get_ylim()[1]) if axes.has_data() else (0, 0)
        right, top = np.maximum(self.limits, previous)
        mass = np.maximum(density, 0) * np.outer(*map(np.gradient, grid))
        order = np.argsort(-density, axis=None)
        enclosed = np.cumsum(mass.ravel()[order]) / mass.sum()
        levels = np.unique(density.ravel()[order[np.searchsorted(enclosed, [*REGION_MASSES, 0])]])
        if filled:
            axes.contourf(*grid, density.T, levels, colors=REGION_COLOURS, extend="max")
        else:
            colour = find_unused_colour(axes) if colour is None else colour
            axes.contour(*grid, density.T, levels[:-1], colors=[colour])
            # Contours have no legend entry, and find_unused_colour does not see them.
            axes.plot([], [], color=colour, label=None if label is None else escape_label(label))
            if label is not None:
                axes.legend()
        first, second = map(escape_label, self.summary["series"])
        axes.set(xlabel=first, ylabel=second, xlim=(0, right), ylim=(0, top))
        axes.set_title("Joint law: 50%, 80% and 95% regions")
        self._format_ticks(axes.xaxis, axes.yaxis)

    def _iter_styles(self, axes: Axes, label: str | None, colour: Any) -> Iterator[dict[str, Any]]:
        """Yield each series' line style. Draw it before taking the next, so that colours differ."""
        names = list(self.summary["series"])
        for index, name in enumerate(names[:MAX_DRAWN_SERIES]):
            if label is not None:
                name = label if len(names) == 1 else f"{label}: {name}"
            yield {
                "label": escape_label(name),
                "color": find_unused_colour(axes) if colour is None else colour,
                "linestyle": "--" if index and colour is not None else "-",
            }

    def _format_axis_label(self) -> str:
        unit = self.summary["unit"]
        return "annualised volatility" if unit == "year" else f"volatility per {unit}"

    def _format_ticks(self, *volatility_axes: Axis) -> None:
        if self.summary["unit"] == "year":
            decimals = 0 if max(self.limits) > MIN_INTEGER_PERCENT_LIMIT else 2
            for axis in volatility_axes:
                axis.set_major_formatter(PercentFormatter(1, decimals=decimals))


def break_at_gaps(table: pd.DataFrame, columns: list[str]) -> tuple[Array, Array]:
    """Return the times of `table` and a curve for each of `columns`, with NaN in each gap."""
    times, curves = table["time"].to_numpy(), table[columns].to_numpy()
    if len(times) < 2:
        return times, curves.T
    steps = np.diff(times)
    is_gap = steps > MIN_GAP_RATIO * np.median(steps)
    ends = 1 + np.flatnonzero(is_gap & (steps > MIN_GAP) if times.dtype.kind == "M" else is_gap)
    return np.insert(times, ends, times[ends]), np.insert(curves, ends, np.nan, axis=0).T
