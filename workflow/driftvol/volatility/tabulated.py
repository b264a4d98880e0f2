"""A table of any density of log V, so that a plugin's fit is saved and loaded without its code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, find_missing_rows
from driftvol.numerics.grids import build_grid_points, interpolate_grid
from driftvol.volatility.dynamics import PluginDynamics
from driftvol.volatility.law import GridLaw
from driftvol.volatility.result import DensityResult
from driftvol.volatility.squared_returns import compute_squared_returns
from driftvol.volatility.support import compute_support

NODE_COUNT = {1: 2048, 2: 384}  # per axis, by dimension; chosen during development
BAND_LEVEL = 0.95  # the documented level of a plugin's band(points)


@dataclass(frozen=True, eq=False)
class TabulatedDensity(DensityResult):
    """A density that is interpolated linearly, and is zero outside its grid.

    Attributes
    ----------
    axes : tuple of d ndarrays
    values : ndarray, with one axis for each of `axes`
    limits : ndarray, shape (2, *values.shape), or None
        The 95% band of the joint density. That of a marginal is unknown, and so NaN.
    recorded_parameters : dict of str to float
    converged : bool
    dynamics : tuple of PluginDynamics
    """

    axes: tuple[Array, ...]
    values: Array
    limits: Array | None
    recorded_parameters: dict[str, float]
    converged: bool
    dynamics: tuple[PluginDynamics, ...] = ()

    @property
    def parameters(self) -> dict[str, float]:
        return dict(self.recorded_parameters)

    @property
    def has_band(self) -> bool:
        return self.limits is not None

    @cached_property
    def law(self) -> GridLaw:
        """The positive part, normalised."""
        mass = np.maximum(self.values, 0)
        return GridLaw(self.axes, mass / mass.sum())

    def __call__(self, points: Array) -> Array:
        return interpolate_grid(self.axes, self.values, points)

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        if self.limits is None or (series is not None and len(self.axes) > 1):
            return super().band(points)
        if level != BAND_LEVEL:
            raise InputError(f"this method has a band only at level={BAND_LEVEL}, not {level}")
        return np.array([interpolate_grid(self.axes, limit, points) for limit in self.limits])


def tabulate_density(
    curve: Callable[[Array], Array],
    parameters: dict[str, float],
    converged: bool,
    dataset: ReturnSeries,
    correlation: float | None,
) -> TabulatedDensity:
    """Tabulate `curve` over the range of `dataset`, with its `band` and `dynamics` if it has them.

    `curve` maps (m, d) points of log V to their density. `correlation` is the estimator's option.
    """
    support = compute_support(
        np.log(dataset.compute_once(compute_squared_returns, correlation).squares)
    )
    axes = tuple(np.linspace(low, high, NODE_COUNT[len(support)]) for low, high in support)
    points, shape = build_grid_points(axes), [len(axis) for axis in axes]
    values = np.array(curve(points), dtype=float)
    if values.size != len(points):
        raise InputError(
            f"the method's density has shape {values.shape} at points of shape {points.shape}; "
            f"expected ({len(points)},)"
        )
    if not (np.isfinite(values).all() and values.max() > 0):
        raise InputError(
            "the method's density must be finite, and positive somewhere, for log V within "
            f"{support.round(1).tolist()}"
        )
    limits = None
    if hasattr(curve, "band") and getattr(curve, "has_band", True):
        limits = np.array(curve.band(points), dtype=float).reshape(2, *shape)
    models, rows = (
        getattr(curve, "dynamics", ()),
        np.flatnonzero(~find_missing_rows(dataset.values)),
    )
    if len(models) not in (0, dataset.dimension):
        raise InputError(f"the method has {len(models)} dynamics for {dataset.dimension} series")
    dynamics = tuple(PluginDynamics.from_model(model, rows) for model in models)
    return TabulatedDensity(axes, values.reshape(shape), limits, parameters, converged, dynamics)
