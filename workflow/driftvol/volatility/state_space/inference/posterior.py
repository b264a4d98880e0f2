"""The posterior of the parameters: its mode by Fisher scoring, and the Laplace approximation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.fisher_scoring import ScoringProblem, maximise_posterior
from driftvol.numerics.prior_evidence import (
    QuadraticModel,
    VariancePrior,
    compute_inclusion_probability,
    shrink_prior_variance,
)
from driftvol.volatility.state_space.components.base import Parameter
from driftvol.volatility.state_space.inference.likelihood import Evaluation, Sample

# From a link that is a straight line to one whose slope varies by a factor of ten or more.
ROUGHNESS_PRIOR = VariancePrior(np.geomspace(3e-3, 4, 21), null_probability=0.15)
# On the gain in log posterior that a step predicts. It leaves the parameters within a tenth of
# their standard errors of the mode, on average.
CONVERGENCE_TOLERANCE = 0.1
UNDAMPED_STEP_COUNT = 6  # later updates of the prior variances are damped, to prevent cycles
CURVATURE_STEP = 0.2  # of the level; far larger than the effect of dropping improbable modes
MAX_GAIN_RATIO = 3.0  # of all further steps together, to the gain that the next one predicts
MAX_UNCHECKED_GAIN = 0.5  # of a step within one standard error, where the quadratic model holds
MIN_PRECISION = 1e-9  # of a parameter that the likelihood does not determine


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal priors of the named `parameters`. Those of roughness are adjacent."""

    parameters: Mapping[str, Parameter]

    @cached_property
    def names(self) -> list[str]:
        """The names, in the order of a vector of values."""
        return list(self.parameters)

    def collect(self, attribute: str) -> Array:
        """Collect an `attribute` of each Parameter, shape (p,)."""
        return np.array([getattr(parameter, attribute) for parameter in self.parameters.values()])

    def arrange_values(self, named: Mapping[str, float]) -> Array:
        """Order the values `named`, by default the prior means, and clip them to their bounds."""
        values = [named.get(name, parameter.mean) for name, parameter in self.parameters.items()]
        return np.clip(values, self.collect("low"), self.collect("high"))

    def update_variance(self, quadratic: QuadraticModel, damping: float) -> Array:
        """Move the log variances that the data set the fraction `damping` to their estimates."""
        kinds, previous = self.collect("shrinkage"), quadratic.prior_variance
        rough, optional = np.flatnonzero(kinds == "roughness"), np.flatnonzero(kinds == "optional")
        variance = ROUGHNESS_PRIOR.update_groups(quadratic, [slice(rough[0], rough[-1] + 1)], 1.0)
        rows = np.linalg.inv(quadratic.information + np.diag(1 / variance))[optional]
        total = 1 / rows[:, optional].diagonal()
        precision = np.maximum(total - 1 / previous[optional], MIN_PRECISION)
        estimate = rows @ quadratic.linear_term * total / precision
        full_variance = self.collect("deviation")[optional] ** 2
        inclusion = compute_inclusion_probability(estimate, precision, full_variance)
        variance[optional] = shrink_prior_variance(inclusion, precision, full_variance)
        return previous * (variance / previous) ** damping


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mode `values` (p,) under `prior`, and the `quadratic` model of the last evaluation."""

    prior: Prior
    values: Array
    log_likelihood: float
    quadratic: QuadraticModel
    converged: bool

    @property
    def named_values(self) -> dict[str, float]:
        """The mode, by name."""
        return dict(zip(self.prior.names, self.values.tolist(), strict=True))

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood."""
        variance, offset = self.quadratic.prior_variance, self.quadratic.offset
        volume = np.linalg.slogdet(self.quadratic.precision)[1] + np.log(variance).sum()
        return float(self.log_likelihood - (offset**2 @ (1 / variance) + volume) / 2)


@dataclass
class _ParameterProblem(ScoringProblem[Evaluation]):
    sample: Sample
    prior: Prior
    min_log_likelihood: float
    tolerance: float
    log_likelihood: float = -np.inf  # at the current point

    max_iteration_count = max_evaluation_count = 60
    backtracking_limits, negligible_slope, secant_count = (0.1, 0.5), CONVERGENCE_TOLERANCE, 4

    def evaluate_step(self, point: Evaluation, step: Array) -> Evaluation:
        return self.sample.evaluate(self.prior.names, point.values + step)

    def build_quadratic(self, point: Evaluation, prior_variance: Array) -> QuadraticModel:
        self.log_likelihood = point.log_likelihood
        offset = point.values - self.prior.collect("mean")
        return QuadraticModel(offset, point.gradient, point.information, prior_variance)

    def update_prior(self, quadratic: QuadraticModel, iteration: int) -> Array:
        if iteration == 0:
            return quadratic.prior_variance
        return self.prior.update_variance(quadratic, min(1, UNDAMPED_STEP_COUNT / iteration) ** 2)

    def compute_step_bounds(self, point: Evaluation) -> tuple[Array, Array]:
        low, high, radius = map(self.prior.collect, ("low", "high", "max_step"))
        return np.clip(low - point.values, -radius, 0), np.clip(high - point.values, 0, radius)

    def should_stop_before(self, iteration: int, step: Array, predicted_gain: float) -> bool:
        reachable = self.log_likelihood + MAX_GAIN_RATIO * predicted_gain
        if iteration > 0 and reachable < self.min_log_likelihood:
            return True
        return predicted_gain < self.tolerance and (iteration > 0 or not step.any())

    def should_stop_after(self, iteration: int, predicted_gain: float, slope: float) -> bool:
        # The line search found no step with a relevant gain.
        return slope < CONVERGENCE_TOLERANCE and iteration > 0


class _RefinementProblem(_ParameterProblem):
    def update_prior(self, quadratic: QuadraticModel, iteration: int) -> Array:
        return quadratic.prior_variance

    def should_stop_before(self, iteration: int, step: Array, predicted_gain: float) -> bool:
        return predicted_gain < self.tolerance


def find_mode(
    sample: Sample,
    prior: Prior,
    start: Mapping[str, float],
    variance: Array | None = None,
    min_log_likelihood: float = -np.inf,
    tolerance: float = CONVERGENCE_TOLERANCE,
) -> Posterior:
    """Iterate from the values `start`, by default the prior means, and the prior `variance`.

    The iteration ends early, below `min_log_likelihood`, once that is out of its reach.
    """
    problem = _ParameterProblem(sample, prior, min_log_likelihood, tolerance)
    variance = prior.collect("deviation") ** 2 if variance is None else variance
    point = sample.evaluate(prior.names, prior.arrange_values(start))
    mode = maximise_posterior(problem, point, variance)
    point = _correct_level_information(sample, prior, mode.point)
    quadratic = problem.build_quadratic(point, mode.quadratic.prior_variance)
    return Posterior(prior, point.values, point.log_likelihood, quadratic, mode.converged)


def refine_mode(sample: Sample, earlier: Posterior, start: Mapping[str, float]) -> Posterior:
    """Find the mode for nearly the `sample` of `earlier`, under the same prior variances.

    The last step is taken without evaluating its end, so one pass of the filter usually suffices.
    """
    prior, problem = (
        earlier.prior,
        _RefinementProblem(sample, earlier.prior, -np.inf, MAX_UNCHECKED_GAIN),
    )
    point = sample.evaluate(prior.names, prior.arrange_values(start))
    mode = maximise_posterior(problem, point, earlier.quadratic.prior_variance)
    values = mode.point.values + mode.converged * mode.step
    return Posterior(prior, values, mode.point.log_likelihood, mode.quadratic, mode.converged)


def _correct_level_information(sample: Sample, prior: Prior, point: Evaluation) -> Evaluation:
    """Raise the level's information to the curvature of the log-likelihood, if that is larger.

    Outer products of scores understate it for shocks with lighter tails than the normal law's. They
    vanish if all returns have one size.
    """
    direction = np.array(prior.names) == "level"
    moved = sample.build_model(prior.names, point.values + CURVATURE_STEP * direction)
    rise = sample.compute_log_likelihood(moved) - point.log_likelihood
    curvature = 2 * (point.gradient @ direction - rise / CURVATURE_STEP) / CURVATURE_STEP
    shortfall = max(curvature - direction @ point.information @ direction, 0)
    return replace(point, information=point.information + np.diag(shortfall * direction))
