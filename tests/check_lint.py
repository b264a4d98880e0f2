"""Fails on any advice of `snakemake --lint` but that which does not apply here."""

import re
import subprocess
import sys

WAIVED = (
    # Every job runs in the environment that runs Snakemake.
    "Specify a conda environment or container",
    # As parameters, these would compute everything again after a move or a new plot setting.
    "Shell command directly uses variable PYTHON ",
    "Shell command directly uses variable CONFIG_JSON ",
)

lint = subprocess.run(["snakemake", "--lint"], capture_output=True, text=True)
advice = re.findall(r"^    \* (.*)", lint.stderr, re.MULTILINE)
if (lint.returncode and not advice) or not all(each.startswith(WAIVED) for each in advice):
    sys.exit(lint.stderr)
