"""The default drift estimator: Gaussian-process priors, in one state-space likelihood."""

from argparse import BooleanOptionalAction
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.angles import resolve_angles
from driftvol.drift.fitting.outputs import ResultBuilder
from driftvol.drift.fitting.procedure import Solution, fit_model
from driftvol.drift.fitting.specification import (
    COMPONENT_NAMES,
    Specification,
    parse_component_names,
)
from driftvol.drift.result import DriftResult
from driftvol.drift.results.curve import GaussianProcessResult, RegionResult
from driftvol.drift.schemes import EULER, SCHEMES, define_scheme_option
from driftvol.drift.screening import screen_increments
from driftvol.drift.steps import Steps
from driftvol.drift.terms.covariates import build_design, create_covariates
from driftvol.drift.terms.formula import Formula, name_coordinates
from driftvol.errors import InputError, format_option, require_one_of
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array, as_positive_number
from driftvol.options import define_option


@dataclass(frozen=True)
class GaussianProcessEstimator(Estimator[Trajectories, DriftResult]):
    """Estimates the drift and diffusion, in time linear in the number of increments.

    Parameters
    ----------
    scheme : {"continuous", "euler"}
        Whether the data are samples of a diffusion, or one Euler step per observation.
    noise : bool, optional
        Whether the positions have measurement noise. By default the data decide.
    noise_deviation : float, optional
        The standard deviation of that noise, if it is known.
    exposure : float, optional
        The time over which each position was averaged, in the unit of the time step.
    period : float, optional
        The period of an angle, such as 360 or 2 pi. For a vector state, one for all the
        coordinates, or a sequence with one for each and 0 for those that are not angles.
    order : {1, 2}
        With 2, the acceleration is fitted. For a vector position it is linear in the velocity.
    components : list of str, optional
        Exactly these of COMPONENT_NAMES, and those that the other options give. By default the
        data decide.
    covariates : list of str, optional
        Those of the dataset on which the drift and diffusion depend, or "time".
    season : float, optional
        The period of a cycle on whose phase they depend, in the unit of time.
    formula : callable or str, optional
        A parametric drift: a function of the states with default parameters, or an expression.

    Notes
    -----
    `fit` returns a `GaussianProcessResult`, or for a vector state or order 2 a `FieldResult`.
    """

    kind = "drift"
    scheme: str = define_scheme_option()
    noise: bool | None = define_option(
        None,
        "whether the positions have measurement noise (default: the data decide)",
        action=BooleanOptionalAction,
    )
    noise_deviation: float | None = define_option(
        None, "standard deviation of the measurement noise, if known", type=float
    )
    exposure: float | None = define_option(
        None, "time over which each position was averaged (motion blur)", type=float
    )
    period: ArrayLike | None = define_option(
        None,
        "period of an angle, such as 360; or of each coordinate, with 0 for none",
        type=float,
        nargs="+",
    )
    order: int = define_option(
        1, "2 fits the acceleration by position and velocity (default: 1)", type=int, choices=(1, 2)
    )
    components: Collection[str] | None = define_option(
        None,
        "exactly these components, or none (default: the data decide)",
        nargs="*",
        choices=COMPONENT_NAMES,
    )
    covariates: Collection[str] | None = define_option(
        None, "columns on which the drift and diffusion depend, or time", nargs="+", metavar="COL"
    )
    season: float | None = define_option(
        None, "period of a cycle on which they depend, in the unit of time", type=float
    )
    formula: Callable[..., Any] | str | None = define_option(
        None, "a parametric drift, such as 'a*x - b*x**3'", metavar="EXPRESSION"
    )

    def __post_init__(self) -> None:
        require_one_of(self.scheme, SCHEMES, "scheme")
        if isinstance(self.order, bool) or not np.isscalar(self.order) or self.order not in (1, 2):
            raise InputError(f"order must be 1 or 2, not {self.order!r}")
        if not (self.noise is None or (np.isscalar(self.noise) and self.noise in (True, False))):
            raise InputError(
                f"noise must be True, False or None, not {self.noise!r}; "
                f"for a known noise level use {format_option('noise_deviation')}"
            )
        if self.period is not None and np.size(self.period) == 1:
            as_positive_number(cast(float, self.period), "period")  # several need the data
        if self.season is not None:
            as_positive_number(self.season, "season")
        self.build_specification()

    def build_specification(self) -> Specification:
        """Combine the options that concern the components. Raise InputError if they conflict."""
        deviation, exposure = (
            _parse_size(getattr(self, name), name) for name in ("noise_deviation", "exposure")
        )
        is_euler, listed = self.scheme == EULER, parse_component_names(self.components)
        required, denies_noise = set(listed or ()), self.noise is not None and not self.noise
        conflicts = {
            "noise_deviation cannot be given with noise=False": denies_noise and deviation,
            "the component 'noise' cannot be given with noise=False": denies_noise
            and "noise" in required,
            "the component 'velocity' needs order=2": self.order == 1 and "velocity" in required,
            "order=2 cannot be combined with exposure or with scheme='euler'": self.order == 2
            and any((exposure, "exposure" in required, is_euler)),
            "the component 'boundary' cannot be required with order=2 or a period": "boundary"
            in required
            and (self.order == 2 or self.period is not None),
        }
        if message := next(filter(conflicts.get, conflicts), None):
            raise InputError(message)
        required |= set(compress(("noise", "velocity"), (self.noise, self.order == 2)))
        excluded = set(() if listed is None else COMPONENT_NAMES)
        # An exposure and an error in a given noise have the same effect.
        excluded |= {"exposure"} if any((self.order == 2, is_euler, deviation)) else set()
        excluded |= {"noise", "rounding"} if denies_noise else set()
        return Specification(is_euler, required, excluded - required, deviation, exposure)

    def fit(self, dataset: Trajectories) -> DriftResult:
        if dataset.dimension == 1 and self.order == 1:
            return self.fit_scalar(dataset)
        dataset, periods, arcs = resolve_angles(dataset, self.period)
        steps = Steps.from_trajectories(dataset, periods)
        screened = steps.drop_outliers()
        solution = self._fit_steps(dataset, screened, periods)
        result = ResultBuilder(solution, len(steps) - len(screened)).build_field()
        return replace(result, arcs=arcs, skipped_count=dataset.count_steps() - len(steps))

    def fit_scalar(self, dataset: Trajectories) -> GaussianProcessResult:
        """Fit a scalar state of order 1, in each region that its paths do not leave."""
        dataset, periods, arcs = resolve_angles(dataset, self.period)
        parts, regions = screen_increments(dataset, periods[0] or None), list[RegionResult]()
        screened_count = len(dataset.increments) - sum(map(len, parts))
        for data in parts:
            steps = Steps.from_increments(data, bool(periods[0]))
            solution = self._fit_steps(dataset, steps, periods)
            regions.append(ResultBuilder(solution, 0 if regions else screened_count).build_region())
        outlier_count = sum(region.outlier_count for region in regions)
        return GaussianProcessResult(tuple(regions), outlier_count, arcs=arcs)

    def _fit_steps(self, dataset: Trajectories, steps: Steps, periods: Array) -> Solution:
        """Fit `steps` of `dataset`, with the covariates and the formula."""
        specification, k = self.build_specification(), steps.dimension
        if self.formula is not None:
            formula = Formula.parse(self.formula, name_coordinates(max(self.order, k), k))
            specification = replace(specification, formula=formula)
        if covariates := create_covariates(dataset, steps, self.covariates, self.season):
            specification = replace(specification, covariates=covariates)
            steps = replace(steps, design=build_design(covariates, dataset, steps.rows, steps.dt))
        return fit_model(steps, periods, specification)


def _parse_size(value: Any, name: str) -> float | None:
    """Validate the size of a component. Zero means that it is absent."""
    if value is None:
        return None
    return 0.0 if np.array_equal(value, 0) else as_positive_number(value, name)
