"""The record of the preprocessing of a user's data."""

from dataclasses import dataclass, field
from typing import Any, SupportsInt

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable


@dataclass
class PreprocessingLog(Storable):
    """Counts of excluded items by reason, and notes for the summary.

    Attributes
    ----------
    left_out : dict of str to int
        Rows, steps and returns that were not used.
    notes : list of str
    reading : dict
        How a table was read: its columns, times and rows. Empty for arrays.
    rows_read : int
    rows_left_out : dict of str to int
        The part of `left_out` that counts rows.
    """

    left_out: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    reading: dict[str, Any] = field(default_factory=dict)
    rows_read: int = 0
    rows_left_out: dict[str, int] = field(default_factory=dict)

    def count_excluded(self, reason: str, count: SupportsInt) -> None:
        """Add `count` items that were left out for `reason`."""
        self.left_out[reason] = self.left_out.get(reason, 0) + int(count)

    def exclude_rows(self, reason: str, count: SupportsInt) -> None:
        """Add `count` of the rows that were read to those left out for `reason`."""
        if count:
            self.count_excluded(reason, count)
            self.rows_left_out[reason] = self.rows_left_out.get(reason, 0) + int(count)

    def exclude_lines(self, reason: str, count: SupportsInt) -> None:
        """Count lines of a file that are not data, as read and as left out for `reason`."""
        self.rows_read += int(count)
        self.exclude_rows(reason, count)

    def select_rows(self, mask: Array, reason: str) -> Array | slice:
        """Count the False entries of `mask`. Return an index of the rest, a slice if it is all."""
        self.exclude_rows(reason, mask.size - np.count_nonzero(mask))
        return slice(None) if mask.all() else mask

    def count_unused_steps(self, trajectories: Trajectories) -> None:
        """Count the observations and steps that `trajectories.increments` leaves out."""
        is_present, path = ~np.isnan(trajectories.states[:, 0]), trajectories.path
        self.exclude_rows("missing values", len(path) - np.count_nonzero(is_present))
        if trajectories.dimension == 1:
            is_step = is_present[1:] & is_present[:-1] & (path[1:] == path[:-1])
            unused_count = np.count_nonzero(is_step) - len(trajectories.increments)
            self.count_excluded("steps across a long pause", unused_count)

    def describe_reading(
        self,
        columns: dict[str, list[str]],
        rows_used: SupportsInt,
        times: tuple[Any, Any] = (None, None),
        step: float | None = None,
        unit: str | None = None,
    ) -> None:
        """Set `reading`, and insert its description as the first note.

        Parameters
        ----------
        columns : dict
            The names of the columns that were used, by role, such as "time".
        rows_used : int
        times : pair of str or float, optional
            The first and the last time.
        step : float, optional
            The median time between observations, in `unit`.
        unit : str, optional
        """
        first, last = times
        columns = {role: names for role, names in columns.items() if names}
        self.reading = {"columns": columns, "first_time": first, "last_time": last}
        self.reading |= {"step": step, "step_unit": unit, "rows_used": int(rows_used)}
        roles = [
            f"{role} from "
            + (", ".join(map(repr, names)) if len(names) < 5 else f"{len(names):,} columns")
            for role, names in columns.items()
        ]
        note = f"Read {'; '.join(roles)}."
        if first is not None:
            note += f" Times run from {first} to {last}."
        if step is not None:
            note += f" The usual step is {step:.4g} ({unit})."
        self.notes.insert(0, note)

    def to_dict(self) -> dict[str, Any]:
        """Return the keys `left_out`, `notes` and, for a table, `reading` of a summary."""
        left_out = {reason: count for reason, count in self.left_out.items() if count > 0}
        rows = {"rows_read": self.rows_read, "rows_left_out": dict(self.rows_left_out)}
        reading = {"reading": self.reading | rows} if self.reading else {}
        return {"left_out": left_out, "notes": list(self.notes)} | reading
