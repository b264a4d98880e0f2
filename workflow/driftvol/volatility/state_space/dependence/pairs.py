"""The correlations of every pair of fitted series, and the joint law of exactly two."""

from itertools import combinations

import numpy as np

from driftvol.datasets.return_series import MIN_RETURNS, ReturnSeries
from driftvol.progress import track_items
from driftvol.volatility.squared_returns import (
    drop_incomplete_columns,
    estimate_correlation,
)
from driftvol.volatility.state_space.dependence.copula import PairLikelihood
from driftvol.volatility.state_space.dependence.joint import (
    Joint,
    compute_correlation_interval,
)
from driftvol.volatility.state_space.dependence.messages import Messages
from driftvol.volatility.state_space.result import Dependence
from driftvol.volatility.state_space.series_result import SeriesResult

CONFIDENCE_LEVEL = 0.95
# The error variance of the log of a copula that the data do not determine; chosen during
# development, so that the band spans a factor of about four.
UNDETERMINED_LOG_VARIANCE = 0.25


def estimate_dependence(
    series: tuple[SeriesResult, ...], dataset: ReturnSeries, correlation: float | None
) -> Dependence:
    """Estimate the dependence of the `series` that were fitted to `dataset`.

    The correlation of two log V is undetermined, with limits -1 and 1, unless both persist and
    they share MIN_RETURNS times.
    """
    count, joint, converged = len(series), None, True
    brownian = np.eye(count)
    correlations = np.where(np.eye(count), 1, np.array([0.0, -1, 1])[:, None, None])
    messages = [
        Messages.from_result(result) if count > 1 and result.is_persistent else None
        for result in series
    ]
    for row, column in track_items(list(combinations(range(count), 2)), "Correlating"):
        pair, first, second = (series[row], series[column]), messages[row], messages[column]
        values = drop_incomplete_columns(dataset.values.T[[row, column]])
        is_shared = values.shape[1] >= MIN_RETURNS
        if correlation is not None:
            brownian[row, column] = correlation
        else:
            brownian[row, column] = estimate_correlation(values) if is_shared else np.nan
        interval = correlations[:, row, column]
        if is_shared and first is not None and second is not None:
            likelihood = PairLikelihood(first, second)
            copula, variance = likelihood.fit_bilinear()
            interval[:] = compute_correlation_interval(
                pair, likelihood, copula, variance, CONFIDENCE_LEVEL
            )
            if count == 2:
                copula, log_variance = likelihood.fit_flexible(copula, variance)
                joint = Joint.from_copula(pair, likelihood, copula, log_variance)
            converged &= copula.converged
        elif count == 2:
            kernel = np.ones([len(result.marginal.law.mass) for result in pair])
            joint = Joint.from_kernel(pair, kernel, UNDETERMINED_LOG_VARIANCE * kernel)
        if joint is not None:
            # The interval covers those of both the normal and the flexible copula.
            shift = joint.law.correlation - interval[0]
            interval[:] = np.clip(interval + np.array([shift, min(shift, 0), max(shift, 0)]), -1, 1)
        brownian[column, row], correlations[:, column, row] = brownian[row, column], interval
    return Dependence(
        joint=None if joint is None else (joint.law, joint.log_variance),
        correlations=np.concatenate([brownian[None], correlations]),
        converged=converged and all(result.converged for result in series),
    )
