import numpy as np
import pytest
from samples import assert_close, simulate_paths

from driftvol import fit_drift

DATA, X = simulate_paths("model4", 60), np.linspace(-0.1, 1.5, 30)
pytestmark = pytest.mark.parametrize("method", ["gp", "nw-loocv", "nw-pco"])


def compute_curves(data, method, x=X, dt=0.1):
    fit = fit_drift(data, dt, method=method)
    return np.array([fit(x), *fit.band(x), fit.diffusion(x)])


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_of_position(method, factor):
    assert_close(
        compute_curves(DATA * factor, method, X * factor) / factor, compute_curves(DATA, method)
    )


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_of_time(method, factor):
    scale = np.array([[factor]] * 3 + [[factor**0.5]])
    assert_close(
        compute_curves(DATA, method, dt=0.1 * factor) * scale, compute_curves(DATA, method)
    )


def test_offset(method):
    assert_close(compute_curves(DATA + 1e6, method, X + 1e6), compute_curves(DATA, method))


def test_order_of_paths(method):
    assert_close(
        compute_curves(np.random.default_rng(0).permutation(DATA), method),
        compute_curves(DATA, method),
        1e-5,
    )


def test_padding_with_nan_is_the_same_as_ragged_paths(method):
    lengths = np.random.default_rng(1).integers(0, 52, len(DATA))
    padded = np.where(np.arange(51) < lengths[:, None], DATA, np.nan)
    rows = [row[:length] for row, length in zip(DATA, lengths, strict=True)]
    assert_close(compute_curves(padded, method), compute_curves(rows, method), 1e-9)


def test_a_missing_value_interrupts_its_path(method):
    incomplete = DATA.copy()
    incomplete[:, 20] = np.nan
    assert fit_drift(incomplete, 0.1, method=method).to_dict()["increments"] == 60 * 48


@pytest.mark.parametrize("resolution", [0.05, 0.25, 1.0])
def test_ties_from_rounding_give_no_nan(method, resolution):
    fit = fit_drift(np.round(DATA / resolution) * resolution, 0.1, method=method)
    assert np.isfinite(fit.to_frame().to_numpy(float)).all()


@pytest.mark.parametrize("distance", [30, 1e3, 1e8])
def test_a_distant_path_does_not_change_the_estimate(method, distance):
    combined = np.vstack([DATA, DATA[0] + distance])
    assert_close(compute_curves(combined, method)[0], compute_curves(DATA, method)[0], 0.01)


def test_states_keep_their_shape_and_far_ones_are_sparse(method):
    fit = fit_drift(DATA, 0.1, method=method)
    assert np.ndim(fit(0.5)) == 0
    assert fit([]).shape == (0,)
    assert np.isnan(fit([[0.5, np.nan]])).tolist() == [[False, True]]
    assert np.isfinite([fit([-1e3, 1e3]), *fit.band([-1e3, 1e3])]).all()
    assert fit.is_sparse([0.0, 7.0]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.ones((5, 30)), {}, "constant"),
        (DATA[:1, :10], {}, "too few"),
        (np.full((5, 30), np.nan), {}, "too few"),
        (np.empty((0, 0)), {}, "too few|shape"),
        (np.where(DATA > 1.9, np.inf, DATA), {}, "infinite"),
        (np.ones((3, 3, 30)), {}, "coordinate"),
        ([["a", "b"]], {}, "numbers"),
        (np.broadcast_to(1.0, (10**4, 10**4)), {}, "limit"),
        (DATA, {"dt": 0}, "time step"),
        (DATA, {"dt": None}, "time step"),
        (DATA, {"dt": None, "times": np.zeros(51)}, "time step"),
        (DATA, {"bandwidth": -1}, "bandwidth"),
        (DATA, {"scheme": "milstein"}, "scheme"),
    ],
)
def test_bad_input_names_its_cause(method, data, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_drift(data, **{"dt": 0.1, "method": method} | options)
