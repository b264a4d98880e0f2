"""Measurement noise, from the covariance of successive residuals."""

import numpy as np

from driftvol.drift.gp.priors import FLAT_PRIOR_SCALE, Priors
from driftvol.drift.gp.residuals import merge_bins
from driftvol.drift.gp.splines import LocatedStates, Spline
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import average_priors


def sum_adjacent_products(
    states: LocatedStates, z_scores: Array, deviations: Array, mask: Array
) -> Array:
    """Sum minus the products of n successive residuals by knot interval, giving (4, intervals).

    Two successive steps share one position, whose noise enters them with opposite signs. So the
    mean of these terms is the variance of the noise. Motion blur makes it negative. The pairs are
    at `states` (n - 1,), where `mask` is True.
    """
    scale = mask / (deviations[1:] * deviations[:-1])
    weights, products = scale * scale, -z_scores[1:] * z_scores[:-1] * scale
    terms = mask, weights, weights * states.position, products
    intervals = states.position.astype(np.intp)
    return np.array([np.bincount(intervals, term, states.size - 3) for term in terms])


def fit_noise_variance(sums: Array, priors: Priors, total: Array, correlation: float) -> Spline:
    """Smooth the mean products of bins.

    Parameters
    ----------
    sums : ndarray, shape (4, intervals)
        From `sum_adjacent_products`.
    priors : Priors
    total : ndarray, shape (size,)
        The variance of a residual at the nodes.
    correlation : float
        Of successive residuals.
    """
    basis, unit = priors.basis, float(np.median(total))
    count, weights, positions, products = merge_bins(sums, sums[0])
    weights = np.where(count > 0, weights, unit**-2)
    # Bartlett's variance of the lag-1 covariance of a first-order moving average.
    precision = np.sqrt(weights / (1 + 3 * correlation**2))
    design = basis.build_matrix(basis.to_states(positions / weights)) * precision[:, None]
    fit = average_priors(
        design * unit,
        products / weights * precision,
        np.full((basis.size, 1), FLAT_PRIOR_SCALE),
        priors.build_noise_factors(total / unit),
    )
    return Spline(basis, fit.mean * unit, fit.covariance * unit**2)
