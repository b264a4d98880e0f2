"""Fitting a drift field, by iteratively reweighted estimating equations."""

from dataclasses import replace

import numpy as np

from driftvol.drift.gp.equations import OUTLIER_Z_SCORE
from driftvol.drift.gp.splines import SplineBasis
from driftvol.drift.transitions.schemes import MAX_RELAXATION_RATE, EulerScheme, TransitionScheme
from driftvol.drift.vector.basis import TensorBasis
from driftvol.drift.vector.diffusion import VarianceSmoother
from driftvol.drift.vector.equations import LocatedSteps, build_systems
from driftvol.drift.vector.increments import VectorIncrements
from driftvol.drift.vector.noise import NoiseModel
from driftvol.drift.vector.priors import TensorPriors
from driftvol.drift.vector.result import FieldResult
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.numerics.bands import with_variance
from driftvol.numerics.prior_averaging import AveragedPosterior, average_priors
from driftvol.progress import track_items

# All chosen during development.
# By dimension d: each axis has factor * n^(1/6) splines, from the minimum to the maximum.
AXIS_SIZE_RULES = {2: (3.6, 9, 26), 3: (1.8, 6, 10)}
COARSE_AXIS_SIZES = {2: 9, 3: 6}  # of the pilot drift and of the diffusion
MAX_PILOT_ITERATIONS, MAX_ITERATIONS, MAX_REFINEMENTS = 8, 4, 8
VARIANCE_TOLERANCE = 0.2  # root mean square change of the log variance in one iteration
PILOT_TOLERANCE = 0.2  # root mean square change of the pilot's step, in standard deviations
DRIFT_TOLERANCE = 0.05  # mean squared change of the drift in one refinement, over its variance
MIN_NOISE_CORRELATION = 0.005  # noise that causes a smaller deficit biases slopes by under 1%
MIN_PILOT_NOISE_CORRELATION = 0.15  # a smaller deficit may be due to the pilot's own error
SCHEME_CORRELATION = 0.05  # times (rate * dt)^2: the deficit that the scheme's error can cause
MIN_STEP_WEIGHT = 0.5  # steps with a lower weight do not contribute to the variance
MAX_CLUSTER_COUNT = 256  # whose scores are in memory at once
BIAS_RATE = 2.5  # the rate * dt at which the scheme's bias is taken to equal its correction


class FieldSolver:
    """The mutable state of one fit.

    Parameters
    ----------
    data : VectorIncrements
    periods : ndarray, shape (d,)
        Zero for a coordinate that is not periodic.
    scheme : TransitionScheme
    noise : bool or None
        Whether the positions have measurement noise. None means that it is tested.
    noise_deviation : float or None
        The standard deviation of that noise, if it is known.
    """

    def __init__(
        self,
        data: VectorIncrements,
        periods: Array,
        scheme: TransitionScheme,
        noise: bool | None,
        noise_deviation: float | None,
    ) -> None:
        self._data, self._full_basis = data, build_basis(data, periods)
        self._basis = self._full_basis.with_axis_size(COARSE_AXIS_SIZES[data.dimension])
        self._steps = LocatedSteps(data, self._basis, scheme)
        self._priors, self._noise = (
            TensorPriors(self._basis),
            NoiseModel(data, noise, noise_deviation),
        )
        self._residuals = self._steps.change
        self._drift = np.zeros((len(self._noise.ratios), self._basis.size))
        self._correction, self._rate = np.zeros_like(self._residuals), 0.0
        self._smoother = VarianceSmoother(self._basis, self._priors, self._scale_residuals())
        self._covariance = np.diag(self._smoother.variance[0])
        self._is_inlier = np.ones(len(data), dtype=bool)

    def fit(self) -> FieldResult:
        """Run the iterations, and return the result."""
        self._fit_pilot()
        coarse, self._basis = self._basis, self._full_basis
        self._drift = self._basis.interpolate(coarse.evaluate(self._drift, self._basis.nodes))
        self._steps = replace(self._steps, basis=self._basis)
        self._priors = TensorPriors(self._basis)
        self._residuals = self._steps.compute_residuals(self._drift) + self._correction
        antithetic = True
        for _ in track_items(range(MAX_ITERATIONS), "Fitting the field"):
            drift = self._drift
            posteriors, converged = self._solve_equations(antithetic)
            if antithetic and not converged:
                # The plain Jacobian is exact for the sample, so its iteration is more stable.
                antithetic = False
                self._set_drift(drift)
                posteriors, converged = self._solve_equations(antithetic)
            converged &= self._update_variance(MIN_NOISE_CORRELATION)
            if converged:
                break
        return self._build_result(posteriors, converged)

    def _fit_pilot(self) -> None:
        """Alternate between the drift and the variance, in the coarse basis."""
        for iteration in track_items(range(MAX_PILOT_ITERATIONS), "Fitting a coarse field"):
            residuals = self._residuals
            self._linearise(antithetic=False)
            posteriors = self._compute_posteriors(self._priors.pilot_factors)
            self._set_drift(np.array([posterior.mean for posterior in posteriors]))
            is_stable = self._update_variance(MIN_PILOT_NOISE_CORRELATION if iteration else np.inf)
            squares = (self._residuals - residuals) ** 2 / self._compute_variance()
            if is_stable and (self._is_inlier @ squares).max() < PILOT_TOLERANCE**2 * len(squares):
                return

    def _solve_equations(self, antithetic: bool) -> tuple[list[AveragedPosterior], bool]:
        self._linearise(antithetic)
        posteriors = self._compute_posteriors(self._priors.drift_factors)
        return posteriors, self._refine_drift(posteriors)

    def _refine_drift(self, posteriors: list[AveragedPosterior]) -> bool:
        """Solve the equations at fixed weights of the priors. Return whether that converged."""
        self._set_drift(np.array([posterior.mean for posterior in posteriors]))
        degrees, previous_distance = self._count_degrees_of_freedom(posteriors), np.inf
        for _ in range(MAX_REFINEMENTS):
            pairs = zip(posteriors, self._compute_responses(), strict=True)
            drift = np.array([posterior.gain @ response for posterior, response in pairs])
            changes = zip(self._systems, drift - self._drift, strict=True)
            distance = sum(np.sum((system.design @ change) ** 2) for system, change in changes)
            if distance < DRIFT_TOLERANCE * degrees:
                self._drift = drift
                return True
            if distance > previous_distance:
                break
            self._set_drift(drift)
            previous_distance = distance
        return False

    @property
    def _lag(self) -> int:
        """The number of steps by which an instrument must precede its start."""
        return self._data.order - 1 + bool(self._noise.is_present or self._data.exposure)

    def _compute_variance(self) -> Array:
        return self._smoother.variance * self._noise.durations

    def _scale_residuals(self) -> Array:
        return self._residuals / np.sqrt(self._noise.durations)

    def _set_instruments(self) -> None:
        data, step = self._data, self._data.median_step
        self._instruments, self._is_usable = None, data.find_linked(self._lag)
        if self._lag:
            ratios = self._noise.ratios / step
            if data.order == 2:
                ratios = np.array([0.0, 2 * ratios[0] / step**2])
            self._instruments = self._steps.predict_starts(self._drift, ratios, self._lag)
        scheme = self._steps.scheme
        weights = scheme.compute_step_weights(data.dt / step, self._rate) * self._is_usable
        self._step_weights = weights[:, None]
        states = data.start if self._instruments is None else self._instruments
        shift = self._steps.compute_flow(self._drift, states) * data.dt[:, None]
        self._smoother.set_states(
            states + scheme.variance_offset * shift, weights > MIN_STEP_WEIGHT
        )

    def _linearise(self, antithetic: bool) -> None:
        """Set the weights, and the linear systems about the current drift."""
        self._set_instruments()
        data = self._data
        mask = self._step_weights * self._is_inlier[:, None]
        self._weights = mask * data.dt[:, None] / self._compute_variance()
        diffusive, measured = (
            factors[: self._lag + 1, :, None] for factors in data.error_covariances
        )
        covariances, deviation = (
            diffusive + measured * self._noise.ratios,
            np.sqrt(self._smoother.variance),
        )
        for lag, values in enumerate(covariances):
            values *= deviation * np.roll(deviation, lag, axis=0)
        self._located, systems = build_systems(
            self._steps,
            self._instruments,
            self._residuals if antithetic else None,
            self._weights,
            covariances,
        )
        # Positive autocorrelation, as of a state that is not Markov, makes the sums more variable.
        scales = np.sqrt(
            (1 - self._noise.excess_correlation) / (1 + self._noise.excess_correlation)
        )
        self._systems = [
            replace(system, whitener=system.whitener * scale, design=system.design * scale)
            for system, scale in zip(systems, scales, strict=True)
        ]

    def _compute_responses(self) -> list[Array]:
        scores = self._located.sum_rows(self._weights * self._residuals)
        return [
            system.whiten_scores(score) + system.design @ drift
            for system, score, drift in zip(self._systems, scores, self._drift, strict=True)
        ]

    def _compute_posteriors(self, priors: list[Array]) -> list[AveragedPosterior]:
        widths = np.ptp(self._basis.limits, axis=0)[self._data.fitted]
        units, posteriors = widths / self._data.median_step, []
        for system, response, unit in zip(
            self._systems, self._compute_responses(), units, strict=True
        ):
            fit = average_priors(system.design * unit, response, self._priors.linear_factor, priors)
            scaled = {"mean": fit.mean * unit, "gain": fit.gain * unit}
            posteriors.append(replace(fit, covariance=fit.covariance * unit**2, **scaled))
        return posteriors

    def _set_drift(self, drift: Array) -> None:
        self._drift = drift
        self._correction, rates = self._steps.compute_correction(drift, self._covariance)
        self._rate = float(np.sqrt(np.mean(rates**2)))
        self._residuals = self._steps.compute_residuals(drift) + self._correction

    def _update_variance(self, min_deficit: float) -> bool:
        """Update the variance, outliers and noise. Return whether they are nearly unchanged."""
        lag, excess = self._lag, self._noise.excess_correlation
        inflation = 1 + 2 * self._noise.expected_correlation**2
        change = self._smoother.update_variance(self._scale_residuals(), inflation)
        z_scores = self._residuals / np.sqrt(self._compute_variance())
        self._is_inlier = np.logical_and.reduce(np.abs(z_scores.T) < OUTLIER_Z_SCORE)
        mask = self._is_inlier & self._is_usable
        z_scores *= mask[:, None]
        products = z_scores.T @ z_scores + np.finfo(float).eps * np.eye(len(self._drift))
        self._correlation = with_variance(products, np.ones(len(products)))
        self._covariance = with_variance(products, self._smoother.compute_mean_variance())
        previous_ratios, linked = self._noise.ratios, self._data.follows & mask & np.roll(mask, 1)
        min_deficit += SCHEME_CORRELATION * min(self._rate, 1) ** 2
        self._noise.update(z_scores, linked, self._smoother.variance, min_deficit)
        factor = self._noise.factor
        self._smoother.rescale((1 + factor * previous_ratios) / (1 + factor * self._noise.ratios))
        change += 2 * np.abs(self._noise.excess_correlation - excess).max()
        return bool(change < VARIANCE_TOLERANCE and lag == self._lag)

    def _refit_variance_at_midpoints(self) -> None:
        """Refit the variance at the observed states, which span more than their predictions do."""
        data, inflation = self._data, 1 + 2 * self._noise.expected_correlation**2
        mask = self._step_weights[:, 0] > MIN_STEP_WEIGHT
        self._smoother.set_states((data.start + data.end) / 2, mask)
        for _ in range(MAX_PILOT_ITERATIONS):
            change = self._smoother.update_variance(self._scale_residuals(), inflation)
            if change < VARIANCE_TOLERANCE / 2:
                return

    def _count_degrees_of_freedom(self, posteriors: list[AveragedPosterior]) -> float:
        pairs = zip(posteriors, self._systems, strict=True)
        return float(sum(np.einsum("ab,ba->", fit.gain, system.design) for fit, system in pairs))

    def _compute_overdispersion(self, posteriors: list[AveragedPosterior]) -> Array:
        """Compute each component's cluster-robust variance over the assumed one, at least 1."""
        bounds = self._data.get_coordinate(0).cluster_bounds
        clusters = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        ratios = np.zeros(len(posteriors))
        smoothers = []
        for system, posterior in zip(self._systems, posteriors, strict=True):
            smoothers.append(system.design @ posterior.gain)
        weighted = self._weights * self._residuals
        for part in iter_chunks(len(bounds) - 1, MAX_CLUSTER_COUNT):
            steps, count = slice(bounds[part.start], bounds[part.stop]), part.stop - part.start
            scores = self._located[steps].sum_groups(
                weighted[steps], clusters[steps] - part.start, count
            )
            for index, (system, smoother) in enumerate(zip(self._systems, smoothers, strict=True)):
                fitted = system.whiten_scores(scores[:, index]) @ smoother.T
                ratios[index] += np.sum(fitted**2) / np.sum(smoother**2)
        return np.maximum(ratios, 1)

    def _estimate_bias(self, posteriors: list[AveragedPosterior]) -> tuple[Array, Array]:
        """Estimate the scheme's bias (k, size), and its mean square over the variance (k,).

        The correction for the diffusion across the drift's curvature is taken as its own error.
        The rest is accurate to a higher order.
        """
        advective, _ = self._steps.compute_correction(self._drift, 0 * self._covariance)
        error = self._correction - advective * (1 - min(self._rate / BIAS_RATE, 1) ** 2)
        scores, biases, ratios = self._located.sum_rows(self._weights * error), [], []
        for fit, system, score in zip(posteriors, self._systems, scores, strict=True):
            biases.append(fit.gain @ system.whiten_scores(score))
            variance = np.einsum("ab,ba->", fit.gain, system.design)
            ratios.append(np.sum((system.design @ biases[-1]) ** 2) / variance)
        return np.array(biases), np.array(ratios)

    def _build_result(self, posteriors: list[AveragedPosterior], converged: bool) -> FieldResult:
        data, step = self._data, self._data.median_step
        scale = 1 + self._noise.factor * self._noise.ratios
        parts = self._noise.split_variance(self._smoother.variance * scale)
        if self._lag and not self._smoother.is_constant:
            self._refit_variance_at_midpoints()
        diffusion = self._smoother.build_field(
            self._scale_residuals(), scale, parts, self._noise.factor
        )
        total = self._smoother.compute_mean_variance() * scale
        noise_part = parts[0] + parts[1] * total
        variance, noise_variance = (
            np.maximum(total - noise_part, 0),
            noise_part / self._noise.factor,
        )

        bias, bias_inflation = self._estimate_bias(posteriors)
        overdispersion = self._compute_overdispersion(posteriors)[:, None, None]
        covariances = np.array([fit.covariance for fit in posteriors])
        covariances *= overdispersion + bias_inflation[:, None, None]
        gains = np.array([fit.gain for fit in posteriors]) * np.sqrt(overdispersion)

        # The equations fit a function of the measured state, whose expectation is the drift.
        # A mean over a time t lacks the variance s^2 t / 6 that the state has within that time.
        blur, drift = noise_variance - variance * data.exposure / 6, self._drift
        if data.order == 2:
            blur = np.append(blur / 2, 2 * blur / step**2 - variance * step / 6)
        if blur.any():
            smoother = self._basis.build_smoother(blur)
            drift, bias = drift @ smoother.T, bias @ smoother.T
            covariances, gains = smoother @ covariances @ smoother.T, smoother @ gains
        return FieldResult(
            basis=self._basis,
            coefficients=drift,
            covariances=covariances,
            bias=bias,
            gains=gains,
            residual_correlation=self._correlation,
            diffusion=diffusion,
            noise_deviations=np.sqrt(noise_variance),
            relaxation_rate=self._rate / step,
            median_step=step,
            scheme=self._steps.scheme.name,
            has_long_steps=self._rate > MAX_RELAXATION_RATE and self._steps.scheme != EulerScheme(),
            exposure=data.exposure,
            degrees_of_freedom=self._count_degrees_of_freedom(posteriors),
            outlier_count=int(np.count_nonzero(~self._is_inlier)),
            is_noise_tested=self._noise.is_testable,
            converged=bool(converged),
        )


def build_basis(data: VectorIncrements, periods: Array) -> TensorBasis:
    """Build a basis over the range of `data`, whose size grows with their number."""
    factor, minimum, maximum = AXIS_SIZE_RULES[data.dimension]
    axes = tuple(
        SplineBasis.from_increments(data.get_coordinate(index), float(period) or None)
        for index, period in enumerate(periods)
    )
    size = int(np.clip(factor * len(data) ** (1 / 6), minimum, maximum))
    return TensorBasis(axes).with_axis_size(size)
