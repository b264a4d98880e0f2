"""Volatility estimators that are given the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import reject_options, require_one_of
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import as_positive
from driftvol.volatility.mellin.cutoff import NOISY_RULES, compute_criterion
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.sample import MellinSample, build_mellin_sample


@dataclass(frozen=True)
class CutoffOracle(Estimator[ReturnSeries, MellinResult]):
    """The Mellin estimator at the cut-off that has the least loss.

    With a `rule`, only the cut-offs that it admits are candidates.
    """

    kind = "volatility"
    correlation: float | None = None
    rule: str | None = None

    def __post_init__(self) -> None:
        if self.rule is not None:
            require_one_of(self.rule, NOISY_RULES, "rule")

    def fit(self, dataset: ReturnSeries, truth: Any = None) -> MellinResult:
        sample = dataset.compute_once(build_mellin_sample, self.correlation, 1.0)
        spectrum = sample.integer_spectrum if self.rule == "general-literal" else sample.spectrum
        losses = truth.problem.density.compute_mellin_losses(spectrum)
        if self.rule is not None:
            losses[np.isinf(compute_criterion(spectrum, self.rule))] = np.inf
        return sample.fit_at_minimum(spectrum, losses)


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
