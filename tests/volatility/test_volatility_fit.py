import gc
import io
import weakref
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from samples import MODELS, simulate_returns
from scipy.stats import kstest, norm

from driftvol import InputError, fit_volatility, load_fit
from driftvol.volatility.likelihood import scoring
from driftvol.volatility.state_space.inference import posterior

DATA, VARIANCES = MODELS["exp-ou"].simulate(np.random.default_rng(0), 3000, 0.01, 10, 0.5)
METHODS = ["likelihood", "mellin"]


def render_figure(fit):
    figure = fit.plot(Figure())
    figure.set_layout_engine(None)  # it only moves the panels, and takes most of the time
    with io.BytesIO() as stream:
        figure.savefig(stream, format="raw", dpi=40)
        return stream.getvalue()


@cache
def fit_scaled_pair(factor):
    return fit_volatility(DATA * factor, 0.01)


def get_return_check(fit):
    return fit.to_dict()["series"]["1"]["return_check"]


def test_above_gives_the_tail_probabilities_of_volatility():
    fit = fit_volatility(simulate_returns(size=20_000)[:, 0], 0.01, above=[1, 1.5])
    expected = {str(x): norm.sf(2 * np.log(x), scale=np.sqrt(4 / 7)) for x in (1.0, 1.5)}
    assert fit.to_dict()["series"]["1"]["tail_probabilities"] == pytest.approx(expected, abs=0.03)
    assert f"exceeding 1: {1 - fit.cdf(1.0):.1%} [" in fit.summary()


def test_realised_is_rescaled_and_drawn():
    factor = np.mean(DATA[:, 0] ** 2) / np.mean(VARIANCES[:, 0] / 400)
    fit = fit_volatility(DATA[:, 0], 0.01, realised=np.append(VARIANCES[:, 0] / 400, np.nan))
    assert f"drawn times {factor:.3g}," in fit.summary()
    (histogram,) = fit.plot_panel(Figure().subplots()).patches
    densities, edges, _ = histogram.get_data()
    volatilities = np.sqrt(VARIANCES[:, 0] / 400 * factor / 0.01)
    expected = [np.mean(volatilities < edge) for edge in edges[1:]]
    np.testing.assert_allclose(np.cumsum(densities * np.diff(edges)), expected, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"realised": [1, 0]}, {"realised": [np.nan]}, {"above": [0.2, -1]}, {"above": "high"}],
)
def test_invalid_report_options_are_rejected(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}.* must be positive"):
        fit_volatility(DATA, 0.01, method="mellin", **options)


def test_a_quiet_asset_does_not_flatten_the_density_panel():
    axes = fit_volatility(DATA[:500] * [1, 0.01], 0.01).plot_panel(Figure().subplots())
    first, second = (line.get_ydata().max() for line in axes.lines)
    assert axes.get_xscale() == "log"
    assert 0.5 < first / second < 2
    assert axes.get_xlim()[0] <= axes.lines[1].get_xdata()[0]


def test_return_check_equals_a_simulation_from_the_fit():
    fit = fit_volatility(DATA[:, 0], 0.01, method="mellin")
    check, observed = get_return_check(fit), np.abs(DATA[:, 0]) / np.sqrt(0.01)
    shocks = np.random.default_rng(1).normal(size=200_000)
    simulated = np.sqrt(fit.sample(200_000, seed=2)) * np.abs(shocks)
    distance = kstest(observed, simulated, method="asymp").statistic
    assert check["largest_cdf_gap"] == pytest.approx(distance, abs=0.005)
    assert [row["observed"] for row in check["exceedances"]] == [0.5, 0.25, 0.1, 0.01]
    for row in check["exceedances"]:
        assert np.mean(observed > row["size"]) == pytest.approx(row["observed"], abs=1e-3)
        assert np.mean(simulated > row["size"]) == pytest.approx(row["fitted"], abs=0.005)


def test_return_check_passes_a_normal_mixture_and_fails_uniform_returns():
    assert get_return_check(fit_volatility(DATA[:, 0], 0.01))["fits"]
    fit = fit_volatility(np.random.default_rng(0).uniform(-1, 1, 3000), 0.01)
    assert not get_return_check(fit)["fits"]
    assert "departs from" in fit.summary()


@pytest.mark.parametrize("method", ["state-space", "likelihood"])
def test_failure_to_converge_is_shown_and_saved(method, monkeypatch, tmp_path):
    fit = fit_volatility(DATA, 0.01, method=method)
    assert fit.converged
    assert "converge" not in fit.summary()
    monkeypatch.setattr(scoring._CellProblem, "max_iteration_count", 2)
    monkeypatch.setattr(posterior._ParameterProblem, "max_evaluation_count", 1)
    fit_volatility(DATA, 0.01, method=method).save(tmp_path / "fit.npz")
    fit = load_fit(tmp_path / "fit.npz")
    assert fit.converged is False
    assert fit.to_dict()["converged"] is False
    assert "did not converge" in fit.summary()


@pytest.mark.parametrize("panel", ["density", "returns", "joint"])
def test_two_fits_overlay_in_distinct_colours(panel):
    axes, limits = Figure().subplots(), []
    for label, factor in [("high", 3), ("low", 1)]:
        fit = fit_scaled_pair(factor)
        assert fit.plot_panel(axes, panel, label=label) is axes
        limits.append(axes.get_xlim())
    assert limits[1] == pytest.approx(limits[0], rel=0.01)
    lines = [line for line in axes.lines if line.get_label().startswith(("high", "low"))]
    assert len({to_hex(line.get_color()) for line in lines}) == (2 if panel == "joint" else 4)
    legend = {text.get_text() for text in axes.get_legend().get_texts()}
    assert legend >= {line.get_label() for line in lines}
    assert axes.get_ylim()[1] > max(np.max(line.get_ydata(), initial=0) for line in lines)


def test_panel_uses_the_given_colour_and_needs_two_series_for_joint():
    fit, axes = fit_volatility(DATA[:, 0], 0.01), Figure().subplots()
    (line,) = fit.plot_panel(axes, label="_costs in $", color="red").lines
    assert line.get_color() == "red"
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [r" _costs in \$"]
    with pytest.raises(InputError, match="two series"):
        fit.plot_panel(axes, "joint")


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("method", METHODS)
def test_loaded_fit_equals_the_original(method, dimension, tmp_path):
    options = {"method": method, "above": 1.5, "realised": VARIANCES[:, 0]}
    fit = fit_volatility(DATA[:, :dimension].round(2), periods_per_year=100, **options)
    fit.save(tmp_path / "fit.npz")
    loaded, points = load_fit(tmp_path / "fit.npz"), VARIANCES[:20, :dimension]
    for name in ("pdf", "cdf", "band"):
        expected = getattr(fit, name)(points)
        np.testing.assert_allclose(getattr(loaded, name)(points), expected, rtol=1e-12)
    np.testing.assert_array_equal(loaded.sample(5, seed=0), fit.sample(5, seed=0))
    assert (loaded.cutoff, loaded.correlation) == (fit.cutoff, fit.correlation)
    assert loaded.to_dict() == fit.to_dict()
    assert loaded.summary() == fit.summary()
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame())
    assert render_figure(loaded) == render_figure(fit)


@pytest.mark.parametrize("options", [{"method": "likelihood"}, {"cutoff": 1.5}])
def test_file_size_does_not_grow_with_the_data(options, tmp_path):
    data, variances = MODELS["exp-ou"].simulate(np.random.default_rng(1), 200_000, 0.01, 1)
    sizes = []
    for size in (10_000, 200_000):
        fit = fit_volatility(data[:size, 0], 0.01, realised=variances[:size, 0], **options)
        fit.save(tmp_path / "fit.npz")
        sizes.append((tmp_path / "fit.npz").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize("method", METHODS)
def test_later_changes_to_the_inputs_do_not_change_the_fit(method):
    inputs = {"increments": DATA[:, 0].copy(), "above": np.array([1.5])}
    expected = fit_volatility(dt=0.01, method=method, **inputs)
    summary, band = expected.to_dict(), expected.band(1.0)
    fit = fit_volatility(dt=0.01, method=method, **inputs)
    for array in inputs.values():
        array[:] = 1
    assert (fit.to_dict(), fit.band(1.0)) == (summary, band)


@pytest.mark.parametrize("method", METHODS)
def test_raw_data_are_released_after_the_first_summary(method):
    increments = DATA.copy()
    fit, reference = fit_volatility(increments, 0.01, method=method), weakref.ref(increments)
    del increments
    fit.summary()
    gc.collect()
    assert reference() is None
