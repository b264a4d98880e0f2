"""Observed paths of a diffusion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, find_missing_rows

TIME = "time"  # the name of the covariate that needs no column


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Observations in order of path, then of time.

    Attributes
    ----------
    states : ndarray, shape (n, d)
        NaN where missing.
    path : ndarray of int, shape (n,)
        Each row's path index, not decreasing.
    steps : float or ndarray, shape (n - 1,)
        The time from each row to the next: one number if constant, else NaN between paths.
    start_times : ndarray or None
        The time of each path's first row, by path index. None means zero.
    path_labels : sequence of str
        By path index. Empty if the paths have no names.
    covariates : dict of str to ndarray of shape (n,)
        Numbers, or labels.
    time_kind : {"f", "M", "m"}
        Whether the times were numbers, durations, or timestamps. Those count from 1970.
    """

    states: Array
    path: Array
    steps: float | Array
    start_times: Array | None = None
    path_labels: Sequence[str] = ()
    covariates: dict[str, Array] = field(default_factory=dict)
    time_kind: str = "f"

    @classmethod
    def from_array(cls, paths: Array, dt: float) -> Self:
        """Build from an array (N, n + 1) or (N, n + 1, d) of N paths observed every `dt`."""
        path = np.repeat(np.arange(len(paths), dtype=np.int32), paths.shape[1])
        return cls(paths.reshape(len(path), -1), path, dt)

    @property
    def dimension(self) -> int:
        """The number of coordinates d."""
        return self.states.shape[1]

    @cached_property
    def increments(self) -> Increments:
        """The usable steps of a scalar state."""
        if self.dimension != 1:
            raise InputError(f"states must have one coordinate, not {self.dimension}")
        return Increments.from_points(self.states[:, 0], self.path, self.steps)

    def compute_times(self) -> Array:
        """Compute the time (n,) of each row."""
        indices, firsts = np.arange(len(self.path)), np.searchsorted(self.path, self.path)
        if np.ndim(self.steps):
            elapsed = np.append(0, np.nancumsum(self.steps))
            times = elapsed - elapsed[firsts]
        else:
            times = (indices - firsts) * self.steps
        return times if self.start_times is None else times + self.start_times[self.path]

    def count_steps(self) -> int:
        """Count the pairs of successive rows of a path that have no missing value."""
        present = ~find_missing_rows(self.states)
        return int(np.count_nonzero(present[1:] & present[:-1] & (self.path[1:] == self.path[:-1])))

    def to_array(self) -> tuple[Array, float]:
        """Return the states as an array (N, longest, d) padded with NaN, and the constant step."""
        step = float(np.nanmedian(self.steps))
        if not np.allclose(np.nan_to_num(self.steps, nan=step), step, rtol=1e-6, atol=0):
            raise InputError(
                f"this method needs a constant time step, and the steps range from "
                f"{np.nanmin(self.steps):g} to {np.nanmax(self.steps):g}"
            )
        lengths = np.unique(self.path, return_counts=True)[1]
        padded = np.full((len(lengths), lengths.max(), self.dimension), np.nan)
        padded[np.arange(lengths.max()) < lengths[:, None]] = self.states
        return padded, step
