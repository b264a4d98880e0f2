"""The marginal likelihood of a normal prior's amplitude, for a quadratic log-likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from driftvol.numerics.arrays import Array

MIN_GROUP_EIGENVALUE = 1e-12  # keeps the degrees of freedom strictly increasing in the variance


class PriorSpectrum:
    """The log-likelihood `score` @ b - b @ `information` @ b / 2, in its eigenvectors.

    The prior of b (k,) is normal, with a covariance of one of the `amplitudes` (m,) times I.
    """

    def __init__(self, information: Array, score: Array, min_eigenvalue: float = 0.0) -> None:
        eigenvalues, self.eigenvectors = np.linalg.eigh(information)
        self.eigenvalues = np.maximum(eigenvalues, min_eigenvalue)
        self.score = score @ self.eigenvectors

    def compute_log_evidence(self, amplitudes: Array) -> Array:
        """Compute the log Bayes factors (m,) against b = 0."""
        signal = np.outer(amplitudes, self.eigenvalues)
        terms = amplitudes[:, None] * self.score**2 / (1 + signal) - np.log1p(signal)
        return terms.sum(axis=1) / 2

    def compute_variances(self, amplitudes: Array) -> Array:
        """Compute the posterior variances (m, k) along the eigenvectors."""
        return amplitudes[:, None] / (1 + np.outer(amplitudes, self.eigenvalues))

    def compute_degrees_of_freedom(self, amplitudes: Array) -> Array:
        """Compute the effective numbers of coefficients (m,)."""
        signal = np.outer(amplitudes, self.eigenvalues)
        return (signal / (1 + signal)).sum(axis=1)


@dataclass(frozen=True, eq=False)
class QuadraticModel:
    """A log-likelihood to second order, with independent normal priors on its p parameters.

    Attributes
    ----------
    offset : ndarray, shape (p,)
        The parameters less their prior means.
    gradient, prior_variance : ndarray, shape (p,)
    information : ndarray, shape (p, p)
    """

    offset: Array
    gradient: Array
    information: Array
    prior_variance: Array

    @property
    def linear_term(self) -> Array:
        """The gradient of the log-likelihood at the prior means."""
        return self.gradient + self.information @ self.offset

    @property
    def posterior_gradient(self) -> Array:
        """The gradient of the log posterior."""
        return self.gradient - self.offset / self.prior_variance

    @property
    def precision(self) -> Array:
        """The inverse of the posterior covariance."""
        return self.information + np.diag(1 / self.prior_variance)


@dataclass(frozen=True, eq=False)
class VariancePrior:
    """Ascending `candidates` for the prior variance that a group of parameters shares.

    The first represents zero, and has about `null_probability`. The others are equally likely.
    The methods take the log-likelihood `linear_term` @ b - b @ `information` @ b / 2, and hold the
    prior `variance` (p,) fixed outside `group`.
    """

    candidates: Array
    null_probability: float

    def compute_evidence(
        self, information: Array, linear_term: Array, variance: Array, group: slice
    ) -> tuple[Array, Array]:
        """Compute each candidate's unnormalised log posterior, and its degrees of freedom."""
        is_other = np.ones(len(linear_term), dtype=bool)
        is_other[group] = False
        coupling = information[is_other, group]
        other_precision = information[np.ix_(is_other, is_other)] + np.diag(1 / variance[is_other])
        regression = np.linalg.solve(other_precision, coupling).T
        score = linear_term[group] - regression @ linear_term[is_other]
        schur_complement = information[group, group] - regression @ coupling
        spectrum = PriorSpectrum(schur_complement, score, MIN_GROUP_EIGENVALUE)
        evidence = spectrum.compute_log_evidence(self.candidates)
        evidence[0] += np.log(len(evidence) * self.null_probability / (1 - self.null_probability))
        return evidence, spectrum.compute_degrees_of_freedom(self.candidates)

    def estimate_variance(
        self, information: Array, linear_term: Array, variance: Array, group: slice
    ) -> float:
        """Find the variance whose degrees of freedom equal their posterior mean."""
        evidence, degrees = self.compute_evidence(information, linear_term, variance, group)
        mean_degrees = softmax(evidence) @ degrees
        return float(np.exp(np.interp(mean_degrees, degrees, np.log(self.candidates))))

    def update_groups(
        self, quadratic: QuadraticModel, groups: list[slice], damping: float
    ) -> Array:
        """Move each group's log variance in turn the fraction `damping` towards its estimate."""
        variance, linear_term = quadratic.prior_variance.copy(), quadratic.linear_term
        for group in groups:
            target = self.estimate_variance(quadratic.information, linear_term, variance, group)
            variance[group] *= (target / variance[group]) ** damping
        return variance


def compute_inclusion_probability(
    estimate: Any, precision: Any, variance: Any, odds: float = 1.0
) -> Array:
    """Compute the probability that a parameter is normal and not zero, from the prior `odds`."""
    signal = precision * variance
    log_bayes_factor = (estimate**2 * precision * signal / (1 + signal) - np.log1p(signal)) / 2
    return expit(log_bayes_factor + np.log(odds))


def shrink_prior_variance(inclusion: Any, precision: Any, variance: Any) -> Array:
    """Compute the prior variance that scales a posterior mean by the probability `inclusion`."""
    return inclusion * variance / (1 + (1 - inclusion) * precision * variance)
