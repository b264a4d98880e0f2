"""The exact likelihood of transitions on a grid, with its score and its Fisher information."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from driftvol.drift.likelihoods.chain import StateGrid, compute_partial_transitions
from driftvol.numerics.arrays import Array, iter_chunks

# The probability that a step ends in a uniformly drawn cell, which bounds an outlier's influence.
# Chosen during development.
CONTAMINATION_PROBABILITY = 1e-5
INFORMATION_ROW_STRIDE = 3  # the information is evaluated at one start cell in this many
INFORMATION_BLOCK_SIZE = 8  # of those cells at once, so that the Jacobian fits the cache
NEGLIGIBLE_OCCUPATION = 1e-12  # of a cell during a step: the step is then not sensitive to it
NEGLIGIBLE_PROBABILITY = 1e-6  # transitions that are less likely are left out of the information
# Transitions that are observed far more often than expected count towards the information at this
# fraction of their number. Otherwise they would make the first scoring steps diverge.
MAX_OBSERVED_TO_EXPECTED_RATIO = 10
DECONVOLUTION_ITERATION_COUNT = 30  # of Richardson-Lucy; chosen during development


@dataclass(frozen=True)
class TransitionCounts:
    """Transitions between cells, by class of step duration.

    Attributes
    ----------
    grid : StateGrid
        Of m cells.
    durations : ndarray, shape (k,)
    counts : ndarray, shape (k, m, m)
        By duration, start cell and end cell.
    visible : ndarray, shape (m,)
        The fraction of each cell in which the end of a step is recorded.
    start_laws : ndarray, shape (m, m)
        In each row, a law with the mean and variance of the starts that were counted in that cell.
    """

    grid: StateGrid
    durations: Array
    counts: Array
    visible: Array
    start_laws: Array


@dataclass(frozen=True)
class ObservationModel:
    """The conditional probabilities between true and recorded cells.

    Attributes
    ----------
    emission : ndarray, shape (m, m)
        The probability of each recorded cell, given the true one in the row.
    state_probabilities : ndarray, shape (m,)
        The distribution of the true cell at the start of a step.
    posterior : ndarray, shape (m, m)
        The probability of each true start cell, given the recorded one in the row.
    """

    emission: Array
    state_probabilities: Array
    posterior: Array

    @classmethod
    def deconvolve(
        cls, transitions: TransitionCounts, binning_variance: Array, noise_variance: Array
    ) -> ObservationModel:
        """Build the model of centred noise at the true cell. Both variances have shape (m,)."""
        emission = transitions.grid.build_blur(binning_variance + noise_variance)
        recorded = transitions.counts.sum(axis=(0, 2)) / transitions.counts.sum() + 1e-12
        probabilities = emission @ recorded
        for _ in range(DECONVOLUTION_ITERATION_COUNT):
            probabilities = probabilities * (emission @ (recorded / (probabilities @ emission)))
        # The starts are known within their cells, so only their measurement noise is inverted.
        # Binning is not independent noise for paths that all start at one state.
        joint = transitions.grid.build_blur(noise_variance).T * probabilities
        posterior = transitions.start_laws @ (joint / joint.sum(axis=1, keepdims=True))
        return cls(emission, probabilities, posterior)


class TransitionLikelihood:
    """The likelihood of each recorded end given its recorded start, at one drift and variance.

    Derivatives are in b and log s^2 at the m cells, and in one parameter of the observation model,
    for which the caller gives the `derivative` of the transitions' masses. The derivative of
    exp(T Q) is the integral over t of exp(t Q) dQ exp((T - t) Q). The rows of dQ sum to zero, so
    the score has mean zero whatever the error of the quadrature.

    Parameters
    ----------
    transitions : TransitionCounts
    observation : ObservationModel
    drift, log_variance : ndarray, shape (m,)
    """

    def __init__(
        self,
        transitions: TransitionCounts,
        observation: ObservationModel,
        drift: Array,
        log_variance: Array,
    ) -> None:
        self._transitions, self.observation = transitions, observation
        self._generator, self._sensitivities = transitions.grid.build_generator(
            drift, np.exp(log_variance)
        )
        self._partial = [
            compute_partial_transitions(self._generator, duration)
            for duration in transitions.durations
        ]
        self._true_probabilities = np.array([matrices[-1] for matrices, _ in self._partial])
        recorded = observation.posterior @ self._true_probabilities @ observation.emission
        self._mass = np.maximum(recorded, 0) + CONTAMINATION_PROBABILITY / len(drift)
        self._visible_mass = (self._mass @ transitions.visible)[..., None]
        self.probabilities = self._mass * transitions.visible / self._visible_mass
        self.log_likelihood = float(
            np.sum(transitions.counts * np.log(self._mass / self._visible_mass))
        )

    def compute_mass_change(self, observation: ObservationModel) -> Array:
        """Compute how another `observation` model changes each transition's mass, (k, m, m)."""
        changed, own = (
            model.posterior @ self._true_probabilities @ model.emission
            for model in (observation, self.observation)
        )
        return changed - own

    def compute_score(self, derivative: Array) -> Array:
        """Compute the gradient of the log likelihood, shape (2m + 1,)."""
        counts, observation = self._transitions.counts, self.observation
        expected = counts.sum(axis=2, keepdims=True) * self._transitions.visible
        by_probability = counts / self._mass - expected / self._visible_mass
        adjoints = observation.posterior.T @ by_probability @ observation.emission.T
        grid = self._transitions.grid
        by_difference = np.zeros((2, len(grid)))
        for adjoint, (matrices, weights) in zip(adjoints, self._partial, strict=True):
            for weight, early, late in zip(weights, matrices, matrices[::-1], strict=True):
                values = late @ adjoint.T
                by_difference += weight * np.vecdot(values[grid.neighbours] - values, early.T)
        by_moment = np.sum(grid.difference_weights * by_difference, axis=1)
        return np.append(self._apply_chain_rule(by_moment), np.sum(by_probability * derivative))

    def compute_information(self, derivative: Array) -> Array:
        """Compute the expected information, shape (2m + 1, 2m + 1)."""
        grid, visible = self._transitions.grid, self._transitions.visible
        size = len(grid)
        information, cross, last = np.zeros((2, size, 2, size)), np.zeros((2, size)), 0.0
        derivatives = csr_array(grid.derivatives.reshape(-1, size))
        for index, (matrices, weights) in enumerate(self._partial):
            counts = self._transitions.counts[index]
            totals = counts.sum(axis=1)
            runs, rows = _select_rows(totals)
            row_counts = runs @ totals
            expected = row_counts[:, None] * self.probabilities[index, rows]
            expected = np.maximum(expected, runs @ counts / MAX_OBSERVED_TO_EXPECTED_RATIO)
            expected *= expected > NEGLIGIBLE_PROBABILITY * row_counts[:, None]
            scales = np.sqrt(expected) / self._mass[index, rows]
            last_scores = derivative[index, rows] * scales
            last += np.sum(last_scores**2)
            # Axes: intermediate cell, start cell, time; and moment, intermediate, time, end cell.
            early = (self.observation.posterior[rows] @ matrices).T * weights
            late = np.empty((2, size, len(weights), size))
            for time, matrix in enumerate(matrices[::-1]):
                product = derivatives @ (matrix @ self.observation.emission)
                late[:, :, time] = product.reshape(2, size, size)
            early = np.ascontiguousarray(early)
            for block in iter_chunks(len(rows), INFORMATION_BLOCK_SIZE):
                cells = _find_span(early[:, block].max(axis=(1, 2)) > NEGLIGIBLE_OCCUPATION)
                ends = _find_span(scales[block].any(axis=0))
                jacobian = early[cells, block] @ late[:, cells, :, ends]
                jacobian *= scales[block, ends]
                scores = jacobian.reshape(2 * jacobian.shape[1], -1)
                cross[:, cells] += (scores @ last_scores[block, ends].ravel()).reshape(2, -1)
                information[:, cells, :, cells] += (scores @ scores.T).reshape(
                    2 * jacobian.shape[:2]
                )
            if visible.min() < 1:
                factors = np.sqrt(row_counts) / self._visible_mass[index, rows, 0]
                means = (early @ (late @ visible)[..., None]).reshape(2 * size, -1) * factors
                last_means = derivative[index, rows] @ visible * factors
                information -= (means @ means.T).reshape(information.shape)
                cross = cross - (means @ last_means).reshape(2, -1)
                last = last - last_means @ last_means
        half = self._apply_chain_rule(information.reshape(2, size, -1))
        column = self._apply_chain_rule(cross)
        return np.block(
            [[self._apply_chain_rule(half.T.reshape(2, size, -1)), column[:, None]], [column, last]]
        )

    def compute_step_moments(self) -> tuple[Array, Array]:
        """Compute the mean and variance of a recorded step by duration and start cell, (k, m)."""
        displacements = self._transitions.grid.displacements
        means = np.sum(self.probabilities * displacements, axis=2)
        return means, np.sum(self.probabilities * displacements**2, axis=2) - means**2

    def compute_residual_covariance(self, observation: ObservationModel) -> float:
        """Compute the covariance of two successive steps, each less its mean given its start."""
        centres, emission = self._transitions.grid.centres, observation.emission
        centres = centres - observation.state_probabilities @ centres
        weights = self._transitions.counts.sum(axis=(1, 2)) / self._transitions.counts.sum()
        predictions = observation.posterior @ self._true_probabilities @ (emission @ centres)
        # The mean second residual times the emission, by true and recorded middle cell.
        true_means = weights @ (self._true_probabilities @ centres)
        second = emission * (true_means[:, None] - weights @ predictions)
        products = self._true_probabilities @ (second @ centres)
        products -= (predictions @ emission.T) * (self._true_probabilities @ second.sum(axis=1))
        return float(weights @ products @ observation.state_probabilities)

    def count_outliers(self) -> int:
        """Count the transitions that contamination explains better than the diffusion."""
        is_outlier = self._mass < 2 * CONTAMINATION_PROBABILITY / len(self._generator)
        return round(self._transitions.counts[is_outlier].sum())

    def _apply_chain_rule(self, by_moment: Array) -> Array:
        """Convert derivatives in the chain's mean and variance rates, the first axis of two."""
        by_mean, by_variance = by_moment
        in_drift, in_log_variance = (
            (by_variance.T * sensitivity).T for sensitivity in self._sensitivities
        )
        return np.concatenate([by_mean + in_drift, in_log_variance])


def _select_rows(totals: Array) -> tuple[Array, Array]:
    """Group start cells into runs. Return the membership matrix and each run's mean cell."""
    cells = np.arange(len(totals))
    labels = cells // INFORMATION_ROW_STRIDE
    runs = (np.unique(labels[totals > 0])[:, None] == labels).astype(float)
    return runs, np.rint(runs @ (totals * cells) / (runs @ totals)).astype(np.intp)


def _find_span(mask: Array) -> slice:
    """Find the shortest slice that contains every True of `mask`; all of it if there is none."""
    return slice(mask.argmax(), len(mask) - mask[::-1].argmax())
