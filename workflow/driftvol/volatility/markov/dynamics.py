"""The history and the forecasts of a saved hidden Markov model, by dense recursions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import logit

from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.storage import Storable
from driftvol.volatility.dynamics import LaterReturns, VolatilityDynamics
from driftvol.volatility.markov.model import MarkovModel, QuantisedReturns
from driftvol.volatility.zeros import count_stale_spans

RETURN_GRID = 0.05 * np.sinh(np.linspace(-10, 10, 801))  # of the tabulated distribution functions
MIN_PROBABILITY = 1e-15
# The recursions of a chunk start OVERLAP steps outside it, several times the filter's memory.
CHUNK_SIZE, OVERLAP = 1 << 14, 1 << 11


@dataclass(frozen=True, eq=False)
class MarkovDynamics(VolatilityDynamics, Storable):
    """A model, and the `returns` that it filters.

    Attributes
    ----------
    model : MarkovModel
    mean_transition : ndarray, shape (k, k)
        Of the slow chain with its redraws, averaged over the shocks.
    returns : QuantisedReturns
    sample_rows, steps : ndarray of int, shape (n,)
        Of each return, in the dataset and in `returns`.
    centre, scale : float
        A raw return is centre + scale * (a standardised return).
    drops_zeros, is_stale : bool
        Whether zero returns are left out, and whether the next return then spans them.
    log_variance_offset : float
        log V per unit of time, less log V in standardised units.
    """

    model: MarkovModel
    mean_transition: Array
    returns: QuantisedReturns
    sample_rows: Array
    steps: Array
    centre: float
    scale: float
    drops_zeros: bool
    is_stale: bool
    log_variance_offset: float

    dates_latest: ClassVar = False

    @property
    def rows(self) -> Array:
        return self.sample_rows

    @property
    def measurement_names(self) -> list[str]:
        return [] if self.returns.log_ranges is None else ["range"]

    @cached_property
    def _next_law(self) -> Array:
        levels = self.returns.levels[-CHUNK_SIZE:]
        return _Recursions(self.model, self.returns).predict(levels, self.model.redraw_law)[-1]

    def estimate_history(self, level: float, smoothed: bool) -> Array:
        recursions, parts = _Recursions(self.model, self.returns), []
        for chunk, laws in recursions.iter_predicted(self.model.redraw_law):
            levels = self.returns.levels[chunk.start : chunk.stop + OVERLAP]
            later = recursions.run_backward(levels) if smoothed else recursions.emission[levels]
            laws *= later[: len(laws)]
            parts.append(self._summarise(laws / laws.sum(axis=(1, 2), keepdims=True), level))
        return np.exp((np.hstack(parts)[:, self.steps] + self.log_variance_offset) / 2)

    def forecast_volatility(self, horizon: int, level: float) -> Array:
        laws, fast_transition = [self._next_law], self.model.fast_transition
        for _ in range(1, horizon):
            laws.append(fast_transition.T @ laws[-1] @ self.mean_transition)
        table = [*self._summarise(np.array(laws), level), np.log(self._compute_variance(laws))]
        return np.exp((np.array(table) + self.log_variance_offset) / 2)

    def compute_tail_risk(self, level: float, horizon: int) -> Array:
        if horizon == 1:
            cdf = np.tensordot(self.model.compute_cdf(RETURN_GRID), self._next_law)
            quantile = _find_quantile(cdf, 1 - level)
            below = np.linspace(0, 1, len(cdf)) ** 3 * (RETURN_GRID[0] - quantile) + quantile
            tail = np.exp(np.interp(below, RETURN_GRID, np.log(np.maximum(cdf, MIN_PROBABILITY))))
            tail_mean = quantile + np.trapezoid(tail, below) / (1 - level)
        else:
            sums = self.model.simulate_return_sums(self._next_law, horizon)
            quantile = float(np.quantile(sums, 1 - level))
            tail_mean = sums[sums <= quantile].mean()
        return -(horizon * self.centre + self.scale * np.array([quantile, tail_mean]))

    def evaluate_forecasts(self, later: LaterReturns, level: float) -> Array:
        returns = later.values
        is_dropped = (returns == 0) & self.drops_zeros
        is_observed = ~np.isnan(returns) & ~is_dropped
        roots = np.sqrt(count_stale_spans(is_observed, is_dropped & self.is_stale))
        standardised = (returns / roots - self.centre) / self.scale
        quantised = QuantisedReturns.from_returns(
            np.where(is_observed, standardised, np.nan),
            None if later.variances is None else np.sqrt(later.variances[:, 0]) / self.scale,
        )
        cdf, table = self.model.compute_cdf(RETURN_GRID), np.empty((3, len(returns)))
        for chunk, laws in _Recursions(self.model, quantised).iter_predicted(self._next_law):
            densities = np.sum(laws * self.model.compute_density(standardised[chunk]), axis=(1, 2))
            quantiles = [_find_quantile(np.tensordot(cdf, law), 1 - level) for law in laws]
            table[:, chunk] = densities, self._compute_variance(laws), quantiles
        units, losses = self.scale * roots, -roots * (self.centre + self.scale * table[2])
        return np.array([np.log(table[0] / units), table[1] * units**2, losses])

    def _compute_variance(self, laws: Array | list[Array]) -> Array:
        model = self.model
        return np.tensordot(laws, model.variances + model.jump_probability * model.jump_variance)

    def _summarise(self, laws: Array, level: float) -> Array:
        """Compute the mean and the central interval of log V under `laws`, shape (3, n)."""
        order = np.argsort(self.model.log_variances, axis=None)
        values, laws = (
            self.model.log_variances.ravel()[order],
            laws.reshape(len(laws), -1)[:, order],
        )
        # Each state's mass is spread evenly between the midpoints to its neighbours.
        edges = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
        cumulative = np.pad(np.cumsum(laws, axis=1), [(0, 0), (1, 0)])
        limits = [np.interp([(1 - level) / 2, (1 + level) / 2], row, edges) for row in cumulative]
        return np.vstack([laws @ values, np.transpose(limits)])


class _Recursions:
    """The forward and backward recursions of `model`, with tables for the levels of `returns`."""

    def __init__(self, model: MarkovModel, returns: QuantisedReturns) -> None:
        self.model, self.levels, self.fast = model, returns.levels, model.fast_transition
        self.slow = model.build_transition(model.compute_shocks(returns.values[:, None]))
        self.emission = model.compute_density(returns.values, returns.log_ranges)
        self.emission[0] = 1

    def predict(self, levels: Array, start: Array) -> Array:
        """Compute the law of the state before each of `levels`, and after the last."""
        laws = [start]
        for level in levels:
            law = self.fast.T @ (laws[-1] * self.emission[level]) @ self.slow[level]
            law /= law.sum()
            laws.append(law + self.model.redraw_probability * (self.model.redraw_law - law))
        return np.array(laws)

    def iter_predicted(self, law: Array) -> Iterator[tuple[slice, Array]]:
        """Yield each chunk of steps and its predicted laws, from the first state's `law`."""
        for chunk in iter_chunks(len(self.levels), CHUNK_SIZE):
            laws = self.predict(self.levels[chunk], law)
            law = laws[-1]
            yield chunk, laws[:-1]

    def run_backward(self, levels: Array) -> Array:
        """Compute the likelihood of each state from the returns from then on, up to factors."""
        later, redraw = [np.ones_like(self.model.redraw_law)], self.model.redraw_probability
        for level in levels[::-1]:
            moved = self.fast @ later[-1] @ self.slow[level].T
            moved /= np.sum(later[-1] * self.model.redraw_law)
            later.append(self.emission[level] * (redraw + (1 - redraw) * moved))
        return np.array(later[:0:-1])


def _find_quantile(cdf: Array, probability: float) -> float:
    """Invert a `cdf` that is tabulated on RETURN_GRID, linearly in its logit."""
    logits = logit(np.clip(cdf, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    return float(np.interp(logit(probability), logits, RETURN_GRID))
