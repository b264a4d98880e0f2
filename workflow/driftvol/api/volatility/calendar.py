"""A sample's trading times, by which the returns after it are read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.datasets.durations import DAY
from driftvol.datasets.intraday_factors import MIN_NIGHT
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.dynamics import LaterReturns
lazy from driftvol.io.calendars import CLOCK_CHANGE, compute_max_span

HOURS_PER_WEEK = 168
MAX_SAMPLE_SIZE = 1 << 20  # of the last times, which hold a week of bars of one second


@dataclass(frozen=True, eq=False)
class Calendar(Storable):
    """All times are in seconds.

    Attributes
    ----------
    step, mean_span : float
        The median time between returns, and the mean of those that span no long closure.
    is_open : ndarray of bool, shape (HOURS_PER_WEEK,)
        Whether any return ends in that hour of the week.
    phases : ndarray, shape (bars,)
        The ascending times of day of a whole trading day's bars. Empty for slower data.
    """

    step: float
    mean_span: float
    is_open: Array
    phases: Array

    @classmethod
    def from_times(cls, times: Array, cycle_length: int) -> Self:
        """Describe the `times` of returns, of which a trading day has `cycle_length`."""
        times = times[-MAX_SAMPLE_SIZE:]
        spans = np.diff(times)
        step = float(np.median(spans))
        day_lengths = times[cycle_length - 1 :] - times[: len(times) - cycle_length + 1]
        starts, phases = np.flatnonzero(day_lengths < DAY - step / 2), np.empty(0)
        if cycle_length > 1 and len(starts):
            phases = np.sort(times[starts[-1] : starts[-1] + cycle_length] % DAY)
        is_open = np.bincount(_find_hours(times), minlength=HOURS_PER_WEEK) > 0
        return cls(step, float(spans[spans <= compute_max_span(step)].mean()), is_open, phases)

    def find_closed_times(self, times: Array) -> Array:
        """Mask the `times` in an hour of the week, or at a time of day, that the sample lacks."""
        is_closed = ~self.is_open[_find_hours(times)]
        if len(self.phases):
            is_closed |= (
                times - self.phases[self._find_bars(times)] + self.step / 2
            ) % DAY > self.step
        return is_closed

    def describe_returns(
        self, earlier_times: Array, times: Array, values: Array, variances: Array | None
    ) -> LaterReturns:
        """Find the closures and the bars of the returns `values` at `times`."""
        start = np.searchsorted(earlier_times, earlier_times[-1] - 2 * DAY)
        all_times = np.append(earlier_times[start:], times)
        spans = np.diff(all_times[-len(times) - 1 :])
        periods = np.where(spans > compute_max_span(self.step), spans / self.mean_span, 1)
        gaps = np.maximum(np.rint(periods) - 1, 0).astype(int)
        bars = self._find_bars(all_times - self._find_clock_changes(all_times))
        advances = np.diff(bars[-len(times) - 1 :]) if len(self.phases) else 1
        return LaterReturns(values, variances, gaps, periods, advances)

    def _find_bars(self, times: Array) -> Array:
        """Find the index in `phases` of the bar at or before each time. It is -1 for the last."""
        return np.searchsorted(self.phases, (times + self.step / 2) % DAY) - 1

    def _find_clock_changes(self, times: Array) -> Array:
        """Find for each time by how much daylight saving has moved its session's first bar."""
        is_first = np.diff(times, prepend=times[0]) > max(MIN_NIGHT, 2 * self.step)
        starts = np.fmax.accumulate(np.where(is_first, times, np.nan))
        opens = self.phases[np.diff(self.phases, prepend=self.phases[-1:] - DAY) > MIN_NIGHT]
        lags = (starts[:, None] - opens + DAY / 2) % DAY - DAY / 2
        return np.sum(lags, axis=1, where=np.abs(np.abs(lags) - CLOCK_CHANGE) < self.step / 2)


def _find_hours(times: Array) -> Array:
    return (times // (DAY / 24) % HOURS_PER_WEEK).astype(int)
