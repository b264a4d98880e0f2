"""Potential, stationary density, first-passage time and relaxation time of tabulated curves.

Every function takes k pairs of curves at once, so that draws from a posterior give intervals.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel, logsumexp

from driftvol.drift.likelihoods.chain import StateGrid
from driftvol.numerics.arrays import Array
lazy from driftvol.drift.dynamics import compiled

RING_CELL_COUNT = 50  # of the dense eigenproblem for an angle; its relative error is about 0.1%
MAX_EXPONENT = 300.0  # exp overflows a float64 at 709, and two such terms are multiplied


@dataclass(frozen=True)
class TabulatedDynamics:
    """Drifts and diffusion coefficients on a grid.

    Attributes
    ----------
    x : ndarray, shape (m,)
        Increasing states. The ends reflect, or are one period apart if `periodic`.
    drift, variance : ndarray, shape (k, m)
        b and s^2.
    periodic : bool
    """

    x: Array
    drift: Array
    variance: Array
    periodic: bool = False

    def compute_potential(self) -> Array:
        """Compute U = -(integral of b) from the first state, shape (k, m)."""
        return -self._integrate(self.drift)

    def compute_log_stationary_density(self) -> Array:
        """Compute the log of the normalised stationary density, shape (k, m)."""
        log_density = self._log_speed_density
        if self.periodic:
            # With a net current, the speed density is multiplied by the scale of the next period.
            below, above = self._log_scales
            log_density = log_density + np.logaddexp(above, below - self._exponent[:, -1:])
        return log_density - logsumexp(log_density + self._log_weights, axis=1, keepdims=True)

    def compute_passage_time_to_end(self) -> Array:
        """Compute the mean time from each state to the last one, shape (k, m).

        If `periodic`, the first state is the same point, and so it absorbs too.
        """
        if self.periodic:
            below, above = self._log_scales
            log_mass = self._log_speed_density + self._log_weights
            left = np.logaddexp.accumulate(below + log_mass, axis=1)
            right = _accumulate_logs((above + log_mass)[:, :0:-1])[:, ::-1]
            return _exponentiate(np.logaddexp(above + left, below + right) - below[:, -1:])
        cell_variance = (self.variance[:, 1:] + self.variance[:, :-1]) / 2
        log_mass = self._integrate_exponential(self._exponent) + np.log(2 / cell_variance)
        slowness = _exponentiate(_accumulate_logs(log_mass) - self._exponent)
        cell_times = (slowness[:, 1:] + slowness[:, :-1]) / 2 * np.diff(self.x)
        return np.cumsum(np.pad(cell_times[:, ::-1], ((0, 0), (1, 0))), axis=1)[:, ::-1]

    def compute_relaxation_time(self) -> Array:
        """Compute the inverse of the generator's spectral gap, shape (k,)."""
        if self.periodic:
            cells = np.linspace(self.x[0], self.x[-1], RING_CELL_COUNT, endpoint=False)
            ring = StateGrid(cells, self.x[-1] - self.x[0])
            generators = [
                ring.build_generator(*(np.interp(cells, self.x, curve) for curve in pair))[0]
                for pair in zip(self.drift, self.variance, strict=True)
            ]
            return 1 / np.sort(-np.linalg.eigvals(generators).real, axis=1)[:, 1]
        # Scharfetter-Gummel rates, which are positive at any ratio of drift to diffusion.
        rise = np.clip(np.diff(self._exponent - np.log(self.variance)), -MAX_EXPONENT, MAX_EXPONENT)
        conductance = (self.variance[:, 1:] + self.variance[:, :-1]) / (4 * np.diff(self.x))
        weights = np.exp(self._log_weights)
        up = conductance / exprel(-rise) / weights[:-1]
        down = conductance / exprel(rise) / weights[1:]
        # The chain of the differences between neighbours has every eigenvalue except zero.
        diagonals, products = (up + down).T.copy(), (up[:, 1:] * down[:, :-1]).T.copy()
        return 1 / compiled.find_smallest_eigenvalues(diagonals, products, diagonals.max(axis=0))

    @cached_property
    def _exponent(self) -> Array:
        """The integral of 2 b / s^2."""
        return self._integrate(2 * self.drift / self.variance)

    @cached_property
    def _log_speed_density(self) -> Array:
        return self._exponent + np.log(2 / self.variance)

    @cached_property
    def _log_scales(self) -> tuple[Array, Array]:
        """The logs of the integrals of exp(-exponent) below and above each state."""
        cells = self._integrate_exponential(-self._exponent)
        return _accumulate_logs(cells), _accumulate_logs(cells[:, ::-1])[:, ::-1]

    @cached_property
    def _log_weights(self) -> Array:
        """The logs of the trapezoid rule's weights."""
        return np.log(np.convolve(np.diff(self.x), [0.5, 0.5]))

    def _integrate(self, values: Array) -> Array:
        cells = (values[:, 1:] + values[:, :-1]) / 2 * np.diff(self.x)
        return np.cumsum(np.pad(cells, ((0, 0), (1, 0))), axis=1)

    def _integrate_exponential(self, exponent: Array) -> Array:
        """Compute the log of the integral of exp(`exponent`) over each cell, where it is linear."""
        larger = np.maximum(exponent[:, 1:], exponent[:, :-1])
        return larger + np.log(exprel(-np.abs(np.diff(exponent))) * np.diff(self.x))


def _accumulate_logs(logs: Array) -> Array:
    """Compute the logs of the cumulative sums along each row, starting with the empty sum."""
    padded = np.pad(logs, ((0, 0), (1, 0)), constant_values=-np.inf)
    return np.logaddexp.accumulate(padded, axis=1)


def _exponentiate(logs: Array) -> Array:
    return np.exp(np.minimum(logs, MAX_EXPONENT))
