"""Volatility estimators that are given the truth."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import reject_options
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import as_positive
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.sample import MellinSample, build_mellin_sample


@dataclass(frozen=True)
class CutoffOracle(Estimator[ReturnSeries, MellinResult]):
    """The Mellin estimator at the cut-off that has the least loss."""

    kind = "volatility"
    correlation: float | None = None

    def fit(self, dataset: ReturnSeries, truth: Any = None) -> MellinResult:
        sample = dataset.compute_once(build_mellin_sample, self.correlation, 1.0)
        losses = truth.problem.density.compute_mellin_losses(sample.spectrum)
        return sample.fit_at_minimum(sample.spectrum, losses)


@dataclass(frozen=True)
class DirectMellinEstimator(Estimator[ReturnSeries, MellinResult]):
    """The Mellin estimator on the mean of V over each step, which has no noise.

    `cutoff`, `chi` and `c` are those of `MellinEstimator`. By default the cut-off is selected.
    """

    kind = "volatility"
    cutoff: ArrayLike | None = None
    chi: float | None = None
    c: ArrayLike = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                as_positive(value, name)
        if self.cutoff is not None:
            reject_options({"chi": self.chi}, "when the cut-off is selected")

    def fit(self, dataset: ReturnSeries, truth: Any = None) -> MellinResult:
        sample = MellinSample(truth.mean_variance.T, None, self.c)
        if self.cutoff is None:
            return sample.select_cutoff(chi=self.chi)
        return sample.fit_at_cutoff(self.cutoff)
