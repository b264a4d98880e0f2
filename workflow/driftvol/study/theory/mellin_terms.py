"""The four terms of Brenner Miguel's Theorem 2.1, for the paper's three models at c = 1."""

import math
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.linalg import expm

from driftvol.models.gaussian import VectorOU, evaluate_normal_density
from driftvol.numerics.arrays import Array
from driftvol.registry import MODELS
from driftvol.study.design.parameters import list_model_parameters
from driftvol.study.problems.seeds import create_rng
from driftvol.study.problems.true_density import TrueDensity
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.spectrum import STEP, Spectrum

PAPER_MODELS = ("exp-ou", "cir", "exp-cir")
# Numerical settings, chosen during development. The two simulated constants are then within 5%.
MAX_CUTOFF = 6.0  # the largest that the estimator accepts
STEP_COUNT, SUBSTEP_COUNT = 4000, 50  # for the constant of (A3)
PAIR_COUNT, LAGS = 4000, np.geomspace(1e-3, 12, 40)  # for the mixing coefficients


class TheoremTerms:
    """The terms for the model called `name`, at its default parameters."""

    def __init__(self, name: str) -> None:
        entry = MODELS["volatility"][name]
        self._name, self._model = name, entry.load()
        self._parameters = list_model_parameters(entry)
        self.cutoffs = STEP * np.arange(1, round(MAX_CUTOFF / STEP) + 1)
        self.density = TrueDensity.from_function(self._model.log_density)
        ones = np.ones((2 * len(self.cutoffs) + 1,) * 2)
        self._grid = Spectrum(ones, ones, np.full(2, STEP), np.zeros(2), np.ones(2), 1, 1.0)

    @cached_property
    def truncation_biases(self) -> Array:
        """|f - f_k|^2, with `cutoffs` along both axes."""
        power = np.abs(self.density.compute_transform(self._grid)) ** 2
        return self.density.squared_norm - self._grid.integrate_to_cutoffs(power)

    @cached_property
    def mixing_integral(self) -> float:
        """The integral of beta(s), which is E[(1 - f(V_s) / p_s(V_s | V_0))+]."""
        rng = create_rng(0, self._name, 0, 0, pilot=True)
        sample_ratios = _sample_ou_ratios if self._name == "exp-ou" else _sample_cir_ratios
        ratios = (sample_ratios(rng, lag, **self._parameters) for lag in LAGS)
        betas = [np.maximum(1 - ratio, 0).mean() for ratio in ratios]
        return float(np.trapezoid([1, *betas], [0, *LAGS]))

    @cache  # noqa: B019
    def estimate_step_constant(self, dt: float) -> float:
        """Estimate the least constant of (A3): E|log Vbar - log V_0|, summed, over sqrt(dt)."""
        rng = create_rng(0, self._name, 0, 0, pilot=True)
        path = self._model.variance(rng, STEP_COUNT * SUBSTEP_COUNT, dt / SUBSTEP_COUNT)
        steps = path.reshape(2, STEP_COUNT, SUBSTEP_COUNT)
        errors = np.abs(np.log(steps.mean(axis=2) / steps[..., 0]))
        return float(errors.sum(axis=0).mean() / dt**0.5)

    def compute_terms(self, cutoff: float, dt: float, size: int) -> dict[str, float]:
        """Compute each term at k1 = k2 = `cutoff`."""
        return {
            "truncation": float(np.interp(cutoff, self.cutoffs, self.truncation_biases.diagonal())),
            "discretisation": self.estimate_step_constant(dt) * dt * cutoff**6,
            "noise": (math.sinh(math.pi * cutoff) / math.pi**2) ** 2 / size,
            "dependence": cutoff**2 * self.mixing_integral / (size * dt),
        }

    @cache  # noqa: B019
    def measure_quadrature_errors(self, cutoff: float) -> dict[str, float]:
        """Measure the error of the metrics `loss` and `squared_bias`, on the noise-free estimate.

        Both should equal its truncation bias, which Plancherel's identity gives.
        """
        grid, counts = self._grid, np.full(2, round(cutoff / STEP))
        spectrum = replace(grid, values=self.density.compute_transform(grid))
        estimate = MellinResult(spectrum, counts, np.zeros(2), np.empty(0))
        exact = self.truncation_biases[tuple(counts - 1)]
        return {
            "loss": abs(self.density.compute_loss(estimate) - exact),
            "squared_bias": abs(np.sum(self.density.compute_weighted_error(estimate) ** 2) - exact),
        }


def _sample_ou_ratios(rng: np.random.Generator, lag: float, reversion: Any, loading: Any) -> Array:
    covariance = VectorOU(reversion, loading).covariance
    transition = expm(np.array(reversion) * lag)
    innovation = covariance - transition @ covariance @ transition.T
    start = rng.multivariate_normal([0, 0], covariance, PAIR_COUNT).T
    shock = rng.multivariate_normal([0, 0], innovation, PAIR_COUNT).T
    end = transition @ start + shock
    stationary = evaluate_normal_density(end[0], end[1], covariance)
    return stationary / evaluate_normal_density(shock[0], shock[1], innovation)


def _sample_cir_ratios(rng: np.random.Generator, lag: float, shape: float) -> Array:
    """Sample for CIR. Its exponential has the same coefficients, as any bijection of it does."""
    scale = -math.expm1(-lag) / 2
    noncentrality = rng.gamma(shape, size=(2, PAIR_COUNT)) * math.exp(-lag) / scale
    end = scale * rng.noncentral_chisquare(2 * shape, noncentrality)
    conditional = stats.ncx2.pdf(end, 2 * shape, noncentrality, scale=scale)
    return np.prod(stats.gamma.pdf(end, shape) / conditional, axis=0)
