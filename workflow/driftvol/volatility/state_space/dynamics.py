"""The history of volatility, and forecasts of it and of returns, from the fitted model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_items
from driftvol.progress import track_items
from driftvol.storage import Storable
from driftvol.volatility.dynamics import LaterReturns, VolatilityDynamics
from driftvol.volatility.state_space.inference.filter_kernel import FILTERED, PREDICTED
from driftvol.volatility.state_space.inference.filtering import Filter
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.risk.predictive import ReturnLaws
from driftvol.volatility.state_space.risk.simulation import Simulation
from driftvol.volatility.state_space.risk.sums import forecast_sums

# Laws are held for one chunk of steps at a time. The smoother of a chunk starts OVERLAP steps after
# it, by when a return says nothing more about the sum of the factors.
CHUNK_SIZE, OVERLAP = 1 << 14, 1 << 11
# These give the 99% value at risk to about 1% and 2%.
SIMULATION, DAILY_SIMULATION = Simulation(100_000), Simulation(20_000)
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
        cls, model: Model, observations: Observations, known: dict[int, Array] | None = None
    ) -> Self:
        """Filter `observations` from the stationary law, or on from the `known` states, by step."""
        last, model_filter = len(observations.returns) - 1, Filter(model)
        starts = np.arange(0, last, CHUNK_SIZE)
        for first, second in observations.bad_steps[::-1]:  # no chunk starts within a reversal
            starts[(first < starts) & (starts <= second)] = first
        starts = np.append(np.unique(starts), last)
        states = dict(known or {0: model_filter.stationary_state})
        steps = sorted({*states, *starts.tolist()})
        for start, stop in track_items(list(pairwise(steps)), "Filtering"):
            if stop not in states:
                states[stop] = model_filter.run(*observations.select(start, stop), states[start])[1]
        return cls(
            model, observations, starts, np.array([states[step] for step in starts.tolist()])
        )

    def continue_with(self, observations: Observations) -> Self:
        """Filter on through `observations`, which extend the present ones."""
        return self.from_observations(self.model, observations, self._keep_states(observations))

    def _keep_states(self, observations: Observations) -> dict[int, Array]:
        """List by step the states that hold for `observations`, which may reveal a bad price."""
        limit = observations.bad_steps[len(self.observations.bad_steps) :].min(
            initial=self.starts[-1]
        )
        pairs = zip(self.starts.tolist(), self.states, strict=True)
        return {step: state for step, state in pairs if step <= limit}

    def reflect_returns(self) -> Self:
        data = self.observations
        negated = replace(
            data, returns=-data.returns, increments=-data.increments, centre=-data.centre
        )
        return replace(self, model=self.model.reflect_returns(), observations=negated)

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
    def measurement_names(self) -> list[str]:
        return self.observations.measurement_names

    @property
    def cycle_length(self) -> int:
        return len(self.observations.coming_factors)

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

    def compute_tail_risk(
        self, level: float, horizon: int, simulation: Simulation = SIMULATION
    ) -> Array:
        factors = self.observations.list_coming_factors(horizon)[None]
        return self._forecast(self.next_law[None], factors, np.zeros(1), level, simulation)[2:4, 0]

    def compute_daily_risk(self, level: float) -> Array | None:
        if not 1 < self.cycle_length <= MAX_DAILY_HORIZON:
            return None
        return self.compute_tail_risk(level, self.cycle_length, DAILY_SIMULATION)

    def evaluate_forecasts(self, later: LaterReturns, level: float) -> Array:
        return self.forecast_later(later, level)[:3]

    def forecast_later(
        self,
        later: LaterReturns,
        level: float,
        horizon: int = 1,
        simulation: Simulation = SIMULATION,
    ) -> Array:
        """Forecast each sum of `horizon` successive `later` returns from all that came before it.

        Returns
        -------
        ndarray, shape (5, m - horizon + 1)
            The log density of the sum; the sum of the variances; the value at risk and the expected
            shortfall at `level`; and the probability of a smaller sum.
        """
        extension = self.observations.append_returns(later)
        outcomes = sliding_window_view(later.values, horizon).sum(axis=1)
        factors = sliding_window_view(extension.seasonal_factors, horizon).copy()
        factors[:, 0], steps = extension.factors[: len(factors)], extension.steps[: len(factors)]
        states = self._keep_states(extension.observations)
        first, extended = max(states), self.continue_with(extension.observations)
        states |= zip(extended.starts[:-1].tolist(), extended.states[:-1], strict=True)
        starts = sorted(step for step in states if step >= first)

        def forecast_chunk(chunk: slice) -> Array:
            part = slice(*np.searchsorted(steps, [chunk.start, chunk.stop]))
            laws = ChunkLaws(extended, chunk, states[chunk.start]).predicted[
                steps[part] - chunk.start
            ]
            return self._forecast(laws, factors[part], outcomes[part], level, simulation)

        chunks = [slice(*ends) for ends in pairwise([*starts, len(extension.observations.returns)])]
        return np.hstack(list(map_items(forecast_chunk, chunks, "Forecasting")))

    def _forecast(
        self, laws: Array, factors: Array, outcomes: Array, level: float, simulation: Simulation
    ) -> Array:
        """As `forecast_later`, from `laws` at the first returns, with `factors` (n, horizon)."""
        data = self.observations
        trends = data.centre * factors.sum(axis=1)
        densities, probabilities, variances, *tails = forecast_sums(
            self.model, laws, data.scale * factors, outcomes - trends, 1 - level, simulation
        )
        return np.array([np.log(densities), variances, *(-trends - tails), probabilities])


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
