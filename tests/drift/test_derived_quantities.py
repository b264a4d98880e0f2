import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.integrate import quad
from scipy.special import erf
from scipy.stats import norm
from track_samples import assert_within, simulate_ou

from driftvol import InputError, fit_drift, fit_drift_by_group
from driftvol.drift.dynamics.tabulated import TabulatedDynamics
from driftvol.drift.likelihoods.chain import StateGrid

X = np.array([-1.0, -0.4, 0.5, 1.2])


@pytest.fixture(scope="module", params=[0.2, 1.5])
def fit(request):
    return fit_drift(simulate_ou(request.param, 300), request.param, components=[])


def compute_ou_passage_time(start, target):
    return quad(lambda y: np.sqrt(np.pi) * np.exp(y * y) * (1 + erf(y)), start, target)[0]


def test_formulas_for_the_ornstein_uhlenbeck_process():
    x = np.linspace(-5, 5, 1001)
    dynamics = TabulatedDynamics(x, -x[None], np.ones((1, 1001)))
    density = np.exp(dynamics.compute_log_stationary_density()[0])
    np.testing.assert_allclose(density, norm.pdf(x, 0, 0.5**0.5), 1e-6)
    assert dynamics.compute_relaxation_time() == pytest.approx(1, rel=1e-3)
    times = dynamics.compute_passage_time_to_end()[0]
    assert times[400] == pytest.approx(compute_ou_passage_time(-1, 5), rel=2e-3)


def test_formulas_on_a_ring_equal_the_generators_solutions():
    x = np.linspace(0, 2 * np.pi, 401)
    drift, variance = 0.5 - np.sin(x), 1 + 0.3 * np.cos(x)
    dynamics = TabulatedDynamics(x, drift[None], variance[None], periodic=True)
    generator = StateGrid(x[:-1], 2 * np.pi).build_generator(drift[:-1], variance[:-1])[0]
    values, vectors = np.linalg.eig(generator.T)
    stationary, slowest = np.argsort(-values.real)[:2]
    density = vectors[:, stationary].real / vectors[:, stationary].real.sum() / x[1]
    actual = np.exp(dynamics.compute_log_stationary_density()[0, :-1])
    np.testing.assert_allclose(actual, density, 1e-3)
    times = np.linalg.solve(generator[1:, 1:], -np.ones(399))
    np.testing.assert_allclose(dynamics.compute_passage_time_to_end()[0, 1:-1], times, 1e-3)
    assert dynamics.compute_relaxation_time() == pytest.approx(-1 / values[slowest].real, rel=0.01)


def test_intervals_contain_the_truth_and_are_narrow(fit):
    passage_times = [compute_ou_passage_time(-0.5, 1), compute_ou_passage_time(-2, 0)]
    for interval, expected in [
        (fit.compute_potential(X, 0.99), X**2 / 2),
        (fit.compute_stationary_density(X, 0.99), norm.pdf(X, 0, 0.5**0.5)),
        (fit.compute_first_passage_time([-0.5, 2], [1, 0], 0.99), passage_times),
        (fit.compute_relaxation_time(0.99), 1),
    ]:
        assert_within(interval, expected)
        np.testing.assert_allclose(interval, np.broadcast_to(expected, np.shape(interval)), 0.35)


def test_shapes_and_missing_values(fit):
    assert np.isnan(fit.compute_potential([[0, np.nan]])[0]).tolist() == [[False, True]]
    assert fit.compute_potential(10)[0] == pytest.approx(50, rel=0.15)
    assert fit.compute_stationary_density(10) == (0, 0, 0)
    assert fit.compute_first_passage_time(0.3, 0.3) == (0, 0, 0)


def test_simulated_paths_have_the_fitted_moments(fit):
    times = np.array([0, 0.5, 3])
    paths = fit.simulate_paths(1.5, times, 4000, seed=0)
    assert paths.mean(axis=0) == pytest.approx(1.5 * np.exp(-times), abs=0.06)
    assert paths.var(axis=0) == pytest.approx(-np.expm1(-2 * times) / 2, abs=0.05)
    assert np.array_equal(paths, fit.simulate_paths(1.5, times, 4000, seed=0))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((0, [2, 1]), "increasing"),
        ((0, [1], 0), "count"),
        (([0, 1], [1], 3), "start"),
        ((0, [1e12]), "limits"),
    ],
)
def test_bad_simulations_name_their_cause(fit, arguments, cause):
    with pytest.raises(InputError, match=cause):
        fit.simulate_paths(*arguments)


def test_difference_between_groups():
    groups = {"a": simulate_ou(0.2, 60), "b": simulate_ou(0.2, 60, seed=1)}
    groups["c"] = simulate_ou(0.2, 60, seed=2) + 0.6
    table = pd.concat(
        pd.DataFrame(paths)
        .stack()
        .rename_axis(["path", "time"])
        .reset_index(name="x")
        .assign(g=name)
        for name, paths in groups.items()
    )
    fits = fit_drift_by_group(table, "g", 0.2, path="path", time="time", value="x")
    differences = fits.to_dict()["differences"]
    assert {name: difference["significant"] for name, difference in differences.items()} == {
        "b": False,
        "c": True,
    }
    frame = fits.compute_difference("c", "a")
    assert_within((frame.simultaneous_lower, frame.simultaneous_upper), 0.6)
    assert (frame.simultaneous_lower < frame.lower).all()
    assert set(fits.to_tables()["difference.csv"].group) == {"b", "c"}
    assert any("minus that of a" in axes.get_title() for axes in fits.plot(Figure()).axes)
    with pytest.raises(InputError, match="baseline must be one of a, b, c"):
        fits.compute_difference("a", "d")
