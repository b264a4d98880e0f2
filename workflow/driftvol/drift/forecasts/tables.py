"""Joining what the filters of several chunks give into one table, with paths and times."""

from collections.abc import Callable, Iterable

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.forecasts.filtering import PathFilter
from driftvol.numerics.arrays import Array

type Table = dict[str, Array]


def tabulate_paths(
    filters: Iterable[PathFilter],
    function: Callable[[PathFilter], tuple[Array, Table]],
    dataset: Trajectories,
) -> Table:
    """Apply `function`, which gives rows of `dataset` and columns, to each of `filters`.

    A column of shape (j, k) becomes k columns, numbered from 1 unless k is 1.
    """
    all_rows, tables = zip(*map(function, filters), strict=True)
    rows = np.concatenate(all_rows)
    paths = dataset.path[rows]
    labels = np.array(dataset.path_labels, str)[paths] if len(dataset.path_labels) else paths
    table = {"path": labels, "time": dataset.compute_times()[rows]}
    for name in tables[0]:
        columns = np.atleast_2d(np.concatenate([part[name] for part in tables]).T)
        table |= {
            f"{name}{index}" if len(columns) > 1 else name: x for index, x in enumerate(columns, 1)
        }
    return table
