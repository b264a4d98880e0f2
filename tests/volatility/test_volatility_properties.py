import json
from functools import cache

import numpy as np
import pytest
from samples import assert_close, simulate_returns

from driftvol import fit_volatility

DATA = simulate_returns(correlation=0.5)
POINTS = np.exp(np.random.default_rng(0).normal(0, 0.6, (30, 2)))
pytestmark = pytest.mark.parametrize("method", ["state-space", "likelihood", "mellin"])


def evaluate_density_and_band(data, method, points=POINTS, dt=0.01):
    fit = fit_volatility(data, dt, method=method)
    return np.array([fit.pdf(points), *fit.band(points)])


@cache
def evaluate_reference(method):
    return evaluate_density_and_band(DATA, method)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units(method, factor):
    """The returns and the time step change in opposite directions, so no error can cancel."""
    scale = factor**3
    actual = evaluate_density_and_band(DATA * factor, method, POINTS * scale, 0.01 / factor)
    assert_close(actual * scale**2, evaluate_reference(method))


def test_order_of_the_series(method):
    assert_close(
        evaluate_density_and_band(DATA[:, ::-1], method, POINTS[:, ::-1])[0],
        evaluate_reference(method)[0],
        0.01,
    )


def test_offset_of_log_prices(method):
    fits = (
        fit_volatility(DATA.cumsum(axis=0) + offset, 0.01, kind="log-prices", method=method)
        for offset in (1e6, 0)
    )
    assert_close(*(fit.pdf(POINTS) for fit in fits))


def test_missing_returns_are_left_out_and_counted(method):
    fit = fit_volatility(np.insert(DATA, [5, 700], np.nan, axis=0), 0.01, method=method)
    assert_close(np.array([fit.pdf(POINTS), *fit.band(POINTS)]), evaluate_reference(method), 1e-6)
    assert fit.to_dict()["left_out"] == {"returns with a missing value": 2}


def test_pairs_that_only_the_state_space_method_fits(method):
    for data, cause in ((DATA[:, [0, 0]], "correlation"), (DATA[:, [0, 1, 1]], "shape")):
        if method == "state-space":
            fit = fit_volatility(data, 0.01)
            assert fit.tabulate_correlations()["brownian"].iloc[-1, -2] == 1
        else:
            with pytest.raises(ValueError, match=cause):
                fit_volatility(data, 0.01, method=method)


def test_one_outlier_barely_changes_the_density(method):
    contaminated = DATA.copy()
    contaminated[100] = 1e3
    assert_close(
        evaluate_density_and_band(contaminated, method)[0],
        evaluate_reference(method)[0],
        0.1,
    )


def test_points_keep_their_shape(method):
    fit = fit_volatility(DATA[:, 0], 0.01, method=method)
    assert np.ndim(fit.pdf(1.0)) == 0
    assert fit.pdf([]).shape == (0,)
    np.testing.assert_array_equal(fit.pdf([-1, 0, np.nan]), [0, 0, np.nan])
    np.testing.assert_allclose(fit.cdf([-1, 0, 1e30]), [0, 0, 1], atol=1e-12)


@pytest.mark.parametrize("size", [50, 200])
@pytest.mark.parametrize("law", ["normal", "cauchy", "signs", "ticks"])
def test_short_or_degenerate_samples_give_finite_results(method, law, size):
    rng = np.random.default_rng(3)
    normal = rng.normal(size=(size, 2))
    data = {
        "normal": normal,
        "cauchy": rng.standard_cauchy((size, 2)),
        "signs": np.sign(normal),
        "ticks": normal.round(),
    }[law]
    fit = fit_volatility(data, 1.0, method=method)
    assert np.isfinite(fit.to_frame().drop(columns="series").to_numpy()).all()
    assert "NaN" not in json.dumps(fit.to_dict())


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.zeros(200), {}, "constant"),
        (DATA[:20], {}, "too few"),
        (np.where(DATA > 0.3, np.inf, DATA), {}, "infinite"),
        (np.ones((200, 2, 2)), {}, "shape"),
        (np.exp(DATA.cumsum(axis=0)), {}, "prices"),
        (DATA * (np.arange(3000) % 10 == 0)[:, None], {}, "zero"),
        (np.broadcast_to(1.0, 10**8), {}, "limit"),
        (DATA, {"dt": -1}, "time step"),
        (DATA, {"correlation": 1.5}, "correlation"),
        (DATA, {"columns": ["a"]}, "table"),
    ],
)
def test_bad_input_names_its_cause(method, data, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_volatility(data, **{"dt": 0.01, "method": method} | options)
