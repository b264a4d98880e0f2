"""Compiled searches in short tables. They have no branches, so unsorted states cost no more."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel


@compile_kernel
def find_intervals(x: Array, nodes: Array) -> Array:
    """Find for each of `x` (n,) the last of the sorted `nodes` that is at most it, or 0."""
    indices, count = np.zeros(len(x), np.uint32), len(nodes)
    # One level of every bisection at a time: a loop over one bisection is compiled to branches.
    while count > 1:
        half = np.uint32(count >> 1)
        for index in range(len(x)):
            indices[index] += half * (nodes[indices[index] + half] <= x[index])
        count -= count >> 1
    return indices


@compile_kernel
def interpolate_linearly(x: Array, nodes: Array, values: Array) -> Array:
    """Compute np.interp(`x`, `nodes`, `values`), for two or more strictly increasing `nodes`."""
    results, intervals = np.empty(len(x)), find_intervals(x, nodes[:-1])
    for index in range(len(x)):
        lower, upper = intervals[index], intervals[index] + np.uint32(1)
        fraction = min(max((x[index] - nodes[lower]) / (nodes[upper] - nodes[lower]), 0.0), 1.0)
        results[index] = values[lower] + fraction * (values[upper] - values[lower])
    return results
