"""The skewed uncertainty of the time scale, when steps are long beside the relaxation time."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable

MAX_RATE_FACTOR = 100.0  # a convention: it stands for a rate with no upper bound
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, None]


@dataclass(frozen=True, eq=False)
class TimeScaleError(Storable):
    """The error u of log c, where c is a common factor of b and s^2.

    The stationary density does not depend on c. The data show c through the correlation
    exp(-c * decay) of successive states, so the likelihood is Gaussian in that correlation and not
    in u. A correlation that is not distinguishable from zero gives c no upper bound.

    Attributes
    ----------
    deviation : float
        The standard deviation of u in the Gaussian approximation.
    decay : float
        The step divided by the relaxation time, at least 1.
    loadings : ndarray, shape (size,)
        The covariance of a spline's coefficients with u / `deviation`.
    is_log_diffusion : bool
        Whether that spline is log s or b.
    max_factor : float
        The upper limit of c where it has no bound.
    """

    deviation: float
    decay: float
    loadings: Array
    is_log_diffusion: bool
    max_factor: float = MAX_RATE_FACTOR

    def is_bounded(self, critical_value: float) -> bool:
        """Tell whether c has an upper limit at `critical_value` standard deviations."""
        return self.decay * self.deviation * critical_value < 1

    def add_errors(self, values: Array, errors: Array, z_scores: Array) -> Array:
        """Add Gaussian `errors` to `values`, given the matching u / `deviation` in `z_scores`."""
        log_factor = self.deviation * z_scores
        correlation_ratio = 1 - self.decay * log_factor
        factor = 1 - np.log(np.maximum(correlation_ratio, np.finfo(float).tiny)) / self.decay
        factor = np.minimum(np.maximum(factor, np.exp(log_factor)), self.max_factor)
        if self.is_log_diffusion:
            return values + errors + (np.log(factor) - log_factor) / 2
        return factor * (values + errors - log_factor * values)

    def compute_limits(
        self, values: Array, errors: Array, loadings: Array, critical_value: float
    ) -> Array:
        """Compute the extremes (2, m) over the confidence ellipse of u and each of `values` (m,).

        `errors` (m,) are their standard errors, and `loadings` (m,) the parts that u explains.
        """
        along, across = critical_value * np.cos(_ANGLES), critical_value * np.sin(_ANGLES)
        independent = np.sqrt(np.maximum(errors**2 - loadings**2, 0))
        boundary = self.add_errors(values, along * loadings + across * independent, along)
        return np.array([boundary.min(axis=0), boundary.max(axis=0)])
