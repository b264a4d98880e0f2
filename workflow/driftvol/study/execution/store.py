"""The batch files of a plan's cells: finding the stored ones and computing the others."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, groupby
from pathlib import Path

from driftvol.files import CORRUPTION_ERRORS
from driftvol.study.execution.batch import (
    KEY_SEPARATOR,
    Batch,
    format_range,
    parse_range,
    read_batch,
    write_batch,
)
from driftvol.study.execution.plan import BATCH_DIRECTORY, Plan
from driftvol.study.execution.replication import ReplicationRunner

MAX_METHODS_PER_FILE = 12  # their keys must fit in a directory name of 255 bytes
# Set by the workflow under --forceall, which Snakemake does not pass on to cluster jobs.
FORCE_VARIABLE = "DRIFTVOL_RECOMPUTE"

type Segment = tuple[range, Path | None]  # consecutive replications, and their file if stored


class BatchStore:
    """The batch files of the experiment of `plan` that has the key `experiment_key`."""

    def __init__(self, plan: Plan, experiment_key: str) -> None:
        case, size = plan.experiments[experiment_key]
        self._plan, self._experiment_key = plan, experiment_key
        self._directory = BATCH_DIRECTORY / case.model.name / str(size) / experiment_key

    def compute_missing(self, replications: range, is_forced: bool = False) -> int:
        """Compute the `replications` that are not stored, or all if `is_forced`. Count the fits.

        Methods that lack the same range share one file and its samples.
        """
        missing = defaultdict(list)
        for key, segments in self._locate_segments(replications).items():
            for segment, path in [(replications, None)] if is_forced else segments:
                if path is None:
                    missing[segment].append(key)
        for segment, keys in missing.items():
            for group in batched(sorted(keys), MAX_METHODS_PER_FILE, strict=False):
                self._compute_file(group, segment)
        return sum(len(segment) * len(keys) for segment, keys in missing.items())

    def locate_batches(self, count: int) -> dict[str, list[Segment]]:
        """Locate the first `count` replications by method key. Deleted ones are computed again."""
        replications = range(1, count + 1)
        segments = self._locate_segments(replications)
        if all(path for values in segments.values() for _, path in values):
            return segments
        print(f"{self._directory} lacks batch files: recomputing them", file=sys.stderr)
        for batch in self._plan.split_range(replications):
            self.compute_missing(batch)
        return self._locate_segments(replications)

    def iter_batches(self, method_key: str, segments: list[Segment]) -> Iterator[Batch]:
        """Yield the records of each of `segments`. A corrupted file is recomputed."""
        for segment, path in segments:
            assert path is not None
            stored = parse_range(path.stem)
            try:
                batch = read_batch(path, method_key)
            except CORRUPTION_ERRORS as error:
                print(f"{path} is corrupted ({error}): recomputing it", file=sys.stderr)
                self._compute_file(self._select_method_keys(path), stored, path)
                batch = read_batch(path, method_key)
            offset = segment.start - stored.start
            yield batch._replace(records=batch.records[offset : offset + len(segment)])

    def _compute_file(self, keys: Sequence[str], segment: range, path: Path | None = None) -> None:
        path = path or self._directory / KEY_SEPARATOR.join(keys) / f"{format_range(segment)}.npz"
        job = self._plan.build_job(self._experiment_key, keys)
        runner = ReplicationRunner(job, self._plan.study.design.on_error == "record")
        write_batch(runner, keys, path)

    def _select_method_keys(self, path: Path) -> list[str]:
        return [key for key in path.parent.name.split(KEY_SEPARATOR) if key in self._plan.methods]

    def _locate_segments(self, replications: range) -> dict[str, list[Segment]]:
        """Partition `replications` by the newest file that holds them, for each method key."""
        start, stop = replications.start, replications.stop
        overlaps = {}
        for path in self._directory.glob("*/[0-9]*-*[0-9].npz"):
            stored = parse_range(path.stem)
            if overlap := range(max(start, stored.start), min(stop, stored.stop)):
                overlaps[path] = overlap
        files: dict[str, dict[int, Path]] = {key: {} for key in self._plan.methods}
        for path in sorted(overlaps, key=lambda path: path.stat().st_mtime_ns):
            for key in self._select_method_keys(path):
                files[key] |= dict.fromkeys(overlaps[path], path)
        segments: dict[str, list[Segment]] = {key: [] for key in files}
        for key, paths in files.items():
            for file, group in groupby(replications, paths.get):
                numbers = list(group)
                segments[key].append((range(numbers[0], numbers[-1] + 1), file))
        return segments
