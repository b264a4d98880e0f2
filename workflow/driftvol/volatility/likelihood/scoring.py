"""Penalised Fisher scoring for cell counts with probabilities kernel @ softmax(features @ b)."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.fisher_scoring import ScoringProblem, maximise_posterior
from driftvol.numerics.prior_evidence import QuadraticModel, VariancePrior
from driftvol.volatility.likelihood.kernel import CellKernel

# All chosen during development.
CONTAMINATION_PROBABILITY = 1e-5  # of a uniformly distributed cell, which bounds the log-likelihood
UNPENALISED_VARIANCE = 400.0  # the prior variance of the first group of coefficients
GROUP_PRIOR = VariancePrior(np.geomspace(1e-2, 1e5, 36), null_probability=0.5)  # of any other
UNDAMPED_ITERATION_COUNT = 6  # later updates of the prior variances are damped, to prevent cycles
CONVERGENCE_TOLERANCE = 2e-2  # on the gain in log-likelihood that a full step predicts
STEP_TOLERANCE = CONVERGENCE_TOLERANCE / 10  # on the first-order gain of the step that was taken
MIN_LOGIT, MIN_MASS = -200, 1e-15  # floors that avoid slow subnormal numbers


@dataclass(frozen=True, eq=False)
class CellModel:
    """The node `mass` (nodes,) and cell `probabilities` (cells,) that `coefficients` (p,) give."""

    coefficients: Array
    mass: Array
    probabilities: Array
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class CellFit:
    """The maximum of the penalised likelihood, and the linearisation of the last iteration.

    Attributes
    ----------
    model : CellModel
    features : ndarray, shape (nodes, p)
    scores : ndarray, shape (cells, p)
        The gradient of each cell's log-probability.
    quadratic : QuadraticModel
    converged : bool
        False if the iteration limit was reached, or if the line search failed before convergence.
    """

    model: CellModel
    features: Array
    scores: Array
    quadratic: QuadraticModel
    converged: bool

    def compute_degrees_of_freedom(self) -> float:
        """Compute the effective number of coefficients."""
        smoother = np.linalg.solve(self.quadratic.precision, self.quadratic.information)
        return float(np.trace(smoother))


def softmax(logits: Array) -> Array:
    """Normalise exp(logits) to unit sum, with no entry so small as to be subnormal."""
    weights = np.exp(np.maximum(logits - logits.max(), MIN_LOGIT))
    return weights / weights.sum()


def compute_cell_scores(kernel: CellKernel, model: CellModel, features: Array) -> Array:
    """Compute `CellFit.scores` in single precision, which halves the cost of a fit."""
    mass = model.mass
    weighted = np.subtract(features, mass @ features, dtype=np.float32, order="C")
    weighted *= (mass * (mass > MIN_MASS)).astype(np.float32)[:, None]
    return (kernel.single_precision @ weighted) / model.probabilities[:, None]


@dataclass
class _CellProblem(ScoringProblem[CellModel]):
    counts: Array
    kernel: CellKernel
    features: Array
    groups: list[slice]

    def evaluate_model(self, coefficients: Array) -> CellModel:
        mass = softmax(self.features @ coefficients)
        probabilities = self.kernel @ mass + CONTAMINATION_PROBABILITY / len(self.counts)
        log_likelihood = float(self.counts @ np.log(probabilities))
        return CellModel(coefficients, mass, probabilities, log_likelihood)

    def evaluate_step(self, point: CellModel, step: Array) -> CellModel:
        return self.evaluate_model(point.coefficients + step)

    def build_quadratic(self, point: CellModel, prior_variance: Array) -> QuadraticModel:
        self.scores = compute_cell_scores(self.kernel, point, self.features)
        # Weights above the expected counts shorten the step where the observed counts exceed them.
        expected = self.counts.sum() * point.probabilities
        weights = np.maximum(expected, (expected + self.counts) / 2)
        scaled = self.scores * np.sqrt(weights)[:, None]  # so that BLAS computes only one triangle
        gradient = self.counts @ self.scores
        return QuadraticModel(point.coefficients, gradient, scaled.T @ scaled, prior_variance)

    def update_prior(self, quadratic: QuadraticModel, iteration: int) -> Array:
        if iteration == 0:
            return quadratic.prior_variance
        damping = min(1, UNDAMPED_ITERATION_COUNT / iteration)
        return GROUP_PRIOR.update_groups(quadratic, self.groups, damping)

    def should_stop_after(self, iteration: int, predicted_gain: float, slope: float) -> bool:
        return iteration > 1 and (predicted_gain < CONVERGENCE_TOLERANCE or slope < STEP_TOLERANCE)


def maximise_likelihood(
    counts: Array, kernel: CellKernel, feature_groups: list[Array], start: Array
) -> CellFit:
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
    """
    ends = np.cumsum([group.shape[1] for group in feature_groups])
    groups = list(map(slice, ends[:-1], ends[1:], strict=True))
    problem = _CellProblem(counts, kernel, np.hstack(feature_groups), groups)
    model = problem.evaluate_model(np.append(start, np.zeros(ends[-1] - ends[0])))
    variance = np.full(ends[-1], GROUP_PRIOR.candidates[0])
    variance[: ends[0]] = UNPENALISED_VARIANCE
    mode = maximise_posterior(problem, model, variance)
    return CellFit(mode.point, problem.features, problem.scores, mode.quadratic, mode.converged)
