"""Forecasts of the sum of the returns over a horizon: exact for one period, and else simulated."""

import numpy as np

from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.risk.predictive import ReturnLaws
from driftvol.volatility.state_space.risk.simulation import Simulation

MAX_SIMULATED_VALUES = 1 << 18  # of the forecasts that are simulated together; bounds the memory


def forecast_sums(
    model: Model,
    laws: Array,
    weights: Array,
    outcomes: Array,
    probability: float,
    simulation: Simulation,
) -> Array:
    """Forecast sums of standardised returns times `weights` (n, horizon).

    Parameters
    ----------
    model : Model
    laws : ndarray, shape (n, modes, LAW_SIZE)
        Of the state at the first return of each sum.
    weights : ndarray
    outcomes : ndarray, shape (n,)
        The observed sums, or NaN.
    probability : float
    simulation : Simulation

    Returns
    -------
    ndarray, shape (5, n)
        The density and the distribution function at `outcomes`; the sum of the terms' variances;
        and the quantile at `probability` and the mean below it.
    """
    first = ReturnLaws.from_mixtures(model, Mixtures.from_laws(laws))
    variances = weights[:, 0] ** 2 * first.compute_variance()
    if weights.shape[1] == 1:
        units, quantiles = weights[:, 0], first.compute_quantile(probability)
        densities = first.compute_density(outcomes / units) / units
        tails = units * [quantiles, first.compute_tail_mean(quantiles, probability)]
        return np.array([densities, first.compute_cdf(outcomes / units), variances, *tails])
    for lag in range(1, weights.shape[1]):
        mixtures = Mixtures.from_forecast(model, laws, np.array([lag]))
        variances += (
            weights[:, lag] ** 2 * ReturnLaws.from_mixtures(model, mixtures).compute_variance()
        )
    table = np.empty((5, len(laws)))
    for part in iter_chunks(len(laws), max(MAX_SIMULATED_VALUES // simulation.path_count, 1)):
        sums, earlier_sums, scales = simulation.simulate_sums(model, laws[part], weights[part])
        # Given its path, a sum has the law of its last term, which has a density everywhere.
        shocks = (outcomes[part, None] - earlier_sums) / scales - model.shocks.mean
        quantiles = np.quantile(sums, probability, axis=1)
        table[:, part] = (
            np.mean(model.compute_shock_density(shocks) / scales, axis=1),
            np.mean(sums <= outcomes[part, None], axis=1),
            variances[part],
            quantiles,
            np.mean(sums, axis=1, where=sums <= quantiles[:, None]),
        )
    return table
