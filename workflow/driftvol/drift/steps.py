"""Steps of a state of any dimension."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS, Increments
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.screening import detect_constant_paths, detect_jumps, detect_outliers
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, find_missing_rows

MAX_DIMENSION = 3  # the documented limit: a tensor basis grows exponentially with the dimension
MIN_CORRELATION_EIGENVALUE = 1e-10  # a numerical guard, for coordinates that are collinear


@dataclass(frozen=True, eq=False)
class Steps:
    """Steps in order of path and then of time. A *track* is a run of steps that follow each other.

    Attributes
    ----------
    start, end : ndarray, shape (m, d)
        Angles are continuous along each track.
    dt, path, follows : ndarray, shape (m,)
        As in `Increments`.
    rows : ndarray of int, shape (m,)
        As in `Increments`; None for steps that are derived from several.
    design : ndarray of shape (m, r), or None
        The functions of the covariates, during each step.
    """

    start: Array
    end: Array
    dt: Array
    path: Array
    follows: Array
    rows: Any = None
    design: Array | None = None

    @classmethod
    def from_increments(cls, data: Increments, is_angle: bool = False) -> Self:
        """Convert scalar steps, and undo the wrapping of an angle."""
        start, end = data.start, data.end
        if is_angle:
            turns = np.cumsum(data.follows * (np.roll(end, 1) - start))
            start, end = start + turns, end + turns
        steps = cls(start[:, None], end[:, None], data.dt, data.path, data.follows, data.rows)
        if not is_angle:
            vars(steps)["coordinates"] = [data]  # with the statistics that it has cached
        return steps

    @classmethod
    def from_trajectories(cls, dataset: Trajectories, periods: Array) -> Self:
        """Build the usable steps of `dataset`, whose coordinates have `periods` (d,) or zeros.

        Raises
        ------
        InputError
            If there are too few steps or too many coordinates, or a coordinate is redundant.
        """
        if dataset.dimension > MAX_DIMENSION:
            raise InputError(
                f"the states have {dataset.dimension} coordinates, and at most {MAX_DIMENSION} can "
                "be fitted. An array of vector states has the shape (paths, times, coordinates)"
            )
        present, columns = ~find_missing_rows(dataset.states), []
        for index, (values, period) in enumerate(zip(dataset.states.T, periods, strict=True)):
            values = np.where(present, values, np.nan)
            if period:
                values[present] = np.unwrap(values[present], period=period)
            try:
                columns.append(Increments.from_points(values, dataset.path, dataset.steps))
            except InputError as error:
                if dataset.dimension == 1 or present.sum() <= MIN_INCREMENTS:
                    raise
                raise InputError(f"in coordinate {index + 1}: {error}") from None
        start = np.column_stack([column.start for column in columns])
        end = np.column_stack([column.end for column in columns])
        first = columns[0]
        steps = cls(start, end, np.array(first.dt), first.path, first.follows, first.rows)
        steps.require_independent_coordinates()
        return steps

    def __len__(self) -> int:
        return len(self.start)

    @property
    def dimension(self) -> int:
        """The number of coordinates d."""
        return self.start.shape[1]

    @cached_property
    def change(self) -> Array:
        """`end - start`."""
        return self.end - self.start

    @cached_property
    def median_step(self) -> float:
        """The median of `dt`."""
        return float(np.median(self.dt))

    @cached_property
    def coordinates(self) -> list[Increments]:
        """The steps of each coordinate."""
        pairs = zip(self.start.T, self.end.T, strict=True)
        return [Increments(*pair, self.dt, self.path, self.follows, None) for pair in pairs]

    @cached_property
    def track_indices(self) -> Array:
        """The index (m,) of each step within its track."""
        indices = np.arange(len(self))
        return indices - np.maximum.accumulate(np.where(self.follows, 0, indices))

    def select(self, mask: Array) -> Self:
        """Select the steps where the boolean `mask` (m,) is True."""
        if mask.all():
            return self
        follows = (self.follows & np.roll(mask, 1))[mask]
        return self._take(mask, self.end[mask], self.dt[mask], follows)

    def merge(self, stride: int) -> Self:
        """Join each `stride` consecutive steps into one. The remainder of a track is left out."""
        last = np.flatnonzero(self.track_indices % stride == stride - 1)
        first = last - (stride - 1)
        dt = self.dt[first[:, None] + np.arange(stride)].sum(axis=1)
        return self._take(first, self.end[last], dt, self.follows[first])

    def _take(self, indices: Array, end: Array, dt: Array, follows: Array) -> Self:
        rows, design = (None if x is None else x[indices] for x in (self.rows, self.design))
        return type(self)(self.start[indices], end, dt, self.path[indices], follows, rows, design)

    def drop_outliers(self, keeps_jumps: bool = True) -> Self:
        """Drop the steps that are outliers in any coordinate, and paths that are constant."""
        excluded: Any = np.any(list(map(detect_outliers, self.coordinates)), axis=0)
        if keeps_jumps:
            excluded &= ~detect_jumps(excluded, self.follows)
        excluded |= np.all(list(map(detect_constant_paths, self.coordinates)), axis=0)
        return self.select(~excluded) if np.count_nonzero(~excluded) >= MIN_INCREMENTS else self

    def require_independent_coordinates(self) -> None:
        """Raise InputError if the states do not fill d dimensions."""
        centred = self.start - self.start.mean(axis=0)
        if (deviations := centred.std(axis=0)).all():
            centred /= deviations
            if np.linalg.eigvalsh(centred.T @ centred)[0] > MIN_CORRELATION_EIGENVALUE * len(self):
                return
        raise InputError(
            "one coordinate is a linear function of the others, so the states do not fill "
            f"{self.dimension} dimensions: leave it out"
        )
