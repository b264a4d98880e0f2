"""The default estimator's fit of a vector state, or of second-order dynamics."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.measurement import Measurement
from driftvol.drift.transitions.schemes import EulerScheme, TransitionScheme
from driftvol.drift.vector.increments import VectorIncrements
from driftvol.drift.vector.result import FieldResult
from driftvol.drift.vector.solver import FieldSolver
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_positive_number

MIN_ANGLE_SPAN, MAX_ANGLE_SPAN = 0.9, 1.001  # in periods, of a wrapped angle; a convention


def fit_field(
    dataset: Trajectories,
    scheme: TransitionScheme,
    measurement: Measurement,
    period: ArrayLike | None,
    order: int,
) -> FieldResult:
    """Fit a drift field. The parameters are the options of `GaussianProcessEstimator`.

    Raises
    ------
    InputError
        If the data cannot be used, or the options do not suit them.
    """
    if order == 2 and (measurement.exposure or isinstance(scheme, EulerScheme)):
        raise InputError("order=2 cannot be combined with exposure or with scheme='euler'")
    periods = _resolve_periods(period, dataset.states)
    data = VectorIncrements.from_trajectories(dataset, periods, order)
    if order == 1:
        for index in range(data.dimension):
            measurement.require_plausible(data.get_coordinate(index))
    screened = replace(data.drop_outliers(), exposure=measurement.exposure)
    periods = np.append(periods, np.zeros(order - 1))
    solver = FieldSolver(screened, periods, scheme, measurement.noise, measurement.noise_deviation)
    result = solver.fit()
    outlier_count = result.outlier_count + len(data) - len(screened)
    return replace(result, outlier_count=outlier_count, skipped_count=data.skipped_count)


def _resolve_periods(period: ArrayLike | None, states: Array) -> Array:
    """Return each coordinate's period, or zero. One number serves if all look like such angles."""
    entries = [value or 0.0 for value in np.array(period, dtype=object).ravel()]
    periods = np.array([value and as_positive_number(value, "period") for value in entries])
    dimension = states.shape[1]
    if len(periods) == dimension:
        return periods
    if len(periods) == 1:
        spans = np.fmax.reduce(states) - np.fmin.reduce(states) if periods[0] else 0
        if np.all((spans >= MIN_ANGLE_SPAN * periods) & (spans <= MAX_ANGLE_SPAN * periods)):
            return np.repeat(periods, dimension)
    raise InputError(
        f"period has {len(periods)} value(s) and the states have {dimension} coordinate(s): give "
        "one for each, with 0 for a coordinate that is not an angle"
    )
