"""A hidden Markov model of log V on a grid, and the quantised returns that it filters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.shocks import Shocks


@dataclass(frozen=True, eq=False)
class MarkovModel(Storable):
    """The state is a fast chain of f states and a slow chain of k. Returns are standardised.

    Attributes
    ----------
    log_variances : ndarray, shape (f, k)
    shocks : Shocks
    jump_probability, jump_variance, rounding_variance : float
        A jump makes the return normal, and adds its variance to V, as rounding does.
    contamination : pair of float
        The probability and the scale of Cauchy bad prices.
    range_law : tuple of float, or None
        Of the Student-t error of a log high-low range: its location, scale and degrees of freedom.
        Then the factor of V in the squared range.
    redraw_probability, redraw_law : float, ndarray of shape (f, k)
        The next state is an independent draw from that law, as the first is.
    fast_persistence, fast_weights : float, ndarray of shape (f,)
        The fast chain keeps its state with that probability, and else draws from those weights.
    step_tilt, step_precision, half_width, target_weights : float, float, int, ndarray of shape (k,)
        After a shock z, the slow chain moves from i to i + d, for |d| <= half_width, in proportion
        to exp(step_tilt z d - step_precision d^2) target_weights[i + d].
    shock_scales, max_shock : ndarray of shape (k,), float
        What a return is divided by to give its shock, and the size beyond which that has no effect.
    """

    log_variances: Array
    shocks: Shocks
    jump_probability: float
    jump_variance: float
    rounding_variance: float
    contamination: tuple[float, float]
    range_law: tuple[float, float, float, float] | None
    redraw_probability: float
    redraw_law: Array
    fast_persistence: float
    fast_weights: Array
    step_tilt: float
    step_precision: float
    half_width: int
    target_weights: Array
    shock_scales: Array
    max_shock: float

    @property
    def variances(self) -> Array:
        """V with the variance of rounding, shape (f, k)."""
        return np.exp(self.log_variances) + self.rounding_variance

    @property
    def fast_transition(self) -> Array:
        """The transition matrix of the fast chain."""
        weights, persistence = self.fast_weights, self.fast_persistence
        return persistence * np.eye(len(weights)) + (1 - persistence) * weights

    def compute_density(self, returns: Array, log_ranges: Array | None = None) -> Array:
        """Compute the likelihood (n, f, k) of `returns` (n,), and their ranges up to a factor."""
        returns, (probability, scale) = returns[:, None, None], self.contamination
        centred, roots = returns - self.shocks.mean, np.sqrt(self.variances)
        total = self.variances + self.jump_variance
        density = (1 - self.jump_probability) * self.shocks.compute_density(centred / roots) / roots
        density += (
            self.jump_probability * np.exp(-(centred**2) / total / 2) / np.sqrt(2 * np.pi * total)
        )
        density += probability * scale / (np.pi * (scale**2 + returns**2))
        if self.range_law is None or log_ranges is None:
            return density
        location, scale, degrees, factor = self.range_law
        expected = np.log(returns**2 + factor * np.exp(self.log_variances)) / 2
        errors = np.nan_to_num((log_ranges[:, None, None] - expected - location) / scale)
        return density * (1 + errors**2 / degrees) ** (-(degrees + 1) / 2)

    def compute_cdf(self, returns: Array) -> Array:
        """Compute the distribution function (n, f, k) of `returns` (n,), without bad prices."""
        centred = returns[:, None, None] - self.shocks.mean
        ordinary = self.shocks.compute_cdf(centred / np.sqrt(self.variances))
        jump = ndtr(centred / np.sqrt(self.variances + self.jump_variance))
        return ordinary + self.jump_probability * (jump - ordinary)

    def compute_shocks(self, returns: Array, nodes: Array | slice = slice(None)) -> Array:
        """Compute the shock z of `returns` at the slow `nodes`, which broadcast with them."""
        shocks = returns / self.shock_scales[nodes]
        return shocks / (1 + (shocks / self.max_shock) ** 4)

    def build_transition(self, shocks: Array) -> Array:
        """Build the slow chain's matrix (..., k, k) without redraws, after `shocks` (..., k)."""
        nodes = np.arange(len(self.shock_scales))
        moves = nodes - nodes[:, None]
        logits = self.step_tilt * shocks[..., None] * moves - self.step_precision * moves**2
        logits += np.log(self.target_weights)
        return softmax(np.where(np.abs(moves) > self.half_width, -np.inf, logits), axis=-1)

    def simulate_return_sums(self, law: Array, horizon: int) -> Array:
        """Simulate sums of `horizon` returns from the state's `law`, as version 0.2.0 drew them."""
        rng, count, node_count = np.random.default_rng(0), 100_000, len(self.shock_scales)
        classes, spacing = np.linspace(-1, 1, 101, retstep=True)
        cumulative = self.build_transition(self.max_shock * classes[:, None]).cumsum(axis=2)

        def draw_states(law: Array, size: int) -> Array:
            return rng.choice(law.size, size, p=law.ravel() / law.sum())

        (fast, node), sums = np.divmod(draw_states(law, count), node_count), np.zeros(count)
        for _ in range(horizon):
            variances = self.variances[fast, node]
            returns = self.shocks.draw_shocks(count, rng) * np.sqrt(variances)
            is_jump = rng.random(count) < self.jump_probability
            returns[is_jump] = rng.normal(0, np.sqrt(variances[is_jump] + self.jump_variance))
            returns += self.shocks.mean
            sums += returns
            position = (self.compute_shocks(returns, node) / self.max_shock + 1) / spacing
            rows = cumulative[np.rint(position).astype(int), node, :-1]
            node = np.count_nonzero(rows < rng.random((count, 1)), axis=1)
            is_renewed = rng.random(count) > self.fast_persistence
            fast[is_renewed] = draw_states(self.fast_weights, int(is_renewed.sum()))
            is_redrawn = rng.random(count) < self.redraw_probability
            states = draw_states(self.redraw_law, int(is_redrawn.sum()))
            fast[is_redrawn], node[is_redrawn] = np.divmod(states, node_count)
        return sums


@dataclass(frozen=True, eq=False)
class QuantisedReturns(Storable):
    """`levels` (steps,) index `values` and `log_ranges`, if there are any. Level 0 is missing."""

    levels: Array
    values: Array
    log_ranges: Array | None

    @classmethod
    def from_returns(cls, returns: Array, ranges: Array | None) -> QuantisedReturns:
        """Round standardised `returns` and `ranges`, shape (n,), to the levels of version 0.2.0."""
        codes = np.clip(np.rint(np.arcsinh(returns / 0.3) / 0.12), -100, 100)
        log_ranges = np.full(len(returns), np.nan)
        if ranges is not None:
            logs = np.log(np.where(ranges > 0, ranges, np.nan))
            log_ranges = 0.15 * np.clip(np.rint(logs / 0.15), -60, 60)
        # The first pair is that of a missing return, and infinity stands for a missing range.
        pairs = np.column_stack(
            [0.3 * np.sinh(0.12 * codes), np.nan_to_num(log_ranges, nan=np.inf)]
        )
        pairs[np.isnan(returns)] = -np.inf
        pairs, levels = np.unique(np.vstack([[-np.inf] * 2, pairs]), axis=0, return_inverse=True)
        values, log_ranges = np.where(np.isinf(pairs), np.nan, pairs).T
        return cls(levels[1:], np.nan_to_num(values), log_ranges)
