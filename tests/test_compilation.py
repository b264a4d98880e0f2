"""The cache of compiled kernels, through new processes."""

import os
import subprocess
import sys

import pytest

KERNEL = """
import ast, sys
from callee import shift_value
from constants import FACTOR
from driftvol.numerics.compilation import compile_kernel

@compile_kernel
def transform_value(x):
    return shift_value(FACTOR * x)

print(transform_value(ast.literal_eval(sys.argv[1])), transform_value.stats.cache_hits.total())
"""
CALLEE = """
from driftvol.numerics.compilation import compile_kernel

@compile_kernel
def shift_value(x):
    return x + 1
"""


@pytest.fixture
def directory(tmp_path):
    for name, text in {"kernel": KERNEL, "callee": CALLEE, "constants": "FACTOR = 2"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    return tmp_path


def run_jobs(directory, *arguments):
    """Start a job for each argument at once. Return each one's result and count of cache hits."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-B", directory / "kernel.py"]
    jobs = [
        subprocess.Popen([*command, each], env=environment, stdout=subprocess.PIPE, text=True)
        for each in arguments
    ]
    return [job.communicate()[0].strip() for job in jobs]


def test_simultaneous_jobs_share_the_cache_until_a_dependency_changes(directory):
    assert [each.split()[0] for each in run_jobs(directory, "3", "3.0")] == ["7", "7.0"]
    assert run_jobs(directory, "3", "3.0") == ["7 1", "7.0 1"]
    (directory / "constants.py").write_text("FACTOR = 5")
    assert run_jobs(directory, "3") == ["16 0"]
    (directory / "callee.py").write_text(CALLEE.replace("x + 1", "x + 2"))
    assert run_jobs(directory, "3") == ["17 0"]
    for path in (directory / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert run_jobs(directory, "3") == ["17 0"]


def test_kernels_run_if_nothing_is_writable(directory):
    (directory / "cache").touch()  # unlike a permission, this stops root too
    before = sorted(directory.rglob("*"))
    assert run_jobs(directory, "3") == ["7 0"]
    assert sorted(directory.rglob("*")) == before
