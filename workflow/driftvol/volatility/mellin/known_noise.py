"""Observations Y = X U under any known law of the noise U: Section 4 of Brenner Miguel (2022)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.volatility.mellin.noise_laws import resolve_transform
from driftvol.volatility.mellin.sample import MellinSample
from driftvol.volatility.mellin.spectrum import STEP, Spectrum
from driftvol.volatility.support import MARGIN

DERIVATIVE_STEP = 1e-6  # the phase of M(1 + it) over this t is E[log U]
MAX_CUTOFF_STEPS = 1000  # of a given cut-off, which bounds the memory
MIN_NOISE_MODULUS = 1e-8  # at a given cut-off: below this, the NUFFT's error dominates
# Rule (2.3) is for chi-squared noise. These are the counterparts of its two forms.
_RULES = {
    "fine": "scaled",
    "general": "scaled",
    "literal": "general-literal",
    "general-literal": "general-literal",
}


class KnownNoiseSample(MellinSample):
    """Observations whose coordinates have independent noise of known laws.

    Parameters
    ----------
    observations : ndarray, shape (d, n)
        Positive values of Y.
    noise : sequence, length d
        The law of each coordinate's noise, as `resolve_transform` takes it.
    c : float or array_like, shape (d,)
        The line of integration.
    """

    def __init__(self, observations: Array, noise: Sequence[Any], c: ArrayLike = 1.0) -> None:
        super().__init__(observations, None, c)
        self._transforms = [resolve_transform(law) for law in noise]
        self._require_moment(2, "for a finite variance")
        # Dividing Y and U by exp(E[log U]) centres the data where X is, whatever the noise's unit.
        point = np.array([1 + 1j * DERIVATIVE_STEP])
        self._offsets = np.ravel([np.angle(transform(point)) for transform in self._transforms])
        self._offsets /= DERIVATIVE_STEP
        self.logs = self.logs - self._offsets[:, None]
        self.scale = self.logs.std(axis=1)

    def compute_noise(self, frequencies: list[Array]) -> Array:
        factors = [
            transform(c + 1j * t) * np.exp(-offset * (c - 1 + 1j * t))
            for transform, c, t, offset in zip(
                self._transforms, self.c, frequencies, self._offsets, strict=True
            )
        ]
        return reduce(np.multiply.outer, factors)

    @cached_property
    def spectrum(self) -> Spectrum:
        return self._build_admissible_spectrum(STEP / self.scale)

    @cached_property
    def support(self) -> Array:
        margin = MARGIN * self.scale
        return np.column_stack([self.logs.min(axis=1) - margin, self.logs.max(axis=1) + margin])

    def _resolve_rule(self, rule: str) -> str:
        self._require_moment(4, "for the cut-off to be selected")
        return _RULES[rule]

    def _build_spectrum_to(self, cutoff: Array) -> Spectrum:
        limit = MAX_CUTOFF_STEPS * STEP / self.scale
        if np.any(cutoff > limit):
            raise InputError(f"cutoff must be at most {limit.round(2)}, not {cutoff}")
        counts = np.ceil(cutoff * self.scale / STEP).astype(int)
        frequencies = [np.linspace(0, k, n + 1) for k, n in zip(cutoff, counts, strict=True)]
        modulus = np.abs(self.compute_noise(frequencies))
        if not modulus.min() > MIN_NOISE_MODULUS * modulus.max():
            raise InputError(
                f"cutoff {cutoff} is too large: the noise's transform falls to "
                f"{modulus.min():.2g} within it, below {MIN_NOISE_MODULUS:g}"
            )
        return self._build_spectrum(counts, cutoff / counts)

    def _require_moment(self, order: int, purpose: str) -> None:
        for transform, c in zip(self._transforms, self.c, strict=True):
            power = order * (c - 1)
            with np.errstate(all="ignore"):
                moment = np.ravel(transform(np.array([1 + power], dtype=complex)))[0]
            if not 0 < moment.real < math.inf:
                raise InputError(
                    f"c = {c:g} is too far from 1: E[U^{power:g}] must be finite {purpose}"
                )


@dataclass(frozen=True, eq=False)
class KnownNoiseSeries(ReturnSeries):
    """Returns whose squares are the variance times noise of the law `noise`, not chi-squared."""

    noise: Any = field(kw_only=True)

    def build_mellin_sample(self, c: ArrayLike) -> KnownNoiseSample:
        """Build the sample of the squared returns, for the line of integration `c`."""
        return KnownNoiseSample(self.values.T**2 / self.dt, [self.noise] * self.dimension, c)
