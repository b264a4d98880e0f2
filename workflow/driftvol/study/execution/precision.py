"""Sequential replication, until a cell's MISE has the standard error `relative_mcse`.

The number of replications doubles in each round. It depends only on the cell's own losses, so it
is the same for any batch size, number of cores or set of other cells.
"""

import json
from pathlib import Path

import numpy as np

from driftvol.files import write_text
from driftvol.study.execution.batch_reading import iter_batches
from driftvol.study.execution.plan import Counts, Plan
from driftvol.study.metrics.monte_carlo import estimate_mean


def get_round_path(plan: Plan, round_number: int) -> Path:
    """Get the file of the replication counts after round `round_number`, counted from 1."""
    return plan.summary_path.with_suffix(f".round{round_number}.json")


def read_counts(plan: Plan, round_number: int) -> Counts:
    """Read the counts of round `round_number`. The previous round must be complete."""
    if round_number == 1:
        return plan.initial_counts
    return json.loads(get_round_path(plan, round_number - 1).read_text())


def compute_next_counts(plan: Plan, counts: Counts) -> Counts:
    """Double the count of each cell whose error exceeds `relative_mcse`, up to the maximum."""
    design = plan.study.design
    next_counts = {key: dict(method_counts) for key, method_counts in counts.items()}
    for experiment_key, method_counts in next_counts.items():
        for key, paths in plan.locate_batches(experiment_key, counts).items():
            if design.relative_mcse and method_counts[key] < design.max_replications:
                batches = iter_batches(plan, key, paths, method_counts[key])
                losses = [batch.records["metric/loss"].copy() for _, batch in batches]
                mise, error = estimate_mean(np.concatenate(losses))
                if error > design.relative_mcse * mise:
                    method_counts[key] = min(2 * method_counts[key], design.max_replications)
    return next_counts


def compute_final_counts(plan: Plan) -> Counts:
    """Replay all the rounds on the stored batches."""
    counts = plan.initial_counts
    while plan.study.design.relative_mcse:
        if counts == (counts := compute_next_counts(plan, counts)):
            break
    return counts


def write_round(plan: Plan, round_number: int) -> None:
    """Write the counts after round `round_number`, whose batches must be stored."""
    counts = compute_next_counts(plan, read_counts(plan, round_number))
    write_text(get_round_path(plan, round_number), json.dumps(counts))
