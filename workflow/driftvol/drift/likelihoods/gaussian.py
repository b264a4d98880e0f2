"""The likelihood of the Gaussian filter, for a state of any dimension."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np

from driftvol.drift.components.extension import HiddenState
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.mobility import Mobility
from driftvol.drift.components.outliers import MAX_OUTLIER_WEIGHT
from driftvol.drift.likelihoods.base import Evaluation, Likelihood, Quadratic, Residuals
from driftvol.drift.likelihoods.filter import Tape, run_filter
from driftvol.drift.likelihoods.path_scales import FIRST_PASS_COUNT, PathPosterior, PathScores
from driftvol.drift.likelihoods.pooling import PooledSteps
from driftvol.drift.likelihoods.scores import score_mixture, score_normal_law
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


@dataclass(frozen=True, eq=False)
class _Sums:
    """Sums over steps. `means` and `variances` are the derivatives through those predictions."""

    log_likelihood: float
    means: Quadratic
    variances: Quadratic
    outlier_count: float
    log_deviations: Array

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(*map(add, vars(self).values(), vars(other).values(), strict=True))

    def __mul__(self, weight: float) -> _Sums:
        return _Sums(*(value * weight for value in vars(self).values()))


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
        self.max_substep = max_substep
        self._pooled = data if isinstance(data, PooledSteps) else None
        self.is_pooled = self._pooled is not None
        self._steps = steps = data.steps if isinstance(data, PooledSteps) else data
        # A long track starts anew at intervals, so that its parts can run on several threads.
        indices = steps.track_indices & (CHUNK_SIZE - 1)
        # The first step only reveals a hidden velocity.
        self._counts = (
            self._pooled.counts if self._pooled else indices >= len(periods) - steps.dimension
        )
        substep_counts = count_substeps(steps.dt, max_substep)
        self._arrays = steps.start, steps.end, steps.dt, indices > 0, substep_counts
        self._design = np.empty((len(steps), 0)) if steps.design is None else steps.design
        self._posteriors: dict[int, PathPosterior] = {}  # by the first step of their chunk
        firsts = np.append(np.flatnonzero(indices == 0), len(steps))
        bounds = firsts[np.searchsorted(firsts, [*range(0, len(steps), CHUNK_SIZE), len(steps)])]
        self._chunks = [slice(*pair) for pair in pairwise(sorted(set(bounds)))]
        self._first_law = estimate_first_law(steps, self._counts if self._pooled else None, periods)

    @np.errstate(all="ignore")  # a trial step may diverge, and is then rejected
    def evaluate(self, model: Model) -> Evaluation:
        arguments = model.build_filter_model(self._first_law, self.name == EULER)
        (count, k), follows = self._steps.start.shape, self._steps.follows
        output = Residuals(
            np.empty((count, k)), follows, np.empty(count, bool), np.empty((count, k))
        )
        evaluate_chunk = partial(self._evaluate_chunk, model, arguments, output)
        sums = reduce(add, map_items(evaluate_chunk, self._chunks, "Filtering"))
        deviations = np.exp(sums.log_deviations / self._counts.sum())
        residuals = self._residuals or replace(output, deviations=deviations)
        exact, weights = (
            sums.means + sums.variances,
            (residuals.mean_weight, residuals.variance_weight),
        )
        robust = sums.means * weights[0] + sums.variances * weights[1]
        if model.find_extension(Mobility):  # integration joins the two parts
            robust = exact * min(weights)
        log_likelihood = sums.log_likelihood if np.isfinite(exact.information.trace()) else np.nan
        return Evaluation(log_likelihood, exact, robust, residuals, int(sums.outlier_count))

    @np.errstate(all="ignore")  # again, as each thread has its own state
    def _evaluate_chunk(
        self, model: Model, arguments: FilterModel, output: Residuals, chunk: slice
    ) -> _Sums:
        """Sum over the steps in `chunk`, with any log variances of their paths integrated out."""
        if not (found := model.find_extension(Mobility)):
            return self._sum_steps(model, arguments, output, chunk, None)
        (mobility, block), steps, size = found, self._steps, len(model.parameters)
        _, firsts, paths = np.unique(steps.path[chunk], return_index=True, return_inverse=True)
        remoteness = mobility.compute_remoteness(steps.start[chunk][firsts])
        posterior = self._posteriors.get(chunk.start)
        posterior = posterior or PathPosterior.from_counts(
            np.bincount(paths) * steps.dimension, mobility
        )
        for _ in range(1 if chunk.start in self._posteriors else FIRST_PASS_COUNT):
            scores = [PathScores.allocate(paths, x, size) for x in posterior.list_log_scales()]
            first, second = (self._sum_steps(model, arguments, output, chunk, x) for x in scores)
            posterior, gain, quadratic = posterior.update(scores, mobility, remoteness, block)
        if np.isfinite(gain):
            self._posteriors[chunk.start] = posterior
        sums = (first + second) * 0.5
        return replace(
            sums, log_likelihood=sums.log_likelihood + gain, variances=sums.variances + quadratic
        )

    def _sum_steps(
        self,
        model: Model,
        arguments: FilterModel,
        output: Residuals,
        chunk: slice,
        by_path: PathScores | None,
    ) -> _Sums:
        """Sum over the steps in `chunk`, and write their residuals to `output`.

        `by_path` gives each path's log variance, and receives its scores.
        """
        work, k, size = create_workspace(arguments), model.observed_count, len(model.parameters)
        n = len(arguments.coupling)
        moments = np.zeros((n * (n + 3) // 2, size))
        spaces = [(term.axis_functions, term.indices) for term in (model.drift, model.diffusion)]
        hidden_starts = (x.start for item, x in model.extensions if isinstance(item, HiddenState))
        last_count = size - next(hidden_starts, model.blocks[-1].start)
        jumps, parts = model.find_extension(Jumps), []
        for batch in iter_chunks(chunk.stop - chunk.start, BATCH_SIZE):
            rows = slice(chunk.start + batch.start, chunk.start + batch.stop)
            steps, design = tuple(array[rows] for array in self._arrays), self._design[rows]
            effects = np.empty((0, *model.effects.shape))
            if model.covariates or by_path:
                effects = model.effects.evaluate(design, model.parameters[model.effect_parameters])
                effects[..., -1] += by_path.log_scales[by_path.paths[batch], None] if by_path else 0
            tape, counts = Tape.allocate(work, steps), self._counts[rows].astype(float)
            run_filter(work, arguments.coefficients, steps, effects, tape)
            if jumps:
                scores = score_mixture(tape, counts, steps[2], *jumps)
            else:
                covariances = self._pooled.covariances[rows] if self._pooled else None
                scores = score_normal_law(tape, counts, covariances)
            derivatives = np.empty((*scores.factors.shape, size))
            covariates = design, *model.effects.indices
            propagate_sensitivities(
                work, tape, *spaces, covariates, last_count, scores.factors, moments, derivatives
            )
            equations = scores.build_design(derivatives), scores.responses
            if by_path:
                by_path.add_steps(batch, *equations, model.variance_direction)
            output.innovations[rows] = tape.residuals * (counts > 0)[:, None]
            output.values[rows] = output.innovations[rows] * np.sqrt(scores.weights)[:, None]
            output.is_outlier[rows] = scores.weights < 1
            precisions = np.diagonal(tape.whiteners, 0, 1, 2) * np.sqrt(steps[2])[:, None]
            parts.append(
                _Sums(
                    scores.log_likelihood,
                    _sum_rows(*(array[:k] for array in equations)),
                    _sum_rows(*(array[k:] for array in equations)),
                    0 if jumps else int(np.sum(tape.weights < MAX_OUTLIER_WEIGHT)),
                    -counts @ np.log(precisions),
                )
            )
        return reduce(add, parts)


def count_substeps(dt: Array, max_substep: float | None) -> Array:
    """Count the filter's sub-steps in each of the steps `dt`. None means one."""
    return np.ceil(dt / (max_substep or np.inf)).clip(1, MAX_SUBSTEP_COUNT).astype(np.int8)


def _sum_rows(rows: Array, responses: Array) -> Quadratic:
    design = rows.reshape(responses.size, -1)
    return Quadratic(responses.ravel() @ design, design.T @ design)


def estimate_first_law(steps: Steps, counts: Array | None, periods: Array) -> tuple[Array, Array]:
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
