"""Exposure: each position is the mean of the state over a time, as in a camera's frame.

Such means have the covariances of the state itself, except that the variance of each is lower by
s s' * exposure / 6. The filter therefore takes an exposure as noise of that negative variance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.drift.components.base import Component, describe_interval
from driftvol.drift.steps import Steps
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel, Workspace, count_dimensions
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.small_matrices import compute_packed_index

PRIOR_PROBABILITY = 0.15  # lower than for noise, since users know their exposure; a convention
FULL_FRAME_PROBABILITY = 0.5  # that an exposure lasts the whole step, as most do; a convention
# An exposure of a whole step correlates successive steps by this, and no others. The data may
# exceed that by this many standard errors.
MAX_CORRELATION, BLUR_Z_SCORE = 0.25, 2.5
JITTER_TOLERANCE = 0.1  # relative: allows for jitter in timestamps; a convention


@dataclass(frozen=True, eq=False)
class Exposure(Component):
    """An exposure of `duration`, with its `limits` (2, 1) if it was estimated."""

    name, needs_filter = "exposure", True
    duration: float
    limits: Array | None = None

    def require_plausible(self, steps: Steps) -> None:
        """Raise InputError if the exposure is longer than one of `steps`."""
        if self.duration > steps.dt.min() * (1 + JITTER_TOLERANCE):
            raise InputError(
                f"exposure {self.duration:g} exceeds the shortest time step, "
                f"{steps.dt.min():g}: give both in the same unit"
            )

    def describe(self) -> dict[str, Any]:
        return {"duration": describe_interval(np.array([self.duration]), self.limits)}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        return model._replace(exposure=model.exposure + self.duration / units.time)

    @property
    def averaging_time(self) -> float:
        return self.duration


def is_like_blur(autocorrelation: Array) -> bool:
    """Tell whether an exposure could explain residuals with these correlations and z-scores.

    Inertia and trends correlate successive steps too, but more strongly or at longer lags.
    """
    (first, second), (first_z_score, second_z_score) = autocorrelation[:, :2]
    is_too_strong = (first - MAX_CORRELATION) * first_z_score > BLUR_Z_SCORE * first > 0
    return not (
        is_too_strong or (second_z_score > BLUR_Z_SCORE and second > MAX_CORRELATION * first)
    )


@compile_kernel
def set_blur_covariance(work: Workspace) -> None:
    """Set `work.noise` and its derivatives to those that the exposure gives."""
    _, k, _, width = count_dimensions(work)
    factor = -work.exposure / 6
    for i in range(k):
        for j in range(i + 1):
            row = compute_packed_index(i, j)
            work.noise[i, j] = work.noise[j, i] = factor * work.diffusion[i, j]
            for index in range(width):
                work.noise_tangent[row, index] = factor * work.diffusion_tangent[row, index]
            work.noise_tangent[row, width - 1] = -work.diffusion[i, j] / 6
