"""Finding single bad prices, each of which makes a large return that the next one undoes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from driftvol.numerics.arrays import Array, iter_chunks

NORMAL_MEDIAN_MAGNITUDE = 0.6745  # the median of |N(0, 1)|
WINDOW_LENGTH = 30  # of the earlier returns whose median size gives the local deviation
# In local deviations. Student-t shocks with 4 degrees of freedom give such a move and its reversal
# about once in a million returns.
MIN_BAD_RETURN = 7.0
MAX_PREVIOUS_RETURN = 3.0  # a larger one raises the local deviation, as at the start of a crash
CHUNK_SIZE = 1 << 16  # bounds the memory of the windows


def find_bad_prices(returns: Array, factors: Array) -> Array:
    """Find the indices i at which `returns` i and i + 1 surround a bad price.

    The sum of the two must be below the geometric mean of the first and the local deviation. The
    decision uses no later return.

    Parameters
    ----------
    returns : ndarray, shape (n,)
        Standardised, so that the deviation is about one. None is missing.
    factors : ndarray, shape (n,)
        What each return was divided by, up to a common factor.
    """
    padded = np.append(np.full(WINDOW_LENGTH, NORMAL_MEDIAN_MAGNITUDE), np.abs(returns))
    windows, found = sliding_window_view(padded, WINDOW_LENGTH), [np.empty(0, int)]
    for chunk in iter_chunks(len(returns) - 1, CHUNK_SIZE):
        following = slice(chunk.start + 1, chunk.stop + 1)
        sums = returns[chunk] + returns[following] * factors[following] / factors[chunk]
        indices = np.flatnonzero(MIN_BAD_RETURN * sums**2 < returns[chunk] ** 2)
        sizes = np.abs(returns[chunk][indices])
        deviations = np.median(windows[chunk][indices], axis=1) / NORMAL_MEDIAN_MAGNITUDE
        deviations = np.maximum(deviations, windows[chunk][indices, -1] / MAX_PREVIOUS_RETURN)
        is_bad = (sizes > MIN_BAD_RETURN * deviations) & (sums[indices] ** 2 < sizes * deviations)
        found.append(chunk.start + indices[is_bad])
    return np.concatenate(found)
