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

# Keys: "curve", "metric/NAME", "parameter/NAME" and "flag/NAME".
type Record = dict[str, Any]

# After freeing a block this large, glibc reuses freed memory instead of returning it to the
# system, which saves a tenth of the run time. Its limit for that threshold is 32 MiB.
MALLOC_THRESHOLD_BYTES = 30_000_000


class ReplicationError(RuntimeError):
    """A replication failed. The message has the command that replays it."""


class ReplicationRunner:
    """Runs the replications of `job`."""

    def __init__(self, job: Job) -> None:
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
            If a step raises, or an estimate is not finite.
        """
        records, stage = [], "the simulation"
        try:
            dataset, truth = self.simulate(replication)
            for method, estimator in zip(self.job.methods, self._estimators, strict=True):
                stage = method.label
                # For a method that draws from NumPy's global generator.
                np.random.seed(replication)  # noqa: NPY002
                truth_arguments = [truth] if method.name.endswith(PRIVILEGED_SUFFIXES) else []
                outcome = Outcome(estimator, dataset, estimator.fit(dataset, *truth_arguments))
                records.append(self._build_record(outcome, truth))
        except Exception as error:
            raise ReplicationError(self._describe_failure(replication, stage, error)) from error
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
        if not (np.isfinite(record["metric/loss"]) and np.isfinite(record["curve"]).all()):
            raise FloatingPointError("the estimate is not finite")
        record |= {f"parameter/{name}": float(value) for name, value in result.parameters.items()}
        record["flag/converged"] = float(result.converged)
        if (at_boundary := getattr(result, "at_boundary", None)) is not None:
            record["flag/at_boundary"] = float(at_boundary)
        return record

    def _describe_failure(self, replication: int, stage: str, error: Exception) -> str:
        experiment = self.job.experiment
        plugins = tuple(str(Path(plugin).resolve()) for plugin in self.job.plugins)
        job = json.dumps(replace(self.job, plugins=plugins).to_dict())
        command = [sys.executable, "-m", "driftvol.study", "replay", job, str(replication)]
        return (
            f"Replication {replication} of {experiment.model.label} at size {experiment.size} "
            f"failed in {stage}: {error!r}\nReplay it alone with:\n{shlex.join(command)}"
        )
