"""StochasticForceInference's estimates of a drift field."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from SFI import OverdampedLangevinInference, TrajectoryCollection
lazy from SFI.bases import monomials_up_to

from driftvol.datasets.trajectories import Trajectories
from driftvol.estimator import Estimator
from driftvol.plugins.methods import Estimate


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
        fits = (fit_sfi_field(dataset, degree, self.pastis, self.offset) for degree in degrees)
        return min(fits, key=lambda fit: np.nan_to_num(truth.loss(fit.curve), nan=np.inf))


def fit_sfi_field(
    dataset: Trajectories, degree: int, pastis: bool = False, offset: float = 0.0
) -> Estimate:
    """Fit a polynomial field of total `degree`. The other parameters are `SfiFieldOracle`'s."""
    paths, dt = dataset.to_array()
    collection = TrajectoryCollection.from_arrays(X=paths.swapaxes(0, 1) + offset, dt=dt)
    inference = OverdampedLangevinInference(collection)
    inference.compute_diffusion_constant()
    basis = monomials_up_to(order=degree, dim=dataset.dimension, rank="vector")
    with warnings.catch_warnings(action="ignore"):  # high degrees are ill-conditioned
        inference.infer_force_linear(basis, preset="clean")
        if pastis:
            inference.sparsify_force(criterion="PASTIS")
    return Estimate(
        lambda x: np.asarray(inference.force_inferred(x + offset), dtype=float), {"degree": degree}
    )
