"""Steps of a vector state, and the covariance that their errors have."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS, Increments
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.screening import detect_constant_paths, detect_outliers
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, find_missing_rows

MAX_DIMENSION = 3  # the documented limit: a tensor basis grows exponentially with the dimension
MIN_CORRELATION_EIGENVALUE = 1e-10  # a numerical guard, for coordinates that are collinear


@dataclass(frozen=True, eq=False)
class VectorIncrements:
    """Steps of a vector state, in order of path and then of time.

    Attributes
    ----------
    start, end : ndarray, shape (n, d)
        Periodic coordinates are unwrapped.
    dt, path, follows : ndarray, shape (n,)
        As in `Increments`.
    start_interval : ndarray of shape (n,), or None
        For order 2, where a state is the mean position and velocity between two observations: the
        time between those of `start`. `dt` is the mean of that and the same time for `end`.
    exposure : float
        The time over which each position was averaged.
    skipped_count : int
        The number of steps that were left out because they span a long pause.
    """

    start: Array
    end: Array
    dt: Array
    path: Array
    follows: Array
    start_interval: Array | None = None
    exposure: float = 0.0
    skipped_count: int = 0

    @classmethod
    def from_trajectories(cls, dataset: Trajectories, periods: Array, order: int) -> Self:
        """Build the usable steps of `dataset`, whose coordinates have `periods` (d,) or zeros.

        Raises
        ------
        InputError
            If there are too few steps or too many coordinates, or a coordinate is redundant.
        """
        _require_dimension(dataset.dimension, order)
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
        data = cls(start, end, np.array(columns[0].dt), columns[0].path, columns[0].follows)
        is_step = present[1:] & present[:-1] & (dataset.path[1:] == dataset.path[:-1])
        skipped_count = int(np.count_nonzero(is_step)) - len(data)
        data = data._to_phase_space() if order == 2 else data
        if order == 2 and np.count_nonzero(data.follows) < MIN_INCREMENTS:
            raise InputError(
                f"too few points: order=2 needs {MIN_INCREMENTS} runs of four consecutive "
                f"positions, and there are {np.count_nonzero(data.follows)}"
            )
        _require_independent_coordinates(data)
        return replace(data, skipped_count=skipped_count)

    def __len__(self) -> int:
        return len(self.start)

    @property
    def dimension(self) -> int:
        """The number of coordinates of a state."""
        return self.start.shape[1]

    @property
    def order(self) -> int:
        """The order of the dynamics."""
        return 1 if self.start_interval is None else 2

    @property
    def fitted(self) -> slice:
        """The coordinates whose drift is unknown: all of them, or for order 2 the velocity."""
        return slice(self.order - 1, None)

    @cached_property
    def median_step(self) -> float:
        """The median of `dt`."""
        return float(np.median(self.dt))

    def get_coordinate(self, index: int) -> Increments:
        """Get the steps of one coordinate."""
        start, end = self.start[:, index], self.end[:, index]
        return Increments(start, end, self.dt, self.path, self.follows, None)

    def select(self, mask: Array) -> Self:
        """Select the steps where the boolean `mask` (n,) is True."""
        if mask.all():
            return self
        return replace(
            self,
            start=self.start[mask],
            end=self.end[mask],
            dt=self.dt[mask],
            path=self.path[mask],
            follows=(self.follows & np.roll(mask, 1))[mask],
            start_interval=None if self.start_interval is None else self.start_interval[mask],
        )

    def drop_outliers(self) -> Self:
        """Drop the steps that are outliers in any coordinate, and paths that are constant."""
        coordinates = [self.get_coordinate(k) for k in range(self.dimension)[self.fitted]]
        excluded = np.any([detect_outliers(steps) for steps in coordinates], axis=0)
        excluded |= np.all([detect_constant_paths(steps) for steps in coordinates], axis=0)
        return self.select(~excluded) if np.count_nonzero(~excluded) >= MIN_INCREMENTS else self

    def find_linked(self, lag: int) -> Array:
        """Mark (n,) the steps that have `lag` predecessors without an interruption."""
        linked = np.ones(len(self), dtype=bool)
        for shift in range(lag):
            linked &= np.roll(self.follows, shift)
        return linked

    @cached_property
    def error_covariances(self) -> tuple[Array, Array]:
        """The covariance of each step's error with that of the step 0 to `order` before it.

        Returns
        -------
        diffusive, measured : ndarray, shape (order + 1, n)
            The factors of s^2, and of the variance of the measurement noise.
        """
        dt, before = self.dt, self.start_interval
        if before is None:
            diffusive = np.array([dt - self.exposure / 3, self.exposure / 6 * self.follows])
            return diffusive, np.array([np.full(len(dt), 2.0), -1.0 * self.follows])
        # The factors of the three observations in a difference of velocities.
        first, last = 1 / before, 1 / (2 * dt - before)
        middle = -(first + last)
        measured = [
            first**2 + middle**2 + last**2,
            first * np.roll(middle, 1) + middle * np.roll(last, 1),
            first * np.roll(last, 2),
        ]
        linked = np.array([self.find_linked(lag) for lag in range(3)])
        return np.array([2 * dt / 3, before / 6, 0 * dt]) * linked, np.array(measured) * linked

    def _to_phase_space(self) -> Self:
        """Convert steps of a position to steps of the mean position and velocity."""
        velocity = (self.end - self.start) / self.dt[:, None]
        states = np.hstack([(self.start + self.end) / 2, velocity])
        dt, usable = (self.dt[:-1] + self.dt[1:]) / 2, self.follows[1:]
        data = type(self)(
            states[:-1], states[1:], dt, self.path[1:], self.follows[:-1], self.dt[:-1]
        )
        return data.select(usable)


def _require_dimension(dimension: int, order: int) -> None:
    if order == 2 and dimension > 1:
        raise InputError(
            f"order=2 takes one coordinate, not {dimension}: the state is its position and velocity"
        )
    if dimension > MAX_DIMENSION:
        raise InputError(
            f"the states have {dimension} coordinates, and at most {MAX_DIMENSION} can be fitted. "
            "An array of vector states has the shape (paths, times, coordinates)"
        )


def _require_independent_coordinates(data: VectorIncrements) -> None:
    centred = data.start - data.start.mean(axis=0)
    deviations = centred.std(axis=0)
    if data.order == 2:
        change = np.abs(data.end[:, 1] - data.start[:, 1]).max()
        if change <= MIN_CORRELATION_EIGENVALUE * np.abs(data.start[:, 1]).max():
            raise InputError("the velocity is constant along every path: there is no acceleration")
    if deviations.all():
        centred /= deviations
        if np.linalg.eigvalsh(centred.T @ centred)[0] > MIN_CORRELATION_EIGENVALUE * len(data):
            return
    raise InputError(
        "one coordinate is a linear function of the others, so the states do not fill "
        f"{data.dimension} dimensions: leave it out"
    )
