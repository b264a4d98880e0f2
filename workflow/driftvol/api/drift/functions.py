"""Fitting a drift to arrays or tables of paths."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
lazy import pandas as pd

from driftvol.api.drift.fit import DriftFit
from driftvol.api.drift.forecasts import Reading
from driftvol.api.drift.groups import GroupedFits
from driftvol.api.drift.input import (
    list_covariate_names,
    read_trajectories,
    split_groups,
)
from driftvol.api.methods import PluginFiles, create_estimator
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.analysis.preparation import prepare_field_analysis, prepare_scalar_analysis
from driftvol.drift.schemes import CONTINUOUS
from driftvol.errors import InputError
from driftvol.estimator import Estimator
from driftvol.io.options import SECONDS_PER_UNIT, TrackOptions
from driftvol.numerics.threads import limit_blas_threads
from driftvol.options import extract_options
from driftvol.progress import show_progress


@limit_blas_threads()
def fit_drift(
    paths: ArrayLike | pd.DataFrame | pd.Series,
    dt: float | None = None,
    *,
    times: ArrayLike | None = None,
    method: str | Estimator | None = None,
    plugins: PluginFiles = (),
    **options: Any,
) -> DriftFit:
    """Estimate b and s in dX = b(X) dt + s(X) dW, in time linear in the number of observations.

    Parameters
    ----------
    paths : array_like, shape (N, n + 1), (n + 1,) or (N, n + 1, d); list of paths; table; or file
        NaN marks a missing value. Paths in a list may have any lengths.
    dt : float, optional
        The time between observations.
    times : array_like, optional
        Instead of `dt`: the times, shaped like `paths` or like one path.
    method : str or Estimator, optional
        "gp", "nw-loocv", "nw-pco" or a plugin's. By default the first of these that has all the
        given options.
    plugins : path or list of paths, optional
        Python files with further methods.
    **options
        The fields of the method's estimator, such as `scheme`, `noise` and `bandwidth`; and for a
        table those of `TrackOptions`, such as `path`, `time` and `value`.

    Returns
    -------
    DriftFit

    Raises
    ------
    InputError
        If the data cannot be used, or the method would ignore an option.
    """
    track_options = extract_options(TrackOptions, options)
    if (covariates := options.get("covariates")) is not None:
        options["covariates"] = list_covariate_names(covariates)
    name, estimator = create_estimator("drift", method, plugins, options)
    log = PreprocessingLog()
    if getattr(estimator, "period", None) is not None:
        track_options = replace(track_options, angle_check=False)
    covariates = getattr(estimator, "covariates", None) if covariates is None else covariates
    trajectories, value_name, time_unit = read_trajectories(
        paths, dt, times, track_options, log, covariates
    )
    order, dimension = int(getattr(estimator, "order", 1)), trajectories.dimension
    names = tuple(value_name.split(", ")) if dimension > 1 else (value_name,)
    if order == 2 and dimension == 1:
        names = value_name, f"velocity of {value_name}"
    elif len(names) != dimension:
        names = tuple(f"x{k + 1}" for k in range(dimension))
    description = name, getattr(estimator, "scheme", CONTINUOUS), time_unit, names, order
    reading = Reading.from_options(track_options, trajectories)
    # The analysis and a refit come later, by when the caller may have reused its arrays.
    trajectories = replace(trajectories, states=trajectories.states.copy())
    create_fit = partial(_create_fit, description, reading, log)
    fit = create_fit(trajectories, estimator)
    if getattr(estimator, "formula", True) is None:
        fit.refit = partial(create_fit, replace(trajectories), estimator)  # without its caches
    return fit


def _create_fit(
    description: tuple[str, str, str, tuple[str, ...], int],
    reading: Reading,
    log: PreprocessingLog,
    dataset: Trajectories,
    estimator: Any,
    **changes: Any,
) -> DriftFit:
    """Fit `dataset`, with `changes` to the options. `description` has a DriftFit's first fields."""
    prepare = prepare_field_analysis if len(description[3]) > 1 else prepare_scalar_analysis
    estimator, log = replace(estimator, **changes) if changes else estimator, deepcopy(log)
    with show_progress("Fitting"):
        result, analysis = prepare(estimator, estimator.fit(dataset), dataset, log)
    return DriftFit(*description, log, analysis, result, reading)


def fit_drift_by_group(
    table: pd.DataFrame, group: Hashable, dt: float | None = None, **options: Any
) -> GroupedFits:
    """Apply `fit_drift` to the rows of each label in a column.

    Parameters
    ----------
    table : table or file
    group : column name
        Its labels, at most 24, define the groups.
    dt : float, optional
    **options
        As for `fit_drift`.

    Returns
    -------
    GroupedFits
        A mapping from each label to its fit.
    """
    log = PreprocessingLog()
    fits: dict[str, DriftFit] = {}
    for label, rows in split_groups(table, group, extract_options(TrackOptions, {**options}), log):
        try:
            fits[label] = fit = fit_drift(rows, dt, **options)
        except InputError as error:
            raise InputError(f"in group {label!r}: {error}") from None
        if fit.time_unit in SECONDS_PER_UNIT:
            options["time_unit"] = fit.time_unit  # one unit for all, so that they can be compared
    return GroupedFits(fits, log)
