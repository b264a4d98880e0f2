"""The coverage of a density estimate's confidence band."""

from driftvol.study.metrics.errors import compute_coverage_fraction
from driftvol.study.problems.base import Outcome, Truth
from driftvol.volatility.mellin.result import MellinResult


def compute_coverage(outcome: Outcome, truth: Truth) -> dict[str, float]:
    """Compute the fraction of the central points at which the 95% band contains the density."""
    # Only MellinEstimator's band includes the bias, at the cost of a likelihood fit.
    if isinstance(outcome.curve, MellinResult) or not outcome.has_band:
        return {}
    band = outcome.curve_with_uncertainty.band(truth.points)
    return {"coverage": compute_coverage_fraction(band, truth.values)}
