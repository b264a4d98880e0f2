"""The law of the state at each step, in chunks so that memory does not grow with the series."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_chunks
from driftvol.volatility.state_space.chain_kernels import reverse_transition
from driftvol.volatility.state_space.markov_model import MarkovModel
from driftvol.volatility.state_space.smoothing_kernels import (
    Chain,
    accumulate_smoothed,
    run_backward,
    run_forward,
)

# Chosen during development. Chunks are independent: the recursions of each start OVERLAP steps
# outside it, which is several times the longest memory of the filter.
CHUNK_SIZE, OVERLAP = 1 << 15, 1 << 11


def normalise_laws(weights: Array) -> Array:
    """Scale each of `weights`, shape (n, fast states, nodes), to unit sum, in place."""
    flat = weights.reshape(len(weights), -1)
    flat *= (1 / (flat @ np.ones(flat.shape[1], flat.dtype)))[:, None]
    return weights


@dataclass(frozen=True, eq=False)
class Smoother:
    """Filters and smooths quantised returns. A law has shape (fast states, nodes).

    Attributes
    ----------
    model : MarkovModel
    levels, level_values : ndarray
        As `quantise_returns` gives them.
    level_ranges : ndarray, optional
        As `split_levels` gives them.
    start : ndarray, optional
        The law of the first state. By default it is the stationary law.
    """

    model: MarkovModel
    levels: Array
    level_values: Array
    level_ranges: Array | None = None
    start: Array | None = None

    @cached_property
    def emission_parts(self) -> Array:
        """The density of each level and state without and with a jump, in a first axis."""
        variances = np.exp(self.model.log_variances)
        law = self.model.emission_law
        parts = np.array(law.compute_densities(self.level_values[:, None, None], variances))
        if (range_law := self.model.range_law) is not None and self.level_ranges is not None:
            likelihood, _ = range_law.compute_likelihood(
                self.level_values, self.level_ranges, variances
            )
            parts *= likelihood
        parts[0, 0], parts[1, 0] = 1, 0
        return parts.astype(np.float32)

    @cached_property
    def chain(self) -> Chain:
        """The tables of the kernels."""
        model = self.model
        transition = model.build_transition(model.compute_shocks(self.level_values[:, None]))
        return Chain(
            self.emission_parts.sum(axis=0),
            transition.mT.copy(),
            reverse_transition(transition).mT.copy(),
            model.redraw_law.astype(np.float32),
            model.fast_weights.astype(np.float32),
            np.float32(model.fast_persistence),
            np.float32(model.redraw_probability),
        )

    def map_chunks[T](self, function: Callable[[slice], T], description: str) -> Iterator[T]:
        """Yield `function` of each chunk of steps, in order. Several threads may call it."""
        return map_chunks(function, len(self.levels), CHUNK_SIZE, description)

    def predict_laws(self, chunk: slice) -> Array:
        """Compute the laws of the steps of `chunk` given earlier returns, and of one more."""
        first = max(chunk.start - OVERLAP, 0)
        start = self.chain.stationary if first or self.start is None else self.start
        predicted, _ = run_forward(
            self.levels[first : chunk.stop], self.chain, start.astype(np.float32)
        )
        return predicted[chunk.start - first :]

    def compute_later_likelihood(self, chunk: slice) -> Array:
        """Compute the likelihood of each state in `chunk`, from its own return and later ones."""
        levels = self.levels[chunk.start : chunk.stop + OVERLAP]
        return run_backward(levels, self.chain, None, None)[: chunk.stop - chunk.start]

    def summarise_steps(
        self,
        steps: Array,
        level: float,
        smoothed: Sequence[bool],
        visit: Callable[[slice, Array, Array], None] | None = None,
    ) -> Array:
        """Apply `summarise_laws` at ascending `steps`, giving shape (len(smoothed), 3, len(steps)).

        For each of `smoothed`, the laws are given all returns if it is true, and else none later.
        To share the pass, `visit` gets each chunk, its predicted laws and its later likelihood.
        """
        summary = np.empty((len(smoothed), 3, len(steps)))

        def summarise_chunk(chunk: slice) -> None:
            part = slice(*np.searchsorted(steps, [chunk.start, chunk.stop]))
            offsets, predicted = steps[part] - chunk.start, self.predict_laws(chunk)[:-1]
            likelihoods = {False: self.chain.emission[self.levels[steps[part]]]}
            if visit or any(smoothed):
                later = self.compute_later_likelihood(chunk)
                likelihoods[True] = later[offsets]
            for rows, is_smoothed in zip(summary, smoothed, strict=True):
                if len(offsets):
                    laws = normalise_laws(predicted[offsets] * likelihoods[is_smoothed])
                    rows[:, part] = summarise_laws(laws, self.model.log_variances, level)
            if visit:
                visit(chunk, predicted, later)

        list(self.map_chunks(summarise_chunk, "Smoothing" if any(smoothed) else "Filtering"))
        return summary

    def compute_occupation(self, bounds: Array) -> Array:
        """Sum the smoothed laws of the slow component between `bounds`, shape (batches, nodes)."""

        def sum_chunk(chunk: slice) -> Array:
            totals = np.zeros((len(bounds) - 1, len(self.model.shock_scales)))
            sizes = np.diff(np.clip(bounds, chunk.start, chunk.stop))
            batches = np.repeat(np.arange(len(totals)), sizes)
            predicted, later = self.predict_laws(chunk), self.compute_later_likelihood(chunk)
            accumulate_smoothed(predicted, later, batches, totals)
            return totals

        return reduce(np.add, self.map_chunks(sum_chunk, "Smoothing"))

    def predict_next_law(self) -> Array:
        """Compute the law of the state after the last step, from the last chunk of returns."""
        count = len(self.levels)
        return self.predict_laws(slice(max(count - CHUNK_SIZE, 0), count))[-1].astype(float)


def summarise_laws(laws: Array, log_variances: Array, level: float) -> Array:
    """Compute the mean and the central interval of log V, shape (3, n).

    Parameters
    ----------
    laws : ndarray, shape (n, fast states, nodes)
    log_variances : ndarray, shape (fast states, nodes)
    level : float
        The probability of the interval.
    """
    order = np.argsort(log_variances, axis=None)
    values, laws = log_variances.ravel()[order], laws.reshape(len(laws), -1)[:, order]
    # Each state's mass is spread evenly between the midpoints to its neighbours.
    edges = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
    cumulative, rows = np.cumsum(laws, axis=1), np.arange(len(laws))
    summary = [laws @ values]
    for probability in ((1 - level) / 2, (1 + level) / 2):
        state = np.minimum(np.count_nonzero(cumulative < probability, axis=1), len(values) - 1)
        excess = np.clip((cumulative[rows, state] - probability) / laws[rows, state], 0, 1)
        summary.append(edges[state + 1] - excess * np.diff(edges)[state])
    return np.array(summary)
