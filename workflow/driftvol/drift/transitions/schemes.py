"""Transition schemes: how an increment depends on the drift along its step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import exprel

from driftvol.errors import require_one_of
from driftvol.numerics.arrays import Array
from driftvol.options import define_option

# The |b'| dt at which the Euler-Maclaurin term is halved. Chosen during development; the series
# diverges beyond 2 pi.
STIFFNESS_LIMIT = 3
# The root mean squares of b' dt and of b'' s dt^(3/2) up to which the trapezoid rule's bias is
# small beside the sampling error of REFERENCE_INCREMENT_COUNT steps. Chosen during development.
MAX_RELAXATION_RATE, MAX_NONLINEARITY, REFERENCE_INCREMENT_COUNT = 0.55, 0.25, 8000
MIN_EULER_LOADING = 0.3  # bounds the noise that a given covariance implies; a numerical guard


@dataclass(frozen=True)
class TransitionScheme(ABC):
    """A quadrature rule for the integral of the drift over one step.

    Time is in units of the median step.

    Attributes
    ----------
    name : str
        The value of the option `scheme` that selects it.
    rule : str
        The name of the quadrature rule, for summaries.
    variance_offset : float
        The fraction of the expected displacement at which a step's variance is evaluated.
    """

    name: ClassVar[str]
    rule: ClassVar[str]
    variance_offset: ClassVar[float] = 0.0

    @abstractmethod
    def average_endpoints(self, at_start: Array, compute_at_end: Callable[[], Array]) -> Array:
        """Average a quantity over each step, calling `compute_at_end` only if it is needed."""

    def compute_correction(
        self, drift: Array, slope: Array, curvature: Array, variance: Array
    ) -> Array | None:
        """Compute c(x), such that the rule exceeds the integral by dt^2 (c(end) - c(start)).

        Parameters
        ----------
        drift, slope, curvature, variance : ndarray, shape (m,)
            b, b', b'' and s^2 at some states.

        Returns
        -------
        ndarray of shape (m,), or None if the rule is exact.
        """
        return None

    def compute_step_weights(self, dt: Array, relaxation_rate: float) -> Array | float:
        """Compute weights in (0, 1] that discount the steps `dt` (n,) too long for the rule."""
        return 1.0

    def is_accurate(self, relaxation_rate: float, nonlinearity: float, count: int) -> bool:
        """Tell whether the rule's bias is small beside the sampling error of `count` steps.

        `relaxation_rate` and `nonlinearity` are the root mean squares of b' and of b'' s.
        """
        return True

    def compute_residual_loadings(self, slope: Array) -> tuple[Array, Array, Array]:
        """Compute what enters a residual where the drift has `slope`.

        Returns
        -------
        start, end, diffusive : ndarray, shaped as `slope`
            The factors of the measurement noise at either end, and of s^2 in the variance.
        """
        return np.maximum(1 + slope, MIN_EULER_LOADING), np.ones_like(slope), np.ones_like(slope)


@dataclass(frozen=True)
class EulerScheme(TransitionScheme):
    """The data are Euler steps: the mean increment is exactly b(start) dt."""

    name = rule = "euler"

    def average_endpoints(self, at_start: Array, compute_at_end: Callable[[], Array]) -> Array:
        return at_start


@dataclass(frozen=True)
class TrapezoidScheme(TransitionScheme):
    """The data are in continuous time: the trapezoid rule with one Euler-Maclaurin term."""

    name, rule = "continuous", "trapezoid"
    variance_offset = 0.5

    def average_endpoints(self, at_start: Array, compute_at_end: Callable[[], Array]) -> Array:
        return (at_start + compute_at_end()) * 0.5

    def compute_correction(
        self, drift: Array, slope: Array, curvature: Array, variance: Array
    ) -> Array:
        generator = drift * slope + variance * curvature / 2  # the Ito generator, applied to b
        return generator / 12 / (1 + (slope / STIFFNESS_LIMIT) ** 4)

    def compute_step_weights(self, dt: Array, relaxation_rate: float) -> Array:
        # Below 1 for steps longer than the median; small once they exceed the relaxation time too.
        return np.minimum((1 + relaxation_rate**4) / (1 + ((relaxation_rate * dt) ** 2) ** 2), 1)

    def is_accurate(self, relaxation_rate: float, nonlinearity: float, count: int) -> bool:
        # The bias grows as the fourth power of either, and the sampling error falls as n^(-1/2).
        # For a linear drift the bias is rate^4 / 720, too small to lower that limit with n.
        scale = (REFERENCE_INCREMENT_COUNT / count) ** (1 / 8)
        is_slow = relaxation_rate < MAX_RELAXATION_RATE * max(scale, 1)
        return is_slow and nonlinearity < MAX_NONLINEARITY * scale

    def compute_residual_loadings(self, slope: Array) -> tuple[Array, Array, Array]:
        slope = np.clip(slope, -STIFFNESS_LIMIT, STIFFNESS_LIMIT)
        start, end = 1 + slope / 2 + slope**2 / 12, 1 - slope / 2 + slope**2 / 12
        return start, end, end**2 * exprel(2 * slope)


SCHEMES = {scheme.name: scheme for scheme in (TrapezoidScheme(), EulerScheme())}


def resolve_scheme(scheme: TransitionScheme | str) -> TransitionScheme:
    """Return `scheme` if it is an object, else the built-in scheme of that name."""
    if isinstance(scheme, TransitionScheme):
        return scheme
    require_one_of(scheme, SCHEMES, "scheme")
    return SCHEMES[scheme]


def define_scheme_option() -> Any:
    """Define the field `scheme` of a drift estimator."""
    description = "continuous: samples of a diffusion (default); euler: the data are Euler steps"
    return define_option(TrapezoidScheme.name, description, choices=tuple(SCHEMES))
