"""The columns of a table of tracks that hold covariates."""

from collections.abc import Sequence

import numpy as np

from driftvol.datasets.trajectories import TIME
from driftvol.errors import InputError
from driftvol.io.table import Table
from driftvol.numerics.arrays import Array


def find_covariate_columns(table: Table, names: Sequence[str]) -> dict[str, int]:
    """Find the column of each of `names`. TIME needs none."""
    return {name: table.find_column(name) for name in names if name != TIME}


def read_covariates(
    table: Table, columns: dict[str, int], time_columns: list[int]
) -> dict[str, Array]:
    """Read each of `columns` as floats with NaN where missing, or else as labels with ""."""
    values = {}
    for name, index in columns.items():
        if index in time_columns:
            raise InputError(f"column {name!r} holds the times: call that covariate {TIME!r}")
        if table.get_type(index) == "number":
            values[name] = table.read_numbers(index)
        else:
            codes, labels = table.read_labels(index, [])
            values[name] = np.array([*labels, ""])[codes]
    return values
