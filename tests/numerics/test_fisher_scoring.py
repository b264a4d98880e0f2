"""Penalised Fisher scoring on a Poisson regression, against SciPy's optimisers."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import lsq_linear, minimize

from driftvol.numerics.fisher_scoring import ScoringProblem, maximise_posterior, solve_in_box
from driftvol.numerics.prior_evidence import QuadraticModel

DESIGN = np.random.default_rng(0).normal(size=(60, 3))
COUNTS = np.random.default_rng(1).poisson(np.exp(DESIGN @ [1.5, -1, 0.5]))
VARIANCE = np.array([4, 0.01, 1])


def evaluate_model(parameters):
    logs = DESIGN @ parameters
    return SimpleNamespace(parameters=parameters, log_likelihood=COUNTS @ logs - np.exp(logs).sum())


def compute_loss(parameters):
    return parameters**2 @ (0.5 / VARIANCE) - evaluate_model(parameters).log_likelihood


class PoissonProblem(ScoringProblem):
    information_factor, upper_bound, radius = 1, np.inf, np.inf

    def __init__(self, **settings):
        vars(self).update(settings, iterates=[], trial_count=0)

    def evaluate_step(self, point, step):
        self.trial_count += 1
        return evaluate_model(point.parameters + step)

    def build_quadratic(self, point, prior_variance):
        self.iterates.append(point.parameters)
        means = np.exp(DESIGN @ point.parameters)
        information = self.information_factor * DESIGN.T * means @ DESIGN
        gradient = (COUNTS - means) @ DESIGN
        return QuadraticModel(point.parameters, gradient, information, prior_variance)

    def compute_step_bounds(self, point):
        return -np.inf, self.upper_bound - point.parameters

    def compute_step_norm(self, point, step):
        return np.linalg.norm(step) / self.radius

    def should_stop_before(self, iteration, step, predicted_gain):
        return predicted_gain < 1e-9


def solve_problem(**settings):
    problem = PoissonProblem(**settings)
    return problem, maximise_posterior(problem, evaluate_model(np.zeros(3)), VARIANCE)


@pytest.mark.parametrize(
    "settings",
    [{}, {"upper_bound": 1.2}, {"radius": 0.2}, {"backtracking_limits": (0.1, 0.5)}],
    ids=str,
)
def test_iterates_ascend_within_the_trust_region_to_the_mode(settings):
    problem, result = solve_problem(**settings)
    bounds = [(None, problem.upper_bound)] * 3
    expected = minimize(compute_loss, np.zeros(3), bounds=bounds, tol=1e-14).x
    assert result.converged
    np.testing.assert_allclose(result.point.parameters, expected, atol=1e-5)
    for before, after in pairwise(problem.iterates):
        assert compute_loss(after) < compute_loss(before)
        assert np.linalg.norm(after - before) <= problem.radius + 1e-12


def test_secants_correct_a_wrong_information():
    assert not solve_problem(information_factor=8)[1].converged
    assert solve_problem(information_factor=8, secant_count=4)[1].converged


@pytest.mark.parametrize(
    "limit", ["max_iteration_count", "max_evaluation_count", "max_trial_count"]
)
def test_a_limit_ends_the_fit_without_convergence(limit):
    problem, result = solve_problem(**{limit: 1})
    assert not result.converged
    assert len(problem.iterates) == 1
    assert (problem.trial_count == 1) == (limit != "max_iteration_count")


@pytest.mark.parametrize("seed", range(5))
def test_steps_in_a_box_solve_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    design, response = rng.normal(size=(12, 6)), 3 * rng.normal(size=12)
    low, high = -rng.random(6), rng.random(6)
    low[0] = high[0] = 0
    expected = lsq_linear(design[:, 1:], response, (low[1:], high[1:]), "bvls").x
    actual = solve_in_box(design.T @ design, response @ design, low, high)
    np.testing.assert_allclose(actual, [0, *expected], atol=1e-12)
