"""Fails on any warning of `snakemake --lint` that is not in IGNORED_WARNINGS."""

import re
import subprocess
import sys

IGNORED_WARNINGS = (
    # Every job runs in the environment that runs Snakemake.
    "Specify a conda environment or container",
    # As parameters, these would recompute everything after a move or a new plot setting.
    "Shell command directly uses variable PYTHON ",
    "Shell command directly uses variable CONFIG_JSON ",
)

lint = subprocess.run(["snakemake", "--lint"], capture_output=True, text=True)
warnings = re.findall(r"^    \* (.*)", lint.stderr, re.MULTILINE)
if (lint.returncode and not warnings) or not all(
    warning.startswith(IGNORED_WARNINGS) for warning in warnings
):
    sys.exit(lint.stderr)
