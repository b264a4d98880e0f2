import numpy as np
import pandas as pd
import pytest
from samples import assert_close, simulate_paths

from driftvol import fit_drift, fit_drift_by_group

PATHS, X = simulate_paths("double-well", 40), np.linspace(-1, 1, 9)
LONG = pd.DataFrame(
    {
        "who": np.repeat(np.arange(40), 51),
        "when": np.tile(np.arange(51) / 10, 40),
        "x": PATHS.ravel(),
    }
)
COLUMN_OPTIONS = {"path": "who", "time": "when", "value": "x"}
EXPECTED = fit_drift(PATHS, 0.1)(X)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (LONG, COLUMN_OPTIONS),
        (LONG.sample(frac=1, random_state=0), COLUMN_OPTIONS),
        (pd.concat([LONG, LONG[::50]]), COLUMN_OPTIONS),
        (LONG.set_index(["who", "when"]), COLUMN_OPTIONS),
        (LONG.assign(who="cell " + LONG.who.astype(str)), COLUMN_OPTIONS),
        (LONG.assign(when=(LONG.when * 10).round()), COLUMN_OPTIONS | {"dt": 0.1}),
        (
            LONG.sort_values("when", kind="stable")[["who", "x"]],
            {"path": "WHO", "value": "X", "dt": 0.1},
        ),
        (pd.DataFrame(PATHS), {"dt": 0.1}),
        (pd.DataFrame(PATHS.T), {"dt": 0.1}),
        (pd.DataFrame(PATHS.T, np.arange(51) / 10), {}),
        (LONG.pivot(index="when", columns="who", values="x"), {"time": "when"}),
    ],
)
def test_tables_give_the_fit_of_the_array(table, options):
    assert_close(fit_drift(table, **options)(X), EXPECTED, 1e-6)


def test_timestamps_state_their_unit():
    table = LONG.assign(when=pd.Timestamp("2024-01-01") + pd.to_timedelta(LONG.when * 60, "min"))
    assert_close(fit_drift(table, **COLUMN_OPTIONS, time_unit="hour")(X), EXPECTED, 1e-6)
    fit = fit_drift(table, **COLUMN_OPTIONS)
    assert "per minute" in fit.summary()
    assert_close(fit(X) * 60, EXPECTED, 1e-6)


def test_excluded_rows_and_steps_are_counted():
    table = pd.concat([LONG, LONG[10:11].assign(x=9.0)], ignore_index=True)
    table.loc[100, "x"] = table.loc[200, "when"] = np.nan
    table.loc[290:305, "when"] += 100
    summary = fit_drift(table, **COLUMN_OPTIONS).to_dict()
    assert summary["left_out"] == {
        "rows without a path or a time": 1,
        "rows that repeat a time": 1,
        "missing values": 2,
        "steps across a long pause": 1,
    }
    assert summary["increments"] == 2000 - 6


def test_groups_may_share_names_of_paths():
    table = pd.concat([LONG.assign(arm="a"), LONG.assign(arm="b", x=2 * LONG.x)])
    fits = fit_drift_by_group(table, "arm", **COLUMN_OPTIONS)
    assert_close(fits["a"](X), EXPECTED, 1e-6)
    assert_close(fits["b"](2 * X), 2 * EXPECTED, 1e-6)
    assert fits.to_frame().group.unique().tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="occur twice"):
        fit_drift(table, **COLUMN_OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": "x"}, "'who' looks like names of paths"),
        ({}, "--value"),
        (COLUMN_OPTIONS | {"value": "y"}, "'who', 'when', 'x'"),
    ],
)
def test_a_missing_option_never_concatenates_paths(options, message):
    with pytest.raises(ValueError, match=message):
        fit_drift(LONG, **options)
