"""The panels that compare a drift fit with its data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from driftvol.plotting.drift_axes import PlottedFit, set_default_labels, set_state_axis
from driftvol.plotting.style import MEDIAN, MUTED

BAR_GROUP_WIDTH = 0.7  # of the distance between categories
MIN_CORRELATION_LIMIT, HEADROOM = 0.2, 1.2
MAX_SHOWN_DISCREPANCY = 4
HISTOGRAM_ALPHA = 0.3
LEGEND_MARGIN = 0.3  # of the tallest bin: space for two rows of the legend above it
PASSED_TITLE = "Model check: passed"
_BAR_ID = "driftvol-bar"


def draw_states(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    """Draw the histograms of the data and of the simulations."""
    data, simulated = fit.check.observed_steps, fit.check.simulated_steps
    label: str | None = fit.legend_label or "data"
    axes.stairs(
        data.fractions, data.edges, fill=True, color=colour, alpha=HISTOGRAM_ALPHA, label=label
    )
    label = fit.get_artist_label("simulated from the fit")
    axes.stairs(simulated.fractions, simulated.edges, baseline=None, color=colour, label=label)
    axes.margins(y=LEGEND_MARGIN)
    set_state_axis(axes, fit)
    set_default_labels(axes, title="Distribution of states", ylabel="fraction in bin")


def draw_residuals(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    """Draw the residuals' autocorrelation, with the range that the simulations allow."""
    observed, mean, half_width = fit.check.autocorrelation
    lags = np.arange(1, len(observed) + 1)
    bars = _draw_grouped_bars(axes, lags, observed, colour, fit.legend_label)
    if fit.label is None:
        axes.errorbar(
            lags,
            mean,
            half_width,
            fmt="_",
            color="black",
            capsize=3,
            linewidth=0.8,
            label="simulated",
        )
    axes.axhline(0, color=MUTED, linewidth=0.6)
    limit = max(MIN_CORRELATION_LIMIT, *(HEADROOM * abs(bar.get_height()) for bar in bars))
    axes.set(xticks=lags, ylim=(-limit, limit))
    set_default_labels(axes, title="Residuals", xlabel="lag in steps", ylabel="correlation")


def draw_check(axes: Axes, fit: PlottedFit, colour: Any) -> None:
    """Draw each test's discrepancy, which fails above 1."""
    names, values = zip(*fit.check.discrepancies.items(), strict=True)
    positions, heights = np.arange(len(names)), np.minimum(values, MAX_SHOWN_DISCREPANCY)
    _draw_grouped_bars(axes, positions, heights, colour, fit.legend_label)
    axes.axhline(1, color=MEDIAN, linewidth=0.8, linestyle="--")
    axes.set_xticks(positions, names, rotation=25, ha="right", rotation_mode="anchor")
    ticks = range(MAX_SHOWN_DISCREPANCY + 1)
    axes.set_yticks(ticks, [*map(str, ticks[:-1]), f"≥{MAX_SHOWN_DISCREPANCY}"])
    if fit.check.cause and axes.get_title() in ("", PASSED_TITLE):
        reason = fit.check.cause if fit.label is None else fit.legend_label
        axes.set_title(f"Model check failed: {reason}", color=MEDIAN)
    elif fit.check.cause and axes.get_title().startswith("Model check failed"):
        axes.set_title("Model check failed: several fits", color=MEDIAN)
    set_default_labels(axes, title=PASSED_TITLE, ylabel="discrepancy / limit")


def _draw_grouped_bars(
    axes: Axes, positions: Any, heights: Any, colour: Any, label: str | None
) -> list[Any]:
    """Add one fit's bars, and arrange those of all the fits in `axes` side by side."""
    axes.bar(positions, heights, color=colour, label=label, gid=f"{_BAR_ID}-{len(axes.containers)}")
    bars: list[Any] = [patch for patch in axes.patches if _BAR_ID in (patch.get_gid() or "")]
    width = BAR_GROUP_WIDTH * len(positions) / len(bars)
    for index, bar in enumerate(bars):
        fit_index, category = divmod(index, len(positions))
        bar.set(x=positions[category] - BAR_GROUP_WIDTH / 2 + fit_index * width, width=width)
    return bars
