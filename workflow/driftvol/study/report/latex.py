"""Formatted tables as LaTeX that needs no package and fits the article class's text width.

Text wraps within columns of fixed width. Columns or rows that do not fit continue in a further
`tabular`.
"""

import math
import re
from collections.abc import Iterator
from itertools import batched

from driftvol.study.report.formats import ReportTable, TableSection

# In points. The first is the 10 pt article class's; the others are upper estimates at \small.
TEXT_WIDTH, COLUMN_GAP, CHARACTER_WIDTH, DIGIT_WIDTH, POWER_WIDTH = 345, 6, 5.0, 4.7, 10
MAX_TEXT_WIDTH = 105  # of a column that wraps
MAX_LINES = 44  # of a tabular: a page holds 49 at \small

_NUMBER = re.compile(r"\(?-?\d[\d.,]*( ± [\d.]+)?\)?(e-?\d+|%)?")
_SPECIAL = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",
    "*": "{*}",
} | {character: f"\\{character}" for character in "&%$#_{}"}


def escape_latex(text: str) -> str:
    """Escape `text`, so that LaTeX shows it literally."""
    return " ".join(text.split()).translate(str.maketrans(_SPECIAL))


def format_latex(table: ReportTable) -> str:
    """Format `table` as one or more `tabular` environments, with its caption as a comment."""
    rows = [row for section in table.sections for row in section.rows]
    widths = {name: _estimate_width(name, rows) for name in table.used_columns}
    tabulars = [
        _format_tabular(page, columns)
        for columns in _split_columns(widths, table.key_count)
        for page in _split_rows(table.sections, columns)
    ]
    body = "\\par\\medskip\n".join(tabulars)
    setup = rf"\small\setlength{{\tabcolsep}}{{{COLUMN_GAP / 2:g}pt}}"
    return f"% {table.caption}\n{{{setup}%\n{body}}}\n"


def _estimate_width(name: str, rows: list[dict[str, str]]) -> float:
    widths = [min(CHARACTER_WIDTH * (1 + max(map(len, name.split()))), MAX_TEXT_WIDTH)]
    for text in (row[name] for row in rows if name in row):
        if _NUMBER.fullmatch(text):
            widths.append(DIGIT_WIDTH * len(text) + (POWER_WIDTH if "e" in text else DIGIT_WIDTH))
        else:
            widths.append(min(CHARACTER_WIDTH * (len(text) + 2), MAX_TEXT_WIDTH))
    return max(widths)


def _split_columns(widths: dict[str, float], key_count: int) -> Iterator[dict[str, float]]:
    """Yield groups of columns that fit the text width. Each starts with the key columns."""
    items = list(widths.items())
    keys = group = dict(items[:key_count])
    for name, width in items[key_count:]:
        if group is not keys and _sum_widths(group | {name: width}) > TEXT_WIDTH:
            yield group
            group = keys
        group = group | {name: width}
    yield group


def _sum_widths(widths: dict[str, float]) -> float:
    return sum(widths.values()) + COLUMN_GAP * (len(widths) - 1)


def _split_rows(
    sections: list[TableSection], widths: dict[str, float]
) -> Iterator[list[TableSection]]:
    """Yield groups of sections that fit a page. A long section is split."""
    page: list[TableSection] = []
    line_count = 0
    for section in sections:
        row_height = max(
            1 + int(len(row.get(name, "")) * CHARACTER_WIDTH // (width + POWER_WIDTH))
            for row in section.rows
            for name, width in widths.items()
        )
        for rows in batched(section.rows, max((MAX_LINES - 2) // row_height, 1), strict=False):
            height = 2 + row_height * len(rows)
            if page and line_count + height > MAX_LINES:
                yield page
                page, line_count = [], 0
            page.append(TableSection(section.title, section.equation, list(rows)))
            line_count += height
    if page:
        yield page


def _format_tabular(sections: list[TableSection], widths: dict[str, float]) -> str:
    # As fractions of the line width, so that the columns fill it.
    scale = (1 - COLUMN_GAP * (len(widths) - 1) / TEXT_WIDTH) / sum(widths.values())
    fractions = (math.floor(1000 * scale * width) / 1000 for width in widths.values())
    alignment = "".join(rf"p{{{fraction}\linewidth}}" for fraction in fractions)
    lines = [rf"\noindent\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\hline"]
    lines.append(_format_row(list(widths)))
    for section in sections:
        heading = rf"\textbf{{{escape_latex(section.title)}}}"
        heading += rf"\quad ${section.equation}$" if section.equation else ""
        cell = rf"\raggedright\rule{{0pt}}{{2.6ex}}{heading}"
        span = rf"\multicolumn{{{len(widths)}}}{{@{{}}p{{\linewidth}}@{{}}}}"
        lines += [r"\hline", rf"{span}{{{cell}}} \\"]
        lines += (_format_row([row.get(name, "") for name in widths]) for row in section.rows)
    return "\n".join([*lines, r"\hline", "\\end{tabular}%\n"])


def _format_row(cells: list[str]) -> str:
    return " & ".join(map(_format_cell, cells)) + r" \tabularnewline"


def _format_cell(text: str) -> str:
    if not _NUMBER.fullmatch(text):
        # A long name may break after an underscore or an equals sign.
        return r"\raggedright " + re.sub("(?<=[_=])", r"\\hspace{0pt}", escape_latex(text))
    number = re.sub(r"e(-?\d+)", r"{\\times}10^{\1}", text.replace(",", "{,}"))
    return r"\raggedright\mbox{$" + number.replace("±", r"\pm").replace("%", r"\%") + "$}"
