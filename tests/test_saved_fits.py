"""Fits that version 0.2.0 saved give the values that they gave then. See released/fits/."""

import json
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from released.fits.documented_values import evaluate_fit

import driftvol
from driftvol import load_fit
from driftvol.storage.tags import CLASSES

FILES = sorted((Path(__file__).parent / "released/fits").glob("*.npz"))
# The filter of the volatility works in float32, whose rounding depends on the processor.
RELATIVE_TOLERANCE = 1e-5
ZERO_TOLERANCE = 1e-7  # for a number near zero, relative to the largest in its list
REWORDED = re.compile(r"/summary$")
# The only constants of drift/ and volatility/ that the values of a saved fit may depend on:
# documented levels; the resolution of numerical methods, and of simulations; and overflow guards.
EVALUATION_CONSTANTS = """
    DEFAULT_LEVEL BAND_LEVEL LEVEL SIGNIFICANCE_LEVEL

    GRID_SIZE EXTENSION_SIZE RING_CELL_COUNT SMOOTH_MAXIMUM_EXPONENT WINDOW_RADIUS OVERLAP
    CHUNK_SIZE COVARIANCE_BLOCK_SIZE DIFFERENCE_STEP MIN_SEPARATION MAX_NEWTON_STEP NEWTON_TOLERANCE

    DRAW_COUNT PATH_COUNT SIMULATION_SEED SUBSTEP_REFINEMENT MAX_RATE_PER_SUBSTEP
    MIN_SUBSTEPS_PER_STEP TABLE_NODES_PER_KNOT EXTRAPOLATION_MARGIN

    EDGE_MARGIN MIN_RELATIVE_DISTANCE MIN_EIGENVALUE MIN_RELATIVE_MASS MIN_TAIL_MASS MIN_PROBABILITY
    MAX_LOG_VARIANCE_RADIUS MAX_LOG_DIFFUSION_RATIO MAX_LOG_DIFFUSION_ERROR MAX_EXPONENT
""".split()  # noqa: SIM905


def flatten_values(value, path="", scale=0.0):
    """Yield the path and value of each leaf of nested JSON, and the largest magnitude beside it."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flatten_values(item, f"{path}/{key}")
    elif isinstance(value, list) and value:
        scale = np.nanmax([abs(item) for item in [0.0, *value] if isinstance(item, float)])
        for index, item in enumerate(value):
            yield from flatten_values(item, f"{path}/{index}", scale)
    else:
        yield path, value, scale


def assert_released_values(fit, file):
    expected = {
        path: pytest.approx(value, RELATIVE_TOLERANCE, 1e-12 + ZERO_TOLERANCE * scale, nan_ok=True)
        if isinstance(value, float)
        else value
        for path, value, scale in flatten_values(json.loads(file.with_suffix(".json").read_text()))
    }
    # Later versions may add keys and columns, and word the summary of a drift differently.
    if file.stem.startswith(("drift", "field")):
        expected = {path: value for path, value in expected.items() if not REWORDED.search(path)}
    actual = {path: value for path, value, _ in flatten_values(evaluate_fit(fit))}
    assert {path: actual.get(path, "missing") for path in expected} == expected


def list_constants():
    """List the module and the name of each numeric constant in drift/ and volatility/."""
    modules = pkgutil.walk_packages(driftvol.__path__, "driftvol.")
    names = [name for _, name, _ in modules if name.split(".")[1] in ("drift", "volatility")]
    return [
        (module, name)
        for module in map(import_module, names)
        for name, value in vars(module).items()
        if name.isupper() and type(value) in (int, float)
    ]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_released_fit_gives_its_released_values(file, tmp_path, monkeypatch):
    fit = load_fit(file)
    assert_released_values(fit, file)  # also compiles the kernels, which freezes their constants

    fit.save(tmp_path / "fit.npz")
    for module, name in list_constants():
        if name not in EVALUATION_CONSTANTS:
            monkeypatch.setattr(module, name, 2 * getattr(module, name) + 1)
    assert_released_values(load_fit(file), file)
    assert_released_values(load_fit(tmp_path / "fit.npz"), file)


def test_the_released_fits_cover_every_tag_and_name_no_module(tmp_path):
    manifests = ""
    for file in FILES:
        load_fit(file).save(tmp_path / "fit.npz")
        with np.load(tmp_path / "fit.npz") as archive:
            manifests += archive["driftvol"].tobytes().decode()
    assert "driftvol" not in manifests
    # Format 1 had no dynamics of a plugin, and no model of factors.
    later_tags = (
        "recorded-dynamics factor-dynamics observations model factors link jump-law breaks "
    )
    later_tags += "regimes measurement source seen-rows calendar"
    # Nor had it the drift's components.
    drift_tags = (
        "reading model units noise exposure rounding boundary velocity inertia outliers offset "
    )
    drift_tags += (
        "mobility forcing jumps fitted-effects effects numeric-covariate label-covariate season"
    )
    expected = [f"volatility/{tag}" for tag in later_tags.split()] + [
        f"drift/{tag}" for tag in drift_tags.split()
    ]
    assert sorted(tag for tag in CLASSES if f'"{tag}"' not in manifests) == sorted(expected)


def test_a_saved_fit_needs_no_solver():
    program = f"""
import sys, driftvol
for file in {list(map(str, FILES))}:
    driftvol.load_fit(file).summary()
print(*sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    modules = {name.removeprefix("driftvol.") for name in output.split() if "driftvol" in name}
    solvers = {"drift.fitting.scoring", "drift.likelihoods.filter", "volatility.state_space.model"}
    solvers |= {"drift.estimator", "volatility.likelihood.basis", "volatility.state_space.marginal"}
    assert all(map(find_spec, (f"driftvol.{name}" for name in solvers)))
    assert "storage.migration.format1" in modules
    assert not modules & solvers
