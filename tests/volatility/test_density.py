from itertools import product

import numpy as np
import pytest
from direct_volatility import build_gauss_nodes
from matplotlib.figure import Figure
from samples import assert_close
from scipy import stats
from scipy.special import gamma

from driftvol import fit_density, fit_volatility, load_fit
from driftvol.registry import NOISE_LAWS
from driftvol.volatility.mellin.noise_laws import resolve_transform

TRUTH = stats.gamma(4)
LAWS = [
    stats.gamma(2, scale=500),
    stats.chi2(1),
    stats.beta(2, 1),
    stats.uniform(),
    stats.uniform(0.5, 1),
    stats.lognorm(0.4, scale=2),
    stats.pareto(3),
    stats.weibull_min(2),
    stats.expon(loc=1),
]


def simulate_observations(law, shape, seed=0, truth=TRUTH):
    rng = np.random.default_rng(seed)
    return truth.rvs(shape, random_state=rng) * law.rvs(shape, random_state=rng)


def name_law(law):
    return law.dist.name


def compute_ratio(observations, transform, frequencies, c=1.0):
    """Compute Mhat / Mg of (4.5) for two columns by matrix products."""
    first, second = (
        np.exp(np.outer(c - 1 + 1j * t, np.log(y))) / transform(c + 1j * t)[:, None]
        for y, t in zip(observations.T, frequencies, strict=True)
    )
    return first @ second.T / len(observations)


@pytest.mark.parametrize("law", LAWS, ids=name_law)
def test_transforms_agree_with_simulation(law):
    noise, s = law.rvs(200_000, random_state=1), np.array([1 + 0.7j, 1.2 - 2j, 0.95 + 3j])
    assert_close(resolve_transform(law)(s), np.mean(noise ** (s[:, None] - 1), axis=1), 0.015)


def test_quadrature_equals_a_closed_form():
    s = 1.1 + 1j * np.linspace(-10, 10, 21)
    transform = resolve_transform(stats.weibull_min(2))
    np.testing.assert_allclose(transform(s), gamma(1 + (s - 1) / 2), atol=1e-10)


@pytest.mark.parametrize("name", NOISE_LAWS)
def test_each_built_in_law_samples_its_transform(name):
    law, s = NOISE_LAWS[name].load(), np.array([1 + 0.7j, 1.2 - 2j])
    noise = law.sample(np.random.default_rng(2), 200_000)
    assert_close(law.transform(s), np.mean(noise ** (s[:, None] - 1), axis=1), 0.015)


@pytest.mark.parametrize("c", [1.0, 1.3])
def test_estimate_equals_its_formula(c):
    observations, cutoff = simulate_observations(stats.beta(2, 1), (800, 2)), (2.0, 3.1)
    points, (frequencies, weights) = observations[:30] + 0.5, build_gauss_nodes(cutoff)
    ratio = compute_ratio(observations, lambda s: 2 / (s + 1), frequencies, c)
    first, second = (points[:, [i]] ** (-c - 1j * frequencies[i]) * weights[i] for i in (0, 1))
    for noise in (stats.beta(2, 1), lambda s: 2 / (s + 1)):
        fit = fit_density(observations, noise, cutoff=cutoff, c=c)
        assert_close(fit.pdf(points), np.sum(first @ ratio * second, axis=1).real, 1e-4)


@pytest.mark.parametrize("law", [stats.chi2(1), stats.beta(2, 1)], ids=name_law)
def test_the_printed_rule_minimises_its_criterion(law):
    observations, transform = simulate_observations(law, (3000, 2)), resolve_transform(law)
    criteria = {}
    for k in product(range(1, int(np.log(3000)) + 1), repeat=2):
        frequencies, (first, second) = build_gauss_nodes(k, 24)
        inverse_power = [np.abs(transform(1 + 1j * t)) ** -2 for t in frequencies]
        if (variance := (first @ inverse_power[0]) * (second @ inverse_power[1])) <= 3000:
            norm = first @ np.abs(compute_ratio(observations, transform, frequencies)) ** 2 @ second
            criteria[k] = 2 * np.prod(k) * variance / 3000 - norm
    expected = min(criteria, key=criteria.get)
    assert fit_density(observations, law, cutoff="general-literal", chi=2).cutoff == expected
    if law.dist.name == "chi2":
        options = {"cutoff": "general-literal", "chi": 2, "correlation": 0.0}
        increments = np.sqrt(observations) * np.random.default_rng(0).choice([-1, 1], (3000, 2))
        assert fit_volatility(increments, 1, **options).cutoff == expected


@pytest.mark.parametrize("law", LAWS[2:] + LAWS[:1], ids=name_law)
def test_the_default_recovers_the_density(law):
    fit, x = fit_density(simulate_observations(law, 20_000), law), np.linspace(1, 10, 50)
    assert_close(fit.pdf(x), TRUTH.pdf(x), 0.2)
    np.testing.assert_allclose(fit.quantile(0.5), TRUTH.median(), rtol=0.1)


@pytest.mark.parametrize("power", [0.02, 8])
def test_the_default_is_equivariant_under_powers_and_units(power):
    observations, x = simulate_observations(stats.lognorm(0.4), 2000), np.linspace(1, 8, 20)
    expected = fit_density(observations, stats.lognorm(0.4)).cdf(x)
    fit = fit_density(1e6 * observations**power, stats.lognorm(0.4 * power, scale=1e3))
    assert_close(fit.cdf(1e3 * x**power), expected, 1e-5)


@pytest.mark.parametrize("shape", [(500,), (500, 2)])
def test_a_loaded_fit_equals_the_original(shape, tmp_path):
    observations = simulate_observations(stats.uniform(), shape)
    observations[3] = np.nan
    fit, points = fit_density(observations, stats.uniform()), observations[4:9]
    fit.save(tmp_path / "fit.npz")
    loaded = load_fit(tmp_path / "fit.npz")
    np.testing.assert_array_equal(loaded.band(points), fit.band(points))
    assert loaded.summary() == fit.summary()
    assert "missing values: 1" in fit.summary()
    assert len(loaded.plot(Figure()).axes[0].lines) == len(shape)
    assert not fit.pdf(-points).any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise": stats.norm()}, "must be positive"),
        ({"noise": stats.gamma}, "frozen"),
        ({"noise": stats.poisson(2)}, "frozen"),
        ({"noise": stats.gamma(-1)}, "invalid"),
        ({"noise": lambda t: 1 / (1 + 1j * t)}, "must be 1 at s = 1"),
        ({"noise": [stats.uniform()] * 2}, "2 laws for 1"),
        ({"noise": stats.pareto(1), "c": 1.3}, r"E\[U\^1.2\] must be finite"),
        ({"noise": stats.lomax(1), "c": 1.6}, "must be finite"),
        ({"noise": stats.lognorm(2), "cutoff": 6}, "too large"),
        ({"observations": np.arange(100)}, "positive, and 1"),
        ({"observations": np.ones(100)}, "constant"),
        ({"observations": np.ones((100, 3))}, "shape"),
        ({"cutoff": 1, "chi": 1}, "chi"),
    ],
)
def test_bad_input_is_named(changes, message):
    arguments = {"observations": np.arange(1, 101), "noise": stats.uniform()} | changes
    with pytest.raises(ValueError, match=message):
        fit_density(**arguments)
