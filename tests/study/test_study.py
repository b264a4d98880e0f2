import numpy as np
import pandas as pd
import pytest
from workflows import build_plan, run_study

from driftvol.study.metrics.monte_carlo import estimate_ratio
from driftvol.study.problems.seeds import create_rng
from driftvol.study.report.comparison import write_comparison
from driftvol.study.report.tables import write_study_tables

PLUGIN = """
from driftvol import DriftMethod, Estimate

def fit(sample, *truth):
    parameters = {"size": 7, "loss": -1, "truth_count": len(truth)}
    return Estimate(lambda x: -x, parameters, converged=bool(truth))

METHODS = [DriftMethod("mine", fit), DriftMethod("mine-oracle", fit)]
"""


def test_results_are_independent_of_batching_and_other_cells(tmp_path):
    common = {"replications": 5, "metrics": ["variance"]}
    (single_cell,) = run_study(tmp_path / "a", **common)[0].cells
    larger_design = {
        "models": ["model1", "model3"],
        "sizes": [20, 40],
        "methods": ["gp", "nw-loocv"],
    }
    summary = run_study(tmp_path / "b", batch_size=2, **common, **larger_design)[0]
    np.testing.assert_equal(summary.get_cell("model3", 40, "nw-loocv").arrays, single_cell.arrays)
    np.testing.assert_array_equal(
        single_cell.arrays["median"], np.median(single_cell.arrays["curves"], axis=0)
    )
    assert len(set(single_cell.loss)) == 5


def test_only_missing_batches_are_computed(tmp_path):
    def list_computed(**overrides):
        return [name.replace("/nw-loocv/", "/") for name in run_study(tmp_path, **overrides)[1]]

    assert list_computed() == ["model3/40/1-3"]
    assert list_computed(replications=7, batch_size=3) == ["model3/40/4-6", "model3/40/7-7"]
    assert list_computed(sizes=[40, 50]) == ["model3/50/1-3"]
    assert list_computed(models=["kink", "model3"], bandwidth_step={"kink": 0.1}) == ["kink/40/1-3"]
    summary, computed = run_study(tmp_path, replications=5)
    assert (computed, len(summary.cells[0].loss)) == ([], 5)
    assert list_computed(sweep={"substeps": [1, 2]}) == ["model3/40/1-3"]
    assert list_computed(substeps=2) == []
    assert len(list_computed(methods=[{"name": "nw-loocv", "bandwidth": [0.1, 0.2]}])) == 2
    assert list_computed(methods=["nw-loocv", {"name": "nw-loocv", "bandwidth": [0.2, 0.3]}]) == [
        "model3/40/nw-loocv, bandwidth=0.3/1-3"
    ]


def test_a_range_reuses_the_parts_of_any_stored_ranges(tmp_path):
    (expected,) = run_study(tmp_path / "a", replications=7, batch_size=2)[0].cells
    next(tmp_path.glob("a/**/3-4.npz")).unlink()
    summary, computed = run_study(tmp_path / "a", replications=7, batch_size=3)
    assert computed == ["model3/40/nw-loocv/3-3", "model3/40/nw-loocv/4-4"]
    np.testing.assert_equal(summary.cells[0].arrays, expected.arrays)


def test_a_long_sweep_of_one_model_and_size_has_several_jobs():
    plan = build_plan(sweep={"horizon": [2 + index / 100 for index in range(1000)]})
    assert plan.split_range(range(1, 13)) == [range(1, 6), range(6, 11), range(11, 13)]


def test_rounds_keep_the_methods_of_an_experiment_on_the_same_replications(tmp_path):
    overrides = {"relative_mcse": 0.1, "replications": 2, "models": ["model1"], "sizes": [10]}

    def count_replications(*bandwidths):
        methods = [{"name": "nw-loocv", "bandwidth": list(bandwidths)}]
        return [
            len(cell.loss) for cell in run_study(tmp_path, methods=methods, **overrides)[0].cells
        ]

    (noisy_count,), (biased_count,) = count_replications(0.05), count_replications(2.0)
    assert biased_count < noisy_count
    assert count_replications(0.05, 2.0) == [noisy_count, noisy_count]


def test_pilot_seeds_differ_from_study_seeds():
    assert create_rng(1, "m", 5, 1).random() != create_rng(1, "m", 5, 1, pilot=True).random()


@pytest.fixture(scope="module")
def plugin_tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugin")
    (directory / "mine.py").write_text(PLUGIN)
    summary = run_study(directory, plugins=["mine.py"])[0]
    write_study_tables(summary, directory)
    write_comparison([summary], directory)
    return directory


def test_only_methods_named_as_oracles_are_given_the_truth(plugin_tables):
    table = pd.read_csv(plugin_tables / "drift_replications.csv").groupby("method").first()
    assert table.truth_count.dropna().to_dict() == {"mine": 0, "mine-oracle": 1}


def test_a_recorded_parameter_overwrites_no_column(plugin_tables):
    row = pd.read_csv(plugin_tables / "drift_replications.csv").iloc[-1]
    assert (row["size"], row.fitted_size, row.fitted_loss) == (40, 7, -1)
    assert row.loss > 0


def test_failures_to_converge_show_in_the_tables(plugin_tables):
    expected = {"nw-loocv": 0, "mine": 3, "mine-oracle": 0}
    for name in ("drift_mise.csv", "compare.csv"):
        assert (
            pd.read_csv(plugin_tables / name, index_col="method").not_converged.to_dict()
            == expected
        )
    for suffix in ("md", "tex", "html"):
        assert "Not converged" in (plugin_tables / f"drift_mise.{suffix}").read_text()
    assert "did not converge" in (plugin_tables / "compare.md").read_text()


def test_the_error_of_a_paired_ratio_matches_its_standard_deviation():
    shared, first, second = np.random.default_rng(0).exponential(size=(3, 1000, 200))
    ratios, errors = np.transpose(
        [*map(estimate_ratio, 3 * shared + first, shared + second / 4, strict=True)]
    )
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.1)
