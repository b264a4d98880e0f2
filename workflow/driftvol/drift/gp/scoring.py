"""The solver for long steps: Fisher scoring on the exact likelihood, averaged over the priors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.special import exprel

from driftvol.drift.gp.equations import OUTLIER_Z_SCORE, IterationState, compute_whitener
from driftvol.drift.gp.final_system import FinalSystem
from driftvol.drift.gp.gridding import build_grid, classify_durations, count_transitions
from driftvol.drift.gp.region_data import RegionData
from driftvol.drift.gp.residuals import Autocorrelation
from driftvol.drift.gp.result import EXACT_RULE, RegionResult
from driftvol.drift.gp.splines import Spline
from driftvol.drift.gp.time_scale import TimeScaleError
from driftvol.drift.transitions.chain import StateGrid
from driftvol.drift.transitions.likelihood import ObservationModel, TransitionLikelihood
from driftvol.numerics.arrays import CHUNK_SIZE, Array
from driftvol.numerics.prior_averaging import AveragedPosterior, average_priors
from driftvol.numerics.threads import map_chunks
from driftvol.progress import track_items
lazy from driftvol.drift.transitions import compiled

# All chosen during development.
MAX_ITERATIONS, MAX_HALVING_COUNT = 30, 6
# Squared lengths of a scoring step, in standard errors: below the first every prior is used, and
# below the second the iteration has converged. The weights of the priors can keep the steps from
# shrinking; that counts as convergence below the third, which is within the posterior's spread.
PILOT_TOLERANCE, CONVERGENCE_TOLERANCE, STALL_TOLERANCE = 30.0, 0.5, 3.0
CYCLE_TOLERANCE = 0.01  # the squared distance to an earlier iterate, over that of the step
RIGID_TOLERANCE, MAX_RIGID_ITERATIONS = 300.0, 4
MAX_LOG_VARIANCE_STEP = 1.0
MIN_GAIN_RATIO = 0.3  # of the gain in log likelihood to the predicted gain, for a step to be taken
MIN_INITIAL_GAIN, MAX_INITIAL_GAIN = 0.1, 8.0  # the slope of the mean end of a step in its start
# The prior standard deviation of the mean of log s^2 about its initial value. It matters only
# where the steps are too long to show the time scale.
TIME_SCALE_PRIOR_DEVIATION = 1.5
# An iteration multiplies the variance of the noise by a bounded ratio to this power.
MAX_NOISE_RATIO, NOISE_DAMPING = 2.0, 0.6
NOISE_TOLERANCE = 0.5  # in standard errors of that variance
NOISE_PERTURBATION = 0.05  # relative, for the derivative of the score in that variance
MIN_NOISE_RATIO = 0.01  # of its initial standard deviation to a cell, so that it can grow
MAX_NOISE_FRACTION = 0.9  # of the variance of the states


class _Stage(Enum):
    """Which priors an iteration uses.

    A low density can be explained by the drift or by a large s, so the posterior has several
    modes. Starting with a rigid s keeps the first, inaccurate steps from choosing between them.
    """

    RIGID_VARIANCE = auto()
    PILOT_PRIORS = auto()
    ALL_PRIORS = auto()


@dataclass(frozen=True, eq=False)
class _JointPosterior:
    """The Gaussian posterior of the coefficients of b and then of log s^2, and b's own system."""

    mean: Array
    covariance: Array
    drift: AveragedPosterior
    design: Array
    response: Array


class ScoringSolver:
    """Maximises the posterior of b and log s^2 under the exact transition probabilities.

    Use `create`. Time is in units of the median step.
    """

    def __init__(
        self, region: RegionData, grid: StateGrid, is_lattice: bool, coefficients: Array
    ) -> None:
        basis, size = region.basis, region.basis.size
        self._region, self._grid = region, grid
        self._drift, self._variance = slice(0, size), slice(size, 2 * size)
        durations, self._classes = classify_durations(region.data)
        self._transitions = count_transitions(region, grid, durations, self._classes)
        # Sharing a state between two cells adds noise of this variance.
        self._binning_variance = grid.widths**2 / 6 * (not is_lattice)
        self._noise_variance = np.zeros(len(grid))
        self._to_cells = block_diag(
            basis.build_extrapolating_matrix(grid.centres), basis.build_matrix(grid.centres)
        )
        self._level_weights = basis.build_matrix(region.summary_states).mean(axis=0)
        self._coefficients = coefficients
        level = self._level_weights @ coefficients[self._variance]
        self._prior_mean = np.repeat([0.0, level], size)
        self._drift_prior = np.hstack([region.priors.linear_factor, region.priors.initial_factor])

    @classmethod
    def create(cls, region: RegionData, regression: IterationState) -> ScoringSolver | None:
        """Start from the `regression` of steps on states, or return None if no grid resolves them.

        The initial b and s at each state are those of the linear diffusion whose steps have the
        same mean, variance and slope.
        """
        assert regression.drift is not None and regression.log_variance is not None
        assert regression.slope is not None
        rate = np.log(np.clip(1 + regression.slope, MIN_INITIAL_GAIN, MAX_INITIAL_GAIN))
        drift = regression.drift / exprel(rate)
        log_step_variance = regression.log_variance.coefficients
        log_variance = log_step_variance - np.log(exprel(2 * rate))
        deviation = np.exp(np.minimum(log_step_variance, log_variance) / 2)
        grid = build_grid(region, deviation, np.abs(drift) / np.exp(log_variance))
        return grid and cls(region, *grid, np.concatenate([drift, log_variance]))

    def fit(
        self,
        noise_variance: Callable[[Array], Array] | None,
        estimates_noise: bool,
        is_resolved: bool,
    ) -> RegionResult | None:
        """Fit with noise of `noise_variance`, times a factor if `estimates_noise`.

        If the steps resolve the dynamics (`is_resolved`), the initial values are near the mode, so
        s need not start rigid. Return None if the iteration diverges.
        """
        if noise_variance is not None:
            self._noise_variance = noise_variance(self._grid.centres)
            if not self._region.basis.is_logarithmic:
                # At long steps, fast relaxation distorts the shape that the short-step fit gives.
                self._noise_variance[:] = np.median(noise_variance(self._region.summary_states))
            self._noise_variance += estimates_noise * (MIN_NOISE_RATIO * self._grid.widths) ** 2
        likelihood = self._evaluate(self._coefficients, self._build_observation_model())
        error = 0.0  # of the factor of the noise variance
        stage = _Stage.PILOT_PRIORS if is_resolved else _Stage.RIGID_VARIANCE
        converged, previous_length, iterates = False, np.inf, list[Array]()
        for iteration in track_items(range(MAX_ITERATIONS), "Fitting long steps"):
            score = self._to_cells.T @ likelihood.compute_score()
            information = self._to_cells.T @ likelihood.compute_information() @ self._to_cells
            posterior = self._compute_posterior(score, information, stage)
            step = posterior.mean - self._coefficients
            length = step @ information @ step
            updated = self._take_step(likelihood, step, score @ step, length)
            if updated is None:  # these priors would only propose the same step again
                if stage is _Stage.ALL_PRIORS:
                    break
                stage = _Stage(stage.value + 1)
                continue
            likelihood = updated
            if estimates_noise:
                ratio, error = self._compare_noise(likelihood)
                if length < PILOT_TOLERANCE:
                    self._noise_variance *= ratio**NOISE_DAMPING
                    likelihood = self._evaluate(self._coefficients, self._build_observation_model())
                length += ((ratio - 1) / error / NOISE_TOLERANCE) ** 2
            tolerance = STALL_TOLERANCE if length > previous_length else CONVERGENCE_TOLERANCE
            if stage is _Stage.ALL_PRIORS:
                if converged := bool(length < tolerance):
                    break
                # The selection of features can enter a cycle, which more iterations only repeat.
                changes = [self._coefficients - iterate for iterate in iterates]
                is_near = [
                    change @ information @ change < CYCLE_TOLERANCE * length for change in changes
                ]
                if any(is_near[:-1]) and not is_near[-1] and not estimates_noise:
                    break
                previous_length = length
                iterates.append(self._coefficients)
            elif stage is _Stage.PILOT_PRIORS:
                stage = _Stage.ALL_PRIORS if length < PILOT_TOLERANCE else stage
            elif length < RIGID_TOLERANCE or iteration + 1 == MAX_RIGID_ITERATIONS:
                stage = _Stage.PILOT_PRIORS
        if stage is not _Stage.ALL_PRIORS:
            return None
        covariance = posterior.covariance
        if estimates_noise:
            perturbed = self._build_observation_model(1 + NOISE_PERTURBATION)
            change = self._evaluate(self._coefficients, perturbed).compute_score()
            change -= likelihood.compute_score()
            shift = covariance @ self._to_cells.T @ change * (error / NOISE_PERTURBATION)
            covariance = covariance + np.outer(shift, shift)
        posterior = replace(posterior, covariance=covariance)
        return self._build_result(posterior, likelihood, noise_variance is not None, converged)

    def _build_observation_model(self, noise_factor: float = 1.0) -> ObservationModel:
        noise_variance = noise_factor * self._noise_variance
        return ObservationModel.deconvolve(
            self._transitions, self._binning_variance, noise_variance
        )

    def _evaluate(self, coefficients: Array, observation: ObservationModel) -> TransitionLikelihood:
        drift, log_variance = np.split(self._to_cells @ coefficients, 2)
        return TransitionLikelihood(self._transitions, observation, drift, log_variance)

    def _compute_posterior(
        self, score: Array, information: Array, stage: _Stage
    ) -> _JointPosterior:
        """Average over each curve's priors, with the other curve integrated out under its own."""
        priors, drift, variance = self._region.priors, self._drift, self._variance
        score = score + information @ (self._coefficients - self._prior_mean)
        # In square roots, as the Schur complement of the information can lose definiteness.
        whitened = compute_whitener(information) @ np.column_stack([information, score])
        uses_all_priors = stage is _Stage.ALL_PRIORS
        prior = priors.build_fixed_variance_factor(TIME_SCALE_PRIOR_DEVIATION, self._level_weights)
        if stage is not _Stage.RIGID_VARIANCE:
            system = _marginalise(whitened, variance, drift, self._drift_prior)[:2]
            factors = priors.variance_factors if uses_all_priors else priors.smooth_variance_factors
            prior = average_priors(*system, prior, factors).prior_factor
        design, response, conditional = _marginalise(whitened, drift, variance, prior)
        factors = priors.drift_factors if uses_all_priors else priors.pilot_factors
        features = priors.local_features if uses_all_priors else None
        posterior = average_priors(design, response, priors.linear_factor, factors, features)
        self._drift_prior = posterior.prior_factor
        regression = np.vstack([np.eye(len(design)), -conditional @ information[variance, drift]])
        mean = self._prior_mean + regression @ posterior.mean
        mean[variance] += conditional @ score[variance]
        covariance = regression @ posterior.covariance @ regression.T
        covariance[variance, variance] += conditional
        return _JointPosterior(mean, covariance, posterior, design, response)

    def _take_step(
        self, likelihood: TransitionLikelihood, step: Array, slope: float, curvature: float
    ) -> TransitionLikelihood | None:
        """Take `step`, halved until the quadratic model predicts the log likelihood well enough.

        Return None, and keep the coefficients, if even the shortest trial misses the prediction by
        more than the `curvature` of the whole step.
        """
        drift, variance = self._drift, self._variance
        log_factor = self._level_weights @ step[variance]
        fraction = 1 / max(1, np.abs(step[variance]).max() / MAX_LOG_VARIANCE_STEP)
        for _ in range(MAX_HALVING_COUNT):
            # The likelihood has a ridge along which b is proportional to s^2: follow it.
            trial = self._coefficients + fraction * step
            trial[drift] -= fraction * log_factor * self._coefficients[drift]
            trial[drift] *= np.exp(fraction * log_factor)
            updated = self._evaluate(trial, likelihood.observation)
            predicted = fraction * slope - fraction**2 * curvature / 2
            shortfall = predicted - (updated.log_likelihood - likelihood.log_likelihood)
            if shortfall < (1 - MIN_GAIN_RATIO) * abs(predicted) + 1:
                break
            fraction /= 2
        else:
            if not shortfall < curvature:
                return None
        self._coefficients = trial
        return updated

    def _compute_residuals(self, likelihood: TransitionLikelihood, standardise: bool) -> Array:
        """Compute each step less its mean, or 0 for outliers; as z-scores if `standardise`."""
        data, (means, variances) = self._region.data, likelihood.compute_step_moments()
        residuals = np.empty(len(data))

        def compute_chunk(rows: slice) -> None:
            cells = self._grid.locate(data.start[rows]), self._classes[rows]
            residual = data[rows].change - compiled.interpolate_cells(*cells, means)
            z_scores = residual / np.sqrt(compiled.interpolate_cells(*cells, variances))
            is_inlier = np.abs(z_scores) < OUTLIER_Z_SCORE
            residuals[rows] = np.where(is_inlier, z_scores if standardise else residual, 0)

        list(map_chunks(compute_chunk, len(data), CHUNK_SIZE, "Computing residuals"))
        return residuals

    def _compare_noise(self, likelihood: TransitionLikelihood) -> tuple[float, float]:
        """Estimate the ratio of the true to the current noise variance, and its standard error.

        Pairs of states do not identify the noise, but the covariance of successive residuals is
        proportional to its variance.
        """
        data, residuals = self._region.data, self._compute_residuals(likelihood, False)
        products = (residuals[1:] * residuals[:-1])[data.follows[1:]]
        weights = likelihood.observation.state_probabilities
        noise = weights @ self._noise_variance
        expected = likelihood.compute_residual_covariance()
        expected *= noise / (noise + weights @ self._binning_variance)
        limit = min(MAX_NOISE_RATIO, float(MAX_NOISE_FRACTION * np.var(data.start) / noise))
        ratio = float(np.clip(products.mean() / expected, 1 / MAX_NOISE_RATIO, limit))
        return ratio, products.std() / np.sqrt(len(products)) / abs(expected)

    def _build_result(
        self,
        posterior: _JointPosterior,
        likelihood: TransitionLikelihood,
        has_noise: bool,
        converged: bool,
    ) -> RegionResult:
        region, basis, drift, variance = (
            self._region,
            self._region.basis,
            self._drift,
            self._variance,
        )
        z_scores = self._compute_residuals(likelihood, standardise=True)
        autocorrelation = Autocorrelation().with_residuals(z_scores, region.data.follows)
        inflation = autocorrelation.compute_variance_inflation()
        # From b and log s^2 in median steps, to b and log s in the user's unit of time.
        scale = np.repeat([1 / region.time_unit, 1 / 2], basis.size)
        coefficients = scale * self._coefficients
        coefficients[variance] -= np.log(region.time_unit) / 2
        covariance = inflation * posterior.covariance * np.outer(scale, scale)
        loadings = covariance[:, variance] @ (2 * self._level_weights)
        deviation = float(np.sqrt(2 * self._level_weights @ loadings[variance]))
        decay = max(likelihood.compute_slowest_decay(), 1.0)
        drift_curve, log_diffusion = (
            Spline(
                basis,
                coefficients[block],
                covariance[block, block],
                extrapolate=block is drift,
                time_scale=TimeScaleError(
                    deviation, decay, loadings[block] / deviation, block is variance
                ),
            )
            for block in (drift, variance)
        )
        noise_variance = np.interp(basis.nodes, self._grid.centres, self._noise_variance)
        return RegionResult(
            drift=drift_curve,
            log_diffusion=log_diffusion,
            transition=EXACT_RULE,
            noise_variance=noise_variance if has_noise else None,
            summary_states=region.summary_states,
            is_noise_tested=region.can_test_noise,
            field_of_view=region.field_of_view,
            autocorrelation=autocorrelation.tabulate(),
            degrees_of_freedom=float(np.einsum("ab,ba->", posterior.drift.gain, posterior.design)),
            feature_count=posterior.drift.feature_count,
            increment_count=len(region),
            outlier_count=likelihood.count_outliers(),
            converged=converged,
            cross_covariance=covariance[drift, variance],
            system=FinalSystem(
                posterior.design,
                posterior.response,
                posterior.drift,
                np.eye(basis.size) / region.time_unit,
            ),
        )


def _marginalise(
    system: Array, kept: slice, other: slice, factor: Array
) -> tuple[Array, Array, Array]:
    """Integrate the block `other` out of a Gaussian likelihood, under the prior with `factor`.

    `system` is the whitened design, with the response as its last column.

    Returns
    -------
    design, response : ndarray
        The whitened linear system of the block `kept`.
    conditional : ndarray
        The posterior covariance of `other`, given `kept`.
    """
    factor = np.linalg.qr(factor.T, mode="r").T  # the same prior, in no more columns than rows
    count = factor.shape[1]
    rows = np.column_stack([system[:, other] @ factor, system[:, kept], system[:, -1]])
    triangle = np.linalg.qr(np.vstack([rows, np.eye(count, rows.shape[1])]), mode="r")
    root = solve_triangular(triangle[:count, :count], factor.T, trans="T", check_finite=False)
    return triangle[count:-1, count:-1], triangle[count:-1, -1], root.T @ root
