"""The data of a volatility fit, which its groups of methods share."""

from dataclasses import dataclass, field

from driftvol.api.fit import Fit
from driftvol.api.volatility.options import RiskOptions
from driftvol.api.volatility.source import Source
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred, define_transient, resolve
from driftvol.volatility.analysis import VolatilityAnalysis
from driftvol.volatility.result import DensityResult

type Series = int | str | None


@dataclass(eq=False, repr=False)
class VolatilityFitBase(Fit):
    """A result, and the description of its data.

    Attributes
    ----------
    method, unit : str
        The names of the estimator and of the unit of time.
    names : list of d str
    dt : float
    return_count : int
    correlation : float or None
        The correlation of the Brownian motions; None unless two series share their times.
    above : ndarray or None
        The volatilities at which the summary gives tail probabilities.
    times : ndarray, shape (n,), or None
        The dataset's times, if the result has dynamics.
    log : PreprocessingLog
    analysis : VolatilityAnalysis or Deferred
    estimate : DensityResult or None
        The result without its uncertainty, so that evaluating it needs no `analysis`.
    origin : VolatilityAnalysis or Deferred, or None
        For an updated fit, the `analysis` before its first update.
    source : Source or None
        None without dynamics, and in a fit that version 0.2.0 saved.
    risk : RiskOptions
        Of the summary's value at risk.
    """

    method: str
    unit: str
    names: list[str]
    dt: float
    return_count: int
    correlation: float | None
    above: Array | None
    times: Array | None
    log: PreprocessingLog
    analysis: Deferred[VolatilityAnalysis] | VolatilityAnalysis
    estimate: DensityResult | None = define_transient()
    origin: Deferred[VolatilityAnalysis] | VolatilityAnalysis | None = define_transient()
    source: Source | None = None
    risk: RiskOptions = field(default_factory=RiskOptions)

    @property
    def _analysis(self) -> VolatilityAnalysis:
        analysis, self.estimate = resolve(self.analysis), None
        return analysis

    @property
    def _result(self) -> DensityResult:
        return self.estimate or self._analysis.result

    def _resolve_series(self, series: Series) -> int | None:
        """Resolve `series` to the index of a marginal, or to None for the whole law."""
        if series is not None and series not in (*self.names, *range(len(self.names))):
            raise InputError(f"series must be one of {self.names} or its index, not {series!r}")
        if series is None or len(self.names) == 1:
            return None
        return self.names.index(series) if isinstance(series, str) else series
