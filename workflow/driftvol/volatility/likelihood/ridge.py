"""The projection along which a joint law of log V is furthest from normal."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.likelihood.basis import SINES
from driftvol.volatility.likelihood.kernel import CellKernel
from driftvol.volatility.likelihood.scoring import GROUP_PRIOR, CellFit, compute_cell_scores

# All chosen during development.
DIRECTION_COUNT = 12
COVARIANCE_JITTER = 1e-3
MIN_CURVATURE = 1e-12  # guards a division


def find_ridge_direction(normal: CellFit, counts: Array, kernel: CellKernel, z: Array) -> Array:
    """Find the projection whose sines have the largest marginal likelihood.

    Parameters
    ----------
    normal : CellFit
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
    centred = z - normal.model.mass @ z
    covariance = (centred.T * normal.model.mass) @ centred + COVARIANCE_JITTER * np.eye(2)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    whitening = (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T

    def compute_direction(index: float) -> Array:
        angle = np.pi * index / DIRECTION_COUNT
        return whitening @ np.array([np.cos(angle), np.sin(angle)])

    sines = [SINES.evaluate_features(z @ compute_direction(i)) for i in range(DIRECTION_COUNT)]
    sine_scores = compute_cell_scores(kernel, normal.model, np.hstack(sines))
    weights, systems = np.maximum(counts, counts.sum() * normal.model.probabilities), []
    for direction_scores in np.split(sine_scores, DIRECTION_COUNT, axis=1):
        scores = np.hstack([normal.scores, direction_scores])
        systems.append(((scores.T * weights) @ scores, counts @ scores))
    return compute_direction(select_angle(systems, normal.quadratic.prior_variance, MIN_CURVATURE))


def select_angle(
    systems: list[tuple[Array, Array]], variance: Array, min_curvature: float
) -> float:
    """Find the fractional index with the largest evidence, by a parabola through three values.

    `systems` has the information and the gradient at each of some evenly spaced angles. The first
    parameters have the prior `variance`, and the others are the sines along that angle.
    """
    group, evidence = slice(len(variance), None), []
    for information, gradient in systems:
        padded = np.resize(variance, len(gradient))
        by_variance, _ = GROUP_PRIOR.compute_evidence(information, gradient, padded, group)
        evidence.append(np.logaddexp.reduce(by_variance))
    best = int(np.argmax(evidence))
    before, peak, after = np.take(evidence, [best - 1, best, best + 1], mode="wrap")
    return best + (after - before) / (2 * (2 * peak - before - after) + min_curvature)
