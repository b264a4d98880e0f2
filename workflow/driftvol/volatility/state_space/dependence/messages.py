"""What the earlier and the later returns of one series say of its state, as discrete statistics."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.volatility.state_space.dynamics import CHUNK_SIZE
from driftvol.volatility.state_space.inference.filter_kernel import FILTERED, PREDICTED
from driftvol.volatility.state_space.inference.filtering import Filter
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.series_result import SeriesResult

NODE_COUNT, RADIUS = 40, 4.2  # the latter in standard deviations, beyond the outer regimes
MAX_LAW_COUNT = 1 << 12  # laws that are tabulated; more would not change the kernels
KERNEL_FLOOR = 1e-9  # keeps every probability positive


@dataclass(frozen=True, eq=False)
class Messages:
    """Quantised forward and backward messages of the slow part: the sum u without the fast factor.

    Side 0 is p(state_t | returns before t), and side 1 is p(state_t | returns from t on).

    Attributes
    ----------
    cells : ndarray of int8, shape (2, rows)
        For each side, the index of the cell of the posterior mean; -1 where the series is absent.
    kernels : tuple of two ndarrays, shape (cells, nodes)
        The probability of each cell given each node.
    nodes, mass, standardised : ndarray, shape (nodes,)
        Values of the slow part, their stationary law, and their standardised values.
    effective_size : float
        The number of effectively independent values of V.
    """

    cells: Array
    kernels: tuple[Array, ...]
    nodes: Array
    mass: Array
    standardised: Array
    effective_size: float

    @classmethod
    def from_result(cls, result: SeriesResult) -> Self:
        """Filter the returns forwards, and backwards without leverage, which is then reversible."""
        model, data = result.dynamics.model, result.dynamics.observations
        stationary = build_stationary_mixture(result)
        means, radius = stationary.means, RADIUS * stationary.deviations.max()
        nodes = np.linspace(means.min() - radius, means.max() + radius, NODE_COUNT)
        mass = stationary.tabulate(nodes)[0]
        reversible = replace(
            model, factors=replace(model.factors, leverages=0 * model.factors.leverages)
        )
        sides = [
            _quantise_messages(Filter(side_model), data.select(), order, stage, nodes)
            for side_model, order, stage in ((model, 1, PREDICTED), (reversible, -1, FILTERED))
        ]
        cells = np.array([cells for cells, _ in sides])
        if (steps := data.row_steps) is not None:
            cells = np.where(steps < 0, np.int8(-1), cells[:, steps])
        kernels = [totals + KERNEL_FLOOR * mass for _, totals in sides]
        centred = nodes - mass @ nodes
        return cls(
            cells=cells,
            kernels=tuple(kernel / kernel.sum(axis=0) for kernel in kernels),
            nodes=nodes,
            mass=mass,
            standardised=centred / np.sqrt(mass @ centred**2),
            effective_size=result.marginal.errors.degrees_of_freedom,
        )


def build_stationary_mixture(result: SeriesResult) -> Mixtures:
    """Build the stationary law of the slow part."""
    return Mixtures.from_laws(result.dynamics.filter.stationary_state[None, ..., 0], 1)


def _quantise_messages(
    model_filter: Filter, data: tuple[Array, Array | None], order: int, stage: int, nodes: Array
) -> tuple[Array, Array]:
    """Filter `data` in the direction `order`. Return the steps' cells and the cells' total laws."""
    state, count = model_filter.stationary_state, len(data[0])
    cells, totals = np.empty(count, np.int8), np.zeros((len(nodes), len(nodes)))
    for chunk in iter_chunks(count, CHUNK_SIZE):
        measurements = None if data[1] is None else data[1][::order][chunk]
        _, state, history = model_filter.run(data[0][::order][chunk], measurements, state, True)
        mixtures = Mixtures.from_laws(history[:, :, stage], 1)
        positions = np.interp(np.vecdot(mixtures.weights, mixtures.means), nodes, range(len(nodes)))
        cells[chunk] = own = np.rint(positions).astype(np.int8)
        # Each cell's mean law comes from at most an equal share of MAX_LAW_COUNT of its steps.
        ranked, counts = np.argsort(own, kind="stable"), np.bincount(own, minlength=len(nodes))
        used = np.flatnonzero(counts)
        size = max(MAX_LAW_COUNT * len(own) // (count * len(used)), 1)
        offsets = (np.outer(counts[used], np.arange(size) + 0.5) / size).astype(int)
        selected = ranked[(np.cumsum(counts) - counts)[used, None] + offsets].ravel()
        laws = Mixtures.from_laws(history[selected, :, stage], 1).tabulate(nodes)
        totals[used] += counts[used, None] * laws.reshape(len(used), size, -1).mean(axis=1)
    is_used = totals.any(axis=1)
    return (is_used.cumsum() - 1).astype(np.int8)[cells][::order], totals[is_used]
