import shutil

import pytest
from workflows import build_plan

from driftvol.study.execution import cache_key

WRAPPER = """
from driftvol import DriftMethod, fit_drift
METHODS = [DriftMethod("wrapper", lambda sample: fit_drift(sample.paths, dt=sample.dt))]
"""
STANDALONE = """
from driftvol import VolatilityMethod
METHODS = [VolatilityMethod("standalone", lambda sample: lambda points: points[:, 0])]
"""
DRIFT, VOLATILITY = {"gp", "nw-loocv", "wrapper"}, {"mellin", "likelihood", "standalone"}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the package, whose files the cache key hashes."""
    copy = shutil.copytree(cache_key.PACKAGE_DIRECTORY, tmp_path / "driftvol")
    monkeypatch.setattr(cache_key, "PACKAGE_DIRECTORY", copy)
    (tmp_path / "wrapper.py").write_text(WRAPPER)
    (tmp_path / "standalone.py").write_text(STANDALONE)
    yield copy
    cache_key.hash_code.cache_clear()


def compute_keys(package):
    cache_key.hash_code.cache_clear()
    plugins = [package.with_name(name) for name in ("wrapper.py", "standalone.py")]
    plans = [
        build_plan("drift", plugins, methods=["gp", "nw-loocv"]),
        build_plan("volatility", plugins, methods=["mellin", "likelihood"]),
    ]
    return {
        method.name: (*plan.experiments, key)
        for plan in plans
        for key, method in plan.methods.items()
    }


def list_invalidated(package, keys, file, text="# edited"):
    """Append `text` to `file`, update `keys`, and return the methods whose keys changed."""
    before = dict(keys)
    with (package / file).open("a") as stream:
        stream.write(f"\n{text}\n")
    keys |= compute_keys(package)
    return {name for name, key in keys.items() if key != before[name]}


def test_an_edit_invalidates_only_the_methods_that_import_the_file(package):
    expected = {
        "drift/estimator.py": DRIFT,
        "drift/kernel/loocv.py": {"nw-loocv", "wrapper"},  # the wrapper's through the registry
        "models/diffusion.py": DRIFT,
        "volatility/mellin/estimator.py": {"mellin"},
        "volatility/likelihood/estimator.py": {"likelihood", "mellin"},  # the pilot of its band
        "study/problems/seeds.py": DRIFT | VOLATILITY,
        "study/design/parameters.py": DRIFT | VOLATILITY,
        "study/problems/volatility.py": VOLATILITY,
        "study/design/config.py": set(),
        "study/execution/plan.py": set(),
        "study/metrics/kernel_risks.py": set(),
        "study/report/tables.py": set(),
        "../standalone.py": {"standalone"},
    }
    keys = compute_keys(package)
    assert {file: list_invalidated(package, keys, file) for file in expected} == expected


def test_lazy_imports_are_followed_into_subpackages(package):
    (package / "drift/nested").mkdir()
    (package / "drift/nested/constants.py").touch()
    keys = compute_keys(package)
    assert list_invalidated(package, keys, "drift/nested/constants.py") == set()
    statement = "lazy from driftvol.drift.nested import constants"
    list_invalidated(package, keys, "drift/kernel/loocv.py", statement)
    assert list_invalidated(package, keys, "drift/nested/constants.py") == {"nw-loocv", "wrapper"}


@pytest.mark.parametrize(
    ("library", "expected"), [("finufft", VOLATILITY), ("numpy", DRIFT | VOLATILITY)]
)
def test_a_library_version_invalidates_its_importers(package, monkeypatch, library, expected):
    before, find_versions = compute_keys(package), cache_key.find_versions
    monkeypatch.setattr(
        cache_key, "find_versions", lambda name: {} if name == library else find_versions(name)
    )
    changed = {name for name, key in compute_keys(package).items() if key != before[name]}
    assert changed - {"wrapper"} == expected - {"wrapper"}
