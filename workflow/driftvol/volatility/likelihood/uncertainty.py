"""The sampling and smoothing errors of the fitted coefficients."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.likelihood.blocks import Blocking
from driftvol.volatility.likelihood.scoring import CellFit
from driftvol.volatility.long_run import compute_batch_bounds, compute_error_components

# All chosen during development.
UNDERSMOOTHING_FACTOR = 30  # the errors are those of a fit with this multiple of the prior variance
DETECTED_BIAS_FRACTION = 0.5  # of the smoothing bias, in the difference from that fit
SMOOTHING_COMPONENT_COUNT = 40  # leading principal components that are kept


def estimate_coefficient_errors(
    solution: CellFit, cells: Array, blocking: Blocking
) -> tuple[Array, Array]:
    """Estimate the errors of an undersmoothed fit, which smoothing does not understate.

    Parameters
    ----------
    solution : CellFit
    cells : ndarray of int, shape (blocks,)
        The cell of each block, in time order.
    blocking : Blocking

    Returns
    -------
    sampling, smoothing : ndarray, shapes (k, p) and (j, p)
        Independent components of the error of p coefficients. k is the degrees of freedom.
    """
    frequencies = [
        np.bincount(batch, minlength=len(solution.scores)) / len(batch)
        for batch in np.split(cells, compute_batch_bounds(len(cells))[1:-1])
    ]
    effective_size = len(cells) / blocking.autocorrelation_time
    scores = compute_error_components(np.array(frequencies) @ solution.scores, effective_size)
    model, quadratic = solution.model, solution.quadratic
    variance = quadratic.prior_variance * UNDERSMOOTHING_FACTOR
    covariance = np.linalg.inv(quadratic.information + np.diag(1 / variance))
    sampling = scores @ covariance * len(cells) * blocking.weight
    bias = covariance @ (model.coefficients * (1 / quadratic.prior_variance - 1 / variance))
    # Keep the principal components of the resulting error in the masses.
    root = covariance / np.sqrt(variance * UNDERSMOOTHING_FACTOR)[:, None]
    features = solution.features - model.mass @ solution.features
    mass_errors = root @ (features.T * model.mass)
    leading = np.linalg.eigh(mass_errors @ mass_errors.T)[1][:, -SMOOTHING_COMPONENT_COUNT:]
    return sampling, np.vstack([leading.T @ root, bias / DETECTED_BIAS_FRACTION])
