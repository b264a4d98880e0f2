"""A claim of a source, with its test statistic and the verdict."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from driftvol.study.design.job import Variant

# Standard errors by which a statistic must exceed its limit. Three, not two, because the worst of
# up to 30 cells is tested.
CRITICAL_VALUE = 3


class Claim(NamedTuple):
    """The `statement` holds for `model` if the `quantity`, as `measured`, is at most `limit`."""

    source: str
    statement: str
    quantity: str
    model: Variant
    limit: float
    measured: float
    error: float
    failure: str = "fails"
    success: str = "holds"

    @property
    def verdict(self) -> str:
        """One of `success`, "holds within error" and `failure`."""
        if self.measured <= self.limit:
            return self.success
        is_within_error = self.measured <= self.limit + CRITICAL_VALUE * self.error
        return "holds within error" if is_within_error else self.failure


def select_worst_ratio(ratios: Iterable[tuple[float, float]], limit: float) -> tuple[float, float]:
    """Select the largest (ratio, error) pair, preferring those that clearly exceed `limit`."""
    return max(ratios, key=lambda pair: (pair[0] - CRITICAL_VALUE * pair[1] > limit, pair[0]))


def estimate_exponent(
    sizes: Sequence[float], means: Sequence[tuple[float, float]]
) -> tuple[float, float]:
    """Estimate the slope of log mean on log size, from independent (mean, error) pairs."""
    centred = np.log(sizes) - np.mean(np.log(sizes))
    weights, (values, errors) = centred / (centred @ centred), np.transpose(means)
    return float(weights @ np.log(values)), math.hypot(*(weights * errors / values))
