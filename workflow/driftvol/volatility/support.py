"""The range of log V on which to tabulate a density that has no grid of its own."""

import numpy as np

from driftvol.numerics.arrays import Array

# Both chosen during development.
NOISY_LOWER_LEVEL = 0.02  # below this quantile, log Y is small because of the chi-squared noise
MARGIN = 0.5  # in units of log V


def compute_support(logs: Array, noisy: bool = True) -> Array:
    """Compute the limits of log V that the observations support.

    Parameters
    ----------
    logs : ndarray, shape (d, n)
        log Y.
    noisy : bool
        Whether Y is V times chi-squared noise, as opposed to V itself.

    Returns
    -------
    ndarray, shape (d, 2)
    """
    rank, fraction = divmod((logs.shape[1] - 1) * NOISY_LOWER_LEVEL * noisy, 1)
    # Equal to np.quantile, which is several times slower as it partitions at several ranks.
    smallest = np.partition(logs, int(rank) + 1, axis=1)[:, : int(rank) + 2]
    lower = (1 - fraction) * smallest[:, :-1].max(axis=1) + fraction * smallest[:, -1]
    return np.column_stack([lower - MARGIN, logs.max(axis=1) + MARGIN])
