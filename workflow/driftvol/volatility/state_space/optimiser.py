"""The posterior mode of the parameters, by Fisher scoring with secant corrections."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.fisher_scoring import ScoringProblem, maximise_posterior
from driftvol.numerics.prior_evidence import QuadraticModel
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.priors import (
    LOWER_BOUNDS,
    MAX_STEPS,
    UPPER_BOUNDS,
    update_prior_variance,
)

# All chosen during development.
CONVERGENCE_TOLERANCE = 0.05  # on the gain in log posterior that a full step predicts
UNDAMPED_STEP_COUNT = 6  # later updates of the prior variances are damped, to prevent cycles
MAX_LOG_MASS_STEP, NEGLIGIBLE_LOG_MASS = 2.5, -7.0


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The log-likelihood of `model`, and its first two derivatives by the parameters.

    Attributes
    ----------
    model : Model
    log_likelihood : float
    gradient : ndarray, shape (PARAMETER_COUNT,)
    information : ndarray, shape (PARAMETER_COUNT, PARAMETER_COUNT)
        The sum of the outer products of the returns' scores.
    """

    model: Model
    log_likelihood: float
    gradient: Array
    information: Array


@dataclass(frozen=True, eq=False)
class ParameterPosterior:
    """An evaluation, with the mask of `free` parameters and their normal prior."""

    evaluation: Evaluation
    free: Array
    prior_mean: Array
    prior_variance: Array
    converged: bool = False

    @property
    def offset(self) -> Array:
        """The free parameters less their prior means."""
        return np.where(self.free, self.evaluation.model.parameters - self.prior_mean, 0)

    @property
    def quadratic(self) -> QuadraticModel:
        """The log posterior to second order."""
        gradient, information = self.evaluation.gradient, self.evaluation.information
        return QuadraticModel(self.offset, gradient, information, self.prior_variance)


@dataclass
class _ParameterProblem(ScoringProblem[Evaluation]):
    evaluate: Callable[[Model], Evaluation]
    start: ParameterPosterior
    unchecked_gain: float

    # All chosen during development.
    max_iteration_count = max_trial_count = max_evaluation_count = 80
    backtracking_limits, negligible_slope, secant_count = (0.1, 0.5), CONVERGENCE_TOLERANCE / 4, 4

    def evaluate_step(self, point: Evaluation, step: Array) -> Evaluation:
        return self.evaluate(point.model.move_parameters(step))

    def build_quadratic(self, point: Evaluation, prior_variance: Array) -> QuadraticModel:
        return replace(self.start, evaluation=point, prior_variance=prior_variance).quadratic

    def update_prior(self, quadratic: QuadraticModel, iteration: int) -> Array:
        if iteration == 0:
            return quadratic.prior_variance
        damping = min(1, UNDAMPED_STEP_COUNT / iteration) ** 2
        return update_prior_variance(quadratic, self.start.free, damping)

    def compute_step_bounds(self, point: Evaluation) -> tuple[Array, Array]:
        parameters, radius = point.model.parameters, np.where(self.start.free, MAX_STEPS, 0)
        low, high = LOWER_BOUNDS - parameters, UPPER_BOUNDS - parameters
        return np.clip(low, -radius, 0), np.clip(high, 0, radius)

    def compute_step_norm(self, point: Evaluation, step: Array) -> float:
        """Compute the largest change of a relevant log mass, over MAX_LOG_MASS_STEP."""
        model = point.model
        change = model.grid.features @ step[index.DENSITY]
        change -= np.exp(model.log_mass) @ change
        is_relevant = model.log_mass + np.maximum(change, 0) > NEGLIGIBLE_LOG_MASS
        return np.abs(change[is_relevant]).max() / MAX_LOG_MASS_STEP

    def should_stop_before(self, iteration: int, step: Array, predicted_gain: float) -> bool:
        is_small = predicted_gain < CONVERGENCE_TOLERANCE and (iteration > 1 or not step.any())
        return is_small or self.is_unchecked(predicted_gain)

    def is_unchecked(self, predicted_gain: float) -> bool:
        return 0 < predicted_gain < self.unchecked_gain


def find_mode(
    evaluate: Callable[[Model], Evaluation], start: ParameterPosterior, unchecked_gain: float = 0.0
) -> ParameterPosterior:
    """Iterate from `start`, estimating the prior variances again at each step.

    A step that predicts less than `unchecked_gain` is the last. The result then has its parameters,
    and the derivatives from before it.
    """
    problem = _ParameterProblem(evaluate, start, unchecked_gain)
    result = maximise_posterior(problem, start.evaluation, start.prior_variance)
    point, quadratic = result.point, result.quadratic
    if result.converged and problem.is_unchecked(result.step @ quadratic.posterior_gradient / 2):
        point = replace(point, model=point.model.move_parameters(result.step))
    variance = quadratic.prior_variance
    return replace(start, evaluation=point, prior_variance=variance, converged=result.converged)
