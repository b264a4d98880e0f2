"""The filter: one normal law of the factors for each mode, matched by its moments at every step.

All lanes run together. They must be close to the first, because nonlinear functions are evaluated
there and extended linearly to the others. Records give every array a constant offset, without which
the compiler cannot vectorise the loops over lanes.
"""

import math
from typing import Any

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_ordered_kernel
from driftvol.volatility.measurements import MEASUREMENT_NAMES
from driftvol.volatility.state_space.components.base import FACTOR_COUNT, FIRST_REGIME, JUMP_MODE

LANE_CAPACITY = 32  # of one pass; further parameters take further passes
NODE_COUNT = 7  # of the quadrature over the sum u, which reaches 3.75 standard deviations
NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(NODE_COUNT)
NODE_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
MEASUREMENT_POWER = 8  # of the Student-t kernel, with 15 degrees of freedom; cheap as an integer
MAX_SHOCK = 1e50  # keeps every density positive

# The rows of a mode's law: its probability, its regime's level, and the factors' moments.
WEIGHT, LEVEL, MEAN, COVARIANCE = 0, 1, 2, 2 + FACTOR_COUNT
ENTRIES = COVARIANCE + np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])  # in the order of tril_indices
LAW_SIZE = int(ENTRIES.max()) + 1
# Its stages in a step: before the return, after it, and after the factors' own step.
# A history has the return's effects as a fourth.
PREDICTED, FILTERED, PROPAGATED, EFFECTS = range(4)
# The rows of a return's effects. The first two weight a transition's probabilities.
ORDINARY, LARGE_JUMP, JUMP_SIZE, JUMP, SHOCK_SLOPE = range(EFFECT_COUNT := 5)
# The rows of the integrals over u: of 1, the node, its square, the bounded shock, that times the
# node, and the indicator of a jump.
_TOTAL, _FIRST, _SECOND, _SHOCK, _PRODUCT, _JUMP = range(_SUM_COUNT := 6)


def _define_record(*fields: Any, lanes: str = "", **lane_shapes: tuple[int, ...]) -> np.dtype:
    """Define a record of `fields`, and of arrays with a last axis of lanes."""
    shapes = dict.fromkeys(lanes.split(), ()) | lane_shapes
    arrays = [(name, float, (*shape, LANE_CAPACITY)) for name, shape in shapes.items()]
    # As np.record, its fields are attributes without compilation too.
    return np.dtype((np.record, np.dtype([*arrays, *fields], align=True)))


COEFFICIENTS = _define_record(
    *((name, float) for name in ("rounding_variance", "link_radius", "min_jump_weight")),
    *((name, float) for name in ("jump_curvature", "min_size", "mean_size")),
    lanes="shock_mean shift deviation peak jump_peak large_jump_probability bounded_mean "
    "bounded_precision level scale inverse_scale cauchy_peak",
    **dict.fromkeys(("decays", "floors", "loadings", "noise_variances"), (FACTOR_COUNT,)),
    **dict.fromkeys(
        ("return_weights", "biases", "precisions", "asymmetries"),
        (len(MEASUREMENT_NAMES),),
    ),
    curvatures=(2,),
    powers=(2,),
)
TRANSITION = _define_record(
    *((name, np.int64) for name in ("source", "target")),
    *((name, float, FACTOR_COUNT) for name in ("shift", "response", "variance")),
    probabilities=(2,),
)
MODE = _define_record(
    ("expansions", float, (NODE_COUNT, 8)),
    lanes="centre spread",
    **dict.fromkeys(("log_variances", "node_weights"), (NODE_COUNT,)),
    sums=(_SUM_COUNT,),
    effects=(EFFECT_COUNT,),
    gains=(FACTOR_COUNT,),
    laws=(3, LAW_SIZE),
    inflow=(LAW_SIZE,),
)


@compile_ordered_kernel
def _set_nodes(mode: Any, model: Any, link: Array, lane_count: int) -> None:
    """Set log V at the nodes, and their weights."""
    cell_count = len(link) - 1
    cells_per_unit = cell_count / (2 * model.link_radius)
    for index in range(NODE_COUNT):
        node = NODES[index]
        position = (mode.centre[0] + node * mode.spread[0]) * model.inverse_scale[0]
        position = position * cells_per_unit + cell_count / 2
        cell = np.uint64(min(max(0.0, position), cell_count - 1))
        following = cell + np.uint64(1)
        slope, offset = cells_per_unit, cell_count / 2 - cell
        if not 0 < position < cell_count:
            slope, offset = 0.0, 1.0 * (position > 0)
        for lane in range(lane_count):
            total = mode.centre[lane] + node * mode.spread[lane]
            rise = (slope * total + offset * model.scale[lane]) * (
                link[following, lane] - link[cell, lane]
            )
            total += model.level[lane] + model.scale[lane] * link[cell, lane]
            mode.log_variances[index, lane] = total + rise
            mode.node_weights[index, lane] = NODE_WEIGHTS[index]


@compile_ordered_kernel
def _weight_nodes(
    mode: Any, model: Any, value: float, kind: int, measurement: float, lane_count: int
) -> None:
    """Multiply the nodes' weights by the density of `measurement`, given the return `value`."""
    for index in range(NODE_COUNT):
        log_variance, first_weight = mode.log_variances[index, 0], model.return_weights[kind, 0]
        variance = math.exp(log_variance)
        total = variance + first_weight * value**2
        log_total, share, shock = math.log(total), variance / total, value / math.sqrt(total)
        root = 1 / math.sqrt(share)
        for lane in range(lane_count):
            change = mode.log_variances[index, lane] - log_variance
            rise = share * change + (model.return_weights[kind, lane] - first_weight) * shock**2
            precision = model.precisions[kind, lane] * root * (1 + (rise - change) / 2)
            mean = model.biases[kind, lane] + log_total + rise
            mean += model.asymmetries[kind, lane] * shock * (1 - rise / 2)
            error = (measurement - mean) * precision
            kernel = 1 + error * error / (2 * MEASUREMENT_POWER - 1)
            mode.node_weights[index, lane] *= precision / kernel**MEASUREMENT_POWER


@compile_ordered_kernel
def _integrate_return(mode: Any, model: Any, value: float, lane_count: int) -> None:
    """Set `mode.sums` for the return `value`, and its size at the middle node."""
    # Each call of exp or log has its own loop, so that the processor overlaps the calls.
    table = mode.expansions
    for index in range(NODE_COUNT):
        table[index, 0] = math.exp(mode.log_variances[index, 0])
    for index in range(NODE_COUNT):
        precision = 1 / (table[index, 0] + model.rounding_variance)
        root = math.sqrt(precision)
        shock = value * root - model.shock_mean[0]
        skewed = shock * model.deviation[0] + model.shift[0]
        table[index, 0] *= -precision * root / 2
        table[index, 1], table[index, 2] = root, skewed
        table[index, 3] = model.curvatures[np.uint64(skewed > 0), 0] * skewed**2
        table[index, 4] = 1 / (1 + table[index, 3])
        table[index, 5] = 1 / (1 + model.jump_curvature * shock**2)
    for index in range(NODE_COUNT):
        table[index, 6] = math.log(1 + table[index, 3])
    for index in range(NODE_COUNT):
        table[index, 7] = math.exp(
            -model.powers[np.uint64(table[index, 2] > 0), 0] * table[index, 6]
        )

    for index in range(NODE_COUNT):
        root_slope, first_root, side = table[index, 0], table[index, 1], table[index, 2] > 0
        excess, log_slope, first_kernel = table[index, 3], table[index, 4], table[index, 5]
        log_kernel, student, node = table[index, 6], table[index, 7], NODES[index]
        log_variance, square = (
            mode.log_variances[index, 0],
            (value * first_root - model.shock_mean[0]) ** 2,
        )
        exponent = model.powers[np.uint64(side), 0] * log_kernel
        kernel_slope = model.jump_curvature * first_kernel**2
        for lane in range(lane_count):
            root = first_root + root_slope * (mode.log_variances[index, lane] - log_variance)
            shock = value * root - model.shock_mean[lane]
            skewed = shock * model.deviation[lane] + model.shift[lane]
            curvature = model.curvatures[1, lane] if side else model.curvatures[0, lane]
            power = model.powers[1, lane] if side else model.powers[0, lane]
            change = log_kernel + log_slope * (curvature * skewed * skewed - excess)
            ordinary = student - student * (power * change - exponent)
            kernel = first_kernel - kernel_slope * (shock * shock - square)
            weight = root * mode.node_weights[index, lane]
            jump = (model.jump_peak[lane] * kernel + model.cauchy_peak[lane]) * (kernel * weight)
            density = model.peak[lane] * weight * ordinary + jump
            bounded = shock * kernel * density
            mode.sums[_TOTAL, lane] += density
            mode.sums[_FIRST, lane] += density * node
            mode.sums[_SECOND, lane] += density * (node * node)
            mode.sums[_SHOCK, lane] += bounded
            mode.sums[_PRODUCT, lane] += bounded * node
            mode.sums[_JUMP, lane] += jump

    middle = NODE_COUNT // 2
    root_slope, first_root = table[middle, 0], table[middle, 1]
    log_variance, square = mode.log_variances[middle, 0], (value * first_root) ** 2
    first_size, size_slope = math.log(1 + square), 1 / (1 + square)
    for lane in range(lane_count):
        root = first_root + root_slope * (mode.log_variances[middle, lane] - log_variance)
        size = first_size + size_slope * ((value * root) ** 2 - square)
        jump = mode.sums[_JUMP, lane] / mode.sums[_TOTAL, lane]
        mode.effects[JUMP_SIZE, lane], mode.effects[JUMP, lane] = size, jump
        mode.effects[LARGE_JUMP, lane] = jump * min(max(size - model.min_size, 0.0), 1.0)


@compile_ordered_kernel
def _project_factors(mode: Any, lane_count: int) -> None:
    """Set the mean and deviation of u, and each factor's regression on the standardised u."""
    for lane in range(lane_count):
        centre, variance = mode.laws[PREDICTED, LEVEL, lane], 0.0
        for row in range(FACTOR_COUNT):
            centre += mode.laws[PREDICTED, MEAN + row, lane]
            gain = 0.0
            for column in range(FACTOR_COUNT):
                gain += mode.laws[PREDICTED, ENTRIES[row, column], lane]
            mode.gains[row, lane] = gain
            variance += gain
        mode.centre[lane], mode.spread[lane] = centre, math.sqrt(variance)
        for row in range(FACTOR_COUNT):
            mode.gains[row, lane] *= 1 / mode.spread[lane]
        for row in range(_SUM_COUNT):
            mode.sums[row, lane] = 0.0


@compile_ordered_kernel
def _update_factors(mode: Any, model: Any, residual_variance: float, lane_count: int) -> None:
    """Condition the factors on `mode.sums`, and take their step, with leverage.

    The bounded shock is regressed on u, and has `residual_variance` about that line.
    """
    laws, sums = mode.laws, mode.sums
    for lane in range(lane_count):
        inverse, precision = 1 / sums[_TOTAL, lane], model.bounded_precision[lane]
        first, shock = sums[_FIRST, lane] * inverse, sums[_SHOCK, lane] * inverse
        second = sums[_SECOND, lane] * inverse - first * first + 1e-9
        product = (sums[_PRODUCT, lane] * inverse - shock * first) * precision
        shock, slope = (shock - model.bounded_mean[lane]) * precision, product / second
        mode.effects[SHOCK_SLOPE, lane] = slope
        mode.effects[ORDINARY, lane] = 1 - mode.effects[LARGE_JUMP, lane]
        laws[FILTERED, WEIGHT, lane] = laws[PREDICTED, WEIGHT, lane] * sums[_TOTAL, lane]
        laws[FILTERED, LEVEL, lane] = laws[PREDICTED, LEVEL, lane]
        shock_variance = product * slope + residual_variance
        for row in range(FACTOR_COUNT):
            gain, decay = mode.gains[row, lane], model.decays[row, lane]
            loading = model.loadings[row, lane]
            mean = laws[FILTERED, MEAN + row, lane] = (
                laws[PREDICTED, MEAN + row, lane] + gain * first
            )
            reversion = (1 - decay) * max(mean, model.floors[row, lane])
            laws[PROPAGATED, MEAN + row, lane] = mean - reversion + loading * shock
            by_loading = decay * gain * product + loading * shock_variance
            for column in range(FACTOR_COUNT):
                if column <= row:
                    index, other_gain = ENTRIES[row, column], mode.gains[column, lane]
                    covariance = laws[PREDICTED, index, lane] + gain * (second - 1) * other_gain
                    laws[FILTERED, index, lane] = covariance
                    covariance = decay * covariance + loading * product * other_gain
                    covariance *= model.decays[column, lane]
                    covariance += by_loading * model.loadings[column, lane]
                    if column == row:
                        covariance += model.noise_variances[row, lane]
                    laws[PROPAGATED, index, lane] = covariance


@compile_ordered_kernel
def _add_transition(source: Any, transition: Any, target: Any, lane_count: int) -> None:
    """Add to the inflow of `target` the raw moments that `transition` carries from `source`."""
    laws, shift, response = source.laws, transition.shift, transition.response
    for lane in range(lane_count):
        weight, size = 0.0, source.effects[JUMP_SIZE, lane]
        for kind in range(2):
            weight += source.effects[kind, lane] * transition.probabilities[kind, lane]
        weight *= laws[FILTERED, WEIGHT, lane]
        target.inflow[WEIGHT, lane] += weight
        target.inflow[LEVEL, lane] += weight * laws[FILTERED, LEVEL, lane]
        means = (
            laws[PROPAGATED, MEAN, lane] + shift[0] + response[0] * size,
            laws[PROPAGATED, MEAN + 1, lane] + shift[1] + response[1] * size,
            laws[PROPAGATED, MEAN + 2, lane] + shift[2] + response[2] * size,
        )
        for row in range(FACTOR_COUNT):
            target.inflow[MEAN + row, lane] += weight * means[row]
            for column in range(FACTOR_COUNT):
                if column <= row:
                    index = ENTRIES[row, column]
                    moment = laws[PROPAGATED, index, lane] + means[row] * means[column]
                    if column == row:
                        moment += transition.variance[row]
                    target.inflow[index, lane] += weight * moment


@compile_ordered_kernel
def _collect_inflow(mode: Any, total: Array, lane_count: int) -> None:
    """Convert the raw moments of the inflow to the predicted law, with weights over `total`."""
    laws, inflow = mode.laws, mode.inflow
    for lane in range(lane_count):
        inverse = 1 / inflow[WEIGHT, lane]
        laws[PREDICTED, WEIGHT, lane] = inflow[WEIGHT, lane] / total[lane]
        laws[PREDICTED, LEVEL, lane] = inflow[LEVEL, lane] * inverse
        for row in range(FACTOR_COUNT):
            mean = laws[PREDICTED, MEAN + row, lane] = inflow[MEAN + row, lane] * inverse
            for column in range(FACTOR_COUNT):
                if column <= row:
                    index = ENTRIES[row, column]
                    product = mean * laws[PREDICTED, MEAN + column, lane]
                    laws[PREDICTED, index, lane] = inflow[index, lane] * inverse - product


@compile_ordered_kernel
def run_filter(
    returns: Array,
    measurements: Array,
    coefficients: Array,
    link: Array,
    levels: Array,
    transitions: Array,
    modes: Array,
    history: Array,
) -> Array:
    """Filter `returns`, from the predicted laws in `modes`, which end as those of the next step.

    Parameters
    ----------
    returns, measurements : ndarray, shape (n,) and (n, 2 or 0)
        NaN where missing.
    coefficients, transitions, modes : ndarray
        Records of the types COEFFICIENTS (one), TRANSITION and MODE.
    link, levels : ndarray, shape (nodes, lanes) and (regimes, lanes)
    history : ndarray of zeros, shape (n or 0, modes, 4, LAW_SIZE)
        It gets the stages of the first lane's laws and then the effects, for each possible mode.

    Returns
    -------
    ndarray, shape (n, lanes)
        The predictive densities, up to a constant factor where there is a measurement.
    """
    model, lane_count = coefficients[0], link.shape[1]
    densities, total = np.zeros((len(returns), lane_count)), np.empty(lane_count)
    min_inflow = np.zeros(len(modes))
    for time in range(len(returns)):
        value = returns[time]
        for index in range(len(modes)):
            mode = modes[index]
            if mode.laws[PREDICTED, WEIGHT, 0] == 0:
                continue
            _project_factors(mode, lane_count)
            if math.isnan(value):
                for lane in range(lane_count):
                    mode.sums[_TOTAL, lane] = mode.sums[_SECOND, lane] = 1.0
                    mode.sums[_SHOCK, lane] = model.bounded_mean[lane]
                    mode.effects[LARGE_JUMP, lane] = model.large_jump_probability[lane]
                    mode.effects[JUMP_SIZE, lane] = model.mean_size
                    mode.effects[JUMP, lane] = 0.0
            else:
                value = min(max(value, -MAX_SHOCK), MAX_SHOCK)
                _set_nodes(mode, model, link, lane_count)
                for kind in range(measurements.shape[1]):
                    if not math.isnan(measurements[time, kind]):
                        _weight_nodes(
                            mode, model, value, kind, measurements[time, kind], lane_count
                        )
                _integrate_return(mode, model, value, lane_count)
            _update_factors(mode, model, 1.0 * math.isnan(value), lane_count)
            for lane in range(lane_count):
                densities[time, lane] += mode.laws[FILTERED, WEIGHT, lane]
            if len(history):
                for row in range(LAW_SIZE):
                    for stage in range(3):
                        history[time, index, stage, row] = mode.laws[stage, row, 0]
                for row in range(EFFECT_COUNT):
                    history[time, index, EFFECTS, row] = mode.effects[row, 0]
                history[time, index, EFFECTS, SHOCK_SLOPE] /= mode.spread[0]

        for index in range(len(transitions)):
            move = transitions[index]
            source, probability = modes[move.source], 0.0
            for kind in range(2):
                probability += source.effects[kind, 0] * move.probabilities[kind, 0]
            if probability * source.laws[PREDICTED, WEIGHT, 0] > 0:
                _add_transition(source, move, modes[move.target], lane_count)
        # An improbable aftermath of a jump is dropped, which saves half the time of most steps.
        total[:], min_inflow[JUMP_MODE] = 0.0, model.min_jump_weight * densities[time, 0]
        for index in range(len(modes)):
            if modes[index].inflow[WEIGHT, 0] > min_inflow[index]:
                for lane in range(lane_count):
                    total[lane] += modes[index].inflow[WEIGHT, lane]
        for index in range(len(modes)):
            mode = modes[index]
            if mode.inflow[WEIGHT, 0] > min_inflow[index]:
                _collect_inflow(mode, total, lane_count)
            else:
                mode.laws[PREDICTED, WEIGHT, 0] = 0.0
            if index >= FIRST_REGIME:
                for lane in range(lane_count):
                    mode.laws[PREDICTED, LEVEL, lane] = levels[index - FIRST_REGIME, lane]
            if mode.inflow[WEIGHT, 0] > 0:
                for lane in range(lane_count):
                    for row in range(LAW_SIZE):
                        mode.inflow[row, lane] = 0.0
    return densities
