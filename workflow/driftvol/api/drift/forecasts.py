"""Applying a drift fit to further paths."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from driftvol.api.drift.input import convert_paths
from driftvol.api.fit import Fit
from driftvol.api.input import is_table
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.analysis.base import DEFAULT_LEVEL, DriftAnalysis
from driftvol.drift.angles import wrap_to_arcs
from driftvol.errors import InputError, reject_options
from driftvol.io.options import SECONDS_PER_UNIT, TrackOptions
from driftvol.io.time_units import compute_median_step, convert_seconds
from driftvol.numerics.arrays import require_within_limit
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.options import extract_options
from driftvol.progress import show_progress
from driftvol.storage import Storable
lazy from driftvol.drift.forecasts.filtering import iter_path_filters
lazy from driftvol.drift.forecasts.futures import extend_paths, simulate_futures
lazy from driftvol.drift.forecasts.one_step import evaluate_steps
lazy from driftvol.drift.forecasts.smoothing import smooth_positions
lazy from driftvol.drift.forecasts.tables import Table, tabulate_paths

MAX_FORECAST_COUNT = 200_000  # paths times horizon: the documented limit, a few minutes' work


@dataclass(frozen=True)
class Reading(Storable):
    """How a fit's data were read: the `columns` that were named, by role, and `time_kind`."""

    columns: dict[str, Any]
    time_kind: str

    @classmethod
    def from_options(cls, options: TrackOptions, dataset: Trajectories) -> Self:
        """Keep the names that are text."""
        named = {role: getattr(options, role) for role in ("path", "time", "value")}
        columns = {
            role: x
            for role, x in named.items()
            if np.asarray(x, object).size
            and all(isinstance(name, str) for name in np.ravel(np.asarray(x, object)))
        }
        return cls(columns, dataset.time_kind)


class ForecastingFit(Fit):
    """The methods of `DriftFit` that run the default estimator's filter, with fixed parameters.

    Each takes `paths`, `dt`, `times`, `covariates` and a table's options as `fit_drift` does. The
    columns of a table have the fit's names by default. Each gives a data frame that begins with
    `path` and `time`. For a vector state, columns of positions end in 1, 2 and so on.
    """

    time_unit: str
    reading: Reading | None

    def evaluate_forecasts(
        self,
        paths: ArrayLike | pd.DataFrame,
        dt: float | None = None,
        *,
        level: float = DEFAULT_LEVEL,
        **options: Any,
    ) -> pd.DataFrame:
        """Forecast each observation after a path's first, from the earlier ones.

        Parameters
        ----------
        paths, dt, **options
            As for `fit_drift`.
        level : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            With `observed`, the forecast's `mean`, `lower` and `upper`, the `residual` in its
            standard deviations, and `log_density`.
        """
        return self._tabulate(
            self._read_paths(paths, dt, options), partial(evaluate_steps, level=level)
        )

    def smooth_paths(
        self,
        paths: ArrayLike | pd.DataFrame,
        dt: float | None = None,
        *,
        level: float = DEFAULT_LEVEL,
        **options: Any,
    ) -> pd.DataFrame:
        """Estimate the true position at each row from its whole path, also where it is missing.

        Parameters
        ----------
        paths, dt, **options
            As for `fit_drift`.
        level : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            With `observed`, `estimate`, `lower` and `upper`, from each path's first observation.
        """
        return self._tabulate(
            self._read_paths(paths, dt, options), partial(smooth_positions, level=level)
        )

    def forecast_paths(
        self,
        paths: ArrayLike | pd.DataFrame,
        dt: float | None = None,
        *,
        horizon: int = 10,
        level: float = DEFAULT_LEVEL,
        seed: int | np.random.Generator | None = 0,
        **options: Any,
    ) -> pd.DataFrame:
        """Forecast the next observations of each path. Covariates keep their last values.

        Parameters
        ----------
        paths, dt, **options
            As for `fit_drift`.
        horizon : int
            The number of steps beyond a path's last row, each as long as the median step.
        level : float
            The probability of the intervals.
        seed : int or numpy.random.Generator
            Of the simulation.

        Returns
        -------
        pandas.DataFrame
            With `step`, from 1 to `horizon`, and `mean`, `lower` and `upper`.
        """
        if not isinstance(horizon, Integral) or horizon < 1:
            raise InputError(f"horizon must be a positive integer, not {horizon!r}")
        compute_pointwise_critical_value(level)
        dataset, rng = self._read_paths(paths, dt, options), np.random.default_rng(seed)
        if (count := horizon * len(np.unique(dataset.path))) > MAX_FORECAST_COUNT:
            raise InputError(
                f"the paths times horizon are {count:,}, and the limit is {MAX_FORECAST_COUNT:,}"
            )
        require_within_limit(len(dataset.path) + count)
        dataset, ahead = extend_paths(dataset, horizon, compute_median_step(dataset.steps))
        processes = {process.model: process for process in self._analysis.list_processes()}

        def simulate(tracks: Any) -> tuple[Any, Table]:
            rows, columns = simulate_futures(tracks, processes[tracks.model], ahead, level, rng)
            return rows, {"step": ahead[rows]} | columns

        return self._tabulate(dataset, simulate)

    @property
    def _analysis(self) -> DriftAnalysis:
        raise NotImplementedError

    @property
    def _reference(self) -> Any:
        """The default estimator's result."""
        return self._analysis.reference

    def _read_paths(self, paths: Any, dt: Any, options: dict[str, Any]) -> Trajectories:
        if (model := self._reference.model) is None or self.reading is None:
            raise InputError("a fit that version 0.2.0 saved cannot be applied to paths: fit again")
        times, covariates = options.pop("times", None), options.pop("covariates", None)
        if is_table(paths) and times is None:
            options = self.reading.columns | options
            covariates = model.effects and [
                item.source for item in model.effects.effects.covariates
            ]
        if self.time_unit in SECONDS_PER_UNIT:
            options["time_unit"] = self.time_unit
        track_options = extract_options(TrackOptions, options)
        reject_options(options, "to fit_drift")
        dataset, _, unit = convert_paths(
            paths, dt, times, track_options, PreprocessingLog(), covariates
        )
        if (unit in SECONDS_PER_UNIT) > (self.time_unit in SECONDS_PER_UNIT):
            raise InputError(
                f"the paths have timestamps or durations, and the fit is per {self.time_unit}"
            )
        arcs = self._reference.arcs
        return (
            dataset if arcs is None else replace(dataset, states=wrap_to_arcs(dataset.states, arcs))
        )

    def _tabulate(
        self, dataset: Trajectories, function: Callable[[Any], tuple[Any, Table]]
    ) -> pd.DataFrame:
        models = [region.model for region in getattr(self._reference, "regions", [self._reference])]
        with show_progress("Filtering"):
            table = tabulate_paths(iter_path_filters(models, dataset), function, dataset)
        return self._convert_table(table, dataset.time_kind)

    def _convert_table(self, table: Table, time_kind: str) -> pd.DataFrame:
        """Build a data frame whose times are of the kind that was read."""
        if time_kind != "f" and "time" in table:
            # Sums of steps have rounding errors, far below the unit.
            digits = 6 if self.time_unit == "second" else 3
            seconds = np.round(table["time"] * SECONDS_PER_UNIT[self.time_unit], digits)
            table = table | {"time": convert_seconds(seconds, f"{time_kind}8")}
        return pd.DataFrame(table)
