"""The chain and its likelihood, against the matrix exponential and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from samples import assert_close
from scipy.linalg import block_diag, expm
from scipy.stats import norm

from driftvol.drift.likelihoods.chain import StateGrid, compute_partial_transitions
from driftvol.drift.likelihoods.counting import sum_offsets
from driftvol.drift.likelihoods.transitions import (
    CONTAMINATION_PROBABILITY,
    ObservationModel,
    TransitionCounts,
    TransitionLikelihood,
)

CENTRES = np.sinh(np.linspace(-1.3, 1.3, 30))
PARAMETERS = np.concatenate([-CENTRES, 0.2 * np.sin(CENTRES)])
DURATIONS = np.array([0.5, 1.2])


def compute_probabilities(parameters, grid, observation, visible):
    drift, log_variance = np.split(parameters, 2)
    generator = grid.build_generator(drift, np.exp(log_variance))[0]
    mass = [observation.posterior @ expm(t * generator) @ observation.emission for t in DURATIONS]
    mass = np.array(mass) + CONTAMINATION_PROBABILITY / len(grid)
    return mass * visible / (mass @ visible)[..., None]


@pytest.mark.parametrize("case", ["plain", "censored", "periodic"])
def test_score_and_information_equal_finite_differences(case):
    grid = StateGrid(CENTRES, 3.6 if case == "periodic" else None)
    visible = 1.0 * (np.abs(CENTRES) < (1.2 if case == "censored" else 9))
    counts = np.random.default_rng(0).poisson(3, (2, 30, 30)) * visible
    transitions = TransitionCounts(grid, DURATIONS, counts, visible, np.eye(30))
    observation = ObservationModel.deconvolve(transitions, np.full(30, 0.005), np.full(30, 0.015))
    probabilities = compute_probabilities(PARAMETERS, grid, observation, visible)
    counts = np.random.default_rng(1).poisson(2000 * probabilities).astype(float)
    likelihood = TransitionLikelihood(
        replace(transitions, counts=counts), observation, *np.split(PARAMETERS, 2)
    )
    waves = np.cos(np.outer(np.arange(4), CENTRES) + 1)
    directions = block_diag(waves, waves, 1)
    shifted = [
        compute_probabilities(PARAMETERS + 1e-6 * direction[:-1], grid, observation, visible)
        for direction in directions[:-1]
    ]
    noisier = ObservationModel.deconvolve(
        transitions, np.full(30, 0.005), np.full(30, 0.015 + 1e-6)
    )
    shifted.append(compute_probabilities(PARAMETERS, grid, noisier, visible))
    derivative = likelihood.compute_mass_change(noisier) / 1e-6
    scores = ((shifted - probabilities) / 1e-6 / np.maximum(probabilities, 1e-300)).reshape(9, -1)
    expected_counts = (counts.sum(axis=2, keepdims=True) * probabilities).ravel()

    assert_close(likelihood.probabilities, probabilities, 1e-9)
    # In standard errors, so that no parameter dominates.
    errors = np.sqrt(scores**2 @ expected_counts)[:, None]
    directions, scores = directions / errors, scores / errors
    assert_close(directions @ likelihood.compute_score(derivative), scores @ counts.ravel(), 2e-3)
    information = directions @ likelihood.compute_information(derivative) @ directions.T
    expected = (scores * expected_counts) @ scores.T
    assert_close(information[:8, :8], expected[:8, :8], 0.02)
    assert_close(information[8], expected[8], 0.04)


@pytest.mark.parametrize("deviation", [0.0, 0.5])
def test_local_laws_have_the_moments_of_the_states_in_their_cell(deviation):
    grid, states = StateGrid(CENTRES), np.random.default_rng(0).normal(0.31, deviation, 20_000)
    shares = np.array([np.interp(states, CENTRES, unit) for unit in np.eye(30)])
    totals, cells = shares.sum(axis=1), np.flatnonzero(shares[5:25].sum(axis=1) > 100) + 5
    laws = grid.build_local_laws(sum_offsets(grid.locate(states), 30) / (totals + 1e-300))
    assert laws.min() > -1e-12
    for power in (0, 1, 2) if deviation else (0, 1):
        expected = shares[cells] @ states**power / totals[cells]
        np.testing.assert_allclose(laws[cells] @ CENTRES**power, expected, atol=1e-9)


def test_chain_converges_to_the_ornstein_uhlenbeck_density_at_second_order():
    def compute_error(size):
        grid = StateGrid(np.linspace(-5, 5, size + 1))
        generator = grid.build_generator(-grid.centres, np.ones(size + 1))[0]
        row = compute_partial_transitions(generator, 1.0)[0][-1, size * 3 // 5]
        expected = norm.pdf(grid.centres, np.exp(-1), np.sqrt(-np.expm1(-2) / 2))
        return np.abs(row / grid.widths - expected).max()

    assert np.log2(compute_error(80) / compute_error(160)) == pytest.approx(2, abs=0.1)


def test_rates_are_not_negative_where_the_drift_dominates():
    generator = StateGrid(CENTRES).build_generator(-50 * CENTRES, np.full(30, 1e-4))[0]
    assert (generator - np.diag(np.diag(generator))).min() > -1e-9
    assert_close((generator @ CENTRES)[1:-1], -50 * CENTRES[1:-1], 1e-9)
