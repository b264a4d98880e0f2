"""Penalised comparison to overfitting, for both Nadaraya-Watson bandwidths (Marie and Rosier)."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.fft import rfft

from driftvol.datasets.increments import Increments, iter_chunk_bounds
from driftvol.drift.kernel.lattice import (
    Lattice,
    compute_path_bounds,
    scale_weights,
)
from driftvol.drift.kernel.selection import Selection
from driftvol.drift.kernel.stencil import STENCIL_OFFSETS, STENCIL_SIZE
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, iter_chunks
lazy from driftvol.drift.kernel import compiled

KERNEL_RADIUS = 4.5  # in bandwidths: beyond it the kernel is below 4e-5 of its maximum
# Limits on memory, chosen during development.
MAX_BANDWIDTH_RATIO = 10_000  # of the largest candidate to the overfitting bandwidth
MAX_TABLE_CELLS = 1 << 18  # in one batch of Fourier transforms


def validate_overfit(candidates: Array, overfit: float) -> None:
    """Raise InputError unless `overfit` suits the increasing `candidates`."""
    if not candidates[-1] / MAX_BANDWIDTH_RATIO <= overfit <= candidates[0]:
        raise InputError(
            f"the overfitting bandwidth ({overfit:g}) must be at most the smallest candidate "
            f"({candidates[0]:g}) and at least 1/{MAX_BANDWIDTH_RATIO} of the largest "
            f"({candidates[-1]:g})"
        )


def evaluate_weight(weight: Callable[[Array], Array] | None, states: Array) -> Array:
    """Evaluate the weights of the numerator's and the denominator's norms, shape (2, m)."""
    delta = np.ones((2, len(states)))
    if weight is not None:
        delta[0] = weight(states)
        if not (np.all(np.isfinite(delta) & (delta >= 0)) and delta[0].any()):
            raise InputError("the PCO weight must be finite, not negative, and not zero everywhere")
    return delta


def select_by_pco(
    data: Increments,
    candidates: Array,
    overfit: float,
    weight: Callable[[Array], Array] | None = None,
) -> tuple[Selection, Selection]:
    """Compute the PCO criteria of the numerator and of the denominator.

    Each estimate is the overfitting one smoothed further, so one Fourier transform of each
    path serves all the candidates.

    Parameters
    ----------
    data : Increments
    candidates : ndarray, shape (k,)
        Increasing bandwidths.
    overfit : float
        The overfitting bandwidth, at most `candidates[0]`.
    weight : callable, optional
        The weight function delta of the numerator's norm.
    """
    validate_overfit(candidates, overfit)
    margin = int(KERNEL_RADIUS * candidates[-1] / overfit) + STENCIL_SIZE
    lattice = Lattice(data.sorted_starts, overfit, margin)
    delta = evaluate_weight(weight, lattice.compute_positions())
    extra_variance = (candidates / overfit) ** 2 - 1

    weights, units = scale_weights(data)
    total, spectra = lattice.spread_weights(data.start, weights), defaultdict[int, Any](float)
    for rows, bounds in iter_chunk_bounds(compute_path_bounds(data)):
        paths = lattice.locate(data.start[rows]), weights[rows], bounds
        for width, part in _iter_path_spectra(*paths, margin, None if weight is None else delta[0]):
            spectra[width] += part
    penalty = sum(
        part @ _compute_multipliers(extra_variance, width).T / width
        for width, part in spectra.items()
    )

    length = 1 << (lattice.size - 1).bit_length()
    change = np.fft.rfft(total, length)[:, None] * (
        _compute_multipliers(extra_variance, length) - 1
    )
    distance = np.einsum("khx,kx->kh", np.fft.irfft(change)[..., : lattice.size] ** 2, delta)
    scale = (units / data.dt.sum()) ** 2 / (2 * np.pi * overfit)
    numerator, denominator = (distance + 2 * penalty) * scale[:, None]
    return Selection(candidates, numerator), Selection(candidates, denominator)


def _compute_multipliers(variances: Array, length: int) -> Array:
    """Compute the Gaussian multipliers for a real Fourier transform."""
    return np.exp(-np.outer(variances / 2, (2 * np.pi * np.fft.rfftfreq(length)) ** 2))


def _iter_path_spectra(
    position: Array, weights: Array, bounds: Array, margin: int, delta: Array | None
) -> Iterator[tuple[int, Array]]:
    """Yield each transform width, and its paths' summed spectra (numerator, denominator).

    Each path between `bounds` is one row of a table, with its gaps shortened to `margin` nodes.
    `delta` is the numerator's weight function at the nodes.
    """
    firsts, lengths = bounds[:-1], np.diff(bounds)
    # A chunk has fewer than 2^16 paths, and for uint16 the stable sort is a radix sort.
    path, order = np.repeat(np.arange(len(firsts), dtype=np.uint16), lengths), np.argsort(position)
    order = order[np.argsort(path[order], kind="stable")]
    position = position[order]
    node = position.astype(np.intp)
    column = np.cumsum(np.minimum(np.diff(node, prepend=0), margin))
    column += STENCIL_SIZE // 2 - np.repeat(column[firsts], lengths)
    min_widths = column[bounds[1:] - 1] + margin
    # Widths of 2^k or 3 * 2^k: fast transforms, little padding and few distinct tables.
    power = 2 ** np.ceil(np.log2(min_widths)).astype(int)
    widths = np.where(4 * min_widths <= 3 * power, 3 * power // 4, power)
    for width in np.unique(widths).tolist():
        paths = np.flatnonzero(widths == width)
        for part in iter_chunks(len(paths), max(1, MAX_TABLE_CELLS // width)):
            counts = lengths[paths[part]]
            row = np.repeat(np.arange(len(counts)), counts)
            indices = np.arange(len(row)) + (firsts[paths[part]] - np.cumsum(counts) + counts)[row]
            cell, nodes = row * width + column[indices], node[indices]
            table = compiled.sum_stencils(
                position[indices] + (cell - nodes),
                weights.take(order[indices], 0),
                len(counts) * width,
            )
            transforms = weighted = _transform_rows(table, width)
            if delta is not None:
                cells = cell[:, None] + STENCIL_OFFSETS
                table[0, cells] *= delta[nodes[:, None] + STENCIL_OFFSETS]
                weighted = _transform_rows(table, width)
            products = np.einsum("kpf,kpf->kf", transforms, weighted).astype(float)
            spectra = products[:, ::2] + products[:, 1::2]
            spectra[:, 1:-1] *= 2  # the negative frequencies
            yield width, spectra


def _transform_rows(table: Array, width: int) -> Array:
    """Compute each path's Fourier transform, with real and imaginary parts interleaved."""
    return rfft(table.reshape(2, -1, width)).view(np.float32)
