"""Other packages' volatility estimators."""

from dataclasses import dataclass

import numpy as np
lazy from arch import arch_model
lazy from scipy.stats import gaussian_kde

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.estimator import Estimator
from driftvol.plugins.methods import Estimate


@dataclass(frozen=True)
class GarchEstimator(Estimator[ReturnSeries, Estimate]):
    """A kernel density of the log conditional variances of arch's GJR-GARCH with t shocks."""

    kind = "volatility"

    def fit(self, dataset: ReturnSeries) -> Estimate:
        if dataset.dimension != 1:
            raise InputError(f"arch fits one series, not {dataset.dimension}")
        returns = dataset.values[:, 0]
        scale = returns.std()  # its optimiser expects returns near unit size
        fit = arch_model(returns / scale, o=1, dist="t").fit(disp="off", show_warning=False)
        density = gaussian_kde(np.log((scale * fit.conditional_volatility) ** 2 / dataset.dt))
        return Estimate(lambda points: density(points.T), converged=not fit.convergence_flag)
