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
    """Find the indices (m, 2) of the successive `returns` that surround each bad price.

    The sum of the two must be below the geometric mean of the first and the local deviation. The
    decision uses no later return.

    Parameters
    ----------
    returns : ndarray, shape (n,)
        Standardised, so that the deviation is about one. NaN where missing.
    factors : ndarray, shape (n,)
        What each return was divided by, up to a common factor.
    """
    found, rows = [np.empty((0, 2), int)], np.empty(0, int)
    magnitudes = np.full(WINDOW_LENGTH, NORMAL_MEDIAN_MAGNITUDE)
    for chunk in iter_chunks(len(returns), CHUNK_SIZE):
        # The last return of the previous chunk is judged in this one.
        rows = np.append(rows[-1:], chunk.start + np.flatnonzero(~np.isnan(returns[chunk])))
        first, second = rows[:-1], rows[1:]
        sizes = np.abs(returns[first])
        squared_sums = (returns[first] + returns[second] * factors[second] / factors[first]) ** 2
        magnitudes = np.append(magnitudes[-WINDOW_LENGTH:], sizes)
        indices = np.flatnonzero(MIN_BAD_RETURN * squared_sums < sizes**2)  # implied by the rest
        windows, sizes = sliding_window_view(magnitudes, WINDOW_LENGTH)[indices], sizes[indices]
        deviations = np.median(windows, axis=1) / NORMAL_MEDIAN_MAGNITUDE
        deviations = np.maximum(deviations, windows[:, -1] / MAX_PREVIOUS_RETURN)
        is_bad = (sizes > MIN_BAD_RETURN * deviations) & (
            squared_sums[indices] < sizes * deviations
        )
        found.append(rows[np.add.outer(indices[is_bad], np.arange(2))])
    return np.concatenate(found)
