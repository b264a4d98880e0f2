"""Checks that the input of both fits shares. They do not import pandas."""

import os
from typing import Any

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

# Within this range, fourth powers neither overflow nor underflow in float64.
MIN_SCALE, MAX_SCALE = 1e-60, 1e60


def is_table(data: Any) -> bool:
    """Tell whether `data` is a file path, a pandas object, an Arrow stream or an open Table."""
    attributes = ("iloc", "__arrow_c_stream__", "load_columns")
    return isinstance(data, str | os.PathLike) or any(hasattr(data, name) for name in attributes)


def require_moderate_scale(values: Array, name: str) -> tuple[float, float]:
    """Return the minimum and maximum of `values`. Raise InputError if they are of extreme size."""
    low, high = (float(ufunc.reduce(values, initial=np.nan)) for ufunc in (np.fmin, np.fmax))
    if (scale := max(-low, high)) > MAX_SCALE or 0 < scale < MIN_SCALE:
        raise InputError(
            f"{name} reach {scale:g}, outside {MIN_SCALE:g} to {MAX_SCALE:g}: change their unit"
        )
    return low, high
