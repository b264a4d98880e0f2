"""One registry serves the functions, the command line, the study and plugins."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import FrozenInstanceError, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import simulate_paths, simulate_returns

import driftvol
from driftvol import InputError, fit_drift, fit_volatility, load_fit
from driftvol.api.methods import create_estimator, list_methods
from driftvol.cli.main import main

ROOT = Path(__file__).parents[1]
PLUGIN = ROOT / "tests/released/plugin.py"
NEW_MODULE = """
from dataclasses import dataclass

import numpy as np

from driftvol.drift.result import DriftResult
from driftvol.estimator import Estimator
from driftvol.options import define_option


@dataclass(frozen=True)
class PolynomialResult(DriftResult):
    coefficients: np.ndarray

    def __call__(self, x):
        return np.polyval(self.coefficients, x)


@dataclass(frozen=True)
class PolynomialEstimator(Estimator):
    kind = "drift"
    degree: int = define_option(1, "of the polynomial", type=int)

    def fit(self, dataset):
        steps = dataset.increments
        return PolynomialResult(np.polyfit(steps.start, steps.change / steps.dt, self.degree))
"""
PATHS = simulate_paths("double-well", 200, substeps=1)
X = np.linspace(-1.2, 1.2, 9)


def fit_cubic(x):
    return np.polyval(np.polyfit(PATHS[:, :-1].ravel(), np.diff(PATHS).ravel() / 0.1, 3), x)


def test_a_new_estimator_is_one_module_and_one_registry_line(tmp_path):
    package = shutil.copytree(Path(driftvol.__file__).parent, tmp_path / "source/driftvol")
    (package / "drift/polynomial.py").write_text(NEW_MODULE)
    line = '"poly": Entry("drift.polynomial:PolynomialEstimator"),\n'
    registry = package / "registry.py"
    registry.write_text(registry.read_text().replace('"nw-pco":', f'{line}"nw-pco":'))
    # Without a tag, its result would be tabulated as a plugin's is.
    line, tags = '"drift/poly": "drift.polynomial:PolynomialResult",', package / "storage/tags.py"
    tags.write_text(tags.read_text().replace('"log":', f'{line}"log":'))

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(package.parent)}
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        return process.stdout

    np.savetxt(tmp_path / "paths.csv", PATHS, delimiter=",")
    program = f"""
import numpy as np, driftvol
from driftvol.cli.main import main
assert main("drift paths.csv --paths-in rows --dt 0.1 --method poly --degree 3 --out out".split()) == 0
fit = driftvol.fit_drift(np.loadtxt("paths.csv", delimiter=","), 0.1, method="poly", degree=3)
print([curve({X.tolist()}).tolist() for curve in (fit, driftvol.load_fit("out/fit.npz"))])
"""  # noqa: E501
    values = json.loads(run_python("-c", program).splitlines()[-1])
    np.testing.assert_allclose(values, [fit_cubic(X)] * 2)

    drift = {"models": ["model1"], "sizes": [50], "methods": ["poly"], "replications": 2}
    (tmp_path / "study.yaml").write_text(json.dumps({"drift": drift}))
    table = "results/tables/drift_mise.csv"
    options = "--snakefile", ROOT / "Snakefile", "--cores", 1, "--configfile", "study.yaml"
    run_python("-m", "snakemake", table, *options)
    (row,) = pd.read_csv(tmp_path / table).itertuples()
    assert row.method == "poly"
    assert 0 < row.mise < 0.01


def test_a_plugin_function_is_available_to_fit_drift_and_loads_without_the_plugin(tmp_path):
    plugin = shutil.copy(PLUGIN, tmp_path / "mine.py")
    fit = fit_drift(PATHS, 0.1, method="polynomial", plugins=plugin)
    np.testing.assert_allclose(fit(X), fit_cubic(X), atol=1e-3)
    fit.save(tmp_path / "fit.npz")
    plugin.unlink()
    assert load_fit(tmp_path / "fit.npz").summary() == fit.summary()


def test_a_plugin_function_is_available_to_fit_volatility():
    increments = simulate_returns()
    fit = fit_volatility(increments, 0.01, method="moments", plugins=[PLUGIN])
    mean_logs = np.log(increments**2 / 0.01).mean(axis=0) + np.euler_gamma + np.log(2)
    np.testing.assert_allclose(fit.quantile(0.5), np.exp(mean_logs), rtol=0.01)
    assert "(moments)" in fit.summary()


def test_the_fields_of_a_plugin_class_are_command_line_options(tmp_path):
    methods = 'import driftvol\nMETHODS = [driftvol.DriftMethod("poly", PolynomialEstimator)]'
    (tmp_path / "mine.py").write_text(f"{NEW_MODULE}\n{methods}")
    np.savetxt(tmp_path / "paths.csv", PATHS, delimiter=",")
    files = [tmp_path / "paths.csv", "--plugin", tmp_path / "mine.py", "--out", tmp_path]
    options = ["--paths-in", "rows", "--dt", "0.1", "--method", "poly", "--degree", "3"]
    assert main(["drift", *map(str, files), *options]) == 0
    np.testing.assert_allclose(load_fit(tmp_path / "fit.npz")(X), fit_cubic(X), atol=1e-3)


@pytest.mark.parametrize("kind", ["drift", "volatility"])
def test_estimators_are_frozen_dataclasses_with_defaults(kind):
    for entry in list_methods(kind).values():
        estimator = entry.load()()
        assert estimator.kind == kind
        with pytest.raises(FrozenInstanceError):
            setattr(estimator, fields(estimator)[0].name, None)


def test_options_choose_the_method_and_an_instance_is_accepted():
    name, estimator = create_estimator("drift", None, (), {"bandwidth": 0.2, "noise": None})
    assert name == "nw-loocv"
    assert fit_drift(PATHS, 0.1, method=estimator).bandwidth == 0.2
    with pytest.raises(InputError, match="must estimate volatility"):
        fit_volatility(simulate_returns(), 0.01, method=estimator)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gp", "bandwidth": 0.1}, "only with the method nw-loocv or nw-pco, not gp"),
        ({"bandwith": 0.1}, "no option 'bandwith'"),
        ({"method": "nw-oracle"}, "must be one of"),
        ({"method": "polynomial", "plugins": "absent.py"}, "absent.py"),
    ],
)
def test_unusable_methods_and_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fit_drift(PATHS, 0.1, **options)
