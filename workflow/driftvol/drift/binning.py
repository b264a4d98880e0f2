"""The compiled loop that sums steps by the bin of their start."""

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.intervals import find_intervals


@compile_kernel
def add_binned_steps(edges: Array, starts: Array, changes: Array, dt: Array, sums: Array) -> None:
    """Add 1, the start, the change, its square and dt to `sums` (5, k), by the k + 1 `edges`."""
    intervals = find_intervals(starts, edges)
    for index in range(len(starts)):
        if edges[0] <= starts[index] < edges[-1]:
            interval = intervals[index]
            sums[0, interval] += 1
            sums[1, interval] += starts[index]
            sums[2, interval] += changes[index]
            sums[3, interval] += changes[index] * changes[index]
            sums[4, interval] += dt[index]
