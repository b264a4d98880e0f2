"""One iteration of Fisher scoring: the posterior under a quadratic log likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from driftvol.drift.components.base import Candidate
from driftvol.drift.components.parametric import ParametricDrift
from driftvol.drift.fitting.posterior import Conditional, CurvePosterior, CurveSystem
from driftvol.drift.fitting.selection import Selection, select_components
from driftvol.drift.likelihoods.base import Evaluation
from driftvol.drift.model import Model
from driftvol.numerics.arrays import Array

# Limits on one step, chosen during development.
MAX_LOG_STEP = 2.0  # of a log variance, of a correlation's transform, and of the noise's slope
MIN_VARIANCE_FACTOR = 0.01  # by which it multiplies the level of a variance
MIN_LOG_VARIANCE = -46.0  # of that level, in standard units: steps of 1e-10 of the range


@dataclass(frozen=True, eq=False)
class Iterate:
    """The posterior under the quadratic model of one `evaluation`.

    Attributes
    ----------
    model : Model
        At the posterior mean.
    step : ndarray, shape (p,)
        To that mean, from the parameters of `evaluation`.
    evaluation : Evaluation
    selection : Selection
    curves : Conditional
        Of all the curves, given the noise and the exposure.
    posterior : CurvePosterior
    systems, variance_systems : list of CurveSystem
        Of each drift, and of each other curve or effect whose priors were averaged.
    converged : bool
    """

    model: Model
    step: Array
    evaluation: Evaluation
    selection: Selection
    curves: Conditional
    posterior: CurvePosterior
    systems: list[CurveSystem]
    variance_systems: list[CurveSystem]
    converged: bool = False

    @property
    def degrees_of_freedom(self) -> float:
        """The effective number of parameters of the drifts."""
        formula = self.model.find_extension(ParametricDrift)
        count = len(formula[0].parameters) if formula else 0
        return count + sum(system.degrees_of_freedom for system in self.systems)

    @property
    def step_length(self) -> float:
        """The mean square of `step` over the degrees of freedom, in standard errors."""
        square = self.step @ self.evaluation.robust.information @ self.step
        return float(
            abs(square)
            / (np.clip(self.degrees_of_freedom, 0, len(self.step)) + len(self.model.blocks))
        )

    @property
    def log_evidence(self) -> float:
        """Laplace's approximation of the log marginal likelihood, given the extensions."""
        return (
            self.evaluation.log_likelihood
            + self.curves.log_evidence
            + self.selection.log_occam_factor
        )


def solve_iterate(
    model: Model,
    evaluation: Evaluation,
    posterior: CurvePosterior,
    candidates: list[Candidate],
    retained: set[str],
) -> Iterate:
    """Select the components, then average the priors of the diffusion, then those of the drift."""
    k, parameters, quadratic = model.observed_count, model.parameters, evaluation.robust
    blocks, step = list(range(len(model.blocks))), np.zeros(len(parameters))
    curves, values = posterior.condition(quadratic, parameters, blocks), parameters[model.recording]
    step_information = (
        np.diag(evaluation.exact.information)[model.recording] / evaluation.step_count
    )
    candidates = [item.with_limits(step_information, values) for item in candidates]
    marginal = curves.marginalise(quadratic, model.recording)
    selection = select_components(candidates, marginal, values, retained)
    step[model.recording] = selection.values - values
    selected = quadratic.shift(step)
    smoothed = [index for index in blocks[k:] if posterior.priors[index].alternatives]
    variance_systems = posterior.average_blocks(selected, parameters, smoothed)
    systems = posterior.average_blocks(selected, parameters, blocks[:k])
    for block, system in zip(model.blocks, systems, strict=False):
        step[block] = system.posterior.mean - parameters[block]
    others = posterior.condition(quadratic.shift(step), parameters, blocks[k:])
    step[others.indices] = others.mean
    return Iterate(
        apply_step(model, step),
        step,
        evaluation,
        selection,
        curves,
        posterior,
        systems,
        variance_systems,
    )


def apply_step(model: Model, step: Array) -> Model:
    """Add `step` to the parameters. Beyond first order, it follows the likelihood's own scales."""
    k, step, constant = model.observed_count, step.copy(), model.diffusion.constant
    for index, block in enumerate(model.blocks[k : len(model.terms)], k):
        change = model.diffusion.matrix @ step[block]
        level = change @ model.node_weights
        divisor = max(
            1 + level, np.abs(change - level)[model.node_weights > 0].max() / MAX_LOG_STEP, 1
        )
        step[block] = (step[block] - level * constant) / divisor
        if index < 2 * k:  # an innovation's variance is linear in s^2, not in its log
            floor = MIN_LOG_VARIANCE - model.coefficients[index] @ model.node_weights
            level = max(np.log(max(1 + level, MIN_VARIANCE_FACTOR)), floor)
        else:
            level = max(level, -MAX_LOG_STEP)
        step[block] += min(level, MAX_LOG_STEP) * constant
    for extension, block in model.extensions:
        step[block] /= max(np.abs(step[block]).max() / extension.max_step, 1)
    step[model.blocks[-1]] = step[model.blocks[-1]].clip(-MAX_LOG_STEP, MAX_LOG_STEP)
    return replace(model, parameters=model.parameters + step)
