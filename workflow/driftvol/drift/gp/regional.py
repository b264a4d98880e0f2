"""Fitting one connected region of states, with the transition scheme that its data need."""

from dataclasses import replace

import numpy as np

from driftvol.datasets.increments import Increments
from driftvol.drift.gp.equations import EquationTerms, LocatedIncrements
from driftvol.drift.gp.final_system import FinalSystem
from driftvol.drift.gp.region_data import RegionData
from driftvol.drift.gp.result import RegionResult, RegionUncertainty
from driftvol.drift.gp.reweighting import ReweightingSolver
from driftvol.drift.gp.scoring import ScoringSolver
from driftvol.drift.gp.splines import SplineBasis
from driftvol.drift.measurement import Measurement
from driftvol.drift.transitions.schemes import (
    REFERENCE_INCREMENT_COUNT,
    EulerScheme,
    TransitionScheme,
)
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import add_prior, compute_plausible_features
lazy from driftvol.drift.gp import compiled

# With measurement noise, the instruments do not see relaxation that is complete within a step, as
# in each well of a double well. Its rate is taken to be up to this multiple of the mixing rate.
# Chosen during development.
MIXING_RATIO = 5
# Noise that makes short steps look long anticorrelates the regression's residuals by more than
# this. Chosen during development.
MIN_EXPLAINING_CORRELATION = 0.07
# At long steps a barely significant correlation implies large noise, and so a large error if it is
# a false positive. This limit is stricter than at short steps. Chosen during development.
LONG_STEP_NOISE_Z_SCORE = 3.3


def fit_region(
    data: Increments, scheme: TransitionScheme, measurement: Measurement
) -> RegionResult:
    """Fit the drift and diffusion, with `scheme` if it is accurate and else the exact likelihood.

    A first iteration estimates the step as a fraction of the relaxation time. Measurement noise
    makes steps look long too, so a regression of steps on states then tests for it. That
    regression's residuals are uncorrelated for every Markov process, at any step.
    """
    region = RegionData(data, SplineBasis.from_increments(data, measurement.period), measurement)
    has_noise = _resolve_noise_option(region)
    solver = ReweightingSolver(region, scheme, has_noise)
    solver.run_iteration()
    if not (solver.is_accurate() or measurement.exposure):
        is_resolved = solver.is_accurate(count=REFERENCE_INCREMENT_COUNT) and not solver.has_noise
        regression = ReweightingSolver(region, EulerScheme(), has_noise)
        regression.run_iteration()
        is_noise_insignificant = regression.autocorrelation.z_scores[0] > -LONG_STEP_NOISE_Z_SCORE
        if has_noise is None and regression.has_noise and is_noise_insignificant:
            regression = ReweightingSolver(region, EulerScheme(), has_noise=False)
            regression.run_iteration()
        is_long = regression.noise_variance is None
        if not is_long:
            solver.has_noise, solver.converged = regression.has_noise, False
            solver.run_iterations()
            is_noise_strong = regression.autocorrelation.values[0] < -MIN_EXPLAINING_CORRELATION
            is_short = solver.is_accurate(MIXING_RATIO * solver.compute_mixing_rate())
            is_long = not measurement.period and not (
                is_short and (is_noise_strong or not region.can_test_noise)
            )
        elif solver.has_noise:
            solver = ReweightingSolver(region, scheme, has_noise=False)
        if is_long and (scoring := _create_scoring_solver(data, measurement, region, regression)):
            if result := scoring.fit(solver.noise_curve, bool(solver.has_noise), is_resolved):
                return result
            solver.run_iterations()
            return replace(solver.build_result(), converged=False)
    solver.run_iterations()
    return solver.build_result()


def _create_scoring_solver(
    data: Increments, measurement: Measurement, region: RegionData, regression: ReweightingSolver
) -> ScoringSolver | None:
    """Start the exact fit from `regression`, or return None if no grid resolves the steps."""
    basis, mean_step = region.basis, regression.state.drift
    if basis.is_logarithmic and mean_step is not None:
        # The singularity was located from the midpoints of steps, which at long steps puts it too
        # near the data by about half the mean step from that edge.
        shift = abs(mean_step[1 if basis.centre < basis.low else -2]) / 2
        basis = basis.with_singularity(basis.centre + np.copysign(shift, basis.centre - basis.low))
        region = RegionData(data, basis, measurement)
        regression = ReweightingSolver(region, EulerScheme(), has_noise=False)
        regression.run_iteration()
    return ScoringSolver.create(region, regression.state)


def _resolve_noise_option(region: RegionData) -> bool | None:
    """Tell whether the variance of the noise is to be estimated; None if a test is to decide."""
    measurement = region.measurement
    if measurement.noise_deviation is not None or not region.can_test_noise:
        return False
    # Blur and noise have opposite effects on the test's correlation.
    return True if measurement.noise is None and measurement.exposure else measurement.noise


def add_region_uncertainty(result: RegionResult, data: Increments) -> RegionResult:
    """Replace the system in `result`, which was fitted to `data`, with its uncertainty."""
    system = result.system
    if system is None:
        return result
    region = RegionData(data, result.drift.basis, Measurement())
    posterior, output_map, priors = system.posterior, system.output_map, region.priors
    equations = system.design, system.response
    # The pointwise band allows for the smoothing of any kink, step or bump that may be present.
    features = compute_plausible_features(
        *equations, priors.linear_factor, priors.drift_factors, priors.local_features
    )
    smoothed_out = output_map @ (features - posterior.gain @ (system.design @ features))
    feature_bias = np.abs(region.basis.node_matrix @ smoothed_out * priors.feature_windows)
    # A simultaneous band must allow for structure that is too small to be detected.
    extended = add_prior(*equations, posterior, priors.brownian_factor)
    bias = extended.mean - posterior.mean
    conservative = output_map @ (extended.covariance + np.outer(bias, bias)) @ output_map.T
    uncertainty = RegionUncertainty(
        _compute_excess_covariance(system, region), conservative, feature_bias.max(axis=1)
    )
    return replace(result, system=None, uncertainty=uncertainty)


def _compute_excess_covariance(system: FinalSystem, region: RegionData) -> Array:
    """Compute the cluster-robust covariance, less the covariance that the equations assumed."""
    if system.state is None or system.whitener is None or system.score_covariance is None:
        return np.zeros_like(system.output_map)
    state = replace(system.state, drift=system.posterior.mean)

    def sum_products(chunk: LocatedIncrements) -> Array:
        terms = EquationTerms(chunk, state)
        scores, states = terms.compute_weights() * terms.residual, terms.instrument_states
        return compiled.sum_cluster_products(states.position, scores, chunk.bounds, states.size)

    excess = sum(region.map_chunks(sum_products, "Computing bands"), -system.score_covariance)
    influence = system.output_map @ system.posterior.gain @ system.whitener
    return influence @ excess @ influence.T
