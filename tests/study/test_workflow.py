import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from workflows import PLUGIN, TABLES, build_command, read_tables, reproduce


@pytest.fixture
def finished(quick_run, tmp_path):
    return shutil.copytree(quick_run, tmp_path / "run")


def count_planned_jobs(directory, *arguments, **changes):
    """Count by rule, with enough cores for each batch file to have its own job."""
    output = reproduce(directory, *arguments, "--dry-run", "--cores", "64", **changes)
    return Counter(re.findall(r"^(?:local)?rule (?!all)(\w+):", output, re.MULTILINE))


def test_outputs(quick_run):
    results = quick_run / "results"
    names = ["figure1", "figure2", *(f"drift_model{i}" for i in range(1, 5))]
    for name in [*names, "paper_vs_ours_drift", "paper_vs_ours_volatility"]:
        assert (results / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (results / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    for kind, cells in (("drift", 16), ("volatility", 12)):
        table = pd.read_csv(results / f"tables/{kind}_mise.csv", index_col=[0, 1, 2])
        assert list(table.reset_index()) == [
            "model",
            "size",
            "method",
            "replications",
            "mise",
            "mcse",
            "published",
            "boundary_share",
            "boundary_share_mcse",
            "not_converged",
        ]
        losses = (
            pd.read_csv(results / f"tables/{kind}_replications.csv").groupby(table.index.names).loss
        )
        assert len(table) == cells
        assert table.mise.to_dict() == pytest.approx(losses.mean().to_dict())
        assert table.mcse.to_dict() == pytest.approx(losses.sem().to_dict(), rel=1e-4)
    record = json.loads((results / "provenance.json").read_text())
    assert (record["format_version"], record["config"]["drift"]["replications"]) == (1, 3)


def test_a_plot_setting_reruns_only_plots(finished):
    assert count_planned_jobs(finished) == {}
    assert count_planned_jobs(finished, plot={"section": 0.8}) == {"volatility_figures": 1}


def test_deleting_the_batches_reruns_nothing_until_they_are_needed(finished, quick_run):
    shutil.rmtree(finished / "results/batches")
    assert count_planned_jobs(finished) == {}
    for path in (*finished.glob("results/summaries/drift.*.npz"), finished / TABLES[0]):
        path.unlink()
    assert "damaged" not in reproduce(finished, TABLES[0], "--cores", "2")
    assert read_tables(finished) == read_tables(quick_run)


def test_forceall_covers_the_batches_of_an_earlier_config(finished):
    changes = {"drift": {"models": ["model1", "model2"]}, "volatility": {"models": []}}
    assert "batch" not in count_planned_jobs(finished, **changes)
    assert count_planned_jobs(finished, "--forceall", **changes)["batch"] == 2


def test_a_bad_config_starts_no_job(tmp_path):
    assert "drift.replicatons: unknown key" in reproduce(
        tmp_path, fails=True, drift={"replicatons": 4}
    )
    assert not (tmp_path / "results").exists()


def test_damaged_batches_are_computed_again(finished, quick_run):
    first, second, third = sorted(finished.glob("results/batches/model[123]/*/*/*/*.npz"))
    first.write_bytes(first.read_bytes()[:500])
    shutil.copy(third, second)
    next(finished.glob("results/summaries/drift.*.npz")).unlink()
    (finished / TABLES[0]).unlink()
    assert reproduce(finished, TABLES[0]).count("is damaged") == 2
    assert read_tables(finished) == read_tables(quick_run)


def wait_until(condition, process, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition(process):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def has_batch_job(process):
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[3:5] == ["driftvol.study", "batch"]:
                return True
    return False


def test_killed_runs_end_with_the_same_tables(tmp_path, quick_run):
    # As a job starts, and when it has written the first of its four batch files.
    for condition in (
        has_batch_job,
        lambda process: any(tmp_path.glob("results/batches/**/1-3.npz")),
    ):
        process = subprocess.Popen(
            build_command(tmp_path, TABLES[0], "--cores", "1"),
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            wait_until(condition, process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        assert not (tmp_path / TABLES[0]).exists()
        reproduce(tmp_path, "--unlock")
    reproduce(tmp_path, TABLES[0])
    assert read_tables(tmp_path).items() <= read_tables(quick_run).items()


def test_a_plugin_joins_every_output_and_reruns_only_its_jobs(finished):
    plugin = shutil.copy(PLUGIN, finished / "mine.py")
    changes = {
        "plugins": ["mine.py"],
        "drift": {"models": ["model1"]},
        "volatility": {"sizes": [1000], "methods": ["mellin", "mellin-direct"]},
    }
    reproduce(finished, **changes)
    drift, volatility = (pd.read_csv(finished / table) for table in TABLES)
    assert drift.groupby("method").model.agg(tuple)["polynomial"] == ("model1", "pendulum")
    assert volatility.groupby("method").model.agg(tuple)["moments"] == ("exp-ou", "spells")
    for name in ("drift_pendulum", "figure1_spells", "figure2_spells", "figure2_by_moments"):
        assert (finished / f"results/figures/{name}.png").exists()
    plugin.write_text(plugin.read_text().replace("DEGREE = 3", "DEGREE = 5"))
    # For each kind: its method on both models, and our methods on its model.
    assert count_planned_jobs(finished, **changes)["batch"] == 6


def test_a_failed_replication_is_named_and_can_be_replayed(tmp_path):
    (tmp_path / "fragile.py").write_text(
        "from driftvol import DriftMethod\n"
        "METHODS = [DriftMethod('fragile', lambda sample: lambda x: x * float('nan'))]"
    )
    changes = {"plugins": ["fragile.py"], "drift": {"models": ["model2"]}}
    output = reproduce(tmp_path, TABLES[0], fails=True, **changes)
    assert "Replication 1 of model2 at size 40 failed in fragile" in output
    assert any("failed in fragile" in log.read_text() for log in tmp_path.glob("results/**/*.log"))
    assert not (tmp_path / TABLES[0]).exists()
    replay = re.search("Replay it alone with:\n(.*)", output)[1]
    assert "not finite" in subprocess.run(replay, shell=True, capture_output=True, text=True).stderr


def test_compare_and_the_report(finished):
    reproduce(finished, "compare", "calibration", "theory", "snapshot")
    copied = {path.name for path in finished.glob("results/reference/*")}
    assert {"figure1.png", "compare.md", "verdicts.md", "calibration.csv"} <= copied
    table = pd.read_csv(finished / "results/compare/compare.csv", index_col=["size", "method"])
    ratio = table.mise[40, "nw-loocv"] / table.mise[40, "gp"]
    assert table.ratio[40, "nw-loocv"] == pytest.approx(ratio)
    reported = "left out: pygam" in (finished / "results/compare/compare.md").read_text()
    assert reported != ((40, "pygam") in table.index)
    assert 0.5 < table.coverage[2000, "likelihood"] <= 1
    assert len(pd.read_csv(finished / "results/tables/calibration.csv")) == 12
    verdicts = pd.read_csv(finished / "results/theory/verdicts.csv")
    assert {"Theorem 2.1", "Section 3.1", "Bound (3)", "Bound (4)", "PCO"} <= set(verdicts.source)
    reproduce(finished, "--report", "report.html")
    page = (finished / "report.html").read_text()
    assert "a factor of 2" in page
    assert not re.search(r"<(script|link|img)[^>]* (src|href)=\"http", page)


def test_a_sweep_in_rounds_replaces_the_outputs_of_removed_models(finished):
    own_file = finished / "results/figures/drift_model2_annotated.png"
    own_file.touch()
    drift = {
        "models": ["model1"],
        "methods": [{"name": "nw-loocv", "bandwidth": [0.03, 0.1]}],
        "relative_mcse": 1e-3,
        "max_replications": 8,
    }
    changes = {"drift": drift, "volatility": {"models": []}}
    reproduce(finished, **changes)
    table = pd.read_csv(finished / TABLES[0])
    assert table[["bandwidth", "replications"]].values.tolist() == [[0.03, 8], [0.1, 8]]
    names = {path.stem for path in finished.glob("results/figures/*.png")}
    expected = {"drift_model1", "paper_vs_ours_drift", "bandwidths", "sweep_drift_bandwidth"}
    assert names == {*expected, own_file.stem}
    assert count_planned_jobs(finished, **changes) == {}
    reproduce(finished, "--report", "report.html", **changes)
    page = (finished / "report.html").read_text()
    assert "sweep_drift_bandwidth" in page
    assert "Mellin" not in page


def test_a_file_target_follows_the_seed_without_snakemakes_metadata(finished):
    shutil.rmtree(finished / ".snakemake")
    assert "rule batch" in reproduce(finished, TABLES[1], "--dry-run", seed=1)
