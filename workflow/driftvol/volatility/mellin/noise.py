"""The Mellin transform of chi-squared noise, for one series or a correlated pair."""

from functools import reduce

import numpy as np
from scipy.special import loggamma

from driftvol.numerics.arrays import Array

# The series is cut where z^k falls below exp(-SERIES_LOG_TOLERANCE), plus EXTRA_TERM_COUNT terms
# for the growth of its coefficients. Both were chosen during development.
SERIES_LOG_TOLERANCE, EXTRA_TERM_COUNT = 25, 30


def compute_noise_transform(frequencies: list[Array], c: Array, correlation: float) -> Array:
    """Compute E[U^(c - 1 + it)] for squared standard normal noise U.

    Parameters
    ----------
    frequencies : list of d ndarrays
        The values of t along each axis.
    c : ndarray, shape (d,)
    correlation : float
        The correlation of the two normal variables; 0 if d = 1.

    Returns
    -------
    ndarray of complex, with one axis for each of `frequencies`
    """
    powers = [line - 1 + 1j * t for line, t in zip(c, frequencies, strict=True)]
    factors = [np.exp(a * np.log(2) + loggamma(a + 0.5)) / np.sqrt(np.pi) for a in powers]
    transform = reduce(np.multiply.outer, factors)
    if not correlation:
        return transform
    return transform * _evaluate_hypergeometric(powers[0], powers[1], correlation**2)


def _evaluate_hypergeometric(a: Array, b: Array, z: float) -> Array:
    """Evaluate 2F1(-a, -b; 1/2; z) for every pair, as a matrix product over its series terms."""
    k = np.arange(int(-SERIES_LOG_TOLERANCE / np.log(max(z, 1e-9))) + EXTRA_TERM_COUNT)
    shared = np.sqrt(z / ((k + 0.5) * (k + 1)))
    left, right = (np.cumprod((k - power[:, None]) * shared, axis=1) for power in (a, b))
    return 1 + left @ right.T
