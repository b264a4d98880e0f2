import direct_drift as direct
import numpy as np
import pytest
from samples import assert_close, simulate_paths
from scipy import stats

from driftvol import fit_drift, load_fit
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.kernel.estimator import LoocvEstimator, PcoEstimator

PATHS = simulate_paths("model4", count=12, steps=30)
DATASET = Trajectories.from_array(PATHS, 0.1)
STEPS = direct.flatten_paths(PATHS, [0.1 * np.arange(31)] * 12)
CANDIDATES = np.array([0.04, 0.08, 0.2])
LAWS = {
    "epanechnikov": stats.beta(2, 2),
    "biweight": stats.beta(3, 3),
    "triangular": stats.triang(0.5),
}


@pytest.fixture(params=LAWS)
def kernel(request, monkeypatch):
    """The name of a kernel, which the direct formulas then use."""
    law = LAWS[request.param]
    deviation = law.std()
    monkeypatch.setattr(
        direct, "evaluate_kernel", lambda x, h: law.pdf(0.5 + x / h * deviation) * deviation / h
    )
    return request.param


def test_estimate_equals_its_formula(kernel):
    x = np.quantile(PATHS, np.linspace(0.05, 0.9, 30))
    result = LoocvEstimator(bandwidth=0.08, density_bandwidth=0.1, kernel=kernel).fit(DATASET)
    assert_close(result(x), direct.evaluate_nadaraya_watson(STEPS, x, 0.08, 0.1), 0.003)


def test_criteria_equal_their_formulas(kernel):
    loocv = LoocvEstimator(bandwidth=CANDIDATES, kernel=kernel).fit(DATASET).selections
    expected = [direct.compute_loocv(STEPS, h) for h in CANDIDATES]
    assert_close(loocv["bandwidth"].criterion, expected, 0.01)
    pco = PcoEstimator(bandwidth=CANDIDATES, overfit=0.02, weight=1.5, kernel=kernel).fit(DATASET)
    expected = [direct.compute_pco(STEPS, h, 0.02, stats.norm(0, 1.5).pdf) for h in CANDIDATES]
    for selection, values in zip(pco.selections.values(), np.transpose(expected), strict=True):
        assert_close(selection.criterion, values, 0.01)


def test_a_saved_fit_keeps_its_kernel(tmp_path):
    fit, x = fit_drift(PATHS, dt=0.1, kernel="biweight"), np.array([0.5, 1.2, 50.0])
    fit.save(tmp_path / "fit.npz")
    np.testing.assert_array_equal(load_fit(tmp_path / "fit.npz")(x), fit(x))
    assert fit(x)[-1] == 0
