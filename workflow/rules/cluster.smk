# The resources that jobs request, and the command that polls their status on Slurm.

import subprocess
from functools import cache

from driftvol.study.execution.resources import (
    estimate_aggregation_resources,
    estimate_largest_shard_resources,
)


def uses_job_arrays():
    """An array has the resources of its first job, so all jobs of a rule must request the same."""
    return bool(getattr(workflow.executor_settings, "array_jobs", None))


@cache
def estimate_array_resources():
    return estimate_largest_shard_resources(PLANS.values())


def scale_batch_resource(name):
    def get_resource(wildcards, attempt):
        resources = estimate_array_resources() if uses_job_arrays() else wildcards
        return attempt * int(resources[name])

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
    """The Slurm plugin prefers sacct, but waits forever if the cluster has no accounting."""
    settings = workflow.executor_settings
    if getattr(settings, "status_command", None) == "sacct":
        query = subprocess.run(["sacct", "--jobs", "1"], capture_output=True, text=True)
        if "accounting storage is disabled" in query.stderr:
            settings.status_command = "squeue"


def require_array_within_job_limit():
    """The Slurm plugin never submits an array that has more jobs than --jobs."""
    count = sum(job.rule.name == "batch" for job in workflow.dag.needrun_jobs())
    if uses_job_arrays() and count > workflow.nodes:
        raise WorkflowError(f"{count} batches exceed --jobs: for arrays, pass --jobs unlimited")
