# The resources that jobs request, and the command that polls their status on Slurm.

import subprocess
from functools import cache

from driftvol.study.execution.batch import parse_range
from driftvol.study.execution.resources import (
    estimate_aggregation_resources,
    estimate_batch_resources,
)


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
