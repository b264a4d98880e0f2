"""The projection along which a joint law of log V is furthest from normal."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.likelihood.basis import evaluate_sines
from driftvol.volatility.likelihood.kernel import CellKernel
from driftvol.volatility.likelihood.scoring import (
    Solution,
    compute_cell_scores,
    compute_variance_evidence,
)

# Both chosen during development.
DIRECTION_COUNT = 12
COVARIANCE_JITTER = 1e-3


def find_ridge_direction(normal: Solution, counts: Array, kernel: CellKernel, z: Array) -> Array:
    """Find the projection whose sines have the largest marginal likelihood.

    Parameters
    ----------
    normal : Solution
        The fit of a bivariate normal law.
    counts : ndarray, shape (cells,)
    kernel : CellKernel
    z : ndarray, shape (nodes, 2)
        The standardised nodes.

    Returns
    -------
    ndarray, shape (2,)
        The weights of a projection with unit variance.
    """
    centred = z - normal.mass @ z
    covariance = (centred.T * normal.mass) @ centred + COVARIANCE_JITTER * np.eye(2)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    whitening = (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
    probabilities = normal.cell_probabilities

    def compute_direction(index: float) -> Array:
        angle = np.pi * index / DIRECTION_COUNT
        return whitening @ np.array([np.cos(angle), np.sin(angle)])

    sines = np.hstack([evaluate_sines(z @ compute_direction(i)) for i in range(DIRECTION_COUNT)])
    sine_scores = compute_cell_scores(kernel, normal.mass, probabilities, sines)
    weights = np.maximum(counts, counts.sum() * probabilities)
    group, evidence = slice(len(normal.coefficients), None), []
    for each in np.split(sine_scores, DIRECTION_COUNT, axis=1):
        scores = np.hstack([normal.scores, each])
        information = (scores.T * weights) @ scores
        variance = np.resize(normal.prior_variance, scores.shape[1])
        by_variance, _ = compute_variance_evidence(information, counts @ scores, variance, group)
        evidence.append(np.logaddexp.reduce(by_variance))
    # Refine the maximum by parabolic interpolation.
    best = int(np.argmax(evidence))
    before, peak, after = np.take(evidence, [best - 1, best, best + 1], mode="wrap")
    return compute_direction(best + (after - before) / (2 * (2 * peak - before - after) + 1e-12))
