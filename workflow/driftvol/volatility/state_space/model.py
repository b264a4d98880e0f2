"""The hidden Markov model as a function of its parameters, and the tables of its derivatives."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.chain_kernels import (
    average_transition,
    reverse_transition,
)
from driftvol.volatility.state_space.emission import EmissionLaw
from driftvol.volatility.state_space.grid import Grid
from driftvol.volatility.state_space.markov_model import MarkovModel
from driftvol.volatility.state_space.ranges import RangeLaw
from driftvol.volatility.state_space.score_kernel import ScoreTables, compute_source_terms

# The three-point Gauss-Hermite rule, which stands for the Gaussian fast component.
FAST_NODES, FAST_WEIGHTS = np.sqrt(3) * np.array([-1.0, 0.0, 1.0]), np.array([1, 4, 1]) / 6

# All the following were chosen during development.
MAX_LEVERAGE_SHOCK = 5.0  # shocks far above this many deviations are jumps, and have no leverage
MAX_PERSISTENT_REDRAW_PROBABILITY = 0.9  # between its upper bound in a fit and one
BAND_DEVIATIONS = 3.6  # the transition is cut off beyond so many deviations of a step
MIN_TILT_VARIANCE = 0.25  # bounds the tilt where a step is much smaller than the grid spacing
MIN_LOG_MASS = -30.0  # relative to the mode; keeps float32 products normal
_DIFFERENCE_STEP = 1e-5
_SHOCK_GRID = np.linspace(-8, 8, 81)
_SHOCK_NODES, _SHOCK_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def _tabulate_kernel_variance() -> tuple[Array, Array]:
    """Log variances, ascending, of kernels exp(-precision d^2) on the integers; log precisions."""
    log_precisions = np.linspace(np.log(20), np.log(1e-3), 1000)
    squares = np.arange(1, 150) ** 2
    kernels = np.exp(-np.outer(np.exp(log_precisions), squares))
    return np.log(kernels @ squares / (0.5 + kernels.sum(axis=1))), log_precisions


_KERNEL_VARIANCES = _tabulate_kernel_variance()


def _compute_step_constants(leverage: float, log_step_variance: float) -> Array:
    """The kernel's precision, the tilt per unit of shock, and the power of the target's mass.

    With that power, the stationary law of the chain is close to the mass.
    """
    variance = math.exp(log_step_variance) / (1 + leverage**2)
    precision = math.exp(np.interp(math.log(variance), *_KERNEL_VARIANCES))
    tilt = leverage / math.sqrt(math.hypot(variance, MIN_TILT_VARIANCE))
    return np.array([precision, tilt, (1 + tilt**2 * variance) / 2])


@dataclass(frozen=True, eq=False)
class Model:
    """log V is a slow Markov chain on the nodes of `grid`, plus an optional fast component.

    The slow chain takes a Gaussian step, tilted by the shock and weighted by the mass of its
    target, or with a small probability is drawn anew. Returns and V are in standardised units.

    Attributes
    ----------
    grid : Grid
        It has k nodes.
    parameters : ndarray, shape (PARAMETER_COUNT,)
    rounding_variance : float
    range_law : RangeLaw, optional
        Without it, high-low ranges are ignored.
    """

    grid: Grid
    parameters: Array
    rounding_variance: float
    range_law: RangeLaw | None = None

    def move_parameters(self, step: Array) -> Model:
        """Return the model whose parameters are larger by `step`."""
        return replace(self, parameters=self.parameters + step)

    @property
    def is_persistent(self) -> bool:
        """False if V is drawn anew for each return."""
        return bool(self.redraw_probability < MAX_PERSISTENT_REDRAW_PROBABILITY)

    @cached_property
    def nodes(self) -> Array:
        """The values of the slow component, shape (k,)."""
        return self.grid.warp_nodes(self.parameters[index.WARP])

    def differentiate_nodes(self) -> Array:
        """Compute the derivative of `nodes` by the warp."""
        moved = self.grid.warp_nodes(self.parameters[index.WARP] + _DIFFERENCE_STEP)
        return (moved - self.nodes) / _DIFFERENCE_STEP

    @property
    def emission_law(self) -> EmissionLaw:
        """The law of a return given V."""
        return EmissionLaw.from_parameters(self.parameters, self.rounding_variance)

    @property
    def fast_weights(self) -> Array:
        """The stationary law of the fast component, which has one state if it is absent."""
        return FAST_WEIGHTS if self.parameters[index.FAST_VARIANCE] else np.ones(1)

    @property
    def log_variances(self) -> Array:
        """log V in each state, shape (fast states, k)."""
        variance = self.parameters[index.FAST_VARIANCE]
        offsets = FAST_NODES * math.sqrt(variance) if variance else np.zeros(1)
        return np.add.outer(offsets, self.nodes)

    @property
    def redraw_probability(self) -> float:
        """The probability that the next state is an independent draw."""
        return math.exp(self.parameters[index.LOG_REDRAW_PROBABILITY])

    @cached_property
    def log_mass(self) -> Array:
        """Of the law from which the slow chain starts and is redrawn, shape (k,)."""
        logits = self.grid.features @ self.parameters[index.DENSITY]
        logits = np.maximum(logits - logits.max(), MIN_LOG_MASS)
        return logits - math.log(np.exp(logits).sum())

    @cached_property
    def _step_constants(self) -> Array:
        return _compute_step_constants(*self.parameters[[index.LEVERAGE, index.LOG_STEP_VARIANCE]])

    @cached_property
    def markov_model(self) -> MarkovModel:
        """The model that the parameters give."""
        precision, tilt, power = self._step_constants
        deviation = math.exp(self.parameters[index.LOG_STEP_VARIANCE] / 2)
        return MarkovModel(
            log_variances=self.log_variances,
            emission_law=self.emission_law,
            range_law=self.range_law,
            redraw_probability=self.redraw_probability,
            redraw_law=np.outer(self.fast_weights, np.exp(self.log_mass)),
            fast_persistence=self.parameters[index.FAST_PERSISTENCE],
            fast_weights=self.fast_weights,
            step_tilt=tilt,
            step_precision=precision,
            half_width=min(int(BAND_DEVIATIONS * deviation + 1.5), len(self.nodes) - 1),
            target_weights=np.exp(power * self.log_mass),
            # From the grid before its warp, so that no parameter affects them.
            shock_scales=np.sqrt(np.exp(self.grid.nodes) + self.rounding_variance),
            max_shock=MAX_LEVERAGE_SHOCK,
        )

    def compute_shock_moments(self) -> Array:
        """Compute the mean and the deviation of the bounded shock at each node, shape (2, k)."""
        mean, variance = self.parameters[index.MEAN], np.exp(self.nodes)
        returns = mean + np.outer(_SHOCK_GRID, np.sqrt(variance + self.rounding_variance))
        weights, _ = self.emission_law.compute_densities(returns, variance)
        shocks = self.markov_model.compute_shocks(returns)
        centre = np.average(shocks, 0, weights)
        return np.array([centre, np.sqrt(np.average((shocks - centre) ** 2, 0, weights))])

    def build_mean_transition(self, shock_moments: Array) -> Array:
        """Build the matrix (k, k) of the slow chain with redraws, averaged over normal shocks."""
        banded = self.markov_model.build_transition(
            shock_moments[0] + np.outer(_SHOCK_NODES, shock_moments[1])
        )
        matrix = average_transition(banded, _SHOCK_WEIGHTS / _SHOCK_WEIGHTS.sum())
        return matrix + self.redraw_probability * (np.exp(self.log_mass) - matrix)

    def build_score_tables(
        self, level_values: Array, level_ranges: Array | None = None
    ) -> ScoreTables:
        """Tabulate the model and its derivatives for each level."""
        emission, emission_terms = self.emission_law.differentiate_log_density(
            level_values[:, None, None], np.exp(self.log_variances)
        )
        if self.range_law is not None and level_ranges is not None:
            variances = np.exp(self.log_variances)
            likelihood, slope = self.range_law.compute_likelihood(
                level_values, level_ranges, variances
            )
            emission *= likelihood
            emission_terms[..., index.FAST_VARIANCE] += slope
        by_warp = self.differentiate_nodes()
        emission_terms[..., index.WARP] = emission_terms[..., index.FAST_VARIANCE] * by_warp
        fast_variance = self.parameters[index.FAST_VARIANCE]
        emission_terms[..., index.FAST_VARIANCE] *= (
            FAST_NODES[:, None] / (2 * math.sqrt(fast_variance)) if fast_variance else 0
        )
        emission[0], emission_terms[0] = 1, 0

        node_count, mass = len(self.nodes), np.exp(self.log_mass)
        features = (
            self.grid.features
            * (self.log_mass > self.log_mass.max() + MIN_LOG_MASS + 1e-9)[:, None]
        )
        features = features - mass @ features
        target = np.arange(node_count) - node_count // 2
        target_terms = np.zeros((node_count, 3, index.LANE_COUNT), np.float32)
        target_terms[:, 0, index.DENSITY] = self._step_constants[2] * features
        lanes = [index.LEVERAGE, index.LOG_STEP_VARIANCE]
        for lane, change in zip(lanes, _DIFFERENCE_STEP * np.eye(2), strict=True):
            changed = _compute_step_constants(*self.parameters[lanes] + change)
            precision, tilt, power = (changed - self._step_constants) / _DIFFERENCE_STEP
            target_terms[:, 0, lane] = power * self.log_mass - precision * target**2
            target_terms[:, 1, lane] = tilt * target
            target_terms[:, 2, lane] = 2 * precision * target
        shocks = self.markov_model.compute_shocks(level_values[:, None])
        transition = self.markov_model.build_transition(shocks)

        stationary = np.zeros((node_count, index.LANE_COUNT), np.float32)
        stationary[:, index.VALUE], stationary[:, index.DENSITY] = mass, mass[:, None] * features
        redraw = np.zeros(index.LANE_COUNT, np.float32)
        redraw[[index.VALUE, index.LOG_REDRAW_PROBABILITY]] = self.redraw_probability
        return ScoreTables(
            emission.astype(np.float32),
            emission_terms,
            reverse_transition(transition),
            compute_source_terms(transition, shocks.astype(np.float32), target_terms),
            target_terms,
            stationary,
            redraw,
            self.fast_weights.astype(np.float32),
            np.float32(self.parameters[index.FAST_PERSISTENCE]),
        )
