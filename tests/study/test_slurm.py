import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest
from workflows import ROOT, TABLES, build_command, read_tables, reproduce

REQUIRED_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip")
FIGURE = "results/figures/drift_model3.png"
# The command, polling twice a second. The Slurm plugin adds 10 s whenever no job has finished.
FAST_POLLING = """import sys
from snakemake_executor_plugin_slurm import Executor
from driftvol.cli.main import main
Executor.next_seconds_between_status_checks = property(lambda self: 0.5, lambda self, value: None)
sys.exit(main())
"""


@pytest.fixture
def cluster():
    """The start of a command that runs on a real one-node Slurm."""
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


def test_the_cluster_gives_the_local_tables(cluster, tmp_path):
    drift = {"models": ["model3"]}
    changes = {"volatility": {"sizes": [1000]}, "compare": [], "theory": []}
    local, remote = tmp_path / "local", tmp_path / "remote"
    reproduce(local, *TABLES, "--cores", "1", drift=drift | {"batch_size": 2}, **changes)
    options = [*TABLES, FIGURE, "--profile", "slurm", "--slurm-array-jobs", "batch"]
    options += ["--slurm-init-seconds-before-status-checks", "1"]
    arguments = build_command(remote, *options, drift=drift, **changes)[1:]
    command = [sys.executable, "-c", FAST_POLLING, *arguments]
    process = subprocess.run([*cluster, *command], capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("submitted with SLURM jobid") >= 5
    assert "Submitted array job" in process.stderr
    memory = re.findall(r"rule batch:.*?resources:.*?mem_mb=(\d+)", process.stderr, re.DOTALL)
    assert memory == memory[:1] * 2
    assert read_tables(remote) == read_tables(local)
    assert (remote / FIGURE).read_bytes().startswith(b"\x89PNG")


def test_the_users_own_profile_has_precedence(tmp_path, monkeypatch):
    profile = tmp_path / "snakemake/slurm/config.yaml"
    profile.parent.mkdir(parents=True)
    profile.write_text("config: [seed=-1]")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert "invalid config: seed" in reproduce(tmp_path, "--profile", "slurm", "-n", fails=True)
