import os
import re
import shutil
import subprocess
import tempfile

import pytest
from workflows import ROOT, build_command, read_tables, run_workflow

REQUIRED_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip")
POLLING_OPTIONS = ["--slurm-init-seconds-before-status-checks", "1"]
POLLING_OPTIONS += ["--seconds-between-status-checks", "1"]


@pytest.fixture
def cluster():
    """The command prefix that runs a program on a real one-node Slurm."""
    if not (all(map(shutil.which, REQUIRED_PROGRAMS)) and os.geteuid() == 0):
        (pytest.fail if os.environ.get("REQUIRE_SLURM") else pytest.skip)("needs Slurm and root")
    # munge refuses a socket whose directories others cannot enter, as pytest's are.
    with tempfile.TemporaryDirectory(prefix="slurm-") as directory:
        script = ["bash", ROOT / "tests/local-slurm.sh", directory]
        try:
            subprocess.run([*script, "start"], check=True)
            yield [*script, "run"]
        finally:
            subprocess.run([*script, "stop"], check=True)


def test_the_cluster_gives_the_local_tables(cluster, quick_run, tmp_path):
    options = "--profile", "slurm", "--slurm-array-jobs", "batch", *POLLING_OPTIONS
    command = build_command(tmp_path, *options)
    process = subprocess.run([*cluster, *command], capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("submitted with SLURM jobid") >= 6
    assert "Submitted array job" in process.stderr
    memory = re.findall(r"rule batch:.*?resources:.*?mem_mb=(\d+)", process.stderr, re.DOTALL)
    assert len(memory) > 1
    assert len(set(memory)) == 1
    assert read_tables(tmp_path) == read_tables(quick_run)
    assert (tmp_path / "results/figures/drift_model3.png").read_bytes().startswith(b"\x89PNG")


def test_a_user_profile_has_precedence(tmp_path, monkeypatch):
    profile = tmp_path / "snakemake/slurm/config.yaml"
    profile.parent.mkdir(parents=True)
    profile.write_text("config: [seed=-1]")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert "invalid config: seed" in run_workflow(
        tmp_path, "--profile", "slurm", "-n", expect_failure=True
    )
