"""The returns of one series as the filter takes them: standardised, and on their own time line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.squared_returns import validate_returns
from driftvol.volatility.state_space.bad_prices import (
    NORMAL_MEDIAN_MAGNITUDE,
    find_bad_prices,
)
from driftvol.volatility.zeros import count_stale_spans, impute_zeros, merge_stale_returns

MAX_GAP_STEPS = 2500  # ten years of days, after which the factors have forgotten their state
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
    measurements : ndarray, shape (steps,), or None
        The log of a further observation of V in those units, or NaN.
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
    zero_count, dropped_zero_count : int
        All zero returns, and those that rounding does not explain.
    is_stale : bool
        Whether the return after dropped zeros carries their variance. If not, markets were closed.
    period : float
        The mean time from one step to the next.
    """

    returns: Array
    measurements: Array | None
    bad_steps: Array
    centre: float
    scale: float
    rounding_variance: float
    row_steps: Array | None
    coming_factors: Array
    zero_count: int
    dropped_zero_count: int
    is_stale: bool
    period: float

    @classmethod
    def from_series(
        cls, series: ReturnSeries, column: int, high_low: Sequence[str] | None = None
    ) -> Self:
        """Prepare the series with index `column`. No other series affects the result.

        `high_low` names the extra columns with each period's highest and lowest price.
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
        bad_steps, measurements = find_bad_prices(values, factors), None
        if high_low is not None:
            ranges = select_rows(_read_ranges(series, high_low, column))
            measurements = _to_log_squares(ranges / (seasonal * scale))
            require_enough_returns(int(np.isfinite(measurements).sum()), "high-low ranges")

        gaps, row_steps = 0 if series.gaps is None else select_rows(series.gaps[:, column]), None
        if np.any(gaps) or not is_kept.all():
            steps = np.arange(len(values)) + np.cumsum(np.minimum(gaps, MAX_GAP_STEPS))
            row_steps = np.full(len(series), -1, np.int32)
            row_steps[is_kept] = steps
            values, bad_steps = _scatter_to_steps(values, steps), steps[bad_steps]
            if measurements is not None:
                measurements = _scatter_to_steps(measurements, steps)
        rounding_variance = float(np.mean(imputed.added_variance)) / scale**2
        return cls(
            returns=values,
            measurements=measurements,
            bad_steps=bad_steps,
            centre=centre,
            scale=scale,
            rounding_variance=max(rounding_variance, MIN_ROUNDING_VARIANCE),
            row_steps=row_steps,
            coming_factors=series.coming_factors[column] if series.coming_factors else np.ones(1),
            zero_count=imputed.zero_count,
            dropped_zero_count=int(np.count_nonzero(~is_fresh)),
            is_stale=imputed.is_stale,
            period=period,
        )

    @property
    def log_variance_offset(self) -> float:
        """log V per unit of time, less log V in standardised units."""
        return float(2 * np.log(self.scale) - np.log(self.period))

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

    def continue_with(self, returns: Array, ranges: Array | None) -> tuple[Self, Array]:
        """Standardise the raw `returns` (m,) and `ranges` of the periods after the sample.

        Returns
        -------
        observations : Observations
            Of m + 1 steps. The first is the sample's last, which may prove to be a bad price.
        factors : ndarray, shape (m,)
            What each of `returns` was divided by.
        """
        seasonal = factors = np.resize(self.coming_factors, len(returns))
        # Zeros that rounding does not explain are no trades, and no evidence that V has vanished.
        is_zero, zero_rate = returns == 0, (self.zero_count + 1) / len(self.returns)
        is_frozen = zero_rate ** count_stale_spans(~is_zero, is_zero) < MIN_RUN_PROBABILITY
        is_dropped = is_zero & (is_frozen | bool(self.dropped_zero_count))
        if self.is_stale:
            factors = seasonal * np.sqrt(
                count_stale_spans(~np.isnan(returns) & ~is_dropped, is_dropped)
            )
        values = np.where(is_dropped, np.nan, returns / factors - self.centre) / self.scale
        earlier = self.returns[-MAX_GAP_STEPS:]
        all_factors = np.append(np.full(len(earlier), self.coming_factors[-1]), factors)
        bad = find_bad_prices(np.append(earlier, values), all_factors)
        bad = bad[bad[:, 1] >= len(earlier)] - len(earlier) + 1
        measurements = None
        if self.measurements is not None:
            ranges = np.full(len(returns), np.nan) if ranges is None else ranges
            later = _to_log_squares(ranges / (seasonal * self.scale))
            measurements = np.append(self.measurements[-1], later)
        values = np.append(self.select(len(self.returns) - 1)[0], values)
        fields = {"returns": values, "measurements": measurements, "bad_steps": np.maximum(bad, 0)}
        return replace(self, **fields, row_steps=None), factors


def _find_centre_and_scale(values: Array) -> tuple[float, float]:
    """Return a centre, which is zero unless the trend is strong, and a robust deviation."""
    sample = values[:: 1 + len(values) // MAX_MEDIAN_SAMPLE_SIZE]
    middle = np.nanquantile(sample, [0.25, 0.75]).mean()  # unlike the median, also between ticks
    deviations = np.abs(sample - middle)
    scale = float(np.median(deviations[deviations > 0])) / NORMAL_MEDIAN_MAGNITUDE
    limit = MAX_UNCENTRED_MEAN * scale
    return float(middle - np.clip(middle, -limit, limit)), scale


def _scatter_to_steps(values: Array, steps: Array) -> Array:
    time_line = np.full(steps[-1] + 1, np.nan)
    time_line[steps] = values
    return time_line


def _read_ranges(series: ReturnSeries, names: Sequence[str], column: int) -> Array:
    """Compute log(high / low) of one series from its extra columns `names`, shape (n,)."""
    if not all(name in series.extra_columns for name in names):
        raise InputError(
            f"{format_option('high_low')} needs a table with the columns {list(names)}"
        )
    high, low = (series.extra_columns[name][:, column] for name in names)
    if (is_invalid := (low <= 0) | (high < low)).any():
        row = is_invalid.argmax()
        raise InputError(
            f"{names[0]} >= {names[1]} > 0 must hold, but return {row + 1} of series "
            f"{series.names[column]} has {high[row]:g} and {low[row]:g}"
        )
    return np.log(high / low)


def _to_log_squares(ranges: Array) -> Array:
    """Compute the logs of the squared `ranges`, with NaN for a range of zero."""
    return 2 * np.log(np.where(ranges > 0, ranges, np.nan))
