"""The solver for short steps: iteratively reweighted estimating equations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from driftvol.drift.gp.equations import (
    EquationTerms,
    EstimatingEquations,
    IterationState,
    LocatedIncrements,
    compute_whitener,
)
from driftvol.drift.gp.final_system import FinalSystem
from driftvol.drift.gp.noise import fit_noise_variance, sum_adjacent_products
from driftvol.drift.gp.region_data import RegionData
from driftvol.drift.gp.residuals import Autocorrelation, fit_log_variance
from driftvol.drift.gp.result import RegionResult
from driftvol.drift.gp.splines import Spline
from driftvol.drift.transitions.schemes import TransitionScheme
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import average_priors
lazy from driftvol.drift.gp import compiled

# All chosen during development.
MAX_ITERATIONS = 8
CONVERGENCE_TOLERANCE = 0.35  # root mean square change of the log variance in one iteration
TRUNCATED_CONVERGENCE_TOLERANCE = 0.03  # with exits, where the variance affects the drift's bias
MIN_STEP_WEIGHT = 0.5  # steps with a lower weight do not contribute to the variance
MIN_DIFFUSIVE_FRACTION = 0.01  # of a residual's variance; the rest may be measurement noise
HERMITE_NODE_COUNT = 9


class ReweightingSolver:
    """Alternates between the drift, and the variance and noise that weight its equations.

    Parameters
    ----------
    region : RegionData
    scheme : TransitionScheme
    has_noise : bool or None
        None until a test finds measurement noise.

    Attributes
    ----------
    state : IterationState
    autocorrelation : Autocorrelation
    noise_variance : ndarray of shape (size,), or None
        At the nodes.
    converged : bool
    """

    def __init__(
        self, region: RegionData, scheme: TransitionScheme, has_noise: bool | None
    ) -> None:
        self._region, self._basis, self.has_noise = region, region.basis, has_noise
        self.autocorrelation, self._iteration_count = Autocorrelation(), 0
        self.converged = False
        self.noise_variance: Array | None = None
        self.state = IterationState(self._basis, scheme, jump_variance=region.jump_variance)
        if region.initial_log_variance is None:
            self._update_variance()
            region.initial_log_variance = self.state.log_variance
        self.state = replace(
            self.state, log_variance=region.initial_log_variance, field_of_view=region.field_of_view
        )

    def run_iteration(self) -> None:
        """Update the drift, with the pilot priors, and then the variance and the noise."""
        previous, priors = self.state, self._region.priors
        _, _, design, response = self._build_system()
        pilot = average_priors(design, response, priors.linear_factor, priors.pilot_factors)
        self._update_drift(pilot.mean)
        self._update_variance()
        self._iteration_count += 1
        self.converged = self._has_converged(previous)

    def run_iterations(self) -> None:
        """Iterate until convergence, or until MAX_ITERATIONS."""
        while not self.converged and self._iteration_count < MAX_ITERATIONS:
            self.run_iteration()

    def build_result(self) -> RegionResult:
        """Solve the final equations with every prior."""
        region, basis, priors = self._region, self._basis, self._region.priors
        output_map = self._build_noise_smoother() / region.time_unit
        equations, whitener, design, response = self._build_system()
        posterior = average_priors(
            design, response, priors.linear_factor, priors.drift_factors, priors.local_features
        )
        covariance = output_map @ posterior.covariance @ output_map.T
        score_covariance = self._variance_inflation * equations.covariance
        log_variance = self._log_diffusion_variance
        return RegionResult(
            drift=Spline(basis, output_map @ posterior.mean, covariance, extrapolate=True),
            log_diffusion=Spline(
                basis,
                (log_variance.coefficients - np.log(region.time_unit)) / 2,
                log_variance.coefficient_covariance / 4,
            ),
            transition=self.state.scheme.rule,
            noise_variance=self.noise_variance,
            summary_states=region.summary_states,
            is_noise_tested=region.can_test_noise,
            field_of_view=region.field_of_view,
            autocorrelation=self.autocorrelation.tabulate(),
            degrees_of_freedom=float(np.einsum("ab,ba->", posterior.gain, design)),
            feature_count=posterior.feature_count,
            increment_count=len(region),
            outlier_count=equations.outlier_count,
            converged=self.converged,
            system=FinalSystem(
                design, response, posterior, output_map, self.state, whitener, score_covariance
            ),
        )

    @property
    def noise_curve(self) -> Callable[[Array], Array] | None:
        """The variance of the measurement noise as a function of the state, if there is any."""
        variance = self.noise_variance
        return None if variance is None else partial(self._basis.interpolate_nodes, values=variance)

    def is_accurate(self, min_rate: float = 0.0, count: int | None = None) -> bool:
        """Tell whether the scheme suits the drift, if that relaxes at `min_rate` or faster.

        Its bias is compared with the sampling error of `count` steps, by default the region's.
        """
        state = self.state
        rate = max(state.relaxation_rate, min_rate)
        return state.scheme.is_accurate(rate, state.nonlinearity, count or len(self._region))

    def compute_mixing_rate(self) -> float:
        """Compute the typical s^2 over twice the variance of the states.

        It equals the relaxation rate of a stationary Ornstein-Uhlenbeck process.
        """
        states = self._region.summary_states
        return float(np.exp(self._log_diffusion_variance(states).mean()) / (2 * states.var()))

    @property
    def _log_variance(self) -> Spline:
        assert self.state.log_variance is not None
        return self.state.log_variance

    @property
    def _variance_inflation(self) -> float:
        is_modelled = self.state.shared_variance is not None
        return 1.0 if is_modelled else self.autocorrelation.compute_variance_inflation()

    def _build_system(self) -> tuple[EstimatingEquations, Array, Array, Array]:
        """Build the equations, their whitener, and the whitened design and response."""
        sum_terms = partial(EstimatingEquations.from_chunk, state=self.state)
        equations = reduce(add, self._region.map_chunks(sum_terms, "Fitting the drift"))
        whitener = compute_whitener(equations.covariance) / np.sqrt(self._variance_inflation)
        return equations, whitener, whitener @ equations.jacobian, whitener @ equations.score

    def _update_drift(self, drift: Array) -> None:
        basis, nodes = self._basis, self._basis.nodes
        variance = np.exp(self._log_variance.coefficients)
        # Finite differences over one step's standard deviation, which is the data's resolution.
        delta = np.maximum(np.sqrt(variance), np.gradient(nodes) / 2)
        stencil = np.concatenate([nodes - delta, nodes, nodes + delta])
        below, value, above = (basis.build_extrapolating_matrix(stencil) @ drift).reshape(3, -1)
        slope, curvature = (above - below) / (2 * delta), (above - 2 * value + below) / delta**2
        rate, nonlinearity = (
            float(np.sqrt(np.interp(self._region.summary_states, nodes, squares).mean()))
            for squares in (slope**2, variance * curvature**2)
        )
        correction = self.state.scheme.compute_correction(value, slope, curvature, variance)
        if correction is not None:
            correction = basis.interpolator @ correction
        self.state = replace(
            self.state,
            drift=drift,
            slope=slope,
            correction=correction,
            relaxation_rate=rate,
            nonlinearity=nonlinearity,
        )

    def _sum_residuals(self, chunk: LocatedIncrements) -> tuple[Array, Array, Array]:
        """Compute the sums of `fit_log_variance`, `Autocorrelation` and `fit_noise_variance`."""
        terms, follows, size = (
            EquationTerms(chunk, self.state),
            chunk.data.follows,
            self._basis.size,
        )
        scale = np.sqrt(terms.variance_ratio / terms.duration) / self._region.length_unit
        scaled, mask = terms.residual * scale, terms.usable
        autocorrelation, products = Autocorrelation(), np.zeros((4, size - 3))
        if self.state.drift is not None:
            deviations, squares = np.sqrt(terms.variance), terms.residual**2
            outliers = np.flatnonzero(squares >= terms.outlier_variance)
            z_scores = terms.residual / deviations
            z_scores[outliers] = 0
            autocorrelation = autocorrelation.with_residuals(z_scores, follows)
            if self.has_noise:
                pairs = follows[1:] & mask[1:]
                products = sum_adjacent_products(terms.shared_states, z_scores, deviations, pairs)
            # Outliers are clipped, not dropped, so that an underestimated variance can grow.
            scaled[outliers] *= np.sqrt(terms.outlier_variance[outliers] / squares[outliers])
            mask = mask & (terms.step_weights > MIN_STEP_WEIGHT)
        position = terms.variance_states.position
        moments = compiled.sum_moments(position, scaled, mask, chunk.data.change, size)
        return moments, autocorrelation.sums, products

    def _update_variance(self) -> None:
        region, state, has_drift = self._region, self.state, self.state.drift is not None
        sums = region.map_chunks(self._sum_residuals, "Fitting the diffusion")
        moments, lagged, products = (reduce(add, parts) for parts in zip(*sums, strict=True))
        self.autocorrelation = Autocorrelation(lagged)
        fitted = fit_log_variance(moments, region.priors, centred=not has_drift)
        fitted = replace(fitted, coefficients=fitted.coefficients + 2 * np.log(region.length_unit))
        self.state = replace(state, log_variance=fitted)
        if has_drift:
            self._separate_noise(fitted, products)

    def _separate_noise(self, log_total: Spline, products: Array) -> None:
        """Split the variance of the residuals into diffusion and measurement noise."""
        region, basis, state = self._region, self._basis, self.state
        measurement, correlation = region.measurement, self.autocorrelation.values[0]
        has_products = bool(self.has_noise)
        if self.has_noise is None and self.autocorrelation.indicates_noise():
            self.has_noise = True
        assert state.slope is not None
        start, end, diffusive = state.scheme.compute_residual_loadings(state.slope)
        if not (self.has_noise or measurement.exposure or measurement.noise_deviation):
            coefficients = log_total.coefficients - np.log(diffusive)
            self._log_diffusion_variance = replace(log_total, coefficients=coefficients)
            return

        # total = diffusion_weight * s^2 + shared_weight * shared, at each node.
        total = np.exp(basis.node_matrix @ log_total.coefficients)
        durations = region.data.dt + 2 * state.noise_time
        inverse_duration = np.mean(1 / durations)
        diffusion_weight = diffusive * np.mean(region.data.dt / durations)
        shared_weight = (start / end + end / start) * inverse_duration
        # Averaging over an exposure acts as noise of variance -s^2 * exposure / 6.
        blur = measurement.exposure / 6
        shared_covariance = np.zeros((basis.size, basis.size))
        if not self.has_noise:
            static = (measurement.noise_deviation or 0.0) ** 2 * start * end
        else:
            shared = -correlation * total / inverse_duration
            if has_products:
                fit = fit_noise_variance(
                    products, region.priors, total / inverse_duration, correlation
                )
                shared = basis.node_matrix @ fit.coefficients
                shared_covariance = fit.coefficient_covariance
            static = shared + blur * (total - shared_weight * shared) / diffusion_weight
        static = np.clip(static, 0, (1 - MIN_DIFFUSIVE_FRACTION) * total / shared_weight)
        variance = (total - shared_weight * static) / (diffusion_weight - shared_weight * blur)
        shared = static - blur * variance

        # The errors of `total` and `shared` correlate. These factors are from Bartlett's formulas
        # for a first-order moving average, in which a step has a neighbour with `chain_fraction`.
        ratio, chained = np.clip(-correlation, -0.5, 0.5), region.chain_fraction
        covariance = log_total.coefficient_covariance * np.outer(total, total)
        covariance *= 1 + 2 * ratio**2 * chained
        factor = max(1 + ratio**2 * (1 + 2 * chained) - 2 * ratio * (1 + chained), 0)
        covariance += (
            factor * shared_covariance * np.outer(shared_weight, shared_weight) / (1 + 3 * ratio**2)
        )
        scale = variance * (diffusion_weight - (not self.has_noise) * shared_weight * blur)
        self._log_diffusion_variance = Spline(
            basis, np.log(variance), covariance / np.outer(scale, scale)
        )
        self.noise_variance = static / (start * end)
        noise_time = float(
            np.median(np.interp(region.summary_states, basis.nodes, shared / variance))
        )
        shift = np.log((1 + 2 * state.noise_time) / (1 + 2 * noise_time))
        self.state = replace(
            state,
            log_variance=replace(log_total, coefficients=log_total.coefficients + shift),
            shared_variance=shared,
            noise_time=noise_time,
            uses_prediction=region.can_test_noise,
        )

    def _has_converged(self, previous: IterationState) -> bool:
        assert previous.log_variance is not None
        if (previous.shared_variance is None) != (self.state.shared_variance is None):
            return False
        states = self._region.summary_states
        change = self._log_variance(states) - previous.log_variance(states)
        is_truncated = self.state.field_of_view is not None and not self.state.uses_prediction
        tolerance = TRUNCATED_CONVERGENCE_TOLERANCE if is_truncated else CONVERGENCE_TOLERANCE
        return bool(np.sqrt(np.mean(change**2)) < tolerance)

    def _build_noise_smoother(self) -> Array:
        """Build the matrix that averages a spline over the measurement noise.

        The equations fit a function of the noisy position, whose expectation is the drift.
        """
        basis = self._basis
        if self.noise_variance is None:
            return np.eye(basis.size)
        offsets, weights = np.polynomial.hermite_e.hermegauss(HERMITE_NODE_COUNT)
        shifted_nodes = basis.nodes + np.sqrt(self.noise_variance) * offsets[:, None]
        rows = basis.build_extrapolating_matrix(shifted_nodes.ravel())
        rows = rows.reshape(HERMITE_NODE_COUNT, basis.size, basis.size)
        return basis.interpolator @ np.average(rows, axis=0, weights=weights)
