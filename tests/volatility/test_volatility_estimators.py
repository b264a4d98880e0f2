from dataclasses import dataclass

import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import assert_close, simulate_returns
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import norm

from driftvol import Estimate, InputError, fit_volatility, load_fit
from driftvol.datasets.return_series import ReturnSeries
from driftvol.estimator import Estimator
from driftvol.numerics.grids import build_cubic_interpolator, interpolate_grid
from driftvol.volatility.likelihood.estimator import LikelihoodEstimator
from driftvol.volatility.mellin.estimator import MellinEstimator, parse_cutoff
from driftvol.volatility.result import DensityResult
from driftvol.volatility.support import compute_support

DATA = simulate_returns()


def evaluate_standard_normal(points):
    return norm.pdf(points).prod(axis=1)


@dataclass(frozen=True)
class MinimalResult(DensityResult):
    def __call__(self, points):
        return evaluate_standard_normal(points)


class CurveWithBand:
    def __call__(self, points):
        return evaluate_standard_normal(points)

    def band(self, points):
        return 0.5 * self(points), 2 * self(points)


@dataclass(frozen=True)
class ConstantEstimator(Estimator):
    kind = "volatility"
    result: object = None

    def fit(self, dataset):
        return self.result


def wrap_result(result, dimension):
    return fit_volatility(DATA[:, :dimension], 0.01, method=ConstantEstimator(result))


@pytest.mark.parametrize("estimator", [LikelihoodEstimator(), MellinEstimator()])
def test_band_needs_add_uncertainty_which_keeps_the_estimate(estimator):
    series, points = ReturnSeries.from_array(DATA, 0.01), np.zeros((1, 2))
    result = estimator.fit(series)
    with pytest.raises(InputError, match="add_uncertainty"):
        result.band(points)
    completed = estimator.add_uncertainty(result, series)
    lower, upper = completed.band(points)
    assert lower <= result(points) <= upper
    assert completed(points) == result(points)
    repeated = estimator.add_uncertainty(completed, series)
    np.testing.assert_array_equal(repeated.band(points), [lower, upper])


def test_mellin_rules_share_one_spectrum():
    series = ReturnSeries.from_array(DATA, 0.01)
    fine, general = (MellinEstimator(cutoff=rule).fit(series) for rule in ("fine", "general"))
    assert fine.spectrum is general.spectrum


def test_cutoff_accepts_command_line_values():
    assert MellinEstimator(cutoff=[parse_cutoff("literal")]).rule == "literal"
    assert MellinEstimator(cutoff=[parse_cutoff("1.5")]).rule is None


@pytest.mark.parametrize("block", [0, 65, 2.5, "4"])
def test_invalid_block_is_rejected_without_data(block):
    with pytest.raises(InputError, match="block must be an integer from 1 to 64"):
        LikelihoodEstimator(block=block)


def test_block_is_limited_by_the_sample_size():
    with pytest.raises(InputError, match="from 1 to 10, not 11"):
        LikelihoodEstimator(block=11).fit(ReturnSeries.from_array(DATA[:100], 0.01))


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("result", [MinimalResult(), Estimate(evaluate_standard_normal)])
def test_result_with_only_a_density_is_tabulated(result, dimension, tmp_path):
    wrap_result(result, dimension).save(tmp_path / "fit.npz")
    fit = load_fit(tmp_path / "fit.npz")
    points = np.exp(np.random.default_rng(0).normal(size=(20, dimension)))
    assert_close(fit.pdf(points), evaluate_standard_normal(np.log(points)) / points.prod(axis=1))
    assert fit.quantile(0.9, series=0) == pytest.approx(np.exp(norm.ppf(0.9)), rel=0.01)
    assert np.isnan(fit.band(points)).all()
    assert fit.plot(Figure()).axes[0].get_title() == "Density (ConstantEstimator)"


def test_plugin_band_parameters_and_convergence_are_kept():
    fit = wrap_result(Estimate(CurveWithBand(), {"order": 3}, converged=False), 1)
    assert_close(fit.band([0.5, 2]), np.outer([0.5, 2], fit.pdf([0.5, 2])), 1e-12)
    assert fit.to_dict()["smoothing"] == {"order": 3}
    assert not fit.converged
    with pytest.raises(InputError, match=r"level=0\.95"):
        fit.band(1.0, level=0.5)


@pytest.mark.parametrize(
    ("curve", "cause"), [(lambda u: u[:, 0] * np.nan, "finite"), (lambda u: u, "shape")]
)
def test_invalid_plugin_density_is_rejected(curve, cause):
    with pytest.raises(InputError, match=cause):
        wrap_result(curve, 2)


@pytest.mark.parametrize("size", [50, 51, 1234])
def test_support_equals_the_quantiles(size):
    logs = np.random.default_rng(size).normal(size=(2, size))
    for noisy, level in [(True, 0.02), (False, 0)]:
        expected = np.quantile(logs, [level, 1], axis=1).T + np.array([-0.5, 0.5])
        assert_close(compute_support(logs, noisy), expected, 1e-12)


def test_interpolation_equals_scipy():
    rng, axes = np.random.default_rng(0), (np.linspace(-1, 1, 7), np.linspace(-2, 1, 9))
    table, points = rng.normal(size=(7, 9)), rng.normal(size=(100, 2))
    expected = RegularGridInterpolator(axes, table, bounds_error=False, fill_value=0)(points)
    assert_close(interpolate_grid(axes, table, points), expected, 1e-12)


def test_cubic_interpolation_is_exact_for_a_cubic_and_constant_outside():
    axis, x = np.linspace(-1, 2, 9), np.random.default_rng(0).uniform(-2, 3, 50)
    cubic = np.polynomial.Polynomial([1, -2, 0.5, 3])
    assert_close(build_cubic_interpolator(axis, x) @ cubic(axis), cubic(x.clip(-1, 2)), 1e-12)


@pytest.mark.parametrize("options", [{}, {"c": 1.2}])
def test_the_mellin_band_includes_the_bias_of_the_cutoff(options):
    logs = np.linspace(-1.2, 1.2, 13)
    expected = np.exp(-7 * logs**2 / 8 - logs) / np.sqrt(8 * np.pi / 7)
    fits = [
        fit_volatility(simulate_returns(seed=seed)[:, 0], 0.01, cutoff=1.0, **options)
        for seed in range(10)
    ]
    assert np.mean([fit.pdf(1.0) for fit in fits]) < 0.7 * expected[6]
    lower, upper = np.transpose([fit.band(np.exp(logs)) for fit in fits], (1, 0, 2))
    assert np.mean((lower <= expected) & (expected <= upper)) > 0.9
    assert np.mean(upper[:, 6]) < 1.4 * expected[6]
