"""Storable results for curves that have no bands, or that cannot be saved, such as a plugin's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy from scipy.interpolate import make_interp_spline

from driftvol.drift.result import Curve, DriftResult
from driftvol.drift.support import Support
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value, with_variance

CENTRAL_NODE_COUNT = 2001  # every tenth is a row of a fit's default table
TAIL_NODE_COUNT = 500  # on each side; chosen during development
BAND_LEVEL = 0.95  # the level of a plugin's band(points)


@dataclass(frozen=True, eq=False)
class TabulatedResult(DriftResult):
    """A curve that is linear between its nodes, and beyond them.

    Attributes
    ----------
    nodes, values : ndarray, shape (k,)
    band_offsets : ndarray of shape (2, k), or None
        The curve's own 95% limits minus `values`. They are scaled as Gaussian to other levels,
        and treated as independent in a simultaneous band.
    recorded_parameters : dict of str to float
    converged : bool
    """

    nodes: Array
    values: Array
    band_offsets: Array | None
    recorded_parameters: dict[str, float]
    converged: bool

    @classmethod
    def from_curve(
        cls,
        curve: Callable[[Array], Array],
        parameters: dict[str, float],
        converged: bool,
        support: Support,
    ) -> Self:
        """Tabulate `curve`, and its `band` if it has one, over `support.full_range`."""
        (minimum, maximum), (low, high) = support.full_range, support.central_range
        central = np.linspace(low, high, CENTRAL_NODE_COUNT)
        # Geometric spacing keeps the near tails resolved when there is an extreme state.
        spacing = central[1] - central[0]
        below, above = (
            np.geomspace(spacing, length, TAIL_NODE_COUNT) if length > spacing else np.empty(0)
            for length in (low - minimum, maximum - high)
        )
        tails = np.clip(np.concatenate([low - below, high + above]), minimum, maximum)
        nodes = np.union1d(central, tails)
        values = np.broadcast_to(curve(nodes.copy()), nodes.shape).astype(float)
        offsets, band = None, getattr(curve, "band", None)
        if band is not None and getattr(curve, "has_band", True):
            offsets = np.array([limit - values for limit in band(nodes.copy())])
        finite = np.isfinite(values if offsets is None else offsets.sum(axis=0))
        if not finite.all():
            raise InputError(
                f"the method's drift or band is not finite at x = {nodes[~finite][0]:g}, within "
                f"the range of the data ({minimum:g} to {maximum:g})"
            )
        return cls(nodes, values, offsets, parameters, converged)

    def __call__(self, x: Array) -> Array:
        return make_interp_spline(self.nodes, self.values, k=1)(x)

    @property
    def has_band(self) -> bool:
        return self.band_offsets is not None

    def compute_covariance(self, x: Array) -> Array:
        lower, upper = self._interpolate_offsets(x)
        return np.diag(((upper - lower) / 2) ** 2)

    def band(self, x: Array, level: float = 0.95, simultaneous: bool = False) -> Array:
        critical_value = self.compute_critical_value(x, level, simultaneous)
        return self(x) + critical_value * self._interpolate_offsets(x)

    @property
    def parameters(self) -> dict[str, float]:
        return dict(self.recorded_parameters)

    def _interpolate_offsets(self, x: Array) -> Array:
        """Interpolate the band's offsets (2, m), for a critical value of 1."""
        if self.band_offsets is None:
            raise NotImplementedError("the tabulated curve has no band")
        offsets = np.array([np.interp(x, self.nodes, row) for row in self.band_offsets])
        return offsets / compute_pointwise_critical_value(BAND_LEVEL)


@dataclass(frozen=True, eq=False)
class ReferenceBandResult(DriftResult):
    """`result`, with the variance of `reference` plus the squared difference between the two."""

    result: DriftResult
    reference: Curve

    def __call__(self, x: Array) -> Array:
        return self.result(x)

    def compute_covariance(self, x: Array) -> Array:
        covariance = self.reference.compute_covariance(x)
        return with_variance(covariance, np.diag(covariance) + (self(x) - self.reference(x)) ** 2)

    @property
    def conservative(self) -> Curve:
        return ReferenceBandResult(self.result, self.reference.conservative)

    @property
    def converged(self) -> bool:  # type: ignore[override]
        return self.result.converged

    @property
    def parameters(self) -> dict[str, float]:
        return self.result.parameters

    def describe_smoothing(self) -> dict[str, Any]:
        return self.result.describe_smoothing()
