"""Choosing the grid of the exact likelihood, and counting transitions on it."""

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.drift.likelihoods.chain import StateGrid
from driftvol.drift.likelihoods.transitions import TransitionCounts
from driftvol.drift.terms.splines import SplineBasis
from driftvol.numerics.arrays import CHUNK_SIZE, Array
from driftvol.numerics.threads import map_chunks
lazy from driftvol.drift.likelihoods import counting

# The chain's error is proportional to the squared cell width and the sampling error to n^(-1/2),
# so the cell count is CELL_COUNT_FACTOR * n^(1/4). The other values were chosen during development.
CELL_COUNT_FACTOR, MIN_CELL_COUNT, MAX_CELL_COUNT = 7.5, 40, 160
CELLS_PER_DEVIATION, MIN_CELLS_PER_DEVIATION = 3.0, 1.5  # in the standard deviation of a step
MAX_PECLET_NUMBER = 0.6  # |b| * cell width / s^2; beyond 1 the chain's variance exceeds s^2
START_MARGIN, EXIT_MARGIN = 1.0, 2.5  # beyond the data, in standard deviations of a step
START_EXCESS_RATIO = 2  # of starts to ends near an edge, above which paths began there
DURATION_CLASS_RATIO, MAX_DURATION_CLASS_COUNT = 1.4, 12
LATTICE_TOLERANCE = 1e-3  # in lattice spacings: allows for rounding in text files


def build_grid(
    data: Increments, basis: SplineBasis, exits: Array, deviation: Array, peclet_density: Array
) -> tuple[StateGrid, bool] | None:
    """Build a grid whose cells resolve a step, and tell whether it is the lattice of the states.

    Parameters
    ----------
    data : Increments
    basis : SplineBasis
    exits : ndarray, shape (2,)
    deviation, peclet_density : ndarray, shape (size,)
        The standard deviation of a step, and |b| / s^2, at the nodes of the basis.

    Returns
    -------
    (StateGrid, bool), or None if MAX_CELL_COUNT cells are too few.
    """
    lattice = None if basis.period else detect_lattice(data, MAX_CELL_COUNT)
    if lattice is not None and len(lattice) > 2 and np.isinf(exits).all():
        return StateGrid(lattice), True

    states = basis.nodes[1:-1]
    deviation, peclet_density = deviation[1:-1], peclet_density[1:-1]
    cell_count = np.clip(CELL_COUNT_FACTOR * len(data) ** 0.25, MIN_CELL_COUNT, MAX_CELL_COUNT)
    densities = np.array(
        [
            cell_count / (len(states) - 1) / np.gradient(states),
            CELLS_PER_DEVIATION / deviation,
            peclet_density / MAX_PECLET_NUMBER,
        ]
    )
    below, above = (
        _compute_margin(data, basis, side, exits[side], deviation[-side]) for side in (0, 1)
    )
    states = np.concatenate([[states[0] - below], states, [states[-1] + above]])
    densities = np.pad(densities, ((0, 0), (1, 1)), mode="edge")
    resolving_count = np.trapezoid(densities[1], states) / CELLS_PER_DEVIATION
    if resolving_count * MIN_CELLS_PER_DEVIATION > MAX_CELL_COUNT:
        return None
    required, preferred = densities[:2].max(axis=0), densities.max(axis=0)
    required_count, preferred_count = np.trapezoid([required, preferred], states)
    fraction = np.clip(
        (MAX_CELL_COUNT - required_count) / max(preferred_count - required_count, 1), 0, 1
    )
    density = required + fraction * (preferred - required)
    cumulative = np.append(0, np.cumsum(np.diff(states) * (density[1:] + density[:-1]) / 2))
    count = min(int(cumulative[-1] + 0.25), MAX_CELL_COUNT)
    levels = np.linspace(0, cumulative[-1], count, endpoint=not basis.period)
    return StateGrid(np.interp(levels, cumulative, states), basis.period), False


def detect_lattice(data: Increments, max_count: int) -> Array | None:
    """Return the equally spaced values that the states take, if there are at most `max_count`."""
    starts = data.sorted_starts
    is_new = np.append(True, starts[1:] != starts[:-1])
    if np.count_nonzero(is_new) > min(max_count, len(data) / 2):
        return None
    values = np.union1d(starts[is_new], data.end)
    positions = (values - values[0]) / np.diff(values).min()
    count = round(positions[-1]) + 1
    if count > max_count:
        return None
    positions *= (count - 1) / positions[-1]
    is_lattice = np.abs(positions - np.rint(positions)).max() < LATTICE_TOLERANCE * count
    return np.linspace(values[0], values[-1], count) if is_lattice else None


def _compute_margin(
    data: Increments, basis: SplineBasis, side: int, limit: float, deviation: float
) -> float:
    """Compute how far the grid extends beyond the lower (0) or upper (1) edge of the data.

    A reflecting end at the extreme state affects few steps, and is right if there is a wall. It
    is wrong where paths begin at the edge, or leave through it.
    """
    if np.isfinite(limit):
        return EXIT_MARGIN * deviation
    edge = basis.high if side else basis.low
    start_count, end_count = (
        np.count_nonzero((states > edge - deviation / 2) & (states < edge + deviation / 2))
        for states in (data.start, data.end)
    )
    is_open = start_count > START_EXCESS_RATIO * (end_count + 1) and not basis.period
    if basis.is_logarithmic:
        deviation = min(deviation, abs(edge - basis.centre) / 2)
    return START_MARGIN * deviation * is_open


def classify_durations(dt: Array) -> tuple[Array, Array]:
    """Group the n steps by duration. Return each class's mean, and each step's class (n,)."""
    logs = np.log(dt)
    width = max(np.log(DURATION_CLASS_RATIO), np.ptp(logs) / (MAX_DURATION_CLASS_COUNT - 1))
    labels = np.rint(logs / width).astype(np.intp)
    labels -= labels.min()
    classes = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    return np.bincount(classes, dt) / np.bincount(classes), classes.astype(np.uint8)


def count_transitions(
    data: Increments, exits: Array, grid: StateGrid, durations: Array, classes: Array
) -> TransitionCounts:
    """Count the steps by class and cell, sharing each state between its two nearest cells."""
    size = len(grid)

    def count_chunk(rows: slice) -> tuple[Array, Array]:
        start, end = grid.locate(data.start[rows]), grid.locate(data.end[rows])
        counts = counting.count_steps(start, end, classes[rows], len(durations), size)
        return counts, counting.sum_offsets(start, size)

    counts, offset_sums = np.zeros((len(durations), size, size)), np.zeros((2, 2, size))
    for parts in map_chunks(count_chunk, len(data), CHUNK_SIZE, "Counting transitions"):
        counts += parts[0]
        offset_sums += parts[1]
    offset_means = offset_sums / np.maximum(counts.sum(axis=(0, 2)), np.finfo(float).tiny)
    start_laws = grid.build_local_laws(offset_means)
    # The part of each cell's triangular weight that lies between the exits.
    offsets = np.clip((exits[:, None] - grid.centres) / grid.widths, -1, 1)
    visible = np.diff(offsets * (1 - np.abs(offsets) / 2), axis=0)[0]
    return TransitionCounts(grid, durations, counts, visible, start_laws)
