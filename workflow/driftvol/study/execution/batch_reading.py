"""Reading a cell's batch files, with recomputation of corrupted ones."""

import sys
from collections.abc import Iterator
from pathlib import Path

from driftvol.files import CORRUPTION_ERRORS
from driftvol.study.execution.batch import Batch, parse_range, read_batch, write_batch
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.replication import ReplicationRunner


def iter_batches(
    plan: Plan, method_key: str, paths: list[Path], count: int
) -> Iterator[tuple[slice, Batch]]:
    """Yield the rows and content of each batch, up to replication number `count`.

    A corrupted file is recomputed.
    """
    for path in paths:
        try:
            batch = read_batch(path, method_key)
        except CORRUPTION_ERRORS as error:
            print(f"{path} is corrupted ({error}): recomputing it", file=sys.stderr)
            keys = plan.select_method_keys(path)
            write_batch(ReplicationRunner(plan.build_job(path.parts[-3], keys)), keys, path)
            batch = read_batch(path, method_key)
        first, last = parse_range(path)
        rows = slice(first - 1, min(last, count))
        yield rows, batch._replace(records=batch.records[: count - rows.start])
