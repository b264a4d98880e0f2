"""The Gaussian filter, against statsmodels, a direct transcription and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from direct_drift import average_posteriors
from filter_models import create_model, create_steps, filter_directly
from samples import MODELS, assert_close, simulate_paths
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.stats import foldnorm, norm, truncnorm
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter
from track_samples import add_noise, simulate_ou

from driftvol import fit_drift
from driftvol.drift.components.boundary import Boundary, compute_limit_effects
from driftvol.drift.components.outliers import compute_robust_terms
from driftvol.drift.fitting.curve_priors import Prior
from driftvol.drift.fitting.posterior import CurvePosterior
from driftvol.drift.likelihoods.base import Quadratic
from driftvol.drift.likelihoods.gaussian import GaussianLikelihood
from driftvol.drift.likelihoods.pooling import PooledSteps

# The drift's matrix, s s', and the variance of the noise in each observed coordinate.
LINEAR_MODELS = {
    "scalar": ([[-1.3]], [[0.5]], [0.04]),
    "plane": ([[-1, 2], [-1.5, -0.6]], [[0.5, 0.2], [0.2, 0.3]], [0.04, 0.01]),
    "order 2": ([[0, 1], [-1, -0.5]], [[0, 0], [0, 0.6]], [0.02]),
}


def create_linear_case(name, exposure=0.0):
    matrix, diffusion, noise = map(np.array, LINEAR_MODELS[name])
    k, deviations = len(noise), np.sqrt(np.diag(diffusion))
    constants = list(2 * np.log(deviations[-k:]))
    constants += [np.arctanh(diffusion[0, 1] / deviations.prod())] if k == 2 else []

    def compute_curves(states):
        return np.column_stack([states @ matrix[-k:].T, np.tile(constants, (len(states), 1))])

    paths = 0.5 * simulate_ou(0.4, 25 * k, 12).reshape(25, k, -1).transpose(0, 2, 1)
    model = create_model(compute_curves, len(matrix), k, [*[0] * k, *noise, exposure])
    return model, paths


def evaluate_model(model, paths, dt=0.4, max_substep=np.inf):
    periods = np.zeros(len(model.basis.axes))
    return GaussianLikelihood(create_steps(paths, dt), periods, max_substep).evaluate(model)


@pytest.mark.parametrize("dt", [0.1, 1.5])
@pytest.mark.parametrize("name", LINEAR_MODELS)
def test_a_linear_model_has_the_likelihood_of_statsmodels(name, dt):
    (model, paths) = create_linear_case(name)
    (matrix, diffusion, noise) = map(np.array, LINEAR_MODELS[name])
    n, k = len(matrix), len(noise)
    blocks = expm(
        np.block([[-matrix, diffusion], [0 * matrix, matrix.T]]) * dt
    )  # Van Loan's method
    transition = blocks[n:, n:].T
    firsts = np.hstack([paths[:, 0], (paths[:, 1] - paths[:, 0]) / dt])[:, :n]
    covariance = np.atleast_2d(np.cov(firsts.T, bias=True)) - np.diag(np.pad(noise, (0, n - k)))
    covariance += 1e-4 * np.eye(n) * np.mean(np.diff(paths, axis=1) ** 2, axis=(0, 1))
    expected = 0.0
    for path in paths:
        kalman = KalmanFilter(k, n, design=np.eye(k, n), obs_cov=np.diag(noise), tolerance=0)
        kalman["transition"], kalman["selection"] = transition, np.eye(n)
        kalman["state_cov"] = transition @ blocks[:n, n:]
        kalman.bind(path.copy())
        kalman.initialize_known(firsts.mean(axis=0), covariance)
        expected += kalman.loglikeobs()[n - k + 1 :].sum()
    assert evaluate_model(model, paths, dt).log_likelihood == pytest.approx(expected, rel=1e-7)


def test_the_fit_reports_the_likelihood_of_its_own_curves():
    paths, dt = 1e3 * simulate_ou(0.1, 50), 0.1
    fit, starts = fit_drift(paths, dt, scheme="euler"), paths[:, :-1]
    densities = norm.logpdf(np.diff(paths), fit(starts) * dt, fit.diffusion(starts) * dt**0.5)
    assert fit.log_likelihood == pytest.approx(densities.sum(), abs=0.5)


def test_a_nonlinear_filter_equals_its_transcription():
    def compute_curves(x):
        return np.hstack([x - x**3, -0.7 + 0.3 * x])

    paths = add_noise(simulate_paths("shallow-well", 25, 15, 0.2), 0.2)
    first_law = paths[:, 0].mean(), paths[:, 0].var() + 1e-4 * np.mean(np.diff(paths) ** 2)
    curves = lambda x: x - x**3, lambda x: np.exp(-0.7 + 0.3 * x)
    expected = 0.0
    for path in paths:
        means, variances = filter_directly(path, 0.2, *curves, 0.01, first_law)
        expected += norm.logpdf(path[1:], means, np.sqrt(variances)).sum()
    model = create_model(compute_curves, 1, 1, [0, 0.01, 0])
    assert evaluate_model(model, paths, 0.2).log_likelihood == pytest.approx(expected, rel=1e-5)


def test_the_predicted_mean_has_a_local_error_of_fourth_order():
    model = create_model(lambda x: np.hstack([-(x**2), -20 + 0 * x]), 1, 1, [0, 0, 0])
    paths = np.linspace([1, 0], [1.001, 0], 25)

    def compute_error(dt):
        exact = solve_ivp(lambda t, x: -(x**2), (0, dt), paths[:, 0], rtol=1e-12, atol=1e-12).y[
            :, -1
        ]
        residuals = evaluate_model(model, np.column_stack([paths[:, 0], exact]), dt).residuals
        return abs(residuals.values.mean()) * np.sqrt(dt)

    assert np.log2(compute_error(0.08) / compute_error(0.04)) > 3.8


@pytest.mark.parametrize("case", ["plain", "exposure", "substeps", "euler", "exits", "walls"])
@pytest.mark.parametrize("name", LINEAR_MODELS)
def test_the_score_equals_finite_differences(name, case):
    model, paths = create_linear_case(name, 0.15 * (case == "exposure" and name != "order 2"))
    if case in ("exits", "walls"):
        limits = np.outer([-1, 1], np.abs(paths).max(axis=(0, 1)))
        boundary = Boundary(*[limits, limits * np.inf][:: 1 if case == "exits" else -1])
        model = replace(model, components=(boundary,))
    max_substep = {"substeps": 0.15, "euler": None}.get(case, np.inf)
    evaluation = evaluate_model(model, paths, 0.4, max_substep).exact
    rng = np.random.default_rng(0)
    for block in [*model.blocks, model.noise_levels, model.exposure][
        : -1 if name == "order 2" else None
    ]:
        direction = np.zeros(len(model.parameters))
        direction[block] = rng.normal(size=len(direction[block]))
        above, below = (
            evaluate_model(
                replace(model, parameters=model.parameters + h * direction), paths, 0.4, max_substep
            )
            for h in (1e-6, -1e-6)
        )
        expected = (above.log_likelihood - below.log_likelihood) / 2e-6
        # Simpson's rule approximates the derivatives, and a boundary's regression is held fixed.
        tolerance = 0.2 if model.components and name == "plane" else 0.01
        error = 0.1 * np.sqrt(direction @ evaluation.information @ direction)
        assert evaluation.gradient @ direction == pytest.approx(expected, rel=tolerance, abs=error)


def test_the_information_equals_that_of_the_predictions():
    (model, paths), drift = create_linear_case("scalar"), lambda x: -1.3 * x
    first_law = paths[:, 0].mean(), paths[:, 0].var()

    def predict(slope, log_variance, noise):
        curves = lambda x: drift(x) + slope * x, lambda x: 0.5 * np.exp(log_variance + 0 * x)
        laws = (
            filter_directly(path, 0.4, *curves, 0.04 + noise, first_law) for path in paths[..., 0]
        )
        return np.hstack(list(laws))

    centre = predict(0, 0, 0)
    changes = np.array([predict(*1e-6 * unit) - centre for unit in np.eye(3)]) / 1e-6
    scores = (changes / [np.sqrt(centre[1]), 2**0.5 * centre[1]]).reshape(3, -1)
    directions = np.zeros((3, len(model.parameters)))
    directions[0, model.blocks[0]] = model.basis.interpolate(model.basis.nodes)[0]
    directions[1, model.blocks[1]], directions[2, model.noise_levels] = model.diffusion.constant, 1
    actual = directions @ evaluate_model(model, paths).exact.information @ directions.T
    np.testing.assert_allclose(actual, scores @ scores.T, rtol=0.01)


@pytest.mark.parametrize("name", ["shallow-well", "cubic-field"])
def test_pooled_steps_have_the_likelihood_of_the_steps(name):
    def compute_curves(x):
        return np.hstack(
            [MODELS[name].drift(x), np.tile([-1, -1, 0.1][: 2 * len(x.T) - 1], (len(x), 1))]
        )

    steps = create_steps(simulate_paths(name, 300, 40), 0.1)
    steps = replace(steps, dt=steps.dt * np.random.default_rng(0).uniform(0.9, 1.1, len(steps)))
    k = steps.dimension
    model = create_model(compute_curves, k, k, [0] * (2 * k + 1), size=24)
    pooled = PooledSteps.from_steps(steps, model.basis, np.arange(len(steps)) < 7)
    assert pooled.counts.sum() == len(steps) > 4 * len(pooled.counts)
    expected, actual = (
        GaussianLikelihood(data, np.zeros(k), np.inf).evaluate(model) for data in (steps, pooled)
    )
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.003 * len(steps))
    drift = model.blocks[0]
    assert_close(
        actual.exact.information[drift, drift], expected.exact.information[drift, drift], 0.03
    )
    errors = np.sqrt(np.diag(expected.exact.information)[drift])
    assert np.all(
        np.abs(actual.exact.gradient - expected.exact.gradient)[drift] <= 0.5 * errors + 0.1
    )


def test_a_block_is_averaged_with_the_others_integrated_out():
    rng, blocks = np.random.default_rng(0), [slice(0, 6), slice(6, 9), slice(9, 11)]
    design, parameters = rng.normal(size=(30, 11)), rng.normal(size=11)
    response = design @ rng.normal(size=11) + rng.normal(size=30)
    fixed, alternatives = rng.normal(size=(6, 1)), list(rng.normal(size=(3, 6, 2)))
    priors = [
        Prior(np.zeros(6), fixed, alternatives),
        Prior(np.ones(3), np.eye(3)),
        Prior(np.ones(2), np.eye(2)),
    ]
    posterior = CurvePosterior(blocks, priors, [prior.fixed for prior in priors])
    quadratic = Quadratic(design.T @ (response - design @ parameters), design.T @ design)
    (system,) = posterior.average_blocks(quadratic, parameters, [0])
    own, others = design[:, :6], design[:, 6:]
    weighted = np.linalg.solve(np.eye(30) + others @ others.T, own).T
    equations = weighted @ (response - others.sum(axis=1)), weighted @ own, weighted @ own
    mean, covariance = average_posteriors(equations, fixed, alternatives)
    assert_close(system.posterior.mean, mean, 1e-3)
    assert_close(system.posterior.covariance, covariance, 1e-3)


@pytest.mark.parametrize("distance", [0.0, 0.7, 2.5])
@pytest.mark.parametrize("is_wall", [False, True])
def test_a_limit_has_the_effects_of_scipys_laws(distance, is_wall):
    def compute_effects(mean):
        law = foldnorm(abs(mean)) if is_wall else truncnorm(-mean, np.inf, mean)
        return np.array([law.mean() - mean, law.var() - 1])

    slopes = (compute_effects(distance + 1e-5) - compute_effects(distance - 1e-5)) / 2e-5
    expected = [*compute_effects(distance), *slopes]
    np.testing.assert_allclose(compute_limit_effects(distance, is_wall), expected, atol=1e-6)


@pytest.mark.parametrize("square", [3.0, 25.0, 40.0, 1e4])
def test_an_outliers_weight_is_the_slope_of_its_log_density(square):
    below, above = (compute_robust_terms(square + h, 5.0, 2)[1] for h in (-1e-4, 1e-4))
    assert compute_robust_terms(square, 5.0, 2)[0] == pytest.approx(
        (below - above) / 1e-4, rel=1e-4
    )
