"""A fitted law of the variance V."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from driftvol.api.fit import SUMMARY_FORMAT_VERSION, Fit, tabulate_result
from driftvol.api.volatility_dynamics import VolatilityDynamics
from driftvol.api.volatility_state import (
    PendingInputs,
    VolatilityState,
    complete_state,
    log_state_space_inputs,
    should_tabulate,
)
from driftvol.api.volatility_summary import format_volatility_summary
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array, as_positive
from driftvol.numerics.grids import build_grid_points
from driftvol.numerics.threads import limit_blas_threads
from driftvol.volatility.diagnostics import rescale_realised
from driftvol.volatility.squared_returns import compute_squared_returns
from driftvol.volatility.state_space.result import StateSpaceResult
from driftvol.volatility.support import compute_support
from driftvol.volatility.tabulated import tabulate_density
lazy from driftvol.plotting.volatility import VolatilityPlot

# Conventions of the summary and the tables.
QUANTILE_LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
TAIL_MULTIPLES = (1.5, 2, 3)  # of the median volatility
TABLE_POINT_COUNT, JOINT_POINT_COUNT = 240, 64
TABLE_TAIL_MASS = 0.001  # on either side of a table's range
CORRELATION_NAMES = ("brownian", "log_volatility", "log_volatility_lower", "log_volatility_upper")


class VolatilityFit(VolatilityDynamics, Fit):
    """What `fit_volatility` returns.

    Its methods take and give V, the variance per unit of time. Tables, summaries and figures show
    the volatility, its square root.

    Attributes
    ----------
    method, unit : str
    names : list of str
    dt : float
    log : PreprocessingLog
    correlation : float or None
        The correlation of the Brownian motions; None unless there are two series.
    cutoff : tuple of float or None
        The cut-off of a Mellin fit.
    """

    panels = ("density", "returns", "joint", "history", "correlations")

    def __init__(self, state: VolatilityState, pending: PendingInputs | None = None) -> None:
        self._state, self._pending = state, pending
        self.method, self.unit, self.log = state.method, state.unit, state.log
        self.names, self.dt, self.correlation = list(state.names), state.dt, state.correlation
        self.cutoff: tuple[float, ...] | None = getattr(state.result, "cutoff", None)

    @classmethod
    def from_result(
        cls,
        estimator: Estimator[ReturnSeries, Any],
        result: Any,
        series: ReturnSeries,
        *,
        method: str,
        log: PreprocessingLog,
        unit: str,
        above: ArrayLike | None = None,
        realised: ArrayLike | None = None,
    ) -> Self:
        """Wrap the result of `estimator.fit(series)`. Bands and diagnostics are deferred.

        Parameters
        ----------
        estimator : Estimator
        result : DensityResult, Estimate or callable
            A plugin's result is tabulated.
        series : ReturnSeries
        method, unit : str
            The names of the estimator and of the unit of time.
        log : PreprocessingLog
            The counts of incomplete and non-trading rows are added to it.
        above : array_like, optional
            The volatilities at which the summary gives tail probabilities.
        realised : array_like, optional
            Realised variances of the first series, for the figure.

        Returns
        -------
        VolatilityFit
        """
        returns, times = None, None
        if isinstance(result, StateSpaceResult):
            return_count = log_state_space_inputs(result, series, log)
            zero_counts = tuple(each.observations.zero_count for each in result.series)
            correlation = float(result.brownian_correlations[0, -1])
            times = None if series.times is None else series.times.copy()
            # The deferred diagnostics must not see later changes of the caller's array.
            series = replace(series, values=series.values.copy())
        else:
            returns = series.compute_once(
                compute_squared_returns, getattr(estimator, "correlation", None)
            )
            log.count_excluded("returns with a missing value", returns.incomplete_count)
            log.count_excluded("zero returns from times without trading", returns.non_trading_count)
            return_count, zero_counts, correlation = (
                len(returns),
                returns.zero_counts,
                returns.correlation,
            )
        realised_volatility = None
        if realised is not None:
            realised_volatility, factor = rescale_realised(realised, series.values[:, 0], series.dt)
            log.notes.append(
                f"The realised variance is drawn times {factor:.3g}, to match the mean squared "
                "return."
            )
        tabulated = should_tabulate(result)
        if tabulated and returns is not None:
            result = estimator.add_uncertainty(result, series)
            support = compute_support(np.log(returns.squares))
            result = tabulate_result(result, tabulate_density, support)
        state = VolatilityState(
            result=result,
            method=method,
            unit=unit,
            log=log,
            names=tuple(series.names),
            dt=series.dt,
            return_count=return_count,
            zero_counts=zero_counts,
            correlation=correlation if series.dimension == 2 else None,
            times=times,
            above=None if above is None else as_positive(above, "above").copy(),
        )
        deferred = None if tabulated else estimator
        return cls(state, PendingInputs(deferred, series, returns, realised_volatility))

    @property
    def converged(self) -> bool:
        return self._state.result.converged

    @property
    def log_volatility_correlation(self) -> float | None:
        """The correlation of the two log-volatilities; None unless there are two series."""
        return self._state.result.law.correlation if len(self.names) == 2 else None

    def to_frame(self) -> pd.DataFrame:
        """Tabulate each series' density of volatility, its 95% band and its `cdf`."""
        tables = zip(self.names, self._marginal_tables, strict=True)
        frames = [pd.DataFrame({"series": name} | table) for name, table in tables]
        return pd.concat(frames, ignore_index=True)

    def joint_frame(self) -> pd.DataFrame:
        """Tabulate the joint density of the two volatilities, and its 95% band."""
        axes, density = self._joint_table
        points = build_grid_points(axes)
        table = {"volatility_1": points[:, 0], "volatility_2": points[:, 1]}
        table["density"] = density.ravel()
        table["lower"], table["upper"] = 4 * points.prod(axis=1) * self.band(points**2)
        return pd.DataFrame(table)

    def tabulate_marginals(self) -> pd.DataFrame:
        """Tabulate each series in a row: its quantiles with 95% limits, and its model."""
        rows = []
        for name, summary in self._series_summaries.items():
            row = {"series": name}
            for level, value in summary["quantiles"].items():
                lower, upper = summary["quantile_intervals"].get(level, (np.nan, np.nan))
                row |= {f"q{level}": value, f"q{level}_lower": lower, f"q{level}_upper": upper}
            row |= {key: summary[key] for key in ("log_variance_mean", "log_variance_var")}
            model = summary.get("model", {})
            rows.append(row | {key: model[key] for key in model if key != "half_life_interval"})
        return pd.DataFrame(rows)

    def tabulate_correlations(self) -> dict[str, pd.DataFrame]:
        """Tabulate the correlation matrices of the series.

        Returns
        -------
        dict of str to pandas.DataFrame, shape (d, d)
            `brownian`, `log_volatility`, and the 95% limits `log_volatility_lower` and
            `log_volatility_upper`, which are NaN unless the method is state-space.
        """
        matrices = zip(CORRELATION_NAMES, self._get_correlations(), strict=True)
        return {key: pd.DataFrame(matrix, self.names, self.names) for key, matrix in matrices}

    def to_tables(self) -> dict[str, pd.DataFrame]:
        tables = super().to_tables()
        if len(self.names) == 2:
            tables["joint.csv"] = self.joint_frame()
        if isinstance(self._state.result, StateSpaceResult):
            tables["marginals.csv"] = self.tabulate_marginals()
            tables |= self._tabulate_dynamics()
            if len(self.names) > 1:
                matrices = pd.concat(self.tabulate_correlations(), names=["matrix", "series"])
                tables["correlations.csv"] = matrices.reset_index(allow_duplicates=True)
        return tables

    def to_dict(self) -> dict[str, Any]:
        state = self._get_state()
        summary: dict[str, Any] = {
            "format_version": SUMMARY_FORMAT_VERSION,
            "method": self.method,
            "converged": self.converged,
            "unit": self.unit,
            "periods_per_year": 1 / self.dt if self.unit == "year" else None,
            "returns": state.return_count,
            "series": deepcopy(self._series_summaries),
            "smoothing": state.result.describe_smoothing(),
        }
        if len(self.names) == 2:
            summary["brownian_correlation"] = self.correlation
            summary["log_volatility_correlation"] = self.log_volatility_correlation
        if len(self.names) > 1:
            matrices = self._get_correlations()
            lists = np.where(np.isnan(matrices), None, matrices).tolist()  # type: ignore[call-overload]
            summary["correlations"] = dict(zip(CORRELATION_NAMES, lists, strict=True))
        return summary | self.log.to_dict()

    def summary(self) -> str:
        return format_volatility_summary(self.to_dict())

    def _get_state(self) -> VolatilityState:
        if (pending := self._pending) is not None:
            with limit_blas_threads():
                self._state, self._pending = complete_state(self._state, pending), None
        return self._state

    def _summarise_series(self, index: int) -> dict[str, Any]:
        state = self._get_state()
        law = state.result.get_marginal(index)
        quantiles = np.sqrt(self.quantile(QUANTILE_LEVELS, index))
        thresholds = state.above
        if thresholds is None:
            median = quantiles[QUANTILE_LEVELS.index(0.5)]
            thresholds = np.array([float(f"{each * median:.2g}") for each in TAIL_MULTIPLES])
        quantile_limits = np.sqrt(self.compute_quantile_interval(QUANTILE_LEVELS, series=index))
        tail_limits = 1 - np.array(self.compute_cdf_interval(thresholds**2, series=index))[::-1]
        summary = {
            "quantiles": _label_values(QUANTILE_LEVELS, quantiles),
            "quantile_intervals": _label_values(QUANTILE_LEVELS, quantile_limits.T),
            "tail_probabilities": _label_values(thresholds, 1 - self.cdf(thresholds**2, index)),
            "tail_intervals": _label_values(thresholds, tail_limits.T),
            "log_variance_mean": float(law.mean[0]),
            "log_variance_var": float(law.covariance[0, 0]),
            "zero_returns": state.zero_counts[index],
            "return_check": state.checks[index].to_dict(),
        }
        if isinstance(state.result, StateSpaceResult):
            summary |= self._summarise_dynamics(index)
        return summary

    @cached_property
    def _series_summaries(self) -> dict[str, dict[str, Any]]:
        with limit_blas_threads():
            return {name: self._summarise_series(i) for i, name in enumerate(self.names)}

    def _get_correlations(self) -> Array:
        """Return the matrices that CORRELATION_NAMES lists, shape (4, d, d); NaN where unknown."""
        result = self._state.result
        if isinstance(result, StateSpaceResult):
            return result.get_correlations()
        values = [self.correlation, self.log_volatility_correlation, np.nan, np.nan]
        return np.where(np.eye(len(self.names)), 1, np.array(values, dtype=float)[:, None, None])

    def _create_plot(self) -> VolatilityPlot:
        state = self._get_state()
        return VolatilityPlot(self.to_dict(), state.compute_plot_limits())

    def _draw_figure(self, figure: Figure) -> None:
        state = self._get_state()
        joint = self._joint_table if len(self.names) == 2 else None
        has_history = isinstance(state.result, StateSpaceResult)
        history = (self._history, self.list_jumps()) if has_history else None
        self._create_plot().draw_figure(
            figure, self._marginal_tables, state.realised_histogram, state.checks, joint, history
        )

    def _draw_panel(self, axes: Axes, panel: str, label: str | None, color: Any) -> None:
        state, plot = self._get_state(), self._create_plot()
        if panel == "density":
            plot.draw_density(axes, self._marginal_tables, state.realised_histogram, label, color)
        elif panel == "returns":
            plot.draw_returns(axes, state.checks, label, color)
        elif panel == "history":
            plot.draw_history(axes, self._history, self.list_jumps(), label, color)
        elif panel == "correlations":
            if len(self.names) == 1:
                raise InputError("correlations need two or more series")
            plot.draw_correlations(axes)
        else:
            plot.draw_joint(axes, *self._joint_table, label, color)

    def _build_axis(self, index: int, point_count: int) -> Array:
        low, high = np.sqrt(self.quantile([TABLE_TAIL_MASS, 1 - TABLE_TAIL_MASS], index))
        return np.geomspace(low, high, point_count)

    @cached_property
    def _marginal_tables(self) -> list[dict[str, Array]]:
        tables = []
        for index in range(len(self.names)):
            x = self._build_axis(index, TABLE_POINT_COUNT)
            table = {"volatility": x, "density": 2 * x * self.pdf(x**2, index)}
            table["lower"], table["upper"] = 2 * x * self.band(x**2, series=index)
            tables.append(table | {"cdf": self.cdf(x**2, index)})
        return tables

    @cached_property
    def _joint_table(self) -> tuple[tuple[Array, ...], Array]:
        if len(self.names) != 2:
            raise InputError(f"a joint density needs two series, not {len(self.names)}")
        axes = tuple(self._build_axis(index, JOINT_POINT_COUNT) for index in (0, 1))
        points = build_grid_points(axes)
        density = 4 * points.prod(axis=1) * self.pdf(points**2)
        return axes, density.reshape(JOINT_POINT_COUNT, -1)


def _label_values(labels: ArrayLike, values: Array) -> dict[str, Any]:
    """Map each of the numbers `labels`, as text, to its row of `values`, unless that has a NaN."""
    rows = zip(np.asarray(labels).tolist(), values, strict=True)
    return {str(label): row.tolist() for label, row in rows if not np.isnan(row).any()}
