"""The default drift estimator: a Gaussian process, weighted and corrected for the time step."""

from argparse import BooleanOptionalAction
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.gp.regional import add_region_uncertainty, fit_region
from driftvol.drift.gp.result import GaussianProcessResult
from driftvol.drift.measurement import Measurement
from driftvol.drift.result import DriftResult
from driftvol.drift.screening import screen_increments
from driftvol.drift.transitions.schemes import (
    TransitionScheme,
    define_scheme_option,
    resolve_scheme,
)
from driftvol.errors import InputError, format_option
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import as_positive_number
from driftvol.options import define_option
lazy from driftvol.drift.vector.estimator import fit_field


@dataclass(frozen=True)
class GaussianProcessEstimator(Estimator[Trajectories, DriftResult]):
    """Estimates the drift and diffusion, in time linear in the number of increments.

    Parameters
    ----------
    scheme : TransitionScheme or {"continuous", "euler"}
        Whether the data are samples of a diffusion, or one Euler step per observation.
    noise : bool, optional
        Whether the positions have measurement noise. By default this is tested.
    noise_deviation : float, optional
        The standard deviation of that noise, if it is known.
    exposure : float, optional
        The time over which each position was averaged, in the unit of the time step.
    period : float, optional
        The period of an angle, such as 360 or 2 pi. For a vector state, one for all the
        coordinates, or a sequence with one for each and 0 for those that are not angles.
    order : {1, 2}
        With 2, the acceleration of a scalar position is fitted, by position and velocity.

    Notes
    -----
    `fit` returns a `GaussianProcessResult`, or for a vector state or order 2 a `FieldResult`.
    """

    kind = "drift"
    scheme: TransitionScheme | str = define_scheme_option()  # noqa: RUF009
    noise: bool | None = define_option(
        None,
        "whether the positions have measurement noise (default: tested)",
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

    def __post_init__(self) -> None:
        resolve_scheme(self.scheme)
        if isinstance(self.order, bool) or not np.isscalar(self.order) or self.order not in (1, 2):
            raise InputError(f"order must be 1 or 2, not {self.order!r}")
        if not (self.noise is None or (np.isscalar(self.noise) and self.noise in (True, False))):
            raise InputError(
                f"noise must be True, False or None, not {self.noise!r}; "
                f"for a known noise level use {format_option('noise_deviation')}"
            )
        if self.measurement.noise_deviation and self.noise is False:
            raise InputError("noise_deviation cannot be given with noise=False")

    @property
    def measurement(self) -> Measurement:
        """The validated options that describe the recording. Zero means no noise, or no blur."""
        deviation, exposure = (
            None
            if value is None
            else 0.0
            if np.array_equal(value, 0)
            else as_positive_number(value, name)
            for name, value in (
                ("noise_deviation", self.noise_deviation),
                ("exposure", self.exposure),
            )
        )
        # Those of several coordinates are validated with the data.
        is_single = self.period is not None and np.size(self.period) == 1
        period = as_positive_number(cast(float, self.period), "period") if is_single else None
        return Measurement(self.noise, deviation, exposure or 0.0, period)

    def fit(self, dataset: Trajectories) -> DriftResult:
        if dataset.dimension > 1 or self.order == 2 or np.size(cast(float, self.period)) != 1:
            options = resolve_scheme(self.scheme), self.measurement, self.period, int(self.order)
            return fit_field(dataset, *options)
        return self.fit_scalar(dataset)

    def fit_scalar(self, dataset: Trajectories) -> GaussianProcessResult:
        """Fit a scalar state of order 1."""
        data, scheme = dataset.increments, resolve_scheme(self.scheme)
        measurement = self.measurement
        measurement.require_plausible(data)
        regions = tuple(
            fit_region(increments, scheme, measurement)
            for increments in screen_increments(dataset, measurement.period)
        )
        used_count = sum(region.increment_count - region.outlier_count for region in regions)
        return GaussianProcessResult(regions, len(data) - used_count, measurement.exposure)

    def add_uncertainty[T: DriftResult](self, result: T, dataset: Trajectories) -> T:
        if not isinstance(result, GaussianProcessResult):
            return result
        regions = screen_increments(dataset, self.measurement.period)
        pairs = zip(result.regions, regions, strict=True)
        return replace(result, regions=tuple(add_region_uncertainty(*pair) for pair in pairs))
