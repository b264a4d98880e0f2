"""Failed replications and NaN metrics, and the counts that the tables show for them."""

import numpy as np
import pandas as pd
import pytest
from workflows import run_study

from driftvol.study.execution.replication import ReplicationError
from driftvol.study.report.comparison import write_comparison
from driftvol.study.report.tables import write_study_tables

# The runner seeds NumPy's global generator with the replication's number.
PLUGIN = """
import numpy as np
from driftvol import DriftMethod, Metric

def fit(sample):
    if np.random.get_state()[1][0] in (1, 2, 5):
        raise np.linalg.LinAlgError("singular")
    slope = 1 + sample.paths[0, -1]
    return lambda x: -slope * x

METHODS = [DriftMethod("unstable", fit)]
METRICS = [Metric("even", lambda *_: np.nan if np.random.get_state()[1][0] % 2 else 1.0)]
"""


def run_unstable_study(directory, plugin=PLUGIN, **overrides):
    directory.mkdir(exist_ok=True)
    (directory / "unstable.py").write_text(plugin)
    section = {"replications": 8, "metrics": ["even", "variance"], "on_error": "record"}
    summary, computed = run_study(directory, plugins=["unstable.py"], **section | overrides)
    write_study_tables(summary, directory)
    write_comparison([summary], directory)
    return computed


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    run_unstable_study(directory := tmp_path_factory.mktemp("failures"))
    return directory


def test_failures_are_counted_and_keep_their_messages(tables):
    for name in ("drift_mise.csv", "compare.csv"):
        table = pd.read_csv(tables / name)
        assert table[["replications", "failed"]].values.tolist() == [[8, 0], [8, 3]]
    for name in ("drift_failures.csv", "compare_failures.csv"):
        failures = pd.read_csv(tables / name)
        assert failures.replication.tolist() == [1, 2, 5]
        assert set(failures.message) == {"unstable: LinAlgError('singular')"}


def test_each_mean_shows_the_count_that_it_uses(tables):
    table = pd.read_csv(tables / "drift_mise.csv")
    assert table[["even_count", "variance_count"]].values.tolist() == [[4, 8], [3, 5]]
    for name in ("drift_mise.md", "drift_mise.tex", "drift_mise.html", "compare.md"):
        assert all(f"({count} of 8)" in (tables / name).read_text() for count in (3, 4, 5))


def test_ratios_pair_the_replications_in_which_both_methods_succeed(tables):
    rows = pd.read_csv(tables / "drift_replications.csv")
    losses = rows.pivot(index="replication", columns="method", values="loss").dropna()
    assert losses.index.tolist() == [3, 4, 6, 7, 8]
    ratio = losses["unstable"].mean() / losses["nw-loocv"].mean()
    error = (losses["unstable"] - ratio * losses["nw-loocv"]).sem() / losses["nw-loocv"].mean()
    row = pd.read_csv(tables / "drift_mise.csv").iloc[1]
    assert (row.ratio, row.ratio_mcse, row.ratio_count) == pytest.approx((ratio, error, 5))
    np.testing.assert_allclose(
        pd.read_csv(tables / "drift_ratios.csv").ratio, [1 / ratio, ratio], 1e-6
    )


def test_the_tables_do_not_depend_on_the_batch_size(tables, tmp_path):
    run_unstable_study(tmp_path, batch_size=2)
    for name in ("drift_mise.csv", "drift_replications.csv"):
        assert (tmp_path / name).read_text() == (tables / name).read_text()


def test_a_stored_failure_stops_a_study_that_no_longer_records_them(tables):
    with pytest.raises(ReplicationError, match=r"Replication 1 .* unstable: LinAlgError"):
        run_unstable_study(tables, on_error="stop")


def test_a_memory_error_is_not_recorded(tmp_path):
    with pytest.raises(ReplicationError, match="MemoryError"):
        run_unstable_study(tmp_path, PLUGIN.replace("np.linalg.LinAlgError", "MemoryError"))
