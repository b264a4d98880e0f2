"""A bounded sample of the data, in segments that can be simulated side by side."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.numerics.arrays import Array

# Limits on time, chosen during development.
# The first two hold the model check to about a second. A long step needs many sub-steps.
MAX_CHECKED_STEP_COUNT, MAX_CHECKED_LONG_STEP_COUNT = 25_000, 6_000
MAX_SEGMENT_LENGTH, MIN_SEGMENT_COUNT = 1000, 20
LENGTH_QUANTILE = 0.9  # of the lengths of the tracks; longer tracks are cut


@dataclass(frozen=True, eq=False)
class Segments:
    """Runs of consecutive steps, padded to one length n.

    Attributes
    ----------
    states : ndarray, shape (segments, n + 1)
        Padded with each segment's last state.
    dt, times : ndarray, shape (segments, n)
        The duration of each step, and the time from the start of its path.
    observed : ndarray of bool, shape (segments, n)
    """

    states: Array
    dt: Array
    times: Array
    observed: Array

    @classmethod
    def from_increments(cls, data: Increments, max_count: int) -> Self:
        """Select about `max_count` steps, in a way that the order of paths does not affect."""
        run_starts = np.flatnonzero(np.append(True, ~data.follows[1:]))
        run_lengths = np.diff(run_starts, append=len(data))
        length = min(int(np.quantile(run_lengths, LENGTH_QUANTILE)), MAX_SEGMENT_LENGTH)
        length = min(length, max(min(len(data), max_count) // MIN_SEGMENT_COUNT, MIN_SEGMENT_COUNT))
        piece_counts = -(-run_lengths // length)
        runs = np.repeat(np.arange(len(run_starts)), piece_counts)
        offsets = length * (np.arange(len(runs)) - (np.cumsum(piece_counts) - piece_counts)[runs])
        firsts, lengths = (
            run_starts[runs] + offsets,
            np.minimum(run_lengths[runs] - offsets, length),
        )

        order = np.lexsort((lengths, data.end[firsts + lengths - 1], data.start[firsts]))
        count = min(len(order), 2 * max_count // length, max_count * len(order) // len(data))
        selected = order[((np.arange(count) + 0.5) * len(order) / count).astype(np.intp)]
        firsts, lengths = firsts[selected, None], lengths[selected, None]
        indices = firsts + np.minimum(np.arange(length), lengths - 1)
        observed = np.arange(length) < lengths
        # Summing the changes keeps a wrapped angle continuous.
        changes = (data.end[indices] - data.start[indices]) * observed
        states = np.cumsum(np.hstack([data.start[firsts], changes]), axis=1)
        path_starts = data.path_bounds[np.searchsorted(data.path_bounds, firsts, side="right") - 1]
        if data.constant_step:
            times = (indices - path_starts) * data.constant_step
        else:
            elapsed = np.cumsum(data.dt) - data.dt
            times = elapsed[indices] - elapsed[path_starts]
        return cls(states, data.dt[indices], times, observed)
