"""Returns of one or more assets."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array, as_numbers, as_positive_number

MIN_RETURNS, MAX_SERIES = 50, 1000  # the documented limits; every pair of series is fitted


@dataclass(frozen=True, eq=False)
class AssetReturns:
    """One asset's returns on its own times. Arrays have shape (n,).

    Attributes
    ----------
    values : ndarray
        Log-returns, not divided by `factors`.
    times, gaps, factors
        As in ReturnSeries, but dates are seconds from 1970.
    spans : ndarray of float32
        The time from the start of each return to its end, closures included.
    rows : ndarray of int
        The index in the table of the row that ends each return.
    step : float
        The usual span.
    periods_per_year : float, optional
        None without dates.
    coming_factors : ndarray, optional
        As in ReturnSeries, for intraday bars.
    """

    values: Array
    times: Array
    rows: Array
    gaps: Array
    spans: Array
    step: float
    periods_per_year: float | None = None
    factors: Array | float = 1.0
    coming_factors: Array | None = None


@dataclass(frozen=True, eq=False)
class ReturnSeries:
    """Log-returns in time order.

    Attributes
    ----------
    values : ndarray, shape (n, d)
        Signed log-returns, divided by `seasonal_factors`. NaN where missing.
    dt : float
        The length of one period.
    names : tuple of str, length d
    times : ndarray, shape (n,), optional
        The end of each return: datetime64 (UTC within the day, local for daily data), or numbers
        if the data have no dates. Each series has a return at some of these times.
    gaps : ndarray of int, shape (n, d), optional
        The number of periods without a return just before each return of that series, as at a
        missing price or a long closure. A NaN in `values` is not a gap: that market may have been
        closed.
    seasonal_factors : ndarray, shape (n, d), optional
        The relative standard deviation of each return: that of its time of day, or of the night,
        break or long closure that it spans. Its square times `dt` is that return's share of the
        time.
    extra_columns : dict of str to ndarray, shape (n, d)
        Additional columns of the input, such as realised variance, at the end of each return.
    coming_factors : tuple of d ndarrays, optional
        The seasonal factors of the periods after the sample, which repeat: one day of intraday
        bars, or else one period.
    is_annualised : bool
        Whether `dt` is a fraction of a year, which passes while a market is closed too.
    """

    values: Array
    dt: float
    names: tuple[str, ...]
    times: Array | None = None
    gaps: Array | None = None
    seasonal_factors: Array | None = None
    extra_columns: dict[str, Array] = field(default_factory=dict)
    coming_factors: tuple[Array, ...] = ()
    is_annualised: bool = False
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_array(cls, increments: ArrayLike, dt: float) -> Self:
        """Build from an array (n,) or (n, d) of log-returns. The series are named 1, 2, ..."""
        values = as_numbers(increments, "increments")
        if values.ndim not in (1, 2):
            raise InputError(f"increments must have shape (n,) or (n, d), not {values.shape}")
        values = values[:, None] if values.ndim == 1 else values
        require_few_series(values.shape[1])
        names = tuple(str(index + 1) for index in range(values.shape[1]))
        return cls(values, as_positive_number(dt, "the time step dt"), names)

    @classmethod
    def from_assets(
        cls, assets: dict[str, AssetReturns], extras: dict[str, dict[str, Array]], annualise: bool
    ) -> Self:
        """Put the returns of `assets`, by name, on the union of their times.

        Parameters
        ----------
        assets : dict
        extras : dict
            For each extra column and asset, its values in the table's rows.
        annualise : bool
            Whether `dt` is the shortest period of any asset, in years, or else 1. Returns over a
            longer period are scaled to `dt`, which leaves their annual variance as it is.
        """
        times = reduce(_merge_times, (asset.times for asset in assets.values()))
        counts = [asset.periods_per_year if annualise else 1.0 for asset in assets.values()]
        frequencies, shape = np.array(counts, dtype=float), (len(times), len(assets))
        scales = np.sqrt(frequencies.max() / frequencies)
        values, gaps = np.full(shape, np.nan, order="F"), np.zeros(shape, np.int32, order="F")
        has_factors = np.any(scales != 1) or any(np.ndim(item.factors) for item in assets.values())
        factors = np.ones(shape, order="F") if has_factors else None
        extra_columns = {name: np.full(shape, np.nan) for name in extras}
        for column, (name, asset) in enumerate(assets.items()):
            is_complete = len(asset.times) == len(times)
            index = slice(None) if is_complete else np.searchsorted(times, asset.times), column
            values[index], gaps[index] = asset.values, asset.gaps
            if factors is not None:
                factors[index] = asset.factors
            for extra_name, columns in extras.items():
                extra_columns[extra_name][index] = columns[name][asset.rows]
        if factors is not None:
            factors *= scales
            values /= factors
        dt = float(1 / frequencies.max())
        coming = tuple(
            scale * (np.ones(1) if asset.coming_factors is None else asset.coming_factors)
            for scale, asset in zip(scales, assets.values(), strict=True)
        )
        return cls(values, dt, tuple(assets), times, gaps, factors, extra_columns, coming)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def dimension(self) -> int:
        """The number of series d."""
        return self.values.shape[1]

    def get_factors(self, column: int) -> Array:
        """Return the seasonal factors (n,) of the series with index `column`."""
        factors = self.seasonal_factors
        return np.broadcast_to(1.0, len(self)) if factors is None else factors[:, column]

    def compute_once[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Memoise `function(self, *arguments)`, so that estimators share their preprocessing."""
        key = function, arguments
        if key not in self._cache:
            self._cache[key] = function(self, *arguments)
        return self._cache[key]


def require_enough_returns(count: int, description: str) -> None:
    """Raise InputError if `count` items, of the given `description`, are below MIN_RETURNS."""
    if count < MIN_RETURNS:
        raise InputError(f"too few points: {count} {description}, and {MIN_RETURNS} are needed")


def require_few_series(count: int) -> None:
    """Raise InputError if `count` series are above MAX_SERIES."""
    if count > MAX_SERIES:
        raise InputError(
            f"{count:,} series exceed the limit of {MAX_SERIES:,}: select some with "
            f"{format_option('columns')} or {format_option('tickers')}"
        )


def _merge_times(first: Array, second: Array) -> Array:
    return first if np.array_equal(first, second) else np.union1d(first, second)
