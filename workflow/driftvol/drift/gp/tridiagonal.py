"""Compiled solves with I / a + T, for a symmetric tridiagonal T (k, k) and m amplitudes a.

Each matrix is factorised as U diag(1 / `variances`) U', where U is upper bidiagonal with a unit
diagonal, and minus its superdiagonal is in `multipliers[1:]`. Both arrays have shape (k, m).
"""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_log


@compile_kernel
def factorise_matrices(
    diagonal: Array, couplings: Array, amplitudes: Array
) -> tuple[Array, Array, Array]:
    """Return `variances`, `multipliers` and log det(I + a T), of shape (m,).

    `couplings[1:]` is the superdiagonal of T, and `multipliers[0]` is scaled like the other rows.
    """
    shape = len(diagonal), len(amplitudes)
    variances, multipliers = np.empty(shape), np.empty(shape)
    reductions, log_determinants = np.zeros(len(amplitudes)), np.zeros(len(amplitudes))
    for row in range(len(diagonal) - 1, -1, -1):
        entry, coupling = diagonal[row], couplings[row]
        for index in range(len(amplitudes)):
            pivot = 1 + amplitudes[index] * max(entry - reductions[index], 0.0)
            variance = amplitudes[index] / pivot
            variances[row, index], multipliers[row, index] = variance, -coupling * variance
            reductions[index] = coupling * variance * coupling
            log_determinants[index] += compute_log(pivot)
    return variances, multipliers, log_determinants


@compile_kernel
def average_inverses(variances: Array, multipliers: Array, weights: Array) -> Array:
    """Sum the inverses (k, k) times their `weights` (m,)."""
    size = len(variances)
    total, entries = np.zeros((size, size)), np.empty(size)
    for index in range(len(weights)):
        if weights[index] > 0:
            entry = 0.0
            for row in range(size):
                multiplier = multipliers[row, index]
                for column in range(row):
                    entries[column] *= multiplier
                    total[row, column] += entries[column]
                entry = weights[index] * variances[row, index] + multiplier * (multiplier * entry)
                entries[row] = entry
                total[row, row] += entry
    for row in range(size):
        for column in range(row):
            total[column, row] = total[row, column]
    return total


@compile_kernel
def evaluate_forms(
    variances: Array, multipliers: Array, vectors: Array, count: int
) -> tuple[Array, Array]:
    """Compute v' inverse s and v' inverse v, each (`count`, f), for the first `count` amplitudes.

    v is a column of `vectors` (k, f), and s is `couplings[0]` times the first unit vector.
    """
    shape = count, vectors.shape[1]
    linear, quadratic = np.zeros(shape), np.zeros(shape)
    for index in range(count):
        solved, total = linear[index], quadratic[index]
        # Two rows in each pass halve the memory traffic. An odd row is paired with zeros.
        for row in range(len(vectors) - 1, -1, -2):
            above = max(row - 1, 0)
            variance, multiplier = variances[row, index], multipliers[row, index]
            has_pair = 1.0 if row else 0.0
            next_variance = variances[above, index] * has_pair
            next_multiplier = multipliers[above, index] if row else 1.0
            for column in range(len(solved)):
                value = vectors[row, column] + solved[column]
                next_value = vectors[above, column] * has_pair + multiplier * value
                total[column] += variance * value * value + next_variance * next_value * next_value
                solved[column] = next_multiplier * next_value
        for column in range(len(solved)):
            solved[column] = -solved[column]
    return linear, quadratic
