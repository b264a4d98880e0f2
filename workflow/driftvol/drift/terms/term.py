"""The space of splines in which one kind of curve is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from driftvol.drift.terms.splines import SplineBasis
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.numerics.arrays import Array

POLYNOMIAL_DEGREE = 3  # the first functions of an axis are polynomials up to this degree
# A field keeps the products whose orders have at most a given norm of this exponent. With 1 it
# would resolve half as well along a diagonal, and with 2 it needs a third more functions.
ORDER_NORM = 1.4


@dataclass(frozen=True, eq=False)
class Term:
    """r functions of the state, each a product of one function along each of the n axes.

    Attributes
    ----------
    axis_functions : ndarray, shape (n, splines along an axis, m)
        The spline coefficients of m functions along each axis.
    indices : ndarray of unsigned int, shape (n, r)
    """

    axis_functions: Array
    indices: Array

    @classmethod
    def from_basis(cls, basis: TensorBasis, count: int, is_drift: bool) -> Self:
        """Build the smoothest functions in `basis`, with `count` of them along each axis.

        A scalar state has coarser B-splines, which stay well conditioned over a wide range. A field
        has products of orthonormal functions, without those that are rough along several axes.
        """
        count = min(
            count, *(axis.size - 3 * bool(axis.period and basis.axes[1:]) for axis in basis.axes)
        )
        if len(basis.axes) == 1:
            (axis,), (coarse,) = basis.axes, basis.with_axis_size(count).axes
            functions = axis.interpolator @ TensorBasis((coarse,)).build_matrix(axis.nodes[:, None])
            functions = np.eye(count) if count == axis.size else functions
            return cls(functions[None], np.arange(count, dtype=np.uint64)[None])
        orders = np.array(list(product(range(count), repeat=len(basis.axes))), np.uint64)
        is_kept = np.sum((orders / (count - 0.99)) ** ORDER_NORM, axis=1) <= 1
        functions = np.array(
            [_build_nested_functions(axis, count, is_drift) for axis in basis.axes]
        )
        return cls(functions, orders[is_kept].T.copy())

    def limit_orders(self, axis: int, count: int) -> Self:
        """Keep the functions of a field that use only the first `count` along `axis`."""
        return replace(self, indices=self.indices[:, self.indices[axis] < count].copy())

    @property
    def size(self) -> int:
        """The number of functions r."""
        return self.indices.shape[1]

    @cached_property
    def matrix(self) -> Array:
        """The matrix that maps the r parameters to coefficients in the basis."""
        matrix = np.ones((1, self.size))
        for functions, indices in zip(self.axis_functions, self.indices, strict=True):
            matrix = (matrix[:, None] * functions[:, indices]).reshape(-1, self.size)
        return matrix

    @cached_property
    def projector(self) -> Array:
        """The matrix that maps coefficients in the basis to the nearest parameters."""
        return np.linalg.solve(self.matrix.T @ self.matrix, self.matrix.T)

    @cached_property
    def constant(self) -> Array:
        """The parameters of the function 1."""
        return self.projector.sum(axis=1)


def _build_nested_functions(axis: SplineBasis, count: int, is_drift: bool) -> Array:
    """Build orthonormal coefficients (size, `count`), in order of roughness.

    A drift's polynomials are in the state. A log variance's are in the knot index, which makes the
    first of them a power law if the knots are logarithmic.
    """
    orders, fractions = np.arange(count), (np.arange(axis.size) - 1) / (axis.size - 3)
    if axis.period:
        phases = 2 * np.pi * np.outer(fractions, (orders + 1) // 2)
        return np.linalg.qr(np.where(orders % 2, np.sin(phases), np.cos(phases)))[0]
    states = (axis.nodes - axis.low) / axis.width if is_drift else fractions
    polynomials = axis.interpolator @ (states[:, None] - 0.5) ** orders[: POLYNOMIAL_DEGREE + 1]
    angles = np.pi * (np.arange(axis.size) + 0.5) / axis.size
    cosines = np.cos(np.outer(angles, orders[POLYNOMIAL_DEGREE + 1 :]))
    return np.linalg.qr(np.hstack([polynomials, cosines]))[0]
