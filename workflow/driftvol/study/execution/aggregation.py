"""Aggregation of batch files into a summary, with one cell's curves in memory at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.study.execution.batch import Batch
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.store import BatchStore
from driftvol.study.execution.summary import Cell, Summary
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
            arrays = _aggregate_cell(read_batches, count, study.metrics)
            method = plan.methods[method_key]
            cells.append(Cell(case.model, case.sweep, size, method, arrays))
    design = {key: value for key, value in study.to_dict().items() if key != "batch_size"}
    design |= {"name": study.name, "kind": study.kind, "not_installed": study.not_installed}
    design["settings"] = list(study.settings)
    # Delete older summaries, so that reverting to an earlier config rebuilds the tables.
    for old_summary in plan.summary_path.parent.glob(f"{study.name}.*.npz"):
        old_summary.unlink()
    Summary(design, cells).write(plan.summary_path)


def _aggregate_cell(
    read_batches: Callable[[], Iterator[Batch]], count: int, metrics: list[str]
) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    error_sum, rows = None, slice(0, 0)
    for batch in read_batches():
        rows = slice(rows.stop, rows.stop + len(batch.records))
        arrays |= {"axes": batch.axes, "truth": batch.truth}
        for name in batch.records.dtype.names or ():
            values = batch.records[name]
            if name == _ERROR_FIELD:
                # Row by row, so that the rounding does not depend on the batch size.
                for error in values:
                    error_sum = error.astype(float) if error_sum is None else error_sum + error
                continue
            if name not in arrays:
                dtype = np.float32 if name == "curve" else float
                arrays[name] = np.full((count, *values.shape[1:]), np.nan, dtype)
            arrays[name][rows] = values
    if error_sum is not None:
        mean_error = error_sum.ravel() / count
        errors = (
            batch.records[_ERROR_FIELD].reshape(-1, error_sum.size) for batch in read_batches()
        )
        terms = np.hstack([decompose_errors(values, mean_error, count) for values in errors])
        for metric, values in zip(("squared-bias", "variance"), terms, strict=True):
            if metric in metrics:
                arrays[f"metric/{metric.replace('-', '_')}"] = values
    curves = arrays.pop("curve")
    arrays["curves"] = curves[:MAX_STORED_CURVE_COUNT].copy()
    return arrays | {"median": np.median(curves, axis=0, overwrite_input=True)}
