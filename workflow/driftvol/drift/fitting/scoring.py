"""Fisher scoring within a trust region, with the priors averaged at each iteration."""

from dataclasses import replace

import numpy as np

from driftvol.drift.components.base import Candidate
from driftvol.drift.fitting.curve_priors import PriorSource, Stage, build_priors, project_factor
from driftvol.drift.fitting.iterate import Iterate, apply_step, solve_iterate
from driftvol.drift.fitting.posterior import CurvePosterior
from driftvol.drift.likelihoods.base import Evaluation, Likelihood
from driftvol.drift.model import Model
from driftvol.numerics.arrays import Array
from driftvol.progress import track_items

# All chosen during development.
MAX_ITERATION_COUNTS = dict(zip(Stage, (5, 12, 25, 25), strict=True))
# Of `Iterate.step_length`. The last step is taken, so the error that remains is a small part of it.
TOLERANCES = dict(zip(Stage, (40.0, 6.0, 0.2, 0.4), strict=True))
# The weights of the priors can keep the steps from shrinking. Within the posterior's own spread,
# that counts as convergence.
STALL_TOLERANCE = 1.0
MAX_STALL_COUNT = 2  # then the features are fixed: a borderline one can enter and leave for ever
MIN_STEP_FRACTION, DAMPED_STEP_FRACTION = 1 / 32, 1 / 4
# A step is accepted if the log likelihood curves at most twice as much as predicted. It may also
# miss by what a relative DERIVATIVE_ERROR in the filter's approximate derivatives explains, if the
# score changes as predicted to within the fraction MAX_SCORE_ERROR, or the step is damped.
DERIVATIVE_ERROR, MAX_SCORE_ERROR = 0.1, 0.7
MIN_GAIN_RATIO = 0.1  # of the first-order gain: Armijo's condition, which is enough too


class Scoring:
    """Maximises the posterior of a model under any `Likelihood`.

    Parameters
    ----------
    likelihood : Likelihood
    source : Priors or TensorPriors
    candidates : list of Candidate
    """

    def __init__(
        self, likelihood: Likelihood, source: PriorSource, candidates: list[Candidate]
    ) -> None:
        self._likelihood, self._source, self._candidates = likelihood, source, candidates
        self._present, self._removed = set[str](), set[str]()
        self._fraction = 1.0  # of a step, that the last line search accepted

    def maximise(self, model: Model, stages: list[Stage], earlier: Iterate | None) -> Iterate:
        """Iterate from `model` through `stages`, starting with the priors that `earlier` chose."""
        evaluation, factors = self._evaluate(model), self._copy_factors(model, earlier)
        if not model.parameters[model.recording].any():
            tests = [(item, item.is_plausible) for item in self._candidates]
            correlations = evaluation.residuals.autocorrelation
            self._candidates = [item for item, test in tests if not test or test(correlations)]
        for stage in stages:
            priors = build_priors(model, self._source, stage)
            factors += [prior.fixed for prior in priors[len(factors) :]]
            posterior = CurvePosterior(model.blocks, priors, factors)
            previous_length, stall_count = np.inf, 0
            for _ in track_items(range(MAX_ITERATION_COUNTS[stage]), "Fitting the model"):
                iterate = self._solve(model, evaluation, posterior)
                is_stalled = previous_length <= iterate.step_length
                previous_length, stall_count = iterate.step_length, stall_count + is_stalled
                converged = previous_length < max(TOLERANCES[stage], is_stalled * STALL_TOLERANCE)
                if converged and stage is stages[-1]:
                    return replace(iterate, converged=True)
                if is_stalled and stall_count == MAX_STALL_COUNT:
                    posterior.keep_features(iterate.systems)
                if accepted := self._search_line(model, iterate, 0.5 if is_stalled else 1.0):
                    model, evaluation = accepted
                if converged or not accepted:
                    break
        # If no part of the step helps, that is a maximum as far as the derivatives can locate one.
        square = iterate.step @ evaluation.robust.information @ iterate.step
        is_maximum = not accepted and abs(square) < DERIVATIVE_ERROR**2 * evaluation.step_count
        return replace(iterate, model=model, step=0 * iterate.step, converged=bool(is_maximum))

    def _copy_factors(self, model: Model, earlier: Iterate | None) -> list[Array]:
        if earlier is None:
            return [project_factor(model.drift, self._source.initial_factor)] * model.observed_count
        triples = zip(model.terms, earlier.model.terms, earlier.posterior.factors, strict=False)
        curves = [project_factor(new, old.matrix @ factor) for new, old, factor in triples]
        return curves + earlier.posterior.factors[len(curves) :][: len(model.effects.block_factors)]

    def _evaluate(self, model: Model) -> Evaluation:
        evaluation = self._likelihood.evaluate(model)
        if (matrix := model.formula_map) is None:
            return evaluation
        exact, robust = evaluation.exact.transform(matrix), evaluation.robust.transform(matrix)
        return replace(evaluation, exact=exact, robust=robust)

    def _solve(self, model: Model, evaluation: Evaluation, posterior: CurvePosterior) -> Iterate:
        # A component that returns after its removal stays, so that the iteration cannot cycle.
        retained = self._present & self._removed
        iterate = solve_iterate(model, evaluation, posterior, self._candidates, retained)
        self._removed |= self._present - iterate.selection.present
        self._present = iterate.selection.present
        return iterate

    @np.errstate(all="ignore")  # a step whose likelihood is not finite is rejected
    def _search_line(
        self, model: Model, iterate: Iterate, max_fraction: float
    ) -> tuple[Model, Evaluation] | None:
        """Halve the step until the quadratic model holds well enough, or return None."""
        exact, curves = iterate.evaluation.exact, iterate.curves
        self._fraction = min(max_fraction, 2 * self._fraction)
        while self._fraction >= MIN_STEP_FRACTION:
            step = self._fraction * iterate.step
            evaluation = self._evaluate(trial := apply_step(model, step))
            gain = evaluation.log_likelihood - iterate.evaluation.log_likelihood
            curvature = step @ exact.information @ step
            error = (evaluation.exact.gradient - exact.shift(step).gradient)[curves.indices]
            is_consistent = np.sum((error @ curves.root) ** 2) < MAX_SCORE_ERROR**2 * curvature
            is_consistent |= self._fraction <= DAMPED_STEP_FRACTION
            slack = DERIVATIVE_ERROR * np.sqrt(abs(curvature) * evaluation.step_count)
            slope = exact.gradient @ step
            if gain > min(
                slope - curvature - is_consistent * slack - 1, MIN_GAIN_RATIO * abs(slope)
            ):
                return trial, evaluation
            self._fraction /= 2
        return None
