import gc
import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from driftvol import fit_drift, fit_volatility, load_fit
from driftvol.cli.main import main
from driftvol.registry import MODELS

COLUMN_OPTIONS = ["--path", "path", "--time", "time", "--value", "x"]


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def read_summary(directory):
    return json.loads((directory / "summary.json").read_text())


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    for kind in ("prices", "paths"):
        assert run_command("simulate", kind, "--out", directory / f"{kind}.csv") == 0
    return directory


@pytest.mark.parametrize(("command", "kind"), [("prices", "volatility"), ("paths", "drift")])
def test_every_model_can_be_simulated(tmp_path, command, kind):
    for model in MODELS[kind]:
        file = tmp_path / f"{model}.csv"
        assert run_command("simulate", command, "--model", model, "--size", 60, "--out", file) == 0
        values = pd.read_csv(file).iloc[:, 1 if command == "prices" else 2 :]
        assert np.isfinite(values.to_numpy()).all(), model
        assert (values.nunique() > 1).all(), model


def test_volatility(examples, tmp_path):
    assert (
        run_command("volatility", examples / "prices.csv", "--columns", "A", "B", "--out", tmp_path)
        == 0
    )
    summary, table = read_summary(tmp_path), pd.read_csv(tmp_path / "estimate.csv")
    assert summary["series"]["B"]["quantiles"]["0.5"] == pytest.approx(0.2, rel=0.05)
    assert summary["series"]["A"]["log_variance_var"] == pytest.approx(4 / 7, rel=0.25)
    assert summary["brownian_correlation"] == pytest.approx(0.6, abs=0.04)
    for _, series_rows in table.groupby("series"):
        assert np.trapezoid(series_rows.density, series_rows.volatility) == pytest.approx(
            1, abs=0.005
        )
    expected = fit_volatility(pd.read_csv(examples / "prices.csv"), columns=["A", "B"])
    pd.testing.assert_frame_equal(table, expected.to_frame())
    assert sorted(summary["files"]) == sorted(path.name for path in tmp_path.iterdir())


@pytest.mark.parametrize("method", ["gp", "nw-loocv", "nw-pco"])
def test_drift(examples, tmp_path, method):
    assert (
        run_command(
            "drift", examples / "paths.csv", *COLUMN_OPTIONS, "--method", method, "--out", tmp_path
        )
        == 0
    )
    table = pd.read_csv(tmp_path / "estimate.csv")
    assert list(table)[:4] == ["x", "drift", "lower", "upper"]
    inner = table[table.x.abs() < 1.2]
    assert np.abs(inner.drift - inner.x + inner.x**3).mean() < 0.12
    assert read_summary(tmp_path)["markov_check"]["markov"]


@pytest.mark.parametrize(
    "arguments",
    [
        "drift --path path --value x FILE --format pdf svg",
        "drift --value x --bandwidth 0.3 FILE",
        "drift --missing NA FILE --value x",
        "drift --value x --no-angle-check FILE",
        "volatility --columns A B FILE",
        "volatility --percent FILE --columns A prices.csv",
        "drift --value x FILE --bandwidth 0.1 0.2",
        "drift --value x y --period 360 0 FILE",
        "drift --value x y --format pdf FILE",
        "volatility --tickers A B --columns Close FILE",
    ],
)
@pytest.mark.parametrize("file", ["paths.csv", "paths"])
def test_file_may_follow_a_list_whichever_files_exist(tmp_path, monkeypatch, arguments, file):
    calls, (command, *tokens) = [], arguments.split()
    monkeypatch.setattr(
        f"driftvol.cli.{command}.run_command", lambda **options: calls.append(options)
    )
    monkeypatch.chdir(tmp_path)
    options = [token for token in tokens if token != "FILE"]
    assert run_command(command, file, *options, "--out", "out") == 0
    for existing_names in ([], [file], options):
        for name in existing_names:
            Path(name).touch()
        assert run_command(*arguments.replace("FILE", file).split(), "--out", "out") == 0
    assert calls == calls[:1] * 4


def test_a_value_with_a_data_suffix_is_preferred_as_file(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "driftvol.cli.volatility.run_command", lambda **options: calls.append(options)
    )
    run_command(
        "volatility", "--columns", "Close", "a.csv", "--tickers", "A", "BRK.B", "--out", "out"
    )
    assert (calls[0]["file"], calls[0]["tickers"]) == (Path("a.csv"), ["A", "BRK.B"])


@pytest.mark.parametrize("option", ["--bandwidth", "--format"])
def test_an_invalid_list_value_is_named(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        run_command("drift", option, "wide", "paths.csv", "--out", "out")
    assert f"{option}: invalid value 'wide'" in capsys.readouterr().err


def test_main_with_arguments_changes_no_global_state(examples, tmp_path, monkeypatch):
    def get_state():
        handlers = signal.getsignal(signal.SIGTERM), logging.getLogger("snakemake").handlers[:]
        return dict(os.environ), gc.get_threshold(), Path.cwd(), sys.argv[:], handlers

    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    initial_state = get_state()
    assert run_command("drift", examples / "paths.csv", *COLUMN_OPTIONS, "--out", tmp_path) == 0
    assert run_command("reproduce", "--preset", "quick", "--dry-run", "--out", tmp_path) == 0
    assert get_state() == initial_state


def test_a_missing_file_argument_is_reported(capsys):
    with pytest.raises(SystemExit, match="2"):
        run_command("drift", "--out", "out", *COLUMN_OPTIONS)
    assert "required: FILE" in capsys.readouterr().err


def test_the_saved_fit_and_the_figure_formats(examples, tmp_path, capsys):
    command = "drift", examples / "paths.csv", *COLUMN_OPTIONS, "--out", tmp_path
    assert run_command(*command, "--format", "pdf", "svg") == 0
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "figure.svg").read_text()
    fit = load_fit(tmp_path / "fit.npz")
    assert capsys.readouterr().out.startswith(fit.summary())
    pd.testing.assert_frame_equal(fit.to_frame(), pd.read_csv(tmp_path / "estimate.csv"))
    assert run_command(*command) == 0
    assert [path.name for path in tmp_path.glob("figure.*")] == ["figure.png"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("--help", 0), ("drift --help", 0), ("", 2), ("fit", 2), ("drift absent.csv --out out", 1)],
)
def test_exit_status_of_the_executable(tmp_path, arguments, status):
    command = [Path(sys.executable).with_name("driftvol"), *arguments.split()]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == status
    assert len(process.stderr.splitlines()) == bool(status)


def test_other_files_in_the_directory_are_unchanged(examples, tmp_path):
    command = "volatility", examples / "prices.csv", "--out", tmp_path, "--columns", "A"
    (tmp_path / "joint.csv").write_text("mine")
    assert run_command(*command) == 0
    assert (tmp_path / "joint.csv").read_text() == "mine"
    with pytest.raises(SystemExit) as raised:
        run_command(*command, "--colour")
    assert raised.value.code == 2
    output_file = tmp_path / "estimate.csv"
    assert run_command("drift", output_file, "--value", "cdf", "--path", "", "--out", tmp_path) == 1
    assert run_command("simulate", "paths", "--out", tmp_path / "joint.csv") == 1
    assert (tmp_path / "joint.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["history.csv", "summary.json", "figure.png"])
def test_a_file_of_the_user_is_never_replaced(examples, tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    command = "volatility", examples / "prices.csv", "--columns", "A", "--end", "2010"
    assert run_command(*command, "--out", tmp_path) == 1
    assert f"would replace {tmp_path / name}" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_edited_result_is_kept_and_abandoned_files_are_removed(examples, tmp_path):
    command = "drift", examples / "paths.csv", *COLUMN_OPTIONS, "--out", tmp_path
    abandoned, live = (tmp_path / f".temporary-{pid}-a.csv" for pid in (99_999_999, os.getppid()))
    abandoned.touch()
    live.touch()
    assert run_command(*command, "--format", "svg") == 0
    assert (abandoned.exists(), live.exists()) == (False, True)
    (tmp_path / "figure.svg").write_text("edited")
    assert run_command(*command, "--format", "svg") == 1
    assert run_command(*command) == 0
    assert (tmp_path / "figure.svg").read_text() == "edited"


@pytest.mark.filterwarnings("error")
def test_disjoint_series_named_in_other_scripts(examples, tmp_path):
    prices = pd.read_csv(examples / "prices.csv", nrows=600, index_col=0)
    table = pd.DataFrame({"終値": prices.A[:300], "सूचकांक": prices.B[300:]})
    table.to_csv(file := tmp_path / "named.csv")
    assert run_command("volatility", file, "--columns", *table, "--out", tmp_path) == 0
    summary, alone = read_summary(tmp_path), fit_volatility(file, columns="終値").to_dict()
    assert (summary["returns"], summary["brownian_correlation"]) == (598, None)
    expected = alone["series"]["終値"]["quantiles"]
    assert summary["series"]["終値"]["quantiles"] == pytest.approx(expected, rel=1e-3)


def test_a_failure_while_writing_keeps_the_earlier_results(examples, tmp_path, monkeypatch):
    command = "volatility", examples / "prices.csv", "--out", tmp_path, "--columns"
    assert run_command(*command, "A") == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def raise_disk_full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(Figure, "savefig", raise_disk_full)
    assert run_command(*command, "B") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda t: t.rename(columns={"A": "C"}), [], "'date', 'C', 'B'"),
        (lambda t: t.assign(A=t.A.mask(t.index == 9, 0)), [], "positive"),
        (lambda t: t.assign(A=t.A.mask(t.index == 9, np.inf)), [], "infinite"),
        (lambda t: t.assign(A=5.0), [], "constant"),
        (lambda t: t.assign(A=np.nan), [], "empty"),
        (lambda t: t.assign(date="2024-01-02"), [], "time step"),
        (lambda t: t[:10], [], "too few"),
        (lambda t: t, ["--periods-per-year", "0"], "positive"),
    ],
)
def test_invalid_prices_give_a_one_line_error_and_no_output(
    examples, tmp_path, capsys, transform, options, message
):
    transform(pd.read_csv(examples / "prices.csv")).to_csv(tmp_path / "bad.csv", index=False)
    assert (
        run_command(
            "volatility",
            tmp_path / "bad.csv",
            "--columns",
            "A",
            *options,
            "--out",
            tmp_path / "out",
        )
        == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("names", [(r"$\bad{$ 5%", "_hidden"), ("=1+1", "series")])
def test_series_names_are_escaped(examples, tmp_path, names):
    prices = pd.read_csv(examples / "prices.csv", nrows=500, index_col=0)[["A", "B"]]
    prices.set_axis(names, axis=1).to_csv(file := tmp_path / "named.csv")
    assert run_command("volatility", file, "--columns", *names, "--out", tmp_path) == 0
    assert tuple(read_summary(tmp_path)["series"]) == names
    escaped = [name.replace("=", "'=") for name in names]
    assert list(pd.read_csv(tmp_path / "estimate.csv").series.unique()) == escaped
    correlations = pd.read_csv(tmp_path / "correlations.csv", header=None)
    assert correlations.iloc[:3, 1].tolist() == correlations.iloc[0, 1:].tolist()
    assert correlations.iloc[0, 2:].tolist() == escaped
    labels = [name.replace("$", r"\$") for name in names]
    legend = load_fit(tmp_path / "fit.npz").plot_panel(Figure().gca()).get_legend()
    assert [text.get_text().strip() for text in legend.texts] == labels
    axes = fit_drift(pd.Series(prices.A.to_numpy(), name=names[0]), 1).plot_panel(Figure().gca())
    axes.figure.savefig(tmp_path / "drift.png")
    assert axes.get_xlabel().strip() == labels[0]


def test_help_and_array_fits_load_no_heavy_library():
    program = (
        "import sys, driftvol.cli.main; assert 'numpy' not in sys.modules;"
        "from driftvol import fit_drift, fit_volatility;"
        "print({'pandas', 'matplotlib', 'snakemake'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_closed_output_pipe_prints_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    program = "import sys; from driftvol.cli.main import main; sys.exit(main())"
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    process = subprocess.run(
        [sys.executable, "-c", program, "--version"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env=environment,
    )
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


def test_an_unwritable_output_is_rejected_before_reading(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    assert main(["drift", "absent.csv", "--out", str(tmp_path / "file" / "out")]) == 1
    assert "--out must be a directory" in capsys.readouterr().err
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert main(["drift", "absent.csv", "--out", str(tmp_path / "out")]) == 1
    assert "--out must be writable" in capsys.readouterr().err


def test_an_unexpected_error_is_one_line(examples, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("driftvol.cli.drift.fit_drift", lambda *arguments, **options: 1 / 0)
    assert main(["drift", str(examples / "paths.csv"), "--out", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ZeroDivisionError")
