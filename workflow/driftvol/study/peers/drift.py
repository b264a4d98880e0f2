"""Other packages' drift estimators, each with its own automatic smoothing."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from kernelsmooth import KernelRegression
lazy from pygam import LinearGAM, s
lazy from scipy.interpolate import make_smoothing_spline
lazy from SFI import OverdampedLangevinInference, TrajectoryCollection
lazy from SFI.bases import monomials_up_to

from driftvol.datasets.trajectories import Trajectories
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.plugins.methods import Estimate

# Chosen during development.
SPLINE_BIN_COUNT = 200
POLYNOMIAL_DEGREES = range(1, 10)
CLEAN_DEGREES = (1, 3, 5, 7)


def build_regression_data(dataset: Trajectories) -> tuple[Array, Array]:
    """Return the state before each step and the rate of change over it, both of shape (n,)."""
    paths, dt = dataset.to_array()
    states, rates = paths[:, :-1, 0].ravel(), np.diff(paths[..., 0]).ravel() / dt
    observed = ~np.isnan(rates)
    return states[observed], rates[observed]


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
        sums = [np.histogram(states, SPLINE_BIN_COUNT, weights=w)[0] for w in (None, states, rates)]
        counts, state_sums, rate_sums = (each[sums[0] > 0] for each in sums)
        return Estimate(make_smoothing_spline(state_sums / counts, rate_sums / counts, counts))


@dataclass(frozen=True)
class KernelsmoothEstimator(Estimator[Trajectories, Estimate]):
    """kernelsmooth's Nadaraya-Watson, with the bandwidth from least-squares cross-validation."""

    kind = "drift"

    def fit(self, dataset: Trajectories) -> Estimate:
        states, rates = build_regression_data(dataset)
        regression = KernelRegression("lscv").fit(states[:, None], rates)
        return Estimate(lambda x: np.ravel(regression.predict(x[:, None])))


@dataclass(frozen=True)
class SfiOracle(Estimator[Trajectories, Estimate]):
    """StochasticForceInference's polynomial, of the degree that has the least loss."""

    kind = "drift"

    def fit(self, dataset: Trajectories, truth: Any = None) -> Estimate:
        fits = (fit_sfi_polynomial(dataset, degree) for degree in POLYNOMIAL_DEGREES)
        return min(fits, key=lambda fit: np.nan_to_num(truth.loss(fit.curve), nan=np.inf))


@dataclass(frozen=True)
class CleanSfiOracle(Estimator[Trajectories, Estimate]):
    """Like `SfiOracle`, with SFI's preset for data without measurement noise."""

    kind = "drift"

    def fit(self, dataset: Trajectories, truth: Any = None) -> Estimate:
        fits = (fit_sfi_polynomial(dataset, degree, "clean") for degree in CLEAN_DEGREES)
        return min(fits, key=lambda fit: np.nan_to_num(truth.loss(fit.curve), nan=np.inf))


def fit_sfi_polynomial(dataset: Trajectories, degree: int, preset: str = "auto") -> Estimate:
    """Fit a polynomial drift of the given `degree` with StochasticForceInference."""
    paths, dt = dataset.to_array()
    collection = TrajectoryCollection.from_arrays(X=paths.swapaxes(0, 1).copy(), dt=dt)
    inference = OverdampedLangevinInference(collection)
    inference.compute_diffusion_constant()
    with warnings.catch_warnings(action="ignore"):  # high degrees are ill-conditioned
        basis = monomials_up_to(order=degree, dim=1, rank="vector")
        inference.infer_force_linear(basis, preset=preset)
    return Estimate(
        lambda x: np.asarray(inference.force_inferred(x[:, None]), dtype=float).ravel(),
        {"degree": degree},
    )
