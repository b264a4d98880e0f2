"""The scalar fit's estimating equations, for each component of a drift field.

They are: sum of weight * splines(instrument) * (change - integral of the drift) = 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftvol.drift.gp.equations import compute_whitener
from driftvol.drift.transitions.schemes import STIFFNESS_LIMIT, EulerScheme, TransitionScheme
from driftvol.drift.vector.basis import LocatedPoints, TensorBasis
from driftvol.drift.vector.increments import VectorIncrements
from driftvol.drift.vector.result import complete_flow
from driftvol.numerics.arrays import Array
from driftvol.numerics.recursion import solve_linear_recursion

# All chosen during development.
MIN_RELATIVE_INFORMATION = 1e-4  # of the median: splines with less give no equation
PREDICTION_SUBSTEP_COUNT = 3  # Euler steps in one step, stable up to a rate of 6 / dt
STENCIL_RATIO = 0.6  # of a finite difference to a step's standard deviation
AUTOREGRESSION_RATIO = 3  # of its order to that of the moving average


@dataclass(frozen=True, eq=False)
class LocatedSteps:
    """The `data`, located in `basis`, and the `scheme` that integrates a drift over each step."""

    data: VectorIncrements
    basis: TensorBasis
    scheme: TransitionScheme

    @cached_property
    def start(self) -> LocatedPoints:
        return self.basis.locate(self.data.start)

    @cached_property
    def end(self) -> LocatedPoints:
        return self.basis.locate(self.data.end)

    @cached_property
    def change(self) -> Array:
        """The change of the fitted coordinates in each step, shape (n, k)."""
        return (self.data.end - self.data.start)[:, self.data.fitted].copy()

    def compute_residuals(self, drift: Array) -> Array:
        """Compute each change less the scheme's integral of `drift` (k, size), shape (n, k)."""
        at_start = self.start.evaluate(drift)
        mean = self.scheme.average_endpoints(at_start, lambda: self.end.evaluate(drift))
        return self.change - mean * self.data.dt[:, None]

    def compute_flow(self, drift: Array, states: Array) -> Array:
        """Compute the rate of change (m, d) of all the coordinates at `states` (m, d)."""
        return complete_flow(self.basis.evaluate(drift, states), states)

    def compute_correction(self, drift: Array, covariance: Array) -> tuple[Array, Array]:
        """Compute the Euler-Maclaurin term that the trapezoid rule lacks.

        Parameters
        ----------
        drift : ndarray, shape (k, size)
        covariance : ndarray, shape (k, k)
            A typical value of s s'.

        Returns
        -------
        correction : ndarray, shape (n, k)
            What to add to each residual.
        rates : ndarray, shape (n,)
            The spectral radius of the flow's Jacobian at each start, times the median step.
        """
        data, basis, nodes = self.data, self.basis, self.basis.nodes
        full = np.zeros((data.dimension, data.dimension))
        full[data.fitted, data.fitted] = covariance
        # Finite differences on the scale of a step's standard deviation, the data's resolution.
        deltas = np.maximum(
            STENCIL_RATIO * np.sqrt(np.diag(full) * data.median_step), basis.node_spacing / 2
        )
        offsets = deltas * np.eye(data.dimension)[:, None]

        def evaluate(offset: Array | float) -> Array:
            return self.compute_flow(drift, nodes + offset)

        flow = evaluate(0.0)
        jacobian, generator = np.empty((*flow.shape, data.dimension)), np.zeros_like(flow)
        for i, offset in enumerate(offsets):
            below, above, delta = evaluate(-offset), evaluate(offset), deltas[:, i, None]
            jacobian[:, :, i] = (above - below) / (2 * delta)
            generator += full[i, i] / 2 * (above - 2 * flow + below) / delta**2
            for j, other in enumerate(offsets[:i]):
                mixed = evaluate(offset + other) + evaluate(-offset - other)
                mixed -= evaluate(offset - other) + evaluate(other - offset)
                generator += full[i, j] * mixed / (4 * delta * deltas[:, j, None])
        generator += np.matvec(jacobian, flow)  # the Ito generator, applied to the flow
        rates = np.abs(np.linalg.eigvals(jacobian)).max(axis=1, keepdims=True) * data.median_step
        start_rates = self.start.evaluate(rates.T)[:, 0]
        if isinstance(self.scheme, EulerScheme):
            return np.zeros_like(self.change), start_rates
        damping, dt = 1 / (12 + 12 * (rates / STIFFNESS_LIMIT) ** 4), data.dt[:, None]
        term = basis.interpolate(generator[:, data.fitted] * damping)
        correction = dt**2 * (self.end.evaluate(term) - self.start.evaluate(term))
        if data.order == 2:
            # The mean of two positions exceeds the mean position between them by a dt^2 / 12.
            term = basis.interpolate(jacobian[:, 1, :1] * flow[:, 1:] * damping)
            correction += dt**3 * (self.start.evaluate(term) + self.end.evaluate(term)) / 2
        return correction, start_rates

    def predict_starts(self, drift: Array, noise_ratios: Array, lag: int) -> Array:
        """Predict each start (n, d) from the starts at least `lag` steps before it.

        The filter is a steady-state Kalman filter for each coordinate. `noise_ratios` (d,) is the
        variance of its measurement noise over that of one step of its diffusion.
        """
        data = self.data
        dt, follows = data.dt[:, None], data.follows
        shift = self.compute_flow(drift, data.start) * dt
        gains = 2 / (1 + np.sqrt(1 + 4 * noise_ratios))
        states = np.empty_like(data.start)
        for index, gain in enumerate(gains):
            start = data.start[:, index]
            inputs = np.where(
                follows, gain * start + (1 - gain) * np.roll(shift[:, index], 1), start
            )
            states[:, index] = solve_linear_recursion((1 - gain) * follows, inputs)
        for _ in range(lag):
            for _ in range(PREDICTION_SUBSTEP_COUNT):
                states += self.compute_flow(drift, states) * (dt / PREDICTION_SUBSTEP_COUNT)
                states = self.basis.clip_states(states)
            states = np.where(follows[:, None], np.roll(states, 1, axis=0), data.start)
        return states


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """One component's equations, linearised and whitened.

    Attributes
    ----------
    rows : ndarray of int, shape (r,)
        The splines that have data, which are the same for all components.
    whitener : ndarray, shape (r, r)
    design : ndarray, shape (r, size)
    """

    rows: Array
    whitener: Array
    design: Array

    def whiten_scores(self, scores: Array) -> Array:
        """Whiten `scores` (..., size), the sums of weight * splines(instrument) * residual."""
        return scores[..., self.rows] @ self.whitener.T


def build_systems(
    steps: LocatedSteps,
    instruments: Array | None,
    residuals: Array | None,
    weights: Array,
    error_covariances: Array,
) -> tuple[LocatedPoints, list[LinearSystem]]:
    """Build the linear system of each of k components.

    The states in the Jacobian contain the same noise as the residuals. With hundreds of
    instruments, that would bias the drift by their number over the number of steps. So each step
    is averaged with its antithetic one, whose noise has the opposite sign.

    Parameters
    ----------
    steps : LocatedSteps
    instruments : ndarray of shape (n, d), or None
        Predictions of the starts that are independent of the residuals. None means the starts.
    residuals : ndarray of shape (n, k), or None
        None means no antithetic steps, as is right while the residuals are not yet noise.
    weights : ndarray, shape (n, k)
    error_covariances : ndarray, shape (lags, n, k)
        Of each residual with that of the step 0, 1, ... before it.

    Returns
    -------
    located : LocatedPoints
        The instruments.
    systems : list of LinearSystem
    """
    data, locate = steps.data, steps.basis.locate
    located = steps.start if instruments is None else locate(instruments)
    time_weights = weights * data.dt[:, None]
    if residuals is not None:
        innovations = _list_innovations(data, residuals, weights, len(error_covariances) - 1)
        projector = np.linalg.pinv(innovations.T @ innovations, hermitian=True)

    def average_antithetic(points: LocatedPoints, states: Array) -> Array:
        if residuals is None:
            return located.compute_cross_products(time_weights, points)
        errors = states - (data.start if instruments is None else instruments)
        antithetic = states - innovations @ (2 * projector @ (innovations.T @ errors))
        return located.compute_cross_products(time_weights / 2, points, locate(antithetic))

    variances = weights**2 * error_covariances[0]
    covariance = located.compute_cross_products(variances, located)
    if instruments is not None:
        at_start = average_antithetic(steps.start, data.start)
    elif np.allclose(variances, time_weights, atol=0):
        at_start = covariance
    else:
        at_start = located.compute_cross_products(time_weights, located)
    jacobian = steps.scheme.average_endpoints(
        at_start, lambda: average_antithetic(steps.end, data.end)
    )
    for lag, values in enumerate(error_covariances[1:], 1):
        shared = weights[lag:] * weights[:-lag] * values[lag:]
        products = located[lag:].compute_cross_products(shared, located[:-lag])
        covariance = covariance + products + products.mT
    diagonals = np.diagonal(covariance, axis1=1, axis2=2)
    information = (diagonals / diagonals.sum(axis=1, keepdims=True)).sum(axis=0)
    threshold = MIN_RELATIVE_INFORMATION * np.median(information[information > 0])
    rows, systems = np.flatnonzero(information > threshold), []
    for derivative, matrix in zip(jacobian, covariance, strict=True):
        whitener = compute_whitener(matrix[np.ix_(rows, rows)])
        systems.append(LinearSystem(rows, whitener, whitener @ derivative[rows]))
    return located, systems


def _list_innovations(data: VectorIncrements, residuals: Array, weights: Array, lag: int) -> Array:
    """List the noise that arrives after each instrument is known, shape (n, k (lag + 1)).

    The residuals are a moving average of order `lag`, which an autoregression whitens.
    """
    linked = [data.find_linked(shift) for shift in range(lag * AUTOREGRESSION_RATIO + 1)]

    def stack_lags(values: Array, shifts: range) -> Array:
        return np.array([np.roll(values, shift) * linked[shift] for shift in shifts])

    columns = []
    for values, weight in zip(residuals.T, weights.T, strict=True):
        values = values * (weight > 0)
        values /= np.abs(values).max() or 1.0
        if lag:
            earlier = stack_lags(values, range(1, len(linked)))
            values -= np.linalg.lstsq(earlier @ earlier.T, earlier @ values)[0] @ earlier
        columns.append(stack_lags(values, range(lag + 1)))
    return np.vstack(columns).T
