"""The files of a study's tables: its cells, its replications, and verdicts on published figures."""

from itertools import groupby
from pathlib import Path

from driftvol.files import write_csv, write_text
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.report import labels
from driftvol.study.report.formats import (
    ReportTable,
    TableSection,
    format_html,
    format_markdown,
    format_number,
    format_ratio,
)
from driftvol.study.report.latex import format_latex
from driftvol.study.report.published import describe_agreement
from driftvol.study.report.tidy import FAILURE_COLUMNS, RATIO_COLUMNS, Row, TidyTables

_NOTES = {
    "Failed": "the number of replications that raised an error, which the means leave out",
    "At boundary": "the share of selections at an end of their candidates",
    "Not converged": "the number of fits, which stay in the means",
    "Replications": "* marks a cell that stopped at max_replications, short of relative_mcse",
}


def write_table(stem: Path, table: ReportTable, latex_table: ReportTable | None = None) -> None:
    """Write `table` to `stem` as .md and .html, and `latex_table`, by default the same, as .tex."""
    write_text(stem.with_suffix(".md"), format_markdown(table))
    write_text(stem.with_suffix(".html"), format_html(table))
    write_text(stem.with_suffix(".tex"), format_latex(latex_table or table))


def write_study_tables(summary: Summary, directory: Path) -> None:
    """Write the tables of `summary` into `directory`."""
    tidy, stem = TidyTables(summary), directory / f"{summary.name}_mise"
    rows = {cell: tidy.build_cell_row(cell) for cell in summary.cells}
    write_csv(stem.with_suffix(".csv"), rows.values(), tidy.cell_columns)
    replications = directory / f"{summary.name}_replications.csv"
    write_csv(replications, tidy.iter_replication_rows(), tidy.replication_columns)
    ratios = directory / f"{summary.name}_ratios.csv"
    write_csv(ratios, tidy.iter_ratio_rows(), [*tidy.key_columns, *RATIO_COLUMNS])
    if tidy.records_failures:
        failures = directory / f"{summary.name}_failures.csv"
        write_csv(failures, tidy.iter_failure_rows(), [*tidy.key_columns, *FAILURE_COLUMNS])

    texts = {cell: _format_cell_row(cell, row, tidy) for cell, row in rows.items()}
    titles = map(labels.format_metric, tidy.metrics.values())
    columns = ["MISE", "Ratio", "Published", *titles, *_NOTES]
    caption = "Means ± their Monte-Carlo standard errors"
    if not summary.design.get("relative_mcse"):
        caption += f", from {summary.design['replications']} replications a cell"
    used_columns = {name for row in texts.values() for name in row}
    notes = [f"{name}: {note}" for name, note in _NOTES.items() if name in used_columns]
    if "Ratio" in used_columns:
        method = next(cell.method for cell in rows if cell.method.label == tidy.reference)
        title = labels.format_method(method, {})
        notes.insert(0, f"Ratio: the MISE over that of {title}, on the same samples")
    write_table(stem, _build_table(summary, ". ".join([caption, *notes]) + ".", texts, columns))
    if summary.name == "drift":
        published = {
            cell: row for cell, row in rows.items() if row["published"] and len(cell.loss) > 1
        }
        _write_verdicts(tidy, published, directory / "published")


def _format_cell_row(cell: Cell, row: Row, tidy: TidyTables) -> dict[str, str]:
    means = tidy.format_means(cell, row)
    texts = {"MISE": means.pop("mise")}
    texts |= {labels.format_metric(column): text for column, text in means.items()}
    if row["published"]:
        texts["Published"] = format_number(row["published"])
    if row["failed"]:
        texts["Failed"] = str(row["failed"])
    if "boundary_share" in row:
        fraction, error = row["boundary_share"], row["boundary_share_mcse"]
        texts["At boundary"] = f"{100 * fraction:.0f} ± {100 * error:.0f}%"
    if row["not_converged"]:
        texts["Not converged"] = str(row["not_converged"])
    if "precision_reached" in row:
        texts["Replications"] = f"{row['replications']}{'' if row['precision_reached'] else '*'}"
    return texts


def _build_table(
    summary: Summary, caption: str, texts: dict[Cell, dict[str, str]], columns: list[str]
) -> ReportTable:
    """Build a table with a section for each case, and a row for each size and method."""
    sections, symbol = [], labels.SIZE_SYMBOLS[summary.kind]
    for _, group in groupby(texts, lambda cell: cell.case):
        cells = list(group)
        model, sweep = cells[0].model, cells[0].sweep
        settings = summary.design | sweep
        rows = [
            {symbol: f"{cell.size:,}", "Method": labels.format_method(cell.method, settings)}
            | texts[cell]
            for cell in cells
        ]
        title, equation = labels.format_model(model, sweep), labels.get_equation(model)
        sections.append(TableSection(title, equation, rows))
    return ReportTable(caption, sections, [symbol, "Method", *columns], key_count=2)


def _write_verdicts(tidy: TidyTables, rows: dict[Cell, Row], stem: Path) -> None:
    verdicts, texts = [], {}
    for cell, row in rows.items():
        mise, error, published = row["mise"], row["mcse"], row["published"]
        verdict = describe_agreement(mise, error, published)
        ratio = {"ratio": mise / published, "ratio_mcse": error / published}
        verdicts.append(row | ratio | {"verdict": verdict})
        texts[cell] = {
            "Published": format_number(published),
            "Ratio": format_ratio(*ratio.values()),
            "Verdict": verdict,
        }
    columns = ("replications", "mise", "mcse", "published", "ratio", "ratio_mcse", "verdict")
    write_csv(stem.with_suffix(".csv"), verdicts, [*tidy.key_columns, *columns])
    caption = "Our MISE over Marie and Rosier's, ± its Monte-Carlo standard error."
    if not rows:
        caption = "No cell has the settings that we assume for Marie and Rosier's figures."
    table = _build_table(tidy.summary, caption, texts, ["Published", "Ratio", "Verdict"])
    write_table(stem, table)
