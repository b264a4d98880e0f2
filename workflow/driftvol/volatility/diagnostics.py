"""Comparisons of a fitted law of V with the returns, and with realised variance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers
from driftvol.storage import Storable
from driftvol.volatility.law import GridLaw

# The asymptotic 5% point of Kolmogorov's statistic for independent data. Dependence increases the
# true critical value, and fitting to the same data decreases it.
KOLMOGOROV_CRITICAL_VALUE = 1.36

# All the following were chosen during development.
NEGLIGIBLE_CDF_GAP = 0.01  # passes at any sample size
CDF_POINT_COUNT, SURVIVAL_POINT_COUNT = 500, 40
EXCEEDANCE_LEVELS = (0.5, 0.75, 0.9, 0.99, 0.999)
MIN_EXCEEDANCE_COUNT = 4  # a level with fewer returns above it is omitted


@dataclass(frozen=True, eq=False)
class ReturnCheck(Storable):
    """The observed and the fitted distribution of |return| / sqrt(dt), for one series.

    Attributes
    ----------
    largest_cdf_gap : float
    failures : tuple of str
        A description of each test that the fit fails.
    exceedances, survival : ndarray, shape (3, m)
        Magnitudes, then the observed and the fitted fraction of larger ones: at
        EXCEEDANCE_LEVELS for the summary, and on a finer grid for the figure.
    """

    largest_cdf_gap: float
    failures: tuple[str, ...]
    exceedances: Array
    survival: Array

    def to_dict(self) -> dict[str, Any]:
        """Return the key `return_check` of a summary."""
        keys, rows = ("size", "observed", "fitted"), self.exceedances.T.tolist()
        return {
            "largest_cdf_gap": self.largest_cdf_gap,
            "fits": not self.failures,
            "failures": list(self.failures),
            "exceedances": [dict(zip(keys, row, strict=True)) for row in rows],
        }


@dataclass(frozen=True, eq=False)
class Jumps(Storable):
    """The returns that are more likely jumps or bad prices than not, in time order.

    Attributes
    ----------
    rows : ndarray of int, shape (m,)
        Rows of the dataset.
    returns, probabilities : ndarray, shape (m,)
    is_reversed : ndarray of bool, shape (m,)
        Whether it is one of the two returns around a single bad price.
    """

    rows: Array
    returns: Array
    probabilities: Array
    is_reversed: Array


@dataclass(frozen=True, eq=False)
class SeriesDiagnostics(Storable):
    """The check, history and model of one series. A field is None if the method lacks it.

    Attributes
    ----------
    check : ReturnCheck
    zero_count : int
        The number of zero returns.
    history : tuple of two ndarrays, or None
        m rows of the dataset. Then, in shape (2, 3, m), the smoothed and the filtered volatility at
        them, each with its 95% limits.
    jumps : Jumps or None
    model : dict or None
        The key `model` of a summary.
    """

    check: ReturnCheck
    zero_count: int
    history: tuple[Array, Array] | None = None
    jumps: Jumps | None = None
    model: dict[str, Any] | None = None


def check_returns(law: GridLaw, squares: Array, rounding: Array) -> ReturnCheck:
    """Compare one series' returns with the normal mixture that a law of log V implies.

    Parameters
    ----------
    law : GridLaw
        One-dimensional.
    squares : ndarray, shape (n,)
        increment^2 / dt.
    rounding : ndarray
        Equally likely values of the variance that rounding adds to V.

    Returns
    -------
    ReturnCheck
    """
    variances = np.exp(law.axes[0]) + np.median(rounding)
    magnitudes, count = np.sqrt(np.sort(squares)), len(squares)

    def compute_cdf(sizes: Array) -> Array:
        return erf(sizes[:, None] / np.sqrt(2 * variances)) @ law.mass

    ranks = np.linspace(0, count - 1, min(count, CDF_POINT_COUNT)).astype(int)
    gap = float(np.abs(compute_cdf(magnitudes[ranks]) - (ranks + 0.5) / count).max())
    passed = gap < max(KOLMOGOROV_CRITICAL_VALUE / np.sqrt(count), NEGLIGIBLE_CDF_GAP)
    failures = () if passed else (f"the sizes of returns have another law (largest gap {gap:.1%})",)
    return ReturnCheck(gap, failures, *tabulate_tails(magnitudes, compute_cdf))


def tabulate_tails(magnitudes: Array, compute_cdf: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Compute `exceedances` and `survival` of a ReturnCheck from sorted `magnitudes`."""
    count = len(magnitudes)

    def tabulate_survival(ranks: Array, observed: Array) -> Array:
        return np.array([magnitudes[ranks], observed, 1 - compute_cdf(magnitudes[ranks])])

    levels = np.array([p for p in EXCEEDANCE_LEVELS if count * (1 - p) >= MIN_EXCEEDANCE_COUNT])
    tail_counts = np.unique(np.geomspace(1, count - 1, SURVIVAL_POINT_COUNT).astype(int))
    return (
        tabulate_survival((levels * count).astype(int), (1 - levels).round(6)),
        tabulate_survival(count - tail_counts, (tail_counts - 0.5) / count),
    )


def rescale_realised(realised: ArrayLike, returns: Array, dt: float) -> tuple[Array, float]:
    """Scale realised variances to the mean squared return, as they omit overnight variance.

    Parameters
    ----------
    realised : array_like
        Realised variances, NaN where missing.
    returns : ndarray, shape (n,)
        NaN where missing.
    dt : float

    Returns
    -------
    volatilities : ndarray
        The rescaled volatility per unit of time.
    factor : float
        The factor that was applied to the variances.
    """
    variances = as_numbers(realised, "realised variances").ravel()
    variances = variances[~np.isnan(variances)]
    if not len(variances):
        raise InputError("realised variances must be positive, and all are missing")
    if variances.min() <= 0:
        raise InputError(f"realised variances must be positive, not {variances.min():g}")
    factor = float(np.nanmean(returns**2) / variances.mean())
    return np.sqrt(variances * factor / dt), factor
