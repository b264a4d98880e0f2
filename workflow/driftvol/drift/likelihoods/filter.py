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
from driftvol.drift.workspace import Workspace, count_dimensions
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


class Tape(NamedTuple):
    """What the filter records for m steps. It has an entry for each sub-step and track start.

    Attributes
    ----------
    jacobians : ndarray, shape (entries, moments + k (k + 3) / 2, inputs)
        Of the moments after each entry. At an observation there follow those of its predicted mean
        and packed covariance, both whitened.
    positions : ndarray, shape (entries, points, n)
        Of the quadrature points.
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
    last_entries: Array
    residuals: Array
    whiteners: Array
    weights: Array
    log_densities: Array

    @classmethod
    def allocate(cls, work: Workspace, steps: tuple[Array, ...]) -> Self:
        """Allocate the tape for these arguments of `run_filter`."""
        (count, k), entry_count = steps[0].shape, steps[4].sum() + np.count_nonzero(~steps[3])
        entries = (np.empty((entry_count, *work[name].shape)) for name in ("jacobian", "positions"))
        shapes = (count, k), (count, k, k), count, count
        return cls(*entries, np.empty(count, np.intp), *map(np.empty, shapes))  # type: ignore[call-arg]


@compile_kernel
def _begin_track(work: Workspace) -> None:
    """Set the law of a first true state: that of the first recorded states, less their errors."""
    n, k, _, width = count_dimensions(work)
    copy_matrix(work.first_covariance, work.covariance, n)
    for i in range(n):
        work.state[i] = work.first_mean[i]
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
        inflation = 1 / np.sqrt(weight)
        for i in range(n):
            for j in range(n):
                work.covariance[i, j] *= inflation
    return weight, log_density


@compile_kernel
def _update_state(work: Workspace) -> None:
    """Apply the Kalman update, in Joseph's form, and write the moments' rows of the Jacobian."""
    (n, k, _, width), jacobian = count_dimensions(work), work.jacobian
    _whiten_innovation(work, k)
    for i in range(
        k
    ):  # `spread` is the inverse covariance of the innovation, `shift` their product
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
    n, _, moment_count, width = count_dimensions(work)
    for row in range(len(work.jacobian)):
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
        work.state[i] = start[step, i] if i < k else work.first_mean[i]
        for j in range(n):
            work.covariance[i, j] = (i == j) * (variance if i < k else work.first_covariance[i, i])


@compile_kernel
def run_filter(
    work: Workspace,
    coefficients: Array,
    steps: tuple[Array, Array, Array, Array, Array],
    tape: Tape,
) -> None:
    """Filter m steps from the state in `work`, and fill `tape`.

    `steps` has the starts and ends (m, k), the durations, whether each step follows the one before
    it, and the numbers of sub-steps.
    """
    n, k, moment_count, width = count_dimensions(work)
    start, end, dt, follows, substep_counts = steps
    entry = 0
    for step in range(len(dt)):
        count = substep_counts[step]
        for substep in range(1 if follows[step] else 0, count + 1):
            duration = dt[step] / count if substep else 0.0
            if not substep:
                _reset_state(work, start, step, 0.0)
            while not _predict_state(work, coefficients, duration):
                _reset_state(work, start, step, 1.0)
                duration = 0.0
            if substep:
                limit_moments(work, substep == count)
            for point in range(2 * n + 1):
                for i in range(n):
                    tape.positions[entry, point, i] = work.positions[point, i]
            if 0 < substep < count:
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
                for i in range(k):
                    observed = end[step, i] if substep else start[step, i]
                    work.innovation[i] = observed - work.state[i]
                if substep:
                    tape.weights[step], tape.log_densities[step] = _score_observation(work)
                    tape.last_entries[step] = entry
                    for i in range(k):
                        tape.residuals[step, i] = work.vector[i]
                        for j in range(k):
                            tape.whiteners[step, i, j] = work.inverse[i, j]
                _update_state(work)
            for row in range(len(work.jacobian)):
                for index in range(width):
                    tape.jacobians[entry, row, index] = work.jacobian[row, index]
            entry += 1
