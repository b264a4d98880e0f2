"""Statistics of paths, computed alike for the data and for simulations of a fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import next_fast_len, rfft

from driftvol.numerics.arrays import Array

RESIDUAL_LAG_COUNT = 3
STATE_LAGS = (2, 4, 8, 16, 32, 64)
QUANTILE_LEVELS = np.linspace(0.025, 0.975, 39)  # at which distribution functions are compared
RESIDUAL_LIMIT = 6.0  # in standard deviations; larger residuals are clipped, so that none dominates
REFIT_DEGREE = 3  # of the polynomial in the state that is projected out, as a refit would do
# Of the periodogram. Padding locates a peak, and a slower cycle than this is a trend. The median is
# taken in blocks of frequencies, over which a spectrum without a cycle is nearly flat.
MAX_TIME_BIN_COUNT, PADDING_FACTOR, MIN_CYCLE_COUNT = 1 << 14, 3, 2
BLOCK_LENGTH, MIN_BLOCK_LENGTH = 150, 15
_TINY = 1e-12


@dataclass(frozen=True)
class PathSamples:
    """Segments of paths in k samples. Sample 0 is the data, and the others are simulated.

    Attributes
    ----------
    states : ndarray, shape (k, segments, n + 1)
        Finite everywhere.
    ranks : ndarray, shape (k, segments, n + 1)
        The value of the data's distribution function at each state.
    residuals : ndarray, shape (k, segments, n)
        Each step less its approximate mean, over its approximate standard deviation.
    observed : ndarray of bool, shape (k, segments, n)
        Which steps exist. In each segment they are the first ones.
    times : ndarray, shape (segments, n)
        At which each step starts.
    """

    states: Array
    ranks: Array
    residuals: Array
    observed: Array
    times: Array

    def compute_state_distance(self) -> Array:
        """Compute the largest distance to the simulations' mean distribution function, (k,)."""
        ends = [
            np.sort(ranks[mask])
            for ranks, mask in zip(self.ranks[..., 1:], self.observed, strict=True)
        ]
        # Midway between the data's values, which matters if those are counts.
        values = np.unique(np.quantile(ends[0], QUANTILE_LEVELS, method="nearest").round(9))
        thresholds = (values[1:] + values[:-1]) / 2
        levels = np.array(
            [np.searchsorted(sample, thresholds) / max(len(sample), 1) for sample in ends]
        )
        levels = np.arcsin(np.sqrt(levels))  # equal variances, so that the tails count too
        return np.abs(levels - levels[1:].mean(axis=0)).max(axis=1, initial=0)

    def compute_residual_autocorrelation(self) -> Array:
        """Compute the correlation of residuals at lags from 1, shape (k, RESIDUAL_LAG_COUNT)."""
        residuals, lags = self._standardised, range(1, RESIDUAL_LAG_COUNT + 1)
        return np.column_stack(
            [self._average(residuals[..., lag:] * residuals[..., :-lag], lag) for lag in lags]
        )

    def compute_log_variogram(self) -> Array:
        """Compute the log mean squared change of rank at STATE_LAGS over that at lag 1, (k, j)."""
        lags = [1, *(lag for lag in STATE_LAGS if 2 * lag <= self.observed.shape[-1])]
        squares = [
            self._average((self.ranks[..., lag:] - self.ranks[..., :-lag]) ** 2, lag - 1)
            for lag in lags
        ]
        logs = np.log(np.column_stack(squares) + _TINY)
        return logs - logs[:, :1]

    def compute_tail_weight(self) -> Array:
        """Compute log(root mean square / mean absolute value) of the residuals, shape (k,)."""
        return -np.log(self._average(np.abs(self._standardised)) + _TINY)

    def compute_path_spread(self) -> Array:
        """Compute three logs of the spread between segments, shape (k, 3).

        They are of the mean state over the spread within segments, of the mean residual, and of
        the mean absolute residual.
        """
        counts = self.observed.sum(axis=2)
        centred_ranks, sizes = map(
            self._standardise, (self.ranks[..., 1:], np.abs(self._standardised))
        )
        between = [
            np.sum(values.sum(axis=2) ** 2 / np.maximum(counts, 1), axis=1)
            / counts.sum(axis=1).clip(1)
            for values in (centred_ranks, self._standardised, sizes)
        ]
        between[0] /= np.maximum(1 - between[0], _TINY)
        return np.log(np.column_stack(between) + _TINY)

    def compute_time_correlation(self) -> Array:
        """Compute the correlation of time with the residuals and with their sizes, (k, 2)."""
        times = (self.times - self.times.min()) / max(np.ptp(self.times), np.finfo(float).tiny)
        times = self._standardise(self._remove_state_dependence(times * self.observed))
        sizes = self._standardise(self._remove_state_dependence(np.abs(self._standardised)))
        return np.column_stack(
            [self._average(times * values) for values in (self._standardised, sizes)]
        )

    def find_cycle(self, step: float) -> tuple[Array, float, float]:
        """Find the peak of the residuals' periodogram over its local median.

        Returns the log of that ratio (k,), and for the data the period and the fraction of the
        variance that the cycle explains. `step` is the typical one.
        """
        width = max(step, np.ptp(self.times) / MAX_TIME_BIN_COUNT)
        bins = np.rint((self.times - self.times.min()) / width).astype(np.intp).ravel()
        length = next_fast_len(PADDING_FACTOR * (int(bins.max()) + 1), real=True)
        first = int(MIN_CYCLE_COUNT * length / (bins.max() + 1))
        sums = np.array(
            [np.bincount(bins, sample.ravel()) for sample in self._standardised], np.float32
        )
        power = np.abs(rfft(sums, length))[:, first:-1] ** 2 + _TINY
        if (block_count := max(power.shape[1] // BLOCK_LENGTH, 1)) * MIN_BLOCK_LENGTH > power.shape[
            1
        ]:
            return np.zeros(len(power)), np.nan, 0.0
        blocks = np.array_split(power, block_count, axis=1)
        logs = np.log(
            np.hstack([x / np.median(x[:, ::PADDING_FACTOR], axis=1)[:, None] for x in blocks])
        )
        peak = logs[0, 1:-1].argmax() + 1
        below, centre, above = np.log(power[0, peak - 1 : peak + 2], dtype=float)
        offset = np.clip((above - below) / (2 * max(2 * centre - below - above, _TINY)), -1, 1)
        fraction = 2 * float(power[0, peak]) / np.count_nonzero(self.observed[0]) ** 2
        return (
            logs.max(axis=1).astype(float),
            float(length * width / (first + peak + offset)),
            float(fraction),
        )

    @cached_property
    def _standardised(self) -> Array:
        """The clipped residuals, with mean square 1, and zero where there is no step."""
        clipped = np.clip(self.residuals, -RESIDUAL_LIMIT, RESIDUAL_LIMIT)
        return self._standardise(self._remove_state_dependence(clipped))

    @cached_property
    def _powers(self) -> tuple[Array, Array]:
        """Powers of the start's rank, (k, degree + 1, steps), and their inverse Gram matrix."""
        ranks = (2 * self.ranks[..., :-1] - 1).reshape(len(self.ranks), -1)
        powers = [self.observed.reshape(ranks.shape).astype(float)]
        for _ in range(REFIT_DEGREE):
            powers.append(powers[-1] * ranks)
        design = np.stack(powers, axis=1)
        return design, np.linalg.pinv(design @ design.mT, rcond=1e-10, hermitian=True)

    def _remove_state_dependence(self, values: Array) -> Array:
        design, inverse = self._powers
        coefficients = inverse @ (design @ values.reshape(len(values), -1, 1))
        return values - (coefficients.mT @ design).reshape(values.shape)

    def _standardise(self, values: Array) -> Array:
        centred = (values - self._average(values)[:, None, None]) * self.observed
        return centred / np.sqrt(self._average(centred**2) + _TINY)[:, None, None]

    def _average(self, values: Array, offset: int = 0) -> Array:
        """Average `values` over the observed steps, whose first `offset` have no value."""
        observed = self.observed[..., offset:]
        return np.sum(values, axis=(1, 2), where=observed) / observed.sum(axis=(1, 2)).clip(1)
