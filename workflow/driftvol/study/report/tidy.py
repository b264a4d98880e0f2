"""A study's tidy tables: one row for each cell, and one for each cell and replication."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from driftvol.study.design.job import format_value
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean
from driftvol.study.report.factors import RESERVED_COLUMNS, list_factors
from driftvol.study.report.published import get_published_mise

type Row = dict[str, Any]


class TidyTables:
    """The rows and columns of the tables of `summary`.

    Attributes
    ----------
    factors : dict of str to Factor
        By column name.
    metrics : dict of str to str
        The column of each metric but the loss.
    key_columns, cell_columns, replication_columns : list of str
    """

    def __init__(self, summary: Summary) -> None:
        self.summary, cells = summary, summary.cells
        self.factors = list_factors(cells, (cell.method for cell in cells))
        self.key_columns = ["model", "size", "method", *self.factors]
        used_columns = {*RESERVED_COLUMNS, *self.factors}
        names = (name for cell in cells for name in cell.select_columns("metric") if name != "loss")
        self.metrics = _assign_columns(names, used_columns, "metric_")
        names = (name for cell in cells for name in cell.select_columns("parameter"))
        used_columns.update(self.metrics.values())
        self._parameters = _assign_columns(sorted(set(names)), used_columns, "fitted_")
        self.cell_columns = [
            *(*self.key_columns, "replications", "mise", "mcse", "published"),
            *(column + suffix for column in self.metrics.values() for suffix in ("", "_mcse")),
            *("boundary_share", "boundary_share_mcse", "not_converged"),
            *["precision_reached"] * bool(summary.design.get("relative_mcse")),
        ]
        self.replication_columns = [
            *(*self.key_columns, "replication", "loss"),
            *(*self._parameters.values(), *self.metrics.values(), "at_boundary", "converged"),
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
        row = self.build_keys(cell) | {"replications": len(cell.loss)}
        row["mise"], row["mcse"] = estimate_mean(cell.loss)
        row["published"] = get_published_mise(cell, self.summary.design)
        columns = {f"metric/{name}": column for name, column in self.metrics.items()}
        for name, column in (columns | {"flag/at_boundary": "boundary_share"}).items():
            if name in cell.arrays:
                row[column], row[f"{column}_mcse"] = estimate_mean(cell.arrays[name])
        row["not_converged"] = int(np.sum(cell.arrays["flag/converged"] == 0))
        if target := self.summary.design.get("relative_mcse"):
            row["precision_reached"] = int(row["mcse"] <= target * row["mise"])
        return row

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
            for index, values in enumerate(zip(*columns.values(), strict=True), 1):
                yield keys | {"replication": index} | dict(zip(columns, values, strict=True))


def _assign_columns(
    names: Iterable[str], used_columns: Collection[str], prefix: str
) -> dict[str, str]:
    """Give each of `names` a column, with `prefix` if it would overwrite another."""
    columns = {name: name for name in names}
    for name in columns:
        while columns[name] in used_columns or (columns[name] != name and columns[name] in columns):
            columns[name] = prefix + columns[name]
    return columns
