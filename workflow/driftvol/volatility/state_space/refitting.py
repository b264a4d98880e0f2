"""Fits of successive windows of one series, each from the parameters of the last."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.volatility.measurements import MEASUREMENT_NAMES
from driftvol.volatility.state_space.components.breaks import Breaks
from driftvol.volatility.state_space.dynamics import FactorDynamics
from driftvol.volatility.state_space.inference.fitting import MAX_STEP_COUNT, fit_observations
from driftvol.volatility.state_space.inference.likelihood import Sample
from driftvol.volatility.state_space.inference.posterior import Posterior, refine_mode
from driftvol.volatility.state_space.observations import Observations

# The components and the prior variances are chosen anew once this fraction of a window is new. By
# then the evidence for them has changed by about its standard deviation.
MAX_NEW_FRACTION = 1 / 3


@dataclass(frozen=True, eq=False)
class WindowFit:
    """The `posterior` for `observations`, `age` returns after its components were chosen."""

    observations: Observations
    posterior: Posterior
    age: int = 0

    @classmethod
    def from_observations(cls, observations: Observations) -> Self:
        """Fit as `fit_volatility` does."""
        return cls(observations, fit_observations(observations).posteriors[0])

    def refit_window(self, observations: Observations, new_count: int) -> Self:
        """Fit `observations`, of which the last `new_count` returns are new."""
        earlier, age = self.observations, self.age + new_count
        is_outdated = age >= MAX_NEW_FRACTION * np.count_nonzero(~np.isnan(observations.increments))
        if is_outdated or observations.measurement_names != earlier.measurement_names:
            return self.from_observations(observations)
        # Each window has its own units, in which these are the same parameters.
        start, shift = self.posterior.named_values, 2 * np.log(earlier.scale / observations.scale)
        start["level"] += shift
        changes = earlier.measurement_offsets - observations.measurement_offsets
        for name in observations.measurement_names:
            start[f"{name}_bias"] += changes[MEASUREMENT_NAMES.index(name)] - shift
        sample = _build_sample(observations).select_segments(MAX_STEP_COUNT)
        return type(self)(observations, refine_mode(sample, self.posterior, start), age)

    def build_dynamics(self) -> FactorDynamics:
        """Filter the window."""
        posterior = self.posterior
        model = _build_sample(self.observations).build_model(
            posterior.prior.names, posterior.values
        )
        return FactorDynamics.from_observations(replace(model, breaks=Breaks()), self.observations)


def _build_sample(observations: Observations) -> Sample:
    return Sample(*observations.select(), observations.rounding_variance, [])
