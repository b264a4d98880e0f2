"""One fit from start to end: a pilot, the components that it shows, and the final likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from driftvol.drift.components.boundary import WALL_LOG_PENALTY, Boundary
from driftvol.drift.components.extension import Extension
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.outliers import Outliers
from driftvol.drift.components.rounding import Rounding
from driftvol.drift.fitting.iterate import Iterate
from driftvol.drift.fitting.problem import Problem
from driftvol.drift.fitting.search import Search, compute_log_posterior, search_extensions
from driftvol.drift.fitting.specification import Specification
from driftvol.drift.likelihoods.base import Likelihood
from driftvol.drift.steps import Steps
from driftvol.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Solution:
    """The final `iterate` of a `problem` under a `likelihood`.

    `search` is None unless extensions were compared. `dropped_count` steps were left out as wild.
    """

    problem: Problem
    iterate: Iterate
    likelihood: Likelihood
    search: Search | None
    dropped_count: int


def fit_model(steps: Steps, periods: Array, specification: Specification) -> Solution:
    """Fit the curves and select the components, for coordinates with `periods` (k,) or zeros."""
    required, step_count = set(specification.required), len(steps)
    if Jumps.name in specification.excluded:
        steps = steps.drop_outliers(keeps_jumps=False)
    dropped_count = step_count - len(steps)
    problem, pilot = _fit_recording(steps, periods, specification)
    kinds = problem.specification.list_extensions(problem.steps)
    regression = problem.fit_regression(pilot)
    if (outliers := _find_reversals(problem, regression, kinds)) is not None:
        steps = outliers.select_steps(problem.steps)
        dropped_count += len(problem.steps) - len(steps)
        components = tuple(
            outliers if item.name == outliers.name else item for item in pilot.model.components
        )
        problem = Problem(steps, periods, problem.specification)
        regression = problem.fit_regression(pilot := problem.fit_pilot(components))
    search, needs_grid = search_extensions(problem, pilot, regression, kinds) or (None, False)
    if search is None or len(search.best.model.extensions) == len(pilot.model.extensions):
        return Solution(problem, *problem.refine(pilot), search, dropped_count)
    extended = Solution(problem, *problem.refine(search.best), search, dropped_count)
    if any(kind.name in required for kind in kinds) or not needs_grid:
        return extended
    # The filter's error on steps that are not normal can look like any extension.
    plain = Solution(problem, *problem.refine(pilot), None, dropped_count)
    return max(plain, extended, key=lambda solution: compute_log_posterior(solution.iterate))


def _fit_recording(
    steps: Steps, periods: Array, specification: Specification
) -> tuple[Problem, Iterate]:
    """Fit a pilot, with the components that change which steps are used or where states can go.

    The noise and the exposure are selected within each iteration.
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
        specification = replace(
            specification, excluded={*excluded, "noise", "exposure", "jumps", "mobility"}
        )
    if is_rounded:
        steps, components = rounding.select_steps(steps), (*components, rounding)
    problem = Problem(steps, periods, specification)
    pilot = problem.fit_pilot(components + exits)
    if np.isfinite(boundary.walls).any() and not specification.has_velocity:
        reflected = problem.fit_pilot((*components, boundary))
        log_odds = reflected.log_evidence - pilot.log_evidence - WALL_LOG_PENALTY
        if "boundary" in required or (reflected.converged and log_odds > 0):
            pilot = reflected
    return problem, pilot


def _find_reversals(
    problem: Problem, pilot: Iterate, kinds: list[type[Extension]]
) -> Outliers | None:
    """Find any tracking errors that would pass for jumps."""
    innovations = problem.describe_innovations(pilot, pilot)
    outliers = next((item for item in pilot.model.components if isinstance(item, Outliers)), None)
    if outliers is None or Jumps not in kinds or not Jumps.propose(innovations)[1]:
        return None
    outliers = outliers.add_reversals(problem.steps, innovations.values)
    return None if outliers.rows is None or not len(outliers.rows) else outliers
