"""Critical values of confidence bands."""

from statistics import NormalDist

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

DRAW_COUNT = 4000  # the coverage of a simulated 95% quantile has a standard error of 0.35%


def compute_pointwise_critical_value(level: float) -> float:
    """Compute the two-sided standard normal critical value at confidence `level`."""
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, not {level}")
    return NormalDist().inv_cdf((1 + level) / 2)


def compute_simultaneous_critical_value(covariance: Array, level: float) -> float:
    """Simulate the `level` quantile of max |z| for Gaussian errors with (m, m) `covariance`."""
    pointwise = compute_pointwise_critical_value(level)
    variance = np.diag(covariance)
    usable = np.isfinite(variance) & (variance > 0)
    if not usable.any():
        return pointwise
    deviation = np.sqrt(variance[usable])
    correlation = covariance[np.ix_(usable, usable)] / np.outer(deviation, deviation)
    root = compute_symmetric_root(correlation)
    errors = np.random.default_rng(0).standard_normal((DRAW_COUNT, len(root))) @ root
    return max(pointwise, float(np.quantile(np.abs(errors).max(axis=1), level)))


def compute_symmetric_root(covariances: Array) -> Array:
    """Compute the root of matrices (..., m, m) that the signs of eigenvectors do not affect."""
    values, vectors = np.linalg.eigh(covariances)
    return (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT


def with_variance(covariance: Array, variance: Array) -> Array:
    """Rescale an (m, m) `covariance` to the diagonal `variance`, keeping its correlations."""
    old = np.diag(covariance)
    scale = np.sqrt(np.divide(variance, old, out=np.zeros_like(old), where=old > 0))
    scaled = covariance * np.outer(scale, scale)
    np.fill_diagonal(scaled, variance)
    return scaled
