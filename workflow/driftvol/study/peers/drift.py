"""Other packages' drift estimators, each with its own automatic smoothing."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
lazy from kernelsmooth import KernelRegression
lazy from pygam import LinearGAM, s
lazy from scipy.interpolate import make_smoothing_spline

from driftvol.datasets.trajectories import Trajectories
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.plugins.methods import Estimate
from driftvol.study.problems.base import Function

SPLINE_BIN_COUNT = 200  # chosen during development
VARIANCE_SAMPLE_SIZE = 2000  # residuals, which give s^2 to 3%


@dataclass(frozen=True)
class RegressionPeer(Estimator[Trajectories, Estimate]):
    """A regression m of the rates of change on the states, corrected for the time step.

    In continuous time m = b + dt (b b' + s^2 b'' / 2) / 2 to first order, so that term of m is
    subtracted. With `scheme` "euler", m is the drift.
    """

    kind = "drift"
    scheme: str = "continuous"

    @abstractmethod
    def fit_regression(self, states: Array, rates: Array) -> Function:
        """Fit the mean of `rates` (n,) as a function of `states` (n,)."""

    def fit(self, dataset: Trajectories) -> Estimate:
        paths, dt = dataset.to_array()
        states, rates = paths[:, :-1, 0].ravel(), np.diff(paths[..., 0]).ravel() / dt
        states, rates = states[~np.isnan(rates)], rates[~np.isnan(rates)]
        regression = self.fit_regression(states, rates)
        if self.scheme == "euler":
            return Estimate(regression)

        @cache
        def estimate_step_variance() -> float:  # on request, so that benchmarks time the peer alone
            sample = slice(None, None, 1 + len(states) // VARIANCE_SAMPLE_SIZE)
            return float(np.mean((dt * (rates[sample] - regression(states[sample]))) ** 2))

        def evaluate_drift(x: Array) -> Array:
            # Differences over one standard deviation of a step: the resolution of the data.
            delta = estimate_step_variance() ** 0.5
            below, mean, above = (regression(x + offset) for offset in (-delta, 0, delta))
            return mean - dt * mean * (above - below) / (4 * delta) - (above - 2 * mean + below) / 4

        return Estimate(evaluate_drift)


class PygamEstimator(RegressionPeer):
    """pygam's penalised spline, with the penalty from its grid search."""

    def fit_regression(self, states: Array, rates: Array) -> Function:
        return LinearGAM(s(0)).gridsearch(states[:, None], rates, progress=False).predict


class BinnedSplineEstimator(RegressionPeer):
    """SciPy's smoothing spline on bin means, with the penalty from generalised cross-validation."""

    def fit_regression(self, states: Array, rates: Array) -> Function:
        weights = None, states, rates
        sums = [np.histogram(states, SPLINE_BIN_COUNT, weights=values)[0] for values in weights]
        counts, state_sums, rate_sums = (total[sums[0] > 0] for total in sums)
        return make_smoothing_spline(state_sums / counts, rate_sums / counts, counts)


class KernelsmoothEstimator(RegressionPeer):
    """kernelsmooth's Nadaraya-Watson, with the bandwidth from least-squares cross-validation."""

    def fit_regression(self, states: Array, rates: Array) -> Function:
        regression = KernelRegression("lscv").fit(states[:, None], rates)
        return lambda x: np.ravel(regression.predict(x[:, None]))
