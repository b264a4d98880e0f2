import json

import pytest

from driftvol.cli.main import main

LONG = "--path cell --time frame --value x_um"


@pytest.fixture
def run_analysis(real_data, tmp_path):
    def run_command(command, file, options=""):
        assert main([command, str(real_data / file), *options.split(), "--out", str(tmp_path)]) == 0
        return json.loads((tmp_path / "summary.json").read_text())

    return run_command


# Medians of an independent censored log-normal fit.
@pytest.mark.parametrize(
    ("file", "medians"),
    [
        ("spy_realized_daily.csv", {"CLOSE": 0.098}),
        ("raw_sp500.csv", {"Close": 0.136}),
        ("sp500_nasdaq_daily.csv", {"sp500": 0.136, "nasdaq": 0.183}),
        ("eustockmarkets.csv", {"DAX": 0.134, "SMI": 0.123}),
        ("eustockmarkets.csv", {"CAC": 0.157, "FTSE": 0.113}),
    ],
)
def test_median_volatility(run_analysis, file, medians):
    undated = " --periods-per-year 252" * file.startswith("eu")
    summary = run_analysis("volatility", file, f"--columns {' '.join(medians)}{undated}")
    actual = {name: series["quantiles"]["0.5"] for name, series in summary["series"].items()}
    assert actual == pytest.approx(medians, rel=0.1)
    assert len(medians) == 1 or 0.5 < summary["log_volatility_correlation"] < 1


@pytest.mark.parametrize(
    ("file", "column"), [("stock_market_1min.csv", "STOCK"), ("trades_tick.csv", "PRICE")]
)
def test_intraday_prices(run_analysis, file, column):
    summary = run_analysis("volatility", file, f"--columns {column}")
    assert 0.1 < summary["series"][column]["quantiles"]["0.5"] < 0.25


def test_total_volatility_includes_nights(run_analysis):
    model = run_analysis("volatility", "stock_5min.csv")["series"]["PRICE"]["model"]
    assert model["rms_volatility"] == pytest.approx(0.369, rel=0.05)


def test_cell_tracks_are_the_same_wide_and_long_and_not_markov(run_analysis):
    long, wide = (
        run_analysis("drift", "cell_hopping_long.csv", f"{LONG} --components"),
        run_analysis("drift", "raw_cell_hopping_wide.txt", "--components"),
    )
    assert long["paths"] == wide["paths"] == 149
    assert long["fixed_points"][0]["x"] == pytest.approx(wide["fixed_points"][0]["x"])
    assert "not a Markov diffusion" in long["markov_check"]["verdict"]


def test_fish_and_chicks(run_analysis):
    fish = run_analysis("drift", "raw_fish_polarisation.csv", "--value 1 --components noise")
    assert fish["measurement_noise"] > 0
    options = "--path chick --time time --value weight --group diet"
    assert list(run_analysis("drift", "chickweight.csv", options)["groups"]) == ["1", "2", "3", "4"]
