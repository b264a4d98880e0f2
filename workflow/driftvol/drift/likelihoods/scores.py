"""From the filter's innovations to least-squares equations, whose solution is the scoring step.

For a law of whitened innovations, the equations of m steps are `design` @ step = `responses`, with
one row for each predicted mean and packed covariance, and for each parameter of the law.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import solve_triangular

from driftvol.drift.components.jumps import Jumps
from driftvol.drift.likelihoods.filter import Tape
from driftvol.numerics.arrays import Array

MIN_RELATIVE_INFORMATION = 1e-9  # keeps the information of a mixture positive definite


@dataclass(frozen=True, eq=False)
class Scores:
    """The responses of m steps, and what turns the derivatives of their predictions into a design.

    Attributes
    ----------
    log_likelihood : float
    responses : ndarray, shape (rows, m)
    factors : ndarray, shape (k (k + 3) / 2, m)
        Of the derivatives of the whitened predictions.
    weights : ndarray, shape (m,)
        Below 1 for an outlier or a jump.
    root : ndarray of shape (rows, rows), or None
        Of the information in one step, unless that is the identity.
    block : slice or None
        The parameters of the law.
    """

    log_likelihood: float
    responses: Array
    factors: Array
    weights: Array
    root: Array | None = None
    block: slice | None = None

    def build_design(self, derivatives: Array) -> Array:
        """Build the design (rows, m, p) from the predictions' `derivatives`, times `factors`."""
        if self.root is None:
            return derivatives
        design = np.tensordot(self.root[: len(derivatives)], derivatives, (0, 0))
        design[..., self.block] += (
            self.factors[0, :, None] * self.root[len(derivatives) :].T[:, None]
        )
        return design


def score_normal_law(tape: Tape, counts: Array, covariances: Array | None) -> Scores:
    """Score normal innovations with a robust tail. Pooled steps have `covariances` (m, k, k)."""
    k, roots, weights = tape.residuals.shape[1], np.sqrt(counts), np.sqrt(tape.weights)
    residuals, (first, second, scales) = tape.residuals.T * weights, _list_pairs(k)
    responses = _list_responses(residuals, residuals)
    log_likelihood = counts @ (tape.log_densities - k * np.log(2 * np.pi) / 2)
    if covariances is not None:
        spreads = tape.whiteners @ covariances @ tape.whiteners.mT
        responses[k:] += spreads[:, first, second].T * scales
        log_likelihood -= np.einsum("m,mii->", counts, spreads) / 2
    factors = np.vstack([*[roots * weights] * k, roots * scales])
    return Scores(log_likelihood, responses * roots, factors, tape.weights)


def score_mixture(tape: Tape, counts: Array, dt: Array, jumps: Jumps, block: slice) -> Scores:
    """Score innovations with `jumps`, whose parameters are `block`. `counts` are 0 or 1."""
    sample, weights = jumps.sample_innovations()
    _, _, slopes, own = jumps.score_innovations(sample, np.ones(len(weights)))
    expected = np.vstack([_list_responses(slopes, sample), own])
    information = expected * weights @ expected.T
    floors = MIN_RELATIVE_INFORMATION * (np.diag(information) + 1)
    root, k = np.linalg.cholesky(information + np.diag(floors)), len(sample)
    log_densities, posteriors, slopes, own = jumps.score_innovations(tape.residuals.T, dt)
    log_densities += np.log(np.diagonal(tape.whiteners, 0, 1, 2)).sum(axis=1)
    scores = np.vstack([_list_responses(slopes, tape.residuals.T), own])
    return Scores(
        counts @ (log_densities - k * np.log(2 * np.pi) / 2),
        solve_triangular(root, scores * counts, lower=True, check_finite=False),
        np.vstack([*[counts] * k, counts * _list_pairs(k)[2]]),
        (1 - posteriors) ** 2,
        root,
        block,
    )


@cache
def _list_pairs(k: int) -> tuple[Array, Array, Array]:
    """List the packed entries of a covariance, and the root of the information on each."""
    first, second = np.tril_indices(k)
    return first, second, np.where(first == second, 0.5**0.5, 1)[:, None]


def _list_responses(slopes: Array, values: Array) -> Array:
    """Stack the scores in the mean and covariance, if the log density falls by `slopes` (k, m)."""
    first, second, scales = _list_pairs(len(values))
    return np.vstack(
        [slopes, (slopes[first] * values[second] - (first == second)[:, None]) * scales]
    )
