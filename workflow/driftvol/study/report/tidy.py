"""A study's tidy tables: one row for each cell, and one for each cell and replication."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.study.design.job import format_value
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean, estimate_ratio
from driftvol.study.report.factors import RESERVED_COLUMNS, list_factors
from driftvol.study.report.formats import (
    append_count,
    format_number,
    format_percentage,
    format_ratio,
)
from driftvol.study.report.labels import OWN_METHODS
from driftvol.study.report.published import get_published_mise

type Row = dict[str, Any]

RATIO_COLUMNS = ("reference", "ratio", "ratio_mcse", "ratio_count")
FAILURE_COLUMNS = ("replication", "message", "replay")
MAX_PAIRED_METHODS = 12  # above it, a table of all pairs would be larger than that of replications


class TidyTables:
    """The rows and columns of the tables of `summary`.

    Attributes
    ----------
    factors : dict of str to Factor
        By column name.
    metrics : dict of str to str
        The column of each metric but the loss.
    reference : str
        The label of the denominator of a cell's ratio: our default method, or else the first.
    key_columns, cell_columns, replication_columns : list of str
    """

    def __init__(self, summary: Summary) -> None:
        self.summary, cells = summary, summary.cells
        own_methods = [name for name in OWN_METHODS[summary.kind] if name in summary.methods]
        self.reference = next(iter(own_methods + summary.methods), "")
        self.records_failures = summary.design["on_error"] == "record"
        self.factors = list_factors(cells, (cell.method for cell in cells))
        self.key_columns = ["model", "size", "method", *self.factors]
        used_columns = {*RESERVED_COLUMNS, *self.factors}
        names = (name for cell in cells for name in cell.select_columns("metric") if name != "loss")
        self.metrics = _assign_columns(names, used_columns, "metric_")
        names = (name for cell in cells for name in cell.select_columns("parameter"))
        used_columns.update(self.metrics.values())
        self._parameters = _assign_columns(sorted(set(names)), used_columns, "fitted_")
        self._count_columns = _assign_columns(
            (f"{column}_count" for column in self.metrics.values()), used_columns, "metric_"
        )
        self.cell_columns = [
            *(*self.key_columns, "replications", "mise", "mcse", "published"),
            *(column + suffix for column in self.metrics.values() for suffix in ("", "_mcse")),
            *("boundary_share", "boundary_share_mcse", "not_converged"),
            *["precision_reached"] * bool(summary.design.get("relative_mcse")),
            *["failed"] * self.records_failures,
            *(*self._count_columns.values(), *RATIO_COLUMNS),
        ]
        self.replication_columns = [
            *(*self.key_columns, "replication", "loss"),
            *(*self._parameters.values(), *self.metrics.values(), "at_boundary", "converged"),
            *["failed"] * self.records_failures,
        ]

    def build_keys(self, cell: Cell) -> Row:
        """Build the `key_columns` of `cell`."""
        row: Row = {"model": cell.model.name, "size": cell.size, "method": cell.method.name}
        for column, factor in self.factors.items():
            if (value := factor.get_values(cell).get(factor.name)) is not None:
                row[column] = value if type(value) in (int, float) else format_value(value)
        return row

    def build_cell_row(self, cell: Cell) -> Row:
        """Build the `cell_columns` of `cell`."""
        row = self.build_keys(cell) | {"replications": len(cell.is_successful)}
        row["failed"] = len(cell.failures)
        row["mise"], row["mcse"] = estimate_mean(cell.loss)
        row["published"] = get_published_mise(cell, self.summary.design)
        columns = {f"metric/{name}": column for name, column in self.metrics.items()}
        for name, column in (columns | {"flag/at_boundary": "boundary_share"}).items():
            if name in cell.arrays:
                row[column], row[f"{column}_mcse"] = estimate_mean(cell.arrays[name])
        for name, column in zip(columns, self._count_columns.values(), strict=True):
            if name in cell.arrays:
                row[column] = count_values(cell.arrays[name])
        row["not_converged"] = int(np.sum(cell.arrays.get("flag/converged", 1) == 0))
        if cell.method.label != self.reference:
            row |= self._build_ratio(cell, self.reference)
        if target := self.summary.design.get("relative_mcse"):
            row["precision_reached"] = int(row["mcse"] <= target * row["mise"])
        return row

    def format_means(self, cell: Cell, row: Row) -> dict[str, str]:
        """Format the means of `row` by column, each with its count if it lacks replications."""
        texts = {"mise": (format_number(row["mise"], row["mcse"]), len(cell.loss))}
        if "ratio" in row:
            texts["ratio"] = format_ratio(row["ratio"], row["ratio_mcse"]), row["ratio_count"]
        for name, column in self.metrics.items():
            if column in row:
                format_mean = format_percentage if column.endswith("coverage") else format_number
                text = format_mean(row[column], row[f"{column}_mcse"])
                texts[column] = text, count_values(cell.arrays[f"metric/{name}"])
        return {
            column: append_count(text, count, row["replications"])
            for column, (text, count) in texts.items()
        }

    def iter_replication_rows(self) -> Iterator[Row]:
        """Yield the `replication_columns` of each replication of each cell."""
        names = {"metric": self.metrics, "parameter": self._parameters, "flag": {}}
        for cell in self.summary.cells:
            keys = self.build_keys(cell)
            columns = {
                renamed.get(name, name): values.tolist()
                for group, renamed in names.items()
                for name, values in cell.select_columns(group).items()
            }
            successes = zip(*columns.values(), strict=True)
            for number, is_successful in enumerate(cell.is_successful, 1):
                row = dict(zip(columns, next(successes), strict=True)) if is_successful else {}
                yield keys | {"replication": number, "failed": int(not is_successful)} | row

    def iter_failure_rows(self) -> Iterator[Row]:
        """Yield the `key_columns` and `FAILURE_COLUMNS` of each failed replication."""
        for cell in self.summary.cells:
            yield from (self.build_keys(cell) | failure._asdict() for failure in cell.failures)

    def iter_ratio_rows(self) -> Iterator[Row]:
        """Yield the `key_columns` and `RATIO_COLUMNS` of each ordered pair of methods."""
        methods = self.summary.methods
        references = methods if len(methods) <= MAX_PAIRED_METHODS else [self.reference]
        for cell, reference in product(self.summary.cells, references):
            if cell.method.label != reference:
                yield self.build_keys(cell) | self._build_ratio(cell, reference)

    def _build_ratio(self, cell: Cell, reference: str) -> Row:
        """Divide two MISEs, over the replications in which both methods succeeded."""
        other = self.summary.get_cell(cell.case, cell.size, reference)
        numerator = cell.loss[other.is_successful[cell.is_successful]]
        denominator = other.loss[cell.is_successful[other.is_successful]]
        row: Row = {"reference": reference, "ratio_count": len(numerator)}
        if denominator.any():
            row["ratio"], row["ratio_mcse"] = estimate_ratio(numerator, denominator)
        return row


def count_values(values: Array) -> int:
    """Count the `values` that are not NaN, which are those that a mean uses."""
    return int(np.sum(~np.isnan(values)))


def _assign_columns(
    names: Iterable[str], used_columns: Collection[str], prefix: str
) -> dict[str, str]:
    """Give each of `names` a column, with `prefix` if it would overwrite another."""
    columns = {name: name for name in names}
    for name in columns:
        while columns[name] in used_columns or (columns[name] != name and columns[name] in columns):
            columns[name] = prefix + columns[name]
    return columns
