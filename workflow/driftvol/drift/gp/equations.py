"""Estimating equations: sum of weight * splines(instrument) * (response - drift integral) = 0."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from driftvol.datasets.increments import Increments
from driftvol.drift.gp.splines import LocatedStates, Spline, SplineBasis
from driftvol.drift.measurement import compute_truncated_moments
from driftvol.drift.transitions.schemes import TransitionScheme
from driftvol.numerics.arrays import Array
from driftvol.numerics.recursion import solve_linear_recursion
lazy from driftvol.drift.gp import compiled

# Chosen during development.
OUTLIER_Z_SCORE = 6.0
INITIAL_RELAXATION_RATE = 0.3  # per median step
MAX_SHARED_FRACTION = 0.495  # of a residual's variance, shared with a neighbour; pure noise has 0.5
# With measurement noise, steps that are predicted to start nearer to a limit of the field of view
# are left out. In standard deviations of a step, and at most this fraction of the range.
EXIT_DISTANCE, MAX_EXIT_FRACTION = 2.8, 0.35
# Numerical guards for splines without data: relative to each diagonal entry, and to their median.
RELATIVE_RIDGE, GLOBAL_RIDGE = 1e-7, 1e-12


@dataclass(frozen=True, eq=False)
class IterationState:
    """The current estimates, with time in units of the median step.

    Attributes
    ----------
    basis : SplineBasis
    scheme : TransitionScheme
    drift, correction : ndarray of shape (size,), or None
        Spline coefficients of the drift and of `scheme.compute_correction`.
    slope : ndarray of shape (size,), or None
        Of the drift at the nodes, over one step's standard deviation.
    log_variance : Spline or None
        Of a residual, per unit of dt + 2 * noise_time.
    shared_variance : ndarray of shape (size,), or None
        Minus the covariance of successive residuals, if there is measurement noise or blur.
    noise_time : float
        The typical `shared_variance` divided by s^2.
    uses_prediction : bool
        Whether the instruments are predictions of the starts, which are free of their noise.
    field_of_view : ndarray of shape (2,), or None
        The limits beyond which the end of a step is not recorded.
    jump_variance : float
        Added to a residual's variance in the test for outliers.
    relaxation_rate, nonlinearity : float
        The root mean squares of b' and of b'' s.
    """

    basis: SplineBasis
    scheme: TransitionScheme
    drift: Array | None = None
    correction: Array | None = None
    slope: Array | None = None
    log_variance: Spline | None = None
    shared_variance: Array | None = None
    noise_time: float = 0.0
    uses_prediction: bool = False
    field_of_view: Array | None = None
    jump_variance: float = 0.0
    relaxation_rate: float = INITIAL_RELAXATION_RATE
    nonlinearity: float = 0.0


@dataclass(frozen=True, eq=False)
class LocatedIncrements:
    """Whole clusters of increments, with their `bounds` and their locations among the knots."""

    data: Increments
    bounds: Array
    basis: SplineBasis

    @cached_property
    def start(self) -> LocatedStates:
        return self.basis.locate(self.data.start)

    @cached_property
    def end(self) -> LocatedStates:
        return self.basis.locate(self.data.end)


class EquationTerms:
    """Each increment's terms in the equations, at the estimates in `state`."""

    def __init__(self, located: LocatedIncrements, state: IterationState) -> None:
        data, scheme, drift = located.data, state.scheme, state.drift
        self.located, self.data, self.state = located, data, state
        self.response = self.residual = data.change
        self.instrument_states = self.variance_states = located.start
        self.usable = np.ones(len(data), dtype=bool)
        self.dt = dt = data.constant_step or data.dt
        self.duration = dt + 2 * state.noise_time
        self.variance_ratio: Array | float = 1.0
        instrument, shift = data.start, np.zeros(1)
        if drift is not None:
            shift = instrument_shift = self._integrate(located.start, drift)
            if state.uses_prediction:
                instrument = self._predict_starts(shift)
                self.instrument_states = self.variance_states = state.basis.locate(instrument)
                self.usable = np.append(False, data.follows[1:])
                instrument_shift = self._integrate(self.instrument_states, drift)
            if scheme.variance_offset:
                offset = instrument_shift * scheme.variance_offset
                self.variance_states = state.basis.locate(instrument + offset)
            if state.correction is not None:
                difference = located.end.evaluate(state.correction)
                difference -= located.start.evaluate(state.correction)
                self.response = self.response + dt**2 * difference
            integral = scheme.average_endpoints(shift, lambda: self._integrate(located.end, drift))
            self.residual = self.response - integral
        if state.field_of_view is not None:
            self._correct_for_exits(instrument + shift, state.field_of_view)

    def _integrate(self, states: LocatedStates, drift: Array) -> Array:
        """Compute `drift` at `states` times dt. A constant step is 1."""
        values = states.evaluate(drift)
        return values if self.data.constant_step else values * self.dt

    def _predict_starts(self, shift: Array) -> Array:
        """Predict each start from earlier observations, by a steady-state Kalman filter.

        The prediction is independent of the measurement noise and the blur in that start.
        """
        gain = 2 / (1 + np.sqrt(1 + 4 * max(self.state.noise_time, 0)))
        follows = np.append(False, self.data.follows[1:])
        inputs = np.roll(shift - self.data.change, 1) * follows
        return self.data.start + solve_linear_recursion((1 - gain) * follows, inputs)

    def _correct_for_exits(self, expected_end: Array, limits: Array) -> None:
        """Condition on the end of each step being within `limits`, linearised in the drift."""
        deviation, basis = np.sqrt(self._untruncated_variance), self.state.basis
        if self.state.uses_prediction:
            # The noisy start is selected too, so a truncated normal does not describe the step.
            margin = np.minimum(EXIT_DISTANCE * deviation, MAX_EXIT_FRACTION * basis.width)
            self.usable &= (expected_end > limits[0] + margin) & (expected_end < limits[1] - margin)
            return
        shift, self.variance_ratio = compute_truncated_moments(expected_end, deviation, limits)
        residual = (self.residual - shift) / self.variance_ratio
        self.response, self.residual = self.response - self.residual + residual, residual

    @cached_property
    def _untruncated_variance(self) -> Array:
        assert self.state.log_variance is not None
        log_variance = self.variance_states.evaluate(self.state.log_variance.coefficients)
        return compiled.exponentiate_in_place(log_variance) * self.duration

    @cached_property
    def variance(self) -> Array:
        """The variance of each residual."""
        variance = self._untruncated_variance
        return variance if self.state.field_of_view is None else variance / self.variance_ratio

    @cached_property
    def outlier_variance(self) -> Array:
        """The squared residual from which a step is an outlier, given that it is not zero."""
        return OUTLIER_Z_SCORE**2 * (self.variance + self.state.jump_variance)

    @property
    def shared_states(self) -> LocatedStates:
        """Estimates (n - 1,) of the state between successive steps, free of its noise."""
        return (
            self.instrument_states[1:] if self.state.uses_prediction else self.variance_states[:-1]
        )

    @cached_property
    def step_weights(self) -> Array | float:
        """The scheme's discount for steps longer than the median."""
        if self.data.constant_step is not None:
            return 1.0
        return self.state.scheme.compute_step_weights(self.data.dt, self.state.relaxation_rate)

    def compute_weights(self) -> Array:
        """Compute each increment's weight in the equations, which is zero for outliers."""
        mask = self.usable
        if self.state.drift is not None:
            mask = mask & (self.residual**2 < self.outlier_variance)
        weights = self.step_weights * self.dt / self.variance
        weights[~mask] = 0
        return weights


@dataclass(eq=False)
class EstimatingEquations:
    """`score` = `jacobian` @ coefficients + an error with `covariance`."""

    score: Array
    jacobian: Array
    covariance: Array
    outlier_count: int = 0

    def __add__(self, other: EstimatingEquations) -> EstimatingEquations:
        return EstimatingEquations(*(term + vars(other)[name] for name, term in vars(self).items()))

    @classmethod
    def from_chunk(cls, chunk: LocatedIncrements, state: IterationState) -> EstimatingEquations:
        """Sum the terms of `chunk`."""
        size = state.basis.size
        total = cls(np.zeros(size), np.zeros((size, size)), np.zeros((size, size)))
        total._add_terms(EquationTerms(chunk, state))
        return total

    def _add_terms(self, terms: EquationTerms) -> None:
        state, located = terms.state, terms.located
        instruments, weights = terms.instrument_states, terms.compute_weights()
        self.outlier_count += int(np.count_nonzero(terms.usable & (weights == 0)))
        self.score += instruments.sum_rows(weights * terms.response)
        time_weights = weights * terms.dt
        at_start = instruments.compute_cross_product(time_weights, located.start)
        self.jacobian += state.scheme.average_endpoints(
            at_start, lambda: instruments.compute_cross_product(time_weights, located.end)
        )
        if instruments is located.start and np.ndim(terms.step_weights) == 0:
            self.covariance += at_start  # here weights^2 * variance equals time_weights
        else:
            variances = weights**2 * terms.variance
            self.covariance += instruments.compute_cross_product(variances, instruments)
        if state.shared_variance is None:
            return
        shared = terms.instrument_states.evaluate(state.shared_variance)
        if state.uses_prediction:
            limit = MAX_SHARED_FRACTION * np.minimum(terms.variance[1:], terms.variance[:-1])
            products = np.clip(shared[1:], -limit, limit) * weights[1:] * weights[:-1]
            adjacent = instruments[1:].compute_cross_product(products, instruments[:-1])
            self.covariance -= adjacent + adjacent.T
        else:
            # No earlier observation can be the instrument. By Stein's identity, the noise in the
            # start adds -variance * (weight * spline)' to the expected score: remove that.
            deviation = np.sqrt(np.maximum(shared, 0))
            for sign in (-1, 1):
                shifted = state.basis.locate(terms.data.start + sign * deviation)
                assert state.log_variance is not None
                own, other = (
                    states.evaluate(state.log_variance.coefficients)
                    for states in (located.start, shifted)
                )
                terms_at_shift = weights * np.exp(own - other) * deviation / 2
                self.score += sign * shifted.sum_rows(terms_at_shift)
                self.covariance += shifted.compute_cross_product(terms_at_shift**2, shifted)


def compute_whitener(covariance: Array) -> Array:
    """Compute W such that W (`covariance` + ridge) W' is the identity."""
    diagonal = np.diag(covariance)
    ridge = np.diag(RELATIVE_RIDGE * diagonal + GLOBAL_RIDGE * np.median(diagonal[diagonal > 0]))
    return dtrtri(np.linalg.cholesky(covariance + ridge), lower=1)[0]
