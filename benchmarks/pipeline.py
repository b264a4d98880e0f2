"""The Snakemake workflow, beside the first release and beside a plain loop."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

import plain_loop
from measure import Command, Rows, format_row, time_task

ROOT = Path(__file__).parents[1]
CORE_COUNT = 2
RELEASE_COMMIT = "2e62ab5"
PLANNING_LIMIT_SECONDS = 10
# 4 models x 10 sizes x 25 horizons. A cell is 20 replications of the default drift estimator on
# 20 to 65 paths of 50 steps. No two cells share a sample, so each has its own batch file.
SWEEP = {
    "sizes": list(range(20, 70, 5)),
    "methods": ["gp"],
    "replications": 20,
    "t0": 0.0,
    "sweep": {"horizon": [2 + index / 4 for index in range(25)]},
}


def _run_workflow(tree: Path, config_file: Path, *options: str) -> tuple[float, float]:
    """Run the checkout `tree` in a new directory. Return the seconds and the peak bytes."""
    with TemporaryDirectory() as directory:
        python = ["env", f"PYTHONPATH={tree / 'workflow'}", sys.executable]
        arguments = ["--snakefile", tree / "Snakefile", "--directory", directory, *options]
        arguments += ["--configfile", config_file, "--cores", CORE_COUNT, "--quiet", "all"]
        seconds, peak = time_task(
            Command([*python, "-m", "snakemake", *arguments]).measure_peak_bytes
        )
    return seconds, float(peak)


def _compare_with_release(release: Path) -> Rows:
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE_COMMIT])
    subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
    # Untimed, so that both versions have their bytecode and their compiled kernels.
    for tree in (release, ROOT):
        _run_workflow(tree, release / "workflow/presets/quick.yaml")
    baseline = _run_workflow(release, release / "config.yaml")[0]
    seconds, peak = _run_workflow(ROOT, release / "config.yaml")
    yield format_row("The config of version 0.1.0", seconds, peak, "version 0.1.0", baseline)


def _compare_with_loop(config_file: Path) -> Rows:
    config = yaml.safe_load((ROOT / "config.yaml").read_text())
    config["drift"] |= SWEEP
    config["volatility"]["models"] = []
    config_file.write_text(yaml.safe_dump(config))
    loop = time_task(Command([sys.executable, plain_loop.__file__, config_file, CORE_COUNT]))[0]
    seconds, peak = _run_workflow(ROOT, config_file)
    yield format_row("1,000 small cells", seconds, peak, "a plain loop", loop)
    seconds, peak = _run_workflow(ROOT, config_file, "--dry-run")
    yield format_row("Planning them", seconds, peak, "the limit", PLANNING_LIMIT_SECONDS)


def benchmark_workflow() -> Rows:
    """Time whole runs, with their tables and figures."""
    with TemporaryDirectory() as directory:
        yield from _compare_with_release(Path(directory))
        yield from _compare_with_loop(Path(directory, "sweep.yaml"))
