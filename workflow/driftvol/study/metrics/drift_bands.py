"""The coverage of a drift estimate's confidence bands."""

from driftvol.drift.result import Curve
from driftvol.study.metrics.errors import compute_coverage_fraction
from driftvol.study.problems.base import Outcome, Truth

COVERAGE_STRIDE = 4  # coverage is measured at every fourth point of the loss: a convention


def compute_coverage(outcome: Outcome, truth: Truth) -> dict[str, float]:
    """Compute the pointwise and the simultaneous coverage of the 95% bands."""
    if not outcome.has_band:
        return {}
    curve = outcome.curve_with_uncertainty
    points, values = truth.points[::COVERAGE_STRIDE], truth.values[::COVERAGE_STRIDE]
    metrics = {"coverage": compute_coverage_fraction(curve.band(points), values)}
    if isinstance(curve, Curve):
        band = curve.band(points, simultaneous=True)
        metrics["simultaneous_coverage"] = float(compute_coverage_fraction(band, values) == 1)
    return metrics
