"""The interface of every estimated curve: values, and bands from its error covariance."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftvol.estimator import Result
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.numerics.bands import (
    compute_pointwise_critical_value,
    compute_simultaneous_critical_value,
    compute_symmetric_root,
)

# Limits on memory and time, chosen during development.
COVARIANCE_BLOCK_SIZE = 256  # states in one covariance matrix
MAX_EXACT_STATES = 2048  # with more states, the standard error is interpolated


class Curve(ABC):
    """An estimated function of the state. Its methods take vectors of finite states."""

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Evaluate at the states `x` (m,), giving shape (m,)."""

    @abstractmethod
    def compute_covariance(self, x: Array) -> Array:
        """Compute the covariance (m, m) of the errors at the states `x` (m,)."""

    @property
    def conservative(self) -> Curve:
        """This curve with the error covariance that the simultaneous band uses."""
        return self

    def compute_standard_error(self, x: Array) -> Array:
        """Compute the standard error (m,) at the states `x` (m,)."""
        nodes = _select_distinct(x, MAX_EXACT_STATES)
        blocks = iter_chunks(len(nodes), COVARIANCE_BLOCK_SIZE)
        variances = [np.diag(self.compute_covariance(nodes[block])) for block in blocks]
        return np.interp(x, nodes, np.sqrt(np.maximum(np.concatenate(variances), 0)))

    def compute_critical_value(self, x: Array, level: float, simultaneous: bool) -> float:
        """Compute the half-width of `band`, in standard errors."""
        if not simultaneous:
            return compute_pointwise_critical_value(level)
        nodes = _select_distinct(x, COVARIANCE_BLOCK_SIZE)
        covariance = self.conservative.compute_covariance(nodes)
        return compute_simultaneous_critical_value(covariance, level)

    def band(self, x: Array, level: float = 0.95, simultaneous: bool = False) -> Array:
        """Compute a confidence band.

        Parameters
        ----------
        x : ndarray, shape (m,)
        level : float
            The confidence level, between 0 and 1.
        simultaneous : bool
            Whether `level` applies to all the states together, or to each.

        Returns
        -------
        ndarray, shape (2, m)
            The lower and upper limits.
        """
        critical_value = self.compute_critical_value(x, level, simultaneous)
        error = self.compute_standard_error(x)
        if simultaneous and self.conservative is not self:
            error = np.maximum(error, self.conservative.compute_standard_error(x))
        return self.compute_limits(x, error, critical_value)

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        """Compute the limits (2, m) at `critical_value` times the standard `errors` (m,)."""
        return self(x) + np.multiply.outer([-critical_value, critical_value], errors)


class DriftResult(Curve, Result):
    """An estimated drift.

    A subclass needs only `__call__`. If it has no bands of its own, `fit_drift` derives them from
    the default estimator's (see `ReferenceBandResult`).
    """

    @property
    def has_band(self) -> bool:
        """Whether the class defines `compute_covariance` or `band`."""
        cls = type(self)
        has_covariance = cls.compute_covariance is not DriftResult.compute_covariance
        return has_covariance or cls.band is not Curve.band

    def compute_covariance(self, x: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} does not define compute_covariance")


@dataclass(frozen=True, eq=False)
class PiecewiseCurve(Curve):
    """k independent `curves`, separated by k - 1 increasing `boundaries`."""

    curves: Sequence[Curve]
    boundaries: Array

    def __call__(self, x: Array) -> Array:
        values = np.empty(len(x))
        for curve, indices in self._partition_states(x):
            values[indices] = curve(x[indices])
        return values

    def compute_covariance(self, x: Array) -> Array:
        covariance = np.zeros((len(x), len(x)))
        for curve, indices in self._partition_states(x):
            covariance[np.ix_(indices, indices)] = curve.compute_covariance(x[indices])
        return covariance

    def compute_limits(self, x: Array, errors: Array, critical_value: float) -> Array:
        limits = np.empty((2, len(x)))
        for curve, indices in self._partition_states(x):
            limits[:, indices] = curve.compute_limits(x[indices], errors[indices], critical_value)
        return limits

    @property
    def conservative(self) -> Curve:
        return PiecewiseCurve([curve.conservative for curve in self.curves], self.boundaries)

    def _partition_states(self, x: Array) -> list[tuple[Curve, Array]]:
        curve_index = np.searchsorted(self.boundaries, x)
        return [(curve, np.flatnonzero(curve_index == i)) for i, curve in enumerate(self.curves)]


@dataclass(frozen=True, eq=False)
class DifferenceCurve(Curve):
    """`first` minus `second`, whose errors are independent."""

    first: Curve
    second: Curve

    def __call__(self, x: Array) -> Array:
        return self.first(x) - self.second(x)

    def compute_covariance(self, x: Array) -> Array:
        return self.first.compute_covariance(x) + self.second.compute_covariance(x)

    @property
    def conservative(self) -> Curve:
        return type(self)(self.first.conservative, self.second.conservative)


def draw_gaussian_errors(covariance: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw `count` rows with the (m, m) `covariance`, in antithetic pairs."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
    root = compute_symmetric_root(covariance / deviations / deviations[:, None])
    half = rng.standard_normal((count // 2, len(root))) @ root * deviations
    return np.vstack([half, -half])


def require_uncertainty[T](uncertainty: T | None) -> T:
    """Return a result's `uncertainty`, or raise RuntimeError if it has not been computed."""
    if uncertainty is None:
        raise RuntimeError("bands need the result of estimator.add_uncertainty(result, dataset)")
    return uncertainty


def _select_distinct(x: Array, max_count: int) -> Array:
    distinct = np.unique(x)
    return distinct[np.linspace(0, len(distinct) - 1, min(max_count, len(distinct))).astype(int)]
