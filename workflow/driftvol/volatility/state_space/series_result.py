"""The fitted model of one series, and the quantities that describe it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.chain_kernels import solve_stationary_law
from driftvol.volatility.state_space.dynamics import MarkovDynamics
from driftvol.volatility.state_space.fitting import fit_observations
from driftvol.volatility.state_space.marginal import (
    DIFFERENCE_STEP,
    Marginal,
    compute_error_covariance,
    factorise_covariance,
)
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.observations import Observations

MAX_REPORTED_DEGREES = 100  # Student-t shocks with more are reported as normal; a convention
MAX_DOUBLING_COUNT = 30  # of the lag, in the search for the half-life


@dataclass(frozen=True, eq=False)
class SeriesResult:
    """The state-space fit of one series.

    Attributes
    ----------
    observations : Observations
    model : Model
    covariance : ndarray, shape (PARAMETER_COUNT, PARAMETER_COUNT)
        Of the errors of `model.parameters`.
    dynamics : MarkovDynamics
    marginal : Marginal
    converged : bool
    """

    observations: Observations
    model: Model
    covariance: Array
    dynamics: MarkovDynamics
    marginal: Marginal
    converged: bool

    @classmethod
    def from_observations(cls, observations: Observations, dt: float) -> Self:
        """Fit the model to returns over periods of length `dt`."""
        posterior = fit_observations(observations)
        model = posterior.evaluation.model
        covariance = compute_error_covariance(posterior)
        offset = float(2 * np.log(observations.scale) - np.log(dt))
        mean_transition = model.build_mean_transition(model.compute_shock_moments())
        dynamics = MarkovDynamics(model.markov_model, mean_transition, observations, offset)
        marginal = Marginal.from_smoother(model, dynamics.smoother, covariance, offset)
        return cls(observations, model, covariance, dynamics, marginal, posterior.converged)

    @property
    def step_count(self) -> int:
        """The length of the series' time line."""
        return len(self.observations.levels)

    @property
    def fast_fraction(self) -> float:
        """The fraction of the variance of log V that is due to the fast component."""
        fast_variance = self.model.parameters[index.FAST_VARIANCE]
        return float(fast_variance / self.marginal.law.covariance[0, 0])

    def describe_model(self, level: float) -> dict[str, Any]:
        """Describe the dynamics and the shocks. Intervals are at the confidence `level`."""
        model, observations = self.model, self.observations
        unit = observations.scale * observations.period_factor
        emission = model.emission_law
        jump_variance = emission.jump_probability * emission.jump_variance
        mean_variance = model.fast_weights @ np.exp(model.log_variances) @ self.marginal.node_mass
        degrees = 1 / model.parameters[index.TAIL]
        leverage = model.parameters[index.LEVERAGE]
        half_life = self._estimate_half_life(level) if model.is_persistent else None
        return {
            "persistent": model.is_persistent,
            "half_life_periods": half_life and half_life[0],
            "half_life_interval": half_life and half_life[1:],
            "fast_fraction": self.fast_fraction,
            "leverage": float(leverage / np.hypot(1, leverage)),
            "tail_degrees_of_freedom": float(degrees) if degrees < MAX_REPORTED_DEGREES else None,
            "skew": float(model.parameters[index.SKEW]),
            "mean_return": float(
                observations.centre * observations.period_factor
                + model.parameters[index.MEAN] * unit
            ),
            "jump_probability": emission.jump_probability,
            "jump_size": emission.jump_variance**0.5 * unit,
            "rms_volatility": float(
                np.sqrt(mean_variance + jump_variance)
                * np.exp(self.dynamics.log_variance_offset / 2)
            ),
        }

    def _estimate_half_life(self, level: float) -> list[float]:
        """Return the half-life in steps and its limits, by the delta method on its log."""
        shock_moments = self.model.compute_shock_moments()

        def compute_log_half_life(model: Model) -> float:
            transition = model.build_mean_transition(shock_moments)
            return float(np.log(_compute_half_life(model, transition)))

        centre = compute_log_half_life(self.model)
        steps = DIFFERENCE_STEP * factorise_covariance(self.covariance)
        changes = [compute_log_half_life(self.model.move_parameters(s)) - centre for s in steps]
        error = np.linalg.norm(changes) / DIFFERENCE_STEP
        half_width = min(
            self.marginal.compute_critical_value(level) * error, np.log(self.step_count)
        )
        return np.exp([centre, centre - half_width, centre + half_width]).tolist()


def _compute_half_life(model: Model, transition: Array) -> float:
    """Find the lag at which the autocorrelation of log V is 1/2, by repeated squaring."""
    mass = solve_stationary_law(transition)
    centred = model.nodes - mass @ model.nodes
    fast_variance, persistence = model.parameters[[index.FAST_VARIANCE, index.FAST_PERSISTENCE]]
    variance = mass @ centred**2 + fast_variance
    lags, decays = [0], [0.0]
    while decays[-1] < np.log(2) and len(lags) < MAX_DOUBLING_COUNT:
        lags.append(max(2 * lags[-1], 1))
        covariance = (mass * centred) @ transition @ centred
        covariance += fast_variance * persistence ** lags[-1]
        decays.append(-np.log(max(covariance / variance, np.finfo(float).eps)))
        transition = transition @ transition
    return float(np.interp(np.log(2), decays, lags))
