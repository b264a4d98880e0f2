"""A config's replications in plain processes, with no files, tables or figures.

Usage: `python plain_loop.py CONFIG_FILE PROCESS_COUNT`, where the file is a whole config.
"""

import sys
from multiprocessing import get_context
from pathlib import Path

import yaml

from driftvol.numerics.threads import limit_blas_threads
from driftvol.study.design.config import KINDS, Config
from driftvol.study.design.job import Job
from driftvol.study.execution.replication import ReplicationRunner


def run_job(job: Job, replication_count: int) -> None:
    runner = ReplicationRunner(job)
    with limit_blas_threads():
        for replication in range(1, replication_count + 1):
            runner.run_replication(replication)


def main(config_file: str, process_count: str) -> None:
    config = Config(yaml.safe_load(Path(config_file).read_text()), only=[], is_validated=True)
    tasks = [
        (
            Job(study.build_experiment(case, size), tuple(study.methods), tuple(study.metrics), ()),
            study.design.replications,
        )
        for study in (config.studies[kind] for kind in KINDS)
        for case in study.cases
        for size in study.sizes
    ]
    with get_context("fork").Pool(int(process_count)) as pool:
        pool.starmap(run_job, tasks, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
