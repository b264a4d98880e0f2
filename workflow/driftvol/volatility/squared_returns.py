"""Validated squared returns: the preprocessing that the volatility estimators share."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array, find_missing_rows
from driftvol.options import define_option
from driftvol.volatility.zeros import ImputedReturns, find_zeros, impute_zeros, merge_stale_returns

# All chosen during development.
MAX_CORRELATION = 0.995  # the series for correlated noise have about 1 / (1 - r^2) terms
MAX_ZERO_FRACTION = 0.75
CONSTANT_TOLERANCE = 1e-9  # the range of a constant series, relative to its maximum
CORRELATION_NODE_COUNT = 401  # of the table that inverts the sign correlation under rounding
LOCAL_VARIANCE_WINDOW = 16
MIN_SIGNAL_FRACTION = 0.1  # of a local variance, after subtracting that of rounding
ATTENUATION_QUANTILE_COUNT = 20


@dataclass(frozen=True, eq=False)
class SquaredReturns:
    """Y = increment^2 / dt, which is (V + rounding variance) times chi-squared noise.

    Attributes
    ----------
    squares : ndarray, shape (d, n)
    correlation : float
        The correlation of the Brownian motions.
    noise_correlation : float
        The correlation of the returns given V, which rounding attenuates.
    rounding : tuple of d ndarrays
        Equally likely values of the variance that rounding adds to V.
    censored_below : tuple of d floats
        Smaller values of Y are censored.
    zero_counts : tuple of d ints
    incomplete_count, non_trading_count : int
        The rows that were excluded for a missing value, and for zeros that rounding cannot explain.
    """

    squares: Array
    correlation: float
    noise_correlation: float
    rounding: tuple[Array, ...]
    censored_below: tuple[float, ...]
    zero_counts: tuple[int, ...]
    incomplete_count: int
    non_trading_count: int

    def __len__(self) -> int:
        return self.squares.shape[1]

    @property
    def dimension(self) -> int:
        """The number of series d."""
        return len(self.squares)


def define_correlation_option() -> Any:
    """Define the field `correlation` of an estimator that uses `compute_squared_returns`."""
    description = "of the Brownian motions (default: estimated)"
    return define_option(None, description, type=float, metavar="R")


def validate_correlation(correlation: object) -> None:
    """Raise InputError unless `correlation` is None or a number in [-1, 1]."""
    if correlation is None:
        return
    if not (isinstance(correlation, Real) and abs(float(correlation)) <= 1):
        raise InputError(f"correlation must be a number from -1 to 1, not {correlation!r}")


def compute_squared_returns(series: ReturnSeries, correlation: float | None) -> SquaredReturns:
    """Drop incomplete rows, impute zeros and square. Call it through `series.compute_once`.

    Parameters
    ----------
    series : ReturnSeries
        One or two series.
    correlation : float or None
        The correlation of the Brownian motions. If None, it is estimated from the signs.

    Returns
    -------
    SquaredReturns
        It shares no memory with `series`.
    """
    rows = _select_complete_rows(series)
    incomplete_count = len(series) - rows.shape[1]
    for name, row in zip(series.names, rows, strict=True):
        validate_returns(row, name)
    values, signed, imputations = _impute_rows(rows)
    require_enough_returns(values.shape[1], "returns that are not zero")
    if len(rows) == 2 and correlation is None:
        correlation = _estimate_imputed_correlation(values, signed, imputations)
    squares = np.square(values, out=values)
    dt = series.dt
    if series.is_annualised and not any(imputation.is_stale for imputation in imputations):
        dt *= rows.shape[1] / values.shape[1]  # the year has fewer periods, without closed ones
    squares /= dt
    if not (np.isfinite(squares.max()) and squares.min() > 0):
        raise InputError("the squared increments overflow or underflow: rescale them")
    rounding = tuple(imputation.added_variance / dt for imputation in imputations)

    brownian = noise = 0.0
    if len(rows) == 2:
        brownian = float(correlation or 0)
        noise = float(brownian * _estimate_attenuation(squares, rounding).mean())
        if not (abs(brownian) <= 1 and abs(noise) <= MAX_CORRELATION):
            raise InputError(
                f"the correlation ({brownian:.3f}) must be at most {MAX_CORRELATION} in size: "
                "perfectly correlated series have no joint density, so fit them one at a time"
            )
    elif correlation:
        raise InputError("a correlation needs two series")
    return SquaredReturns(
        squares=squares,
        correlation=brownian,
        noise_correlation=noise,
        rounding=rounding,
        censored_below=tuple(imputation.censored_below**2 / dt for imputation in imputations),
        zero_counts=tuple(imputation.zero_count for imputation in imputations),
        incomplete_count=incomplete_count,
        non_trading_count=rows.shape[1] - squares.shape[1],
    )


def estimate_correlation(rows: Array) -> float:
    """Estimate the correlation of two Brownian motions from complete returns of shape (2, n)."""
    if any(find_zeros(row).all() for row in rows):
        return np.nan
    return _estimate_imputed_correlation(*_impute_rows(rows))


def _impute_rows(rows: Array) -> tuple[Array, Array, list[ImputedReturns]]:
    """Impute zeros, and remove the times at which some series did not trade.

    After stale prices, every series' returns are summed up to the next time at which all trade.
    The second array is `rows` at the remaining times.
    """
    imputations = [impute_zeros(row, index) for index, row in enumerate(rows)]
    values = np.array([imputation.values for imputation in imputations])
    has_zeros = any(imputation.zero_count for imputation in imputations)
    if has_zeros and (is_non_trading := find_missing_rows(values.T)).any():
        if any(imputation.is_stale for imputation in imputations) and not is_non_trading.all():
            values = merge_stale_returns(np.nan_to_num(values), ~is_non_trading)
            return values, values, imputations
        return values[:, ~is_non_trading], rows[:, ~is_non_trading], imputations
    return values, rows, imputations


def _estimate_imputed_correlation(
    values: Array, rows: Array, imputations: list[ImputedReturns]
) -> float:
    rounding = tuple(imputation.added_variance for imputation in imputations)
    if values.shape[1] < LOCAL_VARIANCE_WINDOW or not any(map(np.any, rounding)):
        return float(np.sin(_estimate_sign_angle(*rows)))
    attenuation = _estimate_attenuation(values**2, rounding)
    return _invert_sign_angle(_estimate_sign_angle(*values), attenuation)


def drop_incomplete_columns(rows: Array) -> Array:
    """Drop the times at which some series of `rows`, shape (d, n), is missing."""
    rows = np.ascontiguousarray(rows)
    missing = np.isnan(rows).any(axis=0)
    return np.compress(~missing, rows, axis=1) if missing.any() else rows


def _select_complete_rows(series: ReturnSeries) -> Array:
    """Select the times at which no series is missing, and transpose to shape (d, n)."""
    if series.dimension not in (1, 2):
        raise InputError(f"increments must have shape (n,) or (n, 2), not {series.values.shape}")
    rows = drop_incomplete_columns(series.values.T)
    require_enough_returns(rows.shape[1], "increments at times that all series share")
    return rows


def validate_returns(returns: Array, name: str) -> None:
    """Raise InputError if the `returns` of series `name` are constant, prices or mostly zero."""
    low, high = returns.min(), returns.max()
    if high - low <= CONSTANT_TOLERANCE * abs(high):
        raise InputError(f"series {name} is constant: all its returns equal {high:.3g}")
    if low > 0:
        raise InputError(
            f"the returns of series {name} have minimum {low:.3g} > 0; for prices, set "
            f"{format_option('kind')} to prices"
        )
    if (fraction := find_zeros(returns).mean()) > MAX_ZERO_FRACTION:
        raise InputError(
            f"{fraction:.0%} of the returns are zero in series {name}, and at most "
            f"{MAX_ZERO_FRACTION:.0%} may be: use a longer time step"
        )


def _estimate_sign_angle(first: Array, second: Array) -> float:
    """Estimate arcsin(r): signs are equal with probability 1/2 + arcsin(r) / pi, for any V."""
    product = first * second
    equal, unequal = np.count_nonzero(product > 0), np.count_nonzero(product < 0)
    return float(np.pi / 2 * (equal - unequal) / (equal + unequal or 1))


def _invert_sign_angle(angle: float, attenuation: Array) -> float:
    """Solve mean(arcsin(r * attenuation)) = angle for r."""
    candidates = np.sin(np.linspace(-np.pi / 2, np.pi / 2, CORRELATION_NODE_COUNT))
    angles = np.arcsin(np.outer(candidates, attenuation)).mean(axis=1)
    return float(np.interp(angle, angles, candidates))


def _estimate_attenuation(squares: Array, rounding: tuple[Array, ...]) -> Array:
    """Estimate equally likely factors by which rounding errors attenuate the correlation."""
    added_variance = np.array([[np.median(variances)] for variances in rounding])
    if not added_variance.any():
        return np.ones(1)
    window, count = LOCAL_VARIANCE_WINDOW, ATTENUATION_QUANTILE_COUNT
    local = squares[:, : squares.shape[1] // window * window].reshape(2, -1, window).mean(axis=2)
    factors = np.sqrt(np.maximum(1 - added_variance / local, MIN_SIGNAL_FRACTION).prod(axis=0))
    return np.quantile(factors, (np.arange(count) + 0.5) / count)
