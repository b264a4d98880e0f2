"""The pilot fit of one series: the law of log V from single returns, and its persistence."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.law import GridLaw
from driftvol.volatility.likelihood.basis import Basis
from driftvol.volatility.likelihood.cells import Bins, compute_cell_kernel
from driftvol.volatility.likelihood.scoring import maximise_likelihood
from driftvol.volatility.persistence import EPSILON, Persistence, fit_persistence
from driftvol.volatility.squared_returns import SquaredReturns

# Derived: the logarithms of the 0.5 and 0.95 quantiles of chi-squared with one degree of freedom.
LOG_NOISE_MEDIAN, LOG_NOISE_UPPER = -0.788, 1.346

# All the following were chosen during development.
BIN_COUNT, NODE_COUNT, FIRST_BIN_FRACTION = 48, 80, 0.02
# The initial mean and standard deviation of log V, from those two quantiles of log Y.
INITIAL_MEAN_OFFSET, QUANTILE_RANGE_PER_SCALE, MIN_INITIAL_SCALE = 0.15, 1.2, 0.5
PILOT_GRID_LIMITS = (-5, 6)  # in initial standard deviations
MIN_SCALE = 0.2
# The final grid spans GRID_RADIUS standard deviations on either side of the mean, and is extended
# up to MAX_GRID_RADIUS to leave at most UPPER_TAIL_MASS above it.
GRID_RADIUS, MAX_GRID_RADIUS, UPPER_TAIL_MASS = 4.5, 6, 1e-4
MAX_SIGNAL_FRACTION = 0.95
WHITE_NOISE_ERROR_FACTOR = 2  # the standard error is this * (1 + variance) / (variance * sqrt(n))
_QUADRATURE = np.polynomial.hermite_e.hermegauss(40)


@dataclass(frozen=True, eq=False)
class Pilot:
    """The quantities from which the grid and the block size are chosen.

    Attributes
    ----------
    mean, variance, scale : float
        The moments of log V, and its standard deviation with a lower bound.
    limits : tuple of two floats
        The range of log V for the final grid.
    persistence : Persistence
    signal_fraction : float
        The fraction of the variance of the persistence scores that is due to V.
    white_noise_fraction, white_noise_error : float
        The fraction of that signal with no autocorrelation, as from jumps and heavy tails, and
        its approximate standard error.
    converged : bool
    """

    mean: float
    variance: float
    scale: float
    limits: tuple[float, float]
    persistence: Persistence
    signal_fraction: float
    white_noise_fraction: float
    white_noise_error: float
    converged: bool


def fit_pilot(returns: SquaredReturns, series: int) -> Pilot:
    """Fit the series with index `series`, without pooling."""
    law, converged = _fit_unpooled_law(returns, series)
    mean, variance = float(law.mean[0]), float(law.covariance[0, 0])
    scale = max(variance**0.5, MIN_SCALE)
    upper = law.quantile(np.array([1 - UPPER_TAIL_MASS]))[0]
    upper = np.clip(upper, mean + GRID_RADIUS * scale, mean + MAX_GRID_RADIUS * scale)
    persistence = fit_persistence(returns.squares[series])
    signal = _compute_signal_variance(law, persistence, returns.rounding[series])
    persistent = persistence.score_variance - persistence.white_noise_variance
    error = WHITE_NOISE_ERROR_FACTOR * (1 + variance) / (scale**2 * np.sqrt(len(returns)))
    return Pilot(
        mean=mean,
        variance=variance,
        scale=scale,
        limits=(mean - GRID_RADIUS * scale, float(upper)),
        persistence=persistence,
        signal_fraction=min(signal / persistence.score_variance, MAX_SIGNAL_FRACTION),
        white_noise_fraction=float(np.clip(1 - persistent / signal, 0, 1)),
        white_noise_error=error,
        converged=converged,
    )


def _fit_unpooled_law(returns: SquaredReturns, series: int) -> tuple[GridLaw, bool]:
    logs = np.log(returns.squares[series])
    median, upper = np.quantile(logs, [0.5, 0.95])
    excess = max((upper - median) ** 2 - (LOG_NOISE_UPPER - LOG_NOISE_MEDIAN) ** 2, 0)
    scale = max(np.sqrt(excess) / QUANTILE_RANGE_PER_SCALE, MIN_INITIAL_SCALE)
    centre = median - LOG_NOISE_MEDIAN + INITIAL_MEAN_OFFSET
    axes = (centre + scale * np.linspace(*PILOT_GRID_LIMITS, NODE_COUNT),)
    bins = Bins.from_logs(logs, BIN_COUNT, FIRST_BIN_FRACTION, returns.censored_below[series])
    kernel = compute_cell_kernel([bins], axes, [returns.rounding[series]], 1.0, 0.0)
    counts = np.bincount(bins.locate(logs), minlength=BIN_COUNT)
    basis = Basis(np.array([centre]), np.array([scale]))
    fit = maximise_likelihood(counts, kernel, basis.evaluate_groups(axes), basis.standard_normal)
    return GridLaw(axes, fit.model.mass), fit.converged


def _compute_signal_variance(law: GridLaw, persistence: Persistence, rounding: Array) -> float:
    """Compute Var(E[score | V]) by Gauss-Hermite quadrature over the shock."""
    shocks, weights = _QUADRATURE
    variances = np.exp(law.axes[0]) + np.median(rounding)
    expected = persistence.compute_scores(np.outer(variances, shocks**2)) @ weights / weights.sum()
    return float(law.mass @ (expected - law.mass @ expected) ** 2 + EPSILON)
