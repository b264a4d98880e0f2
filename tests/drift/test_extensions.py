"""Offsets, mobility, a hidden force and jumps, as the default finds and reports them."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import assert_close, simulate_paths
from track_samples import assert_within, simulate_ou

from driftvol import InputError, fit_drift, load_fit

OFFSETS = np.random.default_rng(5).normal(0, 1, (100, 1))
FACTORS = np.random.default_rng(6).lognormal(0, 0.4, (100, 1))
SAMPLES = {
    "offset": lambda: simulate_ou(0.1, 100) + OFFSETS,
    "mobility": lambda: simulate_ou(0.1, 100) * FACTORS,
    "forcing": lambda: simulate_paths("forced", 100, 40),
    "jumps": lambda: simulate_paths("pulses", 100, 40),
}


@cache
def fit_sample(name):
    return fit_drift(SAMPLES[name](), 0.1)


def get_limits(interval):
    return interval["lower"], interval["upper"]


@pytest.mark.parametrize(
    ("name", "truths"),
    [
        ("offset", {"deviation": 1}),
        ("mobility", {"log_deviation": 0.4}),
        ("forcing", {"deviation": 1, "time_constant": 0.3}),
        ("jumps", {"rate": 0.1}),
    ],
)
def test_an_extension_is_found_and_the_drift_is_right(name, truths):
    fit, x = fit_sample(name), np.linspace(-0.5, 0.5, 5)
    assert fit.components.keys() - {"outliers"} == {name}
    for key, truth in truths.items():
        assert_within(get_limits(fit.components[name][key]), truth)
    assert_within(fit.band(x, 0.99), -x)
    assert fit.converged
    assert fit.model_check["passed"]


@pytest.mark.parametrize("name", SAMPLES)
def test_without_its_component_the_check_fails_and_names_it(name):
    check = fit_drift(SAMPLES[name](), 0.1, components=[]).model_check
    assert f"`{name}`" in check["verdict"]


@pytest.mark.parametrize("name", SAMPLES)
def test_an_extension_is_saved_drawn_and_the_same_in_any_unit(name, tmp_path):
    fit, x = fit_sample(name), np.linspace(-0.5, 0.5, 5)
    fit.save(tmp_path / "fit.npz")
    loaded = load_fit(tmp_path / "fit.npz")
    assert loaded.summary() == fit.summary()
    assert loaded.to_tables().keys() == fit.to_tables().keys()
    np.testing.assert_array_equal(*(own.simulate_paths(0, [1], 3, 0) for own in (fit, loaded)))
    assert loaded.plot_panel(Figure().add_subplot(), name).has_data()
    rescaled = fit_drift(1e-7 * SAMPLES[name]() + 3e-6, 60)
    assert_close(rescaled(1e-7 * x + 3e-6) * 1e7 * 600, fit(x), 0.01)


def test_six_visits_give_an_interval_of_the_true_relaxation_time():
    def fit_visits(seed):
        offsets = np.random.default_rng(seed + 50).normal(0, 1, (200, 1))
        return fit_drift(simulate_ou(1, 200, 5, seed) + offsets, 1).compute_relaxation_time()

    estimates, lower, upper = np.transpose([fit_visits(seed) for seed in range(6)])
    assert np.count_nonzero((lower < 1) & (upper > 1)) >= 5
    assert 0.7 < np.median(estimates) < 1.4


@pytest.mark.parametrize(
    ("name", "column", "truths"),
    [("offset", "offset", OFFSETS), ("mobility", "diffusion_factor", FACTORS)],
)
def test_each_individual_is_reported(name, column, truths):
    table, truths = fit_sample(name).individuals, truths[:, 0]
    assert table.path.tolist() == list(range(100))
    assert np.mean((table[f"{column}_lower"] < truths) & (truths < table[f"{column}_upper"])) > 0.87
    assert np.corrcoef(table[column], truths)[0, 1] > 0.8


def test_jumps_are_listed_and_shorten_the_passage():
    fit, paths = fit_sample("jumps"), SAMPLES["jumps"]()
    rows, steps = np.nonzero(np.diff(paths) > 1.2)
    listed = set(zip(fit.jumps.path, np.rint(fit.jumps.time * 10), strict=True))
    assert len(listed ^ set(zip(rows, steps + 1.0, strict=True))) <= 1
    assert fit.jumps["size"].mean() == pytest.approx(1.9, abs=0.1)
    # Only a jump reaches 1.5, and nearly every one does.
    assert_within(fit.compute_first_passage_time(0, 1.5), 11.0)
    ends = fit.simulate_paths(0, [6], 3000, 0)
    x = np.linspace(-2, 5, 300)
    assert np.mean(ends) == pytest.approx(0.2, abs=0.07)
    assert np.trapezoid(x * fit.compute_stationary_density(x)[0], x) == pytest.approx(
        np.mean(ends), abs=0.03
    )


def test_jumps_under_noise_do_not_enlarge_the_diffusion():
    rng, estimates = np.random.default_rng(10), []
    for seed in range(4):
        paths = rng.normal(simulate_paths("jumping-well", 200, 40, seed=seed), 0.1)
        fit = fit_drift(paths, 0.1, components=["jumps", "noise"])
        estimates.append(fit.diffusion(np.linspace(-1, 1, 9)).mean())
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.018)  # the standard error is 0.005


@pytest.mark.parametrize("size", [2.0, 30.0])
def test_tracking_errors_are_left_out_and_are_no_jumps(size):
    rng, paths = np.random.default_rng(0), simulate_ou(0.1, 100)
    errors = size * rng.choice([-1, 0, 1], paths.shape, p=[0.005, 0.99, 0.005])
    fit = fit_drift(paths + errors, 0.1)
    assert fit.components.keys() == {"outliers"}
    assert fit.components["outliers"]["count"] == pytest.approx(
        2 * np.count_nonzero(errors), rel=0.2
    )
    assert_within(fit.diffusion_band(0, 0.99), 1)


@pytest.mark.parametrize(
    ("model", "dt"), [("square-root", 0.1), ("geometric", 0.1), ("gene-switch", 1)]
)
def test_the_skewed_steps_of_a_diffusion_are_no_jumps(model, dt):
    assert "jumps" not in fit_drift(simulate_paths(model, 100, 60, dt, 40), dt).components


def test_individuals_keep_their_names():
    table = (
        pd.DataFrame(SAMPLES["offset"]())
        .stack()
        .rename_axis(["cell", "frame"])
        .reset_index(name="x")
    )
    table["cell"] = "cell " + table.cell.astype(str)
    fit = fit_drift(table.sample(frac=1, random_state=0), 0.1, path="cell", time="frame", value="x")
    offsets = fit.individuals.set_index("path").offset
    assert_close(
        offsets[[f"cell {i}" for i in range(100)]], fit_sample("offset").individuals.offset, 0.02
    )


def test_a_fit_can_be_pickled_and_keeps_its_own_data():
    paths = SAMPLES["offset"]()
    fit = pickle.loads(pickle.dumps(fit_drift(paths, 0.1)))
    unresolved, paths[:] = fit_drift(paths, 0.1), 0
    for own in fit, unresolved:
        pd.testing.assert_frame_equal(own.individuals, fit_sample("offset").individuals)


def test_a_large_sample_is_searched_in_part():
    fit = fit_drift(
        simulate_ou(0.5, 2500, 8) + np.random.default_rng(1).normal(0, 1, (2500, 1)), 0.5
    )
    assert_within(get_limits(fit.components["offset"]["deviation"]), 1)
    assert_within(fit.band(1.0, 0.99), -1)


def test_a_required_extension_needs_its_data():
    assert "forcing" in fit_drift(simulate_ou(0.1, 20), 0.1, components=["forcing"]).components
    with pytest.raises(InputError, match="'offset' needs 3 or more paths"):
        fit_drift(simulate_ou(0.1, 1, 200), 0.1, components=["offset"])
