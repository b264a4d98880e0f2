import shutil
import subprocess

import pytest

from driftvol.study.report.formats import (
    ReportTable,
    TableSection,
    format_html,
    format_markdown,
    format_number,
)
from driftvol.study.report.labels import MODELS
from driftvol.study.report.latex import format_latex


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((2.534e-4, 1.1e-5), "(2.53 ± 0.11)e-4"),
        ((0.13316, 3.8e-5), "(1.3316 ± 0.0004)e-1"),
        ((9.999e-3, 1e-4), "(1.00 ± 0.01)e-2"),
        ((-1e-7, 2e-5), "(-0.01 ± 2.00)e-5"),
        ((0.0, 0.0), "(0.00 ± 0.00)e0"),
        ((3.03e-4,), "3.03e-4"),
    ],
)
def test_format_number(arguments, expected):
    assert format_number(*arguments) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_a_wide_and_long_table_fits_the_article_class(tmp_path):
    row = {"N": "20,000", "Method": "Mellin, (4.7) as printed, my_long_parameter=0.0125 & 50%"}
    row |= {f"Metric {index}": format_number(-1.2345e-11, 3e-15) for index in range(5)}
    row["At boundary"] = "100 ± 10%"
    sections = [TableSection(title, equation, [row] * 5) for title, equation in MODELS.values()]
    table = format_latex(ReportTable("Caption", sections, list(row), key_count=2))
    document = f"\\documentclass{{article}}\\begin{{document}}\n{table}\\end{{document}}"
    (tmp_path / "table.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "table.tex"]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "Overfull" not in output


def test_tables_escape_special_characters():
    rows = [{"5%": "$x<b>", "a_b": format_number(2.534e-4, 1.1e-5)}]
    table = ReportTable("Caption", [TableSection("m&m", "", rows)], list(rows[0]), key_count=1)
    assert all(text in format_latex(table) for text in (r"\$x\textless{}b", r"m\&m", r"a\_"))
    assert r"$(2.53 \pm 0.11){\times}10^{-4}$" in format_latex(table)
    assert r"| \$x\<b> | (2.53 ± 0.11)e-4 |" in format_markdown(table)
    assert "$x&lt;b&gt;" in format_html(table)
