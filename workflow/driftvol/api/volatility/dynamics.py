"""The methods of a volatility fit that follow V through time. The result must have dynamics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from driftvol.api.volatility.base import Series, VolatilityFitBase
from driftvol.api.volatility.options import RiskOptions, validate_count, validate_level
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.volatility.diagnostics import Jumps
from driftvol.volatility.dynamics import TABLE_HORIZON, VolatilityDynamics

MAX_FORECAST_HORIZON = 100_000  # the documented limit
MAX_SUMMARY_JUMP_COUNT = 100  # a convention
BAND_COLUMNS = ("volatility", "lower", "upper")
NO_JUMPS = Jumps(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0, bool))


class DynamicsMethods(VolatilityFitBase):
    """The part of `VolatilityFit` that gives volatility by date, forecasts and risk.

    In every method, `series` is the index or name of one series, and by default all are given.
    Filtered values and forecasts use no later return, given the parameters of the whole sample.
    """

    def smooth_volatility(self, level: float = 0.95, series: Series = None) -> pd.DataFrame:
        """Estimate the volatility at the time of each return, from all the returns.

        Parameters
        ----------
        level : float
            The probability of the band.
        series : int or str, optional

        Returns
        -------
        pandas.DataFrame
            The columns `time`, `series`, `volatility`, `lower` and `upper`. `volatility` is
            exp(mean of log V / 2). Without dates, `time` is the index of the return.
        """
        return self._tabulate_history("smooth_volatility", True, level, series)

    def filter_volatility(self, level: float = 0.95, series: Series = None) -> pd.DataFrame:
        """As `smooth_volatility`, from the returns up to and including each time."""
        return self._tabulate_history("filter_volatility", False, level, series)

    def forecast_volatility(
        self, horizon: int, level: float = 0.95, series: Series = None
    ) -> pd.DataFrame:
        """Forecast the volatility in each of the next `horizon` periods.

        Parameters
        ----------
        horizon : int
        level, series
            As for `smooth_volatility`.

        Returns
        -------
        pandas.DataFrame
            The columns `horizon` (from 1), `series`, `volatility`, `lower`, `upper`, and
            `rms_volatility`: the root of the expected variance, jumps included.
        """
        validate_count(horizon, "horizon", MAX_FORECAST_HORIZON)
        validate_level(level)
        columns, horizons = (*BAND_COLUMNS, "rms_volatility"), np.arange(1, horizon + 1)
        return concatenate_series(
            "horizon",
            columns,
            {
                name: (horizons, dynamics.forecast_volatility(horizon, level))
                for name, dynamics in self._select_dynamics("forecast_volatility", series).items()
            },
        )

    def compute_value_at_risk(
        self, level: float = 0.99, horizon: int = 1, series: Series = None, *, side: str = "long"
    ) -> Any:
        """Compute the loss over the next `horizon` periods that is not exceeded at `level`.

        Parameters
        ----------
        level : float
            The probability that the loss is smaller.
        horizon : int
            Above 1, the value comes from a simulation with a fixed seed, accurate to about 1%.
        series : int or str, optional
        side : {"long", "short"}
            Of the position. A short one loses the log-return.

        Returns
        -------
        float, or ndarray of shape (d,) for several series
            A positive loss, in log-return.
        """
        return self._compute_tail_risk(
            "compute_value_at_risk", RiskOptions(level, horizon, side), series
        )[0]

    def compute_expected_shortfall(
        self, level: float = 0.99, horizon: int = 1, series: Series = None, *, side: str = "long"
    ) -> Any:
        """Compute the mean of the losses beyond `compute_value_at_risk`, with its parameters."""
        return self._compute_tail_risk(
            "compute_expected_shortfall", RiskOptions(level, horizon, side), series
        )[1]

    def list_jumps(self) -> pd.DataFrame:
        """List the returns that are more likely jumps or bad prices than moves of the usual kind.

        Returns
        -------
        pandas.DataFrame
            The columns `time`, `series`, `increment`, `probability`, and `reversed`: whether this
            is one of the two returns around a single bad price.
        """
        self._select_dynamics("list_jumps", None)
        tables = {}
        for name, diagnostics in zip(self.names, self._analysis.diagnostics, strict=True):
            jumps = diagnostics.jumps or NO_JUMPS
            tables[name] = (
                self._get_times(jumps.rows),
                [jumps.returns, jumps.probabilities, jumps.is_reversed],
            )
        return concatenate_series("time", ("increment", "probability", "reversed"), tables)

    def _select_dynamics(
        self, caller: str, series: Series, side: str = "long"
    ) -> dict[str, VolatilityDynamics]:
        """Select by name the dynamics of the gains of a position on `side`."""
        dynamics, index = self._result.dynamics, self._resolve_series(series)
        if not dynamics:
            raise InputError(
                f"{caller} needs a method with dynamics, such as state-space, not {self.method}"
            )
        return {
            self.names[i]: model if side == "long" else model.reflect_returns()
            for i, model in enumerate(dynamics)
            if index in (None, i)
        }

    def _get_times(self, rows: Array) -> Array:
        return rows if self.times is None else self.times[rows]

    def _label_times(self, rows: Array) -> list[Any]:
        times = self._get_times(rows)
        return (np.datetime_as_string(times, "auto") if times.dtype.kind == "M" else times).tolist()

    def _tabulate_history(
        self, caller: str, smoothed: bool, level: float, series: Series
    ) -> pd.DataFrame:
        validate_level(level)
        return concatenate_series(
            "time",
            BAND_COLUMNS,
            {
                name: (self._get_times(dynamics.rows), dynamics.estimate_history(level, smoothed))
                for name, dynamics in self._select_dynamics(caller, series).items()
            },
        )

    def _tabulate_stored_history(self) -> pd.DataFrame:
        """Tabulate the smoothed and the filtered volatility, thinned if the series is long."""
        self._select_dynamics("the history", None)
        tables = {
            name: (self._get_times(history[0]), np.concatenate(history[1]))
            for name, diagnostics in zip(self.names, self._analysis.diagnostics, strict=True)
            if (history := diagnostics.history)
        }
        columns = *BAND_COLUMNS, *(f"filtered_{name}" for name in BAND_COLUMNS)
        return concatenate_series("time", columns, tables)

    def _tabulate_dynamics(self) -> dict[str, pd.DataFrame]:
        return {
            "history.csv": self._tabulate_stored_history(),
            "forecast.csv": self.forecast_volatility(TABLE_HORIZON),
            "jumps.csv": self.list_jumps(),
        }

    def _summarise_dynamics(self, index: int) -> dict[str, Any]:
        """Return the keys that dynamics add to the summary of one series."""
        diagnostics, summary = self._analysis.diagnostics[index], dict[str, Any]()
        if diagnostics.model:
            summary["model"] = diagnostics.model
        if diagnostics.history:
            volatility, *interval = diagnostics.history[1][1, :, -1].tolist()
            (dynamics,) = self._select_dynamics("the summary", index, self.risk.side).values()
            keys, level = ("value_at_risk", "expected_shortfall"), self.risk.level
            latest = summary["latest"] = {"volatility": volatility, "interval": interval}
            latest |= zip(
                keys, dynamics.compute_tail_risk(level, self.risk.horizon).tolist(), strict=True
            )
            if dynamics.dates_latest:
                (latest["time"],) = self._label_times(diagnostics.history[0][-1:])
                latest |= {
                    "level": float(level),
                    "horizon": int(self.risk.horizon),
                    "side": self.risk.side,
                }
            if (daily := dynamics.compute_daily_risk(level)) is not None:
                latest |= {f"daily_{key}": x for key, x in zip(keys, daily.tolist(), strict=True)}
        if jumps := diagnostics.jumps:
            largest = np.argsort(-np.abs(jumps.returns), kind="stable")[:MAX_SUMMARY_JUMP_COUNT]
            summary["jump_count"] = len(jumps.rows)
            summary["largest_jumps"] = [
                {
                    "time": time,
                    "increment": float(jumps.returns[i]),
                    "reversed": bool(jumps.is_reversed[i]),
                }
                for time, i in zip(self._label_times(jumps.rows[largest]), largest, strict=True)
            ]
        return summary

    def _compute_tail_risk(self, caller: str, risk: RiskOptions, series: Series) -> Array:
        models = self._select_dynamics(caller, series, risk.side).values()
        risks = np.array([model.compute_tail_risk(risk.level, risk.horizon) for model in models])
        return risks[0] if len(risks) == 1 else risks.T


def concatenate_series(
    index_name: str, columns: Sequence[str], tables: dict[str, tuple[Any, Any]]
) -> pd.DataFrame:
    """Stack the `tables` of the series. Each has its index, and an array for each of `columns`."""
    frames = [
        pd.DataFrame({index_name: index, "series": name} | dict(zip(columns, arrays, strict=True)))
        for name, (index, arrays) in tables.items()
    ]
    return pd.concat(frames, ignore_index=True)
