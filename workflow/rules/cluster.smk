# The resources that jobs request, and the command that polls their status on Slurm.

import re
import shutil
import subprocess
import sys
from functools import cache
from uuid import uuid4

from driftvol.study.execution.batch import parse_range
from driftvol.study.execution.resources import (
    estimate_aggregation_resources,
    estimate_batch_resources,
)

MAX_POLLING_SECONDS = 180  # the longest interval between the Slurm plugin's status queries
# The plugin wraps each task of an array in a Snakemake process that targets the array's first job.
IS_ARRAY_WRAPPER = any(argument.startswith("--slurm-jobstep-array-execs") for argument in sys.argv)
WRAPPER_MARKER = f".snakemake/arrays/{uuid4()}-" + "{study}.{model}.{size}.{replications}.{digest}"


def redirect_in_array_wrapper(path):
    """Keep a wrapper from waiting for the first job's files, or deleting them if its task fails."""
    return WRAPPER_MARKER if IS_ARRAY_WRAPPER else path


def uses_job_arrays():
    """An array has the resources of its first job, so all jobs of a rule must request the same."""
    return bool(getattr(workflow.executor_settings, "array_jobs", None))


def estimate_job_resources(wildcards):
    study, count = CONFIG.studies[wildcards.study], len(parse_range(wildcards.replications))
    return estimate_batch_resources(study, wildcards.model, int(wildcards.size), count)


@cache
def estimate_array_resource(name):
    return max(
        estimate_batch_resources(study, model, study.sizes[-1], count)[name]
        for study in CONFIG.studies.values()
        for model in {model.name for model in study.models}
        for count in [min(PLANS[study.name].range_length, max(map(len, study.rounds)))]
    )


def scale_batch_resource(name):
    def get_resource(wildcards, attempt):
        if uses_job_arrays():
            return attempt * estimate_array_resource(name)
        return attempt * estimate_job_resources(wildcards)[name]

    return get_resource


def scale_aggregation_resource(name):
    def get_resource(wildcards, attempt):
        studies = CONFIG.studies.values() if uses_job_arrays() else [PLANS[wildcards.study].study]
        return attempt * max(estimate_aggregation_resources(study)[name] for study in studies)

    return get_resource


def scale_resource(amount):
    """Return a resource function that multiplies `amount` by the attempt number."""
    return lambda wildcards, attempt: attempt * amount


def select_status_command():
    """Poll with squeue if Slurm has no accounting, where the plugin would poll sacct forever."""
    settings = workflow.executor_settings
    if not (getattr(settings, "status_command", None) and shutil.which("sacct")):
        return
    query = subprocess.run(["sacct", "--jobs", "1"], capture_output=True, text=True)
    if "accounting storage is disabled" not in query.stderr:
        return
    settings.status_command = "squeue"
    # Below three initial intervals the plugin returns to sacct. It waits forever for a job that
    # leaves the queue between two polls.
    minimum = max(3 * settings.init_seconds_before_status_checks, MAX_POLLING_SECONDS + 1)
    query = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True)
    match = re.search(r"^MinJobAge\s*=\s*(\d+)", query.stdout, re.MULTILINE)
    if not match or int(match[1]) < minimum:
        raise WorkflowError(
            f"Slurm has no accounting, and its MinJobAge is {match[1] if match else 'unreadable'}: "
            f"jobs cannot be tracked unless it is at least {minimum} seconds. Have it raised, or "
            "run in one allocation without the profile: srun -c N snakemake --cores N"
        )


def require_array_within_job_limit():
    """The Slurm plugin never submits an array that has more jobs than --jobs."""
    count = sum(job.rule.name == "batch" for job in workflow.dag.needrun_jobs())
    if uses_job_arrays() and count > workflow.nodes:
        raise WorkflowError(f"{count} batches exceed --jobs: for arrays, pass --jobs unlimited")
