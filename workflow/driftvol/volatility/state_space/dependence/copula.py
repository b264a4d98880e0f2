"""The dependence of two series' log V, with each marginal law held fixed.

At each time, the earlier returns of one series and the later returns of the other are independent
given the two states. They share no return, so correlated shocks and joint heavy tails do not bias
the correlation of volatility. The composite likelihood of these pairs is maximised.
"""

from dataclasses import dataclass, replace

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.fisher_scoring import ScoringProblem, maximise_posterior
from driftvol.numerics.prior_evidence import (
    QuadraticModel,
    compute_inclusion_probability,
    shrink_prior_variance,
)
from driftvol.numerics.sine_basis import SineBasis
from driftvol.volatility.likelihood.ridge import select_angle
from driftvol.volatility.likelihood.scoring import GROUP_PRIOR
from driftvol.volatility.long_run import compute_batch_bounds, compute_error_components
from driftvol.volatility.state_space.dependence.messages import Messages
from driftvol.volatility.state_space.dependence.scaling import scale_to_marginals

# All chosen during development. Lengths are in standard deviations of the slow part.
SINES = SineBasis.from_length(10.0, count=14, corner_frequency=0.5)
PRODUCT_SINE_COUNT, DIRECTION_COUNT = 9, 8
BILINEAR_VARIANCE = 4.0  # the prior variance of the coefficient of z1 * z2
REWEIGHTING_COUNT = 2
DEPENDENCE_ODDS = 3.0  # the prior odds that the coefficient of z1 * z2 is not zero
INITIAL_SINE_VARIANCE = 0.01
ROUGHNESS_FACTOR = 2.0  # errors are computed under this multiple of the sines' prior variance
# The weight of a pair is WEIGHT_FACTOR times the ratio of the information to the long-run variance
# of the scores, in the CALIBRATION_COUNT best determined directions.
WEIGHT_FACTOR, CALIBRATION_COUNT, MAX_WEIGHT = 0.5, 8, 0.5
CONVERGENCE_TOLERANCE = 0.02  # on the gain in log posterior that a full step predicts
UNDAMPED_ITERATION_COUNT, MAX_HALVING_COUNT = 5, 10
# Floors that keep every probability positive and every system regular.
MIN_LOGIT, CONTAMINATION_PROBABILITY, RIDGE = -60.0, 1e-7, 1e-9


@dataclass(frozen=True, eq=False)
class Copula:
    """The joint law of two slow parts: exp(coefficients @ features), scaled to the marginals.

    Attributes
    ----------
    features : ndarray, shape (p, nodes, nodes)
    coefficients, prior_variance : ndarray, shape (p,)
    logits, mass : ndarray, shape (nodes, nodes)
    probabilities : ndarray, shape (cells,)
    log_likelihood : float
        The weighted composite likelihood, which a fit sets.
    converged : bool
    """

    features: Array
    coefficients: Array
    prior_variance: Array
    logits: Array
    mass: Array
    probabilities: Array
    log_likelihood: float = np.nan
    converged: bool = False

    def project_features(self, features: Array) -> Array:
        """Subtract from `features` the functions of one node that the scaling absorbs."""
        mass, weighted = self.mass, features * self.mass
        # The normal equations, with the first node's functions eliminated.
        row_mass, column_mass = (1 + RIDGE) * mass.sum(axis=1), (1 + RIDGE) * mass.sum(axis=0)
        conditional, row_sums = mass / row_mass[:, None], weighted.sum(axis=2)
        gram = np.diag(column_mass) - mass.T @ conditional
        second = np.linalg.solve(gram, (weighted.sum(axis=1) - row_sums @ conditional).T).T
        first = row_sums / row_mass - second @ conditional.T
        return features - first[:, :, None] - second[:, None]


def exponentiate_logits(logits: Array) -> Array:
    """Compute exp(logits), up to factors of rows and columns that keep it within range."""
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.exp(np.maximum(logits - logits.max(axis=0), MIN_LOGIT))


class PairLikelihood:
    """The composite likelihood of two series' messages, at the times that they share."""

    def __init__(self, first: Messages, second: Messages) -> None:
        self.first, self.second = first, second
        self.kernels = [(first.kernels[side], second.kernels[1 - side]) for side in (0, 1)]
        is_shared = (first.cells[0] >= 0) & (second.cells[0] >= 0)
        self.time_count = int(is_shared.sum())
        bounds = compute_batch_bounds(self.time_count)
        parts = []
        for side, (first_kernel, second_kernel) in enumerate(self.kernels):
            size = len(first_kernel) * len(second_kernel)
            cells = np.repeat(size * np.arange(len(bounds) - 1), np.diff(bounds))
            cells += first.cells[side, is_shared].astype(np.int16) * len(second_kernel)
            cells += second.cells[1 - side, is_shared]
            parts.append(np.bincount(cells, minlength=size * (len(bounds) - 1)).reshape(-1, size))
        self.batch_counts = np.hstack(parts).astype(float)
        self.counts = self.batch_counts.sum(axis=0)
        self.effective_size = min(first.effective_size, second.effective_size) * is_shared.mean()

    def create_copula(self, features: Array, coefficients: Array, variance: Array) -> Copula:
        """Evaluate the joint law and the probabilities of the cells."""
        # The scaling absorbs the squares. With them, the bilinear term is largest on a diagonal.
        squares = np.add.outer(self.first.standardised**2, self.second.standardised**2)
        logits = np.tensordot(coefficients, features, 1) - abs(coefficients[0]) / 2 * squares
        mass = scale_to_marginals(exponentiate_logits(logits), self.first.mass, self.second.mass)
        probabilities = self._apply_kernels(mass) + CONTAMINATION_PROBABILITY / len(self.counts)
        return Copula(features, coefficients, variance, logits, mass, probabilities)

    def compute_correlation(self, copula: Copula) -> float:
        """Compute the correlation of the two slow parts."""
        return float(self.first.standardised @ copula.mass @ self.second.standardised)

    def compute_scores(self, copula: Copula, features: Array) -> tuple[Array, Array]:
        """Compute the cells' scores for `features`, shape (cells, p), and their information."""
        changes = self._apply_kernels(copula.project_features(features) * copula.mass)
        scores = (changes / copula.probabilities).T
        return scores, self.time_count * changes @ scores

    def compute_long_run_errors(self, scores: Array) -> Array:
        """Compute rows whose sum of squares is the long-run variance of the summed `scores`."""
        totals = self.batch_counts @ scores
        return len(totals) * compute_error_components(totals, 2 * self.effective_size)

    def fit_copula(self, start: Copula, groups: list[slice], weight: float) -> Copula:
        """Find the posterior mode. The prior variance of each of `groups` is estimated."""
        problem = _CopulaProblem(self, groups, weight)
        mode = maximise_posterior(problem, problem.add_log_likelihood(start), start.prior_variance)
        variance = mode.quadratic.prior_variance
        return replace(mode.point, prior_variance=variance, converged=mode.converged)

    def fit_bilinear(self) -> tuple[Copula, float]:
        """Fit a normal copula. Also return the long-run variance of its one coefficient."""
        features = np.outer(self.first.standardised, self.second.standardised)[None]
        start = self.create_copula(features, np.zeros(1), np.array([BILINEAR_VARIANCE]))
        weight = min(MAX_WEIGHT, 4 * self.effective_size / self.time_count)
        copula = self.fit_copula(start, [], weight)
        # The prior has heavy tails, as the coefficient grows without limit towards correlation 1.
        for _ in range(REWEIGHTING_COUNT):
            variance = BILINEAR_VARIANCE + copula.coefficients**2
            copula = self.fit_copula(replace(copula, prior_variance=variance), [], weight)
        scores, information = self.compute_scores(copula, features)
        precision = information.item() + RIDGE
        sandwich = np.sum(self.compute_long_run_errors(scores) ** 2) / precision**2
        return copula, max(float(sandwich), 1 / precision)

    def fit_flexible(self, bilinear: Copula, variance: float) -> tuple[Copula, Array]:
        """Add sines along one ridge direction, which model regimes, and products of sines.

        Parameters
        ----------
        bilinear, variance
            The results of `fit_bilinear`.

        Returns
        -------
        copula : Copula
        log_variance : ndarray, shape (nodes, nodes)
            The error variance of the log of its mass.
        """
        products = self._build_product_features()
        weight = self._calibrate_weight(bilinear, products)
        ridge = self._build_ridge_features(bilinear, self._find_ridge_angle(bilinear, weight))
        features = np.concatenate([bilinear.features, ridge, products])
        inclusion = compute_inclusion_probability(
            bilinear.coefficients[0], 1 / variance, 1, DEPENDENCE_ODDS
        )
        precision = weight * self.compute_scores(bilinear, bilinear.features)[1].item()
        prior = np.full(len(features), INITIAL_SINE_VARIANCE)
        prior[0] = shrink_prior_variance(inclusion, precision, bilinear.prior_variance[0]).item()
        coefficients = np.append(bilinear.coefficients, np.zeros(len(features) - 1))
        groups = [slice(1, 1 + len(ridge)), slice(1 + len(ridge), None)]
        start = self.create_copula(features, coefficients, prior)
        copula = self.fit_copula(start, groups, weight)

        information = weight / WEIGHT_FACTOR * self.compute_scores(copula, features)[1]
        fitted = copula.prior_variance
        widened = np.append(bilinear.prior_variance, ROUGHNESS_FACTOR * fitted[1:])
        root = np.linalg.inv(np.linalg.cholesky(information + np.diag(1 / widened)))
        shrinkage_gradient = copula.coefficients * (1 / (WEIGHT_FACTOR * fitted) - 1 / widened)
        errors = np.vstack([root, root.T @ root @ shrinkage_gradient])
        log_mass_errors = np.tensordot(errors, copula.project_features(features), 1)
        return copula, np.sum(log_mass_errors**2, axis=0)

    def _apply_kernels(self, mass: Array) -> Array:
        parts = [first @ mass @ second.T for first, second in self.kernels]
        return np.concatenate([part.reshape(*mass.shape[:-2], -1) for part in parts], axis=-1)

    def _build_product_features(self) -> Array:
        first = SINES.evaluate_from_centre(self.first.standardised).T
        second = SINES.evaluate_from_centre(self.second.standardised).T
        rows, columns, amplitudes = SINES.select_products(PRODUCT_SINE_COUNT)
        return first[rows, :, None] * second[columns, None] * amplitudes[:, None, None]

    def _build_ridge_features(self, bilinear: Copula, angle: float) -> Array:
        """Build sines of a projection with unit variance, at `angle` in whitened coordinates."""
        correlation = self.compute_correlation(bilinear)
        second = np.sin(angle) / np.sqrt(1 + 1e-3 - correlation**2)
        first = np.cos(angle) - correlation * second
        projection = np.add.outer(
            first * self.first.standardised, second * self.second.standardised
        )
        return SINES.evaluate_features(projection.ravel()).T.reshape(-1, *projection.shape)

    def _calibrate_weight(self, bilinear: Copula, products: Array) -> float:
        scores, information = self.compute_scores(
            bilinear, np.concatenate([bilinear.features, products])
        )
        slopes = information[0, 1:] / (information[0, 0] + RIDGE)
        values, vectors = np.linalg.eigh(information[1:, 1:] - np.outer(information[0, 1:], slopes))
        whitening = (vectors / np.sqrt(np.maximum(values, RIDGE)))[:, -CALIBRATION_COUNT:]
        errors = self.compute_long_run_errors((scores[:, 1:] - scores[:, :1] * slopes) @ whitening)
        return WEIGHT_FACTOR * min(MAX_WEIGHT, CALIBRATION_COUNT / (np.sum(errors**2) + RIDGE))

    def _find_ridge_angle(self, bilinear: Copula, weight: float) -> float:
        """Find the angle of the ridge with the largest evidence."""
        spacing, systems = np.pi / DIRECTION_COUNT, []
        for angle in spacing * np.arange(DIRECTION_COUNT):
            features = np.vstack([bilinear.features, self._build_ridge_features(bilinear, angle)])
            scores, information = self.compute_scores(bilinear, features)
            systems.append((weight * information, weight * self.counts @ scores))
        return spacing * select_angle(systems, np.array([BILINEAR_VARIANCE]), RIDGE)


@dataclass
class _CopulaProblem(ScoringProblem[Copula]):
    likelihood: PairLikelihood
    groups: list[slice]
    weight: float

    max_trial_count = MAX_HALVING_COUNT

    def add_log_likelihood(self, copula: Copula) -> Copula:
        total = self.weight * self.likelihood.counts @ np.log(copula.probabilities)
        return replace(copula, log_likelihood=float(total))

    def evaluate_step(self, point: Copula, step: Array) -> Copula:
        coefficients = point.coefficients + step
        moved = self.likelihood.create_copula(point.features, coefficients, point.prior_variance)
        return self.add_log_likelihood(moved)

    def build_quadratic(self, point: Copula, prior_variance: Array) -> QuadraticModel:
        scores, information = self.likelihood.compute_scores(point, point.features)
        gradient = self.weight * self.likelihood.counts @ scores
        information *= self.weight
        return QuadraticModel(point.coefficients, gradient, information, prior_variance)

    def update_prior(self, quadratic: QuadraticModel, iteration: int) -> Array:
        damping = min(1, UNDAMPED_ITERATION_COUNT / (iteration + 1)) ** 2
        return GROUP_PRIOR.update_groups(quadratic, self.groups, damping)

    def should_stop_before(self, iteration: int, step: Array, predicted_gain: float) -> bool:
        return (iteration > 0 or not self.groups) and predicted_gain < CONVERGENCE_TOLERANCE
