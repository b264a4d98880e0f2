"""A diffusion as a birth-death chain on a grid, and its transition matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import expm

from driftvol.numerics.arrays import Array
lazy from driftvol.numerics.intervals import interpolate_linearly

# The chain's variance rate is the smooth maximum of s^2 and |b| * spacing, below which a jump
# rate would be negative. With this exponent it exceeds s^2 by 0.05% where |b| * spacing = s^2 / 2.
SMOOTH_MAXIMUM_EXPONENT = 8
# Simpson panels halve in length this many times towards each end of a step, where the
# sensitivity to narrow features of the drift is concentrated. Chosen during development.
PANEL_HALVING_COUNT = 5


@dataclass(frozen=True)
class StateGrid:
    """Cells between which a chain jumps. Its ends reflect, or are joined if it has a period.

    Attributes
    ----------
    centres : ndarray, shape (m,)
        Increasing states.
    period : float or None
    """

    centres: Array
    period: float | None = None

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def gaps(self) -> Array:
        """The distances to the cell below and to the cell above, shape (2, m)."""
        inner = np.diff(self.centres)
        if self.period:
            first = last = self.period - inner.sum()
        else:
            first, last = inner[0], inner[-1]
        return np.array([np.append(first, inner), np.append(inner, last)])

    @cached_property
    def widths(self) -> Array:
        """The width of each cell, shape (m,)."""
        return self.gaps.mean(axis=0)

    @cached_property
    def displacements(self) -> Array:
        """The step from the cell in each row to that in each column, shape (m, m)."""
        steps = self.centres - self.centres[:, None]
        return steps - self.period * np.rint(steps / self.period) if self.period else steps

    @cached_property
    def neighbours(self) -> Array:
        """The cell below and the cell above, shape (2, m). At a reflecting end, the cell itself."""
        cells = np.arange(len(self))
        return np.take(cells, [cells - 1, cells + 1], mode="wrap" if self.period else "clip")

    @cached_property
    def difference_weights(self) -> Array:
        """For each of `derivatives`, the weights of the differences to `neighbours`, (2, 2, m)."""
        below, above = self.gaps
        return np.array([[-above / below, below / above], [1 / below, 1 / above]]) / (below + above)

    @cached_property
    def derivatives(self) -> Array:
        """Three-point matrices of the first derivative and half the second, shape (2, m, m)."""
        identity = np.eye(len(self))
        differences = identity[self.neighbours] - identity
        return np.einsum("dnm,nmj->dmj", self.difference_weights, differences)

    def build_generator(self, drift: Array, variance: Array) -> tuple[Array, Array]:
        """Build the generator whose jumps have the mean `drift` and the second moment `variance`.

        Parameters
        ----------
        drift, variance : ndarray, shape (m,)
            b and s^2 at the cells.

        Returns
        -------
        generator : ndarray, shape (m, m)
        sensitivities : ndarray, shape (2, m)
            The derivatives of the chain's variance rate in `drift` and in log `variance`.
        """
        exponent, spacing = SMOOTH_MAXIMUM_EXPONENT, self.gaps.max(axis=0)
        largest = np.maximum(variance, np.abs(drift) * spacing)
        terms = np.array([drift * spacing, variance])
        rate = largest * np.sum((terms / largest) ** exponent, axis=0) ** (1 / exponent)
        first, half_second = self.derivatives
        generator = drift[:, None] * first + rate[:, None] * half_second
        return generator, (terms / rate) ** (exponent - 1) * np.array([spacing, variance])

    def build_blur(self, variance: Array) -> Array:
        """Build the (m, m) matrix that adds centred noise of `variance`, shape (m,), to a state."""
        return np.maximum(expm(variance[:, None] * self.derivatives[1]), 0)

    def build_local_laws(self, offset_means: Array) -> Array:
        """Build a law on each cell and its neighbours, in rows (m, m), from moments of its offset.

        `offset_means` (2, 2, m) are the means of what `sum_offsets` adds. The variance is matched
        as far as non-negative weights allow.
        """
        below, above = self.gaps
        mean = above * offset_means[0, 1] - below * offset_means[0, 0]
        square = np.sum(self.gaps**2 * offset_means[1], axis=0)
        square = np.maximum(square, np.maximum(mean * above, -mean * below))
        first, half_second = self.derivatives
        return np.eye(len(self)) + mean[:, None] * first + square[:, None] * half_second

    def locate(self, x: Array) -> Array:
        """Compute the position of each of `x` (n,) in cells, linear between their centres."""
        centres = self.centres
        if self.period:
            x = centres[0] + (x - centres[0]) % self.period
            centres = np.append(centres, centres[0] + self.period)
        return interpolate_linearly(x, centres, np.arange(len(centres), dtype=float))


def compute_partial_transitions(generator: Array, duration: float) -> tuple[Array, Array]:
    """Compute exp(t * generator) at the nodes t of a quadrature rule over [0, `duration`].

    The matrices come from repeated squaring. A symmetrised eigendecomposition would be exact in
    t, but it overflows where the potential spans many multiples of s^2.

    Returns
    -------
    transitions : ndarray, shape (q, m, m)
        In order of t. Reversed, they are the transitions over `duration` - t.
    weights : ndarray, shape (q,)
    """
    shortest = duration / 2 ** (PANEL_HALVING_COUNT + 2)
    previous = expm(generator * shortest)
    current = previous @ previous
    early, gaps = [np.eye(len(generator)), previous, current], [previous, previous]
    weights = [1 / 3, 4 / 3, 1 / 3]
    for halving in range(1, PANEL_HALVING_COUNT + 1):
        doubled = current @ current
        early += [current @ previous, doubled]
        gaps += [previous, previous]
        half_length = 2 ** (halving - 1)
        weights[-1] += half_length / 3
        weights += [4 * half_length / 3, half_length / 3]
        previous, current = current, doubled
    transitions = early
    for gap in reversed(gaps):
        transitions.append(transitions[-1] @ gap)
    weights = [*weights[:-1], 2 * weights[-1], *weights[-2::-1]]
    return np.array(transitions), shortest * np.array(weights)
