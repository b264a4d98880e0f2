"""Fitting one series: the choice of its components, and long samples."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space.components.factors import Factors
from driftvol.volatility.state_space.components.jumps import JumpLaw
from driftvol.volatility.state_space.components.link import Link
from driftvol.volatility.state_space.components.measurement import Measurement
from driftvol.volatility.state_space.components.regimes import Regimes
from driftvol.volatility.state_space.components.shocks import Shocks
from driftvol.volatility.state_space.inference.likelihood import Sample
from driftvol.volatility.state_space.inference.posterior import Posterior, Prior, find_mode
from driftvol.volatility.state_space.inference.starts import BlockMoments
from driftvol.volatility.state_space.observations import Observations

# The components are chosen on at most the first number of steps, in segments of the second. Beyond
# the third, the error of the filter's approximation exceeds that of sampling.
PILOT_STEP_COUNT, PILOT_SEGMENT_LENGTH, MAX_STEP_COUNT = 1 << 13, 1 << 11, 1 << 19
MIN_MODEL_ODDS = 0.1  # a less probable set of components is left out of the average
# The search for regimes takes several times as long as the rest of a fit. It needs a Wald statistic
# of the link's curvature above the first number, and a start that loses less log-likelihood a step
# than the second. Both were chosen on pilot seeds.
MIN_LINK_STATISTIC, MAX_REGIME_LOSS = 1.0, 0.004
MIN_REGIME_GAIN = 2.0  # in log-likelihood; five parameters gain more on average by chance alone
# The search ends at this predicted gain. On pilot seeds, going on to a tenth of it made a fit half
# as long again, and did not lower the MISE.
REGIME_TOLERANCE = 1.0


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
    whole = Sample(*observations.select(), observations.rounding_variance, [])
    pilot = whole.select_segments(PILOT_STEP_COUNT, PILOT_SEGMENT_LENGTH)
    sample = whole.select_segments(MAX_STEP_COUNT)
    parameters = Shocks.PARAMETERS | Factors.PARAMETERS | JumpLaw.PARAMETERS | Link.PARAMETERS
    for name in observations.measurement_names:
        parameters |= Measurement.list_parameters(name) | Shocks.LOWER_TAIL_PARAMETERS
    returns = np.concatenate([sample.returns[segment] for segment in sample.segments])
    moments = BlockMoments.from_returns(returns)
    base = find_mode(pilot, Prior(parameters), moments.choose_start())
    posteriors = [base]
    if (regimes := _fit_regimes(pilot, base, moments)) is not None:
        posteriors = _select_probable([base, regimes])
    if sample.step_count > pilot.step_count:
        posteriors = _select_probable(
            find_mode(sample, item.prior, item.named_values, item.quadratic.prior_variance)
            for item in posteriors
        )
    weights = softmax([posterior.log_evidence for posterior in posteriors])
    return FittedModels(sample, posteriors, weights, moments.is_persistent)


def _select_probable(posteriors: Iterable[Posterior]) -> list[Posterior]:
    """Sort `posteriors` by falling evidence, and drop those far below the first."""
    ranked = sorted(posteriors, key=lambda posterior: -posterior.log_evidence)
    minimum = ranked[0].log_evidence + np.log(MIN_MODEL_ODDS)
    return [ranked[0], *(posterior for posterior in ranked[1:] if posterior.log_evidence > minimum)]


def _fit_regimes(sample: Sample, base: Posterior, moments: BlockMoments) -> Posterior | None:
    """Fit regimes from the best of their starts, unless `base` makes them unlikely."""
    is_link = base.prior.collect("shrinkage") == "roughness"
    covariance = np.linalg.inv(base.quadratic.precision)[np.ix_(is_link, is_link)]
    coefficients = base.values[is_link]
    if coefficients @ np.linalg.solve(covariance, coefficients) < MIN_LINK_STATISTIC:
        return None
    prior = Prior({**base.prior.parameters, **Regimes.PARAMETERS})
    model = sample.build_model(base.prior.names, base.values)
    starts = moments.list_regime_starts(base.named_values, model)
    scores = [
        sample.compute_log_likelihood(sample.build_model(prior.names, prior.arrange_values(start)))
        for start in starts
    ]
    if max(scores) < base.log_likelihood - MAX_REGIME_LOSS * sample.step_count:
        return None
    required = base.log_likelihood + MIN_REGIME_GAIN
    posterior = find_mode(
        sample,
        prior,
        starts[np.argmax(scores)],
        min_log_likelihood=required,
        tolerance=REGIME_TOLERANCE,
    )
    return posterior if posterior.log_likelihood > required else None
