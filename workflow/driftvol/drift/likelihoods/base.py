"""The interface of a likelihood, and the statistics of its residuals."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from driftvol.drift.model import Model
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel

LAG_COUNT = 3
# Both chosen during development.
CORRELATION_Z_SCORE = 2.5  # from which a correlation is significant
MAX_CORRELATION = 0.95  # bounds the variance inflation
MIN_DENOMINATOR = 1e-300  # a guard against division by zero


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The `gradient` (p,) and the Fisher `information` (p, p) of a log likelihood."""

    gradient: Array
    information: Array

    def __add__(self, other: Quadratic) -> Quadratic:
        return Quadratic(self.gradient + other.gradient, self.information + other.information)

    def shift(self, step: Array) -> Quadratic:
        """Return the same quadratic function about the parameters plus `step`."""
        return Quadratic(self.gradient - self.information @ step, self.information)

    def transform(self, matrix: Array) -> Quadratic:
        """Return it as a function of u, for a step of `matrix` @ u."""
        return Quadratic(self.gradient @ matrix, matrix.T @ self.information @ matrix)

    def __mul__(self, weight: float) -> Quadratic:
        return Quadratic(weight * self.gradient, weight * self.information)


@dataclass(frozen=True, eq=False)
class Residuals:
    """The whitened innovations `values` (m, k), which are zero where a step is not used.

    `follows` (m,) is as in `Steps`, and `is_outlier` (m,) marks those with a reduced weight.
    The filter also gives the `innovations` (m, k) before any reduction, and their typical standard
    `deviations` (k,) over one standard step, before whitening.
    """

    values: Array
    follows: Array
    is_outlier: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))
    innovations: Array = field(default_factory=lambda: np.zeros(0))
    deviations: Array = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def autocorrelation(self) -> Array:
        """The correlations at lags from 1, pooled over coordinates, and their z-scores."""
        sums = _sum_lagged_products(self.values, self.follows, LAG_COUNT)
        products, squared_products, squares, count = sums
        # With rare events, the sum of squared products can be far below its expectation.
        variance = np.maximum(squared_products, squares**2 / np.maximum(count, 1))
        return products / np.maximum([squares, np.sqrt(variance)], MIN_DENOMINATOR)

    @cached_property
    def shape_moments(self) -> tuple[float, float]:
        """The skewness and the kurtosis, pooled over coordinates."""
        values = self.values.ravel()
        squares, count = values * values, max(np.count_nonzero(values), 1)
        variance = max(squares.sum() / count, np.sqrt(MIN_DENOMINATOR))
        return squares @ values / count / variance**1.5, squares @ squares / count / variance**2

    @property
    def mean_weight(self) -> float:
        """The fraction of the information on means that remains if the residuals have memory."""
        (correlation, _), (_, second_z_score) = self.autocorrelation[:, :2]
        correlation = np.clip(correlation, 0, MAX_CORRELATION)
        return (1 - correlation) / (1 + correlation) if second_z_score > CORRELATION_Z_SCORE else 1

    @property
    def variance_weight(self) -> float:
        """The fraction of the information on variances that remains if they have heavy tails."""
        return 2 / max(self.shape_moments[1] - 1, 2)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A likelihood at one value of the parameters.

    Attributes
    ----------
    log_likelihood : float
        Of each observation given the earlier ones of its track, in standard units.
    exact : Quadratic
        The derivatives of `log_likelihood`.
    robust : Quadratic
        Those that the estimate and its errors follow from, which allow for the `residuals`.
    residuals : Residuals
    outlier_count : int
    """

    log_likelihood: float
    exact: Quadratic
    robust: Quadratic
    residuals: Residuals
    outlier_count: int

    @property
    def step_count(self) -> int:
        """The number of steps, before any pooling."""
        return len(self.residuals.follows)


class Likelihood(ABC):
    """The likelihood of some steps. `name` is the key `transition` of a summary."""

    name: str
    is_pooled = False
    max_substep: float | None = None  # of a filter, in standard units

    @abstractmethod
    def evaluate(self, model: Model) -> Evaluation:
        """Evaluate it, with its derivatives. The log likelihood is NaN if the model diverges."""


@compile_kernel
def _sum_lagged_products(values: Array, follows: Array, lag_count: int) -> Array:
    """Sum the lagged products, their squares, the squared values and 1, shape (4, `lag_count`)."""
    sums, run_length = np.zeros((4, lag_count)), 0
    for index in range(len(values)):
        run_length = run_length + 1 if follows[index] else 0
        for lag in range(min(run_length, lag_count)):
            for column in range(values.shape[1]):
                first, second = values[index - 1 - lag, column], values[index, column]
                sums[0, lag] += first * second
                sums[1, lag] += (first * second) ** 2
                sums[2, lag] += (first * first + second * second) / 2
                sums[3, lag] += 1
    return sums
