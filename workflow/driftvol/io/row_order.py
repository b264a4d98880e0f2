"""Reporting rows that were out of time order, and checking that sorting them was right."""

from typing import Any

import numpy as np

from driftvol.errors import InputError, format_option
from driftvol.numerics.arrays import Array

# Sorting by the right times makes the steps of a continuous path smaller. This allows for chance.
MAX_GROWTH = 1.2


def check_sorted_rows(
    name: str, rows: Array, is_step: Array, values: Array | None, path: Any = 0
) -> list[str]:
    """Return a note on the rows that were in neither rising nor falling time order, if any were.

    Parameters
    ----------
    name : str
    rows : ndarray of int, shape (n,)
        The index in the table of each observation, in order of `path` and time.
    is_step : ndarray of bool, shape (n - 1,)
        Whether the next observation is a later one of the same path.
    values : ndarray, shape (n,) or (n, d), or None if they are not continuous in time
    path : ndarray of int, shape (n,), optional

    Raises
    ------
    InputError
        If the steps of `values` were smaller in the order of the table.
    """
    is_falling = rows[1:] < rows[:-1]
    breaks = min(rows[1:][is_step & is_falling], rows[1:][is_step & ~is_falling], key=len)
    if not len(breaks):
        return []
    summary = f"Rows of {name} out of time order: {len(breaks):,}, such as data row {breaks[0] + 1}"
    if values is not None:
        is_present = ~np.isnan(values.reshape(len(rows), -1)[:, 0])
        path, values = np.broadcast_to(path, len(rows))[is_present], values[is_present]
        orders = values, values[np.lexsort((rows[is_present], path))]
        after, before = (np.diff(order, axis=0)[np.diff(path) == 0].ravel() for order in orders)
        if any(np.linalg.norm(after, p) > MAX_GROWTH * np.linalg.norm(before, p) for p in (1, 2)):
            raise InputError(
                f"{summary}. Sorting makes the steps much larger: correct the times (are day and "
                "month swapped?), separate several series with --ticker or --path, or keep the "
                f"order with '' as {format_option('time')}"
            )
    return [f"{summary}. They were sorted."]
