"""Tables of the `compare` target: every method against the default, on the same samples."""

from pathlib import Path

from driftvol.files import write_csv, write_text
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.report.formats import escape_markdown, format_markdown_rows, format_percentage
from driftvol.study.report.labels import format_metric
from driftvol.study.report.tidy import FAILURE_COLUMNS, Row, TidyTables

_COLUMNS = (
    *("scenario", "model", "size", "method", "replications", "mise", "mcse", "ratio", "ratio_mcse"),
    *("coverage", "coverage_mcse", "simultaneous_coverage", "simultaneous_coverage_mcse"),
)


def write_comparison(summaries: list[Summary], directory: Path) -> None:
    """Write compare.md, compare.csv and compare_failures.csv into `directory`."""
    parts = ["# Methods compared on the same samples\n\n± is a Monte-Carlo standard error.\n"]
    all_rows: list[Row] = []
    better_rows: list[Row] = []
    failures: list[Row] = []
    columns, failure_columns = list(_COLUMNS), ["scenario", "model", "size", "method"]
    for summary in summaries:
        tidy, scenario = TidyTables(summary), {"scenario": summary.name}
        rows = {cell: scenario | tidy.build_cell_row(cell) for cell in summary.cells}
        all_rows += rows.values()
        columns += (name for name in tidy.cell_columns if name not in (*columns, "published"))
        parts += _format_scenario(tidy, rows)
        better_rows += (
            scenario
            | {"model": cell.case, "size": cell.size, "method": cell.method.label}
            | {"ratio": tidy.format_means(cell, row)["ratio"]}
            for cell, row in rows.items()
            if row.get("ratio", 1) < 1
        )
        failures += (scenario | row for row in tidy.iter_failure_rows())
        failure_columns += (name for name in tidy.factors if name not in failure_columns)
    parts.append("## Where the default loses\n")
    parts.append(format_markdown_rows(better_rows) if better_rows else "In no cell above.\n")
    write_text(directory / "compare.md", "\n".join(parts))
    write_csv(directory / "compare.csv", all_rows, columns)
    write_csv(directory / "compare_failures.csv", failures, [*failure_columns, *FAILURE_COLUMNS])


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
    titles = {
        "mise": f"{count} replications. The MISE of {tidy.reference}, and each other divided by it"
    }
    for column in tidy.metrics.values():
        nominal = " of the nominal 95% bands" if column.endswith("coverage") else ""
        titles[column] = format_metric(column) + nominal
    titles["boundary_share"] = "Selections at a boundary"
    titles["not_converged"] = "Fits that did not converge, which stay in the means"
    titles["failed"] = "Failed replications, which the means leave out"
    texts = {cell: _format_cell(tidy, cell, row) for cell, row in rows.items()}
    for column, title in titles.items():
        # A row for each case and size, and a column for each method.
        pivoted: dict[tuple[str, int], Row] = {}
        for cell in (cell for cell in texts if column in texts[cell]):
            keys = {"model": cell.case, "size": cell.size}
            pivoted.setdefault((cell.case, cell.size), keys)[cell.method.label] = texts[cell][
                column
            ]
        if pivoted:
            parts += [f"{escape_markdown(title)}:\n", format_markdown_rows(list(pivoted.values()))]
    return parts


def _format_cell(tidy: TidyTables, cell: Cell, row: Row) -> dict[str, str]:
    texts = tidy.format_means(cell, row)
    if "reference" in row:
        texts["mise"] = texts.pop("ratio", "")
    if (column := "boundary_share") in row:
        texts[column] = format_percentage(row[column], row[f"{column}_mcse"])
    return texts | {name: str(row[name]) for name in ("not_converged", "failed") if row[name]}
