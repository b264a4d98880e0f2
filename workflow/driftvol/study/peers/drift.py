"""Other packages' drift estimators, each with its own automatic smoothing."""

from dataclasses import dataclass

import numpy as np
lazy from kernelsmooth import KernelRegression
lazy from pygam import LinearGAM, s
lazy from scipy.interpolate import make_smoothing_spline

from driftvol.datasets.trajectories import Trajectories
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.plugins.methods import Estimate

SPLINE_BIN_COUNT = 200  # chosen during development


def build_regression_data(dataset: Trajectories) -> tuple[Array, Array]:
    """Return the state before each step and the rate of change over it, both of shape (n,)."""
    paths, dt = dataset.to_array()
    states, rates = paths[:, :-1, 0].ravel(), np.diff(paths[..., 0]).ravel() / dt
    is_observed = ~np.isnan(rates)
    return states[is_observed], rates[is_observed]


@dataclass(frozen=True)
class PygamEstimator(Estimator[Trajectories, Estimate]):
    """pygam's penalised spline, with the penalty from its grid search."""

    kind = "drift"

    def fit(self, dataset: Trajectories) -> Estimate:
        states, rates = build_regression_data(dataset)
        return Estimate(LinearGAM(s(0)).gridsearch(states[:, None], rates, progress=False).predict)


@dataclass(frozen=True)
class BinnedSplineEstimator(Estimator[Trajectories, Estimate]):
    """SciPy's smoothing spline on bin means, with the penalty from generalised cross-validation."""

    kind = "drift"

    def fit(self, dataset: Trajectories) -> Estimate:
        states, rates = build_regression_data(dataset)
        weights = None, states, rates
        sums = [np.histogram(states, SPLINE_BIN_COUNT, weights=values)[0] for values in weights]
        counts, state_sums, rate_sums = (total[sums[0] > 0] for total in sums)
        return Estimate(make_smoothing_spline(state_sums / counts, rate_sums / counts, counts))


@dataclass(frozen=True)
class KernelsmoothEstimator(Estimator[Trajectories, Estimate]):
    """kernelsmooth's Nadaraya-Watson, with the bandwidth from least-squares cross-validation."""

    kind = "drift"

    def fit(self, dataset: Trajectories) -> Estimate:
        states, rates = build_regression_data(dataset)
        regression = KernelRegression("lscv").fit(states[:, None], rates)
        return Estimate(lambda x: np.ravel(regression.predict(x[:, None])))
