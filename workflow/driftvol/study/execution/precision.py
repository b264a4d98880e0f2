"""Sequential replication, until each MISE has the standard error `relative_mcse`.

Each round doubles the replications of the experiments in which some method is short of it. The
methods of an experiment so keep the same samples, for any batch size or number of cores.
"""

import json

import numpy as np

from driftvol.files import write_text
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.store import BatchStore
from driftvol.study.metrics.monte_carlo import estimate_mean


def write_round(plan: Plan, round_number: int) -> None:
    """Write the keys of the experiments that continue after round `round_number`."""
    count = plan.study.rounds[round_number - 1][-1]
    keys = [key for key in plan.read_round(round_number) if not _is_precise(plan, key, count)]
    write_text(plan.get_round_path(round_number), json.dumps(keys))


def _is_precise(plan: Plan, experiment_key: str, count: int) -> bool:
    store, target = BatchStore(plan, experiment_key), plan.study.design.relative_mcse
    assert target is not None
    for key, segments in store.locate_batches(count).items():
        losses = [
            batch.records["metric/loss"].copy() for batch in store.iter_batches(key, segments)
        ]
        mise, error = estimate_mean(np.concatenate(losses))
        if error > target * mise:
            return False
    return True
