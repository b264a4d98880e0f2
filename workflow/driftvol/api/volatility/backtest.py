"""Backtests of the volatility model's forecasts, from fits to earlier returns only."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from driftvol.api.fit import SUMMARY_FORMAT_VERSION, Report, format_closing_lines
from driftvol.api.methods import create_estimator
from driftvol.api.volatility.dynamics import concatenate_series
from driftvol.api.volatility.input import read_measured_series
from driftvol.api.volatility.options import BacktestOptions, RiskOptions
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.errors import InputError, require_one_of
from driftvol.io.options import PriceOptions
from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import limit_blas_threads, map_items
from driftvol.options import extract_options
from driftvol.progress import show_progress
from driftvol.volatility.backtest.forecasts import Forecasts
from driftvol.volatility.measurements import REALISED_COLUMN
lazy from driftvol.api.volatility.windows import RollingSeries
lazy from driftvol.io.asset_rows import map_usable
lazy from driftvol.plotting.backtest import draw_backtest

METHOD, BASELINE = "state-space", "riskmetrics"
FORECAST_COLUMNS = ("log_density", "variance", "value_at_risk", "expected_shortfall")
# The heading and the format specification of each score in the text summary.
SCORE_FORMATS = {
    "breaches": ("breaches", ","),
    "breach_rate": ("rate", ".2%"),
    "kupiec_p": ("Kupiec", ".3f"),
    "christoffersen_p": ("Christoffersen", ".3f"),
    "shortfall_p": ("shortfall", ".3f"),
    "basel_zone": ("Basel", ""),
    "qlike": ("QLIKE", ".4f"),
    "log_density": ("log density", ".4f"),
}


@dataclass(frozen=True, eq=False)
class SeriesBacktest:
    """The `forecasts` of one series by method, and arrays (n,) of what they forecast.

    Those are the time of each horizon's first return, and the sums over it of the returns and of
    their squares.
    """

    times: Array
    increments: Array
    squares: Array
    forecasts: dict[str, Forecasts]


@dataclass(frozen=True, eq=False, repr=False)
class VolatilityBacktest(Report):
    """The forecasts of each of the `series`, by name, and their scores."""

    series: dict[str, SeriesBacktest]
    options: BacktestOptions
    risk: RiskOptions
    log: PreprocessingLog

    def to_frame(self, method: str = METHOD) -> pd.DataFrame:
        """Tabulate the forecasts of `method`: "state-space", or the baseline "riskmetrics".

        Returns
        -------
        pandas.DataFrame
            A row for each forecast: the `time` of its first return, `series`, the `increment` over
            the horizon, `log_density`, `variance`, `value_at_risk` and `expected_shortfall`.
        """
        require_one_of(method, (METHOD, BASELINE), "method")
        tables = {
            name: (
                item.times,
                [
                    item.increments,
                    *(getattr(item.forecasts[method], key) for key in FORECAST_COLUMNS),
                ],
            )
            for name, item in self.series.items()
        }
        return concatenate_series("time", ("increment", *FORECAST_COLUMNS), tables)

    def tabulate_scores(self) -> pd.DataFrame:
        """Tabulate the breaches, the p-values and the scores, by `series` and `method`."""
        return pd.DataFrame(
            {"series": name, "method": method} | scores
            for name, methods in self.to_dict()["series"].items()
            for method, scores in methods.items()
        )

    def to_tables(self) -> dict[str, pd.DataFrame]:
        return {"forecasts.csv": self.to_frame(), "scores.csv": self.tabulate_scores()}

    def to_dict(self) -> dict[str, Any]:
        risk = self.risk
        scores = {
            name: {
                method: forecasts.compute_scores(
                    risk.sign * item.increments, item.squares, risk.level, risk.horizon
                )
                for method, forecasts in item.forecasts.items()
            }
            for name, item in self.series.items()
        }
        settings = {
            key: np.array(value).item()
            for key, value in (asdict(self.options) | asdict(risk)).items()
        }
        return {
            "format_version": SUMMARY_FORMAT_VERSION,
            **settings,
            "series": scores,
        } | self.log.to_dict()

    def summary(self) -> str:
        summary, options = self.to_dict(), self.options
        window = "growing window from" if options.growing else "rolling window of"
        lines = [
            f"{self._describe_risk()}; a {window} {options.window:,} returns, refitted every "
            f"{options.refit_interval:,}"
        ]
        for name, methods in summary["series"].items():
            count = methods[METHOD]["tested"]
            expected = count * (1 - self.risk.level)
            lines.append(f"{name}: {count:,} tested forecasts, {expected:,.1f} breaches expected")
            rows = [["", *(heading for heading, _ in SCORE_FORMATS.values())]]
            rows += [
                [method, *(format(scores[key], spec) for key, (_, spec) in SCORE_FORMATS.items())]
                for method, scores in methods.items()
            ]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += ["  " + "  ".join(map(str.rjust, row, widths, strict=True)) for row in rows]
        lines.append(
            "The three tests give p-values. A lower QLIKE and a higher log density are better."
        )
        return "\n".join(lines + format_closing_lines(summary | {"converged": True}))

    def _draw_figure(self, figure: Figure) -> None:
        tables = {method: self.to_frame(method) for method in (METHOD, BASELINE)}
        draw_backtest(figure, tables, self.risk.sign, self._describe_risk())

    def _describe_risk(self) -> str:
        risk = self.risk
        periods = "one period" if risk.horizon == 1 else f"{risk.horizon:,} periods"
        return f"{100 * risk.level:g}% value at risk of a {risk.side} position over {periods}"


@limit_blas_threads()
@show_progress("Backtesting")
def backtest_volatility(
    increments: ArrayLike | pd.DataFrame | pd.Series,
    *,
    high_low: Sequence[str] | None = None,
    realised: ArrayLike | str | None = None,
    **options: Any,
) -> VolatilityBacktest:
    """Forecast each return after the first window from earlier ones only, and score the forecasts.

    Parameters
    ----------
    increments, high_low, realised
        As for `fit_volatility`.
    **options
        The fields of `BacktestOptions`: `window`, `refit_interval`, `growing` and `path_count`; of
        `RiskOptions`: `level`, `horizon` and `side`; and of `PriceOptions`.

    Returns
    -------
    VolatilityBacktest

    Raises
    ------
    InputError
        If no series has more returns than the window, or an option cannot be used.
    """
    price_options, settings = (
        extract_options(PriceOptions, options),
        extract_options(BacktestOptions, options),
    )
    risk, log = extract_options(RiskOptions, options), PreprocessingLog()
    if options:
        raise InputError(f"there is no option {min(options)!r}")
    estimator: Any = create_estimator("volatility", METHOD, (), {"high_low": high_low})[1]
    dataset, _ = read_measured_series(
        increments, None, price_options, log, estimator.extra_columns, realised
    )
    if realised is not None and REALISED_COLUMN not in dataset.extra_columns:
        raise InputError(f"realised must have a value for each of the {len(dataset):,} returns")
    notes = {}

    def backtest_series(column: int) -> SeriesBacktest:
        series = RollingSeries.from_dataset(dataset, column, estimator.extra_columns)
        forecasts, notes[column] = series.forecast_gains(settings, risk)
        returns = sliding_window_view(series.returns[settings.window :], risk.horizon)
        sums, rows = returns.sum(axis=1), series.rows[settings.window :][: len(returns)]
        baseline = Forecasts.from_riskmetrics(
            series.returns, risk.sign * sums, settings.window, risk.level, risk.horizon
        )
        times = dataset.times[rows] if dataset.times is not None else rows
        return SeriesBacktest(
            times, sums, np.vecdot(returns, returns), {METHOD: forecasts, BASELINE: baseline}
        )

    columns = {name: column for column, name in enumerate(dataset.names)}
    series = map_usable(
        backtest_series, columns, log, partial(map_items, description="Backtesting each series")
    )
    log.notes += [note for column in sorted(notes) for note in notes[column]]
    return VolatilityBacktest(series, settings, risk, log)
