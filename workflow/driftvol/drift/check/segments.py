"""A bounded sample of the data, in segments that can be simulated side by side."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.drift.steps import Steps
from driftvol.numerics.arrays import Array

# Limits on time, chosen during development.
# The first two hold the model check to about a second. A long step needs many sub-steps.
MAX_CHECKED_STEP_COUNT, MAX_CHECKED_LONG_STEP_COUNT = 25_000, 6_000
MAX_SEGMENT_LENGTH, MIN_SEGMENT_COUNT = 1000, 20
LENGTH_QUANTILE = 0.9  # of the lengths of the tracks; longer tracks are cut


@dataclass(frozen=True, eq=False)
class Segments:
    """Runs of consecutive steps, padded to one length m.

    Attributes
    ----------
    positions : ndarray, shape (segments, m + 1, k)
        Padded with each segment's last one.
    dt, times : ndarray, shape (segments, m)
        The duration of each step, and the time at which it starts.
    observed : ndarray of bool, shape (segments, m)
    rows : ndarray of int, shape (segments, m)
        As in `Steps`.
    """

    positions: Array
    dt: Array
    times: Array
    observed: Array
    rows: Array

    @classmethod
    def from_steps(cls, steps: Steps, times: Array, max_count: int) -> Self:
        """Select about `max_count` steps, in a way that the order of paths does not affect.

        `times` are those of the rows of the dataset.
        """
        run_starts = np.flatnonzero(np.append(True, ~steps.follows[1:]))
        run_lengths = np.diff(run_starts, append=len(steps))
        length = min(
            int(np.quantile(run_lengths, LENGTH_QUANTILE, method="higher")), MAX_SEGMENT_LENGTH
        )
        length = min(
            length, max(min(len(steps), max_count) // MIN_SEGMENT_COUNT, MIN_SEGMENT_COUNT)
        )
        piece_counts = -(-run_lengths // length)
        runs = np.repeat(np.arange(len(run_starts)), piece_counts)
        offsets = length * (np.arange(len(runs)) - (np.cumsum(piece_counts) - piece_counts)[runs])
        firsts = run_starts[runs] + offsets
        lengths = np.minimum(run_lengths[runs] - offsets, length)

        order = np.lexsort((lengths, steps.end[firsts + lengths - 1, 0], steps.start[firsts, 0]))
        count = min(len(order), 2 * max_count // length, max_count * len(order) // len(steps))
        selected = order[((np.arange(count) + 0.5) * len(order) / count).astype(np.intp)]
        firsts, lengths = firsts[selected, None], lengths[selected, None]
        indices = firsts + np.minimum(np.arange(length), lengths - 1)
        positions = np.hstack([steps.start[firsts], steps.end[indices]])
        return cls(
            positions,
            steps.dt[indices],
            times[steps.rows[indices]],
            np.arange(length) < lengths,
            steps.rows[indices],
        )
