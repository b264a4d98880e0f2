"""Binned block means of squared returns, and the probability of each bin given V."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy.special import expit, gammainc, gammaln

from driftvol.numerics.arrays import Array
from driftvol.volatility.likelihood.kernel import CellKernel
from driftvol.volatility.squared_returns import MAX_CORRELATION, SquaredReturns

# All chosen during development.
BIN_COUNT = {1: 64, 2: 24}  # per series, by dimension
# The first bin's fraction of the data, times block_size^2: the left tail is mostly noise.
FIRST_BIN_FRACTION = 0.06
LAST_BIN_MIN_COUNT, LAST_BIN_MIN_FRACTION = 2, 1e-5
MIN_LOG_RANGE = 0.5
EDGE_OFFSET = 1e-7  # in bins: a value exactly on an edge gets the same bin in any units
# Kernels are interpolated between squared correlations about this far apart. A range below
# 1 - LEVEL_ROUNDING times the spacing uses a single kernel.
LEVEL_SPACING, LEVEL_ROUNDING = 0.15, 0.9
# Kibble's series is cut at this remaining mass, which is searched for among the first
# (shape + SERIES_DEVIATIONS * sqrt(shape) + SERIES_MARGIN) / (1 - r^2) terms.
SERIES_TOLERANCE, SERIES_DEVIATIONS, SERIES_MARGIN = 1e-7, 6, 14
MIN_PROBABILITY, MIN_LOG_TERM = 1e-14, -100  # floors that avoid slow subnormal numbers


@dataclass(frozen=True)
class Bins:
    """`count` uniform bins of log Y. The first and the last are unbounded."""

    first_edge: float
    width: float
    count: int

    @classmethod
    def from_logs(
        cls, logs: Array, count: int, first_fraction: float, censored_below: float
    ) -> Self:
        """Span (n,) `logs`. The first bin holds `first_fraction` of them, and all censored Y."""
        last_fraction = max(LAST_BIN_MIN_COUNT / len(logs), LAST_BIN_MIN_FRACTION)
        low, high = np.quantile(logs, [first_fraction, 1 - last_fraction])
        low = max(low, np.log(censored_below)) if censored_below else low
        return cls(float(low), max(float(high - low), MIN_LOG_RANGE) / (count - 2), count)

    @property
    def edges(self) -> Array:
        """The finite edges, shape (count - 1,)."""
        return self.first_edge + self.width * np.arange(self.count - 1)

    def locate(self, logs: Array) -> Array:
        """Compute the bin index of each of `logs`."""
        position = (logs - self.first_edge) / self.width + 1 + EDGE_OFFSET
        return np.clip(position, 0, self.count - 1).astype(np.int16)


def bin_blocks(returns: SquaredReturns, block_size: int) -> tuple[list[Bins], Array]:
    """Bin the moving average of `block_size` squared returns.

    Returns
    -------
    bins : list of d Bins
    cells : ndarray of int, shape (n - block_size + 1,)
        The flat index of each block's cell.
    """
    count, first_fraction = BIN_COUNT[returns.dimension], FIRST_BIN_FRACTION / block_size**2
    bins, cells = [], np.zeros(len(returns) - block_size + 1, dtype=np.int16)
    for squares, censored in zip(returns.squares, returns.censored_below, strict=True):
        logs = np.log(np.convolve(squares, np.full(block_size, 1 / block_size), mode="valid"))
        bins.append(Bins.from_logs(logs, count, first_fraction, censored / block_size))
        cells = cells * count + bins[-1].locate(logs)
    return bins, cells


def compute_block_kernel(
    bins: list[Bins], axes: Sequence[Array], returns: SquaredReturns, degrees: float
) -> CellKernel:
    """Compute `compute_cell_kernel` with a correlation that rounding attenuates where V is low."""
    correlation = min(abs(returns.correlation), MAX_CORRELATION)
    signal_fractions = [
        expit(axis - np.log(np.median(rounding_variance) + 1e-300))
        for axis, rounding_variance in zip(axes, returns.rounding, strict=True)
    ]
    squared_correlation = correlation**2 * reduce(np.multiply.outer, signal_fractions).ravel()
    level_count = 1 + int(np.ptp(squared_correlation) / LEVEL_SPACING + LEVEL_ROUNDING)
    levels = np.linspace(squared_correlation.max(), squared_correlation.min(), level_count)
    weights = (np.interp(-squared_correlation, -levels, unit) for unit in np.eye(level_count))
    kernels = [compute_cell_kernel(bins, axes, returns.rounding, degrees, r) for r in levels**0.5]
    if level_count == 1 and kernels[0].is_cheaper_than_matrix:
        return kernels[0]
    matrices = map(np.multiply, map(CellKernel.to_matrix, kernels), weights, strict=True)
    return CellKernel.from_matrix(np.maximum(reduce(np.add, matrices), MIN_PROBABILITY))


def compute_cell_kernel(
    bins: list[Bins],
    axes: Sequence[Array],
    rounding: Sequence[Array],
    degrees: float,
    correlation: float,
) -> CellKernel:
    """Compute P(cell | log V = node), for chi-squared noise divided by its degrees of freedom.

    Correlated chi-squared variables are independent gamma variables given a shared
    negative-binomial count (Kibble's law), which makes the matrix a sum of products.

    Parameters
    ----------
    bins : list of d Bins
    axes : sequence of d ndarrays
        The nodes of log V.
    rounding : sequence of d ndarrays
        Equally likely values of the variance that rounding adds to V.
    degrees : float
        The degrees of freedom of the noise.
    correlation : float
        The correlation of the underlying normal variables.

    Returns
    -------
    CellKernel
    """
    shape, squared_correlation = degrees / 2, correlation**2
    weights = _compute_negative_binomial(shape, squared_correlation)
    rate = shape / (1 - squared_correlation)
    factors = [
        _compute_gamma_probabilities(binning.edges, axis, variances, shape, len(weights), rate)
        for binning, axis, variances in zip(bins, axes, rounding, strict=True)
    ]
    if len(factors) == 1:
        return CellKernel.from_matrix(factors[0][0])
    return CellKernel(factors[0] * weights[:, None, None], factors[1])


def _compute_negative_binomial(shape: float, probability: float) -> Array:
    """Compute the probability mass function, up to a remaining mass of SERIES_TOLERANCE."""
    bound = (shape + SERIES_DEVIATIONS * shape**0.5 + SERIES_MARGIN) / (1 - probability)
    k = np.arange(int(bound))
    weights = np.cumprod(np.append((1 - probability) ** shape, probability * (shape + k) / (k + 1)))
    return weights[: np.searchsorted(np.cumsum(weights), 1 - SERIES_TOLERANCE) + 1]


def _compute_gamma_probabilities(
    edges: Array, axis: Array, rounding: Array, shape: float, term_count: int, rate: float
) -> Array:
    """Compute bin probabilities (term, bin, node) of gamma laws with shapes shape + term."""
    shapes = shape + np.arange(term_count - 1)[:, None, None]
    cdf = np.zeros((term_count, len(edges), len(axis)))
    for rounding_variance in rounding:
        log_x = np.log(rate) + edges[:, None] - np.log(np.exp(axis) + rounding_variance)
        x = np.exp(log_x)
        # P(a + 1, x) = P(a, x) - x^a exp(-x) / Gamma(a + 1) saves a gammainc call for each term.
        decrements = np.exp(np.maximum(shapes * log_x - x - gammaln(shapes + 1), MIN_LOG_TERM))
        cdf += gammainc(shape, x)
        cdf[1:] -= np.cumsum(decrements, axis=0)
    return np.maximum(np.diff(cdf / len(rounding), axis=1, prepend=0, append=1), MIN_PROBABILITY)
