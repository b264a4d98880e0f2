"""Testing a fit against simulations of itself, and naming the likely cause of a failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from driftvol.drift.check.statistics import PathSamples
from driftvol.drift.support import BinnedSteps, Support
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable

# A test fails if a statistic differs from its simulated mean by more than Z_SCORE_LIMIT simulated
# standard deviations, and by more than its tolerance. With 32 simulations and about 15 statistics,
# the first condition alone fails about 3% of correct models. The tolerances keep large samples
# from failing on trivial differences, and were chosen during development.
Z_SCORE_LIMIT = 3.5
STATE_TOLERANCE = 0.05  # in the distribution function at the median, and less in the tails
CORRELATION_TOLERANCE, TREND_TOLERANCE = 0.05, 0.03
VARIOGRAM_TOLERANCE, SPREAD_TOLERANCE = 0.1, 0.25  # in logs
CYCLE_TOLERANCE = 1.2  # in logs; the ratio of a peak to a median has a long tail
TAIL_TOLERANCE = 0.015  # Student-t steps with 8 degrees of freedom differ by 0.04
# A moving average over one whole step gives a lag-1 correlation of 0.25, and none beyond.
MAX_BLUR_CORRELATION, MAX_BLUR_LAG_RATIO = 0.32, 0.25
MEMORY_DECAY_RATIO = 0.5  # of lag 3 to lag 1; a trend or unequal paths correlate all lags alike
SUPPORTING_DISCREPANCY = 0.6  # of the paths, enough to explain a failed autocorrelation
MIN_CYCLE_SHARE = 0.3  # of a failed correlation: memory alone also gives a periodogram peaks
MIN_TIE_FRACTION = 0.3  # of zero steps, from which the states count as discrete

# Saved fits contain these keys.
CAUSES = {
    "cycle": "the dynamics have a cycle: fit it with `season={period:.5g}`",
    "motion blur": (
        "each position is averaged over an exposure, whose length `exposure` gives; or there is a "
        "hidden force, the component `forcing`"
    ),
    "inertia": (
        "the velocity persists, so position alone does not set the next step. `order=2` fits the "
        "acceleration, and the component `forcing` a hidden force"
    ),
    "trend": "the dynamics change with time: fit that with `covariates=['time']`",
    "unequal paths": (
        "paths, or stretches of a long one, differ from each other. The components `offset` and "
        "`mobility` describe their set points and diffusions, and `covariates` any known reason"
    ),
    "discrete states": (
        "most steps are zero, as with counts or coarse rounding. The drift and diffusion still "
        "give the mean and variance of a step"
    ),
    "heavy tails": "the steps have heavy tails, as with tracking errors or the component `jumps`",
    "hidden variable": (
        "the steps have memory, from a hidden variable such as the component `forcing` or "
        "`offset`, or from correlated measurement error"
    ),
    "non-Gaussian steps": "the steps are not locally Gaussian, as near a hard boundary",
}


@dataclass(frozen=True, eq=False)
class ModelCheck(Storable):
    """The comparison of the data with simulations of their fit.

    Attributes
    ----------
    discrepancies : dict of str to float
        For each test, the largest difference as a multiple of its limit. Above 1 it fails.
    cause : str or None
        The key in CAUSES of the likely cause, if a test fails.
    autocorrelation : ndarray, shape (3, lags)
        Of the residuals: the data's, and the simulations' mean, and the half-width of their range.
    observed_steps, simulated_steps : BinnedSteps
    period : float
        Of the strongest cycle in the residuals.
    """

    discrepancies: dict[str, float]
    cause: str | None
    autocorrelation: Array
    observed_steps: BinnedSteps
    simulated_steps: BinnedSteps
    period: float = np.nan

    @classmethod
    def from_samples(
        cls, samples: PathSamples, dt: Array, support: Support, observed_steps: BinnedSteps
    ) -> Self:
        """Compare the first of `samples` with the others. `dt` (segments, n) are their steps."""
        correlations = samples.compute_residual_autocorrelation()
        lags = _compare(correlations, CORRELATION_TOLERANCE)
        variogram = _compare(samples.compute_log_variogram(), VARIOGRAM_TOLERANCE)
        tails = _compare(samples.compute_tail_weight(), TAIL_TOLERANCE)
        trend = _compare(samples.compute_time_correlation(), TREND_TOLERANCE)
        peaks, period, cycle_fraction = samples.find_cycle(float(np.median(dt)))
        tests = {
            "states": np.maximum(_compare(samples.compute_state_distance(), STATE_TOLERANCE), 0),
            "autocorrelation": np.append(lags, variogram),
            "tails": tails,
            "paths": np.maximum(_compare(samples.compute_path_spread(), SPREAD_TOLERANCE), 0),
            "trend": trend,
            "cycle": np.maximum(_compare(peaks, CYCLE_TOLERANCE), 0),
        }
        discrepancies = {name: float(np.abs(ratios).max()) for name, ratios in tests.items()}
        mean, deviation = correlations[1:].mean(axis=0), correlations[1:].std(axis=0, ddof=1)
        ties = np.mean(np.diff(samples.states[0])[samples.observed[0]] == 0)
        cause = _identify_cause(discrepancies, lags[0], correlations[0] - mean, tails, ties)
        excess = correlations[0, 0] - mean[0]
        if discrepancies["cycle"] > 1 and (
            lags[0] <= 1 or cycle_fraction > MIN_CYCLE_SHARE * excess
        ):
            cause = "cycle"
        states, observed = samples.states[1:], samples.observed[1:]
        durations = np.broadcast_to(dt, observed.shape)[observed]
        steps = support.bin_steps(states[..., :-1][observed], np.diff(states)[observed], durations)
        autocorrelation = np.array([correlations[0], mean, Z_SCORE_LIMIT * deviation])
        return cls(discrepancies, cause, autocorrelation, observed_steps, steps, period)

    @property
    def failed_tests(self) -> list[str]:
        """The names of the tests that fail."""
        return [name for name, value in self.discrepancies.items() if value > 1]

    @property
    def verdict(self) -> str:
        """The outcome in words."""
        if self.cause is None:
            return "Model check passed: simulations of the fit resemble the data."
        cause = CAUSES[self.cause].format(period=self.period)
        return (
            f"Model check failed ({', '.join(self.failed_tests)}): the data are not a Markov "
            f"diffusion with this drift. Likely cause: {cause}."
        )

    def list_options(self) -> dict[str, Any]:
        """List the options of `fit_drift` that the verdict advises."""
        options: dict[Any, dict[str, Any]] = {
            "cycle": {"season": self.period},
            "trend": {"covariates": ["time"]},
            "inertia": {"order": 2},
        }
        return options.get(self.cause, {})

    def to_dict(self) -> dict[str, Any]:
        """Return the key `model_check` of a summary."""
        return {
            "passed": self.cause is None,
            "failed_tests": self.failed_tests,
            "cause": self.cause,
            "verdict": self.verdict,
            "options": self.list_options(),
            "discrepancies": dict(self.discrepancies),
        }


def combine_checks(checks: Sequence[ModelCheck]) -> ModelCheck:
    """Return the worst coordinate's check, with each test's largest discrepancy."""
    worst = max(checks, key=lambda check: max(check.discrepancies.values()))
    largest = {
        name: max(check.discrepancies[name] for check in checks) for name in worst.discrepancies
    }
    return replace(worst, discrepancies=largest)


def _compare(statistics: Array, tolerance: float) -> Array:
    """Compute the data's signed distance from the simulations, as a multiple of its limit."""
    simulated = statistics[1:]
    limit = np.maximum(Z_SCORE_LIMIT * simulated.std(axis=0, ddof=1), tolerance)
    return (statistics[0] - simulated.mean(axis=0)) / limit


def _identify_cause(
    discrepancies: dict[str, float], first_lag: float, excess: Array, tails: Array, ties: float
) -> str | None:
    """Name the first cause that fits. Each one can also fail the tests of those after it."""
    if max(discrepancies.values()) <= 1:
        return None
    is_strong = excess[0] > MAX_BLUR_CORRELATION
    if first_lag > 1 and (is_strong or excess[-1] < MEMORY_DECAY_RATIO * excess[0]):
        is_blur = not is_strong and excess[1] < MAX_BLUR_LAG_RATIO * excess[0]
        return "motion blur" if is_blur else "inertia"
    path_limit = SUPPORTING_DISCREPANCY if discrepancies["autocorrelation"] > 1 else 1
    candidates = {
        "discrete states": ties > MIN_TIE_FRACTION and tails > 1,
        "trend": discrepancies["trend"] > 1,
        "unequal paths": discrepancies["paths"] > path_limit,
        "heavy tails": tails > 1,
        "hidden variable": discrepancies["autocorrelation"] > 1,
    }
    return next((cause for cause, fits in candidates.items() if fits), "non-Gaussian steps")
