"""The command line, beside starting Python with the libraries that any such tool needs."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow
import pyarrow.csv
from samples import simulate_paths, simulate_returns

from measure import Command, Rows, compare_tasks

DRIFTVOL = Path(sys.executable).with_name("driftvol")
IMPORTS = "import pandas, matplotlib.pyplot"
ALL_CORES = ["env", "-u", "OMP_NUM_THREADS"]  # as users run it; Arrow obeys this variable too


def benchmark_command_line() -> Rows:
    """Time --help, and both commands on small and large files."""
    imports = Command([sys.executable, "-c", IMPORTS])
    yield from compare_tasks("--help", Command([DRIFTVOL, "--help"]), {"imports": imports})
    with TemporaryDirectory() as directory:
        file = Path(directory, "data.csv")
        for row_count in (5000, 500_000, 10**7):
            for name, table, options in _generate_tables(row_count):
                pyarrow.csv.write_csv(pyarrow.table(table), file)
                command = Command(
                    [*ALL_CORES, DRIFTVOL, name, file, *options.split(), "--out", directory]
                )
                script = f"{IMPORTS}; pandas.read_csv('{file}')"
                reading = Command([*ALL_CORES, sys.executable, "-c", script])
                baseline = (
                    {"imports": imports} if row_count == 5000 else {"imports, read_csv": reading}
                )
                yield from compare_tasks(f"{name}, {row_count:,} rows", command, baseline)


def _generate_tables(row_count: int) -> Iterator[tuple[str, dict[str, np.ndarray], str]]:
    path, step = np.divmod(np.arange(row_count), 50)
    x = simulate_paths("bump", row_count // 50, 49, substeps=1).ravel().round(6)
    yield "drift", {"id": path, "t": step / 10, "x": x}, "--path id --time t --value x"
    changes = np.vstack(
        [simulate_returns("skewed", 5000, 0.5, seed) for seed in range(row_count // 5000)]
    )
    first, second = (100 * np.exp(changes.cumsum(axis=0) / 300)).round(6).T
    time = np.datetime64("2000-01-01T00:00:00") + np.arange(row_count) * (
        86_400 if row_count == 5000 else 60
    )
    yield "volatility", {"time": time, "A": first, "B": second}, "--columns A B"
