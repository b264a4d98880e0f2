"""Fisher scoring for a log-likelihood with a normal prior, within a trust region."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_evidence import QuadraticModel

MIN_CURVATURE_RATIO = 0.3  # of Powell's damping, which keeps the precision positive definite

type Bound = Array | float


class Evaluated(Protocol):
    """A model at one value of its parameters."""

    @property
    def log_likelihood(self) -> float: ...


@dataclass(frozen=True, eq=False)
class ScoringResult[Point]:
    """The last accepted `point`, and the `quadratic` model and `step` of the last iteration."""

    point: Point
    quadratic: QuadraticModel
    step: Array
    converged: bool


class ScoringProblem[Point: Evaluated](ABC):
    """The parts of `maximise_posterior` that depend on the model. Iterations count from 0."""

    max_iteration_count = 40  # several times what a converging fit takes
    max_trial_count = 20  # in one line search; halving then shortens a step a million times
    max_evaluation_count = sys.maxsize  # in all line searches
    backtracking_limits = 0.5, 0.5  # of the factor that shortens a rejected step
    negligible_slope = 0.0  # a step with a smaller first-order gain is accepted in any case
    secant_count = 0  # earlier steps that correct the information

    @abstractmethod
    def evaluate_step(self, point: Point, step: Array) -> Point:
        """Evaluate the model at the parameters of `point` plus `step`."""

    @abstractmethod
    def build_quadratic(self, point: Point, prior_variance: Array) -> QuadraticModel:
        """Compute the gradient and the information at `point`."""

    def update_prior(self, quadratic: QuadraticModel, iteration: int) -> Array:
        """Choose the prior variances (p,) for this iteration."""
        return quadratic.prior_variance

    def compute_step_bounds(self, point: Point) -> tuple[Bound, Bound]:
        """Compute the box, around zero, that contains the step. Equal bounds fix a parameter."""
        return -np.inf, np.inf

    def compute_step_norm(self, point: Point, step: Array) -> float:
        """Measure `step` in units of the trust radius. A step with a norm above 1 is shortened."""
        return 0.0

    def should_stop_before(self, iteration: int, step: Array, predicted_gain: float) -> bool:
        """Tell whether the fit has converged without `step`."""
        return False

    def should_stop_after(self, iteration: int, predicted_gain: float, slope: float) -> bool:
        """Tell whether it has converged after a step of first-order gain `slope` (NaN if none)."""
        return False


def maximise_posterior[Point: Evaluated](
    problem: ScoringProblem[Point], point: Point, prior_variance: Array
) -> ScoringResult[Point]:
    """Iterate from `point` until convergence, a limit of `problem`, or a failed line search."""
    history: deque[tuple[Array, Array]] = deque(maxlen=problem.secant_count)
    quadratic, budget = problem.build_quadratic(point, prior_variance), problem.max_evaluation_count
    last_iteration = problem.max_iteration_count - 1
    for iteration in range(last_iteration + 1):
        quadratic = replace(quadratic, prior_variance=problem.update_prior(quadratic, iteration))
        gradient, variance = quadratic.posterior_gradient, quadratic.prior_variance
        precision = quadratic.precision
        for secant, decrease in history:
            precision = correct_precision(precision, secant, decrease + secant / variance)
        step = solve_in_box(precision, gradient, *problem.compute_step_bounds(point))
        predicted_gain = float(step @ gradient) / 2
        if problem.should_stop_before(iteration, step, predicted_gain):
            return ScoringResult(point, quadratic, step, True)
        step = step / max(problem.compute_step_norm(point, step), 1)
        for _ in range(min(problem.max_trial_count, budget)):
            trial, slope = problem.evaluate_step(point, step), float(step @ gradient)
            budget -= 1
            penalty = float(step @ ((quadratic.offset + step / 2) / variance))
            gain = trial.log_likelihood - point.log_likelihood - penalty
            if gain >= 0 or slope < problem.negligible_slope:
                point = trial
                break
            # The maximum of the parabola through the two values and the slope; NaN gives `low`.
            low, high = problem.backtracking_limits
            step = step * min(high, max(low, slope / (2 * (slope - gain))))
        else:
            slope = np.nan
        converged = bool(problem.should_stop_after(iteration, predicted_gain, slope))
        if converged or np.isnan(slope) or not budget or iteration == last_iteration:
            break
        previous, quadratic = quadratic, problem.build_quadratic(point, variance)
        history.append((step, previous.gradient - quadratic.gradient))
    return ScoringResult(point, quadratic, step, converged)


def correct_precision(precision: Array, step: Array, observed: Array) -> Array:
    """Apply a damped BFGS update, for the `observed` decrease of the gradient over `step`.

    The information is not the curvature of the log-likelihood if the model is misspecified.
    """
    expected = precision @ step
    ratio = (observed @ step) / (expected @ step)
    if ratio < MIN_CURVATURE_RATIO:
        observed = expected + (1 - MIN_CURVATURE_RATIO) / (1 - ratio) * (observed - expected)
    precision = precision + np.outer(observed, observed / (observed @ step))
    return precision - np.outer(expected, expected / (expected @ step))


def solve_in_box(precision: Array, gradient: Array, low: Bound, high: Bound) -> Array:
    """Maximise gradient @ step - step @ precision @ step / 2 in a box, by the active set method."""
    step, inside = np.zeros_like(gradient), np.full(len(gradient), low < high)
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
        released = ~inside & np.where(residual > 0, step < high, step > low)
        if not released.any():
            break
        inside[released.argmax()] = True
    return step
