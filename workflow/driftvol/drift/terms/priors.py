"""Gaussian-process priors on a spline's coefficients, each as a factor of its covariance."""

from functools import cached_property, lru_cache

import numpy as np

from driftvol.drift.terms.splines import SplineBasis, build_interpolator
from driftvol.numerics.arrays import Array

# All chosen during development. Length scales are fractions of the range.
LENGTH_SCALES = (1.0, 0.5, 0.3, 0.18, 0.11, 0.065, 0.04)
INDEX_LENGTH_SCALES = LENGTH_SCALES[2::2]  # in the knot index, for non-uniform knots
LOGARITHMIC_LENGTH_SCALES = LENGTH_SCALES[:4]  # logarithmic knots do not resolve shorter ones
PILOT_LENGTH_SCALE, VARIANCE_LENGTH_SCALE = 0.2, 0.6
FLAT_PRIOR_SCALE = 100.0  # in ranges of the data per step, or in logs: effectively flat
INITIAL_PRIOR_SCALE = 0.3  # in ranges per step: of the drift, before the data have set one
POWER_LAW_OFFSETS = (0.005, 0.05)
MAX_SPACING_RATIO = 4  # of the widest knot interval to the narrowest, to count as uniform
STEP_WIDTHS, BUMP_WIDTHS = (0.5, 1.2, 2.5), (1.2, 2.5)  # in knot intervals
FEATURE_WINDOW_WIDTH = 2.5  # in knot intervals: how far an undetected feature widens the band
# Truncation of the Fourier series, in length scales. The kernel at that distance is exp(-8), and
# the spectral density at that frequency is exp(-15) of its maximum.
PERIOD_PADDING, MAX_FREQUENCY = 4, 5.5


class Priors:
    """The priors for one basis. A factor F, of shape (size, k), has the covariance F F'."""

    def __init__(self, basis: SplineBasis) -> None:
        self.basis = basis
        self._unit_states = (basis.nodes - basis.low) / (basis.high - basis.low)
        self._unit_indices = np.linspace(0, 1, basis.size)

    @cached_property
    def linear_factor(self) -> Array:
        """Straight lines, or constants for an angle, which are not penalised."""
        basis = self.basis
        if basis.is_logarithmic:
            # About the singularity, so that the constant does not dominate the smallest states.
            distances = basis.nodes - basis.centre
            lines = np.column_stack([distances, np.full(basis.size, np.median(np.abs(distances)))])
        else:
            lines = np.vander(self._unit_states - 0.5, 1 if basis.period else 2) * basis.width
        return basis.interpolator @ lines * FLAT_PRIOR_SCALE

    @cached_property
    def initial_factor(self) -> Array:
        """A flexible prior of a drift, of a fixed amplitude."""
        flexible = self.integrated_brownian_factor * INITIAL_PRIOR_SCALE * self.basis.width
        return np.hstack([self.linear_factor, flexible])

    @cached_property
    def integrated_brownian_factor(self) -> Array:
        """Integrated Brownian motion, the prior of a cubic smoothing spline."""
        if self.basis.period:
            return self._build_power_law_factor(-2)
        return np.abs(self._unit_indices[:, None] - self._unit_indices)

    @cached_property
    def brownian_factor(self) -> Array:
        """Brownian motion, which is nowhere differentiable."""
        return self._build_power_law_factor(-1) if self.basis.period else np.tri(self.basis.size)

    @cached_property
    def polynomial_factor(self) -> Array:
        """Quadratic and cubic terms, as in logistic growth and the normal forms of bifurcations."""
        centred = 2 * self._unit_states - 1
        return self.basis.interpolator @ np.column_stack([centred**2, centred**3])

    @cached_property
    def pilot_factors(self) -> list[Array]:
        """A small set of priors for the reweighting iterations."""
        smooth = self._build_fourier_factor(self._unit_indices, PILOT_LENGTH_SCALE)
        return [smooth, self.integrated_brownian_factor]

    @cached_property
    def smooth_variance_factors(self) -> list[Array]:
        """Priors for a log variance that is bounded below."""
        smooth = self._build_fourier_factor(self._unit_states, VARIANCE_LENGTH_SCALE)
        return [smooth, *self.pilot_factors]

    @cached_property
    def variance_factors(self) -> list[Array]:
        """Priors for a log variance, beyond those of `build_fixed_variance_factor`."""
        if self.basis.period:
            return self.smooth_variance_factors
        # Powers of the distance to a state just beyond either edge, as for a count or a fraction.
        distances = np.clip([self._unit_states, 1 - self._unit_states], 0, 1).T
        power_laws = np.hstack([np.log(distances + offset) for offset in POWER_LAW_OFFSETS])
        return [*self.smooth_variance_factors, self.basis.interpolator @ power_laws]

    def build_fixed_variance_factor(self, deviation: float, weights: Array | None = None) -> Array:
        """Build the prior of a log variance's level, and in a logarithmic basis of a power law.

        The level has the standard `deviation`, and is the mean with `weights` (size,).
        """
        level = np.full((self.basis.size, 1), deviation)
        if not self.basis.is_logarithmic:
            return level
        centred = self._unit_indices - np.average(self._unit_indices, weights=weights)
        # The derivative of a power law in the position of its singularity, which is uncertain.
        inverse_distances = 1 / np.abs(self.basis.nodes - self.basis.centre)
        shift = inverse_distances / inverse_distances[1:-1].max()
        return np.column_stack([level, FLAT_PRIOR_SCALE * centred, shift])

    @cached_property
    def drift_factors(self) -> list[Array]:
        """Squared-exponential priors of many length scales, and integrated Brownian motion."""
        build = self._build_fourier_factor
        lengths = LOGARITHMIC_LENGTH_SCALES if self.basis.is_logarithmic else LENGTH_SCALES
        factors = [build(self._unit_states, length) for length in lengths]
        spacing = np.diff(self._unit_states)
        if spacing.max() > MAX_SPACING_RATIO * spacing.min():
            # With heavy tails, the shortest scale in x can be too long for the central states.
            factors += [build(self._unit_indices, length) for length in INDEX_LENGTH_SCALES]
        if self.basis.is_logarithmic:
            # Rates of growth per capita that are smooth, or linear in the log of the state.
            distances = (self.basis.nodes - self.basis.centre)[:, None]
            gompertz = (self._unit_indices[:, None] - 0.5) * distances
            factors += [distances * self.pilot_factors[0], self.basis.interpolator @ gompertz]
        if not self.basis.period:
            factors.append(self.polynomial_factor)
        return [*factors, self.integrated_brownian_factor]

    @cached_property
    def feature_windows(self) -> Array:
        """Weights at the nodes, shaped as `local_features`, that are 1 at each feature's knot."""
        distance = np.subtract.outer(np.arange(self.basis.size), np.arange(2, self.basis.size - 2))
        window = np.exp(-((distance / FEATURE_WINDOW_WIDTH) ** 2) / 2)
        return np.tile(window, self.local_features.shape[1] // window.shape[1])

    @cached_property
    def local_features(self) -> Array:
        """Columns of coefficients: kinks, steps and bumps of several widths, at every knot."""
        basis = self.basis
        kinks = np.abs(self._unit_states[:, None] - self._unit_states[2:-2])
        if basis.period:
            kinks = np.abs(np.sin(np.pi * kinks))
        shapes = _build_steps_and_bumps(basis.size, bool(basis.period))
        return np.hstack([basis.interpolator @ kinks, shapes])

    def _build_fourier_factor(self, coordinate: Array, length: float) -> Array:
        """Build the Fourier features of a squared-exponential kernel with scale `length`."""
        if self.basis.period:
            coordinate = self._unit_states
            frequencies = 2 * np.pi * np.arange(1, MAX_FREQUENCY / (2 * np.pi * length) + 1)
        else:
            step = 2 * np.pi / (1 + PERIOD_PADDING * length)
            frequencies = np.arange(step / 2, MAX_FREQUENCY / length, step)
        amplitudes = np.exp(-((frequencies * length) ** 2) / 4)
        return self._build_sinusoids(coordinate, frequencies, amplitudes)

    def _build_power_law_factor(self, exponent: int) -> Array:
        """Build periodic features whose amplitudes are a power of their frequency."""
        harmonics = np.arange(1.0, self.basis.size // 2 - 1)
        return self._build_sinusoids(self._unit_states, 2 * np.pi * harmonics, harmonics**exponent)

    def _build_sinusoids(self, coordinate: Array, frequencies: Array, amplitudes: Array) -> Array:
        phases = np.outer(coordinate, frequencies)
        features = np.hstack([np.cos(phases) * amplitudes, np.sin(phases) * amplitudes])
        return self.basis.interpolator @ features


@lru_cache(maxsize=4)
def _build_steps_and_bumps(size: int, is_periodic: bool) -> Array:
    """Build the coefficients of the local features that depend only on the knots' indices."""
    distance = np.subtract.outer(np.arange(size), np.arange(2.0, size - 2))
    ramp = np.zeros_like(distance)  # closes a step that has to be periodic
    if is_periodic:
        half = (size - 3) / 2
        distance = (distance + half) % (2 * half) - half
        ramp = distance / half
    features = [
        np.sign(distance - 0.5) - ramp,
        *(np.tanh(distance / width) - ramp for width in STEP_WIDTHS),
        *(np.exp(-((distance / width) ** 2) / 2) for width in BUMP_WIDTHS),
    ]
    return build_interpolator(size) @ np.hstack(features)
