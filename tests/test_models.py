import numpy as np
import pytest
from samples import MODELS, assert_close, simulate_returns
from scipy import stats
from scipy.linalg import expm
from scipy.special import gamma

from driftvol import registry
from driftvol.models.gaussian import VectorOU
from driftvol.models.markets import MarketModel
from driftvol.models.variance import round_prices
from driftvol.study.problems.true_density import TrueDensity

MARKETS = [name for name, model in MODELS.items() if isinstance(model, MarketModel)]
PAIRS = [name for name in registry.MODELS["volatility"] if name not in MARKETS]


@pytest.mark.parametrize("name", MARKETS)
def test_market_variance_has_its_stationary_law(name):
    model, rng = MODELS[name], np.random.default_rng(0)
    logs = np.log([model.simulate(rng, 200, 1.0)[1][[0, -1], 0] for _ in range(1000)])
    law = TrueDensity.from_function(model.log_density, dimension=1).law
    for sample in logs.T:
        assert stats.kstest(sample, lambda u: law.cdf(u[:, None])).pvalue > 0.001


@pytest.mark.parametrize("name", PAIRS)
def test_variance_keeps_its_stationary_law_under_long_steps(name):
    model = MODELS[name]
    assert model.name == name
    logs = np.log(model.variance(np.random.default_rng(1), 60_000, 0.5))
    law = TrueDensity.from_function(model.log_density).law
    levels = np.linspace(0.05, 0.95, 10)
    points = np.quantile(logs, levels, axis=1)
    observed = [np.mean((point >= logs.T).all(axis=1)) for point in points]
    np.testing.assert_allclose(observed, law.cdf(points), atol=0.015)


@pytest.mark.parametrize("name", ["exp-ou", "cir", "exp-cir", "two-regime"])
def test_variance_starts_in_its_stationary_law(name):
    rng, model = np.random.default_rng(2), MODELS[name]
    starts = np.log([model.variance(rng, 2, 0.01)[:, 0] for _ in range(1500)])
    law = TrueDensity.from_function(model.log_density).law
    np.testing.assert_allclose(starts.mean(axis=0), law.mean, atol=0.1 * starts.std())
    np.testing.assert_allclose(np.cov(starts.T), law.covariance, atol=0.15 * starts.var())


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("exp-ou", lambda s, t: np.exp(-(4 * s * s + 2 * s * t + 2 * t * t) / 14)),
        ("cir", lambda s, t: gamma(3 + 1j * s) * gamma(3 + 1j * t) / 4),
        ("exp-cir", lambda s, t: ((1 - 1j * s) * (1 - 1j * t)) ** -3),
    ],
)
def test_true_densities_have_the_known_transforms(name, transform):
    law = TrueDensity.from_function(MODELS[name].log_density).law
    for t in ([0.3, -1.1], [2.0, 0.7]):
        assert law.mass.ravel() @ np.exp(1j * law.points @ t) == pytest.approx(
            transform(*t), abs=1e-4
        )


def test_cir_reverts_at_rate_one():
    path = MODELS["cir"].variance(np.random.default_rng(3), 100_000, 0.5)[0]
    assert np.corrcoef(path[1:], path[:-1])[0, 1] == pytest.approx(np.exp(-0.5), abs=0.015)


def test_euler_substeps_converge_at_weak_order_one():
    counts, model = np.array([2, 4, 8, 16]), MODELS["model1"]
    ends = [model.simulate(np.random.default_rng(4), 100_000, 1, 1.0, k)[:, 1] for k in counts]
    errors = np.abs(np.mean(ends, axis=1) - 2 / np.e)
    assert np.polyfit(np.log(counts), np.log(errors), 1)[0] == pytest.approx(-1, abs=0.12)


def test_paths_reach_the_stationary_variance():
    ends = MODELS["model1"].simulate(np.random.default_rng(5), 20_000, 8, 1.0, 50)[:, -1]
    assert ends.var() == pytest.approx(0.1**2 / 2, rel=0.04)


def test_returns_have_the_brownian_correlation():
    signs = np.sign(simulate_returns(size=50_000, correlation=0.8))
    assert np.sin(np.pi / 2 * np.mean(signs.prod(axis=1))) == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize("fraction", [0.05, 0.25])
def test_rounding_gives_the_fraction_of_zeros(fraction):
    assert np.mean(round_prices(simulate_returns(size=20_000), fraction) == 0) == pytest.approx(
        fraction, abs=0.01
    )


@pytest.mark.parametrize("shape", [0.3, 2.3, (1.2, 30.0)])
def test_cir_is_exact_for_any_shape(shape):
    path = MODELS["cir"].variance(np.random.default_rng(6), 40_000, 1.0, shape=shape)
    for row, rho in zip(path, np.resize(shape, 2), strict=True):
        assert stats.kstest(row[::4], stats.gamma(rho).cdf).statistic < 0.02
        assert np.corrcoef(row[1:], row[:-1])[0, 1] == pytest.approx(np.exp(-1), abs=0.03)


@pytest.mark.parametrize("reversion", [[[-1, 3], [-3, -1]], [[-2, 1], [0, -2]], [[-1, 0], [0, -1]]])
@pytest.mark.parametrize("loading", [[[1, 0.5], [0, 2]], [[0.5, 0.2, 0], [0, 1, 1]]])
def test_vector_ou_is_exact_for_complex_and_repeated_eigenvalues(reversion, loading):
    process, a, b = VectorOU(reversion, loading), np.array(reversion), np.array(loading)
    np.testing.assert_allclose(
        a @ process.covariance + process.covariance @ a.T, -b @ b.T, atol=1e-12
    )
    path = process.simulate_path(np.random.default_rng(7), 200_000, 0.3)
    assert_close(np.cov(path), process.covariance, 0.02)
    assert_close(path[:, 1:] @ path[:, :-1].T / 200_000, expm(0.3 * a) @ process.covariance, 0.03)
