"""The default volatility estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.estimator import Estimator
from driftvol.numerics.threads import map_items
from driftvol.options import define_option
from driftvol.progress import track_items
from driftvol.storage import Deferred
from driftvol.volatility.measurements import read_variances
from driftvol.volatility.squared_returns import define_correlation_option, validate_correlation
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.result import StateSpaceResult

# These import Numba, which `--help` and the other methods do not need.
lazy from driftvol.volatility.state_space.dependence.pairs import estimate_dependence
lazy from driftvol.volatility.state_space.series_result import SeriesResult


@dataclass(frozen=True)
class StateSpaceEstimator(Estimator[ReturnSeries, StateSpaceResult]):
    """A model of log V on three time scales with a free stationary law, for each series alone.

    Returns have a mean, skewed Student-t shocks, leverage and jumps, each shrunk away when the
    data lack it. docs/volatility-method.md describes the model.

    Parameters
    ----------
    correlation : float, optional
        The correlation of two Brownian motions, which is reported and affects no law of V. By
        default it is estimated.
    high_low : pair of str, optional
        The table's columns with each period's highest and lowest price. Their ratio is then a
        further observation of V, which sharpens volatility by date and forecasts.
    """

    kind = "volatility"
    correlation: float | None = define_correlation_option()
    high_low: Sequence[str] | None = define_option(
        None,
        "columns with each period's highest and lowest price, for sharper forecasts",
        nargs=2,
        metavar=("HIGH", "LOW"),
    )

    def __post_init__(self) -> None:
        validate_correlation(self.correlation)
        names = self.high_low
        if names is not None and not (isinstance(names, list | tuple) and len(names) == 2):
            raise InputError(f"high_low must be the names of two columns, not {names!r}")

    @property
    def extra_columns(self) -> list[str]:
        """The columns that the reader must add to the dataset."""
        return [str(name) for name in self.high_low or ()]

    def fit(self, dataset: ReturnSeries) -> StateSpaceResult:
        """Fit each series. The dependence of each pair is fitted when it is first needed."""
        if self.correlation and dataset.dimension != 2:
            raise InputError("a correlation needs two series")
        if not dataset.dimension:
            raise InputError(f"increments must have a column, not shape {dataset.values.shape}")

        def prepare(column: int) -> Observations:
            variances = read_variances(dataset, column, self.extra_columns)
            return Observations.from_series(dataset, column, variances)

        columns = list(map_items(prepare, range(dataset.dimension), "Preparing each series"))
        series = tuple(
            SeriesResult.from_observations(observations)
            for observations in track_items(columns, "Fitting each series")
        )
        return StateSpaceResult(
            marginals=tuple(result.marginal.law for result in series),
            errors=tuple(result.marginal.errors for result in series),
            dynamics=tuple(result.dynamics for result in series),
            dependence=Deferred(partial(estimate_dependence, series, dataset, self.correlation)),
            series=series,
        )
