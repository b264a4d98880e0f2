"""Compiled loops that build the Markov chain of log V and compute its stationary and joint laws."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel

# All chosen during development.
SCALING_TOLERANCE, MAX_SCALING_COUNT = 1e-7, 2000  # on the total error of the column sums
MIN_TRANSITION_WEIGHT = 1e-12  # smaller weights would make float32 products subnormal, and slow


@compile_kernel
def build_transition(tilts: Array, precision: float, weights: Array, half_width: int) -> Array:
    """Build P(source + d), proportional to exp(tilt d - precision d^2) weights[source + d].

    `tilts` has shape (levels, nodes). The result has a further axis for |d| <= half_width.
    """
    level_count, node_count = tilts.shape
    width = 2 * half_width + 1
    kernel, padded = np.empty(width), np.zeros(node_count + width)
    for tap in range(width):
        kernel[tap] = np.exp(-precision * (tap - half_width) ** 2)
    for node in range(node_count):
        padded[half_width + node] = weights[node]
    transition = np.empty((level_count, node_count, width), np.float32)
    row = np.empty(width)
    for level in range(level_count):
        for source in range(node_count):
            ratio, power, total = np.exp(tilts[level, source]), 1.0, 0.0
            for tap in range(width):
                row[tap] = power * kernel[tap] * padded[source + tap]
                total += row[tap]
                power *= ratio
            for tap in range(width):
                probability = row[tap] * (1 / total)
                transition[level, source, tap] = probability * (probability > MIN_TRANSITION_WEIGHT)
    return transition


@compile_kernel
def reverse_transition(transition: Array) -> Array:
    """Index a banded transition by level, target and source - target + radius."""
    level_count, node_count, width = transition.shape
    radius = width // 2
    incoming = np.zeros(transition.shape, np.float32)
    for level in range(level_count):
        for target in range(node_count):
            for source in range(max(target - radius, 0), min(target + radius + 1, node_count)):
                probability = transition[level, source, target - source + radius]
                incoming[level, target, source - target + radius] = probability
    return incoming


@compile_kernel
def average_transition(transition: Array, level_weights: Array) -> Array:
    """Average a banded `transition` with `level_weights`, giving a dense matrix (nodes, nodes)."""
    level_count, node_count, width = transition.shape
    radius = width // 2
    matrix = np.zeros((node_count, node_count))
    for level in range(level_count):
        for source in range(node_count):
            for target in range(max(source - radius, 0), min(source + radius + 1, node_count)):
                matrix[source, target] += (
                    level_weights[level] * transition[level, source, target - source + radius]
                )
    return matrix


@compile_kernel
def solve_stationary_law(matrix: Array) -> Array:
    """Solve mass @ `matrix` = mass, for a stochastic `matrix` (nodes, nodes).

    The elimination of Grassmann, Taksar and Heyman keeps small masses accurate.
    """
    reduced, node_count = matrix.copy(), len(matrix)
    for last in range(node_count - 1, 0, -1):
        outflow = 0.0
        for target in range(last):
            outflow += reduced[last, target]
        for source in range(last):
            factor = reduced[source, last] / outflow
            reduced[source, last] = factor
            for target in range(last):
                reduced[source, target] += factor * reduced[last, target]
    mass = np.zeros(node_count)
    mass[0] = total = 1.0
    for target in range(1, node_count):
        for source in range(target):
            mass[target] += mass[source] * reduced[source, target]
        total += mass[target]
    for node in range(node_count):
        mass[node] /= total
    return mass


@compile_kernel
def scale_to_marginals(kernel: Array, row_mass: Array, column_mass: Array) -> Array:
    """Scale the rows and columns of a positive matrix to the given sums (Sinkhorn)."""
    row_count, column_count = kernel.shape
    rows, columns = np.ones(row_count), np.ones(column_count)
    for _ in range(MAX_SCALING_COUNT):
        sums = np.zeros(column_count)
        for row in range(row_count):
            total = 0.0
            for column in range(column_count):
                total += kernel[row, column] * columns[column]
            rows[row] = row_mass[row] / total
            for column in range(column_count):
                sums[column] += kernel[row, column] * rows[row]
        error = 0.0
        for column in range(column_count):
            error += abs(sums[column] * columns[column] - column_mass[column])
            columns[column] = column_mass[column] / sums[column]
        if error < SCALING_TOLERANCE:
            break
    scaled = np.empty_like(kernel)
    for row in range(row_count):
        for column in range(column_count):
            scaled[row, column] = rows[row] * kernel[row, column] * columns[column]
    return scaled
