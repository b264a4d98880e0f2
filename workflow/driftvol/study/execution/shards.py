"""Shards: groups of missing batch files that one process computes.

One Snakemake job computes one shard, so that small cells share the start-up of a process.
"""

import heapq
import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from driftvol.study.design.job import Job
from driftvol.study.execution.batch import parse_range
from driftvol.study.execution.cache_key import compute_digest
from driftvol.study.execution.plan import Counts, Plan
from driftvol.study.execution.resources import (
    SHARD_SECONDS,
    Cost,
    estimate_batch_cost,
    round_resources,
)

MAX_SLOT_COUNT = 128  # a convention, which bounds --jobs unlimited


@dataclass(frozen=True)
class Shard:
    """The job of each batch file, and their total `cost`."""

    jobs: dict[Path, Job]
    cost: Cost

    @property
    def name(self) -> str:
        """A digest of the files, then the `mem_mb` and `runtime` to request."""
        resources = round_resources(self.cost)
        digest = compute_digest(*map(str, self.jobs))
        return f"{digest}-{resources['mem_mb']}MB-{resources['runtime']}min"

    def to_json(self) -> str:
        """Serialise `jobs`, for `python -m driftvol.study batch`."""
        return json.dumps({str(path): job.to_dict() for path, job in self.jobs.items()})


def plan_shards(
    plan: Plan, counts: Counts, slot_count: int, is_forced: bool = False
) -> list[Shard]:
    """Pack the batch files that `counts` needs and that are not stored.

    A file of `batch_size` replications has its own shard. Other files share one only if they load
    the same plugins and peers.

    Parameters
    ----------
    plan : Plan
    counts : Counts
    slot_count : int
        The number of jobs that can run at once.
    is_forced : bool
        Whether to recompute the stored files.

    Returns
    -------
    list of Shard
    """
    study, shards = plan.study, []
    estimators = study.registry.estimators[study.kind]
    groups: dict[object, list[Shard]] = defaultdict(list)
    for path in plan.list_batches(counts):
        if path.exists() and not is_forced:
            continue
        job = plan.build_job(path.parts[-3], plan.select_method_keys(path))
        first, last = parse_range(path)
        shard = Shard({path: job}, estimate_batch_cost(job, last - first + 1, study.registry))
        if last - first + 1 == study.design.batch_size:
            shards.append(shard)
        else:
            groups[job.plugins, estimators[job.methods[0].name].requires].append(shard)
    for group in groups.values():
        shards += _merge_shards(group, min(slot_count, MAX_SLOT_COUNT))
    return shards


def _merge_shards(shards: list[Shard], slot_count: int) -> list[Shard]:
    """Merge into a multiple of `slot_count` shards, by longest-processing-time bin packing."""
    seconds = sum(shard.cost.seconds for shard in shards)
    count = min(slot_count * math.ceil(seconds / (slot_count * SHARD_SECONDS)), len(shards))
    bins: list[tuple[float, int, list[Shard]]] = [(0.0, index, []) for index in range(count)]
    for shard in sorted(shards, key=lambda shard: -shard.cost.seconds):
        total, index, merged_shards = bins[0]
        merged_shards.append(shard)
        heapq.heapreplace(bins, (total + shard.cost.seconds, index, merged_shards))
    return [
        Shard(
            {path: job for member in merged_shards for path, job in member.jobs.items()},
            Cost(max(member.cost.memory_bytes for member in merged_shards), total),
        )
        for total, _, merged_shards in bins
    ]
