"""A fit's curves at given values of its covariates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from driftvol.datasets.trajectories import TIME
from driftvol.errors import InputError
from driftvol.io.options import SECONDS_PER_UNIT
from driftvol.io.time_units import Times, convert_to_seconds
from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.numerics.bands import compute_pointwise_critical_value

type Arrays = tuple[Array, ...]

BLOCK_SIZE = 1024  # states whose rows of the design are held at once
# Over the pointwise one: the critical value for an effect within a simultaneous band, which is that
# of Scheffe's band for a line.
SIMULTANEOUS_FACTOR = 1.25


@dataclass(frozen=True)
class CovariateValues:
    """What covariates add to the curves and to their error variances. By default, nothing.

    Each attribute has shape (..., k), for states of shape (...).
    """

    drifts: Array | None = None
    drift_variances: Any = None
    log_variances: Any = None
    log_variance_variances: Any = None

    @classmethod
    def compute(
        cls,
        model: Any,
        states: Array,
        shape: tuple[int, ...],
        values: dict[str, Any],
        time_unit: str,
    ) -> Self:
        """Evaluate the effects of a `FittedModel` at `states` (m, d), which had this `shape`."""
        if TIME in values and np.asarray(values[TIME]).dtype.kind not in "iuf":
            values[TIME] = _convert_times(values[TIME], time_unit)
        try:
            columns = {name: np.broadcast_to(x, shape).ravel() for name, x in values.items()}
        except ValueError:
            raise InputError(
                f"each covariate must be one value, or have the states' shape {shape}"
            ) from None
        design, states = model.effects.build_design(columns, len(states)), np.nan_to_num(states)
        table = np.empty((2, len(states), 2 * model.observed_count))
        for rows in iter_chunks(len(states), BLOCK_SIZE):
            arguments = states[rows], design[rows]
            table[0, rows] = model.effects.evaluate(*arguments)
            table[1, rows] = model.effects.compute_added_variances(
                *arguments, model.basis.build_matrix(states[rows])
            )
        drifts, logs = np.split(table.reshape(2, *shape, -1), 2, axis=-1)
        return cls(*drifts, *logs)

    def add_friction(self, inertia: Any, velocities: Array) -> CovariateValues:
        """Add the friction of the component `inertia` at `velocities` (..., k)."""
        k, forces = velocities.shape[-1], inertia.frictions * velocities
        changes = -forces, forces**2 * np.diag(inertia.covariance)[:k], 0 * forces, 0 * forces
        if self.drifts is None:
            return CovariateValues(*changes)
        return CovariateValues(*map(np.add, changes, vars(self).values(), strict=True))

    def shift_drift(self, drifts: Array) -> Array:
        """Add the effects to `drifts`."""
        return drifts if self.drifts is None else drifts + self.drifts.reshape(np.shape(drifts))

    def shift_band(
        self, limits: Arrays, compute_centre: Callable[[], Array], level: float, simultaneous: bool
    ) -> Arrays:
        """Shift and widen the `limits` of the drift, whose estimate `compute_centre` gives."""
        if self.drifts is None:
            return limits
        centre, factor = compute_centre(), SIMULTANEOUS_FACTOR if simultaneous else 1
        added = (factor * compute_pointwise_critical_value(level)) ** 2 * self.drift_variances
        return _widen_limits(
            limits, centre, self.shift_drift(centre), added.reshape(np.shape(centre))
        )

    def scale_matrices(self, matrices: Array) -> Array:
        """Scale s s' or a multiple of it, of shape (...) or (..., k, k)."""
        if self.drifts is None:
            return matrices
        factors = np.exp(self.log_variances / 2)
        return matrices * (factors[..., None] * factors[..., None, :]).reshape(np.shape(matrices))

    def scale_roots(self, roots: Array) -> Array:
        """Scale the symmetric `roots` s, of shape (...) or (..., k, k)."""
        if self.drifts is None:
            return roots
        factors = np.exp(self.log_variances / 2)
        scaled = factors[..., None] * np.reshape(roots, (*factors.shape, -1))
        left, values, _ = np.linalg.svd(np.nan_to_num(scaled))
        return ((left * values[..., None, :]) @ left.mT + 0 * scaled).reshape(np.shape(roots))[()]

    def scale_band(
        self, limits: Arrays, compute_centre: Callable[[], Array], level: float
    ) -> Arrays:
        """Scale and widen the `limits` of s, whose estimate `compute_centre` gives."""
        if self.drifts is None:
            return limits
        centre, variances = compute_centre(), self.log_variance_variances / 4
        scaled, factors = self.scale_roots(centre), np.sqrt(np.exp(self.log_variances / 2))
        factors = (factors[..., None] * factors[..., None, :]).reshape(np.shape(centre))
        variances = ((variances[..., None] + variances[..., None, :]) / 2).reshape(np.shape(centre))
        added = compute_pointwise_critical_value(level) ** 2 * variances * scaled**2
        return _widen_limits(tuple(factors * x for x in limits), factors * centre, scaled, added)


def _widen_limits(limits: Arrays, centre: Array, new_centre: Array, added: Array) -> Arrays:
    """Move `limits` to `new_centre`, and add to the squares of their distances from it."""
    radii = (np.sqrt(((limit - centre) ** 2 + added).clip(0)) for limit in limits)
    return tuple(new_centre + sign * radius for sign, radius in zip((-1, 1), radii, strict=True))


def _convert_times(times: Any, time_unit: str) -> Array:
    """Convert timestamps or durations to `time_unit`, as the times of the paths were."""
    if time_unit not in SECONDS_PER_UNIT:
        raise InputError(f"time must be a number, as the fit is per {time_unit}")
    try:
        values = Times.from_pandas(pd.Index(np.ravel(times))).values
    except (TypeError, ValueError) as error:
        raise InputError(f"time must be numbers, timestamps or durations ({error})") from None
    return (convert_to_seconds(values) / SECONDS_PER_UNIT[time_unit]).reshape(np.shape(times))
