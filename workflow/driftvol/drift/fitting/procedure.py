"""One fit from start to end: a pilot, the components that it shows, and the final likelihood."""

from dataclasses import replace

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.components.boundary import WALL_LOG_PENALTY, Boundary
from driftvol.drift.components.outliers import Outliers
from driftvol.drift.components.rounding import Rounding
from driftvol.drift.components.velocity import to_phase_space
from driftvol.drift.fitting.curve_priors import PriorSource, Stage
from driftvol.drift.fitting.initial import (
    build_basis,
    convert_euler_curves,
    create_free_model,
    create_linear_model,
    refine_model,
)
from driftvol.drift.fitting.iterate import Iterate, solve_iterate
from driftvol.drift.fitting.scoring import Scoring
from driftvol.drift.fitting.specification import Specification
from driftvol.drift.likelihoods.base import Likelihood, Residuals
from driftvol.drift.likelihoods.choice import LikelihoodChoice
from driftvol.drift.likelihoods.gaussian import GaussianLikelihood
from driftvol.drift.likelihoods.pooling import PooledSteps
from driftvol.drift.model import Model
from driftvol.drift.results.curve import EXACT_RULE
from driftvol.drift.steps import Steps
from driftvol.drift.terms.priors import Priors
from driftvol.drift.units import Units
from driftvol.numerics.arrays import Array
lazy from driftvol.drift.terms.tensor_priors import TensorPriors

CERTAIN_PROBABILITY = 0.999  # of an exposure, for it to rule out the grid; a convention


class Problem:
    """Some steps, with the basis, the units, the priors and the candidates that they get.

    Attributes
    ----------
    steps, states : Steps
        Of the positions and of the states, in the user's units. They differ for order 2.
    basis : TensorBasis
        In the user's units.
    units : Units
    source : Priors or TensorPriors
    specification : Specification
    """

    def __init__(self, steps: Steps, periods: Array, specification: Specification) -> None:
        self.steps, self.specification = steps, specification
        self.states = to_phase_space(steps) if specification.has_velocity else steps
        self.basis = build_basis(self.states, periods)
        self.units = Units.from_steps(steps, self.basis)
        self._steps = self.units.convert_steps(steps)
        self._basis = basis = self.units.convert_basis(self.basis)
        self.source: PriorSource = TensorPriors(basis) if basis.axes[1:] else Priors(basis.axes[0])
        self._candidates = specification.list_candidates(self._steps)

    def fit_pilot(self, components: tuple[Component, ...], selects: bool = True) -> Iterate:
        """Fit coarse curves, as Euler steps.

        That is a regression of steps on states. It needs no initial values, and its residuals are
        uncorrelated for every Markov process, at any step. A first fit estimates no component,
        since the errors of a linear drift would look like one.
        """
        steps, basis, stages = self._steps, self._basis, [Stage.PILOT_PRIORS]
        has_velocity = self.specification.has_velocity
        states = self.units.convert_steps(self.states) if has_velocity else steps
        model = create_linear_model(states, steps.dimension, basis, self.units, components)
        likelihood = first = GaussianLikelihood(steps, basis.periods, None)
        if all(component.is_poolable for component in components):
            pooled = PooledSteps.from_steps(steps, basis, False)
            no_residuals = Residuals(steps.start[:0], steps.follows)
            first = GaussianLikelihood(pooled, basis.periods, None, no_residuals)
        iterate = Scoring(first, self.source, []).maximise(model, stages, None)
        candidates = self._candidates if selects else []
        starts: list[tuple[Model, Iterate | None]] = [(iterate.model, iterate)]
        if has_velocity:  # Euler steps would take the smoothness of a position for a blur
            likelihood = GaussianLikelihood(steps, basis.periods, np.inf)
            fits_noise = any(candidate.name == "noise" for candidate in candidates)
            starts.append((create_free_model(model, states, fits_noise), None))
            starts.sort(key=lambda start: -likelihood.evaluate(start[0]).log_likelihood)
        model, earlier = starts[0]
        return Scoring(likelihood, self.source, candidates).maximise(model, stages, earlier)

    def test_candidates(self, components: tuple[Component, ...]) -> set[str]:
        """Name the candidates that a score test selects, without fitting them."""
        pilot = self.fit_pilot(components, selects=False)
        model = replace(pilot.model, parameters=pilot.model.parameters - pilot.step)
        tested = solve_iterate(model, pilot.evaluation, pilot.posterior, self._candidates, set())
        return tested.selection.present

    def refine(self, pilot: Iterate) -> tuple[Iterate, str]:
        """Fit the full curves from `pilot`. Also return the name of the likelihood.

        The grid follows a filter whose residuals call for it, and the filter follows a grid that
        does not converge. Such a grid is kept only if its likelihood is the higher.
        """
        specification, coarse = self.specification, pilot.model
        is_converted = not (specification.is_euler or specification.has_velocity)
        coefficients = convert_euler_curves(coarse) if is_converted else coarse.coefficients
        model = refine_model(coarse, coefficients)
        has_exposure = pilot.selection.probabilities.get("exposure", 0) > CERTAIN_PROBABILITY
        flags = specification.is_euler, bool(pilot.selection.present), has_exposure
        choice = LikelihoodChoice(self._steps, model, coarse, pilot.evaluation.residuals, *flags)
        first = choice.choose_likelihood(None)
        iterate = self._maximise(first, model, pilot)
        if first.name == EXACT_RULE:
            second = first if iterate.converged else choice.create_filter()
        else:
            second = (
                first if first.is_pooled else choice.choose_likelihood(iterate.evaluation.residuals)
            )
        if second.name == first.name:
            return iterate, first.name
        other = self._maximise(second, model, pilot)
        is_better = other.evaluation.log_likelihood > iterate.evaluation.log_likelihood
        is_preferred = is_better or (second.name == EXACT_RULE and other.converged)
        return (other, second.name) if is_preferred else (iterate, first.name)

    def _maximise(self, likelihood: Likelihood, model: Model, pilot: Iterate) -> Iterate:
        candidates, stages = self._candidates, [Stage.ALL_PRIORS]
        if likelihood.is_pooled:  # only the pilot saw which step follows which
            iterate = Scoring(likelihood, self.source, []).maximise(model, stages, pilot)
            return replace(iterate, selection=pilot.selection)
        if likelihood.name == EXACT_RULE:
            candidates = [candidate for candidate in candidates if candidate.name != "exposure"]
            stages = list(Stage)
        return Scoring(likelihood, self.source, candidates).maximise(model, stages, pilot)


def fit_model(
    steps: Steps, periods: Array, specification: Specification
) -> tuple[Problem, Iterate, str]:
    """Fit the curves and select the components, for coordinates with `periods` (k,) or zeros.

    The noise and the exposure are selected within each iteration. This function adds the components
    that change which steps are used, or where the states can go.

    Returns
    -------
    problem : Problem
    iterate : Iterate
    transition : str
        The name of the likelihood.
    """
    required, excluded = specification.required, specification.excluded
    components = specification.list_given_components(steps)
    if "outliers" not in excluded:
        components += (Outliers.from_steps(steps),)
    boundary = Boundary.detect(steps, (periods == 0) & ("boundary" not in excluded))
    boundary = boundary.require(steps) if "boundary" in required else boundary
    exits = (boundary.without_walls(),) if np.isfinite(boundary.exits).any() else ()
    rounding = Rounding.from_steps(steps)
    is_rounded = "rounding" in required
    if rounding.stride > 1 and not is_rounded and "rounding" not in excluded:
        # Positions on so coarse a lattice are rounded if they have noise, and else they are counts.
        is_rounded = "noise" in Problem(steps, periods, specification).test_candidates(components)
        specification = replace(specification, excluded={*excluded, "noise", "exposure"})
    if is_rounded:
        steps, components = rounding.select_steps(steps), (*components, rounding)
    problem = Problem(steps, periods, specification)
    pilot = problem.fit_pilot(components + exits)
    if np.isfinite(boundary.walls).any() and not specification.has_velocity:
        reflected = problem.fit_pilot((*components, boundary))
        log_odds = reflected.log_evidence - pilot.log_evidence - WALL_LOG_PENALTY
        if "boundary" in required or (reflected.converged and log_odds > 0):
            pilot = reflected
    return problem, *problem.refine(pilot)
