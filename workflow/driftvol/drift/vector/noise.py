"""Measurement noise, from the lag-1 correlation of the residuals."""

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS
from driftvol.drift.gp.residuals import Autocorrelation
from driftvol.drift.vector.increments import VectorIncrements
from driftvol.drift.vector.result import MIN_DIFFUSIVE_FRACTION
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

# All chosen during development.
DETECTION_Z_SCORE, RETENTION_Z_SCORE = 3.0, 1.5  # of a deficit of correlation
MAX_CORRELATION = 0.95  # bounds the variance inflation for positive correlation
MIN_RELATIVE_SPREAD = 0.05  # of the variance over the states, to tell how the noise depends on it


class NoiseModel:
    """The current estimate of the noise in each of k observed coordinates.

    Parameters
    ----------
    data : VectorIncrements
    noise, noise_deviation
        As in `GaussianProcessEstimator`.

    Attributes
    ----------
    is_present, is_testable : bool
    ratios : ndarray, shape (k,)
        The noise's variance over s^2.
    durations : ndarray, shape (n, k)
        Each residual's variance over s^2.
    excess_correlation : ndarray, shape (k,)
        The significant, positive lag-1 correlation that the model does not explain.
    """

    def __init__(
        self, data: VectorIncrements, noise: bool | None, noise_deviation: float | None
    ) -> None:
        self._data, self._deviation = data, noise_deviation
        self._is_tested = noise is None and noise_deviation is None
        self.is_present = bool(noise if noise_deviation is None else noise_deviation)
        self.is_testable = bool(np.count_nonzero(data.find_linked(data.order)) >= MIN_INCREMENTS)
        if self.is_present and not self.is_testable:
            raise InputError(
                f"correcting for noise needs tracks of {2 * data.order + 1} or more points"
            )
        count = data.dimension - data.order + 1
        self.excess_correlation = np.zeros(count)
        self._set_ratios(np.zeros(count))

    @property
    def expected_correlation(self) -> Array:
        """The lag-1 correlation (k,) of the residuals under this model."""
        variance, covariance = self._diffusive[:, None] + self._measured[:, None] * self.ratios
        return covariance / variance

    @property
    def factor(self) -> float:
        """The increase of the apparent s^2 per unit of noise variance."""
        return float(self._measured[0] / self._diffusive[0])

    def update(self, z_scores: Array, linked: Array, variance: Array, min_deficit: float) -> None:
        """Update the test and the estimates.

        Parameters
        ----------
        z_scores : ndarray, shape (n, k)
            The standardised residuals.
        linked : ndarray of bool, shape (n,)
            Whether a residual and the one before it are usable and adjacent.
        variance : ndarray, shape (n, k)
            Each residual's variance over `durations`.
        min_deficit : float
            The smallest deficit of correlation that counts as noise.
        """
        if not self.is_testable:
            return
        statistics = [Autocorrelation().with_residuals(column, linked) for column in z_scores.T]
        diffusive, measured = (
            factors[1] / factors[0] for factors in (self._diffusive, self._measured)
        )
        excess = np.array([statistic.values[0] for statistic in statistics]) - diffusive
        fourth_sums, square_sums = np.array([statistic.sums[1:3, 0] for statistic in statistics]).T
        scores = excess * square_sums / np.sqrt(np.maximum(fourth_sums, np.finfo(float).tiny))
        self.excess_correlation = np.clip(excess * (scores > DETECTION_Z_SCORE), 0, MAX_CORRELATION)
        if self._is_tested and self.is_present:
            # A test that is reversed once is not repeated, so that the iteration cannot cycle.
            self._is_tested = self.is_present = bool(scores.min() < -RETENTION_Z_SCORE)
        elif self._is_tested:
            self.is_present = bool(np.any((scores < -DETECTION_Z_SCORE) & (excess < -min_deficit)))
        fractions = excess / (measured - diffusive) * self.is_present
        if self._deviation:
            totals = variance * (1 + self.factor * self.ratios)
            fractions = self._deviation**2 * self.factor * np.mean(1 / totals, axis=0)
        fractions = np.clip(fractions, 0, 1 - MIN_DIFFUSIVE_FRACTION)
        self._set_ratios(fractions / (1 - fractions) / self.factor)
        # Each pair's unbiased estimate of the noise's fraction of the variance.
        products = z_scores * np.roll(z_scores, 1, axis=0)
        self._pairs = linked, (products - diffusive) / (measured - diffusive)

    def split_variance(self, totals: Array) -> Array:
        """Fit the noise's part of the apparent s^2, `totals` (n, k), as a + b * total.

        The noise is constant, with b = 0, unless the data reject that.

        Returns
        -------
        ndarray, shape (2, k)
            a and b.
        """
        parts = np.zeros((2, len(self.ratios)))
        if self._deviation or not self.is_present:
            parts[0] = (self._deviation or 0.0) ** 2 * self.factor
            return parts
        linked, estimates = self._pairs
        for index, ratio in enumerate(self.ratios * self.factor):
            inverses, fraction = 1 / totals[linked, index], ratio / (1 + ratio)
            regressor, weight = inverses / inverses.mean() - 1, 1.0
            if fraction and regressor.std() > MIN_RELATIVE_SPREAD:
                terms = regressor * (estimates[linked, index] - fraction * (1 + regressor))
                if terms.sum() < -DETECTION_Z_SCORE * np.linalg.norm(terms):
                    weight = max(1 + terms.sum() / (regressor @ regressor) / fraction, 0.0)
            parts[:, index] = weight * fraction / inverses.mean(), (1 - weight) * fraction
        return parts

    def _set_ratios(self, ratios: Array) -> None:
        """Set `ratios`, `durations` (n, k), and the mean error covariances at lags 0 and 1."""
        diffusive, measured = (factors[:2] for factors in self._data.error_covariances)
        self.ratios = ratios
        self.durations = np.column_stack([diffusive[0] + measured[0] * ratio for ratio in ratios])
        # Weighted as the products of standardised residuals are.
        durations = diffusive[0] + measured[0] * ratios.mean()
        weights = 1 / np.array([durations, np.sqrt(durations * np.roll(durations, 1))])
        weights *= self._data.follows | (not self.is_testable)
        self._diffusive, self._measured = (
            np.vecdot(weights, diffusive),
            np.vecdot(weights, measured),
        )
