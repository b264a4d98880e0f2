"""The sources' weighted losses and the peers' step correction, against direct integrals."""

from types import SimpleNamespace

import numpy as np
import pytest
from samples import MODELS, simulate_paths, simulate_returns
from scipy.stats import norm
from workflows import run_study

from driftvol.datasets.return_series import ReturnSeries
from driftvol.datasets.trajectories import Trajectories
from driftvol.study.metrics.kernel_risks import compute_weighted_risk
from driftvol.study.peers.drift import BinnedSplineEstimator
from driftvol.study.problems.drift import DriftProblem
from driftvol.study.problems.true_density import TrueDensity
from driftvol.study.report.panels import format_mise
from driftvol.volatility.mellin.estimator import MellinEstimator


@pytest.mark.parametrize("c", [0.9, 1.0, 1.3])
def test_the_weighted_mellin_risk_equals_its_integral(c):
    law = norm(0, (4 / 7) ** 0.5)
    series = ReturnSeries.from_array(simulate_returns()[:, 0], 0.01)
    result = MellinEstimator(cutoff=1.0, c=c).fit(series)
    u = np.linspace(-30, 28, 5801)
    squares = ((result(u[:, None]) - law.pdf(u)) * np.exp((c - 1) * u)) ** 2
    # Beyond the range, the mean of u^2 times the squares is constant.
    tails = 2 * np.mean((squares * u**2)[np.abs(u) > 10]) / 29
    actual = TrueDensity.from_function(law.pdf, 1).compute_weighted_risk(result)
    assert actual == pytest.approx(np.trapezoid(squares, u) + tails, rel=0.005)


def test_the_unweighted_loss_is_infinite_unless_c_is_one_or_its_range_is_bounded(tmp_path):
    overrides = {
        "methods": [{"name": "mellin", "c": 1.3}],
        "metrics": ["weighted-risk", "variance"],
    }
    (cell, *_) = run_study(tmp_path / "line", "volatility", **overrides)[0].cells
    assert format_mise(cell) == "MISE infinite"
    assert np.all(cell.arrays["metric/weighted_risk"] < 1)
    overrides["loss_interval"] = [-2, 2]
    (cell, *_) = run_study(tmp_path / "interval", "volatility", **overrides)[0].cells
    assert np.all(cell.loss < 1)


def test_the_weighted_drift_risk_is_a_mean_over_the_central_states():
    settings = SimpleNamespace(horizon=5.0, steps=50, substeps=1, t0=1.0)
    truth = SimpleNamespace(problem=DriftProblem(MODELS["model1"], settings))
    states = simulate_paths("model1", 5000, substeps=1)[:, 10:-1].ravel()
    low, high = np.quantile(states, [0.01, 0.99])
    expected = np.mean(states**2 * ((states > low) & (states < high)))
    assert compute_weighted_risk(np.zeros_like, truth) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("model", ["model1", "model3"])
def test_a_regression_peer_loses_most_of_its_time_step_bias(model):
    dataset = Trajectories.from_array(simulate_paths(model, 1000, substeps=20)[:, 10:], 0.1)
    x = np.linspace(0, 0.7, 50)
    plain, corrected = (
        np.mean((BinnedSplineEstimator(scheme).fit(dataset).curve(x) - MODELS[model].drift(x)) ** 2)
        for scheme in ("euler", "continuous")
    )
    assert corrected < plain / 10
