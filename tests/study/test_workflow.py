import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from itertools import product

import pandas as pd
import psutil
import pytest
from workflows import PLUGIN, TABLES, build_command, read_tables, run_workflow, wait_until


@pytest.fixture
def completed_run(quick_run, tmp_path):
    return shutil.copytree(quick_run, tmp_path / "run")


def count_planned_jobs(directory, *arguments, **overrides):
    output = run_workflow(directory, *arguments, "--dry-run", **overrides)
    return Counter(re.findall(r"^(?:local)?rule (?!all)(\w+):", output, re.MULTILINE))


def test_the_quick_preset_writes_all_outputs(quick_run):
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
            "reference",
            "ratio",
            "ratio_mcse",
            "ratio_count",
        ]
        losses = (
            pd.read_csv(results / f"tables/{kind}_replications.csv").groupby(table.index.names).loss
        )
        assert len(table) == cells
        assert table.mise.to_dict() == pytest.approx(losses.mean().to_dict())
        assert table.mcse.to_dict() == pytest.approx(losses.sem().to_dict(), rel=1e-4)
    (benchmark,) = results.glob("benchmarks/drift/model1/40/1-3.*.tsv")
    assert "max_rss" in benchmark.read_text()
    record = json.loads((results / "provenance.json").read_text())
    assert (record["format_version"], record["config"]["drift"]["replications"]) == (1, 3)


def test_a_plot_setting_reruns_only_plots(completed_run):
    assert count_planned_jobs(completed_run) == {}
    assert count_planned_jobs(completed_run, plot={"section": 0.8}) == {"volatility_figures": 1}


def test_deleting_the_batches_reruns_nothing_until_they_are_needed(completed_run, quick_run):
    shutil.rmtree(completed_run / "results/batches")
    assert count_planned_jobs(completed_run) == {}
    for path in (*completed_run.glob("results/summaries/drift.*.npz"), completed_run / TABLES[0]):
        path.unlink()
    assert "corrupted" not in run_workflow(completed_run, TABLES[0], "--cores", "2")
    assert read_tables(completed_run) == read_tables(quick_run)


def test_forceall_covers_the_batches_of_an_earlier_config(completed_run):
    overrides = {"drift": {"models": ["model1"], "batch_size": 2}}
    arguments = completed_run, TABLES[0]
    assert "1-2: 0 fits computed, 8 reused" in run_workflow(*arguments, **overrides)
    assert "1-2: 8 fits computed, 0 reused" in run_workflow(*arguments, "--forceall", **overrides)


def test_a_dry_run_names_each_job_and_writes_no_result(tmp_path):
    drift = {"models": ["model1", "kink"], "sizes": [20, 40], "batch_size": 2}
    output = run_workflow(tmp_path, TABLES[0], "-n", drift=drift | {"sweep": {"noise": [0, 0.1]}})
    jobs = re.findall(r"wildcards: study=drift, model=(.*), size=(.*), replications=(.*),", output)
    assert sorted(jobs) == sorted(product(["model1", "kink"], ["20", "40"], ["1-2", "3-3"]))
    assert not (tmp_path / "results").exists()


def test_an_invalid_config_starts_no_job(tmp_path):
    assert "drift.replicatons: unknown key" in run_workflow(
        tmp_path, expect_failure=True, drift={"replicatons": 4}
    )
    assert not (tmp_path / "results").exists()


def test_corrupted_batches_are_recomputed(completed_run, quick_run):
    first, second, third = sorted(completed_run.glob("results/batches/model[123]/*/*/*/*.npz"))
    first.write_bytes(first.read_bytes()[:500])
    shutil.copy(third, second)
    next(completed_run.glob("results/summaries/drift.*.npz")).unlink()
    (completed_run / TABLES[0]).unlink()
    assert run_workflow(completed_run, TABLES[0]).count("is corrupted") == 2
    assert read_tables(completed_run) == read_tables(quick_run)


def has_batch_job(process):
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.cmdline()[3:5] == ["driftvol.study", "batch"]:
                return True
    return False


def test_killed_runs_end_with_the_same_tables(tmp_path, quick_run):
    # As a job starts, and when the first of the four jobs has written its batch file.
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
        run_workflow(tmp_path, "--unlock")
    run_workflow(tmp_path, TABLES[0])
    assert read_tables(tmp_path).items() <= read_tables(quick_run).items()


def test_a_plugin_appears_in_every_output_and_reruns_only_its_cells(completed_run):
    plugin = shutil.copy(PLUGIN, completed_run / "mine.py")
    overrides = {
        "plugins": ["mine.py"],
        "drift": {"models": ["model1"]},
        "volatility": {"sizes": [1000], "methods": ["mellin", "mellin-direct"]},
    }
    run_workflow(completed_run, **overrides)
    drift, volatility = (pd.read_csv(completed_run / table) for table in TABLES)
    assert drift.groupby("method").model.agg(tuple)["polynomial"] == ("model1", "pendulum")
    assert volatility.groupby("method").model.agg(tuple)["moments"] == ("exp-ou", "spells")
    for name in ("drift_pendulum", "figure1_spells", "figure2_spells", "figure2_by_moments"):
        assert (completed_run / f"results/figures/{name}.png").exists()
    plugin.write_text(plugin.read_text().replace("DEGREE = 3", "DEGREE = 5"))
    output = run_workflow(completed_run, TABLES[0], **overrides)
    assert "model1 at size 40, replications 1-3: 3 fits computed, 12 reused" in output
    assert "pendulum at size 40, replications 1-3: 15 fits computed, 0 reused" in output


def test_a_failed_replication_is_named_and_can_be_replayed(tmp_path):
    (tmp_path / "nonfinite.py").write_text(
        "from driftvol import DriftMethod\n"
        "METHODS = [DriftMethod('nonfinite', lambda sample: lambda x: x * float('nan'))]"
    )
    overrides = {"plugins": ["nonfinite.py"], "drift": {"models": ["model2"]}}
    output = run_workflow(tmp_path, TABLES[0], expect_failure=True, **overrides)
    assert "Replication 1 of model2 at size 40 failed in nonfinite" in output
    assert any(
        "failed in nonfinite" in log.read_text() for log in tmp_path.glob("results/**/*.log")
    )
    assert not (tmp_path / TABLES[0]).exists()
    replay = re.search("Replay it alone with:\n(.*)", output)[1]
    assert "not finite" in subprocess.run(replay, shell=True, capture_output=True, text=True).stderr


def test_recorded_failures_leave_every_table_and_figure(tmp_path):
    (tmp_path / "singular.py").write_text(
        "import numpy as np\nfrom driftvol import DriftMethod\n"
        "METHODS = [DriftMethod('singular', lambda sample: np.linalg.inv(np.zeros((2, 2))))]"
    )
    drift = {"models": ["model2"], "methods": ["nw-loocv"], "on_error": "record"}
    overrides = {"plugins": ["singular.py"], "drift": drift, "volatility": {"models": []}}
    run_workflow(tmp_path, **overrides)
    assert pd.read_csv(tmp_path / TABLES[0]).failed.tolist() == [0, 3]
    assert (tmp_path / "results/figures/paper_vs_ours_drift.png").exists()
    replay = pd.read_csv(tmp_path / "results/tables/drift_failures.csv").replay[2]
    output = subprocess.run(replay, shell=True, capture_output=True, text=True).stderr
    assert "Replication 3 of model2 at size 40 failed in singular: LinAlgError" in output


def test_compare_and_the_report(completed_run):
    (completed_run / "results/reference").mkdir()
    (completed_run / "results/reference/forecasts.md").write_text("a benchmark's table")
    run_workflow(completed_run, "compare", "calibration", "theory", "snapshot")
    copied = {path.name for path in completed_run.glob("results/reference/*")}
    assert {"figure1.png", "compare.md", "verdicts.md", "calibration.csv"} <= copied
    assert "forecasts.md" in copied
    table = pd.read_csv(completed_run / "results/compare/compare.csv", index_col=["size", "method"])
    ratio = table.mise[40, "nw-loocv"] / table.mise[40, "gp"]
    assert table.ratio[40, "nw-loocv"] == pytest.approx(ratio)
    is_reported = "left out: pygam" in (completed_run / "results/compare/compare.md").read_text()
    assert is_reported != ((40, "pygam") in table.index)
    assert 0.5 < table.coverage[2000, "likelihood"] <= 1
    assert len(pd.read_csv(completed_run / "results/tables/calibration.csv")) == 12
    verdicts = pd.read_csv(completed_run / "results/theory/verdicts.csv")
    assert {"Theorem 2.1", "Section 3.1", "Bound (3)", "Bound (4)", "PCO"} <= set(verdicts.source)
    run_workflow(completed_run, "--report", "report.html")
    page = (completed_run / "report.html").read_text()
    assert "a factor of 2" in page
    assert not re.search(r"<(script|link|img)[^>]* (src|href)=\"http", page)


def test_a_sweep_in_rounds_replaces_the_outputs_of_removed_models(completed_run):
    user_file = completed_run / "results/figures/drift_model2_annotated.png"
    user_file.touch()
    drift = {
        "models": ["model1"],
        "methods": [{"name": "nw-loocv", "bandwidth": [0.03, 0.1]}],
        "relative_mcse": 1e-3,
        "max_replications": 8,
    }
    overrides = {"drift": drift, "volatility": {"models": []}}
    run_workflow(completed_run, **overrides)
    table = pd.read_csv(completed_run / TABLES[0])
    assert table[["bandwidth", "replications"]].values.tolist() == [[0.03, 8], [0.1, 8]]
    names = {path.stem for path in completed_run.glob("results/figures/*.png")}
    expected = {"drift_model1", "paper_vs_ours_drift", "bandwidths", "sweep_drift_bandwidth"}
    assert names == {*expected, user_file.stem}
    assert count_planned_jobs(completed_run, **overrides) == {}
    run_workflow(completed_run, "--report", "report.html", **overrides)
    page = (completed_run / "report.html").read_text()
    assert "sweep_drift_bandwidth" in page
    assert "Mellin" not in page


def test_a_new_seed_reruns_a_file_target_without_snakemake_metadata(completed_run):
    shutil.rmtree(completed_run / ".snakemake")
    assert "rule batch" in run_workflow(completed_run, TABLES[1], "--dry-run", seed=1)
