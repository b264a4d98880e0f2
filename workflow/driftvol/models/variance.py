"""Pairs of stochastic variances V, and the returns that they drive."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from driftvol.errors import InputError
from driftvol.models.gaussian import VectorOU, evaluate_normal_density, simulate_standard_ou
from driftvol.numerics.arrays import Array, as_positive

# A CIR process is a sum of 2 * shape squared OU processes. Beyond this many, chosen during
# development, sampling the transitions sequentially is no slower.
MAX_OU_COUNT = 40


@dataclass(frozen=True)
class VolatilityModel:
    """A stationary pair of variances.

    Attributes
    ----------
    name : str
    variance : callable
        `variance(rng, points, dt)` gives V, shape (2, points), started in its stationary law.
    log_density : callable
        `log_density(u1, u2)` is the stationary density of log V; its arguments broadcast.
    """

    name: str
    variance: Callable[[np.random.Generator, int, float], Array]
    log_density: Callable[[Array, Array], Array]

    def simulate(
        self,
        rng: np.random.Generator,
        size: int,
        dt: float,
        substeps: int = 10,
        correlation: float = 0.0,
    ) -> tuple[Array, Array]:
        """Simulate the log-returns of two assets.

        Parameters
        ----------
        rng : numpy.random.Generator
        size : int
            The number of returns.
        dt : float
            The time step.
        substeps : int
            The number of intervals per step on which V is simulated.
        correlation : float
            The correlation of the two Brownian motions.

        Returns
        -------
        increments : ndarray, shape (size, 2)
        mean_variance : ndarray, shape (size, 2)
            The mean of V over each step.
        """
        path = self.variance(rng, size * substeps + 1, dt / substeps)
        mean = _compute_step_means(path, substeps)
        # Given V the increments are exactly Gaussian, with this correlation.
        shared = _compute_step_means(np.sqrt(path[0] * path[1]), substeps)
        effective = correlation * shared / np.sqrt(mean[0] * mean[1])
        first, other = rng.standard_normal((2, size))
        second = effective * first + np.sqrt(1 - effective**2) * other
        return np.column_stack([first, second]) * np.sqrt(mean.T * dt), mean.T


def round_prices(increments: Array, zeros: float) -> Array:
    """Round each log-price to a tick size at which a given fraction of the increments is zero.

    Parameters
    ----------
    increments : ndarray, shape (n, d)
    zeros : float
        The expected fraction of zero increments.

    Returns
    -------
    ndarray, shape (n, d)
        The increments of the rounded log-prices.
    """
    rounded = np.empty_like(increments)
    for series, column in enumerate(increments.T):
        # An increment smaller than the tick rounds to zero with probability 1 - size / tick.
        sizes = np.sort(np.abs(column))
        fractions = (np.arange(1, len(sizes) + 1) - np.cumsum(sizes) / sizes) / len(sizes)
        tick = np.interp(zeros, fractions, sizes)
        rounded[:, series] = np.diff(np.rint(np.cumsum(column) / tick), prepend=0) * tick
    return rounded


def _compute_step_means(path: Array, substeps: int) -> Array:
    """Average `path` over each step by the trapezoid rule."""
    left = path[..., :-1].reshape(*path.shape[:-1], -1, substeps) @ np.ones(substeps)
    return (left + np.diff(path[..., ::substeps]) / 2) / substeps


# The constants below define the models; they are not tuned. The first two reproduce the study of
# Brenner Miguel (2022). The others were chosen during development.
_REVERSION, _LOADING = ((-9.0, 1.0), (0.0, -7.0)), ((3.0, 1.0), (0.0, 2.0))
_CIR_SHAPE = 3
_REGIME_SHIFT, _REGIME_RATE = 2.5, 2.0
_SLOW_SCALE, _SLOW_RATE, _FAST_SCALE, _FAST_RATE = 0.7, 1.5, 0.6, 60
_MIXTURE_SCALE = 0.5  # the standard deviation of log V around a regime's level or the cycle
_LEVELS = np.array([[-1.5, -1.0], [0.0, 0.8], [1.8, 0.0]])
_LEVEL_RENEWAL_RATE, _LEVEL_REVERSION_RATE = 3.0, 5.0
_INVERSE_GAMMA_SHAPE, _INVERSE_GAMMA_RATE = 2, 4.0
_SKEW, _SKEWED_SCALE, _SKEWED_RATE = 0.35, 0.8, 12.0
_SKEWED_COVARIANCE = np.array([[1.0, -0.5], [-0.5, 1.0]])
_CYCLE_AMPLITUDE, _CYCLE_LAG, _CYCLE_FREQUENCY, _CYCLE_REVERSION_RATE = 1.1, 0.8, 3, 6.0
_CYCLE_NODE_COUNT = 24  # of the trapezoid rule over the phase


def _build_ou(reversion: ArrayLike, loading: ArrayLike) -> VectorOU:
    process = VectorOU(reversion, loading)
    if len(process.covariance) != 2:
        raise InputError(f"reversion must have shape (2, 2), not {np.shape(reversion)}")
    return process


def _simulate_exp_ou(
    rng: np.random.Generator,
    points: int,
    dt: float,
    reversion: ArrayLike = _REVERSION,
    loading: ArrayLike = _LOADING,
) -> Array:
    return np.exp(_build_ou(reversion, loading).simulate_path(rng, points, dt))


def _evaluate_exp_ou_density(
    u1: Array, u2: Array, reversion: ArrayLike = _REVERSION, loading: ArrayLike = _LOADING
) -> Array:
    return evaluate_normal_density(u1, u2, _build_ou(reversion, loading).covariance)


def _expand_shapes(shape: ArrayLike) -> list[float]:
    shapes = as_positive(shape, "shape")
    if len(shapes) > 2:
        raise InputError(f"shape must be one number or two, not {shape!r}")
    return np.resize(shapes, 2).tolist()


def _simulate_cir_path(rng: np.random.Generator, points: int, dt: float, shape: float) -> Array:
    """Simulate dV = (shape - V) dt + sqrt(2 V) dW exactly, from its law Gamma(shape, 1)."""
    if (2 * shape).is_integer() and 2 * shape <= MAX_OU_COUNT:
        return np.sum(simulate_standard_ou(rng, 1 / 2, points, dt, int(2 * shape)) ** 2, axis=0) / 2
    scale, decay, draw = -math.expm1(-dt) / 2, math.exp(-dt), rng.noncentral_chisquare
    path = accumulate(
        range(points - 1),
        lambda value, _: scale * draw(2 * shape, value * decay / scale),
        initial=rng.gamma(shape),
    )
    return np.fromiter(path, float, points)


def _simulate_cir(
    rng: np.random.Generator, points: int, dt: float, shape: ArrayLike = _CIR_SHAPE
) -> Array:
    return np.stack([_simulate_cir_path(rng, points, dt, rho) for rho in _expand_shapes(shape)])


def _evaluate_cir_density(u1: Array, u2: Array, shape: ArrayLike = _CIR_SHAPE) -> Array:
    """Evaluate the density of (log G1, log G2), for independent G ~ Gamma(shape, 1)."""
    pairs = zip((u1, u2), _expand_shapes(shape), strict=True)
    first, second = (np.exp(rho * u - np.exp(u) - math.lgamma(rho)) for u, rho in pairs)
    return first * second


def _simulate_exp_cir(
    rng: np.random.Generator, points: int, dt: float, shape: ArrayLike = _CIR_SHAPE
) -> Array:
    return np.exp(_simulate_cir(rng, points, dt, shape))


def _evaluate_exp_cir_density(u1: Array, u2: Array, shape: ArrayLike = _CIR_SHAPE) -> Array:
    if min(shapes := _expand_shapes(shape)) < 1:
        raise InputError(f"shape must be at least 1 for a bounded density, not {shape!r}")
    first, second = (
        (u > 0) * np.exp(xlogy(rho - 1, np.abs(u)) - np.abs(u) - math.lgamma(rho))
        for u, rho in zip((u1, u2), shapes, strict=True)
    )
    return first * second


def _simulate_regime_indices(
    rng: np.random.Generator, points: int, dt: float, rate: float, count: int
) -> Array:
    """Simulate a Markov chain on range(count) that resamples its state uniformly at `rate`."""
    renewals = np.cumsum(rng.random(points) < -np.expm1(-rate * dt))
    return rng.integers(count, size=renewals[-1] + 1)[renewals]


def _simulate_two_regimes(rng: np.random.Generator, points: int, dt: float) -> Array:
    regime = _simulate_regime_indices(rng, points, dt, 2 * _REGIME_RATE, 2)
    return _simulate_exp_ou(rng, points, dt) * np.exp(_REGIME_SHIFT * regime)


def _evaluate_two_regime_density(u1: Array, u2: Array) -> Array:
    shifted = _evaluate_exp_ou_density(u1 - _REGIME_SHIFT, u2 - _REGIME_SHIFT)
    return (_evaluate_exp_ou_density(u1, u2) + shifted) / 2


def _simulate_two_factors(rng: np.random.Generator, points: int, dt: float) -> Array:
    slow = _SLOW_SCALE * simulate_standard_ou(rng, _SLOW_RATE, points, dt, 1)
    return np.exp(slow + _FAST_SCALE * simulate_standard_ou(rng, _FAST_RATE, points, dt, 2))


def _evaluate_two_factor_density(u1: Array, u2: Array) -> Array:
    return evaluate_normal_density(u1, u2, _SLOW_SCALE**2 + _FAST_SCALE**2 * np.eye(2))


def _simulate_three_regimes(rng: np.random.Generator, points: int, dt: float) -> Array:
    regime = _simulate_regime_indices(rng, points, dt, _LEVEL_RENEWAL_RATE, len(_LEVELS))
    deviation = simulate_standard_ou(rng, _LEVEL_REVERSION_RATE, points, dt, 2)
    return np.exp(_LEVELS[regime].T + _MIXTURE_SCALE * deviation)


def _evaluate_mixture_density(u1: Array, u2: Array, centres: Array) -> Array:
    """Evaluate an equally weighted mixture of isotropic normal laws at (k, 2) `centres`."""
    covariance = _MIXTURE_SCALE**2 * np.eye(2)
    components = [evaluate_normal_density(u1 - a, u2 - b, covariance) for a, b in centres]
    return np.mean(components, axis=0)


def _evaluate_three_regime_density(u1: Array, u2: Array) -> Array:
    return _evaluate_mixture_density(u1, u2, _LEVELS)


def _simulate_inverse_gamma(rng: np.random.Generator, points: int, dt: float) -> Array:
    return 1 / _simulate_cir(rng, points, _INVERSE_GAMMA_RATE * dt, _INVERSE_GAMMA_SHAPE)


def _evaluate_inverse_gamma_density(u1: Array, u2: Array) -> Array:
    return _evaluate_cir_density(-u1, -u2, _INVERSE_GAMMA_SHAPE)


def _simulate_skewed(rng: np.random.Generator, points: int, dt: float) -> Array:
    independent = simulate_standard_ou(rng, _SKEWED_RATE, points, dt, 2)
    normal = np.linalg.cholesky(_SKEWED_COVARIANCE) @ independent
    return np.exp(_SKEWED_SCALE * np.sinh(np.arcsinh(normal) + _SKEW))


def _evaluate_skewed_density(u1: Array, u2: Array) -> Array:
    scale = _SKEWED_SCALE
    first, second = (np.arcsinh(u / scale) - _SKEW for u in (u1, u2))
    jacobian = np.cosh(first) / np.hypot(scale, u1) * np.cosh(second) / np.hypot(scale, u2)
    return evaluate_normal_density(np.sinh(first), np.sinh(second), _SKEWED_COVARIANCE) * jacobian


def _evaluate_cycle(phase: Array) -> Array:
    return _CYCLE_AMPLITUDE * np.array([np.cos(phase), np.cos(phase - _CYCLE_LAG)])


def _simulate_cyclic(rng: np.random.Generator, points: int, dt: float) -> Array:
    start = rng.uniform(0, 2 * np.pi)
    phase = start + np.cumsum(rng.normal(_CYCLE_FREQUENCY * dt, dt**0.5, points))
    deviation = simulate_standard_ou(rng, _CYCLE_REVERSION_RATE, points, dt, 2)
    return np.exp(_evaluate_cycle(phase) + _MIXTURE_SCALE * deviation)


def _evaluate_cyclic_density(u1: Array, u2: Array) -> Array:
    phases = np.arange(_CYCLE_NODE_COUNT) * 2 * np.pi / _CYCLE_NODE_COUNT
    return _evaluate_mixture_density(u1, u2, _evaluate_cycle(phases).T)


# The three models of Brenner Miguel (2022).
EXP_OU = VolatilityModel("exp-ou", _simulate_exp_ou, _evaluate_exp_ou_density)
CIR = VolatilityModel("cir", _simulate_cir, _evaluate_cir_density)
EXP_CIR = VolatilityModel("exp-cir", _simulate_exp_cir, _evaluate_exp_cir_density)

TWO_REGIME = VolatilityModel("two-regime", _simulate_two_regimes, _evaluate_two_regime_density)
TWO_FACTOR = VolatilityModel("two-factor", _simulate_two_factors, _evaluate_two_factor_density)
THREE_REGIME = VolatilityModel(
    "three-regime", _simulate_three_regimes, _evaluate_three_regime_density
)

# Held out from the development of the likelihood and Mellin estimators, not the state-space one.
INVERSE_GAMMA = VolatilityModel(
    "inverse-gamma", _simulate_inverse_gamma, _evaluate_inverse_gamma_density
)
SKEWED = VolatilityModel("skewed", _simulate_skewed, _evaluate_skewed_density)
CYCLIC = VolatilityModel("cyclic", _simulate_cyclic, _evaluate_cyclic_density)
