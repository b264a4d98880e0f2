"""First-order linear recursions, without the import cost of scipy.signal."""

import numpy as np
from scipy.linalg.blas import dtbsv

from driftvol.numerics.arrays import Array


def solve_linear_recursion(factor: float | Array, inputs: Array) -> Array:
    """Solve y[j] = factor[j] * y[j - 1] + inputs[j] from y[0] = inputs[0]."""
    band = np.zeros((2, len(inputs)), order="F")
    band[1, :-1] = -np.broadcast_to(factor, inputs.shape)[1:]
    return dtbsv(1, band, inputs, lower=1, diag=1)
