"""Exact stationary Ornstein-Uhlenbeck paths, from which the volatility models are built."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.linalg.blas import dtbsv

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers
from driftvol.numerics.recursion import solve_linear_recursion

MAX_CONDITION_NUMBER = 1e3  # of a basis: a covariance in it then loses at most 6 digits


def simulate_standard_ou(
    rng: np.random.Generator, rate: float, point_count: int, dt: float, path_count: int
) -> Array:
    """Simulate independent paths with unit variance and autocorrelation exp(-rate t).

    Parameters
    ----------
    rng : numpy.random.Generator
    rate : float
        The rate of mean reversion.
    point_count : int
        The number of time points, `dt` apart.
    dt : float
    path_count : int
        The number of paths.

    Returns
    -------
    ndarray, shape (path_count, point_count)
    """
    decay = np.exp(-rate * dt)
    shocks = rng.standard_normal((path_count, point_count))
    shocks[:, 1:] *= np.sqrt(1 - decay**2)
    return np.stack([solve_linear_recursion(decay, row) for row in shocks])


class VectorOU:
    """dX = A X dt + B dW, for any matrix A whose eigenvalues have negative real parts.

    Parameters
    ----------
    reversion : array_like, shape (d, d)
        The matrix A.
    loading : array_like, shape (d, k)
        The matrix B.

    Attributes
    ----------
    covariance : ndarray, shape (d, d)
        The stationary covariance.

    Raises
    ------
    InputError
        If the process has no stationary density.
    """

    def __init__(self, reversion: ArrayLike, loading: ArrayLike) -> None:
        a, b = as_numbers(reversion, "reversion"), as_numbers(loading, "loading")
        if not (b.ndim == 2 and a.shape == (len(b), len(b))):
            raise InputError(
                f"reversion and loading must have shapes (d, d) and (d, k), not {a.shape} and "
                f"{b.shape}"
            )
        eigenvalues, eigenvectors = np.linalg.eig(a)
        if eigenvalues.real.max() >= 0:
            raise InputError(f"reversion has the eigenvalues {eigenvalues}: a real part is >= 0")
        self._reversion, self.covariance = a, solve_continuous_lyapunov(a, -b @ b.T)
        if np.linalg.matrix_rank(self.covariance) < len(a):
            raise InputError("loading gives a singular stationary covariance, and so no density")
        # Any basis gives the same law. The eigenbasis gives the samples of the reference results.
        is_real = not eigenvectors.imag.any()
        is_usable = is_real and np.linalg.cond(eigenvectors) < MAX_CONDITION_NUMBER
        self._basis = eigenvectors.real if is_usable else np.eye(len(a))

    def simulate_path(self, rng: np.random.Generator, points: int, dt: float) -> Array:
        """Simulate one stationary path at time step `dt`, shape (d, points)."""
        transition, dimension = expm(self._reversion * dt), len(self._basis)
        innovation = self.covariance - transition @ self.covariance @ transition.T
        normal = rng.standard_normal((dimension, points))
        shocks = normal.T @ self._factorise(innovation).T
        shocks[0] = self._factorise(self.covariance) @ normal[:, 0]
        # x[t] - transition x[t - 1] = shocks[t] is a triangular system with 2d - 1 subdiagonals.
        pattern, (row, column) = np.zeros((dimension, 2 * dimension)), np.indices(transition.shape)
        pattern[column, dimension + row - column] = -transition
        band = np.tile(pattern, (points, 1)).T
        path = dtbsv(2 * dimension - 1, band, shocks.ravel(), lower=1, diag=1, overwrite_x=1)
        return np.ascontiguousarray(path.reshape(points, dimension).T)

    def _factorise(self, covariance: Array) -> Array:
        """Compute a matrix R with R R' = `covariance`."""
        inverse = np.linalg.inv(self._basis)
        try:
            return self._basis @ np.linalg.cholesky(inverse @ covariance @ inverse.T)
        except np.linalg.LinAlgError:  # a short step with fewer shocks than coordinates
            values, vectors = np.linalg.eigh(covariance)
            return vectors * np.sqrt(np.maximum(values, 0))


def evaluate_normal_density(first: Array, second: Array, covariance: Array) -> Array:
    """Evaluate the centred normal density with (2, 2) `covariance`. The coordinates broadcast."""
    (a, b), (_, c) = np.linalg.inv(covariance)
    exponent = a * first**2 + 2 * b * first * second + c * second**2
    return np.exp(-exponent / 2) * np.sqrt(a * c - b * b) / (2 * np.pi)
