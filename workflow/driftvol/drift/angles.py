"""Angles: their periods, and those that stay within an arc and so are fitted as ordinary states."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.trajectories import Trajectories
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_positive_number

# In periods: the span of a wrapped angle that goes round the circle. A convention.
MIN_ANGLE_SPAN, MAX_ANGLE_SPAN = 0.9, 1.001


def resolve_angles(
    dataset: Trajectories, period: ArrayLike | None
) -> tuple[Trajectories, Array, Array | None]:
    """Find the coordinates that go round a circle, and make the other angles continuous.

    Returns
    -------
    dataset : Trajectories
    periods : ndarray, shape (d,)
        Zero unless the coordinate goes round.
    arcs : ndarray of shape (2, d), or None
        The argument of `wrap_to_arcs` for the other angles, if there are any.
    """
    states, periods = dataset.states, _parse_periods(period, dataset.states)
    arcs = np.zeros((2, len(periods)))
    for index in np.flatnonzero(periods):
        values, turn = states[~np.isnan(states[:, index]), index], periods[index]
        origin = -turn / 2 * (values.min(initial=0) < 0)
        phase = np.angle(np.exp(2j * np.pi / turn * values).sum())
        arc = np.array([origin + (phase * turn / (2 * np.pi) - origin) % turn, turn])
        if len(values) and 0 < np.ptp(wrap_to_arcs(values, arc)) < MIN_ANGLE_SPAN * turn:
            arcs[:, index], periods[index] = arc, 0
    if not arcs.any():
        return dataset, periods, None
    return replace(dataset, states=wrap_to_arcs(states, arcs)), periods, arcs


def wrap_to_arcs(states: Array, arcs: Array) -> Array:
    """Shift `states` by whole periods towards a centre. `arcs` has the centres and the periods."""
    centres, periods = arcs
    return states - periods * np.rint((states - centres) / np.where(periods, periods, np.inf))


def _parse_periods(period: ArrayLike | None, states: Array) -> Array:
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
