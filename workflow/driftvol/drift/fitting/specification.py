"""What the user's options say about the components."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS
from driftvol.drift.components import exposure, noise
from driftvol.drift.components.base import Candidate, Component
from driftvol.drift.components.exposure import Exposure
from driftvol.drift.components.extension import MIN_PATH_COUNT, Extension
from driftvol.drift.components.forcing import Forcing
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.mobility import Mobility
from driftvol.drift.components.noise import Noise
from driftvol.drift.components.offset import Offset
from driftvol.drift.components.velocity import Velocity
from driftvol.drift.steps import Steps
from driftvol.drift.terms.covariates import Covariate
from driftvol.drift.terms.formula import Formula
from driftvol.errors import InputError, require_one_of

EXTENSIONS = Offset, Mobility, Forcing, Jumps
COMPONENT_NAMES = (
    *("noise", "exposure", "rounding", "boundary", "velocity", "outliers"),
    *(kind.name for kind in EXTENSIONS),
)


@dataclass(frozen=True)
class Specification:
    """The validated options of `GaussianProcessEstimator`.

    Attributes
    ----------
    is_euler : bool
    required, excluded : collection of str
        Names of components. The data decide on the others.
    noise_deviation, exposure : float or None
    formula : Formula or None
    covariates : tuple of Covariate
    """

    is_euler: bool
    required: Collection[str]
    excluded: Collection[str]
    noise_deviation: float | None
    exposure: float | None
    formula: Formula | None = None
    covariates: tuple[Covariate, ...] = ()

    @property
    def has_velocity(self) -> bool:
        """Whether the order is 2."""
        return "velocity" in self.required

    def list_given_components(self, steps: Steps) -> tuple[Component, ...]:
        """List the components whose size is known. Raise InputError if `steps` contradict it."""
        given: list[Noise | Exposure] = []
        if self.noise_deviation:
            given.append(Noise(np.full(steps.dimension, self.noise_deviation)))
        if self.exposure:
            given.append(Exposure(self.exposure))
        for component in given:
            component.require_plausible(steps)
        return (*given, Velocity()) if self.has_velocity and steps.dimension == 1 else tuple(given)

    def can_estimate_noise(self, steps: Steps) -> bool:
        """Tell whether enough tracks are long enough to separate noise from the dynamics."""
        order = 1 + self.has_velocity
        return bool(np.count_nonzero(steps.track_indices >= 2 * order - 1) >= MIN_INCREMENTS)

    def list_extensions(self, steps: Steps) -> list[type[Extension]]:
        """List the extensions that `steps` may have. Raise InputError if a required one cannot."""
        has_individuals = np.count_nonzero(np.diff(steps.path)) + 1 >= MIN_PATH_COUNT
        # With three points, a hidden state cannot be told from noise.
        lengths = {Offset: 4, Mobility: 3, Forcing: 4, Jumps: 2}
        kinds: list[type[Extension]] = []
        for kind in EXTENSIONS:
            needs = {
                f"{MIN_PATH_COUNT} or more paths": kind in (Offset, Mobility)
                and not has_individuals,
                f"tracks of {lengths[kind]} or more points": np.count_nonzero(
                    steps.track_indices >= lengths[kind] - 2
                )
                < MIN_INCREMENTS,
            }
            if (need := next(filter(needs.get, needs), None)) and kind.name in self.required:
                raise InputError(f"the component {kind.name!r} needs {need}")
            if not need and kind.name not in self.excluded:
                kinds.append(kind)
        return kinds

    def list_candidates(self, steps: Steps) -> list[Candidate]:
        """List the components whose size is to be estimated from `steps`, in standard units."""
        k, candidates = steps.dimension, []
        if self.noise_deviation is None:
            candidates.append(Candidate("noise", slice(0, k), None, noise.PRIOR_PROBABILITY))
        if self.exposure is None:
            limits = steps.dt.min(keepdims=True)
            candidates.append(
                Candidate(
                    "exposure",
                    slice(k, k + 1),
                    limits,
                    exposure.PRIOR_PROBABILITY,
                    exposure.FULL_FRAME_PROBABILITY,
                    exposure.is_like_blur,
                )
            )
        required = [item.require() for item in candidates if item.name in self.required]
        allowed = [candidate for candidate in candidates if candidate.name not in self.excluded]
        if self.can_estimate_noise(steps):
            return required or allowed
        if required:
            raise InputError(
                f"estimating the {required[0].name} needs tracks of "
                f"{3 + 2 * self.has_velocity} or more points"
            )
        return []


def parse_component_names(names: Any) -> list[str] | None:
    """Validate the option `components`: None, one name, or a collection of names."""
    if names is None:
        return None
    if not isinstance(names, Collection):
        raise InputError(f"components must be a list of names, not {names!r}")
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        require_one_of(name, COMPONENT_NAMES, "each of components")
    return listed
