"""The manual's configs and workflow commands."""

import re
import shlex

import pytest
import yaml
from workflows import MANUAL_PAGES, ROOT, merge_config, run_command

from driftvol.study.design.config import Config

MANUAL = "\n".join(MANUAL_PAGES.values())
CONFIGS = re.findall(r"^```yaml\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
COMMANDS = re.findall(
    r"^(?:\./run (?:--peers )?)?((?:snakemake|driftvol reproduce) [^#\n]*[^#\s])",
    MANUAL,
    re.MULTILINE,
)


@pytest.mark.parametrize("text", CONFIGS, ids=range(len(CONFIGS)))
def test_a_config_is_valid_and_changes_the_studies(text):
    changed, default = (
        {name: study.to_dict() for name, study in Config(raw, only=[]).studies.items()}
        for raw in (merge_config(**yaml.safe_load(text)), merge_config())
    )
    assert changed != default


# test_workflow.py makes the report, which needs a completed run.
@pytest.mark.parametrize("command", sorted({line for line in COMMANDS if "--report" not in line}))
def test_a_command_plans_its_batches(command, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    arguments = shlex.split(command)
    arguments += ["--out" if arguments[0] == "driftvol" else "--directory", str(tmp_path)]
    assert "rule batch" in run_command([*arguments, "--dry-run"])
    assert not (tmp_path / "results").exists()
