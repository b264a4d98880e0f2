"""Evaluates the basis coefficients that format 1 stored for the method `likelihood`."""

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points, convolve_normal
from driftvol.storage.record import Record

_HALF_PERIOD, _CORNER_FREQUENCY, _SINE_COUNT, _JOINT_SINE_COUNT = 14.0, 0.5, 22, 12
_CORRECTION_RELATIVE_ERROR = 0.5


def create_law_errors(sampling: Array, degrees_of_freedom: int, smoothing: Array) -> Record:
    """Create the record of the errors of a law."""
    fields = {"sampling": sampling, "degrees_of_freedom": degrees_of_freedom}
    constants = {"max_upper_half_widths": 2, "is_linear_in_quantiles": False}
    return Record("volatility/law-errors", **fields, smoothing=smoothing, **constants)


def migrate_likelihood(old: Record) -> Record:
    """Convert a LikelihoodResult to a tabulated law and its errors."""
    axes, block_mass, count = old.block_law.axes, old.block_law.mass, len(old.errors.sampling)
    functions = _evaluate_basis(old.basis, build_grid_points(axes))
    changes = np.vstack([old.errors.sampling, old.errors.smoothing]) @ functions.T
    changes = (changes - changes @ block_mass.reshape(-1, 1)).reshape(-1, *block_mass.shape)
    steps = np.array([axis[1] - axis[0] for axis in axes])
    tables = np.concatenate([[block_mass], changes * block_mass])
    tables = convolve_normal(tables, steps, old.correction_mean, old.correction_covariance)
    mass = np.maximum(tables[0], 0) / np.maximum(tables[0], 0).sum()
    tables[0] = _CORRECTION_RELATIVE_ERROR * (mass - block_mass)
    parts = np.split(np.roll(tables, -1, axis=0), [count])
    pairs = [parts]
    if len(axes) == 2:
        pairs = [[part.sum(axis) for part in parts] for axis in (2, 1)]
        pairs.append([np.linalg.norm(part, axis=0)[None] for part in parts])
    return Record(
        "volatility/likelihood",
        grid_law=Record("volatility/law", axes=axes, mass=mass),
        block_size=old.blocking.size,
        degrees_of_freedom=old.degrees_of_freedom,
        converged=old.all_converged,
        errors=tuple(create_law_errors(sampling, count, rest) for sampling, rest in pairs),
    )


def _evaluate_basis(basis: Record, points: Array) -> Array:
    """Evaluate every function at (m, d) `points`, in the order of the coefficients."""
    z = (points - basis.centre) / basis.scale
    frequencies = np.pi * np.arange(1, _SINE_COUNT + 1) / _HALF_PERIOD

    def evaluate_sines(values: Array) -> Array:
        return np.sin(np.outer(np.clip(values + _HALF_PERIOD / 2, 0, _HALF_PERIOD), frequencies))

    def compute_amplitudes(squared_frequencies: Array) -> Array:
        return (1 + squared_frequencies / _CORNER_FREQUENCY**2) ** -1.5

    first, second = evaluate_sines(z[:, 0]), evaluate_sines(z[:, -1])
    columns, amplitudes = [z, z**2, z[:, :1] * z[:, 1:]], compute_amplitudes(frequencies**2)
    if basis.ridge is None:
        return np.hstack([*columns, first * amplitudes])
    groups = first + second, first - second, evaluate_sines(z @ basis.ridge)
    squares = np.add.outer(*[frequencies[:_JOINT_SINE_COUNT] ** 2] * 2)
    i, j = np.nonzero(squares <= squares[0, -1])
    products = first[:, i] * second[:, j] * compute_amplitudes(squares[i, j])
    return np.hstack([*columns, *(group * amplitudes for group in groups), products])
