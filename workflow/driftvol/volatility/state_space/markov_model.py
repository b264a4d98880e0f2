"""The hidden Markov model of one series as evaluated arrays, whatever parameters gave them."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.chain_kernels import build_transition
from driftvol.volatility.state_space.emission import EmissionLaw
from driftvol.volatility.state_space.ranges import RangeLaw


@dataclass(frozen=True, eq=False)
class MarkovModel(Storable):
    """The state is a fast chain of f states and a slow chain of k. Returns are standardised.

    Attributes
    ----------
    log_variances : ndarray, shape (f, k)
        log V in each state.
    emission_law : EmissionLaw
    range_law : RangeLaw or None
        Without it, high-low ranges are ignored.
    redraw_probability : float
        That the next state is an independent draw from `redraw_law`.
    redraw_law : ndarray, shape (f, k)
        Also the law of the first state.
    fast_persistence : float
        The probability that the fast chain keeps its state, and does not draw from `fast_weights`.
    fast_weights : ndarray, shape (f,)
    step_tilt, step_precision, half_width, target_weights : float, float, int, ndarray of shape (k,)
        After a shock z, the slow chain moves from i to i + d, for |d| <= half_width, in proportion
        to exp(step_tilt z d - step_precision d^2) target_weights[i + d].
    shock_scales : ndarray, shape (k,)
        What a return is divided by to give its shock.
    max_shock : float
        Shocks far above it are jumps, and have no leverage.
    """

    log_variances: Array
    emission_law: EmissionLaw
    range_law: RangeLaw | None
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
    def fast_transition(self) -> Array:
        """The transition matrix of the fast chain."""
        weights, persistence = self.fast_weights, self.fast_persistence
        return persistence * np.eye(len(weights)) + (1 - persistence) * weights

    def compute_shocks(self, returns: Array, nodes: Array | slice = slice(None)) -> Array:
        """Compute the shock z of `returns` at the slow `nodes`, which broadcast with them."""
        shocks = returns / self.shock_scales[nodes]
        return shocks / (1 + np.square(np.square(shocks / self.max_shock)))

    def build_transition(self, shocks: Array) -> Array:
        """Build the slow chain's banded transition for each row of `shocks`, without redraws."""
        tilts = self.step_tilt * shocks
        return build_transition(tilts, self.step_precision, self.target_weights, self.half_width)
