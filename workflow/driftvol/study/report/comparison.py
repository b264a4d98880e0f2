"""Tables of the `compare` target: every method against the default, on the same samples."""

from collections.abc import Callable
from pathlib import Path

from driftvol.files import write_csv, write_text
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_ratio
from driftvol.study.report.formats import (
    escape_markdown,
    format_markdown_rows,
    format_number,
    format_percentage,
)
from driftvol.study.report.labels import OWN_METHODS, format_metric
from driftvol.study.report.tidy import Row, TidyTables

_COLUMNS = (
    *("scenario", "model", "size", "method", "replications", "mise", "mcse", "ratio", "ratio_mcse"),
    *("coverage", "coverage_mcse", "simultaneous_coverage", "simultaneous_coverage_mcse"),
)


def select_reference(summary: Summary) -> str:
    """Select the denominator of the MISE ratios: our default method, or else the first."""
    own_methods = (name for name in OWN_METHODS[summary.kind] if name in summary.methods)
    return next(own_methods, summary.methods[0])


def build_comparison_rows(tidy: TidyTables) -> dict[Cell, Row]:
    """Build the row of each cell, with its paired ratio to the reference method."""
    summary, rows = tidy.summary, {}
    for cell in summary.cells:
        row = rows[cell] = {"scenario": summary.name} | tidy.build_cell_row(cell)
        reference = summary.get_cell(cell.case, cell.size, select_reference(summary))
        if cell is not reference:
            row["ratio"], row["ratio_mcse"] = estimate_ratio(cell.loss, reference.loss)
    return rows


def write_comparison(summaries: list[Summary], directory: Path) -> None:
    """Write compare.md and compare.csv into `directory`."""
    parts = ["# Methods compared on the same samples\n\n± is a Monte-Carlo standard error.\n"]
    all_rows: dict[Cell, Row] = {}
    columns = list(_COLUMNS)
    for summary in summaries:
        tidy = TidyTables(summary)
        rows = build_comparison_rows(tidy)
        all_rows |= rows
        columns += (name for name in tidy.cell_columns if name not in (*columns, "published"))
        parts += _format_scenario(tidy, rows)
    better_rows = [
        {"scenario": row["scenario"], "model": cell.case, "size": cell.size}
        | {"method": cell.method.label, "ratio": _format_mise(row)}
        for cell, row in all_rows.items()
        if row.get("ratio", 1) < 1
    ]
    parts.append("## Where the default loses\n")
    parts.append(format_markdown_rows(better_rows) if better_rows else "In no cell above.\n")
    write_text(directory / "compare.md", "\n".join(parts))
    write_csv(directory / "compare.csv", all_rows.values(), columns)


def _format_scenario(tidy: TidyTables, rows: dict[Cell, Row]) -> list[str]:
    summary = tidy.summary
    counts = sorted({row["replications"] for row in rows.values()})
    parts = [f"## {escape_markdown(summary.name)}\n"]
    if not_installed := summary.design["not_installed"]:
        names = escape_markdown(", ".join(not_installed))
        parts.append(f"Not installed, and so left out: {names}.\n")
    if not rows:
        return parts
    count = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    reference = escape_markdown(select_reference(summary))
    parts.append(f"{count} replications. The MISE of {reference}, and each other divided by it:\n")
    parts.append(_pivot_methods(rows, _format_mise))
    titles = {column: format_metric(column) for column in tidy.metrics.values()}
    for column, title in (titles | {"boundary_share": "Selections at a boundary"}).items():
        format_mean = format_percentage if column.endswith(("coverage", "share")) else format_number
        texts = {
            cell: {"text": format_mean(row[column], row[f"{column}_mcse"])}
            for cell, row in rows.items()
            if column in row
        }
        if texts:
            nominal = " of the nominal 95% bands" if column.endswith("coverage") else ""
            parts.append(f"{escape_markdown(title)}{nominal}:\n")
            parts.append(_pivot_methods(texts, lambda row: row["text"]))
    if failures := {cell: row for cell, row in rows.items() if row["not_converged"]}:
        parts.append("Fits that did not converge, which stay in the means:\n")
        parts.append(_pivot_methods(failures, lambda row: str(row["not_converged"])))
    return parts


def _format_mise(row: Row) -> str:
    if "ratio" not in row:
        return format_number(row["mise"], row["mcse"])
    return f"{row['ratio']:#.3g} ± {row['ratio_mcse']:#.2g}".replace(". ", " ").removesuffix(".")


def _pivot_methods(rows: dict[Cell, Row], format_row: Callable[[Row], str]) -> str:
    """Format a Markdown table with a row for each case and size, and a column for each method."""
    pivoted: dict[tuple[str, int], Row] = {}
    for cell, row in rows.items():
        target = pivoted.setdefault((cell.case, cell.size), {"model": cell.case, "size": cell.size})
        target[cell.method.label] = format_row(row)
    return format_markdown_rows(list(pivoted.values()))
