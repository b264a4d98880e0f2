"""Brenner Miguel's weighted risk for any line of integration c, and the terms of its bound."""

from dataclasses import replace

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.study.problems.base import Outcome
from driftvol.study.problems.true_density import uncentre_spectrum
from driftvol.study.problems.volatility import VolatilityTruth
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.spectrum import Spectrum


def compute_weighted_risk(outcome: Outcome, truth: VolatilityTruth) -> dict[str, float]:
    """Compute the integral of (estimate - f)^2 x^(2c - 1). Other methods than Mellin have c = 1.

    It is not computed for a Mellin estimate that is corrected for rounded prices.
    """
    result = outcome.curve
    if not isinstance(result, MellinResult):
        return {"weighted_risk": truth.loss(result)}
    if result.shift.any():
        return {}
    return {"weighted_risk": truth.problem.density.compute_weighted_risk(result)}


def compute_stochastic_terms(outcome: Outcome, truth: VolatilityTruth) -> dict[str, float]:
    """Compute both sides of Proposition 4.2, each less the truncation bias that they share.

    The bound is mu Lambda(k) / n plus the squared error of the transform of the noise-free
    sample. Each column is unbiased for its side, given the cut-off.
    """
    result = outcome.curve
    if not isinstance(result, MellinResult) or result.shift.any():
        return {}
    noisy = result.spectrum.truncate(result.counts)
    logs, ones = np.log(truth.mean_variance.T), np.ones(noisy.noise.shape)
    direct = Spectrum.from_logs(logs, noisy.c, result.counts, noisy.steps, lambda _: ones)
    transform = truth.problem.density.compute_transform(noisy)

    def integrate_square(values: Array) -> float:
        squares = replace(noisy, values=np.abs(values) ** 2)
        return float(squares.compute_inversion_terms(result.counts)[1].sum())

    moment = noisy.second_moment * np.exp(2 * noisy.centre @ (noisy.c - 1))
    noise_term = moment * integrate_square(1 / noisy.noise) / noisy.size
    return {
        "stochastic_error": integrate_square(uncentre_spectrum(noisy) - transform),
        "stochastic_bound": noise_term + integrate_square(uncentre_spectrum(direct) - transform),
    }
