"""Fitting the law of volatility to arrays of returns or tables of prices."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
lazy import pandas as pd

from driftvol.api.methods import PluginFiles, create_estimator
from driftvol.api.volatility.fit import VolatilityFit
from driftvol.api.volatility.input import read_measured_series
from driftvol.api.volatility.options import RiskOptions
from driftvol.api.volatility.source import Source
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.estimator import Estimator, unpack_estimate
from driftvol.io.options import PriceOptions
from driftvol.numerics.arrays import Array, as_positive
from driftvol.numerics.threads import limit_blas_threads
from driftvol.options import define_option, extract_options
from driftvol.progress import show_progress
from driftvol.storage import Deferred
from driftvol.storage.tags import find_tag
from driftvol.volatility.analysis import VolatilityAnalysis
from driftvol.volatility.diagnostics import rescale_realised
from driftvol.volatility.measurements import REALISED_COLUMN
from driftvol.volatility.state_space.result import StateSpaceResult
from driftvol.volatility.tabulated import tabulate_density


@dataclass(frozen=True)
class ReportOptions:
    """Options that every method takes. Only `realised` can affect the estimate."""

    above: ArrayLike | None = define_option(
        None,
        "report the probability of exceeding these volatilities, such as 0.3",
        type=float,
        nargs="+",
        metavar="VOL",
    )
    realised: ArrayLike | str | None = None  # variances, or the name of their column


@limit_blas_threads()
@show_progress("Fitting the volatility")
def fit_volatility(
    increments: ArrayLike | pd.DataFrame | pd.Series,
    dt: float | None = None,
    *,
    method: str | Estimator | None = None,
    plugins: PluginFiles = (),
    **options: Any,
) -> VolatilityFit:
    """Estimate the law of V in dZ = sqrt(V) dW and its path, in time linear in the data.

    Parameters
    ----------
    increments : array_like, shape (n,) or (n, d); table; or file
        Increments of log-price, NaN where missing; or a table of prices or returns.
    dt : float, optional
        The time step. By default it is taken from the dates, in years, or else is one period.
    method : str or Estimator, optional
        "state-space", "likelihood", "mellin" or a plugin's. By default the first of these that has
        all the given options.
    plugins : path or list of paths, optional
        Python files with further methods.
    **options
        The fields of the method's estimator, such as `correlation`, `block` and `cutoff`; of
        `PriceOptions`, such as `columns`, `kind` and `periods_per_year`; of `ReportOptions`; and of
        `RiskOptions`.

    Returns
    -------
    VolatilityFit

    Raises
    ------
    InputError
        If the data cannot be used, or the method would ignore an option.
    """
    price_options = extract_options(PriceOptions, options)
    report = extract_options(ReportOptions, options)
    risk = extract_options(RiskOptions, options)
    name, estimator = create_estimator("volatility", method, plugins, options)
    log = PreprocessingLog()
    high_low = getattr(estimator, "extra_columns", ())
    series, unit = read_measured_series(
        increments, dt, price_options, log, high_low, report.realised
    )
    above = None if report.above is None else as_positive(report.above, "above").copy()

    result, correlation = estimator.fit(series), getattr(estimator, "correlation", None)
    pending: Estimator | None = estimator
    if not find_tag(result):
        estimate = unpack_estimate(estimator.add_uncertainty(result, series))
        result, pending = tabulate_density(*estimate, series, correlation), None
    if risk != RiskOptions() and not isinstance(result, StateSpaceResult):
        raise InputError(f"level, horizon and side need the method state-space, not {name}")
    return_count, brownian_correlation = result.describe_sample(series, correlation, log)
    has_correlation = series.dimension == 2 and not math.isnan(brownian_correlation)
    realised = _read_realised(report.realised, series, log)
    analyse = partial(
        VolatilityAnalysis.from_result, pending, result, series, correlation, realised
    )
    source = None
    if result.dynamics:
        cycle_lengths = [dynamics.cycle_length for dynamics in result.dynamics]
        source = replace(
            Source.from_input(increments, price_options, series, log, cycle_lengths),
            high_low=list(high_low) if isinstance(result, StateSpaceResult) else [],
            realised=report.realised if isinstance(report.realised, str) else None,
        )
    return VolatilityFit(
        method=name,
        unit=unit,
        names=list(series.names),
        dt=series.dt,
        return_count=return_count,
        correlation=brownian_correlation if has_correlation else None,
        above=above,
        times=series.times if result.dynamics else None,
        log=log,
        analysis=Deferred(analyse),
        estimate=result,
        source=source,
        risk=risk,
    )


def _read_realised(
    realised: ArrayLike | str | None, series: ReturnSeries, log: PreprocessingLog
) -> Array | None:
    """Convert the option `realised` to volatilities of the first series."""
    if realised is None:
        return None
    columns = series.extra_columns.get(REALISED_COLUMN)
    variances = realised if columns is None else columns[:, 0]
    volatilities, factor = rescale_realised(variances, series.values[:, 0], series.dt)
    log.notes.append(
        f"The realised variance is drawn times {factor:.3g}, to match the mean squared return."
        + " It is only drawn, since it has not one value for each return." * (columns is None)
    )
    return volatilities
