"""Means over replications, with their Monte-Carlo standard errors."""

import math

import numpy as np

from driftvol.numerics.arrays import Array


def estimate_mean(values: Array) -> tuple[float, float]:
    """Estimate the mean and its standard error from the `values` (R,) that are not NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2 or np.isinf(values).any():
        return (float(values.mean()) if len(values) else math.nan), math.nan
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def estimate_ratio(numerator: Array, denominator: Array) -> tuple[float, float]:
    """Estimate a ratio of means, and its standard error by the delta method.

    The arrays are paired by replication, and the longer is truncated.
    """
    count = min(len(numerator), len(denominator))
    numerator, denominator = numerator[:count], denominator[:count]
    ratio = float(numerator.mean()) / float(denominator.mean() or np.nan)
    if np.isinf(numerator).any() or np.isinf(denominator).any():
        return ratio, math.nan
    return float(ratio), estimate_mean((numerator - ratio * denominator) / denominator.mean())[1]


def decompose_errors(errors: Array, mean_error: Array, count: int) -> tuple[Array, Array]:
    """Split each replication's squared error into its terms of squared bias and of variance.

    The means of the terms over all replications are unbiased, and their standard errors are those
    of the delta method.

    Parameters
    ----------
    errors : ndarray, shape (r, m)
        Weighted errors of some of the replications.
    mean_error : ndarray, shape (m,)
        The mean over all `count` replications.
    count : int

    Returns
    -------
    squared_bias, variance : ndarray, shape (r,)
    """
    variance = np.sum((errors - mean_error) ** 2, axis=1) * count / (count - 1)
    return np.sum(np.square(errors, dtype=float), axis=1) - variance, variance
