"""Polynomial drift estimates of StochasticForceInference (SFI)."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
lazy from SFI import OverdampedLangevinInference, TrajectoryCollection
lazy from SFI.bases import monomials_up_to

from driftvol.datasets.trajectories import Trajectories
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.plugins.methods import Estimate


@dataclass(frozen=True)
class SfiOracle(Estimator[Trajectories, Estimate]):
    """SFI's polynomial for a scalar state, of the degree that has the least loss."""

    kind = "drift"
    degrees: ClassVar[Iterable[int]] = range(1, 10)
    preset = "auto"

    def fit(self, dataset: Trajectories, truth: Any = None) -> Estimate:
        fits = (fit_sfi_polynomial(dataset, degree, self.preset) for degree in self.degrees)
        return _select_best_fit(fits, truth)


class CleanSfiOracle(SfiOracle):
    """Like `SfiOracle`, with SFI's preset for data without measurement noise."""

    degrees, preset = (1, 3, 5, 7), "clean"


@dataclass(frozen=True)
class SfiFieldOracle(Estimator[Trajectories, Estimate]):
    """SFI's polynomial with its preset "clean", of the degree that has the least loss.

    Parameters
    ----------
    min_degree, max_degree : int
    pastis : bool
        Whether each fit is followed by PASTIS selection of its terms.
    offset : float
        Added to every coordinate, which moves the origin of the monomials.
    """

    kind = "drift"
    min_degree: int = 1
    max_degree: int = 9
    pastis: bool = False
    offset: float = 0.0

    def fit(self, dataset: Trajectories, truth: Any = None) -> Estimate:
        degrees = range(self.min_degree, self.max_degree + 1)
        fits = (
            fit_sfi_polynomial(dataset, degree, "clean", self.pastis, self.offset)
            for degree in degrees
        )
        return _select_best_fit(fits, truth)


def fit_sfi_polynomial(
    dataset: Trajectories, degree: int, preset: str, pastis: bool = False, offset: float = 0.0
) -> Estimate:
    """Fit a polynomial of total `degree`. `pastis` and `offset` are as in `SfiFieldOracle`."""
    paths, dt = dataset.to_array()
    collection = TrajectoryCollection.from_arrays(X=paths.swapaxes(0, 1) + offset, dt=dt)
    inference = OverdampedLangevinInference(collection)
    inference.compute_diffusion_constant()
    basis = monomials_up_to(order=degree, dim=dataset.dimension, rank="vector")
    with warnings.catch_warnings(action="ignore"):  # high degrees are ill-conditioned
        inference.infer_force_linear(basis, preset=preset)
        if pastis:
            inference.sparsify_force(criterion="PASTIS")

    def evaluate_drift(x: Array) -> Array:
        states = x.reshape(len(x), -1) + offset
        return np.asarray(inference.force_inferred(states), dtype=float).reshape(x.shape)

    return Estimate(evaluate_drift, {"degree": degree})


def _select_best_fit(fits: Iterable[Estimate], truth: Any) -> Estimate:
    return min(fits, key=lambda fit: np.nan_to_num(truth.loss(fit.curve), nan=np.inf))
