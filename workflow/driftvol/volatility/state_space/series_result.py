"""The fitted model of one series, and the quantities that describe it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from driftvol.volatility.long_run import compute_student_critical_value
from driftvol.volatility.state_space.components.breaks import Breaks
from driftvol.volatility.state_space.components.factors import FACTOR_NAMES
from driftvol.volatility.state_space.dynamics import FactorDynamics
from driftvol.volatility.state_space.inference.fitting import fit_observations
from driftvol.volatility.state_space.marginal import Marginal
from driftvol.volatility.state_space.observations import Observations

MAX_REPORTED_DEGREES = 100  # Student-t shocks with more are reported as normal; a convention
LOG_LAGS = np.linspace(-2, 16, 145)  # on which the half-life is interpolated


@dataclass(frozen=True, eq=False)
class SeriesResult:
    """The state-space fit of one series. `is_persistent` is as in `FittedModels`."""

    dynamics: FactorDynamics
    marginal: Marginal
    is_persistent: bool
    converged: bool

    @classmethod
    def from_observations(cls, observations: Observations) -> Self:
        """Fit the model. The dynamics are those of the most probable set of components."""
        fitted = fit_observations(observations)
        best, offset = fitted.posteriors[0], observations.log_variance_offset
        model = fitted.sample.build_model(best.prior.names, best.values)
        marginal = Marginal.from_models(fitted, len(observations.returns), offset)
        dynamics = FactorDynamics.from_observations(replace(model, breaks=Breaks()), observations)
        return cls(dynamics, marginal, fitted.is_persistent, best.converged)

    @property
    def step_count(self) -> int:
        """The length of the series' time line."""
        return len(self.dynamics.observations.returns)

    @property
    def fast_fraction(self) -> float:
        """The fraction of the variance of the sum u that is due to the fast factor."""
        model = self.dynamics.model
        return (model.stationary_moments[1][0].sum(axis=0) / model.scale**2).item()

    def compute_critical_value(self, level: float) -> float:
        """Compute the multiple of a standard error that gives an interval at `level`."""
        return compute_student_critical_value(level, self.marginal.errors.degrees_of_freedom)

    def describe_model(self, level: float) -> dict[str, Any]:
        """Describe the dynamics and the shocks. Intervals are at the confidence `level`."""
        model, data = self.dynamics.model, self.dynamics.observations
        factor = float(np.mean(data.coming_factors**2)) ** 0.5
        degrees, loading = 1 / model.shocks.tails.mean().item(), model.factors.loadings.sum()
        half_life, *limits = self._estimate_half_life(level)
        usual_size = factor * data.scale * np.exp(model.link.level.item() / 2)
        return {
            "persistent": self.is_persistent,
            "half_life_periods": half_life,
            "half_life_interval": limits,
            "fast_fraction": self.fast_fraction,
            "leverage": float(loading / np.sqrt(loading**2 + model.factors.noise_variances.sum())),
            "tail_degrees_of_freedom": degrees if degrees < MAX_REPORTED_DEGREES else None,
            "skew": model.shocks.skew.item(),
            "mean_return": float(factor * data.centre + model.shocks.mean.item() * usual_size),
            "jump_probability": model.jumps.probability.item(),
            "jump_size": float(model.jumps.deviation * usual_size),
            "components": self._describe_components(),
        }

    def _describe_components(self) -> dict[str, Any]:
        model = self.dynamics.model
        factors, regimes = model.factors, model.regimes
        keys = "deviation", "half_life_periods", "leverage"
        rows = np.hstack([factors.deviations, factors.half_lives, factors.leverages]).tolist()
        components: dict[str, Any] = {
            name: dict(zip(keys, row, strict=True))
            for name, row in zip(FACTOR_NAMES, rows, strict=True)
        }
        components["jumps"] = {"persistent_fraction": model.jumps.persistent_fraction.item()}
        if len(regimes.levels) > 1:
            volatilities = self.dynamics.to_volatility(model.to_log_variance(regimes.levels[:, 0]))
            components["regimes"] = {
                "volatilities": volatilities.tolist(),
                "weights": regimes.weights[:, 0].tolist(),
                "redraw_probability": regimes.redraw_probability.item(),
            }
        return components

    def _estimate_half_life(self, level: float) -> list[float]:
        """Return the half-life in steps and its limits, by the delta method on its log."""
        errors = self.marginal.parameter_errors
        correlations = errors.model.compute_autocorrelation(np.exp(LOG_LAGS))
        logs = np.array([[np.interp(-1 / 2, -lane, LOG_LAGS)] for lane in correlations.T])
        error = self.compute_critical_value(level) * np.linalg.norm(errors.propagate(logs))
        return np.exp(logs[0] + min(error, np.log(self.step_count)) * np.array([0, -1, 1])).tolist()
