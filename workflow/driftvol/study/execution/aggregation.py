"""Aggregation of batch files into a summary, with one cell's curves in memory at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.study.execution.batch import Batch
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.replication import FAILURE, ReplicationError, format_replay_command
from driftvol.study.execution.store import BatchStore
from driftvol.study.execution.summary import Cell, Failure, Summary
from driftvol.study.metrics.errors import WEIGHTED_ERROR
from driftvol.study.metrics.monte_carlo import decompose_errors

MAX_STORED_CURVE_COUNT = 100  # per cell, for figures; the maximum of plot.beam
_ERROR_FIELD = f"metric/{WEIGHTED_ERROR}"


def write_summary(plan: Plan) -> None:
    """Aggregate the batches of `plan`, and write `plan.summary_path`."""
    study, cells = plan.study, []
    for experiment_key, count in plan.read_counts().items():
        store, (case, size) = BatchStore(plan, experiment_key), plan.experiments[experiment_key]
        for method_key, segments in store.locate_batches(count).items():
            read_batches = partial(store.iter_batches, method_key, segments)
            arrays, messages = _aggregate_cell(read_batches, count, study.metrics)
            failures = []
            for number, message in messages.items():
                job = plan.build_job(experiment_key, [method_key])
                if study.design.on_error == "stop":  # stored by a run with `on_error: record`
                    raise ReplicationError(job, number, message)
                failures.append(Failure(number, message, format_replay_command(job, number)))
            method = plan.methods[method_key]
            cells.append(Cell(case.model, case.sweep, size, method, arrays, failures))
    design = {key: value for key, value in study.to_dict().items() if key != "batch_size"}
    design |= {"name": study.name, "kind": study.kind, "not_installed": study.not_installed}
    design["settings"] = list(study.settings)
    # Delete older summaries, so that reverting to an earlier config rebuilds the tables.
    for old_summary in plan.summary_path.parent.glob(f"{study.name}.*.npz"):
        old_summary.unlink()
    Summary(design, cells).write(plan.summary_path)


def _aggregate_cell(
    read_batches: Callable[[], Iterator[Batch]], count: int, metrics: list[str]
) -> tuple[dict[str, Array], dict[int, str]]:
    """Return the arrays of the successful replications, and the others' messages by number."""
    arrays: dict[str, Array] = {}
    messages: dict[int, str] = {}
    error_sum, rows = None, slice(0, 0)
    for batch in read_batches():
        if FAILURE in (batch.records.dtype.names or ()):
            numbered = enumerate(batch.records[FAILURE].tolist(), rows.stop + len(messages) + 1)
            messages |= {number: message for number, message in numbered if message}
        columns = _select_successes(batch)
        rows = slice(rows.stop, rows.stop + len(columns.get("curve", ())))
        # Row by row, so that the rounding does not depend on the batch size.
        for error in columns.pop(_ERROR_FIELD, ()):
            error_sum = error.astype(float) if error_sum is None else error_sum + error
        for name, values in columns.items():
            if name not in arrays:
                dtype = np.float32 if name == "curve" else float
                arrays[name] = np.full((count, *values.shape[1:]), np.nan, dtype)
            arrays[name][rows] = values
    arrays = {"metric/loss": np.empty(0)} | {name: arrays[name][: rows.stop] for name in arrays}
    if error_sum is not None and rows.stop > 1:
        mean_error = error_sum.ravel() / rows.stop
        errors = (_select_successes(batch).get(_ERROR_FIELD) for batch in read_batches())
        terms = [
            decompose_errors(values.reshape(len(values), -1), mean_error, rows.stop)
            for values in errors
            if values is not None
        ]
        for metric, values in zip(("squared-bias", "variance"), np.hstack(terms), strict=True):
            if metric in metrics:
                arrays[f"metric/{metric.replace('-', '_')}"] = values
    curves = arrays.pop("curve", np.full((1, *batch.truth.shape), np.nan, np.float32))
    arrays |= {"axes": batch.axes, "truth": batch.truth}
    arrays["curves"] = curves[:MAX_STORED_CURVE_COUNT].copy()
    return arrays | {"median": np.median(curves, axis=0, overwrite_input=True)}, messages


def _select_successes(batch: Batch) -> dict[str, Array]:
    """Select each field's values in the successful replications, or no field if there are none."""
    records, names = batch.records, batch.records.dtype.names or ()
    if FAILURE in names:
        records = records[records[FAILURE] == ""]
    return {name: records[name] for name in names if name != FAILURE and len(records)}
