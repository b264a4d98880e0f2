"""Choosing the likelihood that suits the steps."""

from dataclasses import dataclass

from driftvol.drift.likelihoods.base import Likelihood, Residuals
from driftvol.drift.likelihoods.gaussian import GaussianLikelihood
from driftvol.drift.likelihoods.pooling import PooledSteps
from driftvol.drift.model import Model
from driftvol.drift.steps import Steps
lazy from driftvol.drift.likelihoods.grid import GridLikelihood

# The limits on `Model.step_scales` up to which a normal transition has a small bias beside the
# sampling error of REFERENCE_STEP_COUNT steps; and those for one sub-step of the filter. The bias
# grows as the fourth power of a scale, so they fall with the eighth root of the number of steps.
# Chosen during development.
MAX_RATE, MAX_NONLINEARITY, REFERENCE_STEP_COUNT = 0.55, 0.25, 8000
MAX_SUBSTEP_RATE, MAX_SUBSTEP_NONLINEARITY = 0.6, 0.15
MAX_SUBSTEP_COUNT = 2  # in a typical step: with more, the normal law is the larger error
POOLED_REFINEMENTS = {1: 3, 2: 2, 3: 1}  # by dimension: fewer steps can have more sub-steps
RELATIVE_SQUARED_BIAS = 0.8  # over the variance, at a nonlinearity of 1; measured on three-wells
NORMALITY_CHI_SQUARE = 13.8  # Jarque and Bera's statistic exceeds it with probability 0.001


@dataclass(frozen=True, eq=False)
class LikelihoodChoice:
    """What a pilot fit shows about `steps`, in standard units.

    Attributes
    ----------
    steps : Steps
    model, pilot_model : Model
        The initial model, and the pilot that it comes from.
    residuals : Residuals
        Of the pilot.
    is_euler : bool
    has_hidden_errors, has_exposure : bool
        Whether the pilot selected noise or an exposure, and whether the latter is certain.
    """

    steps: Steps
    model: Model
    pilot_model: Model
    residuals: Residuals
    is_euler: bool
    has_hidden_errors: bool
    has_exposure: bool

    def choose_likelihood(self, filter_residuals: Residuals | None) -> Likelihood:
        """Choose the grid for scalar steps that are long and not normal, and else the filter.

        The steps of a linear drift need not be normal either, as counts show. That is seen only in
        `filter_residuals`, from a fit with the filter.
        """
        skewness, kurtosis = filter_residuals.shape_moments if filter_residuals else (0, 3)
        chi_square = len(self.steps) * (skewness**2 + (kurtosis - 3) ** 2 / 4) / 6
        is_suitable = self._nonlinearity < MAX_NONLINEARITY * self._tolerance
        is_suitable &= not self._is_long or chi_square < NORMALITY_CHI_SQUARE
        if is_suitable or not self._supports_grid:
            return self.create_filter()
        return (
            GridLikelihood.create(self.steps, self.model, self.pilot_model) or self.create_filter()
        )

    def create_filter(self, may_pool: bool = True) -> GaussianLikelihood:
        """Create the filter's likelihood, on pooled steps unless it needs their residuals."""
        steps, model, periods = self.steps, self.model, self.model.basis.periods
        count = (self._nonlinearity / MAX_SUBSTEP_NONLINEARITY) ** (2 / 3)
        count = max(count, model.step_scales[0] / MAX_SUBSTEP_RATE, 1e-9) / self._tolerance
        count = min(count, MAX_SUBSTEP_COUNT)
        may_pool &= model.is_poolable and not self.has_hidden_errors
        if not may_pool or (self._is_long and self._supports_grid):
            return GaussianLikelihood(steps, periods, None if self.is_euler else 1 / count)
        count *= POOLED_REFINEMENTS[len(periods)]
        pooled = PooledSteps.from_steps(steps, model.basis, self.residuals.is_outlier)
        return GaussianLikelihood(
            pooled, periods, None if self.is_euler else 1 / count, self.residuals
        )

    @property
    def _supports_grid(self) -> bool:
        needs_filter = any(component.needs_filter for component in self.model.components)
        return len(self.model.basis.axes) == 1 and not (
            self.is_euler or self.has_exposure or needs_filter or self.model.covariates
        )

    @property
    def _tolerance(self) -> float:
        return (REFERENCE_STEP_COUNT / len(self.steps)) ** (1 / 8)

    @property
    def _is_long(self) -> bool:
        return self.model.step_scales[0] > MAX_RATE

    @property
    def _nonlinearity(self) -> float:
        """Converted from the pilot's. That of `model` would involve a third derivative."""
        rate, nonlinearity = self.pilot_model.step_scales
        return nonlinearity / (1 - min(rate, 1) / 2)


def compute_filter_inflation(model: Model, step_count: int) -> float:
    """Compute the factor on the drift's variance that allows for the bias of the filter."""
    return 1 + RELATIVE_SQUARED_BIAS * model.step_scales[1] ** 4 * step_count / REFERENCE_STEP_COUNT
