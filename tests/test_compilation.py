"""The cache of compiled kernels, through new processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from samples import assert_close

from driftvol.numerics.compilation import compile_kernel

KERNEL = """
import ast, os, sys, tempfile
from numba.core import event
from callee import shift_value
from constants import FACTOR
from driftvol.numerics.compilation import compile_kernel

@compile_kernel
def transform_value(x):
    return shift_value(FACTOR * x)

exec(sys.argv[2])
with event.install_recorder("numba:compile") as recorder:
    value = transform_value(ast.literal_eval(sys.argv[1]))
print(value, "compiled" if recorder.buffer else "loaded")
"""
CALLEE = """
from driftvol.numerics.compilation import compile_kernel

@compile_kernel
def shift_value(x):
    return x + 1
"""
FITS = """
import json
from samples import simulate_paths, simulate_returns
from driftvol import fit_drift, fit_volatility

drift = fit_drift(simulate_paths(count=10, steps=30), 0.1)
volatility = fit_volatility(simulate_returns("sharp-regimes", 50)[:, 0], 0.01)
bands = drift.band([-0.5, 0, 0.5]), volatility.band([0.5, 1, 2])
print(json.dumps([[list(limit) for limit in band] for band in bands]))
"""


@pytest.fixture
def directory(tmp_path):
    for name, text in {"kernel": KERNEL, "callee": CALLEE, "constants": "FACTOR = 2"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    return tmp_path


def run_jobs(directory, *arguments, setup="", **variables):
    """Start a job for each argument at once, with the environment `variables`. Return the outputs.

    Each job executes `setup` before it calls the kernel.
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")} | variables
    command = [sys.executable, "-B", directory / "kernel.py"]
    jobs = [
        subprocess.Popen(
            [*command, argument, setup], env=environment, stdout=subprocess.PIPE, text=True
        )
        for argument in arguments
    ]
    return [job.communicate()[0].strip() for job in jobs]


def test_simultaneous_jobs_share_the_cache_until_a_dependency_changes(directory):
    outputs = run_jobs(directory, "3", "3.0", "3")
    assert [output.split()[0] for output in outputs] == ["7", "7.0", "7"]
    assert run_jobs(directory, "3", "3.0") == ["7 loaded", "7.0 loaded"]
    (directory / "constants.py").write_text("FACTOR = 5")
    assert run_jobs(directory, "3") == ["16 compiled"]
    (directory / "callee.py").write_text(CALLEE.replace("x + 1", "x + 2"))
    assert run_jobs(directory, "3") == ["17 compiled"]


def test_different_processors_keep_their_own_code_in_one_cache(directory):
    generic = "import llvmlite.binding; llvmlite.binding.get_host_cpu_name = lambda: 'generic'"
    outputs = [run_jobs(directory, "3", setup=setup)[0] for setup in ("", generic, "", generic)]
    assert outputs == ["7 compiled", "7 compiled", "7 loaded", "7 loaded"]


def test_code_is_not_shared_between_compiler_settings(directory):
    assert run_jobs(directory, "3", NUMBA_OPT="0") == ["7 compiled"]
    assert run_jobs(directory, "3", NUMBA_LOOP_VECTORIZE="0") == ["7 compiled"]
    assert run_jobs(directory, "3", setup="os.environ['NUMBA_BOUNDSCHECK'] = '1'") == ["7 compiled"]
    assert run_jobs(directory, "3") == ["7 compiled"]
    assert run_jobs(directory, "3", NUMBA_NUM_THREADS="1") == ["7 loaded"]


def test_a_corrupt_cache_file_is_replaced(directory):
    run_jobs(directory, "3")
    (path,) = (directory / "cache").iterdir()
    content = path.read_bytes()
    flipped = bytearray(content)
    flipped[content.index(b"transform_value", len(content) // 4)] ^= 1
    for corrupt in (content[: len(content) // 2], flipped):
        path.write_bytes(corrupt)
        assert run_jobs(directory, "3") == ["7 compiled"]
    assert run_jobs(directory, "3") == ["7 loaded"]


@pytest.mark.parametrize("setup", ["", "tempfile.tempdir = os.environ['NUMBA_CACHE_DIR']"])
def test_kernels_run_without_a_writable_directory(directory, setup):
    (directory / "cache").touch()  # unlike a permission, this stops root too
    before = sorted(directory.rglob("*"))
    assert run_jobs(directory, "3", setup=setup, TMPDIR=str(directory)) == ["7 compiled"]
    assert sorted(directory.rglob("*")) == before


def sum_values(values):
    return values.sum()


def test_kernels_accept_any_array_layout_and_leave_numba_unchanged(tmp_path, monkeypatch):
    def get_state():
        user_function = numba.njit(cache=True)(sum_values)
        return dict(os.environ), dict(vars(numba.config)), user_function.stats.cache_path

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    before, kernel, values = get_state(), compile_kernel(sum_values), np.arange(6)
    assert [kernel(values), kernel(values[::2]), kernel(values / 2)] == [15, 6, 7.5]
    assert len(list(tmp_path.glob("*.zip"))) == 3
    assert get_state() == before


def test_fits_are_the_same_without_compilation():
    def compute_bands(disable_jit):
        environment = os.environ | {"NUMBA_DISABLE_JIT": disable_jit}
        command = [sys.executable, "-W", "error::RuntimeWarning", "-c", FITS]
        output = subprocess.check_output(command, env=environment, cwd=Path(__file__).parent)
        return map(np.array, json.loads(output))

    (drift, volatility), expected = compute_bands("1"), compute_bands("0")
    assert_close(drift, next(expected), 1e-9)
    assert_close(volatility, next(expected), 1e-5)  # its derivatives are differences
