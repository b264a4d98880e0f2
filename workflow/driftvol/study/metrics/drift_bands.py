"""The coverage of a drift estimate's confidence bands."""

import numpy as np

from driftvol.drift.result import Curve
from driftvol.study.problems.base import Outcome, Truth

COVERAGE_STRIDE = 4  # coverage is measured at every fourth point of the loss: a convention


def compute_coverage(outcome: Outcome, truth: Truth) -> dict[str, float]:
    """Compute the share of points in the 95% band, and whether the simultaneous band has all."""
    if not outcome.has_band:
        return {}
    curve = outcome.curve_with_uncertainty
    points, values = truth.points[::COVERAGE_STRIDE], truth.values[::COVERAGE_STRIDE]
    lower, upper = curve.band(points)
    shares = {"coverage": float(np.mean((lower <= values) & (values <= upper)))}
    if isinstance(curve, Curve):
        lower, upper = curve.band(points, simultaneous=True)
        shares["simultaneous_coverage"] = float(np.all((lower <= values) & (values <= upper)))
    return shares
