"""The autocorrelation of volatility, from a Whittle fit to log1p(squares / scale)."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from driftvol.numerics.arrays import Array

# All chosen during development.
SCALE_PER_MEDIAN = 2  # the scale of the transform, over the median square
MAX_SEGMENT_LENGTH = 1 << 15  # longer series average the periodograms of their segments
SEGMENT_MULTIPLE = 1024  # segment lengths are multiples of this, for a fast FFT
BAND_EDGE_COUNT = 48
RATE_COUNT = 16
MIN_DECAYS_PER_SEGMENT = 10  # the smallest rate, times the segment length
MAX_RATE = 0.7  # per step; a faster component is not identifiable against white noise
MAX_ORDER = 2  # the number of autoregressive components
ORDER_PENALTY = 3.0  # the negative log prior of each component
WHITTLE_ITERATION_COUNT = 5
# Guards against division by zero and singular systems.
EPSILON, MIN_COMPONENT_VARIANCE, RIDGE = 1e-12, 1e-9, 1e-9


@dataclass(frozen=True, eq=False)
class Persistence:
    """White noise plus AR(1) components, fitted to the scores log1p(squares / scale).

    Attributes
    ----------
    scale : float
    score_variance, white_noise_variance : float
        The variance of the scores, and the part of it that is white noise.
    white_noise_probability : float
        The posterior probability that there is no AR(1) component.
    rates, weights : ndarray, shape (RATE_COUNT,)
        Each component's decay rate per step, and its fraction of the persistent variance.
    """

    scale: float
    score_variance: float
    white_noise_variance: float
    white_noise_probability: float
    rates: Array
    weights: Array

    def compute_scores(self, squares: Array) -> Array:
        """Transform `squares`: nearly linearly if small, and logarithmically if large."""
        return np.log1p(squares / self.scale)

    @property
    def autocorrelation_time(self) -> float:
        """The integrated autocorrelation time of the persistent part, in steps."""
        return float(self.weights @ (1 / np.tanh(self.rates / 2)))

    def compute_within_fraction(self, block_size: int) -> float:
        """Compute the fraction of the persistent variance that lies within a block."""
        span = self.rates * block_size
        return float(1 - self.weights @ (2 * (span + np.expm1(-span)) / span**2))


def fit_persistence(squares: Array) -> Persistence:
    """Average the models with up to MAX_ORDER components, weighted by their Whittle likelihood.

    Parameters
    ----------
    squares : ndarray, shape (n,)
        The squared returns of one series.

    Returns
    -------
    Persistence
    """
    scale = SCALE_PER_MEDIAN * float(np.median(squares))
    scores = np.log1p(squares / scale)
    scores -= scores.mean()
    variance = float(scores @ scores) / len(scores) + EPSILON
    frequencies, power, counts = _compute_banded_periodogram(scores / np.sqrt(variance))
    min_rate = min(MIN_DECAYS_PER_SEGMENT / min(len(scores), MAX_SEGMENT_LENGTH), MAX_RATE / 2)
    rates = np.geomspace(min_rate, MAX_RATE, RATE_COUNT)
    decay = np.exp(-rates)[:, None]
    spectra = (1 - decay**2) / (1 + decay**2 - 2 * decay * np.cos(frequencies))
    spectra = np.vstack([np.ones_like(frequencies), spectra])

    evidences, fractions = [], []
    for order in range(MAX_ORDER + 1):
        members = np.array([(0, *rest) for rest in combinations(range(1, RATE_COUNT + 1), order)])
        variances, log_likelihood = _fit_whittle(spectra[members], power, counts)
        evidences.append(log_likelihood - np.log(len(members)) - ORDER_PENALTY * order)
        fractions.append(np.zeros((len(members), RATE_COUNT + 1)))
        np.put_along_axis(fractions[-1], members, variances, axis=1)
    evidence = np.concatenate(evidences)
    posterior = np.exp(evidence - evidence.max())
    fraction = posterior @ np.vstack(fractions) / posterior.sum()
    weights = fraction[1:] + EPSILON
    return Persistence(
        scale=scale,
        score_variance=variance,
        white_noise_variance=float(fraction[0]) * variance,
        white_noise_probability=float(posterior[0] / posterior.sum()),
        rates=rates,
        weights=weights / weights.sum(),
    )


def _compute_banded_periodogram(scores: Array) -> tuple[Array, Array, Array]:
    """Compute the centre, mean power and ordinate count of bands uniform in log frequency."""
    segment_count = -(-len(scores) // MAX_SEGMENT_LENGTH)
    length = len(scores) // segment_count
    if segment_count > 1:
        length -= length % SEGMENT_MULTIPLE
    rows = scores[: segment_count * length].reshape(segment_count, length)
    power = sum(np.abs(np.fft.rfft(row)[1:]) ** 2 for row in rows) / (segment_count * length)
    starts = np.unique(np.geomspace(1, length // 2, BAND_EDGE_COUNT)[:-1].astype(int)) - 1
    widths = np.diff(starts, append=length // 2)
    centres = 2 * np.pi * (starts + (widths + 1) / 2) / length
    return centres, np.add.reduceat(power, starts) / widths + EPSILON, widths * segment_count


def _fit_whittle(spectra: Array, power: Array, counts: Array) -> tuple[Array, Array]:
    """Fit variances and log-likelihoods to `spectra` of shape (models, components, bands)."""
    fitted = np.broadcast_to((power + 1) / 2, (len(spectra), len(power)))
    ridge = RIDGE * np.eye(spectra.shape[1])
    for _ in range(WHITTLE_ITERATION_COUNT):
        weighted = spectra * (counts / fitted**2)[:, None]
        variances = np.linalg.solve(weighted @ spectra.mT + ridge, weighted @ power[:, None])
        variances = np.maximum(variances, MIN_COMPONENT_VARIANCE)
        fitted = np.sum(variances * spectra, axis=1)
    return variances[..., 0], -(np.log(fitted) + power / fitted) @ counts
