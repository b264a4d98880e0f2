"""The memory (MB) and run time (minutes) that jobs request from a cluster.

The constants are upper estimates, chosen during development.
"""

import math

from driftvol.registry import FIELD_PROBLEM
from driftvol.study.design.study import Study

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


def estimate_batch_resources(study: Study, model: str, size: int, count: int) -> dict[str, int]:
    """Estimate `mem_mb` and `runtime` for `count` replications of the cells of a model and size."""
    kind, registry, method_count = study.kind, study.registry, len(study.methods)
    entries = [registry.estimators[kind][method.name] for method in study.methods]
    has_third_party = any(
        entry.plugin or entry.requires
        for entry in (*entries, registry.models[kind][model], *registry.noise_laws.values())
    ) or any(registry.metrics[kind][name].plugin for name in study.metrics)
    point_count, seconds = 0, 0.0
    for settings in (case.settings for case in study.cases if case.model.name == model):
        observation_count = size * (settings["steps"] if kind == "drift" else 2)
        simulated_count = observation_count * settings["substeps"]
        point_count = max(point_count, observation_count if kind == "drift" else simulated_count)
        seconds += SECONDS_PER_SIMULATED_POINT * simulated_count
        seconds += method_count * (SECONDS_PER_FIT + SECONDS_PER_FITTED_POINT * observation_count)
    stores_errors = bool({"squared-bias", "variance"}.intersection(study.metrics))
    record_bytes = CURVE_BYTES[kind] + stores_errors * ERROR_BYTES[kind]
    memory = BYTES_PER_POINT * point_count + COPY_COUNT * count * method_count * record_bytes
    if registry.models[kind][model].problem == FIELD_PROBLEM:
        seconds *= FIELD_SLOWDOWN
    if has_third_party:
        seconds, memory = THIRD_PARTY_SLOWDOWN * seconds, memory + THIRD_PARTY_BYTES
    return _round_resources(memory, count * seconds)


def estimate_aggregation_resources(study: Study) -> dict[str, int]:
    """Estimate `mem_mb` and `runtime` for aggregating `study`."""
    cell_count = len(study.cases) * len(study.sizes) * len(study.methods)
    replications, curve_bytes = study.rounds[-1][-1], CURVE_BYTES[study.kind]
    memory = replications * (COPY_COUNT * curve_bytes + BYTES_PER_RECORD * cell_count)
    memory += 2 * COPY_COUNT * min(study.design.batch_size, replications) * ERROR_BYTES[study.kind]
    memory += CURVES_PER_CELL * cell_count * curve_bytes
    seconds = SECONDS_PER_RECORD + SECONDS_PER_FILE / study.design.batch_size
    return _round_resources(memory, cell_count * replications * seconds)


def _round_resources(memory_bytes: float, seconds: float) -> dict[str, int]:
    return {
        "mem_mb": BASE_MB + math.ceil(memory_bytes / 1e6),
        "runtime": BASE_MINUTES + math.ceil(seconds / 60),
    }
