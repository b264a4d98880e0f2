"""Bayesian averaging over priors and their amplitudes, for y = R beta + unit white noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logsumexp

from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_evidence import PriorSpectrum

# All chosen during development.
SIGNAL_TO_NOISE_RATIOS = np.geomspace(0.3, 3e11, 31)  # of a prior's largest eigenvalue
NULL_PROBABILITY = 0.25  # prior probability that the fixed prior is the only one
FEATURE_LOG_PENALTY = 3.0  # log prior odds against one more feature
MAX_FEATURE_COUNT = 4
MAX_CANDIDATE_COUNT, MIN_ROWS_PER_CANDIDATE = 12, 4  # columns in one feature's factor
NEGLIGIBLE_PROBABILITY = 1e-4  # bounds the total posterior weight that is dropped
PLAUSIBLE_LOG_BAYES_FACTOR, PLAUSIBLE_LOG_RANGE, PLAUSIBILITY_SLOPE = 2.0, 5.0, 3.0
# Numerical guards: against division by zero, and cancellation in a feature's information.
MIN_EIGENVALUE, RELATIVE_FLOOR, GLOBAL_FLOOR = 1e-100, 1e-9, 1e-12

_UNIFORM_ODDS = np.ones_like(SIGNAL_TO_NOISE_RATIOS)


@dataclass(frozen=True, eq=False)
class AveragedPosterior:
    """The moments of beta, averaged over the priors.

    Attributes
    ----------
    mean : ndarray, shape (p,)
    covariance : ndarray, shape (p, p)
    gain : ndarray, shape (p, n)
        The derivative of `mean` with respect to y, at fixed weights of the priors.
    prior_factor : ndarray, shape (p, k)
        The factor of one Gaussian prior that approximates the mixture: the fixed prior, plus each
        other one at its typical amplitude, times its posterior probability.
    feature_count : int
        The number of features that were added to the fixed prior.
    log_bayes_factor : float
        Of the other priors together, against the fixed one alone.
    """

    mean: Array
    covariance: Array
    gain: Array
    prior_factor: Array
    feature_count: int
    log_bayes_factor: float


class _PriorFamily:
    """The prior with the covariance `factor` @ `factor`.T, at every amplitude."""

    def __init__(self, factor: Array, design: Array, response: Array) -> None:
        signal = design @ factor
        self._factor, self.spectrum = factor, PriorSpectrum(signal.T @ signal, response @ signal)
        largest = max(self.spectrum.eigenvalues[-1], MIN_EIGENVALUE)
        self.amplitudes = SIGNAL_TO_NOISE_RATIOS / largest
        self.log_evidence = self.spectrum.compute_log_evidence(self.amplitudes)
        self.variances = self.spectrum.compute_variances(self.amplitudes)

    @cached_property
    def factor(self) -> Array:
        """The prior's factor (p, k) in the basis of the eigenvectors."""
        return self._factor @ self.spectrum.eigenvectors


class _PriorMixture:
    """A mixture of `priors`, each added to the prior whose factor is `fixed`.

    The amplitudes have the relative prior `odds`. With `null_probability`, none is added.
    """

    def __init__(
        self,
        design: Array,
        response: Array,
        fixed: Array,
        priors: list[Array],
        odds: Array = _UNIFORM_ODDS,
        null_probability: float = NULL_PROBABILITY,
    ) -> None:
        self._design, self._response, self._fixed = design, response, fixed
        left_vectors, singular, right_vectors = np.linalg.svd(design @ fixed, full_matrices=False)
        shrinkage = 1 / np.sqrt(1 + singular**2)
        self._fixed_root = fixed @ right_vectors.T * shrinkage
        self._fixed_gain = (self._fixed_root * singular * shrinkage) @ left_vectors.T
        correction = left_vectors * (1 - shrinkage)
        self._whitened_design = design - correction @ (left_vectors.T @ design)
        self._whitened_response = response - correction @ (response @ left_vectors)
        self._families = [
            _PriorFamily(prior, self._whitened_design, self._whitened_response) for prior in priors
        ]
        log_prior = np.log((1 - null_probability) * odds / (len(priors) * odds.sum()))
        self._log_weights = np.array([family.log_evidence + log_prior for family in self._families])
        self._log_null = np.log(null_probability) if null_probability else -np.inf
        self._log_total = np.logaddexp.reduce(self._log_weights, None, initial=self._log_null)

    def compute_posterior(self, feature_count: int) -> AveragedPosterior:
        weights = np.exp(self._log_weights - self._log_total)
        weights[weights < NEGLIGIBLE_PROBABILITY / weights.size] = 0
        null_weight = np.exp(self._log_null - self._log_total)
        total = null_weight + weights.sum()
        weights, null_weight = weights / total, null_weight / total
        # Conditional on the added component, the fixed component is fitted to the residual.
        complement = np.eye(self._design.shape[1]) - self._fixed_gain @ self._design
        covariance = self._fixed_root @ self._fixed_root.T
        means, probabilities = [np.zeros((len(complement), 1))], [np.array([null_weight])]
        factors = [self._fixed]
        for family, weight, probability in zip(
            self._families, weights, weights.sum(axis=1), strict=True
        ):
            if probability:
                factor = complement @ family.factor
                covariance += factor * (weight @ family.variances) @ factor.T
                means.append(factor @ (family.variances[weight > 0] * family.spectrum.score).T)
                probabilities.append(weight[weight > 0])
                amplitude = np.exp(weight @ np.log(family.amplitudes) / probability)
                factors.append(family.factor * np.sqrt(probability * amplitude))
        gain, deviations = covariance @ self._design.T, np.concatenate(means, axis=1)
        mean = deviations @ (weights := np.concatenate(probabilities))
        deviations -= mean[:, None]
        covariance += (deviations * weights) @ deviations.T
        mean += self._fixed_gain @ self._response
        log_factor = np.logaddexp.reduce(self._log_weights, None) - np.log1p(
            -np.exp(self._log_null)
        )
        factor = np.hstack(factors)
        return AveragedPosterior(mean, covariance, gain, factor, feature_count, log_factor)

    def _test_features(self, features: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Test each of f `features` against each prior, at k of its amplitudes.

        Yields the log weights (k,) of the amplitudes, and the scores and information (k, f).
        """
        whitened = self._whitened_design @ features
        null_information = np.einsum("nf,nf->f", whitened, whitened)
        null_score = self._whitened_response @ whitened
        overlap = self._whitened_design.T @ whitened
        floor = RELATIVE_FLOOR * null_information + GLOBAL_FLOOR * null_information.max()
        floor += MIN_EIGENVALUE
        yield np.array([self._log_null]), null_score[None], null_information[None] + floor
        for family, log_weights in zip(self._families, self._log_weights, strict=True):
            # A feature lowers the best amplitude of the prior, so larger ones are skipped.
            log_weights = log_weights[: log_weights.argmax() + 2]
            variances, projected = family.variances[: len(log_weights)], family.factor.T @ overlap
            score = variances * family.spectrum.score @ projected
            information = variances @ projected**2
            information = np.maximum(null_information + floor - information, floor)
            yield log_weights, null_score - score, information

    def compute_feature_evidence(self, features: Array) -> tuple[Array, Array]:
        """Compute each feature's log Bayes factor at its best amplitude, and its height."""
        trials = zip(*self._test_features(features), strict=True)
        log_weights, score, information = map(np.concatenate, trials)
        chi_squares = np.maximum(score**2 / information, 1)
        log_evidence = log_weights[:, None] + (chi_squares - 1 - np.log(chi_squares)) / 2
        log_totals = logsumexp(log_evidence, axis=0)
        heights = np.sum(np.exp(log_evidence - log_totals) * score / information, axis=0)
        return log_totals - self._log_total, heights

    def select_feature(self, features: Array) -> Array | None:
        """Return a prior factor for one more of the `features`, if it raises the evidence."""
        log_sum, best = -np.inf, None
        for log_weights, scores, information in self._test_features(features):
            maxima = np.maximum((scores**2 / information).max(axis=1), 1)
            log_evidence = log_weights + (maxima - 1 - np.log(maxima)) / 2
            log_sum = np.logaddexp.reduce(log_evidence, initial=log_sum)
            index = log_evidence.argmax()
            if best is None or log_evidence[index] > best[0]:
                best = log_evidence[index], scores[index], information[index]
        assert best is not None
        _, scores, information = best
        chi_squares = np.maximum(scores**2 / information, 1)
        odds = np.exp((chi_squares - chi_squares.max()) / 2)
        log_total = log_sum + np.log(odds.mean()) - FEATURE_LOG_PENALTY
        if log_total < self._log_total:
            return None
        # Several candidates are kept, so that the covariance reflects the uncertain choice.
        count = min(MAX_CANDIDATE_COUNT, len(self._response) // MIN_ROWS_PER_CANDIDATE)
        top = np.argsort(odds)[-count:]
        heights = np.abs(scores[top]) / information[top]
        return features[:, top] * heights * np.sqrt(odds[top] / odds[top].sum())


def average_priors(
    design: Array, response: Array, fixed: Array, priors: list[Array], features: Array | None = None
) -> AveragedPosterior:
    """Compute the posterior of beta, weighting priors and amplitudes by marginal likelihood.

    Parameters
    ----------
    design : ndarray, shape (n, p)
    response : ndarray, shape (n,)
    fixed : ndarray, shape (p, k)
        The factor of a prior that is always present.
    priors : list of ndarray, each with p rows
        The factors of the alternative priors.
    features : ndarray, shape (p, f), optional
        Columns that are added to `fixed` by forward selection.
    """
    mixture, feature_count = _PriorMixture(design, response, fixed, priors), 0
    while features is not None and feature_count < MAX_FEATURE_COUNT:
        feature = mixture.select_feature(features)
        if feature is None:
            break
        fixed, feature_count = np.hstack([fixed, feature]), feature_count + 1
        mixture = _PriorMixture(design, response, fixed, priors)
    return mixture.compute_posterior(feature_count)


def compute_plausible_features(
    design: Array, response: Array, fixed: Array, priors: list[Array], features: Array
) -> Array:
    """Scale each column of `features` (p, f) by its fitted height and its plausibility in [0, 1].

    A feature is plausible if it raises the evidence, by not much less than the best one does. The
    parameters are those of `average_priors`.
    """
    mixture = _PriorMixture(design, response, fixed, priors)
    log_factors, heights = mixture.compute_feature_evidence(features)
    threshold = max(PLAUSIBLE_LOG_BAYES_FACTOR, log_factors.max() - PLAUSIBLE_LOG_RANGE)
    return features * heights * expit(PLAUSIBILITY_SLOPE * (log_factors - threshold))


def add_prior(
    design: Array, response: Array, posterior: AveragedPosterior, prior: Array
) -> AveragedPosterior:
    """Recompute `posterior` with the factor `prior` added, uniform in its standard deviation."""
    odds = np.sqrt(SIGNAL_TO_NOISE_RATIOS)
    mixture = _PriorMixture(design, response, posterior.prior_factor, [prior], odds, 0)
    return mixture.compute_posterior(posterior.feature_count)
