"""Drift estimators that are given the truth."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.kernel.estimator import LoocvEstimator
from driftvol.drift.kernel.selection import Selection, compute_default_bandwidths
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import as_positive


@dataclass(frozen=True)
class BandwidthOracle(Estimator[Trajectories, Any]):
    """Nadaraya-Watson with h = eta at the candidate `bandwidth` that has the least loss."""

    kind = "drift"
    scheme: str = "continuous"
    bandwidth: ArrayLike | None = None
    kernel: str = "gaussian"

    def __post_init__(self) -> None:
        LoocvEstimator(self.scheme, self.bandwidth, kernel=self.kernel)

    def fit(self, dataset: Trajectories, truth: Any = None) -> Any:
        candidates = (
            compute_default_bandwidths(dataset.increments)
            if self.bandwidth is None
            else np.unique(as_positive(self.bandwidth, "bandwidth"))
        )
        estimators = (LoocvEstimator(self.scheme, h, kernel=self.kernel) for h in candidates)
        results = [estimator.fit(dataset) for estimator in estimators]
        selection = Selection(candidates, np.array([truth.loss(result) for result in results]))
        return replace(results[np.argmin(selection.criterion)], selections={"bandwidth": selection})

    def add_uncertainty(self, result: Any, dataset: Trajectories) -> Any:
        estimator = LoocvEstimator(self.scheme, result.parameters["bandwidth"])
        return estimator.add_uncertainty(result, dataset)
