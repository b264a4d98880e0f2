import numpy as np
import pytest
from samples import simulate_paths
from scipy.signal import lfilter
from track_samples import add_noise, simulate_blurred_ou, simulate_ou

from driftvol import fit_drift, load_fit

PATHS = simulate_ou(0.1, 100, 80)
FAULTS = {
    "unequal paths": lambda: PATHS + np.random.default_rng(1).normal(size=(100, 1)),
    "trend": lambda: PATHS + np.linspace(0, 2, 81),
    "motion blur": lambda: simulate_blurred_ou(0.1),
    "heavy tails": lambda: simulate_paths("student-steps"),
    "inertia": lambda: lfilter([1], [1, -0.7], PATHS),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_failure_names_its_cause(cause):
    fit = fit_drift(FAULTS[cause](), 0.1, components=[])
    assert fit.model_check["cause"] == cause
    assert not fit.model_check["passed"]
    assert not fit.markov_check["markov"]
    assert "Model check failed" in fit.summary()


def test_correct_models_pass():
    samples = [simulate_ou(0.2, 40, 30, seed) for seed in range(8)]
    samples += [add_noise(paths, 0.3) for paths in samples]
    samples += [simulate_ou(0.2, 1, 1000, seed) for seed in range(4)]
    assert sum(not fit_drift(paths, 0.2).model_check["passed"] for paths in samples) <= 2


def test_units_order_and_saving_do_not_change_the_check(tmp_path):
    paths = PATHS[:30]
    fit_drift(1e3 * paths[::-1] + 5e4, 7).save(tmp_path / "fit.npz")
    actual = load_fit(tmp_path / "fit.npz").model_check["discrepancies"]
    assert actual == pytest.approx(fit_drift(paths, 0.1).model_check["discrepancies"], abs=1e-3)
