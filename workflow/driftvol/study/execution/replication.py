"""One replication: simulate a sample, fit each method to it, and compute the metrics."""

import json
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from driftvol.plugins.loading import Registry
from driftvol.plugins.methods import PRIVILEGED_SUFFIXES
from driftvol.registry import SETTINGS
from driftvol.study.design.job import Job
from driftvol.study.design.parameters import build_estimator, build_problem
from driftvol.study.metrics.errors import WEIGHTED_ERROR
from driftvol.study.problems.base import Outcome, Truth
from driftvol.study.problems.seeds import create_rng

# Keys: "curve", "metric/NAME", "parameter/NAME" and "flag/NAME"; or FAILURE, with a NaN loss.
type Record = dict[str, Any]
FAILURE = "failure"
MAX_MESSAGE_LENGTH = 1000  # characters: every row of a batch file has room for its longest message

# After freeing a block this large, glibc reuses freed memory instead of returning it to the
# system, which saves a tenth of the run time. Its limit for that threshold is 32 MiB.
MALLOC_THRESHOLD_BYTES = 30_000_000


class ReplicationError(RuntimeError):
    """A replication failed. The message has the command that replays it."""

    def __init__(self, job: Job, replication: int, message: str) -> None:
        model, size = job.experiment.model.label, job.experiment.size
        super().__init__(
            f"Replication {replication} of {model} at size {size} failed in {message}\n"
            f"Replay it alone with:\n{format_replay_command(job, replication)}\n"
            "To count failed replications and continue, set on_error: record."
        )


class ReplicationRunner:
    """Runs the replications of `job`. If `records_failures`, a failure gives a record."""

    def __init__(self, job: Job, records_failures: bool = False) -> None:
        self._records_failures = records_failures
        np.empty(MALLOC_THRESHOLD_BYTES, np.uint8)
        experiment = job.experiment
        self.job, self.registry = job, Registry(job.plugins)
        self.problem = build_problem(experiment, self.registry)
        entries = self.registry.estimators[experiment.kind]
        self._estimators = [
            build_estimator(entries[method.name], method, self.problem, experiment.size)
            for method in job.methods
        ]
        metrics = self.registry.metrics[experiment.kind]
        self._metrics = {name: metrics[name].load() for name in job.metrics}

    def simulate(self, replication: int) -> tuple[Any, Truth]:
        """Simulate the dataset of a replication, and return it with its truth."""
        experiment = self.job.experiment
        rng = create_rng(experiment.seed, experiment.model.name, experiment.size, replication)
        dataset, truth = self.problem.simulate(rng, experiment.size)
        for name, entry in SETTINGS[experiment.kind].items():
            if (value := experiment.settings.get(name)) is not None:
                dataset = entry.load()(dataset, value, truth, rng)
        return dataset, truth

    def run_replication(self, replication: int) -> list[Record]:
        """Return one record for each method of the job.

        Raises
        ------
        ReplicationError
            If a step raises or an estimate is not finite, unless failures are recorded.
        """
        methods = self.job.methods
        try:
            dataset, truth = self.simulate(replication)
        except Exception as error:
            return [self._handle_failure(replication, "the simulation", error)] * len(methods)
        records = []
        for method, estimator in zip(methods, self._estimators, strict=True):
            # For a method that draws from NumPy's global generator.
            np.random.seed(replication)  # noqa: NPY002
            truth_arguments = [truth] if method.name.endswith(PRIVILEGED_SUFFIXES) else []
            try:
                outcome = Outcome(estimator, dataset, estimator.fit(dataset, *truth_arguments))
                records.append(self._build_record(outcome, truth))
            except Exception as error:
                records.append(self._handle_failure(replication, method.label, error))
        return records

    def _build_record(self, outcome: Outcome, truth: Truth) -> Record:
        result = outcome.result
        record: Record = {"curve": self.problem.tabulate(outcome.curve).astype(np.float32)}
        for name, metric in self._metrics.items():
            columns = metric(outcome, truth)
            if not isinstance(columns, Mapping):
                columns = {name.replace("-", "_"): columns}
            for column, value in columns.items():
                key = f"metric/{column}"
                if column == WEIGHTED_ERROR:
                    record[key] = value
                elif key in record:
                    raise ValueError(f"the metric {name} repeats the column {column!r}")
                else:
                    record[key] = float(value)
        is_valid = np.isfinite(record["metric/loss"]) or self.problem.has_infinite_loss(
            outcome.curve
        )
        if not (is_valid and np.isfinite(record["curve"]).all()):
            raise FloatingPointError("the estimate is not finite")
        record |= {f"parameter/{name}": float(value) for name, value in result.parameters.items()}
        record["flag/converged"] = float(result.converged)
        if (at_boundary := getattr(result, "at_boundary", None)) is not None:
            record["flag/at_boundary"] = float(at_boundary)
        return record

    def _handle_failure(self, replication: int, stage: str, error: Exception) -> Record:
        message = f"{stage}: {error!r}"
        # A MemoryError depends on the job's resources, which a retry increases.
        if not self._records_failures or isinstance(error, MemoryError):
            raise ReplicationError(self.job, replication, message) from error
        return {FAILURE: message[:MAX_MESSAGE_LENGTH], "metric/loss": np.nan}


def format_replay_command(job: Job, replication: int) -> str:
    """Format the shell command that runs one `replication` of `job`, from any directory."""
    plugins = tuple(str(Path(plugin).resolve()) for plugin in job.plugins)
    settings = json.dumps(replace(job, plugins=plugins).to_dict())
    return shlex.join(
        [sys.executable, "-m", "driftvol.study", "replay", settings, str(replication)]
    )
