"""The returns of one series as the filter takes them: standardised, and on their own time line."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.dynamics import LaterReturns
from driftvol.volatility.measurements import MEASUREMENT_NAMES
from driftvol.volatility.squared_returns import validate_returns
from driftvol.volatility.state_space.bad_prices import (
    NORMAL_MEDIAN_MAGNITUDE,
    find_bad_prices,
)
from driftvol.volatility.zeros import count_stale_spans, impute_zeros, merge_stale_returns

MAX_GAP_STEPS = 2500  # ten years of days, after which the factors have forgotten their state
CONTEXT_STEP_COUNT = (
    2 * MAX_GAP_STEPS
)  # of the earlier steps that can affect how a later one is read
MAX_MEDIAN_SAMPLE_SIZE = 1 << 18
MAX_UNCENTRED_MEAN = 0.5  # in deviations; only the excess is taken off the returns
SCALE_LIMITS = 1e-140, 1e140  # of the volatility, so that V and its moments are finite
MIN_RUN_PROBABILITY = 1e-4  # of a run of zeros that rounding explains: once in 40 years of days
MIN_ROUNDING_VARIANCE = 1e-14  # keeps every density finite


@dataclass(frozen=True, eq=False)
class Observations(Storable):
    """One series, with a step for each return and for each period without one.

    Attributes
    ----------
    returns : ndarray, shape (steps,)
        (return / its seasonal factor - centre) / scale, or NaN.
    increments : ndarray, shape (steps,)
        The log-returns as they were given, or NaN.
    measurements : ndarray, shape (steps, 2), or None
        For each of MEASUREMENT_NAMES, log(variance / seasonal factor^2) less its offset, or NaN.
    measurement_offsets : ndarray, shape (2,)
        The medians of those logs in the fitted sample; NaN for a measurement that it lacks.
    bad_steps : ndarray of int, shape (m, 2)
        Of the two returns around each bad price.
    centre, scale : float
    rounding_variance : float
        What rounded prices add to the variance of a standardised return.
    row_steps : ndarray of int32, shape (rows,), or None
        The step of each row of the dataset, or -1 where the series has no return. None if step
        and row are the same.
    coming_factors : ndarray
        The seasonal factors of the periods after the sample, which repeat: one day of intraday
        bars, or else one period.
    last_factor : float
        What the last return was divided by.
    zero_count, dropped_zero_count : int
        All zero returns, and those of the fitted sample that rounding does not explain.
    zero_rate : float
        An upper estimate of the probability of a zero return, from the fitted sample.
    is_stale : bool
        Whether the return after dropped zeros carries their variance. If not, markets were closed.
    period : float
        The mean time from one step to the next.
    """

    returns: Array
    increments: Array
    measurements: Array | None
    measurement_offsets: Array
    bad_steps: Array
    centre: float
    scale: float
    rounding_variance: float
    row_steps: Array | None
    coming_factors: Array
    last_factor: float
    zero_count: int
    dropped_zero_count: int
    zero_rate: float
    is_stale: bool
    period: float

    @classmethod
    def from_series(cls, series: ReturnSeries, column: int, variances: Array | None = None) -> Self:
        """Prepare the series with index `column`. No other series affects the result.

        `variances` has the series' measurements in the rows of `series`.
        """
        is_kept, name = ~np.isnan(series.values[:, column]), series.names[column]

        def select_rows(array: Array) -> Array:
            return array if is_kept.all() else array[is_kept]

        values = select_rows(series.values[:, column])
        require_enough_returns(len(values), f"increments in series {name}")
        validate_returns(values, name)
        # Every series gets the same dither, so that its fit does not depend on its column.
        imputed, period = impute_zeros(values, 0), series.dt
        values, is_fresh = imputed.values, ~np.isnan(imputed.values)
        require_enough_returns(int(is_fresh.sum()), "returns that are not zero")
        if imputed.is_stale:
            values[is_fresh] = merge_stale_returns(np.nan_to_num(values), is_fresh)
        elif not is_fresh.all():
            is_kept[is_kept], values = is_fresh, values[is_fresh]
            period /= is_fresh.mean() if series.is_annualised else 1
        centre, scale = _find_centre_and_scale(values)
        if not SCALE_LIMITS[0] < scale / period**0.5 < SCALE_LIMITS[1]:
            raise InputError("the squared increments overflow or underflow: rescale them")
        values = (values - centre) / scale
        seasonal = factors = select_rows(series.get_factors(column))
        if imputed.is_stale:
            factors = seasonal * np.sqrt(count_stale_spans(is_fresh, ~is_fresh))
        bad_steps, increments = (
            find_bad_prices(values, factors),
            select_rows(series.values[:, column]),
        )
        if series.seasonal_factors is not None:
            increments = increments * seasonal
        measurements, offsets = None, np.full(len(MEASUREMENT_NAMES), np.nan)
        if variances is not None and not np.isnan(variances).all():
            logs = np.log(select_rows(variances) / seasonal[:, None] ** 2)
            offsets = _find_measurement_offsets(logs)
            measurements = logs - offsets
        last_factor = float(factors[np.flatnonzero(~np.isnan(values))[-1]])

        gaps, row_steps = 0 if series.gaps is None else select_rows(series.gaps[:, column]), None
        if np.any(gaps) or not is_kept.all():
            steps = np.arange(len(values)) + np.cumsum(np.minimum(gaps, MAX_GAP_STEPS))
            row_steps = np.full(len(series), -1, np.int32)
            row_steps[is_kept] = steps
            values, bad_steps = _scatter_to_steps(values, steps), steps[bad_steps]
            increments = _scatter_to_steps(increments, steps)
            if measurements is not None:
                measurements = _scatter_to_steps(measurements, steps)
        rounding_variance = float(np.mean(imputed.added_variance)) / scale**2
        return cls(
            returns=values,
            increments=increments,
            measurements=measurements,
            measurement_offsets=offsets,
            bad_steps=bad_steps,
            centre=centre,
            scale=scale,
            rounding_variance=max(rounding_variance, MIN_ROUNDING_VARIANCE),
            row_steps=row_steps,
            coming_factors=series.coming_factors[column] if series.coming_factors else np.ones(1),
            last_factor=last_factor,
            zero_count=imputed.zero_count,
            dropped_zero_count=int(np.count_nonzero(~is_fresh)),
            zero_rate=min((imputed.zero_count + 1) / len(values), 1),
            is_stale=imputed.is_stale,
            period=period,
        )

    @property
    def log_variance_offset(self) -> float:
        """log V per unit of time, less log V in standardised units."""
        return float(2 * np.log(self.scale) - np.log(self.period))

    @property
    def measurement_names(self) -> list[str]:
        """The names of the measurements that the series has."""
        return list(compress(MEASUREMENT_NAMES, ~np.isnan(self.measurement_offsets)))

    def select(self, start: int = 0, stop: int | None = None) -> tuple[Array, Array | None]:
        """Select the returns, with NaN around bad prices, and the measurements of some steps."""
        returns, bad = self.returns[start:stop], self.bad_steps.ravel() - start
        if len(bad := bad[(bad >= 0) & (bad < len(returns))]):
            returns = returns.copy()
            returns[bad] = np.nan
        return returns, None if self.measurements is None else self.measurements[start:stop]

    def locate_rows(self) -> tuple[Array, Array]:
        """Return the rows of the dataset at which the series is present, and their steps."""
        steps = self.row_steps
        rows = np.arange(len(self.returns)) if steps is None else np.flatnonzero(steps >= 0)
        return rows, rows if steps is None else steps[rows]

    def append_returns(self, later: LaterReturns) -> Extension:
        """Append the `later` returns. How each is standardised depends on no later one."""
        values, start = later.values, len(self.returns)
        steps = (
            np.cumsum(1 + np.broadcast_to(np.minimum(later.gaps, MAX_GAP_STEPS), len(values))) - 1
        )
        slots = np.cumsum(np.broadcast_to(later.advances, len(values))) - 1
        seasonal = np.where(
            later.periods == 1,
            self.coming_factors.take(slots, mode="wrap"),
            np.sqrt(later.periods * np.mean(self.coming_factors**2)),
        )
        increments = _scatter_to_steps(values, steps)
        is_dropped, spans = self._classify_zeros(increments)
        factors = seasonal * np.sqrt(spans[steps])
        standardised = np.where(is_dropped[steps], np.nan, values / factors - self.centre)
        returns = _scatter_to_steps(standardised / self.scale, steps)

        earlier = self.returns[-CONTEXT_STEP_COUNT:]
        all_factors = np.append(
            np.full(len(earlier), self.last_factor), _scatter_to_steps(factors, steps)
        )
        bad_steps = find_bad_prices(np.append(earlier, returns), all_factors) + start - len(earlier)
        measurements = self.measurements
        if measurements is not None:
            variances = np.nan if later.variances is None else later.variances
            logs = np.log(variances / seasonal[:, None] ** 2) - self.measurement_offsets
            measurements = np.vstack([measurements, _scatter_to_steps(logs, steps)])
        row_steps = np.arange(start) if self.row_steps is None else self.row_steps
        observations = replace(
            self,
            returns=np.append(self.returns, returns),
            increments=np.append(self.increments, increments),
            measurements=measurements,
            bad_steps=np.vstack([self.bad_steps, bad_steps[bad_steps[:, 1] >= start]]),
            row_steps=np.append(row_steps, np.where(np.isnan(values), -1, start + steps)),
            coming_factors=np.roll(self.coming_factors, -slots[-1] - 1),
            last_factor=float(np.append(self.last_factor, factors[~np.isnan(standardised)])[-1]),
            zero_count=self.zero_count + int(np.count_nonzero(values == 0)),
        )
        return Extension(observations, start + steps, seasonal, factors)

    def move_rows(self, rows: Array) -> Self:
        """Put the returns, in their order, at these ascending `rows` of another dataset."""
        row_steps = np.full(rows[-1] + 1, -1, np.int32)
        row_steps[rows] = self.locate_rows()[1]
        return replace(self, row_steps=row_steps)

    def list_coming_factors(self, horizon: int) -> Array:
        """List the factors of the next `horizon` returns. The first spans any stale prices."""
        factors = np.resize(self.coming_factors, horizon)
        factors[0] *= self._classify_zeros(np.ones(1))[1][0] ** 0.5
        return factors

    def _classify_zeros(self, increments: Array) -> tuple[Array, Array]:
        """Mask the zeros of later steps that are no trades, and count the periods of each return.

        Those are the zeros that rounding does not explain. They do not show that V has vanished.
        """
        earlier = self.increments[-CONTEXT_STEP_COUNT:]
        increments = np.append(earlier, increments)
        is_zero = increments == 0
        is_frozen = self.zero_rate ** count_stale_spans(~is_zero, is_zero) < MIN_RUN_PROBABILITY
        is_dropped = is_zero & (is_frozen | bool(self.dropped_zero_count))
        spans = count_stale_spans(~np.isnan(increments) & ~is_dropped, is_dropped & self.is_stale)
        return is_dropped[len(earlier) :], spans[len(earlier) :]


@dataclass(frozen=True, eq=False)
class Extension:
    """`observations` that end with m later returns, and arrays (m,) that describe those.

    Attributes
    ----------
    observations : Observations
    steps : ndarray of int
    seasonal_factors, factors : ndarray
        What each was divided by: without, and with, the allowance for stale prices before it.
    """

    observations: Observations
    steps: Array
    seasonal_factors: Array
    factors: Array


def _find_centre_and_scale(values: Array) -> tuple[float, float]:
    """Return a centre, which is zero unless the trend is strong, and a robust deviation."""
    sample = values[:: 1 + len(values) // MAX_MEDIAN_SAMPLE_SIZE]
    middle = np.nanquantile(sample, [0.25, 0.75]).mean()  # unlike the median, also between ticks
    deviations = np.abs(sample - middle)
    scale = float(np.median(deviations[deviations > 0])) / NORMAL_MEDIAN_MAGNITUDE
    limit = MAX_UNCENTRED_MEAN * scale
    return float(middle - np.clip(middle, -limit, limit)), scale


def _scatter_to_steps(values: Array, steps: Array) -> Array:
    time_line = np.full((steps[-1] + 1, *values.shape[1:]), np.nan)
    time_line[steps] = values
    return time_line


def _find_measurement_offsets(logs: Array) -> Array:
    """Find the median of each column of `logs` (n, 2), or NaN if the column is empty."""
    offsets = np.full(len(MEASUREMENT_NAMES), np.nan)
    for index, column in enumerate(logs.T):
        if len(present := column[~np.isnan(column)]):
            require_enough_returns(len(present), f"{MEASUREMENT_NAMES[index]} measurements")
            offsets[index] = np.median(present)
    return offsets
