"""Batch files: a range of replications of several methods on one experiment.

A file's path ends in `EXPERIMENT_KEY/METHOD_KEYS/FIRST-LAST.npz`, so a plan finds the stored cells
without opening a file. It holds a structured array for each method, one row a replication.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from driftvol.files import write_atomically
from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import limit_blas_threads
from driftvol.study.execution.replication import FAILURE, Record, ReplicationRunner

KEY_SEPARATOR = "_"


class Batch(NamedTuple):
    """One method's `records`, the `axes` of their curves, and the true curve `truth` on `axes`."""

    records: Array
    axes: Array
    truth: Array


def format_range(replications: range) -> str:
    """Format as "FIRST-LAST". Replications are counted from 1."""
    return f"{replications[0]}-{replications[-1]}"


def parse_range(text: str) -> range:
    """Invert `format_range`."""
    first, last = text.split("-")
    return range(int(first), int(last) + 1)


def write_batch(runner: ReplicationRunner, method_keys: Sequence[str], path: Path) -> None:
    """Run the replications that `path` names, and store each method's records under its key."""
    with limit_blas_threads():
        rows = [runner.run_replication(replication) for replication in parse_range(path.stem)]
    arrays: dict[str, Any] = {
        key: _stack_records(records)
        for key, records in zip(method_keys, zip(*rows, strict=True), strict=True)
    }
    arrays |= {"axes": np.array(runner.problem.axes), "truth": runner.problem.true_curve}
    with write_atomically(path) as temporary:
        np.savez(temporary, identity=_format_identity(path), **arrays)


def read_batch(path: Path, method_key: str) -> Batch:
    """Read the results of one method.

    Raises one of `files.CORRUPTION_ERRORS` if the file is corrupted or was moved.
    """
    with (
        path.open("rb") as stream,
        # The header lists the fields, of which a plugin can have any number.
        np.lib.npyio.NpzFile(stream, max_header_size=sys.maxsize) as archive,
    ):
        if (identity := archive["identity"]) != _format_identity(path):
            raise ValueError(f"the file was written as {identity}")
        return Batch(archive[method_key], archive["axes"], archive["truth"])


def _stack_records(records: Sequence[Record]) -> Array:
    """Build a structured array, with NaN or "" where a record lacks a field."""
    examples = {field: value for record in records for field, value in record.items()}
    columns = {}
    for field, example in examples.items():
        default = "" if field == FAILURE else np.full_like(example, np.nan)
        columns[field] = np.array([record.get(field, default) for record in records])
    dtype = [(field, column.dtype, column.shape[1:]) for field, column in columns.items()]
    table = np.empty(len(records), dtype)
    for field, column in columns.items():
        table[field] = column
    return table


def _format_identity(path: Path) -> str:
    return "/".join(path.parts[-3:])
