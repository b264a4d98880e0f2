"""The fits of one set of steps: a pilot, coarse fits with extensions, and the full curves."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from driftvol.drift.components.base import Component
from driftvol.drift.components.extension import Extension, HiddenState, Innovations
from driftvol.drift.components.parametric import ParametricDrift
from driftvol.drift.components.velocity import to_phase_space
from driftvol.drift.fitting.curve_priors import PriorSource, Stage
from driftvol.drift.fitting.initial import (
    add_inertia,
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
from driftvol.drift.likelihoods.gaussian import GaussianLikelihood, estimate_first_law
from driftvol.drift.likelihoods.pooling import PooledSteps
from driftvol.drift.model import Model
from driftvol.drift.results.curve import EXACT_RULE
from driftvol.drift.steps import Steps
from driftvol.drift.terms.priors import Priors
from driftvol.drift.units import Units
from driftvol.numerics.arrays import Array
lazy from driftvol.drift.terms.tensor_priors import TensorPriors

# A sample is taken only if it saves a third of the steps. It has at least this many runs, which a
# sequence of multiples of the golden ratio selects, as that has no period.
SAMPLE_MARGIN, MIN_RUN_COUNT, GOLDEN_RATIO = 1.5, 24, (1 + 5**0.5) / 2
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
    first_law : tuple of ndarray
        Of the first state of a track, in standard units.
    """

    def __init__(self, steps: Steps, periods: Array, specification: Specification) -> None:
        self.steps, self.specification = steps, specification
        self.states = self._convert_to_states(steps)
        self.basis = build_basis(self.states, periods)
        self.units = Units.from_steps(steps, self.basis, specification.has_velocity)
        self._steps = self.units.convert_steps(steps)
        self._basis = basis = self.units.convert_basis(self.basis)
        self.source: PriorSource = TensorPriors(basis) if basis.axes[1:] else Priors(basis.axes[0])
        self._candidates = specification.list_candidates(self._steps)
        self.first_law = estimate_first_law(self._steps, None, basis.periods)

    def select_sample(self, count: int) -> Self:
        """Return the problem of about `count` steps, in runs that are spread evenly."""
        if len(self.steps) < SAMPLE_MARGIN * count:
            return self
        runs = np.cumsum(self.steps.track_indices % (count // MIN_RUN_COUNT) == 0)
        mask, sample = runs * GOLDEN_RATIO % 1 < count / len(self.steps), copy(self)
        sample.steps, sample._steps = self.steps.select(mask), self._steps.select(mask)
        sample.states = self._convert_to_states(sample.steps)
        sample.first_law = estimate_first_law(sample._steps, None, self._basis.periods)
        return sample

    def create_filter(self, max_substep: float | None) -> GaussianLikelihood:
        """Create the filter's likelihood of the steps. None means Euler steps."""
        return GaussianLikelihood(self._steps, self._basis.periods, max_substep)

    def fit_pilot(self, components: tuple[Component, ...], selects: bool = True) -> Iterate:
        """Fit coarse curves, as Euler steps.

        That is a regression of steps on states. It needs no initial values, and its residuals are
        uncorrelated for every Markov process, at any step. A first fit estimates no component,
        since the errors of a linear drift would look like one.
        """
        steps, basis, stages = self._steps, self._basis, [Stage.PILOT_PRIORS]
        has_velocity = self.specification.has_velocity
        states = self.units.convert_steps(self.states) if has_velocity else steps
        components = tuple(item for item in components if not isinstance(item, Extension))
        model = create_linear_model(
            states, steps.dimension, basis, self.units, components, self.specification.covariates
        )
        candidates = self._candidates if selects else []
        if has_velocity and steps.dimension > 1:
            scoring = Scoring(self.create_filter(np.inf), self.source, candidates)
            return scoring.maximise(add_inertia(model, steps), stages, None)
        likelihood = first = self.create_filter(None)
        if model.is_poolable:
            pooled = PooledSteps.from_steps(steps, basis, False)
            no_residuals = Residuals(steps.start[:0], steps.follows)
            first = GaussianLikelihood(pooled, basis.periods, None, no_residuals)
        iterate = Scoring(first, self.source, []).maximise(model, stages, None)
        starts: list[tuple[Model, Iterate | None]] = [(iterate.model, iterate)]
        if has_velocity:  # Euler steps would take the smoothness of a position for a blur
            likelihood = self.create_filter(np.inf)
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

    def fit_regression(self, pilot: Iterate) -> Iterate:
        """Fit `pilot` again without noise or exposure, if it has them and is of order 1."""
        if self.specification.has_velocity or not pilot.selection.present:
            return pilot
        return self.fit_pilot(pilot.model.components, selects=False)

    def describe_innovations(self, iterate: Iterate, regression: Iterate) -> Innovations:
        """Collect what `iterate`, a fit with the filter, and `regression` leave unexplained."""
        residuals, k = iterate.evaluation.residuals, self.steps.dimension
        return Innovations(
            self.steps,
            residuals.innovations,
            regression.evaluation.residuals.innovations,
            residuals.deviations,
            self.first_law[0][:k],
            np.diag(self.first_law[1])[:k] * (self._basis.periods[:k] == 0),
            self.units,
            iterate.model.estimate_excess_kurtosis(),
        )

    def convert_pilot(self, pilot: Iterate) -> tuple[Iterate, Likelihood]:
        """Fit the coarse curves of `pilot` as a diffusion, for comparison with extensions."""
        coarse = pilot.model
        model = coarse.with_curves(self._convert_curves(pilot), coarse.drift, coarse.diffusion)
        likelihood = self._create_choice(model, pilot).create_filter(may_pool=False)
        return self._compare(likelihood, model, pilot), likelihood

    def fit_extension(
        self, likelihood: Likelihood, base: Iterate, regression: Iterate, extension: Extension
    ) -> Iterate:
        """Fit the coarse curves of `base` again, with `extension`.

        Noise or an exposure may have stood in for a hidden state, which then starts without them.
        """
        model = base.model.add_extension(extension)
        if (
            isinstance(extension, HiddenState)
            and regression.selection.present < base.selection.present
        ):
            model = model.with_curves(
                self._convert_curves(regression), model.drift, model.diffusion
            )
            model.parameters[model.recording] = 0
            # The curves move first, or the noise would return at once, to a lower local maximum.
            base = Scoring(likelihood, self.source, []).maximise(model, [Stage.COMPARISON], base)
            model = base.model
        scoring = Scoring(likelihood, self.source, self._candidates)
        return scoring.maximise(model, [Stage.PILOT_PRIORS], base)

    def polish(self, likelihood: Likelihood, fit: Iterate) -> Iterate:
        """Continue the coarse `fit`, until its evidence is precise."""
        return self._compare(likelihood, fit.model, fit)

    def needs_grid(self, pilot: Iterate, converted: Iterate) -> bool:
        """Tell whether the residuals of `converted`, which is from `pilot`, call for the grid."""
        choice = self._create_choice(converted.model, pilot)
        return choice.choose_likelihood(converted.evaluation.residuals).name == EXACT_RULE

    def refine(self, pilot: Iterate) -> tuple[Iterate, Likelihood]:
        """Fit the full curves from the coarse fit `pilot`.

        The grid follows a filter whose residuals call for it, and the filter follows a grid that
        does not converge. Such a grid is kept only if its likelihood is the higher.
        """
        model = refine_model(pilot.model, self._convert_curves(pilot))
        if formula := self.specification.formula:
            k = model.observed_count
            drift = ParametricDrift.from_curves(
                formula, self.basis, self.units, model.coefficients[:k], model.node_weights
            )
            model = model.add_extension(drift)
            model.parameters[: model.blocks[k].start] = 0
        choice = self._create_choice(model, pilot)
        first = choice.choose_likelihood(None)
        iterate = self._maximise(first, model, pilot)
        if first.name == EXACT_RULE:
            second = first if iterate.converged else choice.create_filter()
        else:
            second = (
                first if first.is_pooled else choice.choose_likelihood(iterate.evaluation.residuals)
            )
        if second.name == first.name:
            return iterate, first
        other = self._maximise(second, model, pilot)
        is_better = other.evaluation.log_likelihood > iterate.evaluation.log_likelihood
        is_preferred = is_better or (second.name == EXACT_RULE and other.converged)
        return (other, second) if is_preferred else (iterate, first)

    def _convert_to_states(self, steps: Steps) -> Steps:
        """Add the velocity if the curves take it, as for a scalar position of order 2."""
        return (
            to_phase_space(steps)
            if self.specification.has_velocity and steps.dimension == 1
            else steps
        )

    def _convert_curves(self, pilot: Iterate) -> Array:
        """Compute the coefficients of a diffusion, unless `pilot` has them or none is asked for."""
        specification, model = self.specification, pilot.model
        is_converted = not (
            specification.is_euler or specification.has_velocity or model.extensions
        )
        return convert_euler_curves(model) if is_converted else model.coefficients

    def _create_choice(self, model: Model, pilot: Iterate) -> LikelihoodChoice:
        has_exposure = pilot.selection.probabilities.get("exposure", 0) > CERTAIN_PROBABILITY
        flags = self.specification.is_euler, bool(pilot.selection.present), has_exposure
        return LikelihoodChoice(self._steps, model, pilot.model, pilot.evaluation.residuals, *flags)

    def _compare(self, likelihood: Likelihood, model: Model, earlier: Iterate) -> Iterate:
        scoring = Scoring(likelihood, self.source, self._candidates)
        return scoring.maximise(model, [Stage.COMPARISON], earlier)

    def _maximise(self, likelihood: Likelihood, model: Model, pilot: Iterate) -> Iterate:
        candidates, stages = self._candidates, [Stage.ALL_PRIORS]
        if likelihood.is_pooled:  # only the pilot saw which step follows which
            iterate = Scoring(likelihood, self.source, []).maximise(model, stages, pilot)
            return replace(iterate, selection=pilot.selection)
        if likelihood.name == EXACT_RULE:
            candidates = [candidate for candidate in candidates if candidate.name != "exposure"]
            stages = [Stage.RIGID_DIFFUSION, Stage.PILOT_PRIORS, Stage.ALL_PRIORS]
        return Scoring(likelihood, self.source, candidates).maximise(model, stages, pilot)
