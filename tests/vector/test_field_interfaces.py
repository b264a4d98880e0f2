"""Vector fits through the functions, the command, storage, plugins and the study."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from workflows import run_study

from driftvol import InputError, fit_drift, fit_drift_by_group, load_fit
from driftvol.cli.main import main
from driftvol.models.fields import OSCILLATOR, ROTATING_TRAP

STATES = ROTATING_TRAP.simulate(np.random.default_rng(0), 30, 50, 0.1, 10)
POSITIONS = OSCILLATOR.simulate(np.random.default_rng(0), 20, 50, 0.3, 10)[..., 0]
PLUGIN = """
import numpy as np
from driftvol import DriftMethod, FieldModel

def fit_linear(sample):
    starts, rates = sample.paths[:, :-1], np.diff(sample.paths, axis=1) / sample.dt
    matrix = np.linalg.lstsq(starts.reshape(-1, 2), rates.reshape(-1, 2))[0]
    return lambda states: states @ matrix

MODELS = [FieldModel("bowl", lambda states: -states, lambda states: 0.5)]
METHODS = [DriftMethod("linear", fit_linear)]
"""


@pytest.fixture(scope="module")
def fit():
    return fit_drift(STATES, 0.1)


@pytest.fixture
def table():
    track, frame = np.indices(STATES.shape[:2]).reshape(2, -1)
    east, north = STATES.reshape(-1, 2).T
    columns = {"track": track, "frame": frame, "east": east, "north": north}
    return pd.DataFrame(columns | {"batch": track % 2})


@pytest.fixture
def plugin(tmp_path):
    (path := tmp_path / "fields_plugin.py").write_text(PLUGIN)
    return path


def test_shapes_and_missing_states(fit):
    points = np.zeros((4, 3, 2))
    points[0, 0, 1] = np.nan
    assert fit(points).shape == fit.band(points)[0].shape == (4, 3, 2)
    assert fit.diffusion(points).shape == (4, 3, 2, 2)
    assert np.isnan(fit(points)).sum() == 2
    assert fit.is_sparse([[0, 0], [3, 0], [np.nan, 0]]).tolist() == [False, True, True]
    assert np.all(fit.band(STATES[0], simultaneous=True)[0] < fit.band(STATES[0])[0])
    with pytest.raises(InputError, match=r"shape \(\.\.\., 2\)"):
        fit([0, 0, 0])


def test_simulated_paths_have_the_fitted_stationary_variance(fit):
    paths = fit.simulate_paths([1, 0], [0, 6], 4000, seed=1)
    np.testing.assert_array_equal(paths[:, 0], np.tile([1, 0], (4000, 1)))
    np.testing.assert_allclose(paths[:, 1].var(axis=0), 0.125, rtol=0.2)
    with pytest.raises(InputError, match="start must have the shape"):
        fit.simulate_paths(0, [1])


@pytest.mark.parametrize(
    ("paths", "options"), [(STATES, {"method": "nw-loocv"}), (POSITIONS, {"order": 2})]
)
def test_saved_fit_is_equal(paths, options, tmp_path):
    fit = fit_drift(paths, 0.1, **options)
    fit.save(tmp_path / "fit.npz")
    loaded = load_fit(tmp_path / "fit.npz")
    assert json.dumps(loaded.to_dict()) == json.dumps(fit.to_dict())
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.to_frame())
    for panel in loaded.panels:
        assert loaded.plot_panel(Figure().add_subplot(), panel, label="$a").has_data()


def test_command_equals_function(fit, table, tmp_path):
    table.to_csv(file := tmp_path / "tracks.csv", index=False)
    options = ["--path", "track", "--time", "frame", "--dt", "0.1", "--value", "east", "north"]
    assert not main(["drift", str(file), *options, "--out", str(tmp_path / "out")])
    loaded = load_fit(tmp_path / "out" / "fit.npz")
    assert loaded.coordinate_names == ("east", "north")
    np.testing.assert_allclose(loaded(STATES[0]), fit(STATES[0]), atol=1e-6)
    assert {"x1", "drift2", "upper1", "D12", "sparse"} < {
        *pd.read_csv(tmp_path / "out/estimate.csv")
    }


def test_groups(table, tmp_path):
    fits = fit_drift_by_group(
        table, "batch", 0.1, path="track", time="frame", value=["east", "north"]
    )
    np.testing.assert_allclose(
        fits[1](STATES[0]), fit_drift(STATES[1::2], 0.1)(STATES[0]), atol=1e-6
    )
    fits.save(tmp_path / "fits.npz")
    assert load_fit(tmp_path / "fits.npz").summary() == fits.summary()
    assert len(fits.plot(Figure()).axes) == 2


def test_plugin_method_is_tabulated_and_given_bands(fit, plugin):
    linear = fit_drift(STATES, 0.1, method="linear", plugins=plugin)
    starts, rates = STATES[:, :-1].reshape(-1, 2), np.diff(STATES, axis=1).reshape(-1, 2) / 0.1
    np.testing.assert_allclose(
        linear(starts), starts @ np.linalg.lstsq(starts, rates)[0], atol=1e-5
    )
    assert np.all(linear.band(starts)[1] >= fit.band(starts)[1] - 1e-12)


def test_study_runs_built_in_and_plugin_entries(plugin, tmp_path):
    summary = run_study(
        tmp_path,
        "drift",
        plugins=[str(plugin)],
        models=["bowl", "rotating-trap"],
        methods=["gp", "linear"],
        sizes=[30],
        replications=2,
    )[0]
    assert len(summary.cells) == 4


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (np.dstack([STATES, STATES**2]), {}, "4 coordinates, and at most 3"),
        (STATES * [1, 0], {}, "in coordinate 2: the paths are constant"),
        (STATES @ np.ones((2, 2)), {}, "linear function of the others"),
        (STATES[:1, :10], {}, "too few points"),
        (STATES[:, :2], {"order": 2}, "order=2 needs tracks of three"),
        (STATES, {"order": 3}, "order must be 1 or 2"),
        (STATES, {"period": [1, 2, 3]}, "period has 3 value"),
        (STATES, {"period": 360}, "give one for each"),
        (STATES, {"period": [-1, 0]}, "period must be positive"),
        (STATES[:, :2], {"noise": True}, "tracks of 3 or more points"),
        (STATES, {"method": "nw-pco"}, "one coordinate"),
        (POSITIONS[:, :3], {"order": 2}, "four consecutive"),
        (POSITIONS, {"order": 2, "scheme": "euler"}, "cannot be combined"),
    ],
)
def test_bad_input_is_refused(paths, options, message):
    with pytest.raises(InputError, match=message):
        fit_drift(paths, 0.1, **options)
