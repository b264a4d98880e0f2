"""The names of a study's cells, jobs and files. They follow from the config and the code."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from driftvol.study.design.job import Job, Variant
from driftvol.study.design.study import Case, Study
from driftvol.study.execution.cache_key import (
    compute_digest,
    compute_experiment_key,
    compute_method_key,
    hash_files,
)

BATCH_DIRECTORY, SUMMARY_DIRECTORY = Path("results/batches"), Path("results/summaries")
# Unless `batch_size` is larger. It spreads a long sweep of one model and size over several jobs.
MAX_SAMPLES_PER_JOB = 5000
_AGGREGATION_FILES = (
    *("aggregation.py", "precision.py", "store.py", "summary.py"),
    "../metrics/monte_carlo.py",
)


class Plan:
    """The work of one study. A cell is identified by its experiment key and its method key."""

    def __init__(self, study: Study) -> None:
        self.study = study

    @cached_property
    def experiments(self) -> dict[str, tuple[Case, int]]:
        """Each case and size, by experiment key."""
        study = self.study
        return {
            compute_experiment_key(study.build_experiment(case, size), study.registry): (case, size)
            for case in study.cases
            for size in study.sizes
        }

    @cached_property
    def methods(self) -> dict[str, Variant]:
        """Each method, by method key."""
        study = self.study
        return {
            compute_method_key(study.kind, method, study.metrics, study.registry): method
            for method in study.methods
        }

    @cached_property
    def summary_path(self) -> Path:
        """The summary's path, with a digest of the design, cache keys and aggregation code."""
        code = hash_files(Path(__file__).parent / name for name in _AGGREGATION_FILES)
        design = self.study.to_dict() | {"batch_size": None}
        keys = [*self.experiments, *self.methods, *self.study.not_installed]
        return SUMMARY_DIRECTORY / f"{self.study.name}.{compute_digest(design, code, keys)}.npz"

    @cached_property
    def range_length(self) -> int:
        """The most replications of one job."""
        batch_size = self.study.design.batch_size
        case_count = max(Counter(case.model.name for case in self.study.cases).values(), default=1)
        return max(1, min(batch_size, max(batch_size, MAX_SAMPLES_PER_JOB) // case_count))

    def split_range(self, replications: range) -> list[range]:
        """Split `replications` into the ranges of single jobs."""
        length = self.range_length
        return [
            replications[index : index + length] for index in range(0, len(replications), length)
        ]

    def get_round_path(self, round_number: int) -> Path:
        """Get the file that lists the experiments that continue after round `round_number`."""
        return self.summary_path.with_suffix(f".round{round_number}.json")

    def read_round(self, round_number: int) -> list[str]:
        """Read the experiment keys of a round, counted from 1. Earlier ones must be complete."""
        if round_number == 1:
            return list(self.experiments)
        return json.loads(self.get_round_path(round_number - 1).read_text())

    def read_counts(self) -> dict[str, int]:
        """Read the final number of replications of each experiment, by experiment key."""
        counts: dict[str, int] = {}
        for number, replications in enumerate(self.study.rounds, 1):
            if not (keys := self.read_round(number)):
                break
            counts |= dict.fromkeys(keys, replications[-1])
        return counts

    def group_experiments(self, round_number: int) -> dict[tuple[str, int], list[str]]:
        """Group the experiment keys of a round by model name and size. A job computes one group."""
        groups = defaultdict(list)
        for key in self.read_round(round_number):
            case, size = self.experiments[key]
            groups[case.model.name, size].append(key)
        return groups

    def compute_job_digest(self, experiment_keys: Sequence[str]) -> str:
        """Hash the keys of the cells that a job computes."""
        return compute_digest(sorted(experiment_keys), sorted(self.methods))

    def build_job(self, experiment_key: str, method_keys: Sequence[str]) -> Job:
        """Build the job that computes the given cells."""
        study, kind, registry = self.study, self.study.kind, self.study.registry
        experiment = study.build_experiment(*self.experiments[experiment_key])
        methods = tuple(self.methods[key] for key in method_keys)
        entries = [
            registry.models[kind][experiment.model.name],
            *(registry.estimators[kind][method.name] for method in methods),
            *(registry.metrics[kind][name] for name in study.metrics),
            *experiment.list_noise_entries(registry),
        ]
        plugins = dict.fromkeys(entry.plugin for entry in entries if entry.plugin)
        return Job(experiment, methods, tuple(study.metrics), tuple(plugins))
