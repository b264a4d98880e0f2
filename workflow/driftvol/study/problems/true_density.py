"""A model's density of log V, tabulated, and the integrated squared error against it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple, Self, TypeGuard

import numpy as np
from numpy.polynomial.legendre import leggauss

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.volatility.law import GridLaw
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.spectrum import STEP, Spectrum
from driftvol.volatility.result import DensityResult

# Quadrature settings, chosen during development.
MAX_ABS_LOG_VARIANCE = 40.0  # the range that is searched for the support
LAW_POINT_COUNT, LAW_TAIL_MASS = 400, 1e-7
LOSS_POINT_COUNT, LOSS_TAIL_MASS = 128, 1e-4
TAIL_OFFSETS = np.cumsum(np.geomspace(0.1, 0.4, 10))  # of the nodes next to the law's range
COARSE_POINT_COUNT, COARSE_TAIL_OFFSETS = 48, np.cumsum([0.25, 0.4])  # for stored errors
OUTER_RADIUS = 29.0  # a Mellin estimate is evaluated up to a distance of 31
OUTER_STEPS = (0.45, 0.9)  # the first and the last: with equal steps, one frequency would alias
TAPER_START = 0.62  # as a fraction of the radius
CENTRE_OFFSET = -1.27  # the mean of log chi-squared: the estimates' tails are centred on log Y
MASS_TOLERANCE = 0.01


def evaluate_on_grid(curve: Callable[[Array], Array], axes: tuple[Array, ...]) -> Array:
    """Evaluate `curve`, a function of points (m, d), on the product of `axes`."""
    if isinstance(curve, DensityResult):
        return curve.evaluate_on_grid(axes)
    return np.reshape(curve(build_grid_points(axes)), [len(axis) for axis in axes])


class _QuadratureRule(NamedTuple):
    axes: tuple[Array, ...]
    root_weights: Array
    true_values: Array

    def compute_weighted_error(self, curve: Callable[[Array], Array]) -> Array:
        return (evaluate_on_grid(curve, self.axes) - self.true_values) * self.root_weights


def _extend_rule_to_real_line(core: Array, centre: float, offsets: Array) -> tuple[Array, Array]:
    """Extend the nodes `core` to a quadrature rule for the whole line: its nodes and weights.

    The square of a spectral cut-off estimate oscillates and decays as 1 / u^2. The outer weights
    taper smoothly to zero, with a bump that makes the rule exact for 1 / u^2. They add nothing to
    an estimate that decays fast.
    """
    radius = max(OUTER_RADIUS, np.abs(core - centre).max() / TAPER_START)
    sides = []
    for edge, sign in ((core[0], -1), (core[-1], 1)):
        length = max(radius - abs(edge - centre) - offsets[-1], 1)
        steps = np.linspace(*OUTER_STEPS, math.ceil(length / np.mean(OUTER_STEPS)))
        sides.append(edge + sign * np.concatenate([offsets, offsets[-1] + np.cumsum(steps)]))
    nodes = np.concatenate([sides[0][::-1], core, sides[1]])

    def evaluate_window(distance: Array) -> tuple[Array, Array]:
        phase = np.pi * np.clip((distance - TAPER_START) / (1 - TAPER_START), 0, 1)
        return np.cos(phase / 2) ** 2, np.sin(phase) ** 2

    distance = np.linspace(TAPER_START, 1, LAW_POINT_COUNT)  # over the radius
    integrals = [np.trapezoid(term / distance**2, distance) for term in evaluate_window(distance)]
    height = (1 / TAPER_START - integrals[0]) / integrals[1]
    taper, bump = evaluate_window(np.abs(nodes - centre) / radius)
    return nodes, np.gradient(nodes) * (taper + height * bump)


class TrueDensity:
    """A density of log V.

    Parameters
    ----------
    density : callable
        Takes one array for each coordinate, and broadcasts them.
    law : GridLaw
        A fine table of `density`.

    Attributes
    ----------
    loss_interval : pair of float, optional
        The range of each coordinate in the loss. By default, the whole line.
    """

    def __init__(self, density: Callable[..., Array], law: GridLaw) -> None:
        self._density, self.law = density, law
        self.squared_norm = float(np.sum(law.mass**2) / law.steps.prod())
        self.loss_interval: Sequence[float] | None = None
        self._transforms: dict[tuple[object, ...], Array] = {}

    @classmethod
    def from_function(cls, density: Callable[..., Array], dimension: int = 2) -> Self:
        """Locate the support of `density`, a function of `dimension` arrays, and tabulate it."""
        limits = np.tile([-MAX_ABS_LOG_VARIANCE, MAX_ABS_LOG_VARIANCE], (dimension, 1))
        levels = np.array([LAW_TAIL_MASS, 1 - LAW_TAIL_MASS])
        for _ in range(2):
            law = _tabulate_law(density, limits)
            quantiles = [law.marginal(index).quantile(levels) for index in range(dimension)]
            limits = quantiles + np.outer(law.steps, [-1, 1])
        law = _tabulate_law(density, limits)
        total = np.sum(density(*np.ix_(*law.axes))) * law.steps.prod()
        if not abs(total - 1) < MASS_TOLERANCE:
            raise InputError(f"the model's log_density integrates to {total:.3g}, not to 1")
        return cls(density, law)

    def marginal(self, series: int) -> TrueDensity:
        """Return the density of coordinate number `series`."""
        law = self.law.marginal(series)
        values = law.mass / law.steps[0]
        return TrueDensity(lambda u: np.interp(u, law.axes[0], values, 0, 0), law)

    def build_axes(self, tail_mass: float, point_count: int) -> tuple[Array, ...]:
        """Build uniform axes that exclude `tail_mass` on either side."""
        levels = np.array([tail_mass, 1 - tail_mass])
        limits = (self.law.marginal(i).quantile(levels) for i in range(len(self.law.axes)))
        return tuple(np.linspace(low, high, point_count) for low, high in limits)

    def evaluate_on_grid(self, axes: tuple[Array, ...]) -> Array:
        """Evaluate the density on the product of `axes`."""
        return self._density(*np.ix_(*axes))

    def compute_loss(self, curve: Callable[[Array], Array]) -> float:
        """Compute the integrated squared error of `curve`, a function of points (m, d)."""
        if self.has_infinite_loss(curve):
            return math.inf
        if self.loss_interval is None and _is_plancherel_applicable(curve):
            return self.compute_weighted_risk(curve)
        return float(np.sum(self._loss_rule.compute_weighted_error(curve) ** 2))

    def has_infinite_loss(self, curve: object) -> bool:
        """Return whether `curve` has c != 1, so that a tail of it grows as exp((1 - c) log V)."""
        is_mellin = self.loss_interval is None and isinstance(curve, MellinResult)
        return is_mellin and bool(np.any(curve.spectrum.c != 1))  # type: ignore[attr-defined]

    def compute_weighted_risk(self, result: MellinResult) -> float:
        """Compute the integral of (estimate - f)^2 x^(2c - 1), by Plancherel's identity."""
        spectrum, window = result.spectrum, result.spectrum.get_window(result.counts)
        transform, spectrum = (
            self.compute_transform(spectrum)[window],
            spectrum.truncate(result.counts),
        )
        integrand = _compute_loss_integrand(spectrum, transform)
        terms = replace(spectrum, values=integrand).compute_inversion_terms(result.counts)[1]
        squares = self.law.mass**2 / self.law.steps.prod()
        for axis, c in zip(self.law.axes, spectrum.c, strict=True):
            squares = np.exp(2 * (c - 1) * axis) @ squares
        return float(squares + terms.sum())

    def compute_weighted_error(self, curve: Callable[[Array], Array]) -> Array:
        """Compute the error at the nodes of a coarse rule, times the roots of their weights."""
        return self._coarse_rule.compute_weighted_error(curve)

    @cached_property
    def _loss_rule(self) -> _QuadratureRule:
        return self._build_rule(LOSS_POINT_COUNT, TAIL_OFFSETS)

    @cached_property
    def _coarse_rule(self) -> _QuadratureRule:
        return self._build_rule(COARSE_POINT_COUNT, COARSE_TAIL_OFFSETS)

    def _build_rule(self, point_count: int, offsets: Array) -> _QuadratureRule:
        if self.loss_interval is None:
            centres = self.law.mean + CENTRE_OFFSET
            cores = zip(self.build_axes(LOSS_TAIL_MASS, point_count), centres, strict=True)
            rules = [_extend_rule_to_real_line(axis, centre, offsets) for axis, centre in cores]
        else:
            (low, high), (nodes, weights) = self.loss_interval, leggauss(point_count)
            rules = [((low + high + (high - low) * nodes) / 2, (high - low) * weights / 2)]
            rules *= len(self.law.axes)
        axes, axis_weights = zip(*rules, strict=True)
        with np.errstate(all="ignore"):
            values = np.nan_to_num(self.evaluate_on_grid(axes), posinf=0)
        return _QuadratureRule(axes, np.sqrt(reduce(np.multiply.outer, axis_weights)), values)

    def compute_mellin_losses(self, spectrum: Spectrum) -> Array:
        """Compute the loss at c = 1 for every cut-off, by Plancherel's identity."""
        integrand = _compute_loss_integrand(spectrum, self.compute_transform(spectrum))
        return self.squared_norm + spectrum.integrate_to_cutoffs(integrand)

    def compute_transform(self, spectrum: Spectrum) -> Array:
        """Compute the Mellin transform of V on the lines of `spectrum`, once for each grid."""
        key = (*spectrum.values.shape, *spectrum.steps, *spectrum.c)
        if key not in self._transforms:
            transform = self.law.mass
            for axis, c, t in zip(self.law.axes, spectrum.c, spectrum.frequencies, strict=True):
                transform = np.tensordot(transform, np.exp(np.outer(axis, c - 1 + 1j * t)), (0, 0))
            self._transforms[key] = transform
        return self._transforms[key]


def _compute_loss_integrand(spectrum: Spectrum, transform: Array) -> Array:
    """Compute |estimate - truth|^2 - |truth|^2 at each frequency, from the `transform` of V."""
    values = uncentre_spectrum(spectrum)
    return (values.conj() * (values - 2 * transform)).real


def uncentre_spectrum(spectrum: Spectrum) -> Array:
    """Convert the values of `spectrum`, which is that of V / exp(centre), to those for V."""
    lines = zip(spectrum.centre, spectrum.c, spectrum.frequencies, strict=True)
    factors = (np.exp(centre * (c - 1 + 1j * t)) for centre, c, t in lines)
    return spectrum.values * reduce(np.multiply.outer, factors)


def _is_plancherel_applicable(curve: object) -> TypeGuard[MellinResult]:
    """Return whether Plancherel's identity can replace the slower quadrature for `curve`.

    A given cut-off may be so large that noise dominates. Simpson's rule then has an error above 1%.
    """
    if not isinstance(curve, MellinResult) or curve.at_boundary is None or curve.shift.any():
        return False
    return bool(np.all((curve.spectrum.c == 1) & (curve.spectrum.steps == STEP)))


def _tabulate_law(density: Callable[..., Array], limits: Array) -> GridLaw:
    axes = tuple(np.linspace(low, high, LAW_POINT_COUNT) for low, high in limits)
    with np.errstate(all="ignore"):
        values = np.nan_to_num(density(*np.ix_(*axes)), posinf=0)
        return GridLaw(axes, values / values.sum())
