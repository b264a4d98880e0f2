"""Formatted tables, and their rendering as Markdown and HTML."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape

from tabulate import tabulate

MIN_DECIMALS, MAX_DECIMALS = 2, 4  # of a mantissa
_TEX_TO_TEXT = {r"\\sqrt\{(.*?)\}": r"√(\1)", r"\\rho": "\N{GREEK SMALL LETTER RHO}"}
_TEX_TO_TEXT |= {r"\^2": "²", r"\^3": "³", r"\\[, ]": " ", r"\\": ""}
_HTML_STYLE = "<style>.driftvol td, .driftvol th { padding: 0.1em 0.7em; text-align: left }</style>"


@dataclass(frozen=True)
class TableSection:
    """Rows of text by column, under a `title` and an `equation` in TeX."""

    title: str
    equation: str
    rows: list[dict[str, str]]


@dataclass(frozen=True)
class ReportTable:
    """Sections that share their columns, of which the first `key_count` identify a row."""

    caption: str
    sections: list[TableSection]
    columns: list[str]
    key_count: int

    @cached_property
    def used_columns(self) -> list[str]:
        """The columns in which some row has a value."""
        used = {name for section in self.sections for row in section.rows for name in row}
        return [name for name in self.columns if name in used]


def format_number(value: float, error: float | None = None) -> str:
    """Format as 2.53e-4 or (2.53 ± 0.11)e-4, with more digits if `error` would round to zero."""
    if not math.isfinite(value):
        return "infinite" * (value == math.inf)
    if error is None or not math.isfinite(error):
        mantissa, _, power = f"{value:.{MIN_DECIMALS}e}".partition("e")
        return f"{mantissa}e{int(power)}"
    exponent = int(f"{max(abs(value), error):.{MIN_DECIMALS}e}".partition("e")[2])
    decimals = exponent - math.floor(math.log10(error)) if error else 0
    decimals, scale = min(max(decimals, MIN_DECIMALS), MAX_DECIMALS), 10.0**exponent
    return f"({value / scale:z.{decimals}f} ± {error / scale:.{decimals}f})e{exponent}"


def format_ratio(value: float, error: float) -> str:
    """Format as 1.33 ± 0.07, with up to four decimals if `error` needs them."""
    if not math.isfinite(error) or 0 < value < 0.01 or value >= 1000:
        return format_number(value, error)
    decimals = MIN_DECIMALS + (error < 0.005) + (0 < error < 0.0005)
    return f"{value:z.{decimals}f} ± {error:.{decimals}f}"


def format_percentage(value: float, error: float) -> str:
    """Format a fraction as 95.1 ± 0.7%, without the parts that are NaN."""
    parts = [f"{100 * part:.1f}" for part in (value, error) if math.isfinite(part)]
    return " ± ".join(parts) + "%" * bool(parts)


def append_count(text: str, count: int, total: int) -> str:
    """Append "(11 of 40)" to the `text` of a mean that uses `count` of `total` replications."""
    return text if count == total else f"{text} ({count} of {total})".lstrip()


def escape_markdown(text: str) -> str:
    """Escape `text`, so that Markdown shows it literally."""
    return re.sub(r"([\\|_*<$`\[&])", r"\\\1", " ".join(text.split()))


def format_markdown_rows(rows: Sequence[Mapping[str, object]]) -> str:
    """Format `rows` as a Markdown table, with the columns in order of appearance."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    body = [[escape_markdown(str(row.get(name, ""))) for name in columns] for row in rows]
    return _tabulate_text(body, list(map(escape_markdown, columns)), "github")


def format_markdown(table: ReportTable) -> str:
    """Format `table` as Markdown: the caption, and a table for each section."""
    parts = [escape_markdown(table.caption) + "\n"]
    for section in table.sections:
        parts.append(f"**{escape_markdown(_format_heading(section))}**\n")
        parts.append(_tabulate_section(table, section, escape_markdown, "github"))
    return "\n".join(parts)


def format_html(table: ReportTable) -> str:
    """Format `table` as an HTML fragment: the caption, and a table for each section."""
    parts = [f'<meta charset="utf-8">{_HTML_STYLE}<div class="driftvol" style="overflow: auto">']
    parts.append(f"<p>{escape(table.caption)}</p>")
    for section in table.sections:
        parts.append(f"<p><b>{escape(_format_heading(section))}</b></p>")
        parts.append(_tabulate_section(table, section, escape, "unsafehtml"))
    return "\n".join([*parts, "</div>\n"])


def _format_heading(section: TableSection) -> str:
    equation = section.equation
    for pattern, replacement in _TEX_TO_TEXT.items():
        equation = re.sub(pattern, replacement, equation)
    return ": ".join(filter(None, [section.title, equation]))


def _tabulate_section(
    table: ReportTable, section: TableSection, escape_text: Callable[[str], str], style: str
) -> str:
    columns = table.used_columns
    body = [[escape_text(row.get(name, "")) for name in columns] for row in section.rows]
    return _tabulate_text(body, list(map(escape_text, columns)), style)


def _tabulate_text(body: list[list[str]], header: list[str], style: str) -> str:
    return tabulate(body, header, style, disable_numparse=True) + "\n"
