"""A sheet of an Excel or OpenDocument workbook as a table of cells."""

import re
from contextlib import suppress
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
lazy from python_calamine import CalamineWorkbook, SheetVisibleEnum

from driftvol.errors import InputError
from driftvol.io.cells import format_names

MIN_TABLE_CELLS = 40  # two columns of the fewest steps; a smaller sheet holds notes
# The documented limit, as calamine allocates empty cells; the block in which cells are counted.
MAX_EMPTY_CELLS, SCAN_BYTES = 5_000_000, 1 << 22
EXCEL_ORIGIN = pd.Timestamp("1899-12-31")  # of times of day that pass midnight


def read_sheet(path: Path, name: str | None) -> pd.DataFrame:
    """Read the sheet called `name`, or else the only visible one that holds a table."""
    with CalamineWorkbook.from_path(path) as workbook:
        sheets, visible = {}, SheetVisibleEnum.Visible
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]
        for index, title in enumerate(workbook.sheet_names):
            if title == name or (name is None and title in names):
                _require_compact_cells(path, index, title)
                # A merged range has its value in its first cell, whichever this option is.
                sheets[title] = workbook.get_sheet_by_index(index, load_merged_cells=False)
    tables = [sheet for sheet in sheets.values() if sheet.height * sheet.width >= MIN_TABLE_CELLS]
    if len(tables) > 1 or not sheets:
        raise InputError(f"choose one of the sheets {format_names(names)} with --sheet")
    rows = [*tables, *sheets.values()][0].to_python(skip_empty_area=False)
    columns = (column for column in zip(*rows, strict=True) if column.count("") < len(column))
    return pd.DataFrame(dict(enumerate(map(_convert_cells, columns))), dtype=object)


def _convert_cells(cells: tuple[Any, ...]) -> list[Any]:
    """Write whole numbers without a point, and durations with their days."""
    has_times = time in set(map(type, cells))

    def convert_cell(cell: Any) -> Any:
        if has_times and isinstance(cell, date) and cell.year == EXCEL_ORIGIN.year + 1:
            return pd.Timestamp(cell) - EXCEL_ORIGIN
        if isinstance(cell, timedelta):
            return pd.Timedelta(cell)
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    return list(map(convert_cell, cells))


def _require_compact_cells(path: Path, index: int, title: str) -> None:
    """Raise InputError if the filled cells of an .xlsx sheet enclose too many empty ones."""
    row, column, count, part = 0, b"", 0, f"xl/worksheets/sheet{index + 1}.xml"
    with suppress(BadZipFile, KeyError), ZipFile(path) as archive, archive.open(part) as stream:
        while block := stream.read(SCAN_BYTES):
            if cells := re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*><(?!/)', block):
                column = max(column, *dict(cells), key=lambda text: (len(text), text))
                row, count = int(cells[-1][1]), count + len(cells)
    width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(column[::-1]))
    if row * width - count > MAX_EMPTY_CELLS:
        raise InputError(
            f"the sheet {title!r} extends to row {row:,} and column {column.decode()}, with over "
            f"{MAX_EMPTY_CELLS:,} empty cells: delete the stray cells outside the table"
        )
