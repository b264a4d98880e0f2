"""Running the workflow as a user does, or one study within the test's process."""

import multiprocessing
import os
import sys
import time
from contextlib import chdir
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml
from snakemake.utils import update_config

from driftvol.study.design.config import Config
from driftvol.study.execution.aggregation import write_summary
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.precision import write_round
from driftvol.study.execution.store import BatchStore
from driftvol.study.execution.summary import Summary

ROOT = Path(__file__).parents[1]
QUICK = ROOT / "workflow/presets/quick.yaml"
PLUGIN = ROOT / "examples/plugin.py"
MANUAL_PAGES = {
    path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BATCH_FILES = "results/batches/*/*/*/*/*.npz"
TABLES = ["results/tables/drift_mise.csv", "results/tables/volatility_mise.csv"]
# Importing Snakemake takes longer than most of these runs, so each is forked from a server.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["snakemake.cli", "driftvol.volatility.mellin.estimator"])


def merge_config(*files, **overrides):
    merged = {}
    for file in (ROOT / "config.yaml", *files):
        update_config(merged, yaml.safe_load(file.read_text()))
    update_config(merged, overrides)
    return merged


def build_plan(kind="drift", plugins=(), **overrides):
    """Plan one small study: by default LOO-CV on model 3, or Mellin on exp-OU."""
    section = {
        "drift": {"models": ["model3"], "methods": ["nw-loocv"]},
        "volatility": {"sizes": [1000], "methods": ["mellin"]},
    }[kind]
    raw = merge_config(QUICK, plugins=list(map(str, plugins)), **{kind: section | overrides})
    return Plan(Config(raw, only=[]).studies[kind])


def run_study(directory, *arguments, **overrides):
    """Run the missing batches of `build_plan`. Return the summary and their labels."""
    directory.mkdir(exist_ok=True)
    with chdir(directory):
        plan = build_plan(*arguments, **overrides)
        stored = set(Path().glob(BATCH_FILES))
        for number, replications in enumerate(plan.study.rounds, 1):
            for key, batch in product(plan.read_round(number), plan.split_range(replications)):
                BatchStore(plan, key).compute_missing(batch)
            if number < len(plan.study.rounds):
                write_round(plan, number)
        computed = [
            f"{case.model.label}/{size}/{plan.methods[key].label}/{path.stem}"
            for path in sorted(set(Path().glob(BATCH_FILES)) - stored)
            for case, size in [plan.experiments[path.parts[-3]]]
            for key in path.parent.name.split("_")
        ]
        write_summary(plan)
        return Summary.read(plan.summary_path), computed


def build_command(directory, *arguments, **overrides):
    """Build the command that runs the quick preset with some `overrides`."""
    directory.mkdir(exist_ok=True)
    config_file = directory / "overrides.yaml"
    config_file.write_text(yaml.safe_dump(overrides))
    driftvol = Path(sys.executable).with_name("driftvol")
    options = ["--preset", "quick", "--configfile", config_file, "--out", directory]
    return [str(argument) for argument in (driftvol, "reproduce", *options, *arguments)]


def call_main(module, arguments, environment, output_path):
    os.environ.update(environment)
    with Path(output_path).open("ab") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    sys.argv[1:] = arguments
    sys.exit(import_module(module).main())


def run_command(command, expect_failure=False):
    """Run driftvol or snakemake in a new process, and return its standard output and error."""
    module = {"driftvol": "driftvol.cli.main", "snakemake": "snakemake.cli"}[Path(command[0]).name]
    with NamedTemporaryFile("r") as stream:
        process = FORK_SERVER.Process(
            target=call_main, args=(module, command[1:], dict(os.environ), stream.name)
        )
        process.start()
        process.join()
        output = stream.read()
    assert bool(process.exitcode) == expect_failure, output
    return output


def run_workflow(directory, *arguments, expect_failure=False, **overrides):
    return run_command(build_command(directory, *arguments, **overrides), expect_failure)


def read_tables(directory):
    return {path.name: path.read_bytes() for path in directory.glob("results/tables/[!.]*")}


def wait_until(condition, process, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition(process):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
