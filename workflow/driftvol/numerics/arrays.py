"""Array types, and the checks that every estimator makes on its input."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftvol.errors import InputError

type Array = NDArray[Any]

MAX_OBSERVATIONS = 50_000_000  # the documented limit: about 10 GB at 200 bytes an observation
CHUNK_SIZE = 1 << 15  # 256 KiB of float64, so that temporaries stay in the L2 cache


def iter_chunks(length: int, size: int = CHUNK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` items that cover range(length)."""
    return (slice(first, min(first + size, length)) for first in range(0, length, size))


def as_numbers(values: ArrayLike, name: str) -> Array:
    """Convert the parameter `name` to a float array, with NaN where masked and no infinities."""
    if isinstance(values, np.ndarray) and np.iscomplexobj(values):
        raise InputError(f"{name} must be real numbers, not complex")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if isinstance(values, np.ndarray):
        require_within_limit(len(values) if values.shape[1:] == (2,) else values.size)
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers ({error})") from None
    infinite = np.count_nonzero(np.isinf(numbers))
    if infinite:
        raise InputError(f"{name} contain {infinite} infinite value(s); use NaN for missing ones")
    return numbers


def find_missing_rows(table: Array) -> Array:
    """Mark the rows of an (n, d) array that contain NaN. Faster than any(axis=1) for small d."""
    return reduce(np.logical_or, np.isnan(table.T))


def find_runs(mask: Array) -> tuple[Array, Array]:
    """Return the start index and the length of each run of True in `mask` (n,)."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - edges[::2]


def as_positive(values: ArrayLike, name: str) -> Array:
    """Convert the parameter `name` to a non-empty vector of positive, finite floats."""
    try:
        numbers = np.asarray(values, dtype=float).ravel()
    except TypeError, ValueError:
        numbers = np.empty(0)
    if not (numbers.size and np.all(np.isfinite(numbers) & (numbers > 0))):
        raise InputError(f"{name} must be positive and finite, not {values!r}")
    return numbers


def as_positive_number(value: ArrayLike, name: str) -> float:
    """Convert the parameter `name` to one positive, finite float."""
    numbers = as_positive(value, name)
    if numbers.size != 1:
        raise InputError(f"{name} must be one number, not {value!r}")
    return float(numbers[0])


def require_within_limit(observations: int) -> None:
    """Raise InputError if `observations` exceeds MAX_OBSERVATIONS."""
    if observations > MAX_OBSERVATIONS:
        raise InputError(
            f"{observations:,} observations are more than the limit of {MAX_OBSERVATIONS:,}"
        )
