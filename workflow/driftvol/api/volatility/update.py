"""The methods of a volatility fit that read later rows, with the parameters fixed."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from driftvol.api.volatility.base import Series
from driftvol.api.volatility.dynamics import DynamicsMethods, concatenate_series
from driftvol.api.volatility.options import RiskOptions
from driftvol.api.volatility.source import Source
from driftvol.errors import InputError, format_option
from driftvol.io.time_units import convert_seconds, convert_to_seconds
from driftvol.numerics.arrays import Array
from driftvol.options import select_options
from driftvol.storage import Deferred, resolve
from driftvol.volatility.analysis import VolatilityAnalysis
from driftvol.volatility.dynamics import RISK_LEVEL
lazy from driftvol.api.volatility.later import LaterReader, LaterSeries
lazy from driftvol.volatility.state_space.diagnostics import diagnose_series
lazy from driftvol.volatility.state_space.dynamics import FactorDynamics

FORECAST_COLUMNS = ("increment", "log_density", "variance", "value_at_risk")
UPDATE_NOTE = "Updated. The law, the parameters and the notes above are those of the first"


class UpdateMethods(DynamicsMethods):
    """The part of `VolatilityFit` that follows a series beyond its sample.

    Later data are what `fit_volatility` takes, however short, and are read as the sample was. Rows
    that the fit has seen are skipped if they agree with it, and are an InputError if not.
    """

    def update(
        self,
        later: Any,
        *,
        ranges: ArrayLike | None = None,
        realised: ArrayLike | str | None = None,
        **options: Any,
    ) -> Self:
        """Extend the fit with later rows. Several updates equal one with all their rows.

        Parameters
        ----------
        later : array_like, shape (m,) or (m, d); table; or file
        ranges, realised : array_like, shaped like `later`, optional
            log(high / low), and realised variances, if the table lacks the fit's columns for them.
            `realised` may also name a column.
        **options
            Fields of `PriceOptions` that differ from the fit's, and of `RiskOptions`.

        Returns
        -------
        VolatilityFit
            A new fit with the same law, whose history, forecasts and risk include the later rows.
        """
        models = self._select_dynamics("update", None)
        if self.source is None or not all(
            isinstance(item, FactorDynamics) for item in models.values()
        ):
            raise InputError("update needs a state-space fit of this version: fit the data again")
        risk = replace(self.risk, **select_options(RiskOptions, options))
        options = {key: value for key, value in options.items() if key not in vars(risk)}
        series = list(self._read_later(later, None, ranges, realised, options, True).values())
        if any(item.rows.time_kind != self.source.time_kind for item in series):
            raise InputError(
                f"the fit has times, so the later rows need them too: see {format_option('time')}"
            )
        times, dynamics = self._continue_dynamics(series)
        result: Any = self._result
        result, origin = replace(result, dynamics=dynamics), self.origin or self.analysis
        later_times = np.concatenate([item.return_times for item in series])
        earlier = np.empty(0) if self.times is None else convert_to_seconds(self.times)
        count = len(np.unique(later_times[~np.isin(later_times, earlier)]))
        notes = self.log.notes
        if count and not any(note.startswith(UPDATE_NOTE) for note in notes):
            notes = [*notes, f"{UPDATE_NOTE} {self.return_count:,} returns."]
        return replace(
            self,
            return_count=self.return_count + count,
            times=times,
            log=replace(self.log, notes=notes),
            analysis=Deferred(partial(_analyse_update, origin, result)),
            estimate=result,
            origin=origin,
            source=replace(self.source, series=tuple(item.seen for item in series)),
            risk=risk,
        )

    def evaluate_forecasts(
        self,
        increments: Any,
        level: float = RISK_LEVEL,
        series: Series = None,
        *,
        side: str = "long",
        ranges: ArrayLike | None = None,
        realised: ArrayLike | str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Score one-step forecasts of the returns that follow the sample.

        Parameters
        ----------
        increments : array_like, shape (m,) or (m, d); table; or file
            With a column for each series that is evaluated. Without `kind`, values in memory are
            log-returns, unless they are a table that continues the fit's prices.
        level : float
            Of the value at risk.
        series : int or str, optional
        side : {"long", "short"}
        ranges, realised
            As for `update`.
        **options
            Fields of `PriceOptions` that differ from the fit's.

        Returns
        -------
        pandas.DataFrame
            A row for each later return: `time` (a date, a pandas index, or else the position),
            `series`, `increment`, and its forecast's `log_density`, `variance` and `value_at_risk`.
        """
        risk = RiskOptions(level, 1, side)
        models = self._select_dynamics("evaluate_forecasts", series, side)
        later = self._read_later(increments, series, ranges, realised, options, False)
        tables, is_resampled = {}, bool(self.source and self.source.clock)
        for name, item in later.items():
            if len(values := item.returns.values):
                gains = replace(item.returns, values=risk.sign * values)
                forecasts = models[name].evaluate_forecasts(gains, level)
                tables[name] = _label_rows(increments, item, is_resampled), [values, *forecasts]
        if not tables:
            raise InputError("increments has no row after the fit's sample")
        return concatenate_series("time", FORECAST_COLUMNS, tables)

    def _read_later(
        self,
        data: Any,
        series: Series,
        ranges: ArrayLike | None,
        realised: ArrayLike | str | None,
        options: dict[str, Any],
        inherits_kind: bool,
    ) -> dict[str, LaterSeries]:
        models = self._select_dynamics("reading later rows", series)
        observed = {name for dynamics in models.values() for name in dynamics.measurement_names}
        if ranges is not None and "range" not in observed:
            raise InputError("ranges can be given only for a fit with high_low")
        if realised is not None and "realised" not in observed:
            raise InputError("realised can be given only for a fit that observes it")
        indices = {name: self.names.index(name) for name in models}
        medians = {
            name: self._result.get_marginal(i).quantile(np.array(0.5))
            for name, i in indices.items()
        }
        sizes = {name: float(np.exp(median) * self.dt) ** 0.5 for name, median in medians.items()}
        source = self.source or Source.from_times(self.times, self.return_count, len(self.names))
        return LaterReader(source, indices, sizes, inherits_kind).read_series(
            data, options, ranges, realised
        )

    def _continue_dynamics(self, series: list[LaterSeries]) -> tuple[Array | None, tuple[Any, ...]]:
        """Return the times of all rows so far, and each series' dynamics on those rows."""
        later_times = np.concatenate([item.rows.times for item in series])
        if self.times is None:  # the times of an array are its row indices
            earlier = times = np.arange(max(item.seen.times[-1] for item in series) + 1)
        else:
            earlier = convert_to_seconds(self.times)
            times = np.union1d(earlier, later_times)
        updated = []
        dynamics: Any
        for dynamics, item in zip(self._result.dynamics, series, strict=True):
            own_times = np.append(earlier[dynamics.rows], item.return_times)
            observations = dynamics.observations
            if len(item.rows.times):
                observations = observations.append_returns(item.returns).observations
            updated.append(
                dynamics.continue_with(observations.move_rows(np.searchsorted(times, own_times)))
            )
        if self.times is not None and self.times.dtype.kind == "M":
            times = convert_seconds(times, "datetime64")
        return None if self.times is None else times, tuple(updated)


def _analyse_update(
    origin: Deferred[VolatilityAnalysis] | VolatilityAnalysis, result: Any
) -> VolatilityAnalysis:
    """Diagnose the updated `result`, which has the law and the parameters of `origin`."""
    analysis = resolve(origin)
    parts = zip(result.dynamics, result.marginals, analysis.diagnostics, strict=True)
    diagnostics = tuple(diagnose_series(dynamics, law, item.model) for dynamics, law, item in parts)
    return replace(analysis, result=result, diagnostics=diagnostics)


def _label_rows(data: Any, series: LaterSeries, is_resampled: bool) -> Any:
    """Give the column `time` for the rows of `series`, which were read from `data`."""
    rows = series.rows
    if isinstance(data, pd.Series | pd.DataFrame):
        is_dated = isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex)
        if rows.time_kind is None or (is_dated and not is_resampled):
            return data.index[rows.indices]
    if rows.time_kind == "M":
        return convert_seconds(rows.times, "datetime64")
    return rows.indices if rows.time_kind is None else rows.times
