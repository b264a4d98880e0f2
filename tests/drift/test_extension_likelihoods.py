"""The likelihoods of the extensions, against statsmodels, SciPy's laws and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from filter_models import create_model, create_steps
from scipy.linalg import expm
from scipy.special import expit, logsumexp
from scipy.stats import norm
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter
from track_samples import simulate_ou

from driftvol.drift.components.forcing import Forcing
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.mobility import Mobility
from driftvol.drift.components.offset import Offset
from driftvol.drift.dynamics.extended import ExtendedDynamics
from driftvol.drift.likelihoods.gaussian import GaussianLikelihood
from driftvol.drift.terms.covariates import NumericCovariate

DT, RATE, VARIANCE = 0.4, 1.3, 0.5
PATHS = 0.7 * simulate_ou(DT, 25, 12)
STEPS = create_steps(PATHS, DT)
# The exact mean and variance of each step's end.
MEANS = PATHS[:, :-1] * np.exp(-RATE * DT)
STEP_VARIANCE = VARIANCE * -np.expm1(-2 * RATE * DT) / (2 * RATE)


def create_extended_model(name, noise=0.0):
    model = create_model(
        lambda x: np.hstack([-RATE * x, np.log(VARIANCE) + 0 * x]), 1, 1, [0, noise, 0]
    )
    kind, parameters, fields = {
        "offset": (Offset, [-1.5, 0.4], [np.ones(1)]),
        "forcing": (Forcing, [0.3, -0.5, 0.2], []),
        "jumps": (Jumps, [-1.5, 0.8, 0.6], []),
        "mobility": (Mobility, [-1.0, 0.3], [np.zeros(1), np.full(1, 4.0), np.zeros(2)]),
    }[name]
    return model.add_extension(kind(np.array(parameters), None, model.units, *fields))


def evaluate_model(model, steps=STEPS):
    likelihood = GaussianLikelihood(steps, np.zeros(1), np.inf)
    # The paths' log variances converge over several evaluations.
    for _ in range(8 if model.find_extension(Mobility) else 0):
        likelihood.evaluate(model)
    return likelihood.evaluate(model)


@pytest.mark.parametrize("name", ["offset", "forcing"])
def test_a_hidden_state_has_the_likelihood_of_statsmodels(name):
    noise, first = 0.03, PATHS[:, 0].var() + 1e-4 * np.mean(np.diff(PATHS) ** 2)
    if name == "offset":  # the state is X + u, and u
        matrix, hidden_diffusion = np.array([[-RATE, RATE], [0, 0]]), 0
        cross, hidden = 0.4 * first, np.exp(-1.5) + 0.4**2 * first
    else:
        matrix, hidden = np.array([[-RATE, 1], [0, -np.exp(0.3)]]), np.exp(-0.5)
        cross, hidden_diffusion = np.tanh(0.2) * np.sqrt(first * hidden), 2 * np.exp(0.3) * hidden
    blocks = expm(
        np.block([[-matrix, np.diag([VARIANCE, hidden_diffusion])], [0 * matrix, matrix.T]]) * DT
    )
    expected = 0.0
    for path in PATHS:
        kalman = KalmanFilter(1, 2, design=np.eye(1, 2), obs_cov=[[noise]], tolerance=0)
        kalman["transition"], kalman["selection"] = blocks[2:, 2:].T, np.eye(2)
        kalman["state_cov"] = blocks[2:, 2:].T @ blocks[:2, 2:]
        kalman.bind(path.copy())
        covariance = np.array([[first - noise, cross], [cross, hidden]])
        kalman.initialize_known(np.array([PATHS[:, 0].mean(), 0]), covariance)
        expected += kalman.loglikeobs()[1:].sum()
    actual = evaluate_model(create_extended_model(name, noise)).log_likelihood
    assert actual == pytest.approx(expected, rel=1e-6)


def test_jumps_have_the_likelihood_of_their_mixture():
    probability = 1 - (1 - expit(-1.5)) ** DT
    scale = np.sqrt(STEP_VARIANCE / DT)
    ordinary = norm.pdf(PATHS[:, 1:], MEANS, np.sqrt(STEP_VARIANCE))
    jumped = norm.pdf(
        PATHS[:, 1:], MEANS + scale * np.sinh(0.6), np.sqrt(STEP_VARIANCE + scale**2 * np.exp(0.8))
    )
    expected = np.log((1 - probability) * ordinary + probability * jumped).sum()
    assert evaluate_model(create_extended_model("jumps")).log_likelihood == pytest.approx(
        expected, rel=1e-6
    )


def test_mobility_has_nearly_the_integral_of_the_likelihood():
    logs, spacing = np.linspace(-6, 6, 601, retstep=True)
    deviations = np.sqrt(STEP_VARIANCE * np.exp(logs))[:, None, None]
    joint = norm.logpdf(PATHS[:, 1:], MEANS, deviations).sum(axis=2)
    joint += norm.logpdf(logs[:, None], 0.3 * np.log1p(4 * PATHS[:, 0] ** 2), np.exp(-0.5))
    expected = logsumexp(joint, axis=0, b=spacing).sum()
    actual = evaluate_model(create_extended_model("mobility")).log_likelihood
    assert actual == pytest.approx(expected, abs=0.01 * len(PATHS))


@pytest.mark.parametrize("name", ["offset", "forcing", "jumps", "mobility"])
def test_the_score_with_a_covariate_equals_finite_differences(name):
    rng, covariate = np.random.default_rng(0), NumericCovariate("dose", 0, 1, 0.5)
    steps = replace(STEPS, design=covariate.build_design(rng.random(len(STEPS))))
    model = replace(create_extended_model(name, 0.03), covariates=(covariate,))
    effects = rng.normal(0, 0.03, len(model.effects.indices[0]))
    model = replace(
        model, parameters=np.insert(model.parameters, model.effect_parameters.start, effects)
    )
    evaluation = evaluate_model(model, steps).exact
    for block in [*model.blocks, model.noise_levels]:
        direction = np.zeros(len(model.parameters))
        direction[block] = rng.normal(size=len(direction[block]))
        above, below = (
            evaluate_model(
                replace(model, parameters=model.parameters + h * direction), steps
            ).log_likelihood
            for h in (1e-5, -1e-5)
        )
        error = 0.1 * np.sqrt(direction @ evaluation.information @ direction)
        assert evaluation.gradient @ direction == pytest.approx(
            (above - below) / 2e-5, rel=0.01, abs=error
        )


@pytest.mark.parametrize("name", ["forcing", "jumps"])
def test_the_chain_has_the_moments_of_a_linear_model(name):
    extension, x = create_extended_model(name).extensions[0][0], np.linspace(-4, 5, 301)
    fields = {"jumps": (extension,)} if name == "jumps" else {"forcings": (extension,)}
    dynamics = ExtendedDynamics(x, -RATE * x[None], np.full((1, len(x)), VARIANCE), **fields)
    mean, variance = 0, VARIANCE / (2 * RATE)
    if name == "jumps":
        mean = expit(-1.5) * np.sqrt(VARIANCE) * np.sinh(0.6) / RATE
        variance += expit(-1.5) * VARIANCE * (np.sinh(0.6) ** 2 + np.exp(0.8)) / (2 * RATE)
    else:
        variance += np.exp(-0.5) / (RATE * (RATE + np.exp(0.3)))
    density = np.exp(dynamics.compute_log_stationary_density()[0])
    assert np.trapezoid(x * density, x) == pytest.approx(mean, abs=0.005)
    assert np.trapezoid((x - mean) ** 2 * density, x) == pytest.approx(variance, rel=0.03)
    assert dynamics.compute_relaxation_time()[0] == pytest.approx(1 / RATE, rel=0.03)
