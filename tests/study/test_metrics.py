import numpy as np
import pandas as pd
import pytest
from scipy import stats
from workflows import build_plan, run_study

from driftvol.study.execution.replication import ReplicationRunner
from driftvol.study.metrics.kernel_risks import compute_occupation_density
from driftvol.study.metrics.monte_carlo import decompose_errors, estimate_mean
from driftvol.study.report.tables import write_study_tables
from driftvol.study.report.tidy import TidyTables

PLUGIN = """
import numpy as np
from driftvol import DriftMethod, DriftModel, Metric, NoiseLaw, VolatilityMethod, fit_volatility

def shift_drift(sample, size=0.0):
    return lambda x: size - x

def wrap_mellin(sample, c=1.0):
    fit = fit_volatility(sample.increments, sample.dt, method="mellin", correlation=0.0, c=c)
    return lambda u: fit.pdf(np.exp(u)) * np.exp(u.sum(axis=1))

MODELS = [DriftModel("heston", lambda x, rate=1.0: -rate * x, lambda x: 0.1)]
METHODS = [DriftMethod("shifted", shift_drift), VolatilityMethod("wrapped", wrap_mellin)]
METRICS = [Metric("at-zero", lambda fit, truth: fit(np.zeros(1))[0])]
NOISE_LAWS = [
    NoiseLaw("power", lambda s, a=1: a / (a + s - 1), lambda rng, size, a=1: rng.power(a, size))
]
"""


@pytest.fixture
def plugins(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    return [tmp_path / "mine.py"]


def build_table(summary):
    return pd.DataFrame(map(TidyTables(summary).build_cell_row, summary.cells))


def test_metrics_of_a_known_error(tmp_path, plugins):
    summary = run_study(
        tmp_path,
        "drift",
        plugins,
        models=[{"name": "heston", "rate": [1, 2], "start": 1}],
        methods=[{"name": "shifted", "size": 0.5}],
        metrics=["sup-norm", "squared-bias", "variance", "at-zero"],
        loss_interval=[0, 3],
    )[0]
    table = build_table(summary)
    assert table[["size", "method_size", "rate"]].values.tolist() == [[40, 0.5, 1], [40, 0.5, 2]]
    expected = [[0.75, 0.75, 0, 0.5, 0.5], [14.25, 14.25, 0, 3.5, 0.5]]
    columns = ["mise", "squared_bias", "variance", "sup_norm", "at_zero"]
    np.testing.assert_allclose(table[columns], expected, rtol=1e-4, atol=1e-9)


def test_plugins_can_be_excluded(plugins):
    study = build_plan("drift", plugins, exclude=["heston", "shifted"]).study
    assert [variant.name for variant in study.models + study.methods] == ["model3", "nw-loocv"]


@pytest.mark.parametrize(("c", "interval"), [(1, None), (1.1, [-3, 3])])
def test_a_wrapped_method_has_the_loss_of_the_built_in_one(tmp_path, plugins, c, interval):
    methods = [{"name": name, "c": c} for name in ("mellin", "wrapped")]
    overrides = {"methods": methods, "replications": 2, "loss_interval": interval}
    built_in, wrapped = run_study(tmp_path, "volatility", plugins, **overrides)[0].cells
    np.testing.assert_allclose(wrapped.loss, built_in.loss, rtol=0.005)


def test_bias_and_variance_add_up_to_the_mise(tmp_path):
    metrics = ["squared-bias", "variance"]
    row = build_table(run_study(tmp_path, "volatility", metrics=metrics)[0]).iloc[0]
    assert row.squared_bias + row.variance == pytest.approx(row.mise, rel=0.01)


def test_bias_and_variance_are_unbiased_with_the_stated_errors():
    samples = 0.5 + np.random.default_rng(0).normal(size=(2000, 50, 4))
    terms = [
        [*map(estimate_mean, decompose_errors(sample, sample.mean(axis=0), 50))]
        for sample in samples
    ]
    means, errors = np.moveaxis(terms, 2, 0)
    np.testing.assert_allclose(means.mean(axis=0), [1, 4], rtol=0.02)
    np.testing.assert_allclose(errors.mean(axis=0), means.std(axis=0), rtol=0.1)


def test_chi_affects_every_rule(tmp_path):
    methods = ["mellin", "mellin-literal", "mellin-general", "mellin-general-literal"]
    common = {"sizes": [13_000], "replications": 2, "substeps": 1, "sweep": {"chi": [1e-4, 100]}}
    table = build_table(run_study(tmp_path, "volatility", methods=methods, **common)[0])
    assert (table.groupby("method").mise.nunique() == 2).all()


@pytest.mark.parametrize("dimension", [1, 2])
def test_a_study_accepts_built_in_and_plugin_noise_laws(tmp_path, plugins, dimension):
    laws = [None, "uniform", {"name": "power", "a": 5}]
    overrides = {
        "sweep": {"noise": laws},
        "dimension": dimension,
        "exclude": ["wrapped"],
        "dt": 0.2,
    }
    overrides["models"] = ["cir"]
    mise = build_table(run_study(tmp_path, "volatility", plugins, **overrides)[0]).mise
    assert mise[0] > mise[1] > mise[2]  # the narrower the noise, the smaller the error


def test_rounds_stop_at_the_precision_whatever_the_batch_size(tmp_path):
    overrides = {"relative_mcse": 0.1, "replications": 2, "models": ["model1"], "sizes": [10]}
    overrides["methods"] = [{"name": "nw-loocv", "bandwidth": 0.05}]
    first, second = (
        run_study(tmp_path / str(size), batch_size=size, **overrides)[0].cells[0].loss
        for size in (7, 500)
    )
    np.testing.assert_array_equal(first, second)
    (mise, error), (half_mise, half_error) = map(estimate_mean, (first, first[: len(first) // 2]))
    assert error / mise <= 0.1 < half_error / half_mise


def test_boundary_share_counts_the_extreme_candidates(tmp_path):
    summary = run_study(tmp_path, replications=8, sizes=[100], methods=["nw-loocv", "nw-oracle"])[0]
    expected = [
        np.isin(cell.arrays["parameter/bandwidth"], [0.01, 0.1]).mean() for cell in summary.cells
    ]
    assert build_table(summary).boundary_share.tolist() == expected
    assert max(expected) > 0


@pytest.mark.parametrize(
    ("overrides", "count"),
    [
        ({}, 1),
        ({"bandwidth_count": 5}, 0),
        ({"bandwidth_step": {"model3": 0.02}}, 0),
        ({"loss_interval": [0, 1]}, 0),
        ({"models": [{"name": "model3", "start": 1}]}, 0),
        ({"sweep": {"noise": [0, 0.1]}}, 1),
    ],
)
def test_verdicts_need_the_assumed_settings(tmp_path, overrides, count):
    write_study_tables(run_study(tmp_path, replications=2, **overrides)[0], tmp_path)
    assert len(pd.read_csv(tmp_path / "published.csv")) == count


def test_occupation_density_equals_the_gaussian_mixture():
    plan = build_plan(models=["model1"])
    problem = ReplicationRunner(plan.build_job(next(iter(plan.experiments)), [])).problem
    law, decay = compute_occupation_density(problem), 0.9 ** np.arange(10, 50)
    components = stats.norm(2 * decay, np.sqrt(0.001 * (1 - decay**2) / 0.19)).pdf(law.x[:, None])
    np.testing.assert_allclose(law.density, components.mean(axis=1), atol=1e-6)
