"""The history of volatility, and forecasts of it and of returns, from the fitted model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_items
from driftvol.progress import track_items
from driftvol.storage import Storable
from driftvol.volatility.dynamics import VolatilityDynamics
from driftvol.volatility.state_space.inference.filter_kernel import FILTERED, PREDICTED
from driftvol.volatility.state_space.inference.filtering import Filter
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.risk.predictive import ReturnLaws
from driftvol.volatility.state_space.risk.simulation import simulate_return_sums

# Laws are held for one chunk of steps at a time. The smoother of a chunk starts OVERLAP steps after
# it, by when a return says nothing more about the sum of the factors.
CHUNK_SIZE, OVERLAP = 1 << 14, 1 << 11
PATH_COUNT, DAILY_PATH_COUNT = 100_000, 20_000  # give the 99% value at risk to about 1% and 2%
MAX_DAILY_HORIZON = 1440  # a day of one-minute bars; finer ones take too long to simulate


@dataclass(frozen=True, eq=False)
class FactorDynamics(VolatilityDynamics, Storable):
    """A model, the returns that it filters, and the filter's state at some of their steps.

    Attributes
    ----------
    model : Model
    observations : Observations
    starts : ndarray of int, shape (chunks + 1,)
        The first step of each chunk, and then the last step.
    states : ndarray, shape (chunks + 1, modes, LAW_SIZE, 1)
        Before each of those steps.
    """

    model: Model
    observations: Observations
    starts: Array
    states: Array

    @classmethod
    def from_observations(
        cls, model: Model, observations: Observations, state: Array | None = None
    ) -> Self:
        """Filter `observations` from `state`, by default the stationary law."""
        last, model_filter = len(observations.returns) - 1, Filter(model)
        starts = np.arange(0, max(last, 1), CHUNK_SIZE)
        for first, second in observations.bad_steps[::-1]:  # no chunk starts within a reversal
            starts[(first < starts) & (starts <= second)] = first
        starts = np.append(np.unique(starts), last)
        states = [model_filter.stationary_state if state is None else state]
        for start, stop in track_items(list(pairwise(starts.tolist())), "Filtering"):
            states.append(model_filter.run(*observations.select(start, stop), states[-1])[1])
        return cls(model, observations, starts, np.array(states))

    @cached_property
    def filter(self) -> Filter:
        """The filter of the model."""
        return Filter(self.model)

    @cached_property
    def next_law(self) -> Array:
        """The law of the state in the period after the sample, shape (modes, LAW_SIZE)."""
        arrays = self.observations.select(self.starts[-1])
        return self.filter.run(*arrays, self.states[-1])[1][..., 0]

    @property
    def rows(self) -> Array:
        return self.observations.locate_rows()[0]

    @property
    def accepts_ranges(self) -> bool:
        return self.observations.measurements is not None

    def map_chunks[T](self, function: Callable[[ChunkLaws], T], description: str) -> Iterator[T]:
        """Yield `function` of each chunk of steps, in order. Several threads may call it."""
        bounds = [*self.starts[:-1], len(self.observations.returns)]

        def visit_chunk(index: int) -> T:
            return function(ChunkLaws(self, slice(*bounds[index : index + 2]), self.states[index]))

        return map_items(visit_chunk, range(len(bounds) - 1), description)

    def to_volatility(self, log_variances: Array) -> Array:
        """Convert log V in the model's units to volatility per unit of time."""
        return np.exp((log_variances + self.observations.log_variance_offset) / 2)

    def estimate_history(self, level: float, smoothed: bool) -> Array:
        _, steps = self.observations.locate_rows()
        parts = self.map_chunks(lambda laws: laws.summarise(steps, level, smoothed), "Smoothing")
        return np.hstack(list(parts))

    def forecast_volatility(self, horizon: int, level: float) -> Array:
        mixtures = Mixtures.from_forecast(self.model, self.next_law[None], np.arange(horizon))
        variance = ReturnLaws.from_mixtures(self.model, mixtures).compute_variance()
        summary = mixtures.summarise(self.model, level)
        return self.to_volatility(np.vstack([summary, np.log(variance)]))

    def compute_tail_risk(self, level: float, horizon: int, path_count: int = PATH_COUNT) -> Array:
        data = self.observations
        factors = np.resize(data.coming_factors, horizon)
        if horizon == 1:
            laws = ReturnLaws.from_mixtures(self.model, Mixtures.from_laws(self.next_law[None]))
            quantile = laws.compute_quantile(1 - level)
            values = factors * np.append(quantile, laws.compute_tail_mean(quantile, 1 - level))
        else:
            sums = simulate_return_sums(self.model, self.next_law, factors, path_count)
            quantile = np.quantile(sums, 1 - level)
            values = np.array([quantile, sums[sums <= quantile].mean()])
        return -(data.centre * factors.sum() + data.scale * values)

    def compute_daily_risk(self, level: float) -> Array | None:
        horizon = len(self.observations.coming_factors)
        if not 1 < horizon <= MAX_DAILY_HORIZON:
            return None
        return self.compute_tail_risk(level, horizon, DAILY_PATH_COUNT)

    def continue_with(self, returns: Array, ranges: Array | None) -> tuple[FactorDynamics, Array]:
        """Filter on, through what `Observations.continue_with` gives. Also return its factors."""
        later, factors = self.observations.continue_with(returns, ranges)
        return self.from_observations(self.model, later, self.states[-1]), factors

    def evaluate_forecasts(self, returns: Array, level: float, ranges: Array | None) -> Array:
        (later, factors), data = self.continue_with(returns, ranges), self.observations
        values = np.append(np.nan, (returns / factors - data.centre) / data.scale)

        def evaluate_chunk(chunk: ChunkLaws) -> Array:
            laws = ReturnLaws.from_mixtures(self.model, Mixtures.from_laws(chunk.predicted))
            density = laws.compute_density(values[chunk.steps])
            return np.array([density, laws.compute_variance(), laws.compute_quantile(1 - level)])

        table = np.hstack(list(later.map_chunks(evaluate_chunk, "Forecasting")))[:, 1:]
        units = data.scale * factors
        losses = -(data.centre * factors + table[2] * units)
        return np.array([np.log(table[0] / units), table[1] * units**2, losses])


@dataclass(frozen=True, eq=False)
class ChunkLaws:
    """The laws (n, modes, LAW_SIZE) at the `steps` of `dynamics`, which start from `state`."""

    dynamics: FactorDynamics
    steps: slice
    state: Array

    @cached_property
    def _history(self) -> Array:
        arrays = self.dynamics.observations.select(self.steps.start, self.steps.stop + OVERLAP)
        return self.dynamics.filter.run(*arrays, self.state, True)[2]

    @cached_property
    def _causal_laws(self) -> Array:
        """The predicted and filtered laws, in which a bad price counts until its reversal."""
        data, start, stop = self.dynamics.observations, self.steps.start, self.steps.stop
        laws = self._history[: stop - start, :, [PREDICTED, FILTERED]]
        for first, second in data.bad_steps - start:
            if 0 <= first < len(laws):
                returns, measurements = data.select(start + first, start + second + 1)
                returns = np.append(data.returns[start + first], returns[1:])
                state = self._history[first, :, PREDICTED, :, None]
                history = self.dynamics.filter.run(returns, measurements, state, True)[2]
                laws[first + 1 : second + 1, :, PREDICTED] = history[1:, :, PREDICTED]
                laws[first:second, :, FILTERED] = history[:-1, :, FILTERED]
        return laws

    @property
    def predicted(self) -> Array:
        """The laws given the earlier returns."""
        return self._causal_laws[:, :, PREDICTED]

    @cached_property
    def smoothed(self) -> tuple[Array, Array]:
        """The laws given all the returns, and the probabilities (n,) of a jump."""
        laws, jumps = self.dynamics.filter.smooth(self._history)
        count = self.steps.stop - self.steps.start
        return laws[:count], jumps[:count]

    def summarise(self, steps: Array, level: float, smoothed: bool) -> Array:
        """Give the volatility and its limits at those ascending `steps` that are in the chunk."""
        part = slice(*np.searchsorted(steps, [self.steps.start, self.steps.stop]))
        if part.start == part.stop:
            return np.empty((3, 0))
        laws = self.smoothed[0] if smoothed else self._causal_laws[:, :, FILTERED]
        mixtures = Mixtures.from_laws(laws[steps[part] - self.steps.start])
        return self.dynamics.to_volatility(mixtures.summarise(self.dynamics.model, level))
