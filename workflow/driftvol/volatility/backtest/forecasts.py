"""A method's forecasts in a backtest, their scores, and those of RiskMetrics."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from driftvol.numerics.arrays import Array
from driftvol.numerics.recursion import solve_linear_recursion
from driftvol.volatility.backtest import coverage

RISKMETRICS_DECAY = 0.94  # its published value for daily returns
MIN_RELATIVE_VARIANCE = 1e-14  # to the first window's; keeps scores finite after frozen prices


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Of a position's gain over a horizon, from each of n successive periods. Arrays are (n,).

    `variance` is the sum over the horizon, and `transform` the probability of a lower gain than the
    observed one.
    """

    log_density: Array
    variance: Array
    value_at_risk: Array
    expected_shortfall: Array
    transform: Array

    @classmethod
    def from_riskmetrics(
        cls, returns: Array, gains: Array, window: int, level: float, horizon: int
    ) -> Self:
        """Forecast the `gains` that follow the first `window` of `returns`, as normal variables.

        The variance is an exponentially weighted mean of squares, times `horizon`.
        """
        start = np.mean(returns[:window] ** 2)
        inputs = np.append(start, (1 - RISKMETRICS_DECAY) * returns**2)
        variances = solve_linear_recursion(RISKMETRICS_DECAY, inputs)[window : window + len(gains)]
        variances = horizon * np.maximum(variances, MIN_RELATIVE_VARIANCE * start)
        deviations, limit = np.sqrt(variances), ndtri(level)
        tail_mean = np.exp(-(limit**2) / 2) / np.sqrt(2 * np.pi) / (1 - level)
        log_densities = -(np.log(2 * np.pi * variances) + gains**2 / variances) / 2
        risks = limit * deviations, tail_mean * deviations
        return cls(log_densities, variances, *risks, ndtr(gains / deviations))

    def compute_scores(
        self, gains: Array, squares: Array, level: float, horizon: int
    ) -> dict[str, Any]:
        """Score against the `gains`, and the sums of `squares` of their returns.

        The breaches and their tests use every `horizon`-th forecast, so that none overlap.
        """
        breaches, probability = (-gains > self.value_at_risk)[::horizon], 1 - level
        return {
            "tested": len(breaches),
            "breaches": int(breaches.sum()),
            "breach_rate": float(breaches.mean()),
            "kupiec_p": coverage.compute_kupiec_p_value(breaches, probability),
            "christoffersen_p": coverage.compute_christoffersen_p_value(breaches),
            "shortfall_p": coverage.compute_shortfall_p_value(
                self.transform[::horizon], probability
            ),
            "basel_zone": coverage.find_basel_zone(breaches, probability),
            "qlike": float(np.mean(np.log(self.variance) + squares / self.variance)),
            "log_density": float(self.log_density.mean()),
        }
