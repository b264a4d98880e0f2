"""The uncertainty and the diagnostics of a volatility result, computed once from the raw data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.diagnostics import SeriesDiagnostics
from driftvol.volatility.result import DensityResult

# Conventions of the figure.
HISTOGRAM_BIN_COUNT = 50
PLOT_LEVEL = 0.99  # the quantile at which a volatility axis ends


@dataclass(frozen=True, eq=False)
class VolatilityAnalysis(Storable):
    """A result that has its uncertainty, and statistics of its data.

    Attributes
    ----------
    result : DensityResult
    diagnostics : tuple of d SeriesDiagnostics
    realised_histogram : tuple of two ndarrays, or None
        The densities and bin edges of realised volatility.
    """

    result: DensityResult
    diagnostics: tuple[SeriesDiagnostics, ...]
    realised_histogram: tuple[Array, Array] | None

    @classmethod
    def from_result(
        cls,
        estimator: Estimator | None,
        result: DensityResult,
        dataset: ReturnSeries,
        correlation: float | None,
        realised_volatility: Array | None,
    ) -> Self:
        """Analyse `result`. `estimator` adds its uncertainty, and is None if it has that."""
        if estimator is not None:
            result = estimator.add_uncertainty(result, dataset)
        indices, histogram = range(dataset.dimension), None
        diagnostics = tuple(result.diagnose_series(dataset, correlation, i) for i in indices)
        if realised_volatility is not None:
            limits = 0, max(compute_plot_limits(result, dataset.dimension))
            counts, edges = np.histogram(realised_volatility, HISTOGRAM_BIN_COUNT, limits)
            histogram = counts / len(realised_volatility) / edges[1], edges
        return cls(result, diagnostics, histogram)


def compute_plot_limits(result: DensityResult, series_count: int) -> list[float]:
    """Compute the upper end of each series' volatility axis."""
    marginals = map(result.get_marginal, range(series_count))
    return [float(np.sqrt(np.exp(law.quantile(np.array(PLOT_LEVEL))))) for law in marginals]
