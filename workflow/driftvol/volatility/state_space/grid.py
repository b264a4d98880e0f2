"""The grid of log V and the basis of its log-density, from a pilot estimate of its range."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import exprel

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_cubic_interpolator
from driftvol.numerics.sine_basis import SineBasis
from driftvol.volatility.state_space import parameters as index

BLOCK_SIZE = 10
# The mean and variance of the log of the mean of the smallest 9 of 10 chi-squared variables with
# one degree of freedom, from 400,000 simulated blocks.
BLOCK_LOG_MEAN, BLOCK_LOG_VARIANCE = -0.498, 0.269
LOG_CHI_SQUARED_QUANTILES = -0.788, 1.346  # at the levels 0.5 and 0.95
NORMAL_QUANTILE = 1.645  # at the level 0.95

# All the following were chosen during development. Lengths are in pilot standard deviations.
NODE_COUNT = 40
MIN_SPREAD, MIN_MIXING_SPREAD = 0.25, 0.5  # of log V, with and without persistence
MIN_HALF_WIDTH, MAX_HALF_WIDTH = 3.9, 5.5  # from the centre to either end of the grid
MARGIN = 0.9  # beyond the extreme blocks
EXTREME_LEVEL = 5e-4  # the quantile that replaces the extreme blocks of a long sample
MAX_WITHIN_FRACTION = 0.75
WARP_SATURATION = 4.0  # beyond this distance the node spacing is nearly constant
PADDING = 0.15  # the sines vanish this fraction of the grid's length beyond its ends
CORNER_FREQUENCY = 1.0
REFERENCE_LENGTH = 14.0  # of the interval on which the slowest sine has unit amplitude


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced `nodes` of log V, with the pilot's mean `centre` and deviation `spread`."""

    nodes: Array
    centre: float
    spread: float

    @classmethod
    def from_blocks(cls, squares: Array, within_fraction: float) -> Self:
        """Estimate the range of a persistent V from trimmed block means.

        Parameters
        ----------
        squares : ndarray, shape (n,)
            Squared standardised returns, none missing.
        within_fraction : float
            The fraction of the variance of log V that lies within BLOCK_SIZE steps.
        """
        blocks = np.sort(squares[: len(squares) // BLOCK_SIZE * BLOCK_SIZE].reshape(-1, BLOCK_SIZE))
        logs = np.log(blocks[:, :-1].mean(axis=1) + np.finfo(float).eps) - BLOCK_LOG_MEAN
        # A bad price makes two large returns, and so one large block between ordinary ones.
        medians = np.median([logs[:-2], logs[1:-1], logs[2:]], axis=0)
        low, high = np.quantile(medians, [EXTREME_LEVEL, 1 - EXTREME_LEVEL])
        logs = np.clip(logs, low - 1, high + 1)
        centre, variance = float(logs.mean()), float(logs.var())
        signal = max(variance - BLOCK_LOG_VARIANCE, MIN_SPREAD**2)
        half_widths = np.array([centre - low, high - centre]) / max(variance, signal) ** 0.5
        spread = (signal / (1 - min(within_fraction, MAX_WITHIN_FRACTION))) ** 0.5
        below, above = spread * np.clip(half_widths + MARGIN, MIN_HALF_WIDTH, MAX_HALF_WIDTH)
        return cls(np.linspace(centre - below, centre + above, NODE_COUNT), centre, spread)

    @classmethod
    def from_quantiles(cls, squares: Array) -> Self:
        """Estimate the range of a V without persistence from two quantiles of `squares`."""
        median, upper = np.log(np.quantile(squares, [0.5, 0.95]))
        noise_median, noise_upper = LOG_CHI_SQUARED_QUANTILES
        excess = max((upper - median) ** 2 - (noise_upper - noise_median) ** 2, 0)
        spread = max(float(excess**0.5 / NORMAL_QUANTILE), MIN_MIXING_SPREAD)
        centre = float(median - noise_median)
        nodes = centre + spread * np.linspace(-MAX_HALF_WIDTH, MAX_HALF_WIDTH, NODE_COUNT)
        return cls(nodes, centre, spread)

    @cached_property
    def standardised(self) -> Array:
        """The nodes, in pilot standard deviations from the centre."""
        return (self.nodes - self.centre) / self.spread

    @cached_property
    def pilot_mass(self) -> Array:
        """The pilot's normal law on the nodes."""
        mass = np.exp(-0.5 * self.standardised**2)
        return mass / mass.sum()

    def warp_nodes(self, warp: float, z: Array | None = None) -> Array:
        """Map standardised positions `z`, by default the nodes, to log V.

        The slope is about exp(warp * z). The chain's steps have one size in z, so a negative
        `warp` makes log V move faster where it is low, as in Heston's model.
        """
        z = self.standardised if z is None else z
        saturated = WARP_SATURATION * np.tanh(z / WARP_SATURATION)
        return self.centre + self.spread * (z * exprel(warp * saturated) - warp / 2)

    @cached_property
    def features(self) -> Array:
        """A line, a parabola, and sines of falling amplitude, shape (nodes, coefficients)."""
        z = self.standardised
        padding = PADDING * np.ptp(z)
        length = np.ptp(z) + 2 * padding
        orders = np.arange(1, index.SINES.stop - index.SINES.start + 1)
        basis = SineBasis(np.pi / length * orders, CORNER_FREQUENCY)
        sines = basis.evaluate_from_start(z - z[0] + padding)
        sines *= basis.amplitudes * np.sqrt(REFERENCE_LENGTH / length)
        # The sines are made orthogonal to the quadratics under the pilot law.
        quadratics = np.vander(z, 3, increasing=True)
        weighted = quadratics.T * self.pilot_mass
        sines -= quadratics @ np.linalg.solve(weighted @ quadratics, weighted @ sines)
        return np.column_stack([quadratics[:, 1:], sines])

    def build_interpolation(self, warp: float, axis: Array) -> tuple[Array, Array]:
        """Build the cubic interpolation from the warped nodes to the values `axis` of log V.

        Returns
        -------
        matrix : ndarray, shape (len(axis), nodes)
            Beyond the grid it gives the value at the nearest end.
        slope : ndarray, shaped like `axis`
            Nodes per unit of log V; zero beyond the grid.
        """
        positions = np.linspace(0, NODE_COUNT - 1, NODE_COUNT**2)
        values = self.warp_nodes(warp, np.interp(positions, range(NODE_COUNT), self.standardised))
        matrix = build_cubic_interpolator(np.arange(NODE_COUNT), np.interp(axis, values, positions))
        return matrix, np.interp(axis, values, np.gradient(positions, values), 0, 0)
