from functools import cache
from itertools import product

import direct_volatility as direct
import numpy as np
import pytest
from samples import MODELS, assert_close, simulate_returns

from driftvol import fit_volatility
from driftvol.study.problems.true_density import TrueDensity
from driftvol.volatility.mellin.noise import compute_noise_transform
from driftvol.volatility.mellin.sample import MellinSample

INCREMENTS = simulate_returns(size=1500)
SQUARES = INCREMENTS**2 / 0.01
POINTS = np.exp(np.random.default_rng(0).normal(size=(40, 2)))


@pytest.mark.parametrize("c", [0.8, 1.0, 1.5])
@pytest.mark.parametrize("cutoff", [(1.3,), (0.93, 1.62), (3.0, 2.0)])
def test_estimate_equals_its_formula(c, cutoff):
    d = len(cutoff)
    fit = fit_volatility(INCREMENTS[:, :d], 0.01, cutoff=cutoff, c=c, correlation=0.0)
    assert fit.cutoff == cutoff
    assert_close(
        fit.pdf(POINTS[:, :d]), direct.evaluate_mellin(SQUARES[:, :d], POINTS[:, :d], cutoff, c)
    )


def test_direct_estimate_equals_its_formula():
    variances = MODELS["cir"].simulate(np.random.default_rng(1), 1500, 0.01)[1]
    fit = MellinSample(variances.T, None).select_cutoff()
    expected = direct.evaluate_mellin(variances, POINTS, fit.cutoff, noisy=False)
    assert_close(fit(np.log(POINTS)) / POINTS.prod(axis=1), expected)


@cache
def compute_norms():
    grid = [k for k in product(np.arange(8, 33) / 20, repeat=2) if np.exp(np.pi * sum(k)) <= 1500]
    return {k: direct.compute_mellin_norm(SQUARES, k) for k in grid}


@pytest.mark.parametrize(("rule", "chi"), [("fine", 0.005), ("fine", 0.1), ("general", 20.0)])
def test_selection_minimises_the_printed_criterion(rule, chi):
    chosen = fit_volatility(INCREMENTS, 0.01, cutoff=rule, chi=chi, correlation=0.0).cutoff
    norms = compute_norms()
    best = min(
        norms,
        key=lambda k: direct.compute_mellin_criterion(norms[k], 1500, k, chi, rule == "general"),
    )
    assert chosen == pytest.approx(best)


def test_literal_rule_takes_integers():
    assert fit_volatility(INCREMENTS, 0.01, cutoff="literal").cutoff == (1, 1)
    assert sum(fit_volatility(simulate_returns(size=13_000), 0.01, cutoff="literal").cutoff) == 3
    with pytest.raises(ValueError, match="536"):
        fit_volatility(INCREMENTS[:535], 0.01, cutoff="literal")


@pytest.mark.parametrize("c", [1.0, 1.3])
def test_correlated_noise_transform_agrees_with_simulation(c):
    noise = np.random.default_rng(2).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 400_000) ** 2
    frequencies = [np.array([-0.7, 0.4]), np.array([0.5, 1.0])]
    simulated = direct.compute_mellin_ratio(noise, frequencies, c, noisy=False)
    np.testing.assert_allclose(
        compute_noise_transform(frequencies, np.full(2, c), 0.8), simulated, atol=0.006
    )


def test_plancherel_loss_equals_the_integral():
    truth = TrueDensity.from_function(MODELS["exp-ou"].log_density)
    fit = MellinSample(SQUARES.T, None).fit_at_cutoff((1.2, 0.9))
    axes = (np.arange(-31, 31, 0.1),) * 2
    integral = np.sum((fit.evaluate_on_grid(axes) - truth.evaluate_on_grid(axes)) ** 2) * 0.01
    assert truth.compute_loss(fit) == pytest.approx(integral, rel=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"c": 0.7, "cutoff": 1}, "3/4"),
        ({"c": 0.85}, "7/8"),
        ({"cutoff": 40}, "at most"),
        ({"cutoff": "best"}, "fine"),
        ({"cutoff": 1, "chi": 0.1}, "chi"),
        ({"chi": -1}, "chi"),
        ({"cutoff": [1, 1, 1]}, "each of the 2 series"),
    ],
)
def test_impossible_settings_are_rejected(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_volatility(INCREMENTS, 0.01, **options)
