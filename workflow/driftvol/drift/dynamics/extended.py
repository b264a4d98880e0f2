"""The derived quantities of a scalar state that also has jumps or a hidden force.

No integral gives them. They come from a Markov chain on cells of the state, times levels of the
force.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigs, spsolve
from scipy.special import ndtr
from scipy.stats import binom

from driftvol.drift.components.forcing import Forcing
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.dynamics.tabulated import TabulatedDynamics
from driftvol.drift.likelihoods.chain import StateGrid
from driftvol.numerics.arrays import Array

# The errors of a linear model's variance and time scales are then about 2%.
CELL_COUNT, FORCE_LEVEL_COUNT = 100, 11
SHIFT = 1e-9  # of the fastest rate: makes a generator invertible


@dataclass(frozen=True)
class ExtendedDynamics(TabulatedDynamics):
    """Each row of the curves has its own `jumps` and `forcings`. `sign` is -1 if x is mirrored."""

    jumps: tuple[Jumps, ...] = ()
    forcings: tuple[Forcing, ...] = ()
    sign: int = 1

    def compute_log_stationary_density(self) -> Array:
        grid, densities = self._build_grid(self.periodic), []
        for generator in self._iter_generators(grid):
            masses = spsolve(_shift_generator(generator).T, -np.ones(generator.shape[0]))
            density = masses.reshape(len(grid), -1).sum(axis=1) / grid.widths
            density = np.interp(self.x, grid.centres, density, period=grid.period)
            densities.append(density / np.trapezoid(density, self.x))
        return np.log(np.clip(densities, np.finfo(float).tiny, None))

    def compute_passage_time_to_end(self) -> Array:
        """A jump over the last state counts as reaching it, and a force starts as stationary."""
        grid, times = self._build_grid(False), np.zeros((len(self.drift), CELL_COUNT))
        level_count = len(self._level_probabilities)
        inner = slice(level_count * self.periodic, -level_count)
        for row, generator in zip(times, self._iter_generators(grid), strict=True):
            matrix = generator[inner, inner]
            solution = spsolve(matrix, -np.ones(matrix.shape[0])).reshape(-1, level_count)
            row[int(self.periodic) : -1] = np.abs(solution @ self._level_probabilities)
        return np.array([np.interp(self.x, grid.centres, row) for row in times])

    def compute_relaxation_time(self) -> Array:
        gaps = []
        for generator in self._iter_generators(self._build_grid(self.periodic)):
            start = np.linspace(0, 1, generator.shape[0])
            values = eigs(_shift_generator(generator), 2, sigma=0, v0=start, ncv=8, tol=1e-3)[0]
            gaps.append(-values.real.min())
        return 1 / np.array(gaps)

    @cached_property
    def _level_probabilities(self) -> Array:
        count = FORCE_LEVEL_COUNT - 1 if self.forcings else 0
        return binom.pmf(np.arange(count + 1), count, 0.5)

    def _build_grid(self, is_ring: bool) -> StateGrid:
        """Space the cells as `x` is, and more evenly where that is uneven."""
        fractions = (np.linspace(0, 1, len(self.x)) + (self.x - self.x[0]) / np.ptp(self.x)) / 2
        centres = np.interp(np.linspace(0, 1, CELL_COUNT, endpoint=not is_ring), fractions, self.x)
        return StateGrid(centres, float(np.ptp(self.x)) if is_ring else None)

    def _iter_generators(self, grid: StateGrid) -> Iterator[sparse.csc_array]:
        """Yield each row's generator. The level of the force varies fastest among its states."""
        count = len(self._level_probabilities)
        levels = (2 * np.arange(count) - count + 1) / np.sqrt(max(count - 1, 1))
        # Ehrenfest's chain, whose law is binomial and whose memory decays as the force's does.
        ehrenfest = np.diag(np.arange(count - 1.0, 0, -1), 1) + np.diag(np.arange(1.0, count), -1)
        ehrenfest = sparse.kron(
            sparse.eye_array(len(grid)), (ehrenfest - np.diag(ehrenfest.sum(axis=1))) / 2
        )
        for index, curves in enumerate(zip(self.drift, self.variance, strict=True)):
            drift, variance = (np.interp(grid.centres, self.x, curve) for curve in curves)
            force, rate = (
                (self.forcings[index].deviations, self.forcings[index].rate)
                if self.forcings
                else (0, 0)
            )
            blocks = np.array(
                [grid.build_generator(drift + x, variance)[0] for x in force * levels]
            )
            if self.jumps:
                blocks += self._build_jump_generator(grid, variance, self.jumps[index])
            level, first, second = np.nonzero(blocks)
            entries = blocks[level, first, second], (first * count + level, second * count + level)
            yield sparse.csc_array(sparse.coo_array(entries, ehrenfest.shape) + rate * ehrenfest)

    def _build_jump_generator(self, grid: StateGrid, variance: Array, jumps: Jumps) -> Array:
        """Build the rates between cells. A jump beyond the grid ends in its last cell."""
        means, deviations = jumps.compute_sizes(variance[:, None])
        distances = grid.displacements - self.sign * means
        if grid.period:
            distances -= grid.period * np.rint(distances / grid.period)
        below, above = (ndtr((distances + gap / 2) / deviations) for gap in grid.gaps * [[-1], [1]])
        if not grid.period:
            below[:, 0], above[:, -1] = 0, 1
        probabilities = above - below
        return jumps.rate * (
            probabilities / probabilities.sum(axis=1, keepdims=True) - np.eye(len(grid))
        )


def _shift_generator(generator: sparse.csc_array) -> sparse.csc_array:
    return generator + SHIFT * np.median(generator.diagonal()) * sparse.eye_array(
        generator.shape[0], format="csc"
    )
