"""The likelihood of the Gaussian filter, for a state of any dimension."""

from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np

from driftvol.drift.components.outliers import MAX_OUTLIER_WEIGHT
from driftvol.drift.likelihoods.base import Evaluation, Likelihood, Quadratic, Residuals
from driftvol.drift.likelihoods.filter import Tape, run_filter
from driftvol.drift.likelihoods.pooling import PooledSteps
from driftvol.drift.likelihoods.sensitivities import propagate_sensitivities
from driftvol.drift.model import Model
from driftvol.drift.schemes import EULER
from driftvol.drift.steps import Steps
from driftvol.drift.workspace import FilterModel, create_workspace
from driftvol.numerics.arrays import CHUNK_SIZE, Array, iter_chunks
from driftvol.numerics.threads import map_items

BATCH_SIZE = 1024  # steps whose derivatives are held at once: enough for BLAS, and within the cache
MAX_SUBSTEP_COUNT = 12  # bounds the time; a linear drift needs only one
MIN_FIRST_STATE_COUNT = 20  # with fewer tracks, a first state has the law of all the states
# In mean squared steps: added to the variance of the first states, which may all be equal.
MIN_FIRST_VARIANCE = 1e-4
ANGLE_VARIANCE = 1e6  # of a first angle, in squared periods: effectively flat


class GaussianLikelihood(Likelihood):
    """Each observation is normal given the earlier ones, with the moments that a filter predicts.

    Parameters
    ----------
    data : Steps or PooledSteps
        In standard units.
    periods : ndarray, shape (n,)
        Of the coordinates of the state, or zeros.
    max_substep : float or None
        None means one Euler step for each observation.
    residuals : Residuals, optional
        Those of an earlier fit, which pooled steps cannot give.
    """

    def __init__(
        self,
        data: Steps | PooledSteps,
        periods: Array,
        max_substep: float | None,
        residuals: Residuals | None = None,
    ) -> None:
        self.name, self._residuals = "gaussian" if max_substep else EULER, residuals
        self._pooled = data if isinstance(data, PooledSteps) else None
        self.is_pooled = self._pooled is not None
        self._steps = steps = data.steps if isinstance(data, PooledSteps) else data
        # A long track starts anew at intervals, so that its parts can run on several threads.
        indices = steps.track_indices & (CHUNK_SIZE - 1)
        # The first step only reveals a hidden velocity.
        self._counts = (
            self._pooled.counts if self._pooled else indices >= len(periods) - steps.dimension
        )
        substep_counts = np.ceil(steps.dt / (max_substep or np.inf)).clip(1, MAX_SUBSTEP_COUNT)
        self._arrays = steps.start, steps.end, steps.dt, indices > 0, substep_counts.astype(np.int8)
        firsts = np.append(np.flatnonzero(indices == 0), len(steps))
        bounds = firsts[np.searchsorted(firsts, [*range(0, len(steps), CHUNK_SIZE), len(steps)])]
        self._chunks = [slice(*pair) for pair in pairwise(sorted(set(bounds)))]
        self._first_law = _estimate_first_law(
            steps, self._counts if self._pooled else None, periods
        )

    def evaluate(self, model: Model) -> Evaluation:
        mean, covariance = self._first_law
        arguments = model.build_filter_model()._replace(
            first_mean=mean, first_covariance=covariance, is_euler=self.name == EULER
        )
        residuals = Residuals(
            np.empty(self._steps.start.shape), self._steps.follows, np.empty(len(self._steps), bool)
        )
        evaluate_chunk = partial(self._evaluate_chunk, model, arguments, residuals)
        sums = zip(*map_items(evaluate_chunk, self._chunks, "Filtering"), strict=True)
        log_likelihood, means, variances, outlier_count = (reduce(add, x) for x in sums)
        residuals = self._residuals or residuals
        robust = means * residuals.mean_weight + variances * residuals.variance_weight
        return Evaluation(log_likelihood, means + variances, robust, residuals, outlier_count)

    @np.errstate(all="ignore")  # a trial step may diverge, and is then rejected
    def _evaluate_chunk(
        self, model: Model, arguments: FilterModel, output: Residuals, chunk: slice
    ) -> tuple[float, Quadratic, Quadratic, int]:
        """Sum over the steps in `chunk`, and write their residuals to `output`."""
        work, k, size = create_workspace(arguments), model.observed_count, len(model.parameters)
        moments = np.zeros((len(work["jacobian"]) - len(work["values"]), size))
        spaces = [(term.axis_functions, term.indices) for term in (model.drift, model.diffusion)]
        first, second = np.transpose([(i, j) for i in range(k) for j in range(i + 1)])
        # The information on a variance is half that on a covariance.
        is_diagonal = (first == second)[:, None]
        scales = np.where(is_diagonal, 0.5**0.5, 1)
        means = variances = Quadratic(np.zeros(size), np.zeros((size, size)))
        log_likelihood, outlier_count = 0.0, 0
        for batch in iter_chunks(chunk.stop - chunk.start, BATCH_SIZE):
            steps = tuple(array[chunk][batch] for array in self._arrays)
            tape, counts = Tape.allocate(work, steps), self._counts[chunk][batch].astype(float)
            run_filter(work, arguments.coefficients, steps, tape)
            roots, weights = np.sqrt(counts), np.sqrt(tape.weights)
            factors = np.vstack([*[roots * weights] * k, roots * scales])
            rows = np.empty((*factors.shape, size))
            propagate_sensitivities(work, tape, *spaces, factors, moments, rows)
            residuals = tape.residuals.T * weights
            products = residuals[first] * residuals[second] - is_diagonal
            log_likelihood += counts @ (tape.log_densities - k * np.log(2 * np.pi) / 2)
            if self._pooled:
                spreads = (
                    tape.whiteners @ self._pooled.covariances[chunk][batch] @ tape.whiteners.mT
                )
                products += spreads[:, first, second].T
                log_likelihood -= np.einsum("m,mii->", counts, spreads) / 2
            means += _sum_rows(rows[:k], residuals * roots)
            variances += _sum_rows(rows[k:], products * factors[k:])
            outlier_count += int(np.sum(tape.weights < MAX_OUTLIER_WEIGHT))
            output.values[chunk][batch] = (residuals * (counts > 0)).T
            output.is_outlier[chunk][batch] = tape.weights < 1
        is_finite = np.isfinite(means.information.trace() + variances.information.trace())
        return log_likelihood if is_finite else np.nan, means, variances, outlier_count


def _sum_rows(rows: Array, responses: Array) -> Quadratic:
    design = rows.reshape(responses.size, -1)
    return Quadratic(responses.ravel() @ design, design.T @ design)


def _estimate_first_law(steps: Steps, counts: Array | None, periods: Array) -> tuple[Array, Array]:
    """Estimate the mean and the covariance of the first recorded state of a track."""
    rows = np.flatnonzero(~steps.follows)
    if len(rows) < MIN_FIRST_STATE_COUNT:
        rows = np.arange(0, len(steps), 1 + len(steps) // CHUNK_SIZE)
    changes, weights = steps.end[rows] - steps.start[rows], None if counts is None else counts[rows]
    states = np.hstack([steps.start[rows], changes / steps.dt[rows, None]])[:, : len(periods)]
    mean = np.average(states, axis=0, weights=weights)
    covariance = np.average(
        (states - mean)[:, None] * (states - mean)[..., None], axis=0, weights=weights
    )
    floors = MIN_FIRST_VARIANCE * np.einsum("mk,mk->k", steps.change, steps.change) / len(steps)
    return mean, covariance + np.diag(floors + ANGLE_VARIANCE * periods**2)
