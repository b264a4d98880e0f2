"""Covariates and seasons."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from samples import assert_close, simulate_paths
from track_samples import assert_within, simulate_ou

from driftvol import InputError, fit_drift, load_fit
from driftvol.cli.main import main

DOSES = np.random.default_rng(3).uniform(0, 2, (120, 1))
SEXES = np.resize(["f", "m"], (120, 1))


@cache
def create_table():
    """Return paths with the drift dose^2 - x, and s = 1 for one label and 1.5 for the other."""
    paths = simulate_ou(0.2, 120, 30) * np.where(SEXES == "m", 1.5, 1) + DOSES**2
    table = pd.DataFrame(paths).stack().rename_axis(["subject", "visit"]).reset_index(name="x")
    return table.assign(dose=DOSES[table.subject, 0], sex=SEXES[table.subject, 0])


def fit_table(table, **options):
    return fit_drift(table, 0.2, path="subject", time="visit", value="x", **options)


@cache
def fit_doses():
    return fit_table(create_table(), covariates=["dose", "sex"])


def test_the_curves_follow_a_number_and_a_label():
    fit, doses = fit_doses(), np.array([0.3, 1.0, 1.8])
    assert not fit.components
    assert_within(fit.band(doses**2, 0.99, covariates={"dose": doses}), 0)
    assert_close(fit(doses**2 + 0.5, covariates={"dose": doses}), np.full(3, -0.5), 0.5)
    for sex, expected in ("f", 1), ("m", 1.5):
        assert_within(fit.diffusion_band(1.0, 0.99, covariates={"sex": sex}), expected)
        assert fit.compute_diffusion_matrix(1.0, covariates={"sex": sex}) == pytest.approx(
            expected**2 / 2, rel=0.1
        )
    assert fit(1.0, covariates={"dose": DOSES.mean()}) == pytest.approx(fit(1.0))
    assert fit.model_check["passed"]


def test_each_effect_has_its_evidence_and_its_band():
    fit = fit_doses()
    evidence = {name: x["log_bayes_factors"] for name, x in fit.to_dict()["effects"].items()}
    assert min(evidence["dose"]["drift"], evidence["sex"]["diffusion"]) > 20
    assert max(evidence["dose"]["diffusion"], evidence["sex"]["drift"]) < 2
    assert "Covariate dose changes the drift" in fit.summary()
    rows = fit.effects.query("covariate == 'dose' and effect == 'drift'")
    truths = rows.value.astype(float) ** 2 - DOSES.mean() ** 2
    assert np.mean((rows.lower <= truths) & (truths <= rows.upper)) > 0.8


def test_arrays_and_shuffled_rows_give_the_same_fit():
    table, values = create_table(), {"dose": 1.5, "sex": "m"}
    paths = table.x.to_numpy().reshape(120, -1)
    fits = (
        fit_drift(paths, 0.2, covariates={"dose": DOSES, "sex": SEXES}),
        fit_table(table.sample(frac=1, random_state=0), covariates=["dose", "sex"]),
    )
    for fit in fits:
        assert_close(fit([0, 2], covariates=values), fit_doses()([0, 2], covariates=values), 0.01)


def test_the_command_writes_the_effects(tmp_path):
    create_table().replace({"sex": {"m": "=m$"}}).to_csv(tmp_path / "visits.csv", index=False)
    options = "--path subject --time visit --value x --dt 0.2 --covariates dose sex --out"
    main(["drift", str(tmp_path / "visits.csv"), *options.split(), str(tmp_path / "out")])
    assert set(pd.read_csv(tmp_path / "out/effects.csv").value) >= {"f", "'=m$"}
    assert json.loads((tmp_path / "out/summary.json").read_text())["effects"].keys() == {
        "dose",
        "sex",
    }
    fit = load_fit(tmp_path / "out/fit.npz")
    assert_close(
        fit([0, 2], covariates={"dose": 0.5}), fit_doses()([0, 2], covariates={"dose": 0.5}), 0.01
    )
    future = fit.forecast_paths(tmp_path / "visits.csv", 0.2, horizon=30).query("step == 30")
    assert_close(future["mean"], DOSES[:, 0] ** 2, 0.15)


def test_the_check_names_a_season_that_then_fits():
    path = simulate_paths("seasonal", 1, 3000)[0]
    options = fit_drift(path, 0.1).model_check["options"]
    assert options["season"] == pytest.approx(2, rel=2e-3)
    fit, times = fit_drift(path, 0.1, **options), np.array([0.5, 1.0, 101.5])
    assert_within(fit.band(np.ones(3), 0.99, time=times), 0.8 * np.sin(np.pi * times))
    assert fit.model_check["passed"]


def test_the_check_names_a_trend_that_then_fits():
    paths = simulate_ou(0.2, 30, 60) + 0.25 * 0.2 * np.arange(61)
    fit = fit_drift(paths, 0.2, **fit_drift(paths, 0.2, components=[]).model_check["options"])
    assert_within(fit.band([0.5, 2.5], 0.99, time=[2, 10]), 0.25)
    assert fit.model_check["passed"]


def test_a_season_of_timestamps_takes_dates():
    dates = pd.date_range("2001-03-05", periods=1500, freq="D")
    cycle = np.cos(2 * np.pi * (dates - pd.Timestamp("2001-01-01")).days / 365.25)
    fit = fit_drift(pd.Series(3 * cycle + simulate_ou(0.3, 1, 1499)[0], dates), season=365.25)
    assert_close(fit([0, 0], time=["2030-01-01", "2030-07-02"]), [0.9, -0.9], 0.3)


def test_a_row_without_its_covariate_counts_as_missing():
    table = create_table().copy()
    table.loc[[0, 50], "dose"] = np.nan
    summary = fit_table(table, covariates="dose", components=[]).to_dict()
    assert summary["increments"] == 120 * 30 - 3
    assert "2 rows without 'dose' count as missing." in summary["notes"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariates": ["weight"]}, "weight"),
        ({"covariates": ["site"]}, "'site' is always"),
        ({"covariates": ["code"]}, "120 labels, and the limit is 24"),
        ({"covariates": ["visit"]}, "call that covariate 'time'"),
        ({"covariates": {"dose": 1}}, "names of its columns"),
        ({"season": 0.3}, "must exceed two time steps"),
        ({"season": -1}, "season must be positive"),
    ],
)
def test_bad_covariates_name_their_cause(options, cause):
    table = create_table().assign(site="A", code=lambda rows: "c" + rows.subject.astype(str))
    with pytest.raises(InputError, match=cause):
        fit_table(table, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariates": {"sex": "x"}}, "the labels f, m, not 'x'"),
        ({"covariates": {"dose": [1, 2, 3]}}, "one value"),
        ({"time": 1}, "must be one of"),
    ],
)
def test_bad_values_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        fit_doses()([0, 1], **options)
