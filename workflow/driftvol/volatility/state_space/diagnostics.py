"""The model check on the one-step predictive distributions, and the list of jumps."""

from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc, kolmogorov

from driftvol.numerics.arrays import Array
from driftvol.volatility.diagnostics import Jumps, ReturnCheck, SeriesDiagnostics, tabulate_tails
from driftvol.volatility.dynamics import BAND_LEVEL, thin_history
from driftvol.volatility.law import GridLaw
from driftvol.volatility.state_space.dynamics import ChunkLaws, FactorDynamics
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.risk.predictive import ReturnLaws

SIGNIFICANCE = 0.01  # of each of five tests, so that a correct model passes all with 95% or more
TAIL_PROBABILITY, LAG_COUNT = 0.01, 10  # conventions
# Smaller departures pass at any sample size, as each changes a volatility or a value at risk by
# under about a tenth: a gap in the distribution function, a relative error of a tail's
# probability, and an autocorrelation of the returns or of their sizes.
NEGLIGIBLE_CDF_GAP, NEGLIGIBLE_TAIL_ERROR, NEGLIGIBLE_AUTOCORRELATION = 0.025, 0.25, 0.1
MAX_SAMPLE_SIZE = 1 << 20  # of the returns whose magnitudes are sorted for the figure


def diagnose_series(
    dynamics: FactorDynamics, law: GridLaw, description: dict[str, Any] | None
) -> SeriesDiagnostics:
    """Check one series' model, list its jumps, and summarise its history.

    `law` is that of its log V, and `description` becomes the key `model` of its summary.
    """
    observations = dynamics.observations
    rows, steps = observations.locate_rows()
    shown, probabilities = thin_history(steps), np.empty(len(observations.returns), np.float32)

    def diagnose_chunk(chunk: ChunkLaws) -> tuple[Array, Array]:
        laws = ReturnLaws.from_mixtures(dynamics.model, Mixtures.from_laws(chunk.predicted))
        transforms = laws.compute_cdf(observations.select(chunk.steps.start, chunk.steps.stop)[0])
        summaries = [chunk.summarise(shown, BAND_LEVEL, smoothed) for smoothed in (True, False)]
        probabilities[chunk.steps] = chunk.smoothed[1]
        return transforms[~np.isnan(transforms)].astype(np.float32), np.array(summaries)

    parts = zip(*dynamics.map_chunks(diagnose_chunk, "Smoothing"), strict=True)
    transforms, volatilities = [np.concatenate(part, axis=-1) for part in parts]
    gap, failures = check_transforms(transforms)
    check = ReturnCheck(gap, tuple(failures), *_compare_magnitudes(dynamics, law))

    probabilities[observations.bad_steps] = 1
    listed = np.flatnonzero(probabilities > 1 / 2)
    jump_rows, is_bad = (
        rows[np.searchsorted(steps, listed)],
        np.isin(listed, observations.bad_steps),
    )
    returns = observations.increments[listed]
    jumps = Jumps(jump_rows, returns, probabilities[listed].astype(float), is_bad)
    history = thin_history(rows), volatilities
    return SeriesDiagnostics(check, observations.zero_count, history, jumps, description)


def check_transforms(transforms: Array) -> tuple[float, list[str]]:
    """Test that probability integral transforms, shape (n,), are independent and uniform.

    Returns
    -------
    gap : float
        Kolmogorov's statistic.
    failures : list of str
        A description of each test that fails.
    """
    count, failures = len(transforms), []
    excess = np.sort(transforms) - np.linspace(0, 1, count, endpoint=False, dtype=transforms.dtype)
    gap = float(max(excess.max(), 1 / count - excess.min()))
    if gap > NEGLIGIBLE_CDF_GAP and kolmogorov(gap * count**0.5) < SIGNIFICANCE:
        failures.append(f"the distribution of returns has another shape (largest gap {gap:.1%})")
    for name, tail in (("losses", transforms), ("gains", 1 - transforms)):
        observed, expected = np.count_nonzero(tail < TAIL_PROBABILITY), TAIL_PROBABILITY * count
        sides = (
            bdtr(observed, count, TAIL_PROBABILITY),
            bdtrc(observed - 1, count, TAIL_PROBABILITY),
        )
        if abs(observed / expected - 1) > NEGLIGIBLE_TAIL_ERROR and 2 * min(sides) < SIGNIFICANCE:
            failures.append(
                f"{observed:,} {name} exceed the predicted {1 - TAIL_PROBABILITY:.0%} limit, "
                f"where {expected:,.0f} are expected"
            )
    descriptions = {
        "returns are autocorrelated": transforms,
        "the sizes of returns depend on earlier ones in a way that the model misses": np.abs(
            transforms - 0.5
        ),
    }
    for description, values in descriptions.items():
        centred, lags = values - float(values.mean(dtype=float)), np.arange(1, LAG_COUNT + 1)
        correlations = np.array([centred[lag:] @ centred[:-lag] for lag in lags]) / (
            centred @ centred
        )
        ljung_box = count * (count + 2) * np.sum(correlations**2 / (count - lags))
        largest = int(np.abs(correlations).argmax())
        if (
            abs(correlations[largest]) > NEGLIGIBLE_AUTOCORRELATION
            and chdtrc(LAG_COUNT, ljung_box) < SIGNIFICANCE
        ):
            failures.append(f"{description} ({correlations[largest]:+.2f} at lag {lags[largest]})")
    return gap, failures


def _compare_magnitudes(dynamics: FactorDynamics, law: GridLaw) -> tuple[Array, Array]:
    """Compare the unconditional law of |return - centre| / sqrt(dt) with the sample's."""
    data, model = dynamics.observations, dynamics.model
    returns = data.select()[0][:: 1 + len(data.returns) // MAX_SAMPLE_SIZE]
    variances = np.exp(law.axes[0] - data.log_variance_offset) + model.rounding_variance
    laws = ReturnLaws(model, law.mass[None], np.sqrt(variances)[None])
    unit = np.exp(data.log_variance_offset / 2)

    def compute_cdf(sizes: Array) -> Array:
        return laws.compute_cdf(sizes / unit) - laws.compute_cdf(-sizes / unit)

    return tabulate_tails(np.sort(unit * np.abs(returns[~np.isnan(returns)])), compute_cdf)
