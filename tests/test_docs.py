"""The manual's commands, scripts and links. Its >>> examples run as doctests."""

import re
import shlex
from pathlib import Path

import pytest
from workflows import MANUAL_PAGES

from driftvol.cli.main import main

COMMAND = re.compile(
    r"^(?:\./run )?driftvol ((?:simulate|drift|volatility|backtest) .*)", re.MULTILINE
)
SCRIPT = re.compile(r"^```python\n(?!>>>)(.*?)^```", re.MULTILINE | re.DOTALL)
EXAMPLE_PAGES = [
    page for page, text in MANUAL_PAGES.items() if COMMAND.search(text) or SCRIPT.search(text)
]


@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=[page.name for page in EXAMPLE_PAGES])
def test_commands_write_their_output_and_scripts_converge(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in COMMAND.findall(MANUAL_PAGES[page]):
        arguments = shlex.split(line, comments=True)
        assert main(arguments) == 0, line
        output = Path(arguments[arguments.index("--out") + 1])
        assert (output if output.suffix else output / "figure.png").is_file()
    for script in SCRIPT.findall(MANUAL_PAGES[page]):
        exec(script, names := {})
        assert names["fit"].converged


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=[page.name for page in MANUAL_PAGES])
def test_link_targets_and_anchors_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", MANUAL_PAGES[page]):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
