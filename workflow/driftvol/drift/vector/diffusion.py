"""The covariance of the residuals as a function of the state, and the diffusion matrix."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from driftvol.drift.gp.equations import OUTLIER_Z_SCORE, compute_whitener
from driftvol.drift.vector.basis import TensorBasis
from driftvol.drift.vector.priors import TensorPriors
from driftvol.drift.vector.result import MIN_EIGENVALUE, DiffusionField
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import AveragedPosterior, average_priors

# All chosen during development.
LOG_OFFSET = 1.0  # in log(z^2 + offset): smaller is more robust, and larger more efficient
MIN_SCORE_SLOPE = 0.25  # damps the step where a few residuals dominate; Gaussian ones give 0.34
MAX_RATIO = OUTLIER_Z_SCORE**2  # of a squared residual to its variance
MAX_CONSTANT_DEGREES = 3.0  # a fit with fewer degrees of freedom is reported as a constant
CORRELATION_ITERATIONS = 3
# The log variance may exceed by this margin its range over all but this many states at each end.
LOG_VARIANCE_MARGIN, EXTREME_STATE_COUNT = 0.5, 20
MIN_RELATIVE_VARIANCE = 1e-8  # of a mean squared change: about the splines' approximation error
# A numerical guard, which keeps the matrices positive definite.
MAX_CORRELATION = 0.9999


class VarianceSmoother:
    """Fits the log variances and correlations of residuals, one scoring step at a time.

    Parameters
    ----------
    basis : TensorBasis
    priors : TensorPriors
    residuals : ndarray, shape (n, k)
        Initial residuals, each scaled to a step of unit duration.

    Attributes
    ----------
    variance : ndarray, shape (n, k)
        The current estimate for each residual.
    is_constant : bool
        Whether it shows no dependence on the state.
    """

    def __init__(self, basis: TensorBasis, priors: TensorPriors, residuals: Array) -> None:
        self._basis, self._priors = basis, priors
        self._floor = MIN_RELATIVE_VARIANCE * np.mean(residuals**2, axis=0)
        level = np.maximum(residuals.var(axis=0), self._floor)
        self._log_variance = np.outer(np.log(level), np.ones(self._basis.size))
        self._limits, self.is_constant = np.log([level, level]), True
        self.variance = np.broadcast_to(level, residuals.shape)

    def set_states(self, states: Array, mask: Array) -> None:
        """Set the `states` (n, d) of the residuals, and the `mask` (n,) of those to be used."""
        inside = self._basis.clip_states(states)
        self._located, self._mask = self._basis.locate(inside), mask[:, None].astype(float)
        self._count = np.count_nonzero(mask)
        (gram,) = self._located.compute_cross_products(self._mask, self._located)
        self._whitener = compute_whitener(gram)
        self._design = self._whitener @ gram

    def update_variance(self, residuals: Array, inflation: Array) -> float:
        """Take one step, and return the root mean square change of the log variance.

        `inflation` (k,) is the factor by which autocorrelation raises the variance of a mean of
        squared residuals.
        """
        squares = residuals**2 + self._floor
        current = np.clip(self._located.evaluate(self._log_variance), *self._limits)
        ratios = squares / np.exp(current)
        ratios = np.minimum(ratios / self._average(np.minimum(ratios, MAX_RATIO)), MAX_RATIO)
        scores = np.log(ratios + LOG_OFFSET)
        slope = np.maximum(self._average(ratios / (ratios + LOG_OFFSET)), MIN_SCORE_SLOPE)
        innovations = (scores - self._average(scores)) / slope
        level = self._average(current)
        fits = self._smooth(current - level + innovations, innovations, inflation)
        coefficients = np.array([fit.mean for fit in fits]) + level[:, None]
        values = self._located.evaluate(coefficients)
        # The smooth fit extrapolates, so the few most extreme states do not set its limits.
        ranks = [
            min(EXTREME_STATE_COUNT, len(values) // 2),
            -min(EXTREME_STATE_COUNT + 1, len(values) // 2),
        ]
        limits = np.partition(values, ranks, axis=0)[ranks]
        limits += LOG_VARIANCE_MARGIN * np.array([[-1], [1]])
        values = np.clip(values, *limits)
        # Outliers are clipped, not dropped, so that an underestimated variance can grow.
        shift = np.log(self._average(np.minimum(squares / np.exp(values), MAX_RATIO)))
        self._log_variance = coefficients + shift[:, None]
        self._limits = np.clip(limits + shift, np.log(self._floor), np.log(squares.max(axis=0)))
        values = np.clip(values + shift, *self._limits)
        self.is_constant = self._are_constant(fits)
        self.variance = np.exp(values)
        return float(np.sqrt(self._average((values - current) ** 2).max()))

    def compute_mean_variance(self) -> Array:
        """Compute the mean of `variance` over the residuals in use, shape (k,)."""
        return self._average(self.variance)

    def rescale(self, factors: Array) -> None:
        """Multiply the variance of each coordinate by its entry of `factors` (k,)."""
        self._log_variance = self._log_variance + np.log(factors)[:, None]
        self._limits, self.variance = self._limits + np.log(factors), self.variance * factors

    def build_field(
        self, residuals: Array, scale: Array, noise: Array, noise_factor: float
    ) -> DiffusionField:
        """Fit the correlations, and return the diffusion matrix.

        Its diagonal is `variance` times `scale` (k,), less the noise. `noise` (2, k) and
        `noise_factor` become its `noise_parts` and `noise_factor`.
        """
        z_scores = np.clip(residuals / np.sqrt(self.variance), -OUTLIER_Z_SCORE, OUTLIER_Z_SCORE)
        correlations, is_constant = [], self.is_constant
        for first, second in combinations(z_scores.T[:, :, None], 2):
            products, squares = first * second, (first**2 + second**2) / 2
            initial = self._average(products) / np.maximum(self._average(squares), MIN_EIGENVALUE)
            level = np.arctanh(np.clip(initial, -MAX_CORRELATION, MAX_CORRELATION))
            current = np.broadcast_to(level, products.shape)
            for _ in range(CORRELATION_ITERATIONS):
                correlation = np.clip(np.tanh(current), -MAX_CORRELATION, MAX_CORRELATION)
                innovations = (products - correlation * squares) / (1 - correlation**2)
                innovations = np.clip(innovations, -MAX_RATIO, MAX_RATIO)
                fits = self._smooth(current - level + innovations, innovations, np.ones(1))
                coefficients = fits[0].mean + level
                if self._are_constant(fits):
                    break
                is_constant, current = False, self._located.evaluate(coefficients[None])
            correlations.append(coefficients)
        return DiffusionField(
            self._basis,
            self._log_variance + np.log(scale)[:, None],
            self._limits + np.log(scale),
            noise,
            noise_factor,
            np.reshape(correlations, (-1, self._basis.size)),
            is_constant,
        )

    def _average(self, values: Array) -> Array:
        return self._mask[:, 0] @ values / self._count

    def _smooth(self, responses: Array, errors: Array, inflation: Array) -> list[AveragedPosterior]:
        """Regress each column of `responses` (n, k), whose errors are like `errors`."""
        deviations = np.sqrt(inflation * np.maximum(self._average(errors**2), MIN_EIGENVALUE))
        whitened = self._located.sum_rows(responses * self._mask) @ self._whitener.T
        fixed, priors = self._priors.constant_factor, self._priors.variance_factors
        fits = []
        for response, deviation in zip(whitened, deviations, strict=True):
            fit = average_priors(self._design / deviation, response / deviation, fixed, priors)
            fits.append(replace(fit, gain=fit.gain / deviation))
        return fits

    def _are_constant(self, fits: list[AveragedPosterior]) -> bool:
        degrees = (np.einsum("ab,ba->", fit.gain, self._design) for fit in fits)
        return all(count < MAX_CONSTANT_DEGREES for count in degrees)
