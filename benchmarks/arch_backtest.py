"""A backtest with arch alone. As a script it takes a CSV file of prices and the refit interval."""

import sys

import numpy as np
import pandas as pd
lazy from arch import arch_model

WINDOW, RISK_LEVEL, PATH_COUNT = 1500, 0.99, 5000  # the defaults of `backtest_volatility`


def backtest_gjr(prices: pd.Series, interval: int, horizon: int = 1) -> np.ndarray:
    """Give arch's value at risk, with each fit started from the last one's parameters."""
    returns, parameters, risks = 100 * np.diff(np.log(prices.to_numpy())), None, []
    for start in range(0, len(returns) - WINDOW, interval):
        model = arch_model(returns[start : start + WINDOW + interval - 1], o=1, dist="skewt")
        fit = model.fit(disp="off", last_obs=WINDOW, starting_values=parameters, show_warning=False)
        parameters = fit.params
        if horizon == 1:
            shock = model.distribution.ppf(1 - RISK_LEVEL, parameters.to_numpy()[-2:])
            deviations = np.sqrt(fit.forecast(start=WINDOW - 1).variance["h.1"])
            risks.append(-parameters["mu"] - shock * deviations)
        else:
            options = {"horizon": horizon, "method": "simulation", "simulations": PATH_COUNT}
            paths = fit.forecast(start=WINDOW - 1, **options).simulations.values
            risks.append(-np.quantile(paths.sum(axis=2), 1 - RISK_LEVEL, axis=1))
    return np.concatenate(risks) / 100


if __name__ == "__main__":
    backtest_gjr(pd.read_csv(sys.argv[1], index_col=0).iloc[:, 0], int(sys.argv[2]))
