"""A plugin's model of volatility through time gets the methods that `state-space` has."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import simulate_returns

from driftvol import InputError, fit_volatility, load_fit

PLUGIN = """
import numpy as np
from scipy.stats import norm

import driftvol


class Constant:
    def __init__(self, returns, dt):
        self.count, self.deviation = len(returns), returns.std()
        self.volatility = self.deviation / dt**0.5

    def estimate_history(self, level, smoothed):
        return self.volatility * np.outer([1, 1 - level, 1 + level + smoothed], np.ones(self.count))

    def forecast_volatility(self, horizon, level):
        return self.volatility * np.outer([1, 1 - level, 1 + level, 1], np.ones(horizon))

    def compute_tail_risk(self, level, horizon):
        z = norm.ppf(level)
        return self.deviation * horizon**0.5 * np.array([z, norm.pdf(z) / (1 - level)])

    def evaluate_forecasts(self, returns, level):
        risk = self.compute_tail_risk(level, 1)[0]
        return np.broadcast_arrays(norm.logpdf(returns, 0, self.deviation), self.deviation**2, risk)


def fit_constant(sample):
    def compute_density(u):
        return norm.pdf(u).prod(axis=1)

    compute_density.dynamics = [Constant(returns, sample.dt) for returns in sample.increments.T]
    return compute_density


METHODS = [driftvol.VolatilityMethod("constant", fit_constant)]
"""
RETURNS = simulate_returns(size=300).copy()
RETURNS[7, 1] = np.nan
DEVIATIONS = np.delete(RETURNS, 7, axis=0).std(axis=0)


def fit_plugin(directory, source=PLUGIN):
    (directory / "plugin.py").write_text(source)
    return fit_volatility(RETURNS, 0.01, method="constant", plugins=directory / "plugin.py")


def test_the_methods_give_the_values_of_the_plugin(tmp_path):
    fit = fit_plugin(tmp_path)
    np.testing.assert_allclose(fit.compute_value_at_risk(0.975, 4), 2 * 1.959964 * DEVIATIONS)
    assert fit.compute_expected_shortfall(series="2") == pytest.approx(2.665214 * DEVIATIONS[1])
    history = fit.filter_volatility(0.5, series=0)
    assert history["time"].tolist() == [*range(7), *range(8, 300)]
    np.testing.assert_allclose(history["upper"], 15 * DEVIATIONS[0])
    np.testing.assert_allclose(fit.smooth_volatility(0.5, 0)["upper"], 25 * DEVIATIONS[0])
    np.testing.assert_allclose(fit.forecast_volatility(3)["volatility"], 10 * DEVIATIONS.repeat(3))
    np.testing.assert_allclose(fit.evaluate_forecasts(np.zeros((1, 2)))["variance"], DEVIATIONS**2)
    assert f"99% value at risk {2.326348 * DEVIATIONS[0]:.2%}" in fit.summary()
    assert fit.list_jumps().empty


def test_a_saved_fit_keeps_its_summary_tables_and_figure(tmp_path):
    fit = fit_plugin(tmp_path)
    fit.save(tmp_path / "fit.npz")
    loaded = load_fit(tmp_path / "fit.npz")
    assert loaded.summary() == fit.summary()
    tables = loaded.to_tables()
    assert {"history.csv", "forecast.csv"} < tables.keys()
    assert all(tables[name].equals(table) for name, table in fit.to_tables().items())
    assert loaded.plot(Figure()).axes[-1].get_title().startswith("Smoothed volatility")
    with pytest.raises(InputError, match="no code of its plugin"):
        loaded.compute_value_at_risk(0.9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def compute_tail_risk", "def other", "must have the method compute_tail_risk"),
        ("level, 1], np", "level], np", r"forecast_volatility gave the shape \(3, 60\)"),
        ("increments.T]", "increments.T][:1]", "1 dynamics for 2 series"),
    ],
)
def test_an_incomplete_model_is_rejected(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        fit_plugin(tmp_path, PLUGIN.replace(old, new))
