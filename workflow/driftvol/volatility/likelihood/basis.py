"""The basis functions of the log-density of log V, in standardised coordinates."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points

# All chosen during development. Lengths are in standard deviations of log V.
HALF_PERIOD = 14.0
CORNER_FREQUENCY = 0.5  # above it, amplitudes decay as under a third-order roughness penalty
SINE_COUNT, JOINT_SINE_COUNT = 22, 12

_FREQUENCIES = np.pi * np.arange(1, SINE_COUNT + 1) / HALF_PERIOD


@dataclass(frozen=True, eq=False)
class Basis:
    """Unpenalised quadratics, then groups of sines that each share one prior variance.

    For two series there are four groups: symmetric and antisymmetric in the marginals, functions
    of the `ridge` projection (as for regimes), and tensor products. Each is shrunk separately.

    Attributes
    ----------
    centre, scale : ndarray, shape (d,)
        The standardisation of log V.
    ridge : ndarray, shape (2,), optional
        The weights of the ridge projection.
    """

    centre: Array
    scale: Array
    ridge: Array | None = None

    @property
    def standard_normal(self) -> Array:
        """The coefficients of the quadratics that give the standard normal density."""
        return np.array([0, -0.5] if len(self.centre) == 1 else [0, 0, -0.5, -0.5, 0])

    @property
    def group_sizes(self) -> list[int]:
        """The number of quadratics, then the number of functions in each group."""
        if self.ridge is None:
            return [len(self.standard_normal), SINE_COUNT]
        return [len(self.standard_normal), *[SINE_COUNT] * 3, len(_select_tensor_products()[0])]

    def standardise(self, points: Array) -> Array:
        """Standardise (m, d) `points` of log V."""
        return (points - self.centre) / self.scale

    def evaluate_quadratics(self, points: Array) -> Array:
        """Evaluate the monomials of degree 1 and 2 at (m, d) `points`. Shape (m, 2) or (m, 5)."""
        z = self.standardise(points)
        return np.column_stack([z, z**2, z[:, :1] * z[:, 1:]])

    def evaluate_combinations(self, axes: tuple[Array, ...], coefficients: Array) -> Array:
        """Evaluate linear combinations of the basis functions on a grid.

        Parameters
        ----------
        axes : tuple of d ndarrays of equal length
        coefficients : ndarray, shape (k, sum(group_sizes))

        Returns
        -------
        ndarray, shape (k, nodes)
        """
        points = build_grid_points(axes)
        quadratic, *groups = np.split(coefficients, np.cumsum(self.group_sizes)[:-1], axis=1)
        total = quadratic @ self.evaluate_quadratics(points).T
        z = self.standardise(np.column_stack(axes))
        if self.ridge is None:
            return total + groups[0] @ evaluate_sines(z[:, 0]).T
        symmetric, antisymmetric, ridge, products = groups
        total += ridge @ evaluate_sines(np.add.outer(*(z * self.ridge).T).ravel()).T
        # The other groups are products of one function of each axis; index 0 is the constant.
        first, second, weights = _select_tensor_products()
        table = np.zeros((len(coefficients), SINE_COUNT + 1, SINE_COUNT + 1))
        table[:, 1:, 0], table[:, 0, 1:] = symmetric + antisymmetric, symmetric - antisymmetric
        table[:, first + 1, second + 1] = products * weights
        left, right = (np.column_stack([np.ones(len(z)), evaluate_sines(each)]) for each in z.T)
        total += (left @ table @ right.T).reshape(total.shape)
        return total

    def evaluate_groups(self, axes: tuple[Array, ...]) -> list[Array]:
        """Evaluate every function on a grid: one (nodes, size) array for each of `group_sizes`."""
        functions = self.evaluate_combinations(axes, np.eye(sum(self.group_sizes))).T
        return np.split(functions, np.cumsum(self.group_sizes)[:-1], axis=1)


def evaluate_sines(z: Array) -> Array:
    """Evaluate sines of rising frequency and decaying amplitude, shape (len(z), SINE_COUNT)."""
    # Clipping prevents periodic repetition far along a ridge.
    phase = np.pi * (np.clip(z / HALF_PERIOD, -0.5, 0.5) + 0.5)
    sines, double_cosine = np.zeros((SINE_COUNT + 1, len(z))), 2 * np.cos(phase)
    sines[1] = np.sin(phase)
    for k in range(2, SINE_COUNT + 1):
        np.multiply(double_cosine, sines[k - 1], out=sines[k])
        sines[k] -= sines[k - 2]
    sines[1:] *= _compute_amplitudes(_FREQUENCIES**2)[:, None]
    return sines[1:].T


def _compute_amplitudes(squared_frequencies: Array) -> Array:
    return (1 + squared_frequencies / CORNER_FREQUENCY**2) ** -1.5


@cache
def _select_tensor_products() -> tuple[Array, Array, Array]:
    """Select index pairs of sines, with the weights that make their prior isotropic."""
    marginal = _FREQUENCIES[:JOINT_SINE_COUNT] ** 2
    joint = np.add.outer(marginal, marginal)
    first, second = np.nonzero(joint <= joint[0, -1])
    separable = _compute_amplitudes(marginal[first]) * _compute_amplitudes(marginal[second])
    return first, second, _compute_amplitudes(joint[first, second]) / separable
