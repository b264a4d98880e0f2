"""Penalised Fisher scoring for cell counts with probabilities kernel @ softmax(features @ b)."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.likelihood.kernel import CellKernel

# All chosen during development.
CONTAMINATION_PROBABILITY = 1e-5  # of a uniformly distributed cell, which bounds the log-likelihood
UNPENALISED_VARIANCE = 400.0  # the prior variance of the first group of coefficients
CANDIDATE_VARIANCES = np.geomspace(1e-2, 1e5, 36)  # the prior variance of any other group
NULL_PROBABILITY = 0.5  # the prior probability that a group is zero
MAX_ITERATION_COUNT = 40
UNDAMPED_ITERATION_COUNT = 6  # later updates of the prior variances are damped, to prevent cycles
MAX_HALVING_COUNT = 20
CONVERGENCE_TOLERANCE = 2e-2  # on the gain in log-likelihood that a full step predicts
STEP_TOLERANCE = CONVERGENCE_TOLERANCE / 10  # on the first-order gain of the step that was taken
# Floors that avoid slow subnormal numbers and division by zero.
MIN_LOGIT, MIN_MASS, MIN_EIGENVALUE = -200, 1e-15, 1e-12


@dataclass(frozen=True, eq=False)
class Solution:
    """The maximum of the penalised likelihood, and the linearisation of the last iteration.

    Attributes
    ----------
    coefficients, prior_variance : ndarray, shape (p,)
    features : ndarray, shape (nodes, p)
    mass : ndarray, shape (nodes,)
    cell_probabilities : ndarray, shape (cells,)
    scores : ndarray, shape (cells, p)
        The gradient of each cell's log-probability.
    information : ndarray, shape (p, p)
    converged : bool
        False if the iteration limit was reached, or if the line search failed before convergence.
    """

    coefficients: Array
    features: Array
    mass: Array
    cell_probabilities: Array
    scores: Array
    information: Array
    prior_variance: Array
    converged: bool

    def compute_degrees_of_freedom(self) -> float:
        """Compute the effective number of coefficients."""
        precision = self.information + np.diag(1 / self.prior_variance)
        return float(np.trace(np.linalg.solve(precision, self.information)))


def softmax(logits: Array) -> Array:
    """Normalise exp(logits) to unit sum, with no entry so small as to be subnormal."""
    weights = np.exp(np.maximum(logits - logits.max(), MIN_LOGIT))
    return weights / weights.sum()


def compute_cell_scores(
    kernel: CellKernel, mass: Array, probabilities: Array, features: Array
) -> Array:
    """Compute `Solution.scores` in single precision, which halves the cost of a fit."""
    weighted = np.subtract(features, mass @ features, dtype=np.float32, order="C")
    weighted *= (mass * (mass > MIN_MASS)).astype(np.float32)[:, None]
    return (kernel.single_precision @ weighted) / probabilities[:, None]


def maximise_likelihood(
    counts: Array, kernel: CellKernel, feature_groups: list[Array], start: Array
) -> Solution:
    """Fit the coefficients, and each group's prior variance by marginal likelihood.

    Parameters
    ----------
    counts : ndarray, shape (cells,)
    kernel : CellKernel
        The probability of each cell given each node.
    feature_groups : list of ndarrays, shape (nodes, size)
        The first group is unpenalised.
    start : ndarray
        The initial coefficients of the first group. The others start at zero.

    Returns
    -------
    Solution
    """
    features, total = np.hstack(feature_groups), counts.sum()
    ends = np.cumsum([group.shape[1] for group in feature_groups])
    groups = list(map(slice, ends[:-1], ends[1:], strict=True))
    coefficients = np.append(start, np.zeros(ends[-1] - ends[0]))
    variance = np.where(np.arange(ends[-1]) < ends[0], UNPENALISED_VARIANCE, CANDIDATE_VARIANCES[0])

    def evaluate_model(coefficients: Array) -> tuple[Array, Array, float]:
        mass = softmax(features @ coefficients)
        probabilities = kernel @ mass + CONTAMINATION_PROBABILITY / len(counts)
        return mass, probabilities, float(counts @ np.log(probabilities))

    mass, probabilities, log_likelihood = evaluate_model(coefficients)
    converged = False
    for iteration in range(MAX_ITERATION_COUNT):
        scores = compute_cell_scores(kernel, mass, probabilities, features)
        # Weights above the expected counts shorten the step where the observed counts exceed them.
        weights = np.maximum(total * probabilities, (total * probabilities + counts) / 2)
        scaled = scores * np.sqrt(weights)[:, None]  # so that BLAS computes only one triangle
        information, gradient = scaled.T @ scaled, counts @ scores
        if iteration:
            linear_term = gradient + information @ coefficients
            damping = min(1, UNDAMPED_ITERATION_COUNT / iteration)
            for group in groups:
                target = estimate_prior_variance(information, linear_term, variance, group)
                variance[group] *= (target / variance[group]) ** damping
        gradient = gradient - coefficients / variance
        step = np.linalg.solve(information + np.diag(1 / variance), gradient)
        gain = gradient @ step / 2
        objective = log_likelihood - coefficients**2 @ (0.5 / variance)
        for _ in range(MAX_HALVING_COUNT):
            trial = coefficients + step
            trial_model = evaluate_model(trial)
            if accepted := trial_model[2] - trial**2 @ (0.5 / variance) >= objective:
                coefficients, (mass, probabilities, log_likelihood) = trial, trial_model
                break
            step /= 2
        if iteration > 1 and (gain < CONVERGENCE_TOLERANCE or gradient @ step < STEP_TOLERANCE):
            converged = bool(accepted or gain < CONVERGENCE_TOLERANCE)
            break
    return Solution(
        coefficients, features, mass, probabilities, scores, information, variance, converged
    )


def estimate_prior_variance(
    information: Array,
    linear_term: Array,
    variance: Array,
    group: slice,
    candidates: Array = CANDIDATE_VARIANCES,
    null_probability: float = NULL_PROBABILITY,
) -> float:
    """Find the group's variance whose degrees of freedom equal their posterior mean.

    The parameters are those of `compute_variance_evidence`.
    """
    evidence, degrees = compute_variance_evidence(
        information, linear_term, variance, group, candidates, null_probability
    )
    mean_degrees = softmax(evidence) @ degrees
    return float(np.exp(np.interp(mean_degrees, degrees, np.log(candidates))))


def compute_variance_evidence(
    information: Array,
    linear_term: Array,
    variance: Array,
    group: slice,
    candidates: Array = CANDIDATE_VARIANCES,
    null_probability: float = NULL_PROBABILITY,
) -> tuple[Array, Array]:
    """Evaluate each of `candidates` as the prior variance of one group.

    Parameters
    ----------
    information : ndarray, shape (p, p)
    linear_term : ndarray, shape (p,)
        The log-likelihood is taken to be linear_term @ b - b @ information @ b / 2.
    variance : ndarray, shape (p,)
        The prior variances. Those outside `group` are held fixed.
    group : slice
    candidates : ndarray
        Ascending variances. The first stands for zero.
    null_probability : float
        The prior probability of the first candidate.

    Returns
    -------
    log_posterior, degrees_of_freedom : ndarray, shaped like `candidates`
    """
    rest = np.ones(len(linear_term), dtype=bool)
    rest[group] = False
    coupling = information[rest, group]
    rest_precision = information[np.ix_(rest, rest)] + np.diag(1 / variance[rest])
    regression = np.linalg.solve(rest_precision, coupling).T
    eigenvalues, eigenvectors = np.linalg.eigh(information[group, group] - regression @ coupling)
    score = (linear_term[group] - regression @ linear_term[rest]) @ eigenvectors
    signal = np.outer(candidates, np.maximum(eigenvalues, MIN_EIGENVALUE))
    terms = candidates[:, None] * score**2 / (1 + signal) - np.log1p(signal)
    evidence = terms.sum(axis=1) / 2
    evidence[0] += np.log(len(candidates) * null_probability / (1 - null_probability))
    return evidence, (signal / (1 + signal)).sum(axis=1)
