"""The log-likelihood of quantised returns, with its gradient and information.

The information is the sum of the outer products of scores. The score kernel gives one for each
return. Smoothed counts give one for each block of returns, about four times faster, which is enough
in a long sample.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_items
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.optimiser import Evaluation
from driftvol.volatility.state_space.score_kernel import ScoreTables, compute_scores
from driftvol.volatility.state_space.smoothing import Smoother, normalise_laws
from driftvol.volatility.state_space.smoothing_kernels import (
    Chain,
    Counts,
    run_backward,
    run_forward,
)

# All chosen during development.
CHUNK_SIZE = 1 << 16  # the filter restarts from the stationary law after this number of steps
PILOT_WEIGHT = 1.0  # pseudo-observations from the pilot law, which penalise mass far from it
# Blocks are longer than the filter's memory. The information's relative error is 1 / sqrt(count).
MIN_BLOCK_LENGTH, BLOCK_COUNT = 512, 1024


@dataclass(frozen=True, eq=False)
class SegmentSample:
    """`segments` of the levels of `observations`. The filter restarts in each segment."""

    observations: Observations
    segments: list[Array]

    @classmethod
    def from_observations(cls, observations: Observations) -> Self:
        """Split the whole series into segments of CHUNK_SIZE steps."""
        levels = observations.levels
        return cls(observations, np.split(levels, range(CHUNK_SIZE, len(levels), CHUNK_SIZE)))

    def select_segments(self, count: int, length: int) -> SegmentSample:
        """Select evenly spaced segments of the series, unless they would be half of it or more."""
        levels = self.observations.levels
        if len(levels) <= 2 * count * length:
            return self
        starts = np.linspace(0, len(levels) - length, count).astype(int)
        return SegmentSample(
            self.observations, [levels[start : start + length] for start in starts]
        )

    @property
    def step_count(self) -> int:
        """The total length of the segments."""
        return sum(map(len, self.segments))

    def evaluate_model(self, model: Model) -> Evaluation:
        """Evaluate `model` on the segments, and on PILOT_WEIGHT draws from the pilot law."""
        data, block_length = self.observations, self.step_count // BLOCK_COUNT
        tables = model.build_score_tables(data.level_values, data.level_ranges)
        score = partial(score_returns, tables=tables)
        if block_length > MIN_BLOCK_LENGTH:
            chain = self._build_chain(model)
            score = partial(score_blocks, tables=tables, chain=chain, block_length=block_length)

        def sum_products(levels: Array) -> tuple[float, Array]:
            log_likelihood, scores = score(levels)
            scores[:, index.VALUE] = 1
            return log_likelihood, (scores.T @ scores)[:count, :count]

        count, grid, mass = index.PARAMETER_COUNT, model.grid, np.exp(model.log_mass)
        centred = grid.features - mass @ grid.features
        log_likelihood = PILOT_WEIGHT * float(grid.pilot_mass @ model.log_mass)
        gradient, information = np.zeros(count), np.zeros((count, count))
        gradient[index.DENSITY] = PILOT_WEIGHT * grid.pilot_mass @ centred
        information[index.DENSITY, index.DENSITY] = PILOT_WEIGHT * (centred.T * mass) @ centred
        for part, products in map_items(sum_products, self.segments, "Fitting"):
            log_likelihood += part
            gradient[1:] += products[index.VALUE, 1:]
            information[1:, 1:] += products[1:, 1:]
        return Evaluation(model, log_likelihood, gradient, information)

    def count_states(self, model: Model) -> Array:
        """Sum the smoothed laws of the steps of each level, shape (levels, fast states, nodes)."""
        length = max(map(len, self.segments))
        count = partial(_compute_counts, chain=self._build_chain(model), block_length=length)
        parts = map_items(count, self.segments, "Smoothing")
        return reduce(np.add, (counts.states[0] for _, counts, _ in parts))

    def _build_chain(self, model: Model) -> Chain:
        data = self.observations
        return Smoother(model.markov_model, data.levels, data.level_values, data.level_ranges).chain


def score_returns(levels: Array, tables: ScoreTables) -> tuple[float, Array]:
    """Compute the log-likelihood, and the score of each return, shape (n, LANE_COUNT)."""
    scores = compute_scores(levels, tables)
    return np.log(scores[:, index.VALUE], dtype=float).sum(), scores


def score_blocks(
    levels: Array, tables: ScoreTables, chain: Chain, block_length: int
) -> tuple[float, Array]:
    """As `score_returns`, with a row for each block: the smoothed mean of its path's score."""
    log_likelihood, counts, boundaries = _compute_counts(levels, chain, block_length)
    # Sources and targets come from the same counts, so that their rounding errors cancel.
    states = counts.states.sum(axis=2)
    sources = states - counts.redraw_sources
    targets = states.sum(axis=1) + np.diff(boundaries, axis=0) - counts.redraw_targets
    scores = np.tensordot(sources, tables.source_terms) + targets @ tables.target_terms[:, 0]
    factors = tables.source_terms[..., [index.SHOCK_LANE, index.SOURCE_LANE]]
    target_sums = counts.displacements + sources * factors[..., 1]
    unit = len(tables.target_terms) // 2 + 1  # the node whose centred index is 1
    scores += np.tensordot(target_sums, factors) @ tables.target_terms[unit, 1:]
    draws = counts.redraw_targets
    draws[0] += boundaries[0]
    scores += draws / tables.stationary[:, index.VALUE] @ tables.stationary
    by_emission = np.tensordot(counts.states, tables.emission_terms, 3)
    scores[:, : by_emission.shape[1]] += by_emission
    odds = chain.redraw_probability / (1 - chain.redraw_probability)
    by_redraw = counts.redraw_sources.sum(axis=(1, 2)) - odds * sources.sum(axis=(1, 2))
    scores[:, index.LOG_REDRAW_PROBABILITY] = by_redraw
    scores[:, index.FAST_PERSISTENCE] = counts.persistence_scores.sum(axis=1)
    return log_likelihood, scores


def _compute_counts(levels: Array, chain: Chain, block_length: int) -> tuple[float, Counts, Array]:
    """Compute the log-likelihood, the counts, and the slow component's law at the blocks' ends."""
    bounds = [*range(0, len(levels), block_length), len(levels)]
    level_count, fast_count, node_count = chain.emission.shape
    shapes = (level_count, fast_count), (level_count,), (level_count,), (), ()
    arrays = (np.zeros((len(bounds) - 1, *shape, node_count)) for shape in shapes)
    counts = Counts(block_length, *arrays)
    predicted, densities = run_forward(levels, chain, chain.stationary)
    later = run_backward(levels, chain, predicted, counts)
    boundaries = normalise_laws(predicted[bounds] * later[bounds]).sum(axis=1, dtype=float)
    return np.log(densities, dtype=float).sum(), counts, boundaries
