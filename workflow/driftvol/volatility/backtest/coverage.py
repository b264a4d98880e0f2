"""Tests of forecasts of a tail with the given `probability`. Each returns its p-value.

The periods of the forecasts must not overlap. `breaches` is a boolean array (n,) in time order.
"""

import numpy as np
from scipy.special import bdtr, chdtrc, ndtr, xlogy

from driftvol.numerics.arrays import Array

# The Basel traffic light: the last 250 forecasts, and the distribution function of their number of
# breaches at which each zone ends.
BASEL_WINDOW, BASEL_ZONES = 250, {"green": 0.95, "yellow": 0.9999, "red": np.inf}


def compute_kupiec_p_value(breaches: Array, probability: float) -> float:
    """Test that the rate of breaches is `probability`, by its likelihood ratio."""
    counts = np.bincount(breaches, minlength=2)
    expected = len(breaches) * np.array([1 - probability, probability])
    return float(chdtrc(1, _compute_deviance(counts, expected)))


def compute_christoffersen_p_value(breaches: Array) -> float:
    """Test that a breach is independent of the one before, by the ratio of two Markov chains."""
    counts = np.bincount(2 * breaches[:-1] + breaches[1:], minlength=4).reshape(2, 2)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(len(breaches) - 1, 1)
    return float(chdtrc(1, _compute_deviance(counts, expected)))


def compute_shortfall_p_value(transforms: Array, probability: float) -> float:
    """Apply the unconditional test of expected shortfall of Du and Escanciano, on two sides.

    `transforms` (n,) has each forecast's probability of a result below the observed one. The
    statistic averages the breaches at all the levels over which expected shortfall averages.
    """
    violations = np.maximum(1 - transforms / probability, 0)
    error = np.sqrt(probability * (1 / 3 - probability / 4) / len(transforms))
    return float(2 * ndtr(-abs(violations.mean() - probability / 2) / error))


def find_basel_zone(breaches: Array, probability: float) -> str:
    """Find the zone of the last BASEL_WINDOW forecasts. Without a breach it is green."""
    recent = breaches[-BASEL_WINDOW:]
    cdf = bdtr(np.count_nonzero(recent), len(recent), probability) if recent.any() else 0
    return next(zone for zone, limit in BASEL_ZONES.items() if cdf < limit)


def _compute_deviance(counts: Array, expected: Array) -> float:
    return max(2 * float(np.sum(xlogy(counts, counts) - xlogy(counts, expected))), 0)
