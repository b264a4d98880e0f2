"""The outputs of the `theory` target: the table of verdicts, and the terms of Theorem 2.1."""

from collections import defaultdict
from pathlib import Path

import numpy as np
lazy from matplotlib.figure import Figure

from driftvol.files import write_csv
from driftvol.study.design.job import Variant
from driftvol.study.execution.summary import Summary
from driftvol.study.report.formats import ReportTable, TableSection, format_ratio
from driftvol.study.report.labels import format_model
from driftvol.study.report.tables import write_table
from driftvol.study.theory.claims import CRITICAL_VALUE, Claim
from driftvol.study.theory.drift import check_kernel_claims
from driftvol.study.theory.volatility import (
    build_term_rows,
    check_rates,
    check_risk_bound,
    check_weighted_bound,
)
lazy from driftvol.plotting.style import get_colour

CHECKS = {
    "theory-bound": check_risk_bound,
    "theory-weighted": check_weighted_bound,
    "theory-rates": check_rates,
    "theory-kernel": check_kernel_claims,
}
_COLUMNS = ("source", "statement", "quantity", "model", "limit", "measured", "mcse", "verdict")


def write_verdicts(summaries: list[Summary], directory: Path) -> None:
    """Write the tables `verdicts` and `terms` into `directory`."""
    groups, term_rows = defaultdict(list), []
    for summary in (summary for summary in summaries if summary.name in CHECKS):
        for claim in CHECKS[summary.name](summary):
            groups[claim.source, claim.statement, claim.quantity].append(claim)
        if summary.name == "theory-bound":
            term_rows = build_term_rows(summary)
    write_csv(directory / "terms.csv", term_rows, list(term_rows[0]) if term_rows else [])
    rows = (
        claim._asdict()
        | {"model": claim.model.label, "mcse": claim.error, "verdict": claim.verdict}
        for claims in groups.values()
        for claim in claims
    )
    write_csv(directory / "verdicts.csv", rows, _COLUMNS)
    caption = (
        "The sources' claims. Statistics are ± a Monte-Carlo standard error, and a claim is "
        f"rejected if its statistic exceeds the limit by {CRITICAL_VALUE} of them."
    )
    sections, flat_rows = [], []
    for (source, statement, quantity), claims in groups.items():
        texts = [_format_claim(claim) for claim in claims]
        sections.append(TableSection(f"{source}: {statement}. Statistic: {quantity}", "", texts))
        heading = {"Claim": f"{source}: {statement}", "Statistic": quantity}
        flat_rows += [texts[0] | heading, *texts[1:]]
    columns, stem = ["Model", "Measured", "At most", "Verdict"], directory / "verdicts"
    # A page is too narrow for the claim as a column.
    flat = ReportTable(
        caption, [TableSection("Verdicts", "", flat_rows)], ["Claim", "Statistic", *columns], 3
    )
    write_table(stem, flat, latex_table=ReportTable(caption, sections, columns, key_count=1))


def _format_claim(claim: Claim) -> dict[str, str]:
    measured = format_ratio(claim.measured, claim.error) if claim.error else f"{claim.measured:.2f}"
    return {
        "Model": format_model(claim.model, {}),
        "Measured": measured,
        "At most": f"{claim.limit:z.2f}",
        "Verdict": claim.verdict,
    }


def draw_terms(summary: Summary) -> Figure:
    """Draw the measured bias and variance beside the terms of Theorem 2.1, a column per model."""
    rows = build_term_rows(summary)
    models = list(dict.fromkeys(row["model"] for row in rows))
    figure = Figure((max(6.5, 0.6 + 3.1 * len(models)), 6.2), layout="constrained")
    grid = figure.subplots(2, len(models), sharex=True, squeeze=False)
    parts = {"squared_bias": ("truncation", "discretisation"), "variance": ("noise", "dependence")}
    for panels, model in zip(grid.T, models, strict=True):
        series = defaultdict(list)
        for row in sorted(rows, key=lambda row: row["cutoff"]):
            if row["model"] == model:
                series[f"$\\Delta$ = {row['dt']:g}, n = {row['size']:,}"].append(row)
        for axes, (metric, (first, second)) in zip(panels, parts.items(), strict=True):
            for index, (label, points) in enumerate(series.items()):
                values = {key: np.array([row[key] for row in points]) for key in points[0]}
                k, colour, error = values["cutoff"], get_colour(index), values[f"{metric}_mcse"]
                axes.errorbar(k, values[metric], 2 * error, fmt="o", ms=4, c=colour, label=label)
                axes.plot(k, values[first], c="black", lw=1)
                axes.plot(k, values[first] + values[second], "--", c=colour, lw=1)
            axes.set(yscale="log", ylabel=f"integrated {metric.replace('_', ' ')}")
            legend = f"black: {first}\ndashed: plus {second}"
            axes.text(0.03, 0.97, legend, transform=axes.transAxes, va="top", fontsize=7)
        panels[0].set_title(format_model(Variant(model), {}))
        panels[1].set_xlabel("cut-off $k_1 = k_2$")
    figure.suptitle("Measured (points, ± 2 standard errors) and the terms of Theorem 2.1 (lines)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
