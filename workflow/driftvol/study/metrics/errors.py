"""Metrics for both problems.

A metric is a function `(outcome, truth)`. It returns a number, which is recorded under the metric's
name, or a mapping from column names to numbers, which is empty where the metric does not apply.
"""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.study.problems.base import Outcome, Truth

# The one column that holds an array. Aggregation reduces it to squared bias and variance.
WEIGHTED_ERROR = "weighted_error"


def compute_ise(outcome: Outcome, truth: Truth) -> dict[str, float]:
    """Compute the integrated squared error, which every study records as `loss`."""
    return {"loss": truth.loss(outcome.curve)}


def compute_coverage_fraction(limits: Array, values: Array) -> float:
    """Compute the fraction of `values` within `limits`, a pair (lower, upper)."""
    return float(np.mean((limits[0] <= values) & (values <= limits[1])))


def compute_sup_norm(outcome: Outcome, truth: Truth) -> float:
    """Compute the largest absolute error at the truth's points."""
    return float(np.max(np.abs(outcome(truth.points) - truth.values)))


def compute_weighted_error(outcome: Outcome, truth: Truth) -> dict[str, Array]:
    """Tabulate the weighted error, from which aggregation computes squared bias and variance."""
    if truth.problem.has_infinite_loss(outcome.curve):
        return {}
    return {WEIGHTED_ERROR: truth.problem.compute_weighted_error(outcome.curve).astype(np.float32)}
