"""The forecasts of one series in a backtest, from fits to windows of its earlier returns."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.api.volatility.calendar import Calendar
from driftvol.api.volatility.options import BacktestOptions, RiskOptions
from driftvol.datasets.intraday_factors import estimate_factors, predict_factors
from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.io.calendars import compute_max_span
from driftvol.io.returns import is_daily
from driftvol.io.time_units import convert_to_seconds
from driftvol.numerics.arrays import Array
from driftvol.progress import track_items
from driftvol.volatility.backtest.forecasts import Forecasts
from driftvol.volatility.dynamics import LaterReturns
from driftvol.volatility.measurements import read_variances
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.refitting import WindowFit
from driftvol.volatility.state_space.risk.simulation import Simulation


@dataclass(frozen=True, eq=False)
class RollingSeries:
    """The n returns of one series, with nothing that was estimated from their values.

    Attributes
    ----------
    name : str
    rows : ndarray of int, shape (n,)
        In the dataset.
    returns, variances, gaps, periods
        As the `values` and the other fields of LaterReturns, for all n.
    seconds : ndarray, shape (n,), or None
        The times of intraday returns.
    """

    name: str
    rows: Array
    returns: Array
    variances: Array | None
    gaps: Array
    periods: Array
    seconds: Array | None

    @classmethod
    def from_dataset(cls, dataset: ReturnSeries, column: int, high_low: list[str]) -> Self:
        """Select the series with index `column`."""
        rows = np.flatnonzero(~np.isnan(dataset.values[:, column]))
        factors, variances = (
            dataset.get_factors(column)[rows],
            read_variances(dataset, column, high_low),
        )
        coming = dataset.coming_factors[column] if dataset.coming_factors else np.ones(1)
        periods, seconds = factors**2 / np.mean(coming**2), None
        if dataset.times is not None and (dataset.times.dtype.kind == "M" or len(coming) > 1):
            times = convert_to_seconds(dataset.times[rows])
            if not is_daily(times):
                spans, seconds = np.diff(times, prepend=times[0]), times
                calendar = Calendar.from_times(times, 1)
                periods = np.where(
                    spans > compute_max_span(calendar.step), spans / calendar.mean_span, 1
                )
        return cls(
            dataset.names[column],
            rows,
            dataset.values[rows, column] * factors,
            None if variances is None else variances[rows],
            np.zeros(len(rows), int) if dataset.gaps is None else dataset.gaps[rows, column],
            periods,
            seconds,
        )

    def forecast_gains(
        self, options: BacktestOptions, risk: RiskOptions
    ) -> tuple[Forecasts, list[str]]:
        """Forecast from each return after the first window. Also return notes on the refits."""
        end, tables = len(self.returns) - risk.horizon + 1, []
        starts = range(options.window, end, options.refit_interval)
        if not starts:
            raise InputError(
                f"{self.name!r} has {len(self.returns):,} returns, and window + horizon is "
                f"{options.window + risk.horizon:,}"
            )
        origin, failed_count = options.window, 0
        fit = WindowFit.from_observations(self._prepare_window(slice(0, origin)))
        for start in track_items(starts, f"Backtesting {self.name}"):
            if start > origin:
                with suppress(InputError):  # as for a window of frozen prices; it is counted below
                    window = slice(0 if options.growing else start - options.window, start)
                    fit = fit.refit_window(self._prepare_window(window), start - origin)
                    origin = start
            failed_count += origin < start or not fit.posterior.converged
            dynamics, stop = fit.build_dynamics(), min(start + options.refit_interval, end)
            later = self._select_later(
                slice(origin, stop + risk.horizon - 1), risk.sign, dynamics.cycle_length
            )
            dynamics = dynamics if risk.side == "long" else dynamics.reflect_returns()
            table = dynamics.forecast_later(
                later, risk.level, risk.horizon, Simulation(options.path_count, start)
            )
            tables.append(table[:, start - origin :])
        note = (
            f"{failed_count:,} of {len(starts):,} fits of {self.name!r} did not converge, or kept "
            "the last parameters as the window could not be fitted."
        )
        return Forecasts(*np.hstack(tables)), [note] * bool(failed_count)

    def _prepare_window(self, window: slice) -> Observations:
        """Standardise the returns in `window`, by time-of-day factors from those alone."""
        returns, factors, coming = self.returns[window], np.sqrt(self.periods[window]), np.ones(1)
        if self.seconds is not None:
            seconds, is_usual = self.seconds[window], factors == 1
            step = float(np.median(spans := np.diff(seconds)))
            spans = np.append(step, spans)[is_usual]
            factors[is_usual] = estimate_factors(seconds[is_usual], returns[is_usual], spans, step)
            coming = predict_factors(seconds[is_usual], factors[is_usual], step)
        series = ReturnSeries(
            (returns / factors)[:, None],
            1.0,
            (self.name,),
            gaps=self.gaps[window, None],
            seasonal_factors=factors[:, None],
            coming_factors=(coming,),
        )
        return Observations.from_series(
            series, 0, None if self.variances is None else self.variances[window]
        )

    def _select_later(self, part: slice, sign: float, cycle_length: int) -> LaterReturns:
        values = sign * self.returns[part]
        variances = None if self.variances is None else self.variances[part]
        if self.seconds is None:
            return LaterReturns(values, variances, self.gaps[part], self.periods[part])
        earlier = self.seconds[: part.start]
        calendar = Calendar.from_times(earlier, cycle_length)
        return calendar.describe_returns(earlier, self.seconds[part], values, variances)
