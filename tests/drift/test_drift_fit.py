import gc
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from samples import assert_close, simulate_paths

from driftvol import Estimate, InputError, fit_drift, fit_drift_by_group, load_fit
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.fitting import scoring
from driftvol.drift.fitting.curve_priors import Stage
from driftvol.drift.kernel.estimator import LoocvEstimator
from driftvol.drift.result import DriftResult
from driftvol.drift.support import Support
from driftvol.plugins.adapters import DriftFunctionEstimator

PATHS, X = simulate_paths("model4", 60), np.linspace(-3, 4, 71)
METHODS = ["gp", "nw-loocv", "nw-pco"]


def fit_groups():
    table = pd.DataFrame(PATHS).stack().rename_axis(["cell", "frame"]).reset_index(name="x")
    table["side"] = np.where(table.cell < 30, "left", "$right")
    return fit_drift_by_group(table, "side", 0.1, path="cell", time="frame", value="x")


def render_pixels(fit):
    canvas = FigureCanvasAgg(fit.plot(Figure(dpi=40)))
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def evaluate_curves(fit):
    bands = *fit.band(X, 0.8), *fit.band(X, simultaneous=True), *fit.diffusion_band(X)
    return np.array([fit(X), fit.diffusion(X), fit.is_sparse(X), *bands])


def assert_round_trip(fit, path):
    fit.save(path)
    loaded = load_fit(path)
    assert type(loaded) is type(fit)
    assert loaded.to_dict() == fit.to_dict()
    assert loaded.summary() == fit.summary()
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame(), check_exact=True)
    np.testing.assert_array_equal(render_pixels(loaded), render_pixels(fit))
    return loaded


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_fit_equals_the_original(method, tmp_path):
    paths = np.vstack([PATHS, PATHS[:2] + 100])  # two regions
    fit = fit_drift(
        paths + np.random.default_rng(0).normal(0, 0.04, paths.shape), 0.1, method=method
    )
    loaded = assert_round_trip(fit, tmp_path / "fit.npz")
    np.testing.assert_array_equal(evaluate_curves(loaded), evaluate_curves(fit))
    assert (loaded.bandwidth, list(loaded.selections)) == (fit.bandwidth, list(fit.selections))


def test_loaded_groups_equal_the_originals(tmp_path):
    fits = fit_groups()
    loaded = assert_round_trip(fits, tmp_path / "fit.npz")
    assert list(loaded) == list(fits)
    for label, fit in fits.items():
        np.testing.assert_array_equal(evaluate_curves(loaded[label]), evaluate_curves(fit))


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.05}], ids=["gp", "kernel"])
def test_file_size_does_not_grow_with_the_data(options, tmp_path):
    paths, sizes = simulate_paths("model4", 6000, substeps=1), []
    for path_count in (1500, 6000):  # the basis has its maximum size from 64,000 increments
        fit_drift(paths[:path_count], 0.1, scheme="euler", **options).save(tmp_path / "fit.npz")
        sizes.append((tmp_path / "fit.npz").stat().st_size)
    assert sizes[1] < 1.15 * sizes[0]
    assert sizes[1] < paths.nbytes / 2.5


def test_the_data_are_released_once_the_bands_are_computed():
    datasets = []

    class RecordingEstimator(LoocvEstimator):
        def fit(self, dataset):
            datasets.append(weakref.ref(dataset.increments))
            return super().fit(dataset)

        def add_uncertainty(self, result, dataset):
            datasets.append(weakref.ref(dataset))
            return super().add_uncertainty(result, dataset)

    fit = fit_drift(PATHS, 0.1, method=RecordingEstimator())
    fit(X)
    assert len(datasets) == 1
    evaluate_curves(fit)
    gc.collect()
    assert [reference() for reference in datasets] == [None, None]


@pytest.mark.parametrize("method", METHODS)
def test_changing_the_input_array_does_not_change_the_fit(method):
    paths = PATHS[:1].copy()
    fit = fit_drift(paths, 0.1, method=method)
    paths[:] = 0
    assert fit.to_dict() == fit_drift(PATHS[:1], 0.1, method=method).to_dict()


def test_a_kernel_band_before_add_uncertainty_raises():
    with pytest.raises(RuntimeError, match="add_uncertainty"):
        LoocvEstimator().fit(Trajectories.from_array(PATHS, 0.1)).band(X)


def prevent_convergence(monkeypatch):
    monkeypatch.setitem(scoring.TOLERANCES, Stage.ALL_PRIORS, 0)
    monkeypatch.setitem(scoring.MAX_ITERATION_COUNTS, Stage.ALL_PRIORS, 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_failure_to_converge_is_shown(method, monkeypatch, tmp_path):
    fit = fit_drift(PATHS, 0.1, method=method)
    assert fit.converged is True
    assert "converge" not in fit.summary()
    prevent_convergence(monkeypatch)
    fit_drift(PATHS, 0.1, method=method).save(tmp_path / "fit.npz")
    fit = load_fit(tmp_path / "fit.npz")
    assert fit.converged is fit.to_dict()["converged"] is False
    assert "did not converge" in fit.summary()


def test_a_failure_to_converge_is_shown_for_each_group(monkeypatch):
    prevent_convergence(monkeypatch)
    fits = fit_groups()
    assert fits.converged is fits.to_dict()["converged"] is False
    assert fits.summary().count("did not converge") == 2


@pytest.mark.parametrize("resolution", [1e-9, 0.25])
def test_sparse_states_equal_a_direct_count(resolution):
    paths = np.round(np.random.default_rng(0).standard_t(2, (4, 100)) / resolution) * resolution
    data = Trajectories.from_array(paths, 1.0).increments
    support, x = Support.from_increments(data), np.arange(-30, 30, 1 / 64)
    counts = np.sum(np.abs(x[:, None] - data.start) <= support.window, axis=1)
    expected = (counts < 5) | (x < data.start.min()) | (x > data.start.max())
    assert 0 < expected.sum() < len(x)
    np.testing.assert_array_equal(support.is_sparse(x), expected)


def test_two_fits_overlay_in_one_axes():
    axes = Figure().subplots()
    axes.set_xlabel("position")
    fits = {method: fit_drift(PATHS, 0.1, method=method) for method in METHODS[:2]}
    for method, fit in fits.items():
        assert fit.plot_panel(axes, label=method) is axes
    lines = {line.get_label(): line for line in axes.lines}
    for method, fit in fits.items():
        table = fit.to_frame()
        np.testing.assert_array_equal(lines[method].get_ydata(), table.drift.mask(table["sparse"]))
    assert lines["gp"].get_color() != lines["nw-loocv"].get_color()
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(fits)
    assert (axes.get_title(), axes.get_xlabel(), len(axes.collections)) == ("Drift", "position", 2)


def test_overlaid_fits_do_not_hide_each_other():
    diffusion_axes, residual_axes = Figure().subplots(2)
    fits = [fit_drift(scale * PATHS, 0.1) for scale in (10, 1)]
    for fit in fits:
        fit.plot_panel(diffusion_axes, "diffusion")
        fit.plot_panel(residual_axes, "residuals")
    assert diffusion_axes.get_ylim()[1] > fits[0].to_frame().diffusion.max()
    edges = sorted((bar.get_x(), bar.get_x() + bar.get_width()) for bar in residual_axes.patches)
    assert len(edges) == 6
    assert np.all(np.diff(np.ravel(edges)) > -1e-9)


def test_the_criterion_panel_needs_a_selection():
    with pytest.raises(InputError, match="bandwidth was selected"):
        fit_drift(PATHS, 0.1).plot_panel(Figure().subplots(), "criterion")


@dataclass(frozen=True)
class LinearResult(DriftResult):
    def __call__(self, x):
        return -x


@pytest.mark.parametrize("curve", [np.negative, LinearResult()], ids=["function", "result"])
def test_a_curve_without_a_band_gets_one_that_allows_for_its_bias(curve, tmp_path):
    fit = fit_drift(PATHS, 0.1, method=DriftFunctionEstimator(lambda sample: curve))
    assert_close(fit(X), -X, 1e-9)
    reference = fit_drift(PATHS, 0.1).to_frame()
    table = assert_round_trip(fit, tmp_path / "fit.npz").to_frame()
    variance = ((reference.upper - reference.drift) / 1.96) ** 2
    expected = 1.96 * np.sqrt(variance + (table.drift - reference.drift) ** 2)
    assert_close(table.upper - table.drift, expected)


def test_a_plugin_keeps_its_band_parameters_and_convergence(tmp_path):
    class Curve(SimpleNamespace):
        def __call__(self, x):
            return np.sin(x)

    curve = Curve(band=lambda x: (np.sin(x) - 0.1, np.sin(x) + 0.3))
    estimator = DriftFunctionEstimator(lambda sample: Estimate(curve, {"degree": 3}, False))
    fit_drift(PATHS, 0.1, method=estimator).save(tmp_path / "fit.npz")
    fit, x = load_fit(tmp_path / "fit.npz"), np.linspace(0, 1.9, 17)
    assert_close(fit.band(x), curve.band(x), 1e-6)
    assert fit.to_dict()["smoothing"] == {"degree": 3}
    assert not fit.converged


def test_a_plugin_curve_that_is_not_finite_raises():
    estimator = DriftFunctionEstimator(lambda sample: lambda x: np.where(x > 1, np.nan, x))
    with pytest.raises(InputError, match="not finite at x = 1"):
        fit_drift(PATHS, 0.1, method=estimator)
