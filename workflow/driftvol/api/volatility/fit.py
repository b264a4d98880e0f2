"""A fitted law of the variance V."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from driftvol.api.fit import SUMMARY_FORMAT_VERSION
from driftvol.api.volatility.law import LawMethods
from driftvol.api.volatility.summary import format_volatility_summary
from driftvol.api.volatility.update import UpdateMethods
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.volatility.analysis import compute_plot_limits
lazy from driftvol.plotting.volatility import VolatilityPlot

# Conventions of the summary and the tables.
QUANTILE_LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
TAIL_MULTIPLES = (1.5, 2, 3)  # of the median volatility
TABLE_POINT_COUNT, JOINT_POINT_COUNT = 240, 64
TABLE_TAIL_MASS = 0.001  # on either side of a table's range
NESTED_MODEL_KEYS = ("half_life_interval", "components")
CORRELATION_NAMES = ("brownian", "log_volatility", "log_volatility_lower", "log_volatility_upper")


class VolatilityFit(LawMethods, UpdateMethods):
    """An estimated law of V, and its dynamics if the method has them.

    Its methods take and give V, the variance per unit of time. Tables, summaries and figures show
    the volatility, its square root.
    """

    @property
    def panels(self) -> tuple[str, ...]:
        return "density", "returns", "joint", "history", "correlations"

    @property
    def cutoff(self) -> tuple[float, ...] | None:
        """The cut-off of a Mellin fit."""
        return getattr(self._result, "cutoff", None)

    @property
    def converged(self) -> bool:
        return self._result.converged

    @property
    def log_volatility_correlation(self) -> float | None:
        """The correlation of the two log-volatilities; None unless there are two series."""
        return self._result.law.correlation if len(self.names) == 2 else None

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
            rows.append(row | {key: model[key] for key in model if key not in NESTED_MODEL_KEYS})
        return pd.DataFrame(rows)

    def tabulate_correlations(self) -> dict[str, pd.DataFrame]:
        """Tabulate the correlation matrices of the series.

        Returns
        -------
        dict of str to pandas.DataFrame, shape (d, d)
            `brownian`, `log_volatility`, and the 95% limits `log_volatility_lower` and
            `log_volatility_upper`, which are NaN if the method has none.
        """
        matrices = zip(
            CORRELATION_NAMES, self._result.build_correlations(self.correlation), strict=True
        )
        return {key: pd.DataFrame(matrix, self.names, self.names) for key, matrix in matrices}

    def to_tables(self) -> dict[str, pd.DataFrame]:
        tables = super().to_tables()
        if len(self.names) == 2:
            tables["joint.csv"] = self.joint_frame()
        if self._result.dynamics:
            tables["marginals.csv"] = self.tabulate_marginals()
            tables |= self._tabulate_dynamics()
            if len(self.names) > 1:
                matrices = pd.concat(self.tabulate_correlations(), names=["matrix", "series"])
                tables["correlations.csv"] = matrices.reset_index(allow_duplicates=True)
        return tables

    def to_dict(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "format_version": SUMMARY_FORMAT_VERSION,
            "method": self.method,
            "converged": self.converged,
            "unit": self.unit,
            "periods_per_year": 1 / self.dt if self.unit == "year" else None,
            "returns": self.return_count,
            "series": deepcopy(self._series_summaries),
            "smoothing": self._result.describe_smoothing(),
        }
        if len(self.names) == 2:
            summary["brownian_correlation"] = self.correlation
            summary["log_volatility_correlation"] = self.log_volatility_correlation
        if len(self.names) > 1:
            matrices = self._result.build_correlations(self.correlation)
            lists = np.where(np.isnan(matrices), None, matrices).tolist()  # type: ignore[call-overload]
            summary["correlations"] = dict(zip(CORRELATION_NAMES, lists, strict=True))
        return summary | self.log.to_dict()

    def summary(self) -> str:
        return format_volatility_summary(self.to_dict())

    def _summarise_series(self, index: int) -> dict[str, Any]:
        law, diagnostics = self._result.get_marginal(index), self._analysis.diagnostics[index]
        quantiles = np.sqrt(self.quantile(QUANTILE_LEVELS, index))
        thresholds = self.above
        if thresholds is None:
            median = quantiles[QUANTILE_LEVELS.index(0.5)]
            thresholds = np.array([float(f"{factor * median:.2g}") for factor in TAIL_MULTIPLES])
        quantile_limits = np.sqrt(self.compute_quantile_interval(QUANTILE_LEVELS, series=index))
        tail_limits = 1 - np.array(self.compute_cdf_interval(thresholds**2, series=index))[::-1]
        summary = {
            "quantiles": _label_values(QUANTILE_LEVELS, quantiles),
            "quantile_intervals": _label_values(QUANTILE_LEVELS, quantile_limits.T),
            "tail_probabilities": _label_values(thresholds, 1 - self.cdf(thresholds**2, index)),
            "tail_intervals": _label_values(thresholds, tail_limits.T),
            "log_variance_mean": float(law.mean[0]),
            "log_variance_var": float(law.covariance[0, 0]),
            "zero_returns": diagnostics.zero_count,
            "return_check": diagnostics.check.to_dict(),
        }
        return summary | self._summarise_dynamics(index)

    @cached_property
    def _series_summaries(self) -> dict[str, dict[str, Any]]:
        return {name: self._summarise_series(i) for i, name in enumerate(self.names)}

    def _create_plot(self) -> VolatilityPlot:
        return VolatilityPlot(self.to_dict(), compute_plot_limits(self._result, len(self.names)))

    def _draw_figure(self, figure: Figure) -> None:
        analysis, tables = self._analysis, self._marginal_tables
        checks = [diagnostics.check for diagnostics in analysis.diagnostics]
        joint = self._joint_table if len(self.names) == 2 else None
        history = (
            (self._tabulate_stored_history(), self.list_jumps()) if self._result.dynamics else None
        )
        self._create_plot().draw_figure(
            figure, tables, analysis.realised_histogram, checks, joint, history
        )

    def _draw_panel(self, axes: Axes, panel: str, label: str | None, color: Any) -> None:
        analysis, plot = self._analysis, self._create_plot()
        if panel == "density":
            plot.draw_density(
                axes, self._marginal_tables, analysis.realised_histogram, label, color
            )
        elif panel == "returns":
            checks = [diagnostics.check for diagnostics in analysis.diagnostics]
            plot.draw_returns(axes, checks, label, color)
        elif panel == "history":
            plot.draw_history(
                axes, self._tabulate_stored_history(), self.list_jumps(), label, color
            )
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
