"""The compiled recursions against dense transcriptions of their formulas."""

import numpy as np
import pytest
from scipy import stats

from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space import smoothing
from driftvol.volatility.state_space.chain_kernels import scale_to_marginals, solve_stationary_law
from driftvol.volatility.state_space.emission import EmissionLaw
from driftvol.volatility.state_space.grid import Grid
from driftvol.volatility.state_space.likelihood import score_blocks, score_returns
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.quantiser import Quantiser
from driftvol.volatility.state_space.score_kernel import compute_scores

RETURNS = np.random.default_rng(0).standard_t(4, 200) * np.repeat([0.5, 2, 1, 0.7], 50)
RETURNS[[5, 6, 90]] = np.nan, np.nan, 14
LEVELS, LEVEL_VALUES = Quantiser().quantise_returns(RETURNS)


def build_model(fast_variance):
    parameters = np.full(index.PARAMETER_COUNT, 0.05)
    parameters[1:14] = 0.02, -0.1, 0.1, -5, 1.2, fast_variance, 0.1, -0.5, 0, -4, 0.6, 0.1, -0.6
    return Model(Grid(np.linspace(-4, 4, 40), 0.0, 1.0), parameters, 0.01)


def run_dense_recursions(model):
    """Return the log-likelihood, and the filtered and smoothed laws of the flattened state."""
    variances, stationary = (
        np.exp(model.log_variances).ravel(),
        model.markov_model.redraw_law.ravel(),
    )
    precision, tilt, power = model._step_constants
    displacements = np.arange(40) - np.arange(40)[:, None]
    matrices = []
    for level, shocks in zip(
        LEVELS, model.markov_model.compute_shocks(LEVEL_VALUES[LEVELS, None]), strict=True
    ):
        slow = np.exp(
            tilt * shocks[:, None] * displacements
            - precision * displacements**2
            + power * model.log_mass
        )
        matrix = np.kron(model.markov_model.fast_transition, slow / slow.sum(axis=1, keepdims=True))
        matrix += model.redraw_probability * (stationary - matrix)
        density = sum(model.emission_law.compute_densities(LEVEL_VALUES[level], variances))
        matrices.append((density if level else np.ones_like(density))[:, None] * matrix)
    predicted, backward = [stationary], [np.ones_like(stationary)]
    for matrix, reverse in zip(matrices, matrices[::-1], strict=True):
        predicted.append(predicted[-1] @ matrix)
        backward.insert(0, reverse @ backward[0])
    likelihood = predicted[-1].sum()
    filtered = np.array(predicted[:-1]) * np.sum(matrices, axis=2)
    smoothed = np.array(predicted[:-1]) * backward[:-1] / likelihood
    return np.log(likelihood), filtered / filtered.sum(axis=1, keepdims=True), smoothed


@pytest.mark.parametrize("fast_variance", [0.0, 0.2])
def test_scores_are_the_gradient_of_the_dense_likelihood(fast_variance):
    model = build_model(fast_variance)
    scores = compute_scores(LEVELS, model.build_score_tables(LEVEL_VALUES)).astype(float)
    log_likelihood = run_dense_recursions(model)[0]
    assert np.log(scores[:, index.VALUE]).sum() == pytest.approx(log_likelihood, abs=2e-3)
    lanes = [*range(1, 15), 29] if fast_variance else [index.MEAN, index.LEVERAGE, index.LINEAR]
    for lane in lanes:
        step = 1e-5 * (np.arange(index.PARAMETER_COUNT) == lane)
        expected = (run_dense_recursions(model.move_parameters(step))[0] - log_likelihood) / 1e-5
        assert scores[:, lane].sum() == pytest.approx(expected, rel=5e-3, abs=5e-3), lane


@pytest.mark.parametrize("fast_variance", [0.0, 0.2])
def test_smoothed_counts_give_the_sum_of_the_scores(fast_variance):
    model = build_model(fast_variance)
    tables, chain = (
        model.build_score_tables(LEVEL_VALUES),
        smoothing.Smoother(model.markov_model, LEVELS, LEVEL_VALUES).chain,
    )
    log_likelihood, expected = score_returns(LEVELS, tables)
    actual, scores = score_blocks(LEVELS, tables, chain, 64)
    assert actual == pytest.approx(log_likelihood, abs=1e-3)
    lanes = slice(1, index.PARAMETER_COUNT)
    np.testing.assert_allclose(scores.sum(0)[lanes], expected.sum(0)[lanes], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fast_variance", [0.0, 0.2])
def test_filter_and_smoother_agree_with_the_dense_ones_across_chunks(fast_variance, monkeypatch):
    monkeypatch.setattr(smoothing, "CHUNK_SIZE", 64)
    monkeypatch.setattr(smoothing, "OVERLAP", 100)
    model = build_model(fast_variance)
    smoother, values = (
        smoothing.Smoother(model.markov_model, LEVELS, LEVEL_VALUES),
        model.log_variances.ravel(),
    )
    _, filtered, smoothed = run_dense_recursions(model)
    summaries = smoother.summarise_steps(np.arange(200), 0.9, [False, True])
    for laws, (mean, lower, upper) in zip((filtered, smoothed), summaries, strict=True):
        np.testing.assert_allclose(mean, laws @ values, atol=1e-3)
        inside = np.sum(laws * ((lower[:, None] < values) & (values < upper[:, None])), axis=1)
        assert inside.mean() == pytest.approx(0.9, abs=0.01)
    occupation = smoother.compute_occupation(np.array([0, 100, 200]))
    expected = smoothed.reshape(2, 100, -1, 40).sum(axis=(1, 2))
    np.testing.assert_allclose(occupation, expected, atol=1e-2)


def test_density_cdf_variance_and_draws_of_returns_agree():
    law, x = build_model(0).emission_law, np.linspace(-40, 40, 40_001)
    variance = np.array([1.5])
    density = sum(law.compute_densities(x, variance))
    np.testing.assert_allclose(np.cumsum(density) * 0.002, law.compute_cdf(x, variance), atol=6e-4)
    draws = law.draw_returns(np.full(100_000, 1.5), np.random.default_rng(1))
    assert stats.kstest(draws, lambda y: law.compute_cdf(y, variance)).pvalue > 0.01
    assert draws.mean() == pytest.approx(0.02, abs=0.012)
    assert draws.var() == pytest.approx(law.compute_variance(1.5), rel=0.02)


def test_symmetric_shocks_are_student_t_with_unit_variance():
    parameters = np.zeros(index.PARAMETER_COUNT)
    parameters[[index.TAIL, index.LOG_JUMP_PROBABILITY]] = 0.2, -30
    x = np.linspace(-6, 6, 13)
    density, _ = EmissionLaw.from_parameters(parameters).compute_densities(x, np.ones(1))
    np.testing.assert_allclose(density, stats.t.pdf(x, 5, scale=np.sqrt(3 / 5)))


def test_stationary_law_and_scaling():
    matrix = np.random.default_rng(2).dirichlet(np.ones(6), 6)
    mass = solve_stationary_law(matrix)
    np.testing.assert_allclose(mass @ matrix, mass)
    scaled = scale_to_marginals(matrix, mass, mass[::-1].copy())
    np.testing.assert_allclose([scaled.sum(axis=1), scaled.sum(axis=0)], [mass, mass[::-1]], 1e-5)
    ratios = np.log(scaled / matrix)
    np.testing.assert_allclose(np.diff(np.diff(ratios, axis=0), axis=1), 0, atol=1e-12)
