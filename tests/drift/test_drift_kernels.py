"""The compiled loops, against NumPy and dense formulas."""

import numpy as np
import pytest
from direct_drift import build_spline_matrix
from samples import assert_close, simulate_paths
from scipy.linalg import eigvalsh_tridiagonal

from driftvol import fit_drift
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.dynamics.compiled import advance_states, find_smallest_eigenvalues
from driftvol.drift.likelihoods.base import Residuals
from driftvol.drift.likelihoods.chain import StateGrid
from driftvol.drift.likelihoods.counting import count_steps, interpolate_cells
from driftvol.drift.results.spline import Spline
from driftvol.drift.support import Support
from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.elementary import compute_exp, compute_log
from driftvol.numerics.intervals import interpolate_linearly

DATA = Trajectories.from_array(simulate_paths("bump", 12), 0.1).increments


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_exp_and_log_match_numpy(rng):
    x = np.append(rng.uniform(-700, 700, 200), rng.normal(size=200))
    np.testing.assert_allclose([compute_exp(value) for value in x], np.exp(x), 1e-13)
    np.testing.assert_allclose([compute_log(value) for value in np.exp(x)], x, 1e-15, 1e-15)


@pytest.mark.parametrize("size", [2, 3, 16, 37])
def test_interpolation_matches_numpy(size, rng):
    nodes, values = np.sort(rng.normal(size=size)), rng.normal(size=size)
    x = np.concatenate([nodes, rng.normal(0, 2, 200), [-np.inf, np.inf]])
    assert_close(interpolate_linearly(x, nodes, values), np.interp(x, nodes, values), 1e-13)


def test_a_spline_equals_the_product_of_its_dense_matrix(rng):
    basis, states = SplineBasis.from_increments(DATA), 2 * DATA.end  # some are beyond the knots
    coefficients, expected = rng.normal(size=basis.size), build_spline_matrix(basis, states)
    assert_close(basis.build_matrix(states), expected, 1e-8)
    assert_close(Spline(basis, coefficients, None)(states), expected @ coefficients, 1e-8)


def test_lagged_products_stay_within_runs_of_steps(rng):
    residual, follows = rng.normal(size=300), rng.random(300) < 0.8
    run = np.cumsum(~follows)
    autocorrelation = Residuals(residual[:, None], follows).autocorrelation
    for lag, actual in enumerate(autocorrelation.T, 1):
        later = np.flatnonzero(run[lag:] == run[:-lag]) + lag
        pairs = residual[[later, later - lag]]
        products, squares = pairs.prod(axis=0), np.sum(pairs**2) / 2
        variance = max(products @ products, squares**2 / len(later))
        np.testing.assert_allclose(actual, products.sum() / np.array([squares, variance**0.5]))


def test_smallest_eigenvalues_match_lapack(rng):
    up, down = np.exp(rng.normal(size=(2, 30, 5)))
    diagonals, products = up + down, up[1:] * down[:-1]
    pairs = zip(diagonals.T, np.sqrt(products.T), strict=True)
    expected = [eigvalsh_tridiagonal(*pair)[0] for pair in pairs]
    actual = find_smallest_eigenvalues(diagonals, products, diagonals.max(axis=0))
    np.testing.assert_allclose(actual, expected, 1e-8)


@pytest.mark.parametrize("period", [0.0, 4.0])
def test_simulation_matches_the_platen_scheme(period, rng):
    x, dt, shocks = np.linspace(-2, 2, 15), rng.uniform(0, 0.3, 40), rng.normal(size=(3, 40))
    curves = np.sin(np.pi * x), 1 + np.cos(np.pi * x) / 2
    b, s = (
        lambda y, curve=curve: np.interp(y, x, curve, period=period or None) for curve in curves
    )
    expected = rng.normal(0, 2, 40)
    actual, scales = expected.copy(), rng.uniform(0.5, 2, 40)
    advance_states(actual, dt, scales, shocks, x, *curves, period)
    for dw in shocks * np.sqrt(dt):
        mean, diffusion = expected + b(expected) * dt, scales * s(expected)
        above, below = (scales * s(mean + sign * diffusion * np.sqrt(dt)) for sign in (1, -1))
        expected = expected + (b(expected) + b(mean + diffusion * dw)) * dt / 2
        expected += (above + below + 2 * diffusion) * dw / 4
        expected += (above - below) * (dw**2 - dt) / np.sqrt(dt) / 4
    assert_close(actual, expected, 1e-12)


@pytest.mark.parametrize("period", [None, 3.0])
def test_transitions_are_shared_between_the_nearest_cells(period, rng):
    grid, classes = StateGrid(np.geomspace(0.2, 2.5, 9), period), (DATA.path % 2).astype(np.uint8)
    start, end = (
        np.array([np.interp(x, grid.centres, row, period=period) for row in np.eye(9)])
        for x in (DATA.start, DATA.end)
    )
    position, table = grid.locate(DATA.start), rng.normal(size=(2, 9))
    expected = [start * (classes == k) @ end.T for k in (0, 1)]
    assert_close(count_steps(position, grid.locate(DATA.end), classes, 2, 9), expected, 1e-12)
    assert_close(interpolate_cells(position, classes, table), np.vecdot(table[classes], start.T))


def test_binned_steps_equal_histograms():
    steps = Support.from_increments(DATA).bin_steps(DATA.start, DATA.change, DATA.dt)
    edges = np.append(steps.edges, np.inf)  # NumPy's last bin is closed
    counts, changes = (
        np.histogram(DATA.start, edges, weights=weights)[0][:-1] for weights in (None, DATA.change)
    )
    np.testing.assert_allclose(steps.fractions, counts / len(DATA))
    np.testing.assert_allclose(steps.rates, changes / (0.1 * counts))


@pytest.mark.parametrize(("dt", "transition"), [(0.1, "gaussian"), (1, "exact")])
def test_chunks_and_threads_do_not_change_the_fit(dt, transition, monkeypatch):
    paths, x = simulate_paths("shallow-well", 60, 40, dt, 20), np.linspace(-1, 1, 9)

    def compute_band(thread_count):
        monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
        fit = fit_drift(paths, dt)
        assert fit._result.main_region.transition == transition
        return fit.band(x)

    unchunked = compute_band(1)
    for module in ("likelihoods.gaussian", "likelihoods.gridding", "likelihoods.grid"):
        monkeypatch.setattr(f"driftvol.drift.{module}.CHUNK_SIZE", 512)
    chunked = compute_band(1)
    assert_close(chunked, unchunked, 1e-9)
    np.testing.assert_array_equal(compute_band(3), chunked)
