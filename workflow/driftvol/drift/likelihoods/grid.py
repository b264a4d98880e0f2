"""The likelihood of scalar steps of any length, from exact transitions between cells."""

import numpy as np
from scipy.linalg import block_diag

from driftvol.drift.components.noise import compute_noise_coordinates
from driftvol.drift.components.outliers import OUTLIER_Z_SCORE
from driftvol.drift.likelihoods.base import Evaluation, Likelihood, Quadratic, Residuals
from driftvol.drift.likelihoods.chain import StateGrid
from driftvol.drift.likelihoods.gridding import build_grid, classify_durations, count_transitions
from driftvol.drift.likelihoods.transitions import ObservationModel, TransitionLikelihood
from driftvol.drift.model import Model
from driftvol.drift.results.curve import EXACT_RULE
from driftvol.drift.steps import Steps
from driftvol.numerics.arrays import CHUNK_SIZE, Array
from driftvol.numerics.threads import map_chunks
lazy from driftvol.drift.likelihoods import counting

NOISE_PERTURBATION = 0.01  # in squared cell widths, for the derivative in the noise's variance


class GridLikelihood(Likelihood):
    """The probability of each recorded state given the one before it. Use `create`.

    Pairs of states hardly identify measurement noise. The covariance of successive residuals, which
    is proportional to its variance, is therefore one more equation in `Evaluation.robust`.
    """

    name = EXACT_RULE

    def __init__(self, steps: Steps, model: Model, grid: StateGrid, is_lattice: bool) -> None:
        (self._data,), (axis,), self._grid = steps.coordinates, model.basis.axes, grid
        durations, self._classes = classify_durations(steps.dt)
        exits = model.build_filter_model().exits[:, 0]
        self._transitions = count_transitions(self._data, exits, grid, durations, self._classes)
        self._positions = grid.locate(self._data.start)
        # Sharing a state between two cells adds noise of this variance.
        self._binning_variance = grid.widths**2 / 6 * (not is_lattice)
        self._noise_coordinates = compute_noise_coordinates(model.basis, grid.centres[:, None])[
            :, 0
        ]
        self._matrices = (
            axis.build_extrapolating_matrix(grid.centres),
            axis.build_matrix(grid.centres),
        )
        self._to_cells = block_diag(
            self._matrices[0] @ model.drift.matrix,
            self._matrices[1] @ model.diffusion.matrix,
            np.eye(len(model.parameters))[model.noise_levels, model.blocks[2].start :],
        )
        widths = np.interp(self._data.end, grid.centres, grid.widths)
        self._log_width_sum = float(np.log(widths).sum())

    @classmethod
    def create(cls, steps: Steps, model: Model, euler_model: Model) -> GridLikelihood | None:
        """Choose the cells from the initial `model`, or return None if none resolve the steps."""
        (drift, log_variance), (data,) = model.coefficients, steps.coordinates
        deviation = np.exp(np.minimum(euler_model.coefficients[1], log_variance) / 2)
        exits = model.build_filter_model().exits[:, 0]
        peclet_density = np.abs(drift) / np.exp(log_variance)
        grid = build_grid(data, model.basis.axes[0], exits, deviation, peclet_density)
        return grid and cls(steps, model, *grid)

    def evaluate(self, model: Model) -> Evaluation:
        arguments, level_index = model.build_filter_model(), model.noise_levels.start
        shape = np.exp(arguments.noise_slopes * self._noise_coordinates)
        noise = arguments.known_variances[0] + arguments.noise_levels * shape
        change = NOISE_PERTURBATION * np.min(self._grid.widths**2 / shape)
        observation, perturbed = (
            ObservationModel.deconvolve(self._transitions, self._binning_variance, variance)
            for variance in (noise, noise + change * shape)
        )
        curves = list(map(np.matmul, self._matrices, model.coefficients, strict=True))
        likelihood = TransitionLikelihood(self._transitions, observation, *curves)
        derivative = likelihood.compute_mass_change(perturbed) / change
        exact = Quadratic(
            likelihood.compute_score(derivative) @ self._to_cells,
            self._to_cells.T @ likelihood.compute_information(derivative) @ self._to_cells,
        )
        means, variances = likelihood.compute_step_moments()
        values, deviations = self._compute_residuals(means, variances)
        residuals = Residuals(values[:, None], self._data.follows)
        robust = exact * residuals.mean_weight
        products = ((values * deviations)[1:] * (values * deviations)[:-1])[self._data.follows[1:]]
        if np.count_nonzero(products) > 1:
            weights = observation.state_probabilities
            total = weights @ (noise + change * shape + self._binning_variance)
            slope = likelihood.compute_residual_covariance(perturbed) / total
            precision = len(products) / np.mean(products**2)
            error, slope = products.mean() - slope * (weights @ noise), slope * (weights @ shape)
            robust.gradient[level_index] += precision * slope * error
            robust.information[level_index, level_index] += precision * slope**2
        log_likelihood = likelihood.log_likelihood - self._log_width_sum
        return Evaluation(log_likelihood, exact, robust, residuals, likelihood.count_outliers())

    def _compute_residuals(self, means: Array, variances: Array) -> Array:
        """Compute each step's z-score, or 0 for an outlier, and its standard deviation: (2, m)."""
        results = np.empty((2, len(self._data)))

        def compute_chunk(rows: slice) -> None:
            cells = self._positions[rows], self._classes[rows]
            deviations = np.sqrt(counting.interpolate_cells(*cells, variances))
            z_scores = (
                self._data[rows].change - counting.interpolate_cells(*cells, means)
            ) / deviations
            results[:, rows] = np.where(np.abs(z_scores) < OUTLIER_Z_SCORE, z_scores, 0), deviations

        list(map_chunks(compute_chunk, len(self._data), CHUNK_SIZE, "Computing residuals"))
        return results
