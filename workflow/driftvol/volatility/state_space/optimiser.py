"""The posterior mode of the parameters, by Fisher scoring with secant corrections."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.priors import (
    LOWER_BOUNDS,
    MAX_STEPS,
    UPPER_BOUNDS,
    select_prior_variance,
)

# All chosen during development.
CONVERGENCE_TOLERANCE = 0.05  # on the gain in log posterior that a full step predicts
MAX_EVALUATION_COUNT = 80
UNDAMPED_STEP_COUNT = 6  # later updates of the prior variances are damped, to prevent cycles
SECANT_COUNT = 4
MIN_CURVATURE_RATIO = 0.3  # of Powell's damping, which keeps the matrix positive definite
MAX_LOG_MASS_STEP, NEGLIGIBLE_LOG_MASS = 2.5, -7.0
BACKTRACKING_LIMITS = 0.1, 0.5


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
class Posterior:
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
    def gradient(self) -> Array:
        """The gradient of the log posterior."""
        return self.evaluation.gradient - self.offset / self.prior_variance

    def update_prior(self, damping: float = 1.0) -> Posterior:
        """Move the prior variances the fraction `damping` of the way to those of the evidence."""
        information, variance = self.evaluation.information, self.prior_variance
        linear_term = self.evaluation.gradient + information @ self.offset
        selected = select_prior_variance(information, linear_term, variance, self.free)
        return replace(self, prior_variance=variance * (selected / variance) ** damping)

    def compute_step(self, secants: list[tuple[Array, Array]]) -> Array:
        """Compute the Newton step within the bounds.

        Each of `secants` is an earlier step and the fall of the likelihood's gradient over it.
        They correct the information by BFGS updates, as it is not the curvature of a wrong model.
        """
        precision = self.evaluation.information + np.diag(1 / self.prior_variance)
        for step, decrease in secants:
            expected, observed = precision @ step, decrease + step / self.prior_variance
            ratio = (observed @ step) / (expected @ step)
            if ratio < MIN_CURVATURE_RATIO:
                weight = (1 - MIN_CURVATURE_RATIO) / (1 - ratio)
                observed = expected + weight * (observed - expected)
            precision += np.outer(observed, observed / (observed @ step))
            precision -= np.outer(expected, expected / (expected @ step))
        parameters = self.evaluation.model.parameters
        return _solve_bounded(precision, self.gradient, parameters, self.free)


def _solve_bounded(precision: Array, gradient: Array, parameters: Array, free: Array) -> Array:
    """Maximise gradient @ step - step @ precision @ step / 2 in a box, by the active set method."""
    low = np.minimum(np.maximum(LOWER_BOUNDS - parameters, -MAX_STEPS), 0)
    high = np.maximum(np.minimum(UPPER_BOUNDS - parameters, MAX_STEPS), 0)
    step, inside = np.zeros_like(gradient), free.copy()
    for _ in range(len(step)):
        change = np.zeros_like(step)
        residual = gradient - precision @ step
        change[inside] = np.linalg.solve(precision[np.ix_(inside, inside)], residual[inside])
        limit = np.where(change < 0, low, high)
        fractions = np.divide(limit - step, change, out=np.ones_like(step), where=change != 0)
        blocking = fractions.argmin()
        if fractions[blocking] < 1:
            step += fractions[blocking] * change
            step[blocking], inside[blocking] = limit[blocking], False
            continue
        step += change
        residual = gradient - precision @ step
        released = free & ~inside & np.where(residual > 0, step < high, step > low)
        if not released.any():
            break
        inside[released.argmax()] = True
    return step


def _limit_density_step(model: Model, step: Array) -> Array:
    """Shorten `step` so that no relevant log mass changes by more than MAX_LOG_MASS_STEP."""
    change = model.grid.features @ step[index.DENSITY]
    change -= np.exp(model.log_mass) @ change
    relevant = model.log_mass + np.maximum(change, 0) > NEGLIGIBLE_LOG_MASS
    return step / max(np.abs(change[relevant]).max() / MAX_LOG_MASS_STEP, 1)


def maximise_posterior(
    evaluate: Callable[[Model], Evaluation], posterior: Posterior, unchecked_gain: float = 0.0
) -> Posterior:
    """Iterate from `posterior`, choosing the prior variances anew at each step.

    A step that predicts less than `unchecked_gain` is the last. The result then has its parameters,
    and the derivatives from before it.
    """
    secants: list[tuple[Array, Array]] = []
    evaluation_count = 0
    while evaluation_count < MAX_EVALUATION_COUNT:
        if secants:
            posterior = posterior.update_prior(min(1, UNDAMPED_STEP_COUNT / len(secants)) ** 2)
        step, current = posterior.compute_step(secants[-SECANT_COUNT:]), posterior.evaluation
        predicted = step @ posterior.gradient / 2
        if 0 < predicted < unchecked_gain:
            moved = replace(current, model=current.model.move_parameters(step))
            return replace(posterior, evaluation=moved, converged=True)
        if predicted < CONVERGENCE_TOLERANCE and (len(secants) > 1 or not step.any()):
            return replace(posterior, converged=True)
        step = _limit_density_step(current.model, step)
        while evaluation_count < MAX_EVALUATION_COUNT:
            trial = evaluate(current.model.move_parameters(step))
            evaluation_count += 1
            penalty = step @ ((posterior.offset + step / 2) / posterior.prior_variance)
            gain = trial.log_likelihood - current.log_likelihood - penalty
            slope = step @ posterior.gradient
            if gain > 0 or slope < CONVERGENCE_TOLERANCE / 4:
                secants.append((step, (current.gradient - trial.gradient) * posterior.free))
                posterior = replace(posterior, evaluation=trial)
                break
            # The maximum of the parabola through the two values and the slope.
            step = step * np.clip(slope / (2 * (slope - gain)), *BACKTRACKING_LIMITS)
    return replace(posterior, converged=False)
