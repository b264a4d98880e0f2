"""The workflow's computing jobs: `python -m driftvol.study ACTION SETTINGS [TARGET...]`."""

import argparse
import json
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

from driftvol.files import write_text
from driftvol.numerics.threads import limit_blas_threads
from driftvol.study.design.job import Job
from driftvol.study.execution.batch import KEY_SEPARATOR, write_batch
from driftvol.study.execution.cache_key import compute_experiment_key, compute_method_key
from driftvol.study.execution.replication import ReplicationError, ReplicationRunner
lazy from driftvol.study.design.config import Config
lazy from driftvol.study.execution.aggregation import write_summary
lazy from driftvol.study.execution.calibration import write_calibration
lazy from driftvol.study.execution.plan import Plan
lazy from driftvol.study.execution.precision import write_round
lazy from driftvol.study.execution.provenance import format_provenance

PROGRESS_INTERVAL_SECONDS = 5  # between progress messages: a convention


def run_shard(shard_file: str) -> None:
    """Write the batch files that `shard_file` lists. Exit if their cache keys are outdated."""
    jobs, report_time = json.loads(Path(shard_file).read_text()), time.monotonic()
    for index, (target, job_fields) in enumerate(jobs.items()):
        if time.monotonic() > report_time + PROGRESS_INTERVAL_SECONDS:
            print(f"{shard_file}: {index} of {len(jobs)} batches done", file=sys.stderr)
            report_time = time.monotonic()
        runner, path = ReplicationRunner(job := Job.from_dict(job_fields)), Path(target)
        kind, registry = job.experiment.kind, runner.registry
        keys = [compute_method_key(kind, method, job.metrics, registry) for method in job.methods]
        is_current = compute_experiment_key(job.experiment, registry) == path.parts[-3]
        if not (is_current and set(keys) <= set(path.parent.name.split(KEY_SEPARATOR))):
            sys.exit(f"{path}: the code or a library changed after planning: rerun the workflow")
        write_batch(runner, keys, path)


def replay_replication(settings: str, replication: str) -> None:
    """Run one replication of the JSON job `settings`, and print each method's scalar results."""
    job = Job.from_dict(json.loads(settings))
    with limit_blas_threads():
        records = ReplicationRunner(job).run_replication(int(replication))
    for method, record in zip(job.methods, records, strict=True):
        scalars = [(key, value) for key, value in record.items() if not np.ndim(value)]
        print(method.label, *(f"{key.partition('/')[2]}={value:.8g}" for key, value in scalars))


def aggregate_study(settings: str, study: str) -> None:
    """Write the summary of `study`."""
    write_summary(Plan(_load_config(settings, study).studies[study]))


def write_round_counts(settings: str, study: str, round_number: str) -> None:
    """Write the replication counts that follow round `round_number` of `study`."""
    write_round(Plan(_load_config(settings, study).studies[study]), int(round_number))


def calibrate_rules(settings: str, target: str) -> None:
    """Write the table of the Mellin rules' constants."""
    write_calibration(_load_config(settings), Path(target))


def record_provenance(settings: str, target: str, *studies: str) -> None:
    """Write the provenance of `studies`."""
    write_text(target, format_provenance(_load_config(settings, *studies), studies))


def _load_config(settings: str, *studies: str) -> Config:
    return Config(json.loads(settings), studies, is_validated=True)


ACTIONS: dict[str, Callable[..., None]] = {
    "batch": run_shard,
    "replay": replay_replication,
    "aggregate": aggregate_study,
    "round": write_round_counts,
    "calibrate": calibrate_rules,
    "record": record_provenance,
}


def main() -> None:
    """Run the action that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=ACTIONS)
    parser.add_argument("settings", help="a shard's file; or as JSON, a job or the whole config")
    parser.add_argument("targets", nargs="*", help="a file, a replication's number, or studies")
    arguments = parser.parse_args()
    try:
        ACTIONS[arguments.action](arguments.settings, *arguments.targets)
    except ReplicationError as error:
        traceback.print_exception(error.__cause__)
        sys.exit(str(error))


if __name__ == "__main__":
    main()
