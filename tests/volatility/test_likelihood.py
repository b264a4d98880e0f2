from functools import partial

import numpy as np
import pytest
from samples import MODELS, simulate_returns

import driftvol
from driftvol.models.variance import round_prices
from driftvol.study.problems.true_density import TrueDensity
from driftvol.volatility.likelihood.cells import Bins, compute_cell_kernel
from driftvol.volatility.likelihood.kernel import CellKernel

fit_volatility = partial(driftvol.fit_volatility, method="likelihood")


def compute_loss(fit, model="exp-ou"):
    truth = TrueDensity.from_function(MODELS[model].log_density)
    return truth.compute_loss(lambda logs: fit.pdf(np.exp(logs)) * np.exp(logs.sum(axis=1)))


@pytest.mark.parametrize(("degrees", "correlation"), [(1, 0.0), (1, 0.9), (4, 0.7)])
def test_cell_probabilities_agree_with_simulation(degrees, correlation):
    covariance = [[1, correlation], [correlation, 1]]
    normal = np.random.default_rng(0).multivariate_normal([0, 0], covariance, (200_000, degrees))
    logs, bins = np.log(np.mean(normal**2, axis=1)) + np.array([0.3, -0.5]), Bins(-3.0, 1.0, 7)
    cells = bins.locate(logs[:, 0]) * 7 + bins.locate(logs[:, 1])
    axes, rounding = [np.array([0.3]), np.array([-0.5])], [np.zeros(1)] * 2
    kernel = compute_cell_kernel([bins, bins], axes, rounding, degrees, correlation)
    expected = np.bincount(cells, minlength=49) / 200_000
    np.testing.assert_allclose(kernel @ np.ones(1), expected, atol=0.003)


def test_a_factored_kernel_is_a_sum_of_kronecker_products():
    rng = np.random.default_rng(0)
    first, second, columns = rng.random((3, 4, 5)), rng.random((3, 2, 6)), rng.random((30, 7))
    kernel, expected = CellKernel(first, second), sum(map(np.kron, first, second, strict=True))
    np.testing.assert_allclose(kernel.to_matrix(), expected)
    for variant in (kernel, CellKernel.from_matrix(expected)):
        np.testing.assert_allclose(variant @ columns, expected @ columns)


@pytest.mark.parametrize(("model", "min_ratio"), [("exp-ou", 15), ("cir", 5), ("two-regime", 5)])
def test_likelihood_is_far_more_accurate_than_mellin(model, min_ratio):
    data = simulate_returns(model, 20_000)
    likelihood, mellin = (
        fit_volatility(data, 0.01, method=method) for method in ("likelihood", "mellin")
    )
    assert compute_loss(likelihood, model) < compute_loss(mellin, model) / min_ratio


@pytest.mark.parametrize("method", ["likelihood", "mellin"])
def test_correlation_is_estimated_and_allowed_for(method):
    data = simulate_returns(size=20_000, correlation=0.8)
    fit = fit_volatility(data, 0.01, method=method)
    assert fit.correlation == pytest.approx(0.8, abs=0.02)
    assert compute_loss(fit) < (0.003 if method == "likelihood" else 0.09)
    if method == "likelihood":
        assert fit.log_volatility_correlation == pytest.approx(8**-0.5, abs=0.12)
        assert compute_loss(fit_volatility(data, 0.01, correlation=0.0)) > 10 * compute_loss(fit)


@pytest.mark.parametrize("fraction", [0.05, 0.25])
@pytest.mark.parametrize(("method", "bound"), [("likelihood", 0.004), ("mellin", 0.09)])
def test_rounded_prices(method, bound, fraction):
    assert (
        compute_loss(
            fit_volatility(
                round_prices(simulate_returns(size=20_000), fraction), 0.01, method=method
            )
        )
        < bound
    )


def test_small_returns_recorded_as_zero():
    data = simulate_returns(size=20_000)[:, 0]
    censored = np.where(np.abs(data) < np.quantile(np.abs(data), 0.2), 0, data)
    summary = fit_volatility(censored, 0.01).to_dict()["series"]["1"]
    assert summary["log_variance_var"] == pytest.approx(4 / 7, rel=0.15)
    assert summary["zero_returns"] == 4000


def test_pdf_cdf_quantiles_and_samples_agree():
    fit = fit_volatility(simulate_returns("two-regime"), 0.01)
    v = np.geomspace(1e-3, 1e4, 500)
    joint = fit.pdf(np.stack(np.meshgrid(v, v, indexing="ij"), axis=-1))
    assert joint.min() >= 0
    marginal = np.trapezoid(joint, v, axis=1)
    assert np.trapezoid(marginal, v) == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(fit.pdf(v, series=0), marginal, atol=2e-3)
    levels = np.array([0.1, 0.5, 0.9])
    points, draws = fit.quantile(levels), fit.sample(50_000, seed=0)
    np.testing.assert_allclose(fit.cdf(points[:, 1], series=1), levels, atol=1e-6)
    fractions = [np.mean((draws <= point).all(axis=1)) for point in points]
    np.testing.assert_allclose(fit.cdf(points), fractions, atol=0.01)


def test_bands_cover_and_are_narrow():
    v = np.exp(np.linspace(-1.2, 1.2, 15))
    truth = np.exp(-7 * np.log(v) ** 2 / 8) / np.sqrt(8 * np.pi / 7) / v
    bands = np.array(
        [fit_volatility(simulate_returns(size=5000, seed=s)[:, 0], 0.01).band(v) for s in range(20)]
    )
    assert np.mean((bands[:, 0] <= truth) & (truth <= bands[:, 1])) > 0.9
    assert np.median((bands[:, 1] - bands[:, 0]) / truth) < 0.6


def test_zeros_from_a_closed_market_are_excluded():
    data = simulate_returns()
    fit = fit_volatility(np.insert(data, np.arange(0, 3000, 3), 0, axis=0), 0.01)
    np.testing.assert_allclose(fit.quantile(0.1), fit_volatility(data, 0.01).quantile(0.1))
    assert fit.to_dict()["left_out"] == {"zero returns from times without trading": 1000}


def test_independent_fast_components_do_not_inflate_the_correlation():
    fits = [
        fit_volatility(simulate_returns("two-factor", 5000, seed=seed), 0.01, block=6)
        for seed in range(8)
    ]
    assert np.mean([fit.log_volatility_correlation for fit in fits]) == pytest.approx(
        0.49 / 0.85, abs=0.1
    )
