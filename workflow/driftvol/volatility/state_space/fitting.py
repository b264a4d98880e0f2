"""Fitting the model to the standardised returns of one series."""

from dataclasses import replace

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.persistence import fit_persistence
from driftvol.volatility.state_space import parameters as index
from driftvol.volatility.state_space.grid import BLOCK_SIZE, Grid
from driftvol.volatility.state_space.likelihood import SegmentSample
from driftvol.volatility.state_space.model import Model
from driftvol.volatility.state_space.observations import Observations
from driftvol.volatility.state_space.optimiser import ParameterPosterior, find_mode
from driftvol.volatility.state_space.priors import (
    LOWER_BOUNDS,
    PRIOR_DEVIATION,
    PRIOR_MEAN,
    UPPER_BOUNDS,
    invert_precision,
    update_prior_variance,
)
from driftvol.volatility.state_space.ranges import RangeLaw

# All chosen during development.
# A long series is fitted on samples of increasing size: (count, length) of evenly spaced segments.
# The fast component is tested on the second. The last two are 1/8 of the series and all of it.
FIRST_SEGMENTS, SECOND_SEGMENTS, THIRD_SEGMENT_COUNT, GROWTH_FACTOR = (16, 2048), (64, 4096), 64, 8
# A Newton step ends the fit of a later sample, unchecked, if it predicts a gain below this multiple
# of the steps beyond the second sample. From that sample's mode, twice as much is expected.
UNCHECKED_GAIN = 2e-5
WINSOR_LEVEL = 0.995  # of the pilot's squares, so that a bad price does not bias the persistence
INITIAL_TAIL, INITIAL_LOG_JUMP_PROBABILITY, INITIAL_REDRAW_COUNT = 0.05, -7.0, 0.6
INITIAL_FAST_VARIANCE = 0.01
# Of the score test that adds the fast component, and of that test on the first of several samples.
MIN_FAST_Z_SCORE, MIN_EARLY_FAST_Z_SCORE = 1.2, 3.0
RANGE_ROUND_COUNT = 3  # of EM steps on the law of the high-low ranges, after the first
MIXING_LOG_REDRAW_PROBABILITY = -1e-4  # the score kernel divides by 1 - probability


def fit_observations(observations: Observations) -> ParameterPosterior:
    """Find the posterior mode. Without persistence, V is independent between returns."""
    full = SegmentSample.from_observations(observations)
    first, second = (full.select_segments(*shape) for shape in (FIRST_SEGMENTS, SECOND_SEGMENTS))
    model, free, prior_mean = _initialise_model(observations, np.concatenate(second.segments))
    start = ParameterPosterior(first.evaluate_model(model), free, prior_mean, PRIOR_DEVIATION**2)
    posterior = _update_range_law(find_mode(first.evaluate_model, start), first)
    unchecked_gain = UNCHECKED_GAIN * (full.step_count - second.step_count)
    if first is not second:
        posterior = _add_fast_component(posterior, first, MIN_EARLY_FAST_Z_SCORE)
        posterior = _refit_on_sample(posterior, second, unchecked_gain)
    posterior = _add_fast_component(posterior, second, MIN_FAST_Z_SCORE)
    for _ in range(RANGE_ROUND_COUNT):
        posterior = _update_range_law(posterior, second)
    third = full.select_segments(
        THIRD_SEGMENT_COUNT, full.step_count // (GROWTH_FACTOR * THIRD_SEGMENT_COUNT)
    )
    if third.step_count > 2 * second.step_count:
        posterior = _refit_on_sample(posterior, third, unchecked_gain)
    return posterior if second is full else _refit_on_sample(posterior, full, unchecked_gain)


def _refit_on_sample(
    posterior: ParameterPosterior, sample: SegmentSample, unchecked_gain: float
) -> ParameterPosterior:
    """Find the mode for `sample`, starting from the `posterior` of a smaller sample."""
    start = replace(posterior, evaluation=sample.evaluate_model(posterior.evaluation.model))
    start = replace(start, prior_variance=update_prior_variance(start.quadratic, start.free))
    return find_mode(sample.evaluate_model, start, unchecked_gain)


def _add_fast_component(
    posterior: ParameterPosterior, sample: SegmentSample, min_z_score: float
) -> ParameterPosterior:
    """Add the fast component to a persistent model if its score test passes, and fit again."""
    model = posterior.evaluation.model
    if not model.is_persistent or posterior.free[index.FAST_VARIANCE]:
        return posterior
    step = INITIAL_FAST_VARIANCE * (np.arange(index.PARAMETER_COUNT) == index.FAST_VARIANCE)
    extended = sample.evaluate_model(model.move_parameters(step))
    candidate = replace(posterior, evaluation=extended, free=posterior.free | (step > 0))
    if not _compute_fast_z_score(candidate) > min_z_score:
        return posterior
    candidate.free[index.FAST_PERSISTENCE] = True
    return find_mode(sample.evaluate_model, candidate)


def _update_range_law(posterior: ParameterPosterior, sample: SegmentSample) -> ParameterPosterior:
    """Update the law of the high-low ranges by an EM step, if there are any, and fit again."""
    model, data = posterior.evaluation.model, sample.observations
    values, ranges = data.level_values, data.level_ranges
    if ranges is None or not model.is_persistent:
        return posterior
    counts = sample.count_states(model)
    law = RangeLaw.from_counts(values, ranges, np.exp(model.log_variances), counts)
    evaluation = sample.evaluate_model(replace(model, range_law=law))
    return find_mode(sample.evaluate_model, replace(posterior, evaluation=evaluation))


def _initialise_model(observations: Observations, levels: Array) -> tuple[Model, Array, Array]:
    """Return the first model, the mask of its free parameters, and their prior means."""
    squares = observations.squared_level_values[levels[levels > 0]]
    persistence = fit_persistence(np.minimum(squares, np.quantile(squares, WINSOR_LEVEL)))
    prior_mean = PRIOR_MEAN.copy()
    # The prior mean is a return of zero, clipped to half a scale from the centre.
    prior_mean[index.MEAN] = np.clip(-observations.centre / observations.scale, -0.5, 0.5)
    parameters = np.clip(PRIOR_MEAN, LOWER_BOUNDS, UPPER_BOUNDS)
    parameters[index.FAST_VARIANCE] = 0
    parameters[index.LOG_JUMP_PROBABILITY] = INITIAL_LOG_JUMP_PROBABILITY
    free = np.zeros(index.PARAMETER_COUNT, dtype=bool)
    free[[index.MEAN, index.LOG_JUMP_PROBABILITY, index.LOG_JUMP_SCALE]] = True
    free[index.DENSITY] = True
    if persistence.white_noise_probability > 1 / 2:
        grid = Grid.from_quantiles(squares)
        parameters[index.LOG_REDRAW_PROBABILITY] = MIXING_LOG_REDRAW_PROBABILITY
        parameters[index.LOG_STEP_VARIANCE] = LOWER_BOUNDS[index.LOG_STEP_VARIANCE]
    else:
        grid = Grid.from_blocks(squares, persistence.compute_within_fraction(BLOCK_SIZE))
        time = persistence.autocorrelation_time * len(levels) / len(squares)
        # An AR(1) process with unit variance has steps of variance 4 / autocorrelation time.
        variance = 4 / time / (grid.standardised[1] - grid.standardised[0]) ** 2
        parameters[index.LOG_STEP_VARIANCE] = prior_mean[index.LOG_STEP_VARIANCE] = np.log(variance)
        parameters[index.LOG_REDRAW_PROBABILITY] = np.log(INITIAL_REDRAW_COUNT / time)
        parameters[index.TAIL] = INITIAL_TAIL
        free[[index.SKEW, index.TAIL, index.WARP, index.LEVERAGE]] = True
        free[[index.LOG_STEP_VARIANCE, index.LOG_REDRAW_PROBABILITY]] = True
    return Model(grid, parameters, observations.rounding_variance), free, prior_mean


def _compute_fast_z_score(posterior: ParameterPosterior) -> float:
    """Compute the fast variance after one Newton step, over its standard error."""
    information, lane = posterior.evaluation.information, index.FAST_VARIANCE
    row = invert_precision(information, posterior.prior_variance, posterior.free)[lane]
    estimate = INITIAL_FAST_VARIANCE + row @ posterior.quadratic.posterior_gradient
    return float(estimate / np.sqrt(row[lane]))
