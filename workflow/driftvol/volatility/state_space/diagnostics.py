"""The model check on the one-step predictive distributions, and the list of jumps."""

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc, kolmogorov

from driftvol.numerics.arrays import Array
from driftvol.volatility.diagnostics import (
    NEGLIGIBLE_CDF_GAP,
    Jumps,
    ReturnCheck,
    SeriesDiagnostics,
    tabulate_tails,
)
from driftvol.volatility.dynamics import BAND_LEVEL, thin_history
from driftvol.volatility.state_space.series_result import SeriesResult
from driftvol.volatility.state_space.smoothing_kernels import average_table
from driftvol.volatility.zeros import generate_uniform_sequence

SIGNIFICANCE = 0.01  # of each of five tests, so that a correct model passes all with 95% or more

# All the following were chosen during development.
TAIL_PROBABILITY = 0.01
LAG_COUNT = 10
# Smaller departures pass at any sample size, as NEGLIGIBLE_CDF_GAP does.
NEGLIGIBLE_AUTOCORRELATION, NEGLIGIBLE_TAIL_ERROR = 0.02, 0.1
MAX_SAMPLE_SIZE = 1 << 20  # of the returns whose magnitudes are sorted for the figure
REVERSAL_TOLERANCE = 0.25  # of the sum of two successive returns, relative to the first


def diagnose_series(result: SeriesResult, returns: Array) -> SeriesDiagnostics:
    """Check the fit, list its jumps, and summarise its history, in one pass.

    `returns` has the raw return of each dataset row.
    """
    observations, smoother = result.observations, result.dynamics.smoother
    levels, variances = observations.levels, np.exp(result.model.log_variances)
    edges = observations.quantiser.compute_level_edges(observations.level_values)[..., None, None]
    lower, upper = result.model.emission_law.compute_cdf(edges, variances).astype(np.float32)
    ordinary, jump = smoother.emission_parts
    jump_fractions = jump / (ordinary + jump)

    # The randomised probability integral transform, which is uniform although levels are discrete.
    transforms, probabilities = np.empty((2, len(levels)), np.float32)

    def check_chunk(chunk: slice, predicted: Array, later: Array) -> None:
        low, high = (average_table(predicted, levels[chunk], cdf) for cdf in (lower, upper))
        fractions = generate_uniform_sequence(np.arange(chunk.start, chunk.stop), 1)
        transforms[chunk] = low + fractions * (high - low)
        predicted *= later
        probabilities[chunk] = average_table(predicted, levels[chunk], jump_fractions)

    rows, steps = observations.locate_rows()
    summary = smoother.summarise_steps(thin_history(steps), BAND_LEVEL, [True, False], check_chunk)
    history = thin_history(rows), result.dynamics.to_volatility(summary)
    gap, failures = check_transforms(transforms[levels > 0])
    check = ReturnCheck(gap, tuple(failures), *_compare_magnitudes(result))
    indices = np.flatnonzero(probabilities[steps] > 1 / 2)
    neighbours = returns[rows[np.clip([indices - 1, indices + 1], 0, len(rows) - 1)]]
    sizes = returns[rows[indices]]
    is_reversed = np.any(np.abs(neighbours + sizes) < REVERSAL_TOLERANCE * np.abs(sizes), axis=0)
    jumps = Jumps(rows[indices], sizes, probabilities[steps[indices]].astype(float), is_reversed)
    model = result.describe_model(BAND_LEVEL)
    return SeriesDiagnostics(check, observations.zero_count, history, jumps, model)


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


def _compare_magnitudes(result: SeriesResult) -> tuple[Array, Array]:
    """Compare the unconditional law of |return - centre| / sqrt(dt) with the sample's."""
    observations, model = result.observations, result.model
    levels = observations.levels[observations.levels > 0]
    levels = levels[:: 1 + len(levels) // MAX_SAMPLE_SIZE]
    lower, upper = observations.quantiser.compute_level_edges(observations.level_values)[:, levels]
    fractions = generate_uniform_sequence(np.arange(len(levels)), 1)
    magnitudes = np.abs(lower + fractions * (upper - lower))
    unit, variances = (
        np.exp(result.dynamics.log_variance_offset / 2),
        np.exp(model.log_variances).ravel(),
    )
    mass = np.outer(model.fast_weights, result.marginal.node_mass).ravel()

    def compute_cdf(sizes: Array) -> Array:
        low, high = model.emission_law.compute_cdf(
            np.array([-sizes, sizes])[..., None] / unit, variances
        )
        return (high - low) @ mass

    return tabulate_tails(np.sort(unit * magnitudes), compute_cdf)
