import numpy as np
import pytest
from samples import assert_close, simulate_paths
from track_samples import add_noise, assert_within, simulate_ou, simulate_well

from driftvol import fit_drift, load_fit

X = np.linspace(-1.5, 1.5, 31)


@pytest.mark.parametrize("dt", [0.5, 1, 2])
def test_double_well(dt):
    fit = fit_drift(simulate_well(dt), dt)
    assert np.mean((fit(X) - (X - X**3)) ** 2) < 0.003
    assert fit.diffusion(X) == pytest.approx(0.7, rel=0.05)
    assert fit.noise_deviation(0) == 0
    zeros = [
        (round(point["x"]), point["stable"], point["significant"]) for point in fit.fixed_points
    ]
    assert zeros == [(-1, True, True), (0, False, True), (1, True, True)]
    assert fit.converged


@pytest.mark.parametrize("dt", [1, 2, 3])
def test_ornstein_uhlenbeck_is_within_a_useful_band(dt):
    """At such steps noise cannot be excluded, so the default's band is wider."""
    default, fit = (
        fit_drift(simulate_ou(dt, seed=1), dt, components=names) for names in (None, [])
    )
    lower, upper = fit.band(1)
    assert default(1) == pytest.approx(fit(1), rel=1e-3)
    assert default.band(1)[0] <= lower < upper < default.band(1)[1] < 0
    assert -1.5 < lower < -1 < upper < -0.7
    assert_within(fit.diffusion_band(0), 1)
    assert default.noise_deviation(0) == 0


def test_independent_positions_bound_the_rate_only_from_below(tmp_path):
    fit_drift(simulate_ou(20, 100), 20, components=[]).save(tmp_path / "fit.npz")
    fit = load_fit(tmp_path / "fit.npz")
    lower, upper = fit.band(1)
    assert lower < -1 < upper < -0.1
    assert_within(fit.compute_relaxation_time(), 1)
    assert_within(np.array(fit.compute_stationary_density(0, 0.99)), np.pi**-0.5)
    assert "too long to show the time scale" in fit.summary()


def test_the_data_choose_the_transition():
    cases = (
        (simulate_well(0.1, 30), 0.1),
        (simulate_ou(1.5, 30), 1.5),
        (simulate_well(1.5, 30), 1.5),
    )
    transitions = [fit_drift(*case).to_dict()["transition"] for case in cases]
    assert transitions == ["gaussian", "gaussian", "exact"]


def test_nearly_deterministic_paths():
    fit = fit_drift(simulate_paths("model1", 200, 8, 1.5, 300), 1.5)
    assert fit([0.2, 1.5]) == pytest.approx([-0.2, -1.5], rel=0.04)
    assert fit.diffusion(0) == pytest.approx(0.1, rel=0.08)


def test_uneven_steps():
    fine = simulate_well(0.25, 100, 200)
    indices = np.cumsum(np.random.default_rng(0).integers(1, 8, (100, 40)), axis=1).clip(max=201)
    rows = [steps[steps <= 200] for steps in indices]
    paths = [path[steps] for path, steps in zip(fine, rows, strict=True)]
    fit = fit_drift(paths, times=[steps / 4 for steps in rows])
    assert np.mean((fit(X) - (X - X**3)) ** 2) < 0.005


@pytest.mark.parametrize("options", [{}, {"noise_deviation": 0.3}])
def test_measurement_noise(options):
    fit = fit_drift(add_noise(simulate_well(1, 400), 0.3), 1, **options)
    assert fit([-0.5, 0.5]) == pytest.approx([-0.375, 0.375], abs=0.1)
    assert fit.diffusion(0) == pytest.approx(0.7, rel=0.08)
    assert fit.noise_deviation(0) == pytest.approx(0.3, rel=0.2)


@pytest.mark.parametrize("model", ["shallow-well", "geometric"])
def test_units_offset_and_order_do_not_matter(model):
    paths = simulate_well(1, 60) if model == "shallow-well" else simulate_paths(model, 40, 100)
    x = np.quantile(paths, np.linspace(0.05, 0.95, 9))

    def tabulate(data, states, dt):
        fit = fit_drift(data, dt)
        return [fit(states), *fit.band(states), fit.diffusion(states) ** 2]

    shuffled = np.random.default_rng(0).permutation(paths)
    actual = tabulate(1e-6 * (shuffled + 1e3), 1e-6 * (x + 1e3), 1e5)
    for index, expected in enumerate(tabulate(paths, x, 1)):
        assert_close(actual[index] * (1e17 if index == 3 else 1e11), expected)


def test_a_step_that_lowers_the_likelihood_sharply_is_rejected():
    """All paths cross a sparse region in their first steps, where scoring overshoots."""
    x = np.linspace(0, 1.9, 40)
    fit = fit_drift(simulate_paths("model3", 1500, 40, 0.2, 30), 0.2)
    assert np.mean((fit(x) + x + np.sin(4 * x)) ** 2) < 0.1


def test_a_start_that_all_paths_share_causes_no_oscillation():
    paths, x = simulate_paths("bump", 200_000, 6, 0.3, 40, seed=3), np.linspace(2.5, 3, 51)
    fit = fit_drift(paths, 0.3)
    assert fit.converged
    assert np.abs(fit(x) + 0.7 * x).max() < 0.1
