"""The workflow's computing jobs: `python -m driftvol.study ACTION SETTINGS [TARGET...]`."""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

from driftvol.files import write_text
from driftvol.numerics.threads import limit_blas_threads
from driftvol.study.design.config import Config
from driftvol.study.design.job import Job
from driftvol.study.execution.batch import parse_range
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.replication import ReplicationError, ReplicationRunner
from driftvol.study.execution.store import FORCE_VARIABLE, BatchStore
lazy from driftvol.study.execution.aggregation import write_summary
lazy from driftvol.study.execution.calibration import write_calibration
lazy from driftvol.study.execution.precision import write_round
lazy from driftvol.study.execution.provenance import format_provenance

PROGRESS_INTERVAL_SECONDS = 5  # between progress messages: a convention


def run_batch(
    settings: str, study: str, model: str, size: str, replications: str, digest: str
) -> None:
    """Compute the `replications` that are not stored, in every cell of `model` and `size`."""
    plan, numbers = _load_plan(settings, study), parse_range(replications)
    label = f"{study}: {model} at size {size}, replications {replications}"
    round_number = sum(added.start <= numbers.start for added in plan.study.rounds)
    keys = plan.group_experiments(round_number)[model, int(size)]
    if plan.compute_job_digest(keys) != digest:
        sys.exit(f"{label}: the code or a library changed after planning: rerun the workflow")
    fit_count, report_time = 0, time.monotonic()
    for index, key in enumerate(keys):
        if time.monotonic() > report_time + PROGRESS_INTERVAL_SECONDS:
            print(f"{label}: {index} of {len(keys)} swept values done", file=sys.stderr)
            report_time = time.monotonic()
        fit_count += BatchStore(plan, key).compute_missing(numbers, FORCE_VARIABLE in os.environ)
    reused_count = len(keys) * len(plan.methods) * len(numbers) - fit_count
    print(f"{label}: {fit_count} fits computed, {reused_count} reused", file=sys.stderr)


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
    write_summary(_load_plan(settings, study))


def complete_round(settings: str, study: str, round_number: str) -> None:
    """Write the experiments of `study` that continue after round `round_number`."""
    write_round(_load_plan(settings, study), int(round_number))


def calibrate_rules(settings: str, target: str) -> None:
    """Write the table of the Mellin rules' constants."""
    write_calibration(_load_config(settings), Path(target))


def record_provenance(settings: str, target: str, *studies: str) -> None:
    """Write the provenance of `studies`."""
    write_text(target, format_provenance(_load_config(settings, *studies), studies))


def _load_config(settings: str, *studies: str) -> Config:
    return Config(json.loads(settings), studies, is_validated=True)


def _load_plan(settings: str, study: str) -> Plan:
    return Plan(_load_config(settings, study).studies[study])


ACTIONS: dict[str, Callable[..., None]] = {
    "batch": run_batch,
    "replay": replay_replication,
    "aggregate": aggregate_study,
    "round": complete_round,
    "calibrate": calibrate_rules,
    "record": record_provenance,
}


def main() -> None:
    """Run the action that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=ACTIONS)
    parser.add_argument("settings", help="as JSON, the whole config, or the job to replay")
    parser.add_argument("targets", nargs="*", help="the action's other arguments")
    arguments = parser.parse_args()
    try:
        ACTIONS[arguments.action](arguments.settings, *arguments.targets)
    except ReplicationError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        sys.exit(str(error))


if __name__ == "__main__":
    main()
