"""From what `fit_volatility` accepts to a ReturnSeries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from driftvol.api.input import is_table, require_moderate_scale
from driftvol.datasets.durations import YEAR
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries, require_enough_returns
from driftvol.errors import reject_options
from driftvol.io.options import PriceOptions
from driftvol.io.time_units import convert_step
from driftvol.numerics.arrays import Array, as_numbers, as_positive_number, require_within_limit
from driftvol.volatility.measurements import REALISED_COLUMN
from driftvol.volatility.squared_returns import validate_returns
lazy from driftvol.io.prices import read_returns


def read_return_series(
    data: Any, dt: Any, options: PriceOptions, log: PreprocessingLog
) -> tuple[ReturnSeries, str]:
    """Convert the arguments of `fit_volatility`, and count in `log` what is left out.

    Returns
    -------
    series : ReturnSeries
    unit : str
        Of `series.dt`: "year", "period" or "unit of time".
    """
    unit, is_duration = "period", False
    if options.periods_per_year is not None:
        reject_options({"dt": dt}, "without periods_per_year")
        frequency = as_positive_number(options.periods_per_year, "periods per year")
        dt, unit, options = 1 / frequency, "year", replace(options, periods_per_year=frequency)
    elif dt is not None:
        dt, is_duration = convert_step(dt, "the time step dt")
        dt, unit = (dt / YEAR, "year") if is_duration else (dt, "unit of time")

    if not is_table(data):
        array_options = dict.fromkeys(("kind", "percent", "periods_per_year"))
        reject_options(vars(options) | array_options, "with a table")
        require_within_limit(len(data) if isinstance(data, Sequence) else 0)
        series = ReturnSeries.from_array(data, 1.0)
        if options.kind not in (None, "returns") or options.percent:
            data, options = (
                pd.DataFrame(series.values, columns=series.names),
                replace(options, columns=series.names),
            )
    if not is_table(data):
        for name, values in zip(series.names, series.values.T, strict=True):
            require_moderate_scale(values, f"the returns of {name!r}")
    else:
        # A duration does not say how long the market is closed, and the dates do.
        has_dt = dt is not None and not is_duration
        series, is_annualised = read_returns(data, options, log, has_dt, _require_usable_returns)
        if is_annualised:
            dt, unit, is_duration = series.dt, "year", False
    if is_duration:
        log.notes.append(
            f"A year was taken to have {1 / dt:,.1f} periods of length dt, with no closures."
        )
    if dt is None:
        log.notes.append("With no dates and no periods per year, results are per period.")
    # Copies, since deferred diagnostics must not see later changes of the caller's data.
    times = None if series.times is None else series.times.copy()
    series = replace(series, values=np.copy(series.values), times=times, dt=dt or 1.0)
    return replace(series, is_annualised=unit == "year"), unit


def read_measured_series(
    data: Any,
    dt: Any,
    options: PriceOptions,
    log: PreprocessingLog,
    extra_columns: Sequence[str],
    realised: ArrayLike | str | None,
) -> tuple[ReturnSeries, str]:
    """As `read_return_series`, with `extra_columns`, and `realised` as the REALISED_COLUMN.

    A single column of realised variances belongs to the first series. An array whose length is not
    that of the returns has no times, and is left out.
    """
    names = [*(options.extra_columns or ()), *extra_columns]
    names += [realised] if isinstance(realised, str) else []
    series, unit = read_return_series(data, dt, replace(options, extra_columns=names or None), log)
    if realised is None:
        return series, unit
    if isinstance(realised, str):
        given = series.extra_columns[realised]
    else:
        given = as_numbers(realised, "realised variances")
    if given.shape not in (series.values.shape, (len(series),)):
        return series, unit
    given, variances = given.reshape(len(series), -1), np.full(series.values.shape, np.nan)
    is_own = np.any(np.abs(given - given[:, :1]) > 0, axis=0) | (np.arange(given.shape[1]) == 0)
    variances[:, np.flatnonzero(is_own)] = given[:, is_own]
    return replace(series, extra_columns=series.extra_columns | {REALISED_COLUMN: variances}), unit


def _require_usable_returns(returns: Array, name: str, has_others: bool) -> None:
    """Check the scale. If it `has_others`, also what would make an estimator stop for them all."""
    require_moderate_scale(returns, f"the returns of {name!r}")
    if has_others:
        validate_returns(returns, name)
        require_enough_returns(
            int(np.count_nonzero(returns)), f"returns of {name!r} that are not zero"
        )
