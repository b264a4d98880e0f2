"""Marginal likelihoods and averages over priors, against the normal law of the response."""

import numpy as np
import pytest
from samples import assert_close
from scipy.special import softmax
from scipy.stats import multivariate_normal

from driftvol.numerics.prior_averaging import average_priors
from driftvol.numerics.prior_evidence import VariancePrior, compute_inclusion_probability

RNG = np.random.default_rng(0)
DESIGN, NOISE = RNG.normal(size=(20, 6)), RNG.normal(size=20)
RESPONSE = DESIGN @ np.array([1, -2, 0.5, 0.3, 0, 0]) + NOISE


def condition_on_response(covariance):
    """Return the log evidence, posterior mean and covariance under the prior `covariance`."""
    marginal = DESIGN @ covariance @ DESIGN.T + np.eye(20)
    gain = np.linalg.solve(marginal, DESIGN @ covariance).T
    log_evidence = -(RESPONSE @ np.linalg.solve(marginal, RESPONSE)) / 2
    log_evidence -= np.linalg.slogdet(marginal)[1] / 2
    return log_evidence, gain @ RESPONSE, covariance - gain @ DESIGN @ covariance


def test_the_average_is_a_mixture_of_normal_posteriors():
    fixed, priors = np.eye(6)[:, :1], [np.eye(6)[:, 1:3], np.tri(6, 4)]
    null_marginal = np.eye(20) + DESIGN @ fixed @ fixed.T @ DESIGN.T
    covariances, probabilities = [fixed @ fixed.T], [0.25] + [0.75 / 62] * 62
    for factor in priors:
        signal = DESIGN @ factor
        largest = np.linalg.eigvalsh(signal.T @ np.linalg.solve(null_marginal, signal))[-1]
        ratios = np.geomspace(0.3, 3e11, 31)
        covariances += [covariances[0] + ratio / largest * factor @ factor.T for ratio in ratios]
    log_evidence, means, spreads = zip(*map(condition_on_response, covariances), strict=True)
    weights = softmax(log_evidence + np.log(probabilities))
    between = np.cov(means, rowvar=False, aweights=weights, ddof=0)
    actual = average_priors(DESIGN, RESPONSE, fixed, priors)
    assert_close(actual.mean, weights @ means, 1e-5)
    assert_close(actual.covariance, np.average(spreads, axis=0, weights=weights) + between, 1e-4)


@pytest.mark.parametrize(("height", "expected_count"), [(0, 0), (5, 1)])
def test_a_feature_is_selected_only_if_present(height, expected_count):
    response, columns = height * DESIGN[:, 4] + NOISE, np.eye(6)
    actual = average_priors(DESIGN, response, columns[:, :1], [columns[:, 1:2]], columns[:, 2:])
    assert actual.feature_count == expected_count
    assert actual.mean[4] == pytest.approx(height, abs=0.6)


def test_the_variance_of_a_group_has_the_mean_degrees_of_freedom():
    prior, group = VariancePrior(np.geomspace(1e-3, 1e3, 200), 0.3), slice(2, None)
    system = DESIGN.T @ DESIGN, RESPONSE @ DESIGN, np.full(6, 4.0), group

    def evaluate_variance(variance):
        log_evidence, _, covariance = condition_on_response(np.diag([4, 4] + [variance] * 4))
        return log_evidence, 4 - np.trace(covariance[group, group]) / variance

    log_evidence, degrees = np.transpose([evaluate_variance(value) for value in prior.candidates])
    weights = softmax(log_evidence + np.log([200 * 0.3 / 0.7] + [1] * 199))
    actual_evidence, actual_degrees = prior.compute_evidence(*system)
    np.testing.assert_allclose(softmax(actual_evidence), weights, 1e-8)
    np.testing.assert_allclose(actual_degrees, degrees, 1e-8)
    _, actual = evaluate_variance(prior.estimate_variance(*system))
    assert actual == pytest.approx(weights @ degrees, rel=1e-3)


def test_inclusion_probability_follows_bayes_rule():
    absent, present = (multivariate_normal.pdf(0.8, cov=cov) for cov in (1 / 5, 1 / 5 + 2))
    expected = 3 * present / (3 * present + absent)
    assert compute_inclusion_probability(0.8, 5, 2, odds=3) == pytest.approx(expected)
