import os
import re
import shutil
import signal
import subprocess
import tempfile

import pytest
from workflows import ROOT, TABLES, build_command, read_tables, run_workflow, wait_until

REQUIRED_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "ip")
ARRAY_OPTIONS = ["--profile", "slurm", "--slurm-array-jobs", "batch", "--jobs", "unlimited"]
ARRAY_OPTIONS += ["--slurm-init-seconds-before-status-checks", "1"]
ARRAY_OPTIONS += ["--seconds-between-status-checks", "1"]


# Ends the process of the array's last task. Its retry is a single job, with no task ID.
FAULT_PLUGIN = """
import os, sys
from driftvol import Metric
METRICS = [Metric("unused", lambda fit, truth: 0)]
if sys.argv[1:2] == ["batch"] and os.environ.get("SLURM_ARRAY_TASK_ID") == "6":
    os._exit(1)
"""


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


def run_on_cluster(cluster, *command):
    process = subprocess.run([*cluster, *command], capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    return process


def test_an_array_with_a_retry_gives_the_local_tables(cluster, quick_run, tmp_path):
    (tmp_path / "fault.py").write_text(FAULT_PLUGIN)
    command = build_command(tmp_path, *ARRAY_OPTIONS, plugins=["fault.py"])
    output = run_on_cluster(cluster, *command).stderr
    assert "The individual task IDs are 1-6" in output
    assert output.count("Trying to restart job") == 1
    *first_attempts, retry = re.findall(r"^rule batch:.*?mem_mb=(\d+)", output, re.DOTALL | re.M)
    assert [2 * int(memory) for memory in first_attempts] == [int(retry)] * 6
    comments = run_on_cluster(cluster, "squeue", "--states=all", "--format=%k").stdout
    assert re.search(r"batch_wildcards_(drift_model\d_40|volatility_exp-ou_\d+)_1-3_", comments)
    assert read_tables(tmp_path) == read_tables(quick_run)
    assert (tmp_path / "results/figures/drift_model3.png").read_bytes().startswith(b"\x89PNG")


def test_all_of_250_array_tasks_are_submitted_with_their_own_commands(cluster, tmp_path):
    """The tasks are held, since running them takes minutes. Only the last is released."""
    drift = {"models": ["model1"], "methods": ["nw-loocv"], "replications": 250, "batch_size": 1}
    options = *ARRAY_OPTIONS, "--set-resources", "batch:slurm_extra='--hold'"
    command = build_command(tmp_path, TABLES[0], *options, drift=drift)
    log = tmp_path / "stderr.txt"
    with log.open("w") as stream:
        process = subprocess.Popen([*cluster, *command], stderr=stream, start_new_session=True)
    try:
        wait_until(lambda _: "task IDs are 241-250" in log.read_text(), process)
        tasks = run_on_cluster(cluster, "squeue", "--array", "-h", "-o", "%i").stdout.split()
        assert len(tasks) == 250
        (task,) = (task for task in tasks if task.endswith("_250"))
        run_on_cluster(cluster, "scontrol", "release", task)
        wait_until(lambda _: "Finished jobid" in log.read_text(), process)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    job = re.search(r"(\d+) and SLURM job ID \d+. The individual task IDs are 241", log.read_text())
    expected = re.search(rf"jobid: {job[1]}\n.*?replications=([\d-]+)", log.read_text(), re.DOTALL)
    for pattern in ("*.npz", "*.done"):
        (path,) = tmp_path.glob(f"results/batches/**/{pattern}")
        assert path.name.startswith(f"{expected[1]}.")


def test_a_short_min_job_age_without_accounting_is_refused(cluster, tmp_path):
    run_on_cluster(cluster, "sh", "-c", 'sed -i s/MinJobAge=300/MinJobAge=10/ "$SLURM_CONF"')
    run_on_cluster(cluster, "scontrol", "reconfigure")
    command = [*cluster, *build_command(tmp_path, TABLES[0], "--profile", "slurm")]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 1
    assert "its MinJobAge is 10" in process.stderr


@pytest.mark.parametrize("name", ["config.yaml", "profile.yaml"])
def test_a_user_profile_has_precedence(name, tmp_path, monkeypatch):
    profile = tmp_path / "snakemake/slurm" / name
    profile.parent.mkdir(parents=True)
    profile.write_text("config: [seed=-1]")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert "invalid config: seed" in run_workflow(
        tmp_path, "--profile", "slurm", "-n", expect_failure=True
    )
