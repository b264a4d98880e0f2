"""The mapping from a study's cells to their batch files, stored or missing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched, chain
from pathlib import Path

from driftvol.study.design.job import Job, Variant
from driftvol.study.design.study import Case, Study
from driftvol.study.execution.batch import KEY_SEPARATOR, parse_range
from driftvol.study.execution.cache_key import (
    compute_digest,
    compute_experiment_key,
    compute_method_key,
    hash_files,
)

BATCH_DIRECTORY, SUMMARY_DIRECTORY = Path("results/batches"), Path("results/summaries")
MAX_METHODS_PER_JOB = 12  # their keys must fit in a file name of 255 bytes, with other wildcards
_AGGREGATION_FILES = ("aggregation.py", "precision.py", "summary.py", "../metrics/monte_carlo.py")

type Counts = dict[str, dict[str, int]]  # of replications, by experiment key and method key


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

    @property
    def initial_counts(self) -> Counts:
        """The number of replications of each cell, before any that `relative_mcse` adds."""
        count = self.study.design.replications
        return {key: dict.fromkeys(self.methods, count) for key in self.experiments}

    def select_method_keys(self, path: Path) -> list[str]:
        """Select this study's methods among those of the batch file `path`."""
        if path.parts[-3] not in self.experiments:
            return []
        return [key for key in path.parent.name.split(KEY_SEPARATOR) if key in self.methods]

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

    def list_batches(self, counts: Counts | None = None) -> list[Path]:
        """List the files that hold `counts` replications, by default `initial_counts`."""
        counts = counts or self.initial_counts
        cells = (self.locate_batches(key, counts).values() for key in self.experiments)
        return list(dict.fromkeys(path for paths in chain(*cells) for path in paths))

    def locate_batches(self, experiment_key: str, counts: Counts) -> dict[str, list[Path]]:
        """Locate the files that cover the replications of each method, in order, by method key.

        Stored files are used whatever batch size and other methods they were computed with.
        Methods that lack the same range share one new file and its simulations. Each plugin and
        peer has files of its own, since its cost is unknown.
        """
        case, size = self.experiments[experiment_key]
        directory = BATCH_DIRECTORY / case.model.name / str(size) / experiment_key
        stored, estimators = self._list_stored_batches(directory), self.study.registry.estimators
        paths_by_method: dict[str, list[Path]] = {key: [] for key in self.methods}
        missing = defaultdict(list)
        for key, method in sorted(self.methods.items()):
            entry = estimators[self.study.kind][method.name]
            for first, last in self._split_range(stored[key], counts[experiment_key][key]):
                if first in stored[key]:
                    paths_by_method[key].append(stored[key][first])
                else:
                    missing[entry.plugin, entry.requires, f"{first}-{last}.npz"].append(key)
        for (*_, name), keys in missing.items():
            for group in batched(keys, MAX_METHODS_PER_JOB, strict=False):
                for key in group:
                    paths_by_method[key].append(directory / KEY_SEPARATOR.join(group) / name)
        return {key: sorted(paths, key=parse_range) for key, paths in paths_by_method.items()}

    def _list_stored_batches(self, directory: Path) -> dict[str, dict[int, Path]]:
        """Index the stored files by method key and first replication."""

        def rank_file(path: Path) -> tuple[object, ...]:
            # Later files take precedence: the longest range, then the most methods of this study.
            return parse_range(path), len(self.select_method_keys(path)), -len(str(path)), path

        stored: dict[str, dict[int, Path]] = defaultdict(dict)
        for path in sorted(directory.glob("*/[0-9]*-*[0-9].npz"), key=rank_file):
            for key in self.select_method_keys(path):
                stored[key][parse_range(path)[0]] = path
        return stored

    def _split_range(self, stored: dict[int, Path], count: int) -> Iterator[tuple[int, int]]:
        first = 1
        while first <= count:
            last = min(first + self.study.design.batch_size - 1, count)
            if first in stored:
                last = parse_range(stored[first])[1]
            yield first, last
            first = last + 1
