"""Fitting one series: the first values, the search for regimes, and long samples."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from driftvol.numerics.arrays import Array
from driftvol.volatility.persistence import fit_persistence
from driftvol.volatility.state_space.components.factors import Factors
from driftvol.volatility.state_space.components.jumps import JumpLaw
from driftvol.volatility.state_space.components.link import Link
from driftvol.volatility.state_space.components.measurement import Measurement
from driftvol.volatility.state_space.components.regimes import Regimes
from driftvol.volatility.state_space.components.shocks import Shocks
from driftvol.volatility.state_space.inference.likelihood import Sample
from driftvol.volatility.state_space.inference.posterior import Posterior, Prior, find_mode
from driftvol.volatility.state_space.observations import Observations

# The components are chosen on at most the first number of steps, in segments of the second. Beyond
# the third, the error of the filter's approximation exceeds that of sampling.
PILOT_STEP_COUNT, PILOT_SEGMENT_LENGTH, MAX_STEP_COUNT = 1 << 15, 1 << 12, 1 << 19
# The first values come from the mean squares of blocks, whose log has this bias and error variance.
BLOCK_SIZE, BLOCK_LOG_BIAS, BLOCK_LOG_VARIANCE = 10, -0.1, 0.22
MIN_INITIAL_VARIANCE, MIN_INITIAL_HALF_LIFE, INITIAL_TAIL = 0.1, 6.0, 0.05
MAX_SQUARE_RATIO = 50.0  # to the median of its block, so that jumps do not bias the first values
# Regimes start at these quantiles of the fitted law, in standard deviations, and leave this share
# to the factors. A second start clusters the blocks, from these quantiles of theirs.
REGIME_POSITIONS, INITIAL_FACTOR_FRACTION = np.array([-1.05, 0, 1.05]), 0.4
CLUSTER_LEVELS, CLUSTER_ITERATION_COUNT = (0.02, 0.5, 0.98), 8
# The search for regimes takes several times as long as the rest of a fit. It needs a Wald statistic
# of the link's curvature above the first number, and a start that loses less log-likelihood a step
# than the second. On pilot seeds, nearly all samples that favoured regimes met both.
MIN_LINK_STATISTIC, MAX_REGIME_LOSS = 1.0, 0.004
REGIME_LOG_ODDS = 0.0  # the prior log odds of regimes


@dataclass(frozen=True, eq=False)
class FittedModels:
    """The `posteriors` of the sets of components, most probable first, and their `weights`.

    `is_persistent` tells whether the spectrum of the returns' sizes shows persistence by itself.
    """

    sample: Sample
    posteriors: list[Posterior]
    weights: Array
    is_persistent: bool


def fit_observations(observations: Observations) -> FittedModels:
    """Find the posterior mode without regimes, and with them where they are plausible."""
    returns, measurements = observations.clean_returns, observations.measurements
    whole = Sample(returns, measurements, observations.rounding_variance, [])
    pilot = whole.select_segments(PILOT_STEP_COUNT, PILOT_SEGMENT_LENGTH)
    sample = whole.select_segments(MAX_STEP_COUNT)
    parameters = Shocks.PARAMETERS | Factors.PARAMETERS | JumpLaw.PARAMETERS | Link.PARAMETERS
    if measurements is not None:
        parameters |= Measurement.PARAMETERS
    returns = np.concatenate([returns[segment] for segment in sample.segments])
    squares = returns[~np.isnan(returns)] ** 2
    blocks = squares[: len(squares) // BLOCK_SIZE * BLOCK_SIZE].reshape(-1, BLOCK_SIZE)
    blocks = np.minimum(blocks, MAX_SQUARE_RATIO * np.median(blocks, axis=1, keepdims=True))
    persistence = fit_persistence(blocks.ravel())
    logs = np.log(blocks.mean(axis=1) + np.finfo(float).eps) - BLOCK_LOG_BIAS
    half_life = persistence.autocorrelation_time * np.log(2) / 2 * len(returns) / len(squares)
    start = {
        "level": logs.mean(),
        "tail": INITIAL_TAIL,
        "log_middle_deviation": np.log(max(logs.var() - BLOCK_LOG_VARIANCE, MIN_INITIAL_VARIANCE))
        / 2,
        "log_middle_half_life": np.log(max(half_life, MIN_INITIAL_HALF_LIFE)),
    }
    posteriors, weights = [find_mode(pilot, Prior(parameters), start)], np.ones(1)
    if (regimes := _fit_regimes(pilot, posteriors[0], logs)) is not None:
        weight = expit(regimes.log_evidence - posteriors[0].log_evidence + REGIME_LOG_ODDS)
        posteriors, weights = [*posteriors, regimes], np.array([1 - weight, weight])
        if weight > 1 / 2:
            posteriors, weights = posteriors[::-1], weights[::-1]
    if sample.step_count > pilot.step_count:
        best, weights = posteriors[0], np.ones(1)
        posteriors = [
            find_mode(sample, best.prior, best.named_values, best.quadratic.prior_variance)
        ]
    return FittedModels(sample, posteriors, weights, persistence.white_noise_probability < 1 / 2)


def _fit_regimes(sample: Sample, base: Posterior, block_logs: Array) -> Posterior | None:
    """Fit regimes from the better of two starts, unless `base` makes them unlikely."""
    is_link = base.prior.collect("shrinkage") == "roughness"
    covariance = np.linalg.inv(base.quadratic.precision)[np.ix_(is_link, is_link)]
    if (
        base.values[is_link] @ np.linalg.solve(covariance, base.values[is_link])
        < MIN_LINK_STATISTIC
    ):
        return None
    values, prior = base.named_values, Prior({**base.prior.parameters, **Regimes.PARAMETERS})
    model = sample.build_model(base.prior.names, base.values)
    shared = {name: value for name, value in values.items() if name not in Link.PARAMETERS}
    shared["log_redraw_probability"] = np.log(np.log(2)) - values["log_middle_half_life"]
    by_law = shared | _describe_regimes(
        model.to_log_variance(model.scale * REGIME_POSITIONS), np.ones(3)
    )
    by_law["log_middle_deviation"] = np.log(INITIAL_FACTOR_FRACTION * model.scale[0])
    by_blocks = {name: value for name, value in shared.items() if name not in Factors.PARAMETERS}
    by_blocks |= _describe_regimes(*_cluster_blocks(block_logs))
    scores = [
        sample.compute_log_likelihood(sample.build_model(prior.names, prior.arrange_values(start)))
        for start in (by_law, by_blocks)
    ]
    if max(scores) < base.log_likelihood - MAX_REGIME_LOSS * sample.step_count:
        return None
    return find_mode(sample, prior, by_law if scores[0] > scores[1] else by_blocks)


def _cluster_blocks(logs: Array) -> tuple[Array, Array]:
    """Find three centres of `logs` by Lloyd's algorithm, and their counts, each plus one."""
    centres = np.quantile(logs, CLUSTER_LEVELS)
    for _ in range(CLUSTER_ITERATION_COUNT):
        labels = np.searchsorted((centres[1:] + centres[:-1]) / 2, logs)
        counts = np.bincount(labels, minlength=len(centres)) + 1
        centres = (np.bincount(labels, logs, len(centres)) + centres) / counts
    return centres, counts


def _describe_regimes(levels: Array, counts: Array) -> dict[str, float]:
    """Give the parameters of regimes with these three `levels` of log V and relative `counts`."""
    return {
        "level": np.average(levels, weights=counts),
        "low_regime_level": levels[0] - levels[1],
        "high_regime_level": levels[2] - levels[1],
        "low_regime_log_odds": np.log(counts[0] / counts[1]),
        "high_regime_log_odds": np.log(counts[2] / counts[1]),
    }
