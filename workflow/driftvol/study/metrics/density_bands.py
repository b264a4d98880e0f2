"""The coverage of a density estimate's confidence band."""

import numpy as np

from driftvol.study.problems.base import Outcome, Truth
from driftvol.volatility.mellin.result import MellinResult


def compute_coverage(outcome: Outcome, truth: Truth) -> dict[str, float]:
    """Compute the share of the central points at which the 95% band contains the density."""
    # Only MellinEstimator's band includes the bias, at the cost of a likelihood fit.
    if isinstance(outcome.curve, MellinResult) or not outcome.has_band:
        return {}
    lower, upper = outcome.curve_with_uncertainty.band(truth.points)
    return {"coverage": float(np.mean((lower <= truth.values) & (truth.values <= upper)))}
