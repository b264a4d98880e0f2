"""Aggregation of batch files into a summary, with one cell's curves in memory at a time."""

from pathlib import Path

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.study.execution.batch_reading import iter_batches
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.precision import compute_final_counts
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.errors import WEIGHTED_ERROR
from driftvol.study.metrics.monte_carlo import decompose_errors

MAX_STORED_CURVE_COUNT = 100  # per cell, for figures; the maximum of plot.beam
_ERROR_FIELD = f"metric/{WEIGHTED_ERROR}"


def write_summary(plan: Plan) -> None:
    """Aggregate the batches of `plan`, and write `plan.summary_path`."""
    study, cells = plan.study, []
    counts = compute_final_counts(plan)
    for experiment_key, (case, size) in plan.experiments.items():
        for method_key, paths in plan.locate_batches(experiment_key, counts).items():
            arrays = _aggregate_cell(plan, method_key, paths, counts[experiment_key][method_key])
            method = plan.methods[method_key]
            cells.append(Cell(case.model, case.sweep, size, method, arrays))
    design = {key: value for key, value in study.to_dict().items() if key != "batch_size"}
    design |= {"name": study.name, "kind": study.kind, "not_installed": study.not_installed}
    design["settings"] = list(study.settings)
    # Delete older summaries, so that reverting to an earlier config rebuilds the tables.
    for old_summary in plan.summary_path.parent.glob(f"{study.name}.*.npz"):
        old_summary.unlink()
    Summary(design, cells).write(plan.summary_path)


def _aggregate_cell(plan: Plan, method_key: str, paths: list[Path], count: int) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    error_sum = None
    for rows, batch in iter_batches(plan, method_key, paths, count):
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
        terms = np.empty((2, count))
        for rows, batch in iter_batches(plan, method_key, paths, count):
            errors = batch.records[_ERROR_FIELD].reshape(-1, error_sum.size)
            terms[:, rows] = decompose_errors(errors, error_sum.ravel() / count, count)
        for metric, values in zip(("squared-bias", "variance"), terms, strict=True):
            if metric in plan.study.metrics:
                arrays[f"metric/{metric.replace('-', '_')}"] = values
    curves = arrays.pop("curve")
    arrays["curves"] = curves[:MAX_STORED_CURVE_COUNT].copy()
    return arrays | {"median": np.median(curves, axis=0, overwrite_input=True)}
