"""Standard errors of the mean of a dependent sequence, from its low-frequency cosine transform."""

import numpy as np
from scipy.special import stdtrit

from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value

# All chosen during development.
MAX_BATCH_COUNT = 128
MIN_COMPONENT_COUNT, MAX_COMPONENT_COUNT = 4, 48


def compute_batch_bounds(size: int) -> Array:
    """Compute the indices, from 0 to `size`, that delimit consecutive batches of equal length."""
    return np.linspace(0, size, min(MAX_BATCH_COUNT, size // 2) + 1).astype(int)


def compute_error_components(batch_means: Array, effective_size: float) -> Array:
    """Compute rows whose sum of squares estimates the variance of the overall mean.

    Parameters
    ----------
    batch_means : ndarray, shape (batches, p)
    effective_size : float
        The effective number of independent observations. Each cosine component well below this
        frequency has the variance of the mean.

    Returns
    -------
    ndarray, shape (k, p)
        k is the number of degrees of freedom.
    """
    batch_count = len(batch_means)
    max_count = min(MAX_COMPONENT_COUNT, batch_count // 2)
    count = int(np.clip(effective_size / 2, MIN_COMPONENT_COUNT, max_count))
    phases = np.pi * np.outer(np.arange(1, count + 1), np.arange(batch_count) + 0.5) / batch_count
    return np.cos(phases) @ batch_means * np.sqrt(2 / count) / batch_count


def compute_student_critical_value(level: float, degrees_of_freedom: int) -> float:
    """Compute the two-sided Student-t critical value at confidence `level`."""
    compute_pointwise_critical_value(level)  # validates the level
    return float(stdtrit(degrees_of_freedom, (1 + level) / 2))
