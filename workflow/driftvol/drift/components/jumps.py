"""Jumps: sudden changes that persist, at random times and of normal size.

Their size is in proportion to the standard deviation of an ordinary step. So a whitened innovation
is a mixture of two normal laws, whatever the state.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.special import chdtri, expit, logit

from driftvol.drift.components.base import Particles
from driftvol.drift.components.extension import SCREENING_Z_SCORE, Extension, Innovations
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array

# The prior means and deviations, for one standard step, of: the log odds of a jump, from one in
# 3,000 steps to one in 2; its log variance; and the inverse hyperbolic sine of its mean.
PRIOR = np.array([[-4.0, 2.5, 0.0], [2.0, 2.0, 2.0]])
INITIAL_Z_SCORE = 3.0  # innovations beyond it give the initial parameters
# With more steps of exactly zero, the mixture would explain them by an s of zero.
MAX_TIE_FRACTION = 0.1
SAMPLE_SIZE = 1024  # of each law, for the expected information: an error of about 5%
# The filter raises its gain for innovations that are as large as this fraction of ordinary ones, as
# the mixture's own update would. Otherwise it lags a jump under noise, and s is 3% to 6% too large.
RAISED_GAIN_FRACTION = 0.03
MAX_PROBABILITY = 0.1  # of a jump in a simulated sub-step, so that two are rare


@dataclass(frozen=True, eq=False)
class Jumps(Extension):
    """The parameters are those of PRIOR, with a mean for each of the k coordinates.

    Attributes
    ----------
    deviations : ndarray, shape (k,)
        Of a typical innovation over one standard step, in the user's units.
    hidden_variances : ndarray, shape (k,)
        The part of their squares that is not from s, but from noise or a force.
    """

    name = "jumps"
    deviations: Array = field(default_factory=lambda: np.ones(1))
    hidden_variances: Array = field(default_factory=lambda: np.zeros(1))

    @classmethod
    def propose(cls, innovations: Innovations) -> tuple[Self, bool]:
        """Test the kurtosis, against that of the diffusion's own steps."""
        values, k = innovations.values, len(innovations.deviations)
        squares = values * values
        excess = np.mean(squares * squares, axis=0) / np.mean(squares, axis=0) ** 2 - 3
        is_promising = excess.max() - innovations.excess_kurtosis > SCREENING_Z_SCORE * np.sqrt(
            24 / len(values)
        )
        is_promising &= np.mean(innovations.steps.change == 0) < MAX_TIE_FRACTION
        prior = np.repeat(PRIOR, [1, 1, k], axis=1)
        large = np.vstack([values[squares.max(axis=1) > INITIAL_Z_SCORE**2], np.zeros(k)])
        moments = [logit(len(large) / (len(values) + 2)), np.log1p(large.var(axis=0).mean())]
        parameters = np.append(moments, np.arcsinh(large.mean(axis=0)))
        return cls(parameters, prior, innovations.units), bool(is_promising)

    @property
    def rate(self) -> float:
        """The number of jumps in a unit of time."""
        return float(expit(self.parameters[0]) / self.units.time)

    @property
    def max_substep(self) -> float:
        return MAX_PROBABILITY / self.rate

    def describe(self) -> dict[str, Any]:
        scales = self.deviations
        return {
            "rate": self.estimate_interval(
                lambda own: own.parameters[:1], lambda x: expit(x) / self.units.time
            ),
            "mean": self.estimate_interval(
                lambda own: own.parameters[2:], lambda x: np.sinh(x) * scales
            ),
            "deviation": self.estimate_interval(lambda own: own.parameters[1] / 2 + np.log(scales)),
        }

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        limit = np.sqrt(chdtri(len(self.parameters) - 2, RAISED_GAIN_FRACTION))
        return model._replace(outlier_limit=float(limit))

    def compute_law(self, dt: Array) -> tuple[Array, Array, Array]:
        """Describe a jump within steps of `dt` (m,), in standard units.

        Returns its probability (m,), and the mean (k, m) and the variance (m,) of the whitened
        innovation if there is one.
        """
        probabilities = -np.expm1(-dt * np.logaddexp(0, self.parameters[0]))
        means = np.sinh(self.parameters[2:, None]) / np.sqrt(dt)
        return probabilities, means, 1 + np.exp(self.parameters[1]) / dt

    def compute_sizes(self, variances: Array) -> tuple[Array, Array]:
        """Compute the mean and the standard deviation of a jump where s^2 is `variances` (m, k)."""
        scales = np.sqrt(variances * self.units.time + self.hidden_variances)
        return scales * np.sinh(self.parameters[2:]), scales * np.exp(self.parameters[1] / 2)

    def score_innovations(self, values: Array, dt: Array) -> tuple[Array, Array, Array, Array]:
        """Evaluate the mixture at the whitened innovations `values` (k, m) of steps of `dt`.

        Returns
        -------
        log_densities, posteriors : ndarray, shape (m,)
            The former omit the factors of 2 pi. The latter are the probabilities of a jump.
        slopes : ndarray, shape (k, m)
            Minus the derivatives of `log_densities` in `values`.
        scores : ndarray, shape (k + 2, m)
            Those in the parameters.
        """
        (probabilities, means, variances), k = self.compute_law(dt), len(values)
        log_ordinary = -dt * np.logaddexp(0, self.parameters[0]) - np.sum(values**2, axis=0) / 2
        squares = np.sum((values - means) ** 2, axis=0) / variances
        log_jump = np.log(probabilities) - (squares + k * np.log(variances)) / 2
        posteriors = expit(log_jump - log_ordinary)
        jump_slopes = posteriors * (values - means) / variances
        scores = np.vstack(
            [
                (posteriors / probabilities - 1) * dt * expit(self.parameters[0]),
                posteriors * (1 - 1 / variances) * (squares - k) / 2,
                jump_slopes * np.cosh(self.parameters[2:, None]) / np.sqrt(dt),
            ]
        )
        slopes = (1 - posteriors) * values + jump_slopes
        return np.logaddexp(log_ordinary, log_jump), posteriors, slopes, scores

    def sample_innovations(self) -> tuple[Array, Array]:
        """Represent the mixture for one standard step by values (k, j) and their weights (j,)."""
        (probability,), means, variances = self.compute_law(np.ones(1))
        normal = _draw_normal_sample(len(means))
        weights = np.repeat([1 - probability, probability], SAMPLE_SIZE) / SAMPLE_SIZE
        return np.hstack([normal, means + np.sqrt(variances) * normal]), weights

    def evolve(
        self,
        particles: Particles,
        duration: Array,
        compute_roots: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        has_jump = (rng.random((len(particles.states), 1)) < self.rate * duration)[:, 0]
        if has_jump.any():
            roots = compute_roots(particles.states[has_jump])
            variances = np.sum(roots**2, axis=2)
            scaled = variances * np.exp(particles.log_scales[has_jump])
            scales = np.sqrt((scaled * self.units.time + self.hidden_variances) / variances)
            sizes = rng.normal(
                np.sinh(self.parameters[2:]), np.exp(self.parameters[1] / 2), scales.shape
            )
            particles.states[has_jump, -len(sizes.T) :] += scales * np.matvec(roots, sizes)


@cache
def _draw_normal_sample(dimension: int) -> Array:
    """Draw standard normal values (dimension, SAMPLE_SIZE), in antithetic pairs."""
    half = np.random.default_rng(0).standard_normal((dimension, SAMPLE_SIZE // 2))
    return np.hstack([half, -half]) / np.sqrt(np.mean(half**2))
