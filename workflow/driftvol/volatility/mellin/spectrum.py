"""The empirical Mellin transform divided by that of the noise, and its integrals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import finufft
import numpy as np

from driftvol.numerics.arrays import Array, iter_chunks
from driftvol.storage import Storable

# All chosen during development. Tests compare the result with direct summation.
STEP = 0.05  # between frequencies, and so between candidate cut-offs
NUFFT_CHUNK_SIZE = 1 << 18  # points per call, which bounds the memory
NUFFT_RELATIVE_TOLERANCE = 1e-4  # relative to the smallest noise transform or the sampling error
NUFFT_MAX_TOLERANCE = 1e-6


class TransformPlan:
    """A NUFFT plan that maps log Y, shape (d, n), to Mhat / Mg and the weights' mean square.

    The parameters are the attributes of `Spectrum` with the same names.
    """

    def __init__(self, noise: Array, steps: Array, centre: Array, c: Array, size: int) -> None:
        self._noise, self._steps, self._centre, self._c = noise, steps, centre, c
        # Dividing by the noise magnifies the transform's error. Where the noise is smaller than
        # the sampling error, the sampling error dominates.
        scale = max(float(np.abs(noise).min()), size**-0.5)
        tolerance = min(NUFFT_RELATIVE_TOLERANCE * scale, NUFFT_MAX_TOLERANCE)
        self._plan = finufft.Plan(1, noise.shape, eps=tolerance, isign=1, nthreads=1)

    def __call__(self, logs: Array) -> tuple[Array, float]:
        size, power = logs.shape[1], self._c - 1
        total, second_moment = np.zeros(self._noise.shape, dtype=complex), 0.0
        for part in iter_chunks(size, NUFFT_CHUNK_SIZE):
            centred = logs[:, part] - self._centre[:, None]
            weights = np.exp(power @ centred) if power.any() else np.ones(centred.shape[1])
            centred *= self._steps[:, None]
            self._plan.setpts(*np.ascontiguousarray(centred))
            total += self._plan.execute(weights.astype(complex))
            second_moment += float(weights @ weights)
        return total / size / self._noise, second_moment / size


@dataclass(frozen=True, eq=False)
class Spectrum(Storable):
    """Mhat / Mg for Y / exp(centre), at integer multiples of `steps` on both sides of zero.

    Attributes
    ----------
    values, noise : ndarray, with d axes of odd length
        Mhat / Mg, and the noise transform Mg.
    steps, centre, c : ndarray, shape (d,)
        The frequency spacing, the mean of log Y, and the line of integration.
    size : int
        The number of observations.
    second_moment : float
        The mean of (Y / exp(centre))^(2c - 2).
    """

    values: Array
    noise: Array
    steps: Array
    centre: Array
    c: Array
    size: int
    second_moment: float

    @classmethod
    def from_logs(
        cls,
        logs: Array,
        c: Array,
        counts: Array,
        steps: Array,
        compute_noise: Callable[[list[Array]], Array],
    ) -> Self:
        """Transform log Y, shape (d, n), up to counts * steps. `compute_noise` tabulates Mg."""
        centre, size = logs.mean(axis=1), logs.shape[1]
        shape = tuple(int(2 * count + 1) for count in counts)
        noise = compute_noise(_build_frequencies(shape, steps))
        values, second_moment = TransformPlan(noise, steps, centre, c, size)(logs)
        return cls(values, noise, steps, centre, c, size, second_moment)

    @cached_property
    def frequencies(self) -> list[Array]:
        return _build_frequencies(self.values.shape, self.steps)

    @cached_property
    def cutoffs(self) -> list[Array]:
        """The positive frequencies of each axis, shaped to broadcast against a table by cut-off."""
        return list(np.ix_(*(t[t > 0] for t in self.frequencies)))

    def integrate_to_cutoffs(self, integrand: Array) -> Array:
        """Compute (2 pi)^-d times the integral over [-k, k], for every positive frequency k.

        Parameters
        ----------
        integrand : ndarray, shaped like `values`

        Returns
        -------
        ndarray
            A table by cut-off: index i along an axis is the cut-off of i + 1 steps.
        """
        for step in self.steps:
            centre = len(integrand) // 2
            folded = integrand[centre:] + integrand[centre::-1]
            # Simpson's rule to a count of steps adds one panel on each side to that of count - 2.
            sums = folded[1:] + 2 * folded[:-1]
            sums[1:] += 2 * folded[1:-1] + folded[:-2]
            for parity in (sums[::2], sums[1::2]):
                np.cumsum(parity, axis=0, out=parity)
            integrand = np.moveaxis(sums * (step / (6 * np.pi)), 0, -1)
        return integrand

    def get_window(self, counts: Array) -> tuple[slice, ...]:
        """Get the index of the frequencies up to counts * steps."""
        return tuple(
            slice(length // 2 - count, length // 2 + count + 1)
            for length, count in zip(self.values.shape, counts, strict=True)
        )

    def truncate(self, counts: Array) -> Self:
        """Drop the frequencies above counts * steps."""
        window = self.get_window(counts)
        return replace(self, values=self.values[window], noise=self.noise[window])

    def compute_inversion_terms(self, counts: Array) -> tuple[list[Array], Array]:
        """Compute the frequencies up to counts * steps, and the inversion integral's terms."""
        window = self.get_window(counts)
        terms = self.values[window]
        for axis, (count, step) in enumerate(zip(counts, self.steps, strict=True)):
            weights = _compute_simpson_weights(count, step)
            terms = terms * weights.reshape(-1, *[1] * (terms.ndim - 1 - axis))
        return [t[part] for t, part in zip(self.frequencies, window, strict=True)], terms


def _compute_simpson_weights(count: int, step: float) -> Array:
    """Compute Simpson's weights over 2 pi on the nodes from -`count` to `count`."""
    from_end = count - np.abs(np.arange(-count, count + 1))
    weights = np.where(from_end > 0, 2.0 + 2 * (from_end % 2), 1)
    return weights * step / (6 * np.pi)


def _build_frequencies(shape: tuple[int, ...], steps: Array) -> list[Array]:
    return [(np.arange(n) - n // 2) * step for n, step in zip(shape, steps, strict=True)]
