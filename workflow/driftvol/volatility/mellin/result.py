"""The Mellin estimate at one cut-off."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.volatility.law import GridLaw
from driftvol.volatility.long_run import compute_student_critical_value
from driftvol.volatility.mellin.spectrum import Spectrum
from driftvol.volatility.result import DensityResult, require_uncertainty

# Both chosen during development.
LAW_NODE_COUNT = 256  # per axis
EVALUATION_CHUNK_SIZE = 2048  # points, which bounds the matrix of points by frequencies


@dataclass(frozen=True, eq=False)
class MellinResult(DensityResult):
    """Estimator (2.2) of Brenner Miguel (2022). It can be negative; its `law` cannot.

    Attributes
    ----------
    spectrum : Spectrum
    counts : ndarray of int, shape (d,)
        The cut-off, in steps of `spectrum`.
    shift : ndarray, shape (d,)
        The variance that rounding adds to V.
    support : ndarray, shape (d, 2)
        The limits of log V on which `law` is tabulated.
    error_spectra : ndarray, shape (k, *spectrum.values.shape), optional
        Independent components of the sampling error of `spectrum.values`.
    at_boundary : bool, optional
        Whether a selected cut-off lies on the boundary of the admissible ones.
    pilot : DensityResult, optional
        A more accurate estimate with its own band, from which the bias is computed.
    node_count : int
        Of `law`, along each axis.
    """

    spectrum: Spectrum
    counts: Array
    shift: Array
    support: Array
    error_spectra: Array | None = None
    at_boundary: bool | None = None
    pilot: DensityResult | None = None
    node_count: int = LAW_NODE_COUNT

    @property
    def cutoff(self) -> tuple[float, ...]:
        """The cut-off frequency of each series."""
        return tuple(np.round(self.counts * self.spectrum.steps, 12).tolist())

    @property
    def parameters(self) -> dict[str, float]:
        return {f"cutoff{number}": value for number, value in enumerate(self.cutoff, 1)}

    def describe_smoothing(self) -> dict[str, Any]:
        return {"cutoff": list(self.cutoff)}

    def __call__(self, points: Array) -> Array:
        values = np.empty(len(points))
        for chunk in iter_chunks(len(points), EVALUATION_CHUNK_SIZE):
            first, *rest = (self._evaluate_basis(i, u) for i, u in enumerate(points[chunk].T))
            sums = first @ self._inversion[1]
            values[chunk] = (np.sum(sums * rest[0], axis=1) if rest else sums).real
        return values

    def evaluate_on_grid(self, axes: tuple[Array, ...]) -> Array:
        first, *rest = (self._evaluate_basis(i, u) for i, u in enumerate(axes))
        sums = first @ self._inversion[1]
        return (sums @ rest[0].T if rest else sums).real

    @cached_property
    def law(self) -> GridLaw:
        """The positive part on `support`, normalised."""
        axes = tuple(np.linspace(low, high, self.node_count) for low, high in self.support)
        mass = np.maximum(self.evaluate_on_grid(axes), 0)
        return GridLaw(axes, mass / mass.sum())

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        """Compute limits for the sampling error and, given a `pilot`, for the cut-off's bias.

        The bias is what the cut-off does to the pilot. The limits lie around the estimate less
        that bias, and are widened to include the estimate.
        """

        def evaluate(result: DensityResult) -> Array:
            return result(points) if series is None else result.get_marginal(series).pdf(points)

        if series is None:
            errors = [component(points) for component in self._error_components]
        else:
            # Restrict the errors to the positive part, from which the marginal is computed.
            axes = self.law.axes
            weights = (self.law.mass > 0) / np.maximum(self.evaluate_on_grid(axes), 0).sum()
            errors = [
                GridLaw(axes, component.evaluate_on_grid(axes) * weights)
                .marginal(series)
                .pdf(points)
                for component in self._error_components
            ]
        estimate = evaluate(self)
        radius = compute_student_critical_value(level, len(errors)) * np.linalg.norm(errors, axis=0)
        if self.pilot is None:
            return np.array([estimate - radius, estimate + radius])
        pilot = evaluate(self.pilot)
        corrected = estimate - (evaluate(self._truncate_law(self.pilot.law)) - pilot)
        below, above = np.hypot(radius, self.pilot.band(points, level, series) - pilot)
        lower, upper = corrected - below, corrected + above
        return np.array([np.minimum(lower, estimate), np.maximum(upper, estimate)])

    def compute_cdf_limits(self, series: int, level: float) -> tuple[Array, Array]:
        """Widen the pilot's limits to include this estimate, whose error is mostly bias."""
        if self.pilot is None:
            return super().compute_cdf_limits(series, level)
        edges, (lower, upper) = self.pilot.compute_cdf_limits(series, level)
        law = self.get_marginal(series)
        points = np.union1d(edges, law.axes[0] + law.steps[0] / 2)
        lower, upper = np.interp(points, edges, lower, 0), np.interp(points, edges, upper, None, 1)
        cdf = law.cdf(points[:, None])
        return points, np.array([np.minimum(lower, cdf), np.maximum(upper, cdf)])

    def _truncate_law(self, law: GridLaw) -> MellinResult:
        """Return the expected estimate at this cut-off, if `law` is the true one."""
        spectrum, values = self.spectrum, law.mass
        for series, axis in enumerate(law.axes):
            centred = np.log(np.exp(axis) + self.shift[series]) - spectrum.centre[series]
            exponent = spectrum.c[series] - 1 + 1j * spectrum.frequencies[series]
            values = np.tensordot(values, np.exp(np.outer(centred, exponent)), (0, 0))
        return replace(self, spectrum=replace(spectrum, values=values), pilot=None)

    @cached_property
    def _inversion(self) -> tuple[list[Array], Array]:
        return self.spectrum.compute_inversion_terms(self.counts)

    @cached_property
    def _error_components(self) -> list[MellinResult]:
        return [
            replace(self, spectrum=replace(self.spectrum, values=values), error_spectra=None)
            for values in require_uncertainty(self.error_spectra)
        ]

    def _evaluate_basis(self, series: int, log_variance: Array) -> Array:
        """Evaluate the inversion integral's exponentials, shape (m, frequencies)."""
        # Rounding adds a constant to V, so the spectrum is that of V + shift.
        shift, spectrum = self.shift[series], self.spectrum
        shifted = np.logaddexp(log_variance, np.log(shift)) if shift else log_variance
        centred = shifted - spectrum.centre[series]
        # Simpson's rule has an alias of the density at a distance of pi / step.
        unaliased = np.abs(centred) < np.pi / (2 * spectrum.steps[series])
        exponent = 1 - spectrum.c[series] - 1j * self._inversion[0][series]
        jacobian = unaliased * np.exp(log_variance - shifted)
        return np.exp(np.outer(centred * unaliased, exponent)) * jacobian[:, None]
