"""Statistics of the residuals: their variance by state, and their autocorrelation."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import digamma, zeta

from driftvol.drift.gp.priors import FLAT_PRIOR_SCALE, Priors
from driftvol.drift.gp.splines import Spline
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import average_priors
lazy from driftvol.drift.gp import compiled

# All chosen during development.
LAG_COUNT = 3
MIN_BIN_COUNT = 12  # residuals in one bin of the variance
CORRELATION_Z_SCORE = 2.5  # the threshold for a significant lag-1 correlation
MAX_CORRELATION = 0.95  # bounds the variance inflation for positive correlation
MIN_NOISE_CORRELATION = 0.005  # noise that causes less biases the slope by under 1%
# How far the smoothed log variance may exceed the range of the bins: usually, and if a power law.
LOG_VARIANCE_MARGIN, POWER_LAW_MARGIN = 1, 5
# Floors on a bin's variance: relative to the median bin, to the largest, and absolute.
MEDIAN_VARIANCE_FLOOR, MAXIMUM_VARIANCE_FLOOR, ABSOLUTE_VARIANCE_FLOOR = 1e-4, 1e-12, 1e-24
MIN_DENOMINATOR = 1e-300  # a guard against division by zero


@dataclass(frozen=True, eq=False)
class Autocorrelation:
    """The autocorrelation of standardised residuals at lags 1 to LAG_COUNT.

    The rows of `sums` are the sums of lagged products, of their squares and of squared residuals,
    and the number of products.
    """

    sums: Array = field(default_factory=lambda: np.zeros((4, LAG_COUNT)))

    def with_residuals(self, residual: Array, follows: Array) -> Autocorrelation:
        """Return the sums with `residual` (n,) added. `follows` is as in `Increments`."""
        sums = compiled.sum_lagged_products(np.ascontiguousarray(residual), follows, LAG_COUNT)
        return Autocorrelation(self.sums + sums)

    @property
    def values(self) -> Array:
        """The correlation at each lag."""
        return self.sums[0] / np.maximum(self.sums[2], MIN_DENOMINATOR)

    @property
    def z_scores(self) -> Array:
        """Statistics that are standard normal if the residuals are martingale differences."""
        products, squared_products, squares, count = self.sums
        # With rare events, the sum of squared products can be far below its expectation.
        variance = np.maximum(squared_products, squares**2 / np.maximum(count, 1))
        return products / np.sqrt(np.maximum(variance, MIN_DENOMINATOR))

    def tabulate(self) -> Array:
        """Stack `values` and `z_scores`, shape (2, LAG_COUNT)."""
        return np.array([self.values, self.z_scores])

    def indicates_noise(self) -> bool:
        """Tell whether successive residuals are anticorrelated, as under measurement noise."""
        is_significant = self.z_scores[0] < -CORRELATION_Z_SCORE
        return bool(is_significant and self.values[0] < -MIN_NOISE_CORRELATION)

    def compute_variance_inflation(self) -> float:
        """Compute how much a significant positive correlation raises the variance of a sum."""
        correlation = min(self.values[0], MAX_CORRELATION) * (
            self.z_scores[0] > CORRELATION_Z_SCORE
        )
        return float((1 + correlation) / (1 - correlation))


def fit_log_variance(moments: Array, priors: Priors, centred: bool) -> Spline:
    """Smooth the log variances of bins, about each bin's mean if `centred`, else about zero.

    `moments` (6, intervals) has each knot interval's sums of 1, of the non-zero steps, of the
    position, and of the residual to the powers 1, 2 and 4.
    """
    basis = priors.basis
    count, *sums = merge_bins(moments, moments[1])
    count = np.maximum(count, 2)
    move_fraction, position, mean, square, fourth = sums / count
    move_fraction = np.maximum(move_fraction, 1 / count)
    variance = square - centred * mean**2
    # Ties, or deterministic data, can make a bin's variance zero.
    floors = MEDIAN_VARIANCE_FLOOR * np.median(variance), MAXIMUM_VARIANCE_FLOOR * square.max()
    variance = np.maximum(variance, max(*floors, ABSOLUTE_VARIANCE_FLOOR))
    # The kurtosis of the non-zero steps is pooled over the bins.
    kurtosis = move_fraction * fourth / np.maximum(square, variance) ** 2
    kurtosis = np.average(kurtosis, weights=count) / move_fraction
    # Each variance is treated as gamma-distributed, with at least the Gaussian kurtosis.
    gamma_shape = (count - centred) / np.maximum(kurtosis - 1, 2)
    weights = zeta(2, gamma_shape) ** -0.5
    response = np.log(variance) - digamma(gamma_shape) + np.log(gamma_shape)
    level = np.average(response, weights=count)
    design = basis.build_matrix(basis.to_states(position)) * weights[:, None]
    fixed = priors.build_fixed_variance_factor(FLAT_PRIOR_SCALE)
    # A centred variance is only the initial weight, for which one smooth prior is enough.
    factors = priors.pilot_factors[:1] if centred else priors.variance_factors
    fit = average_priors(design, (response - level) * weights, fixed, factors)
    margin = POWER_LAW_MARGIN if basis.is_logarithmic else LOG_VARIANCE_MARGIN
    limits = response.min() - margin, response.max() + margin
    return Spline(basis, np.clip(fit.mean + level, *limits), fit.covariance)


def merge_bins(sums: Array, counts: Array) -> Array:
    """Add up `sums` (k, m) over runs of columns whose `counts` (m,) reach MIN_BIN_COUNT."""
    starts, bin_count, remaining = [0], 0.0, counts.sum()
    for index, count in enumerate(counts.tolist(), 1):
        bin_count, remaining = bin_count + count, remaining - count
        if bin_count >= MIN_BIN_COUNT and remaining >= MIN_BIN_COUNT:
            starts.append(index)
            bin_count = 0.0
    return np.add.reduceat(sums, starts, axis=1)
