"""The memory (MB) and run time (minutes) that jobs request from a cluster.

The constants are upper estimates, chosen during development.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from driftvol.plugins.loading import Registry
from driftvol.registry import FIELD_PROBLEM
from driftvol.study.design.job import Job
from driftvol.study.design.study import Study
from driftvol.study.execution.plan import Plan

# The base covers the job's libraries and the executor's Snakemake processes around it. In an array
# on a one-node Slurm, their resident sizes added up to 870 MB.
BASE_MB, BASE_MINUTES = 1500, 3
ERROR_BYTES = {"drift": 1_000, "volatility": 70_000}  # for squared bias and variance
CURVE_BYTES = {"drift": 1_000, "volatility": 10_000}
BYTES_PER_POINT = 200
SECONDS_PER_SIMULATED_POINT, SECONDS_PER_FITTED_POINT, SECONDS_PER_FIT = 5e-7, 5e-6, 0.2
THIRD_PARTY_SLOWDOWN, THIRD_PARTY_BYTES = 20, 10**9  # for a peer or a plugin
FIELD_SLOWDOWN = 20  # for a model with vector states
BYTES_PER_RECORD, CURVES_PER_CELL = 150, 300
SECONDS_PER_RECORD, SECONDS_PER_FILE = 5e-4, 0.01
COPY_COUNT = 3  # of the stored curves: as a list, as an array and while written
# The maximum mean estimated run time of a study's shards. For built-in methods that is
# about a minute of actual work, of which starting the process is 2%.
SHARD_SECONDS = 1800


class Cost(NamedTuple):
    """Peak memory and run time, excluding the overhead of the process."""

    memory_bytes: float
    seconds: float


def estimate_batch_cost(job: Job, replications: int, registry: Registry) -> Cost:
    """Estimate the cost of the given number of `replications` of `job`."""
    experiment, method_count = job.experiment, len(job.methods)
    kind, settings = experiment.kind, experiment.settings
    observation_count = experiment.size * (settings["steps"] if kind == "drift" else 2)
    simulated_count = observation_count * settings["substeps"]
    memory = BYTES_PER_POINT * (observation_count if kind == "drift" else simulated_count)
    stores_errors = bool({"squared-bias", "variance"}.intersection(job.metrics))
    record_bytes = CURVE_BYTES[kind] + stores_errors * ERROR_BYTES[kind]
    memory += COPY_COUNT * replications * method_count * record_bytes
    seconds = SECONDS_PER_SIMULATED_POINT * simulated_count
    seconds += method_count * (SECONDS_PER_FIT + SECONDS_PER_FITTED_POINT * observation_count)
    if registry.models[kind][experiment.model.name].problem == FIELD_PROBLEM:
        seconds *= FIELD_SLOWDOWN
    if job.plugins or any(
        registry.estimators[kind][method.name].requires for method in job.methods
    ):
        seconds, memory = THIRD_PARTY_SLOWDOWN * seconds, memory + THIRD_PARTY_BYTES
    return Cost(memory, replications * seconds)


def estimate_largest_shard_resources(plans: Iterable[Plan]) -> dict[str, int]:
    """Estimate the largest `mem_mb` and `runtime` of any shard of `plans`."""
    costs = [
        estimate_batch_cost(
            plan.build_job(key, list(plan.methods)),
            min(plan.study.design.batch_size, plan.study.max_replications),
            plan.study.registry,
        )
        for plan in plans
        for key in plan.experiments
    ]
    memory, seconds = map(max, zip(*costs, strict=True))
    # A shard exceeds the average by at most one batch.
    return round_resources(Cost(memory, SHARD_SECONDS + seconds))


def estimate_aggregation_resources(study: Study) -> dict[str, int]:
    """Estimate `mem_mb` and `runtime` for aggregating `study`."""
    cell_count = len(study.cases) * len(study.sizes) * len(study.methods)
    replications, curve_bytes = study.max_replications, CURVE_BYTES[study.kind]
    memory = replications * (COPY_COUNT * curve_bytes + BYTES_PER_RECORD * cell_count)
    memory += 2 * COPY_COUNT * min(study.design.batch_size, replications) * ERROR_BYTES[study.kind]
    memory += CURVES_PER_CELL * cell_count * curve_bytes
    seconds = SECONDS_PER_RECORD + SECONDS_PER_FILE / study.design.batch_size
    return round_resources(Cost(memory, cell_count * replications * seconds))


def round_resources(cost: Cost) -> dict[str, int]:
    """Convert `cost` to the `mem_mb` and `runtime` of a job."""
    return {
        "mem_mb": BASE_MB + math.ceil(cost.memory_bytes / 1e6),
        "runtime": BASE_MINUTES + math.ceil(cost.seconds / 60),
    }
