"""The figure of a backtest: each series' returns, the limits of their losses, and the breaches."""

import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from driftvol.plotting.style import MEDIAN, MUTED, escape_label, get_colour
from driftvol.plotting.volatility import MAX_DRAWN_SERIES, break_at_gaps

WIDTH, PANEL_HEIGHT, TITLE_HEIGHT = 11, 2.6, 0.6  # in inches; conventions of the figure


def draw_backtest(figure: Figure, tables: dict[str, pd.DataFrame], sign: float, title: str) -> None:
    """Draw the `to_frame` of each method, by name. `sign` is the position's gain for a return of 1.

    The breaches are those of the first method.
    """
    first, *_ = tables.values()
    all_names = first["series"].unique()
    names = all_names[:MAX_DRAWN_SERIES]
    figure.set_size_inches(WIDTH, TITLE_HEIGHT + PANEL_HEIGHT * len(names))
    figure.suptitle(
        title
        + f" (the first {len(names)} of {len(all_names)} series)" * (len(names) < len(all_names))
    )
    for axes, name in zip(figure.subplots(len(names), squeeze=False)[:, 0], names, strict=True):
        table = first[first["series"] == name]
        points = {"linestyle": "none", "marker": ".", "rasterized": True}
        axes.plot(
            table["time"],
            table["increment"],
            color=MUTED,
            markersize=1.5,
            label="log-return",
            **points,
        )
        for index, (method, forecasts) in enumerate(tables.items()):
            times, (limits,) = break_at_gaps(
                forecasts[forecasts["series"] == name], ["value_at_risk"]
            )
            style = {"color": get_colour(index), "linewidth": 0.8, "zorder": 2.5 - index / 10}
            axes.plot(times, -sign * limits, label=f"limit of {method}", **style)
        breaches = table[-sign * table["increment"] > table["value_at_risk"]]
        axes.plot(
            breaches["time"],
            breaches["increment"],
            "o",
            color=MEDIAN,
            markersize=3,
            zorder=3,
            label="breach",
        )
        axes.set_title(
            f"{escape_label(name)}: {len(breaches):,} breaches in {len(table):,} forecasts"
        )
        axes.margins(x=0.005)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        if times.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
