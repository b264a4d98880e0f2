"""What users wrote for version 0.1.0 keeps working. tests/released/ holds those files unchanged.

The API examples, released/api.md, run as doctests.
released/losses.csv omits `gp`, which has changed.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

RELEASED = Path(__file__).with_name("released")
KEYS = ["model", "size", "method", "replication"]


def test_the_released_config_and_plugin_give_the_released_losses(tmp_path):
    overrides = {"plugins": [str(RELEASED / "plugin.py")]}
    overrides |= {kind: {"replications": 2} for kind in ("drift", "volatility")}
    (tmp_path / "overrides.yaml").write_text(yaml.safe_dump(overrides))
    tables = [f"results/tables/{kind}_replications.csv" for kind in ("drift", "volatility")]
    command = [Path(sys.executable).with_name("driftvol"), "reproduce", *tables, "--out", tmp_path]
    command += ["--configfile", RELEASED / "config.yaml"]
    command += ["--configfile", tmp_path / "overrides.yaml"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    actual = pd.concat(pd.read_csv(tmp_path / table) for table in tables).set_index(KEYS).loss
    expected = pd.read_csv(RELEASED / "losses.csv", index_col=KEYS).loss
    np.testing.assert_allclose(actual[expected.index], expected, rtol=1e-4)
