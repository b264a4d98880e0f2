"""The compiled Gaussian filter, which records the Jacobian of each of its operations."""

from typing import NamedTuple, Self

import numpy as np

from driftvol.drift.components.boundary import limit_moments
from driftvol.drift.components.exposure import set_blur_covariance
from driftvol.drift.components.noise import add_noise_variances
from driftvol.drift.components.outliers import compute_robust_terms
from driftvol.drift.likelihoods.prediction import (
    estimate_passage_law,
    linearise_model,
    take_continuous_step,
    take_euler_step,
)
from driftvol.drift.workspace import (
    Workspace,
    count_dimensions,
    count_sizes,
    get_sizes,
    locate_hidden_inputs,
)
from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel
from driftvol.numerics.elementary import compute_log
from driftvol.numerics.small_matrices import (
    add_congruent,
    add_congruent_tangent,
    compute_packed_index,
    copy_matrix,
    factor_matrix,
)

# In ranges of the data. Curves can be explosive where there are no data. A larger prediction is
# replaced with one that spans the range, so that it does not spoil the rest of its track.
MAX_STEP_SIZE = 3.0
MIN_INNOVATION_VARIANCE = 1e-30  # in squared ranges of the data: the rounding error of a state
MISSING_VARIANCE = 1e30  # of the error of a missing observation, which then changes nothing


class Tape(NamedTuple):
    """What the filter records for m steps. It has an entry for each sub-step and track start.

    Attributes
    ----------
    jacobians : ndarray, shape (entries, moments + k (k + 3) / 2, inputs)
        Of the moments after each entry. At an observation there follow those of its predicted mean
        and packed covariance, both whitened.
    positions, points : ndarray, shape (entries, points, d)
        Of the quadrature points, in knot intervals and in standard units.
    laws : ndarray, shape (entries or 0, 3, n, n + 1)
        The transition; and the covariance and the mean, before and after the update.
    last_entries : ndarray of int, shape (m,)
    residuals : ndarray, shape (m, k)
        The whitened innovations.
    whiteners : ndarray, shape (m, k, k)
        The inverse Cholesky roots of their covariances.
    weights, log_densities : ndarray, shape (m,)
        The weight is below 1 for an outlier. The density omits the factors of 2 pi.
    """

    jacobians: Array
    positions: Array
    points: Array
    laws: Array
    last_entries: Array
    residuals: Array
    whiteners: Array
    weights: Array
    log_densities: Array

    @classmethod
    def allocate(cls, work: Workspace, steps: tuple[Array, ...], has_laws: bool = False) -> Self:
        """Allocate the tape for these arguments of `run_filter`."""
        (count, k), entry_count = steps[0].shape, steps[4].sum() + np.count_nonzero(~steps[3])
        sizes, n = count_sizes(*map(int, work["sizes"])), int(work["sizes"][0])
        entries = (np.empty((entry_count, sizes[a], sizes[b])) for a, b in ("rw", "qd", "qd"))
        laws = np.zeros((entry_count * has_laws, 3, n, n + 1))
        shapes = (count, k), (count, k, k), count, count
        return cls(*entries, laws, np.empty(count, np.intp), *map(np.empty, shapes))  # type: ignore[call-arg]


@compile_kernel
def _begin_track(work: Workspace) -> None:
    """Set the law of a first true state: that of the first recorded states, less their errors."""
    n, k, _, width = count_dimensions(work)
    copy_matrix(work.first_covariance, work.covariance, n)
    for i in range(n):
        work.state[i] = work.first_mean[i]
        for j in range(i + 1):
            for parameter in range(1, locate_hidden_inputs(work)[0]):
                entry = compute_packed_index(i, j), locate_hidden_inputs(work)[1] + parameter
                work.covariance_tangent[entry] = work.hidden_tangents[parameter, 2, i, j]
    for i in range(k):
        for j in range(k):
            is_spread = work.noise[i, i] < work.first_covariance[i, i]
            is_spread &= work.noise[j, j] < work.first_covariance[j, j]
            work.covariance[i, j] = is_spread * (work.covariance[i, j] - work.noise[i, j])
            row = compute_packed_index(i, j)
            for index in range(width):
                work.covariance_tangent[row, index] = -work.noise_tangent[row, index] * is_spread


@compile_kernel
def _whiten_innovation(work: Workspace, k: int) -> float:
    """Whiten `work.innovation` into `work.vector`, and return its squared length."""
    for i in range(k):
        work.floors[i] = MIN_INNOVATION_VARIANCE
        for j in range(k):
            work.product[i, j] = work.covariance[i, j] + work.noise[i, j]
    factor_matrix(work.product, work.floors, work.root, work.inverse, k)
    square = 0.0
    for i in range(k):
        work.vector[i] = 0.0
        for j in range(i + 1):
            work.vector[i] += work.inverse[i, j] * work.innovation[j]
        square += work.vector[i] ** 2
    return square


@compile_kernel
def _score_observation(work: Workspace) -> tuple[float, float]:
    """Compute an observation's weight and log density, and its rows of `work.jacobian`."""
    n, k, moment_count, width = count_dimensions(work)
    weight, log_density = compute_robust_terms(_whiten_innovation(work, k), work.outlier_limit, k)
    jacobian = work.jacobian
    for i in range(k):
        log_density -= compute_log(work.root[i, i])
        for j in range(i + 1):
            for index in range(width):
                jacobian[moment_count + i, index] += (
                    work.inverse[i, j] * work.mean_tangent[j, index]
                )
    first_row = moment_count + k
    add_congruent_tangent(work.inverse, work.covariance_tangent, jacobian, first_row, k, k, width)
    add_congruent_tangent(work.inverse, work.noise_tangent, jacobian, first_row, k, k, width)
    if weight < 1:  # so that the filter follows a jump, and does not reject all that comes after
        inflation, d = 1 / np.sqrt(weight), get_sizes(work)[1]
        for i in range(n):
            for j in range(n):
                work.covariance[i, j] *= inflation if i < d and j < d else 1.0
    return weight, log_density


@compile_kernel
def _update_state(work: Workspace) -> None:
    """Apply the Kalman update, in Joseph's form, and write the moments' rows of the Jacobian."""
    (n, k, _, width), jacobian = count_dimensions(work), work.jacobian
    _whiten_innovation(work, k)
    # `spread` is the inverse covariance of the innovation, and `shift` their product.
    for i in range(k):
        work.shift[i] = 0.0
        for j in range(k):
            work.shift[i] += work.inverse[j, i] * work.vector[j]
            work.spread[i, j] = 0.0
            for a in range(k):
                work.spread[i, j] += work.inverse[a, i] * work.inverse[a, j]
    for i in range(n):  # `factor` is I - gain, in a form that is exactly zero without noise
        for j in range(n):
            gain = complement = 0.0
            for a in range(k if j < k else 0):
                gain += work.covariance[i, a] * work.spread[a, j]
                complement += work.noise[i, a] * work.spread[a, j]
            work.gain[i, j], work.factor[i, j] = gain, complement if i < k else (i == j) - gain
            work.state[i] += gain * work.innovation[j]
    for i in range(n):
        for j in range(n):
            factor, gain = work.factor[i, j], work.gain[i, j]
            for index in range(width):
                jacobian[i, index] += factor * work.mean_tangent[j, index]
            for a in range(k):
                row = compute_packed_index(j, a)
                for index in range(width):
                    change = factor * work.covariance_tangent[row, index]
                    change -= gain * work.noise_tangent[row, index]
                    jacobian[i, index] += change * work.shift[a]
    add_congruent_tangent(work.factor, work.covariance_tangent, jacobian, n, n, n, width)
    add_congruent_tangent(work.gain, work.noise_tangent, jacobian, n, n, k, width)
    copy_matrix(work.covariance, work.product, n)
    for i in range(n):
        for j in range(n):
            work.covariance[i, j] = 0.0
    add_congruent(work.factor, work.product, work.covariance, n, n)
    add_congruent(work.gain, work.noise, work.covariance, n, k)


@compile_kernel
def _predict_state(work: Workspace, coefficients: Array, duration: float) -> bool:
    """Advance the state by one sub-step of `duration`, and tell whether it stays in bounds."""
    n, k, moment_count, width = count_dimensions(work)
    for row in range(moment_count + k * (k + 3) // 2):
        for index in range(width):
            work.jacobian[row, index] = 0.0
            if row < n:
                work.mean_tangent[row, index] = 0.0
            if row < moment_count - n:
                work.covariance_tangent[row, index] = 0.0
    for i in range(n):
        work.centre[i] = work.previous_mean[i] = work.state[i]
    copy_matrix(work.covariance, work.spread, n)
    for stage in range(1 if work.is_euler or not duration else 2):
        if stage:
            estimate_passage_law(work, duration, n)
        linearise_model(work, coefficients)
    if not duration:
        return True
    if work.is_euler:
        take_euler_step(work, duration)
    else:
        take_continuous_step(work, duration)
    square = 0.0
    for i in range(n):
        square += (work.state[i] - work.previous_mean[i]) ** 2 + abs(work.covariance[i, i])
    return square < MAX_STEP_SIZE**2


@compile_kernel
def _reset_state(work: Workspace, start: Array, step: int, variance: float) -> None:
    """Put the observed coordinates at `start[step]`, and give a hidden one its first law."""
    n, k, _, _ = count_dimensions(work)
    for i in range(n):
        is_observed = i < k and not np.isnan(start[step, i])
        work.state[i] = start[step, i] if is_observed else work.first_mean[i]
        for j in range(n):
            work.covariance[i, j] = (i == j) * (variance if i < k else work.first_covariance[i, i])


@compile_kernel
def _record_law(work: Workspace, laws: Array, entry: int, stage: int) -> None:
    """Write the transition, and the state's law at this `stage`, if the tape has `laws`."""
    n = get_sizes(work)[0]
    for i in range(n if len(laws) else 0):
        laws[entry, stage, i, n] = work.state[i]
        for j in range(n):
            laws[entry, 0, i, j] = work.mean_tangent[i, j]
            laws[entry, stage, i, j] = work.covariance[i, j]


@compile_kernel
def _set_innovation(work: Workspace, observations: Array, step: int) -> None:
    for i in range(get_sizes(work)[2]):
        work.innovation[i] = observations[step, i] - work.state[i]
        if np.isnan(observations[step, i]):
            work.innovation[i], work.noise[i, i] = 0.0, MISSING_VARIANCE


@compile_kernel
def run_filter(
    work: Workspace,
    coefficients: Array,
    steps: tuple[Array, Array, Array, Array, Array],
    effects: Array,
    tape: Tape,
) -> None:
    """Filter m steps from the state in `work`, and fill `tape`.

    `steps` has the starts and ends (m, k), the durations, whether each step follows the one before
    it, and the numbers of sub-steps. An end may be NaN. `effects` has shape (m or 0, k, d + 2).
    """
    (n, k, moment_count, width), d = count_dimensions(work), get_sizes(work)[1]
    start, end, dt, follows, substep_counts = steps
    entry = 0
    for step in range(len(dt)):
        count = substep_counts[step]
        for i in range(k if len(effects) else 0):
            for index in range(d + 2):
                work.effects[i, index] = effects[step, i, index]
        for substep in range(1 if follows[step] else 0, count + 1):
            duration = dt[step] / count if substep else 0.0
            if not substep:
                _reset_state(work, start, step, 0.0)
            while not _predict_state(work, coefficients, duration):
                _reset_state(work, start, step, 1.0)
                duration = 0.0
            if substep:
                limit_moments(work, substep == count)
            for point in range(2 * d + 1):
                for i in range(d):
                    tape.positions[entry, point, i] = work.positions[point, i]
                    tape.points[entry, point, i] = work.points[point, i]
            if 0 < substep < count:
                _record_law(work, tape.laws, entry, 1)
                for index in range(width):
                    for i in range(n):
                        work.jacobian[i, index] = work.mean_tangent[i, index]
                    for row in range(n, moment_count):
                        work.jacobian[row, index] = work.covariance_tangent[row - n, index]
            else:
                set_blur_covariance(work)
                add_noise_variances(work)
                if not substep:
                    _begin_track(work)
                    _set_innovation(work, start, step)
                else:
                    _set_innovation(work, end, step)
                    tape.weights[step], tape.log_densities[step] = _score_observation(work)
                    tape.last_entries[step] = entry
                    for i in range(k):
                        tape.residuals[step, i] = work.vector[i]
                        for j in range(k):
                            tape.whiteners[step, i, j] = work.inverse[i, j]
                _record_law(work, tape.laws, entry, 1)
                _update_state(work)
            _record_law(work, tape.laws, entry, 2)
            for row in range(moment_count + k * (k + 3) // 2):
                for index in range(width):
                    tape.jacobians[entry, row, index] = work.jacobian[row, index]
            entry += 1
