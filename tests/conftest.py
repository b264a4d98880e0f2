from pathlib import Path

import matplotlib
import pytest
from workflows import run_workflow

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def real_data():
    """Licensed files that are not part of the project."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data are not beside this checkout")
    return directory


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """A completed run of the quick preset, in a directory whose name a shell would split."""
    directory = tmp_path_factory.mktemp("quick") / "it's a $run"
    run_workflow(directory, "--cores", "2")
    return directory
