"""Single assets with stylised facts of daily returns: leverage, fat tails, jumps, stale prices."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import binom, expit, log_ndtr, ndtr

from driftvol.models.gaussian import simulate_standard_ou
from driftvol.numerics.arrays import Array
from driftvol.numerics.recursion import solve_linear_recursion

# Conventions of these models, near the estimates for stock indices. A step is one day.
LOG_VARIANCE_DEVIATION, PERSISTENCE = 0.9, 0.98
HESTON_FACTOR_COUNT, HESTON_SUBSTEP_COUNT = 3, 10  # V is a sum of this many squared OU processes
HURST_EXPONENT = 0.9
REGIME_LEVELS, REGIME_WEIGHTS = np.array([-0.6, 1.2]), np.array([2, 1]) / 3
REGIME_DEVIATION, REGIME_PERSISTENCE, REGIME_REDRAW_PROBABILITY = 0.3, 0.9, 0.025
LOGISTIC_SCALE = 0.5
BURST_SHAPE, BURST_SCALE, BURST_PERSISTENCE = 3.0, 0.5, 0.97
# Five components of either sign, each drawn anew a quarter as often as the last, and a fast AR(1).
CASCADE_RATES, CASCADE_STEP, CASCADE_DEVIATION = 0.25 ** np.arange(1, 6), 0.35, 0.4
BOUNDED_RADIUS, BOUNDED_PERSISTENCES = 2.0, (0.8, 0.99)


@dataclass(frozen=True)
class MarketModel:
    """One asset. Its dynamics are per step, whatever the study's `dt`.

    Attributes
    ----------
    name : str
    process : callable
        `process(rng, size)` gives V for each step, started in its stationary law, and the standard
        normal shocks that move it; both of shape (size,).
    log_density : callable
        The stationary density of log V.
    leverage : float
        The correlation of a return's normal shock with the one that moves V.
    degrees : float or None
        The degrees of freedom of unit-variance Student-t shocks. None means normal shocks.
    jump_probability, jump_size : float
        Of normal jumps, whose standard deviation is that of a return at V = 1 times `jump_size`.
    stale_probability : float
        The probability that a price is not updated.
    """

    name: str
    process: Callable[[np.random.Generator, int], tuple[Array, Array]]
    log_density: Callable[[Array], Array]
    leverage: float = 0.0
    degrees: float | None = None
    jump_probability: float = 0.0
    jump_size: float = 8.0
    stale_probability: float = 0.0

    def simulate(
        self,
        rng: np.random.Generator,
        size: int,
        dt: float,
        substeps: int = 1,
        correlation: float = 0.0,
    ) -> tuple[Array, Array]:
        """Simulate as `VolatilityModel.simulate` does, with one column.

        `substeps` and `correlation` have no effect.
        """
        variance, variance_shocks = self.process(rng, size)
        independent_shocks = math.sqrt(1 - self.leverage**2) * rng.standard_normal(size)
        shocks = self.leverage * variance_shocks + independent_shocks
        if self.degrees is not None:
            shocks *= np.sqrt((self.degrees - 2) / rng.chisquare(self.degrees, size))
        returns = np.sqrt(variance) * shocks
        is_jump = rng.random(size) < self.jump_probability
        returns[is_jump] += self.jump_size * rng.standard_normal(np.count_nonzero(is_jump))
        if self.stale_probability:
            update_steps = np.flatnonzero(rng.random(size) >= self.stale_probability)
            prices, returns = np.cumsum(returns)[update_steps], np.zeros(size)
            returns[update_steps] = np.diff(prices, prepend=0)
        return math.sqrt(dt) * returns[:, None], variance[:, None]


def _simulate_autoregression(
    rng: np.random.Generator, size: int, persistence: float
) -> tuple[Array, Array]:
    """Simulate an AR(1) path with unit variance, and the innovation that follows each value."""
    innovations = rng.standard_normal(size + 1)
    inputs = np.append(innovations[0], math.sqrt(1 - persistence**2) * innovations[1:-1])
    return solve_linear_recursion(persistence, inputs), innovations[1:]


def _simulate_log_normal(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    path, innovations = _simulate_autoregression(rng, size, PERSISTENCE)
    return np.exp(LOG_VARIANCE_DEVIATION * path), innovations


def _simulate_heston(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    rate, step = -math.log(PERSISTENCE) / 2, 1 / HESTON_SUBSTEP_COUNT
    paths = simulate_standard_ou(
        rng, rate, size * HESTON_SUBSTEP_COUNT + 1, step, HESTON_FACTOR_COUNT
    )
    starts, decay = paths[:, :-1], math.exp(-rate * step)
    innovations = (paths[:, 1:] - decay * starts) / math.sqrt(1 - decay**2)
    squares, increments = (
        np.sum(starts * factor, axis=0).reshape(size, -1).sum(axis=1)
        for factor in (starts, innovations)
    )
    return squares * step / HESTON_FACTOR_COUNT, increments / np.sqrt(squares)


def _simulate_long_memory(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    """log V is fractional Gaussian noise, simulated by circulant embedding."""
    powers = np.abs(np.arange(-1, size + 2)) ** (2 * HURST_EXPONENT)
    covariance = np.diff(powers, 2) / 2
    spectrum = np.fft.rfft(np.append(covariance, covariance[-2:0:-1])).real
    path = np.fft.irfft(np.sqrt(spectrum) * np.fft.rfft(rng.standard_normal(2 * size)))[:size]
    return np.exp(LOG_VARIANCE_DEVIATION * path), rng.standard_normal(size)


def _simulate_regimes(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    path, innovations = _simulate_autoregression(rng, size, REGIME_PERSISTENCE)
    segment_indices = np.cumsum(rng.random(size) < REGIME_REDRAW_PROBABILITY)
    levels = rng.choice(REGIME_LEVELS, segment_indices[-1] + 1, p=REGIME_WEIGHTS)[segment_indices]
    return np.exp(levels + REGIME_DEVIATION * path), innovations


def _simulate_logistic(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    path, innovations = _simulate_autoregression(rng, size, PERSISTENCE)
    return np.exp(LOGISTIC_SCALE * (log_ndtr(path) - log_ndtr(-path))), innovations


def _simulate_bursts(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    """log V decays between upward jumps of exponential size, and so has a gamma law."""
    counts = rng.poisson(-BURST_SHAPE * math.log(BURST_PERSISTENCE), size)
    steps = np.repeat(np.arange(size), counts)
    jumps = rng.exponential(BURST_SCALE, len(steps)) * BURST_PERSISTENCE ** rng.random(len(steps))
    inputs = np.bincount(steps, jumps, size).astype(float)
    inputs[0] = rng.gamma(BURST_SHAPE, BURST_SCALE)
    return np.exp(solve_linear_recursion(BURST_PERSISTENCE, inputs)), rng.standard_normal(size)


def _simulate_cascade(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    """log V is a Markov-switching multifractal, plus an autoregression."""
    path, innovations = _simulate_autoregression(rng, size, REGIME_PERSISTENCE)
    segments = np.cumsum(rng.random((size, len(CASCADE_RATES))) < CASCADE_RATES, axis=0)
    signs = np.take_along_axis(rng.choice([-1, 1], (size + 1, len(CASCADE_RATES))), segments, 0)
    return np.exp(CASCADE_STEP * signs.sum(axis=1) + CASCADE_DEVIATION * path), innovations


def _simulate_bounded(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    """log V has a parabolic density, and the copula of a sum of two autoregressions."""
    (fast, innovations), (slow, _) = (
        _simulate_autoregression(rng, size, persistence) for persistence in BOUNDED_PERSISTENCES
    )
    levels = ndtr((fast + 2 * slow) / math.sqrt(5))
    return np.exp(2 * BOUNDED_RADIUS * np.sin(np.arcsin(2 * levels - 1) / 3)), innovations


def _evaluate_logistic_density(u: Array) -> Array:
    return expit(u / LOGISTIC_SCALE) * expit(-u / LOGISTIC_SCALE) / LOGISTIC_SCALE


def _evaluate_bursts_density(u: Array) -> Array:
    x = np.maximum(u, 0) / BURST_SCALE
    return x ** (BURST_SHAPE - 1) * np.exp(-x) / (math.gamma(BURST_SHAPE) * BURST_SCALE)


def _evaluate_cascade_density(u: Array) -> Array:
    count = len(CASCADE_RATES)
    levels = CASCADE_STEP * np.arange(-count, count + 1, 2)
    weights = binom(count, np.arange(count + 1)) / 2**count
    return _evaluate_normal_density(u[..., None] - levels, CASCADE_DEVIATION) @ weights


def _evaluate_bounded_density(u: Array) -> Array:
    return 0.75 * np.maximum(1 - (u / BOUNDED_RADIUS) ** 2, 0) / BOUNDED_RADIUS


def _evaluate_normal_density(u: Array, deviation: float) -> Array:
    return np.exp(-0.5 * (u / deviation) ** 2) / (math.sqrt(2 * math.pi) * deviation)


def _evaluate_log_normal_density(u: Array) -> Array:
    return _evaluate_normal_density(u, LOG_VARIANCE_DEVIATION)


def _evaluate_heston_density(u: Array) -> Array:
    shape = HESTON_FACTOR_COUNT / 2
    return np.exp(shape * (u + math.log(shape) - np.exp(u)) - math.lgamma(shape))


def _evaluate_regimes_density(u: Array) -> Array:
    return _evaluate_normal_density(u[..., None] - REGIME_LEVELS, REGIME_DEVIATION) @ REGIME_WEIGHTS


LOG_NORMAL = MarketModel("log-normal", _simulate_log_normal, _evaluate_log_normal_density)
LEVERAGE = replace(LOG_NORMAL, name="leverage", leverage=-0.7)
STUDENT_T = replace(LOG_NORMAL, name="student-t", degrees=5.0)
JUMPS = replace(LOG_NORMAL, name="jumps", jump_probability=0.01)
STALE = replace(LOG_NORMAL, name="stale", stale_probability=0.4)
LONG_MEMORY = replace(LOG_NORMAL, name="long-memory", process=_simulate_long_memory)
HESTON = MarketModel("heston", _simulate_heston, _evaluate_heston_density, leverage=-0.7)
SHARP_REGIMES = MarketModel("sharp-regimes", _simulate_regimes, _evaluate_regimes_density)

# Held out from the development of every estimator.
LOGISTIC = MarketModel("logistic-t", _simulate_logistic, _evaluate_logistic_density, degrees=4.5)
BURSTS = MarketModel("bursts", _simulate_bursts, _evaluate_bursts_density)
CASCADE = MarketModel("cascade", _simulate_cascade, _evaluate_cascade_density, degrees=8.0)
BOUNDED = MarketModel("bounded", _simulate_bounded, _evaluate_bounded_density, leverage=-0.7)
