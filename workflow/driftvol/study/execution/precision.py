"""Replicating until a cell's MISE has the relative standard error that the config asks for.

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


def get_round_path(plan: Plan, number: int) -> Path:
    """Get the file that holds the counts that follow round `number`, counted from 1."""
    return plan.summary_path.with_suffix(f".round{number}.json")


def read_counts(plan: Plan, number: int) -> Counts:
    """Read the counts of round `number`. The round before it must be complete."""
    if number == 1:
        return plan.initial_counts
    return json.loads(get_round_path(plan, number - 1).read_text())


def compute_next_counts(plan: Plan, counts: Counts) -> Counts:
    """Double each of `counts` whose cell is short of `relative_mcse`, up to the maximum."""
    design = plan.study.design
    next_counts = {key: dict(values) for key, values in counts.items()}
    for experiment_key, values in next_counts.items():
        for key, paths in plan.locate_batches(experiment_key, counts).items():
            if design.relative_mcse and values[key] < design.max_replications:
                batches = iter_batches(plan, key, paths, values[key])
                losses = np.concatenate([each.records["metric/loss"].copy() for _, each in batches])
                mise, error = estimate_mean(losses)
                if error > design.relative_mcse * mise:
                    values[key] = min(2 * values[key], design.max_replications)
    return next_counts


def compute_final_counts(plan: Plan) -> Counts:
    """Replay all the rounds on the stored batches."""
    counts = plan.initial_counts
    while plan.study.design.relative_mcse:
        if counts == (counts := compute_next_counts(plan, counts)):
            break
    return counts


def write_round(plan: Plan, number: int) -> None:
    """Write the counts that follow round `number`, whose batches are stored."""
    counts = compute_next_counts(plan, read_counts(plan, number))
    write_text(get_round_path(plan, number), json.dumps(counts))
