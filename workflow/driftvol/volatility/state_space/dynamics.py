"""The history of volatility, and forecasts of it and of returns, from a hidden Markov model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_chunks
from driftvol.progress import track_items
from driftvol.storage import Storable
from driftvol.volatility.dynamics import VolatilityDynamics
from driftvol.volatility.state_space.markov_model import MarkovModel
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.smoothing import Smoother, summarise_laws
from driftvol.volatility.state_space.smoothing_kernels import average_table

# All chosen during development.
# The standardised returns at which a predictive distribution function is tabulated.
RETURN_GRID = 0.05 * np.sinh(np.linspace(-10, 10, 801))
MIN_PROBABILITY = 1e-15
FORECAST_CHUNK_SIZE = 1 << 12  # bounds the memory of the densities of each return in each state
PATH_COUNT = 100_000  # gives the 99% value at risk to about 1%
SHOCK_CLASS_COUNT = 101
SIMULATION_SEED = 0  # fixed, so that a fit always gives the same value


@dataclass(frozen=True, eq=False)
class MarkovDynamics(VolatilityDynamics, Storable):
    """A hidden Markov model, and the returns that it filters.

    Attributes
    ----------
    model : MarkovModel
    mean_transition : ndarray, shape (k, k)
        Of the slow chain with its redraws, averaged over the shocks.
    observations : Observations
    log_variance_offset : float
        log V per unit of time, less log V in the model's standardised units.
    """

    model: MarkovModel
    mean_transition: Array
    observations: Observations
    log_variance_offset: float

    @cached_property
    def smoother(self) -> Smoother:
        """The filter and smoother of the sample."""
        data = self.observations
        return Smoother(self.model, data.levels, data.level_values, data.level_ranges)

    @cached_property
    def next_law(self) -> Array:
        """The law of the state in the period after the sample."""
        return self.smoother.predict_next_law()

    @property
    def rows(self) -> Array:
        return self.observations.locate_rows()[0]

    @property
    def accepts_ranges(self) -> bool:
        return self.observations.level_ranges is not None

    def to_volatility(self, log_variances: Array) -> Array:
        """Convert log V in the model's units to volatility per unit of time."""
        return np.exp((log_variances + self.log_variance_offset) / 2)

    def estimate_history(self, level: float, smoothed: bool) -> Array:
        _, steps = self.observations.locate_rows()
        return self.to_volatility(self.smoother.summarise_steps(steps, level, [smoothed])[0])

    def forecast_volatility(self, horizon: int, level: float) -> Array:
        model, laws = self.model, np.empty((horizon, *self.next_law.shape))
        laws[0], fast_transition = self.next_law, model.fast_transition
        for step in range(1, horizon):
            laws[step] = fast_transition.T @ laws[step - 1] @ self.mean_transition
        variance = np.tensordot(
            laws, model.emission_law.compute_variance(np.exp(model.log_variances))
        )
        summary = summarise_laws(laws, model.log_variances, level)
        return self.to_volatility(np.vstack([summary, np.log(variance)]))

    def compute_tail_risk(self, level: float, horizon: int) -> Array:
        if horizon == 1:
            table = _tabulate_cdf(self.model)
            cdf, laws = np.tensordot(table, self.next_law), self.next_law[None].astype(np.float32)
            quantile = _find_quantiles(laws, table.astype(np.float32), 1 - level)[0]
            below = (
                np.linspace(0, 1, len(RETURN_GRID)) ** 3 * (RETURN_GRID[0] - quantile) + quantile
            )
            tail = np.exp(np.interp(below, RETURN_GRID, np.log(np.maximum(cdf, MIN_PROBABILITY))))
            tail_mean = quantile + np.trapezoid(tail, below) / (1 - level)
        else:
            sums = simulate_return_sums(self.model, self.next_law, horizon)
            quantile = np.quantile(sums, 1 - level)
            tail_mean = sums[sums <= quantile].mean()
        observations = self.observations
        returns = horizon * observations.centre + observations.scale * np.array(
            [quantile, tail_mean]
        )
        return -observations.period_factor * returns

    def evaluate_forecasts(self, returns: Array, level: float, ranges: Array | None) -> Array:
        model, observations = self.model, self.observations
        unit = observations.scale * observations.period_factor
        values, is_observed = returns / observations.period_factor, ~np.isnan(returns)
        if observations.dropped_zero_count:
            is_observed &= returns != 0
        # As in the sample, the return after stale prices spans the whole wait.
        spans = np.ones(len(values))
        if observations.is_stale:
            is_present = ~np.isnan(returns)
            waits = np.cumsum(is_present & ~is_observed)
            waits -= np.maximum.accumulate(waits * is_observed)
            spans = 1.0 + np.append(0, waits[:-1])
        standardised = (values / np.sqrt(spans) - observations.centre) / observations.scale
        levels, level_values = observations.quantiser.quantise_returns(
            np.where(is_observed, standardised, np.nan)
        )
        level_ranges = None
        if ranges is not None:
            levels, level_values, level_ranges = observations.quantiser.split_levels(
                levels, level_values, ranges / unit
            )
        smoother = Smoother(model, levels, level_values, level_ranges, self.next_law)

        emission, variances = model.emission_law, np.exp(model.log_variances)
        cdf, table = _tabulate_cdf(model).astype(np.float32), np.empty((3, len(values)))

        def evaluate_chunk(chunk: slice) -> None:
            laws = smoother.predict_laws(chunk)[:-1]
            ordinary, jump = emission.compute_densities(standardised[chunk, None, None], variances)
            table[0, chunk] = np.log(np.einsum("ijk,ijk->i", laws, ordinary + jump))
            table[1, chunk] = np.tensordot(laws, emission.compute_variance(variances))
            table[2, chunk] = _find_quantiles(laws, cdf, 1 - level)

        list(map_chunks(evaluate_chunk, len(values), FORECAST_CHUNK_SIZE, "Forecasting"))
        units = unit * np.sqrt(spans)
        quantiles = table[2] + observations.centre / observations.scale
        return np.array([table[0] - np.log(units), table[1] * units**2, -quantiles * units])


def _tabulate_cdf(model: MarkovModel) -> Array:
    """Tabulate the distribution function, shape (len(RETURN_GRID), fast states, nodes)."""
    return model.emission_law.compute_cdf(RETURN_GRID[:, None, None], np.exp(model.log_variances))


def _find_quantiles(laws: Array, cdf: Array, probability: float) -> Array:
    """Find the return's quantile under each of `laws`, by bisection and then a linear logit.

    `cdf` is what `_tabulate_cdf` gives. Both arrays are float32.
    """
    below, above = np.zeros(len(laws), np.int16), np.full(len(laws), len(cdf) - 1, np.int16)
    while np.any(above - below > 1):
        middle = (below + above) // 2
        is_low = (average_table(laws, middle, cdf) < probability) | (middle == below)
        below, above = np.where(is_low, middle, below), np.where(is_low, above, middle)
    ends = np.array([average_table(laws, end, cdf) for end in (below, above)], dtype=float)
    low, high = logit(np.clip(ends, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    fraction = np.clip((logit(probability) - low) / (high - low + MIN_PROBABILITY), 0, 1)
    return RETURN_GRID[below] + fraction * np.diff(RETURN_GRID)[below]


def simulate_return_sums(model: MarkovModel, law: Array, horizon: int) -> Array:
    """Simulate PATH_COUNT sums of `horizon` standardised returns from the state's `law`."""
    rng, node_count = np.random.default_rng(SIMULATION_SEED), len(model.shock_scales)
    classes, spacing = np.linspace(-1, 1, SHOCK_CLASS_COUNT, retstep=True)
    shocks = np.repeat(model.max_shock * classes[:, None], node_count, axis=1)
    cumulative = model.build_transition(shocks).cumsum(axis=2)[..., :-1]
    half_width = cumulative.shape[2] // 2

    def draw_states(law: Array, count: Any) -> Array:
        return rng.choice(law.size, count, p=law.ravel() / law.sum())

    fast, node = np.divmod(draw_states(law.astype(float), PATH_COUNT), node_count)
    variances, sums = np.exp(model.log_variances), np.zeros(PATH_COUNT)
    for _ in track_items(range(horizon), "Simulating returns"):
        returns = model.emission_law.draw_returns(variances[fast, node], rng)
        sums += returns
        position = (model.compute_shocks(returns, node) / model.max_shock + 1) / spacing
        rows = cumulative[np.rint(position).astype(int), node]
        moves = np.count_nonzero(rows < rng.random((PATH_COUNT, 1)), axis=1) - half_width
        node = np.clip(node + moves, 0, node_count - 1)
        is_renewed = rng.random(PATH_COUNT) > model.fast_persistence
        fast[is_renewed] = draw_states(model.fast_weights, is_renewed.sum())
        is_redrawn = rng.random(PATH_COUNT) < model.redraw_probability
        states = draw_states(model.redraw_law, is_redrawn.sum())
        fast[is_redrawn], node[is_redrawn] = np.divmod(states, node_count)
    return sums
