"""Models, methods and a metric. Name this file under `plugins` in the config."""

import numpy as np

from driftvol import DriftMethod, DriftModel, Estimate, Metric, VolatilityMethod, VolatilityModel

DEGREE = 3
SPREAD, RATE = 0.8, 5.0
LOG_NOISE_MEAN, LOG_NOISE_VARIANCE = -np.euler_gamma - np.log(2), np.pi**2 / 2


def fit_polynomial(sample, degree=DEGREE):
    """Least squares of the rates of change on powers of the state."""
    states, rates = sample.paths[:, :-1], np.diff(sample.paths) / sample.dt
    curve = np.polynomial.Polynomial.fit(states.ravel(), rates.ravel(), degree)
    return Estimate(curve, {"degree": degree})


def simulate_variance(rng, points, dt):
    """Two variances that jump to a new log-normal level at the same random times."""
    segment = np.cumsum(rng.random(points) < RATE * dt)
    return np.exp(rng.normal(0, SPREAD, (2, segment[-1] + 1)))[:, segment]


def evaluate_normal(u, mean, variance):
    return np.exp(-((u - mean) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


def fit_moments(sample):
    """Independent normal laws for log V, from the mean and variance of the log squared returns."""
    logs = np.log(sample.returns.squares)
    mean = logs.mean(axis=1) - LOG_NOISE_MEAN
    variance = np.maximum(logs.var(axis=1) - LOG_NOISE_VARIANCE, 0.05)
    return lambda points: evaluate_normal(points, mean, variance).prod(axis=1)


def compute_mean_absolute_error(fit, truth):
    return np.abs(fit(truth.points) - truth.values).mean()


METRICS = [Metric("absolute-error", compute_mean_absolute_error)]
MODELS = [
    DriftModel("pendulum", drift=lambda x: -np.sin(x), diffusion=lambda x: 0.3, start=2.5),
    VolatilityModel(
        "spells",
        variance=simulate_variance,
        log_density=lambda u1, u2: (
            evaluate_normal(u1, 0, SPREAD**2) * evaluate_normal(u2, 0, SPREAD**2)
        ),
    ),
]
METHODS = [DriftMethod("polynomial", fit_polynomial), VolatilityMethod("moments", fit_moments)]
