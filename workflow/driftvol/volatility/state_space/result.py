"""The state-space fit of any number of series."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred, Storable, define_transient, resolve
from driftvol.volatility.diagnostics import SeriesDiagnostics
from driftvol.volatility.dynamics import BAND_LEVEL, VolatilityDynamics
from driftvol.volatility.law import GridLaw, LawErrors
from driftvol.volatility.long_run import compute_student_critical_value
from driftvol.volatility.result import DensityResult
lazy from driftvol.volatility.state_space import diagnostics

if TYPE_CHECKING:
    from driftvol.volatility.state_space.series_result import SeriesResult


@dataclass(frozen=True, eq=False)
class Dependence(Storable):
    """How the series move together.

    Attributes
    ----------
    joint : tuple of GridLaw and ndarray, or None
        For exactly two series: their joint law, and the error variance of the log of its mass that
        is due to the dependence.
    correlations : ndarray, shape (4, d, d)
        As `DensityResult.build_correlations` gives them.
    converged : bool
        Whether the fits of every series and of every pair did.
    """

    joint: tuple[GridLaw, Array] | None
    correlations: Array
    converged: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class StateSpaceResult(DensityResult):
    """A fit of each series, and the dependence of each pair.

    Attributes
    ----------
    marginals : tuple of d GridLaw
    errors : tuple of d LawErrors
    dynamics : tuple of d VolatilityDynamics
    dependence : Dependence or Deferred
        Its time is quadratic in d, and nothing about a single series needs it.
    series : tuple of d SeriesResult
        The solver's state, which `diagnose_series` needs.
    """

    marginals: tuple[GridLaw, ...]
    errors: tuple[LawErrors, ...]
    dynamics: tuple[VolatilityDynamics, ...]
    dependence: Dependence | Deferred[Dependence]
    series: tuple[SeriesResult, ...] = define_transient()

    @property
    def converged(self) -> bool:  # type: ignore[override]
        return resolve(self.dependence).converged

    @property
    def joint(self) -> tuple[GridLaw, Array] | None:
        """As in Dependence."""
        return resolve(self.dependence).joint if len(self.marginals) == 2 else None

    @property
    def parameters(self) -> dict[str, float]:
        return {"log_variance_var": float(self.marginals[0].covariance[0, 0])}

    def describe_smoothing(self) -> dict[str, Any]:
        return {"effective_sizes": [errors.degrees_of_freedom for errors in self.errors]}

    @property
    def law(self) -> GridLaw:
        if len(self.marginals) > 2:
            raise InputError(
                f"a joint law needs one or two series, not {len(self.marginals)}: name a series, "
                "or fit a pair"
            )
        return (self.joint or self.marginals)[0]

    def get_marginal(self, series: int) -> GridLaw:
        return self.marginals[series]

    def __call__(self, points: Array) -> Array:
        return self.law.pdf(points)

    def build_correlations(self, brownian_correlation: float | None) -> Array:
        return resolve(self.dependence).correlations.copy()

    def compute_mass_errors(self, series: int, level: float) -> Array:
        return self.errors[series].scale_components(level)

    def compute_cdf_limits(self, series: int, level: float) -> tuple[Array, Array]:
        if not self.errors[series].is_linear_in_quantiles:
            return super().compute_cdf_limits(series, level)
        return self.marginals[series].invert_quantile_limits(
            self.compute_mass_errors(series, level)
        )

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        law = self.law if series is None else self.marginals[series]
        if self.joint is None or series is not None:
            return self.errors[series or 0].compute_band(law, points, level)
        first, second = (
            np.sum(self.compute_mass_errors(index, level) ** 2, axis=0)
            / np.maximum(marginal.mass, np.finfo(float).eps) ** 2
            for index, marginal in enumerate(self.marginals)
        )
        degrees = [errors.degrees_of_freedom for errors in self.errors]
        critical = np.mean([compute_student_critical_value(level, count) for count in degrees])
        relative = np.add.outer(first, second) + critical**2 * self.joint[1]
        return self.errors[0].interpolate_limits(law, law.mass * np.sqrt(relative), points)

    def describe_sample(
        self, dataset: ReturnSeries, correlation: float | None, log: PreprocessingLog
    ) -> tuple[int, float]:
        is_used = np.zeros(len(dataset), dtype=bool)
        for name, result in zip(dataset.names, self.series, strict=True):
            observations = result.dynamics.observations
            rows, steps = observations.locate_rows()
            is_used[rows] |= np.isfinite(observations.returns)[steps]
            log.count_excluded(
                "zero returns from times without trading", observations.dropped_zero_count
            )
            if observations.is_stale:
                log.notes.append(
                    f"The zeros of {name} are taken for stale prices: the next return spans them."
                )
        log.count_excluded(
            "returns with a missing value", np.isnan(dataset.values).all(axis=1).sum()
        )
        brownian = self.build_correlations(correlation)[0, 0, 1] if self.joint else np.nan
        return int(is_used.sum()), float(brownian)

    def diagnose_series(
        self, dataset: ReturnSeries, correlation: float | None, series: int
    ) -> SeriesDiagnostics:
        result, factors = self.series[series], dataset.get_factors(series)
        observations, returns = result.dynamics.observations, dataset.values[:, series] * factors
        rows, steps = observations.locate_rows()
        returns[rows[np.searchsorted(steps, observations.bad_steps)]] = np.nan
        is_counted = ~np.isnan(returns)
        duration = dataset.dt * np.einsum("i,i,i", factors, factors, is_counted)
        total = np.sum(np.square(returns, out=returns), where=is_counted)
        model = result.describe_model(BAND_LEVEL) | {
            "rms_volatility": float(total / duration) ** 0.5
        }
        return diagnostics.diagnose_series(result.dynamics, self.marginals[series], model)
