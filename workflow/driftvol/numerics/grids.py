"""Functions tabulated on uniform grids: their points, interpolation and convolution."""

from collections.abc import Sequence

import numpy as np

from driftvol.numerics.arrays import Array


def build_grid_points(axes: Sequence[Array]) -> Array:
    """Build the Cartesian product of d `axes` in row-major order, shape (m, d)."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _compute_stencils(axis: Array, x: Array, size: int) -> tuple[Array, Array]:
    """Compute Lagrange interpolation at `x` (m,), clamped to the uniform `axis`.

    Returns the indices and the weights of the `size` nearest nodes, each of shape (size, m).
    """
    position = np.clip((x - axis[0]) / (axis[1] - axis[0]), 0, len(axis) - 1)
    first = np.clip(position.astype(int) - (size // 2 - 1), 0, len(axis) - size)
    offsets, weights = np.arange(size), np.ones((size, len(x)))
    for node in offsets:
        for other in np.delete(offsets, node):
            weights[node] *= (position - first - other) / (node - other)
    return first + offsets[:, None], weights


def build_cubic_interpolator(axis: Array, x: Array) -> Array:
    """Build the matrix (len(x), len(axis)) of local cubic interpolation on a uniform `axis`.

    Beyond the axis it gives the value at the nearest end.
    """
    indices, weights = _compute_stencils(axis, x, 4)
    matrix = np.zeros((len(x), len(axis)))
    matrix[np.arange(len(x)), indices] = weights
    return matrix


def interpolate_grid(
    axes: tuple[Array, ...], table: Array, points: Array, clamp: bool = False
) -> Array:
    """Interpolate multilinearly on a uniform grid.

    Unlike `RegularGridInterpolator`, this needs no binary search and no `scipy.interpolate`,
    which is slow to import.

    Parameters
    ----------
    axes : tuple of d ndarrays
    table : ndarray, with one axis for each of `axes`
    points : ndarray, shape (m, d)
    clamp : bool
        Outside the grid, whether to return the boundary value instead of zero.

    Returns
    -------
    ndarray, shape (m,)
    """
    inside = np.ones(len(points), dtype=bool)
    corners = [(np.zeros(len(points), dtype=int), np.ones(len(points)))]
    for axis, coordinate in zip(axes, points.T, strict=True):
        inside &= clamp | ((coordinate >= axis[0]) & (coordinate <= axis[-1]))
        stencil = list(zip(*_compute_stencils(axis, coordinate, 2), strict=True))
        corners = [
            (index * len(axis) + node, weight * factor)
            for index, weight in corners
            for node, factor in stencil
        ]
    return np.sum([table.ravel()[index] * weight for index, weight in corners], axis=0) * inside


def convolve_normal(mass: Array, steps: Array, mean: Array, covariance: Array) -> Array:
    """Convolve the last d axes of `mass` circularly with a normal law.

    Parameters
    ----------
    mass : ndarray, with at least d axes
    steps, mean : ndarray, shape (d,)
        The grid spacing, and the mean of the normal law.
    covariance : ndarray, shape (d, d)

    Returns
    -------
    ndarray, shaped like `mass`
    """
    axes, shape = tuple(range(-len(steps), 0)), mass.shape[-len(steps) :]
    cycles = (*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]))
    frequencies = 2 * np.pi * build_grid_points(cycles) / steps
    exponent = 1j * frequencies @ mean + np.sum(frequencies @ covariance * frequencies, axis=1) / 2
    multiplier = np.exp(-exponent).reshape([len(axis) for axis in cycles])
    return np.fft.irfftn(np.fft.rfftn(mass, axes=axes) * multiplier, shape, axes=axes)
