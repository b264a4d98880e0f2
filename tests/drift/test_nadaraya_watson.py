import direct_drift as direct
import numpy as np
import pytest
from samples import assert_close, simulate_paths, simulate_ragged_paths

from driftvol import InputError, fit_drift
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.kernel.estimator import LoocvEstimator
from driftvol.drift.kernel.uncertainty import GRAM_BLOCK_SIZE

CANDIDATES = 0.02 * np.arange(1, 11)


@pytest.fixture(params=["even", "ragged", "long"])
def data(request):
    if request.param == "ragged":
        return simulate_ragged_paths()
    rows = (
        simulate_paths("model4", 30)[:, 10:]
        if request.param == "even"
        else simulate_paths("double-well", 3, 400)
    )
    return list(rows), [0.1 * np.arange(rows.shape[1])] * len(rows)


def build_central_grid(steps):
    return np.linspace(*np.quantile(steps[0], [0.01, 0.99]), 60)


@pytest.mark.parametrize(("h", "eta"), [(0.03, 0.03), (0.2, 0.2), (0.05, 0.11)])
def test_ratio_equals_its_formula(data, h, eta):
    steps = direct.flatten_paths(*data)
    fit = fit_drift(data[0], times=data[1], bandwidth=h, density_bandwidth=eta)
    assert (fit.bandwidth, fit.density_bandwidth) == (h, eta)
    assert_close(
        fit(build_central_grid(steps)),
        direct.evaluate_nadaraya_watson(steps, build_central_grid(steps), h, eta),
    )


def test_ratio_is_zero_where_the_density_is_low(data):
    steps = direct.flatten_paths(*data)
    x = np.linspace(-2, 2, 41)
    fit = fit_drift(data[0], times=data[1], bandwidth=0.1, density_floor=0.3)
    expected = direct.evaluate_nadaraya_watson(steps, x, 0.1, 0.1, floor=0.3)
    assert 0 < np.count_nonzero(expected) < len(x)
    assert_close(fit(x), expected)


def test_loocv_equals_its_formula(data):
    fit = fit_drift(data[0], times=data[1], method="nw-loocv", bandwidth=CANDIDATES)
    expected = [direct.compute_loocv(direct.flatten_paths(*data), h) for h in CANDIDATES]
    assert_close(fit.selections["bandwidth"].criterion, expected)
    assert fit.bandwidth == CANDIDATES[np.argmin(expected)]


@pytest.mark.parametrize("weight", [None, lambda x: np.exp(-(x**2))], ids=["flat", "weighted"])
def test_pco_equals_its_formula(data, weight):
    options = {"bandwidth": CANDIDATES, "overfit": 0.01, "weight": weight}
    fit = fit_drift(data[0], times=data[1], method="nw-pco", **options)
    steps = direct.flatten_paths(*data)
    expected = np.transpose(
        [direct.compute_pco(steps, h, 0.01, weight or np.ones_like) for h in CANDIDATES]
    )
    for name, criterion in zip(["bandwidth", "density_bandwidth"], expected, strict=True):
        assert_close(fit.selections[name].criterion, criterion)
        assert getattr(fit, name) == CANDIDATES[np.argmin(criterion)]


def test_data_that_span_many_chunks_give_the_same_criteria(monkeypatch):
    def compute_criteria():
        fits = (
            fit_drift(simulate_paths(), 0.1, method=method) for method in ("nw-loocv", "nw-pco")
        )
        return [fit.selections["bandwidth"].criterion for fit in fits]

    unchunked = compute_criteria()
    monkeypatch.setattr("driftvol.datasets.increments.CHUNK_SIZE", 700)
    monkeypatch.setattr("driftvol.drift.kernel.lattice.CHUNK_SIZE", 700)
    for actual, expected in zip(compute_criteria(), unchunked, strict=True):
        assert_close(actual, expected, 1e-4)


def test_a_minimum_at_the_edge_is_reported():
    fit = fit_drift(simulate_paths(), 0.1, bandwidth=[0.5, 1.0, 2.0])
    assert fit.bandwidth == 0.5
    assert "edge" in fit.summary()


@pytest.mark.parametrize("bandwidth", [0.1, [0.1], [0.1, 0.1]])
@pytest.mark.parametrize(("name", "value"), [("overfit", 0.01), ("weight", np.ones_like)])
def test_pco_options_with_one_bandwidth_raise(bandwidth, name, value):
    with pytest.raises(InputError, match=f"{name} can be given only with several"):
        fit_drift(simulate_paths(), 0.1, method="nw-pco", bandwidth=bandwidth, **{name: value})


def test_blocked_gram_matrix_gives_the_variance_between_paths():
    paths, bandwidth = simulate_paths("model4", 40), 0.02
    dataset, estimator = Trajectories.from_array(paths, 0.1), LoocvEstimator(bandwidth=bandwidth)
    uncertainty = estimator.add_uncertainty(estimator.fit(dataset), dataset).uncertainty
    nodes, x = uncertainty.nodes, np.linspace(-0.3, 1.9, 90)
    assert len(nodes) > 3 * GRAM_BLOCK_SIZE
    starts = paths[:, :-1]
    regression = fit_drift(paths, 0.1, scheme="euler", noise=False)
    binned = nodes[np.abs(starts[..., None] - nodes).argmin(axis=-1)]
    weights = direct.evaluate_kernel(binned - x[:, None, None], bandwidth)
    weights /= 0.1 * weights.sum(axis=(1, 2), keepdims=True)
    by_path = np.sum(weights * (np.diff(paths) - 0.1 * regression(starts)), axis=2)
    model_variance = 0.1 * np.sum((weights * regression.diffusion(binned)) ** 2, axis=(1, 2))
    bias = 0.1 * np.sum(weights * regression(binned), axis=(1, 2)) - fit_drift(paths, 0.1)(x)
    expected = np.maximum(np.sum(by_path**2, axis=1), model_variance) + bias**2
    actual = np.diag(uncertainty.compute_covariance(x, bandwidth, 0))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
