"""Estimators that call a plugin's function with the sample that it expects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.return_series import ReturnSeries
from driftvol.datasets.trajectories import Trajectories
from driftvol.errors import require_one_of
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array, as_positive
from driftvol.plugins.methods import Estimate
lazy from driftvol.drift.schemes import SCHEMES
lazy from driftvol.volatility.squared_returns import SquaredReturns, compute_squared_returns


@dataclass(frozen=True)
class DriftSample:
    """A plugin drift function's input. `paths` is (N, n + 1) or (N, n + 1, d), NaN-padded."""

    paths: Array
    dt: float
    scheme: str
    bandwidths: Array | None


@dataclass(frozen=True)
class VolatilitySample:
    """A plugin volatility function's input. `increments` is (n, d)."""

    increments: Array
    dt: float
    returns: SquaredReturns


@dataclass(frozen=True)
class DriftFunctionEstimator(Estimator[Trajectories, Estimate]):
    """Calls `function(sample)`, or `function(sample, truth)` for an oracle."""

    kind = "drift"
    function: Callable[..., Any]
    scheme: str = "continuous"
    bandwidth: ArrayLike | None = None

    def fit(self, dataset: Trajectories, *truth: Any) -> Estimate:
        require_one_of(self.scheme, SCHEMES, "scheme")
        paths, dt = dataset.to_array()
        bandwidths = None if self.bandwidth is None else as_positive(self.bandwidth, "bandwidth")
        paths = paths[..., 0] if dataset.dimension == 1 else paths
        sample = DriftSample(paths, dt, self.scheme, bandwidths)
        return _as_estimate(self.function(sample, *truth))


@dataclass(frozen=True)
class VolatilityFunctionEstimator(Estimator[ReturnSeries, Estimate]):
    """Calls `function(sample)`, or `function(sample, truth)` for an oracle."""

    kind = "volatility"
    function: Callable[..., Any]
    correlation: float | None = None

    def fit(self, dataset: ReturnSeries, *truth: Any) -> Estimate:
        squared = dataset.compute_once(compute_squared_returns, self.correlation)
        increments = dataset.values[~np.isnan(dataset.values).any(axis=1)]
        sample = VolatilitySample(increments, dataset.dt, squared)
        return _as_estimate(self.function(sample, *truth))


def _as_estimate(result: Any) -> Estimate:
    return result if isinstance(result, Estimate) else Estimate(result)
