"""The basis functions of the log-density of log V, in standardised coordinates."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.numerics.sine_basis import SineBasis

# All chosen during development. Lengths are in standard deviations of log V.
SINES = SineBasis.from_length(14.0, count=22, corner_frequency=0.5)
JOINT_SINE_COUNT = 12

_PRODUCTS = SINES.select_products(JOINT_SINE_COUNT)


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
            return [len(self.standard_normal), SINES.count]
        return [len(self.standard_normal), *[SINES.count] * 3, len(_PRODUCTS[0])]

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
            return total + groups[0] @ SINES.evaluate_features(z[:, 0]).T
        symmetric, antisymmetric, ridge, products = groups
        total += ridge @ SINES.evaluate_features(np.add.outer(*(z * self.ridge).T).ravel()).T
        # The other groups are products of one function of each axis; index 0 is the constant.
        first, second, amplitudes = _PRODUCTS
        weights = amplitudes / (SINES.amplitudes[first] * SINES.amplitudes[second])
        table = np.zeros((len(coefficients), SINES.count + 1, SINES.count + 1))
        table[:, 1:, 0], table[:, 0, 1:] = symmetric + antisymmetric, symmetric - antisymmetric
        table[:, first + 1, second + 1] = products * weights
        left, right = (
            np.column_stack([np.ones(len(z)), SINES.evaluate_features(column)]) for column in z.T
        )
        total += (left @ table @ right.T).reshape(total.shape)
        return total

    def evaluate_groups(self, axes: tuple[Array, ...]) -> list[Array]:
        """Evaluate every function on a grid: one (nodes, size) array for each of `group_sizes`."""
        functions = self.evaluate_combinations(axes, np.eye(sum(self.group_sizes))).T
        return np.split(functions, np.cumsum(self.group_sizes)[:-1], axis=1)
