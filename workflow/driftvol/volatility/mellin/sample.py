"""Observations and their Mellin spectrum, which every cut-off rule shares."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_positive
from driftvol.volatility.long_run import compute_batch_bounds, compute_error_components
from driftvol.volatility.mellin.cutoff import (
    NOISY_RULES,
    compute_criterion,
    compute_max_count,
    find_minimum_counts,
    is_minimum_at_boundary,
)
from driftvol.volatility.mellin.noise import compute_noise_transform
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.spectrum import STEP, Spectrum, TransformPlan
from driftvol.volatility.persistence import fit_persistence
from driftvol.volatility.squared_returns import SquaredReturns, compute_squared_returns
from driftvol.volatility.support import compute_support

# Chosen during development: above these, rounding error or memory is the limit.
MAX_NOISY_CUTOFF, MAX_DIRECT_CUTOFF = 6.0, 50.0
# Derived: chi-squared noise U has a finite E[U^p] only for p > -1/2. The estimator's variance
# needs p = 2(c - 1), and the selection rules need p = 4(c - 1).
MIN_C, MIN_C_FOR_RULE = 3 / 4, 7 / 8
# Derived: each node has a Simpson weight of at least (STEP / 6 pi)^2 = 7e-6, so a modulus of the
# noise's transform below this over sqrt(n) gives Lambda > n.
MIN_SCALED_MODULUS = 2e-3


class MellinSample:
    """Observations Y, and the law of their noise.

    Parameters
    ----------
    squares : ndarray, shape (d, n)
    returns : SquaredReturns or None
        The source of the noise correlation and rounding. None means that Y is V, without noise.
    c : float or array_like, shape (d,)
        The line of integration.
    """

    def __init__(self, squares: Array, returns: SquaredReturns | None, c: ArrayLike = 1.0) -> None:
        self.logs, self.is_noisy = np.log(squares), returns is not None
        self.c = _expand_to_series(c, len(squares), "c")
        self.correlation: float | None = None
        self.shift = np.zeros(len(squares))
        if returns is not None:
            validate_c(self.c, for_rule=False)
            self.correlation = returns.noise_correlation
            self.shift = np.array([np.median(variances) for variances in returns.rounding])

    def compute_noise(self, frequencies: list[Array]) -> Array:
        """Compute the noise's Mellin transform on the grid of `frequencies`, one array an axis."""
        if self.correlation is None:
            return np.ones([len(axis) for axis in frequencies])
        return compute_noise_transform(frequencies, self.c, self.correlation)

    @cached_property
    def spectrum(self) -> Spectrum:
        """The spectrum up to the largest cut-off that a rule in fine steps can select."""
        count = compute_max_count(self.logs.shape[1], "fine" if self.is_noisy else "direct")
        return self._build_spectrum(np.full(len(self.logs), count), np.full(len(self.logs), STEP))

    @cached_property
    def integer_spectrum(self) -> Spectrum:
        """The spectrum up to the largest cut-off that (4.7) as printed can select."""
        return self._build_admissible_spectrum(np.full(len(self.logs), STEP))

    @cached_property
    def support(self) -> Array:
        """The limits of log V that the observations support, shape (d, 2)."""
        return compute_support(self.logs, self.is_noisy)

    def select_cutoff(self, rule: str = "fine", chi: float | None = None) -> MellinResult:
        """Fit at the cut-off that a rule selects.

        Parameters
        ----------
        rule : {"fine", "literal", "general", "general-literal"}
            Without noise, the rule for direct observations is used instead.
        chi : float, optional
            The penalty constant. By default the calibrated one in `CHI`.

        Returns
        -------
        MellinResult
        """
        validate_rule(rule)
        rule = self._resolve_rule(rule)
        spectrum = self.integer_spectrum if rule == "general-literal" else self.spectrum
        return self.fit_at_minimum(spectrum, compute_criterion(spectrum, rule, chi))

    def fit_at_minimum(self, spectrum: Spectrum, criterion: Array) -> MellinResult:
        """Fit at the minimiser of `criterion`, a table by the cut-offs of `spectrum`."""
        counts, at_boundary = find_minimum_counts(criterion), is_minimum_at_boundary(criterion)
        return MellinResult(spectrum, counts, self.shift, self.support, at_boundary=at_boundary)

    def fit_at_cutoff(self, cutoff: ArrayLike) -> MellinResult:
        """Fit at exactly `cutoff`: one number, or one for each series."""
        spectrum = self._build_spectrum_to(_expand_to_series(cutoff, len(self.logs), "cutoff"))
        counts = np.array(spectrum.values.shape) // 2
        return MellinResult(spectrum, counts, self.shift, self.support)

    def add_uncertainty(self, result: MellinResult) -> MellinResult:
        """Return `result` with its `error_spectra`, and its spectrum truncated at the cut-off."""
        spectrum = result.spectrum.truncate(result.counts)
        noise, size = spectrum.noise, spectrum.size
        plan = TransformPlan(noise, spectrum.steps, spectrum.centre, spectrum.c, size)
        batches = pairwise(compute_batch_bounds(size))
        means = np.array([plan(self.logs[:, start:stop])[0].ravel() for start, stop in batches])
        persistences = (fit_persistence(np.exp(row - row.mean())) for row in self.logs)
        effective_size = size / max(
            persistence.autocorrelation_time for persistence in persistences
        )
        errors = compute_error_components(means, effective_size).reshape(-1, *noise.shape)
        return replace(result, spectrum=spectrum, error_spectra=errors)

    def _resolve_rule(self, rule: str) -> str:
        """Check that `c` admits a selection, and return the key of `CHI` that `rule` means here."""
        if not self.is_noisy:
            return "direct"
        validate_c(self.c, for_rule=True)
        return rule

    def _build_spectrum(self, counts: Array, steps: Array) -> Spectrum:
        return Spectrum.from_logs(self.logs, self.c, counts, steps, self.compute_noise)

    def _build_spectrum_to(self, cutoff: Array) -> Spectrum:
        validate_cutoff(cutoff, MAX_NOISY_CUTOFF if self.is_noisy else MAX_DIRECT_CUTOFF)
        counts = np.ceil(cutoff / STEP - 1e-9).astype(int)  # not rounded up by division error
        return self._build_spectrum(counts, cutoff / counts)

    def _build_admissible_spectrum(self, steps: Array) -> Spectrum:
        """Build the spectrum for rule (4.7): to log n / STEP steps, or to where Lambda > n."""
        (dimension, size), counts = self.logs.shape, []
        for axis, step in enumerate(steps):
            frequencies = [np.zeros(1)] * dimension
            frequencies[axis] = step * np.arange(1, compute_max_count(size, "direct") + 1)
            modulus = np.abs(self.compute_noise(frequencies)).ravel()
            usable = np.logical_and.accumulate(modulus > MIN_SCALED_MODULUS / np.sqrt(size))
            counts.append(max(int(usable.sum()), 1))
        return self._build_spectrum(np.array(counts), steps)


def build_mellin_sample(
    series: ReturnSeries, correlation: float | None, c: float | tuple[float, ...]
) -> MellinSample:
    """Build the sample of the squared returns. Call it through `series.compute_once`."""
    if hasattr(series, "build_mellin_sample"):  # a KnownNoiseSeries
        return series.build_mellin_sample(c)
    returns = series.compute_once(compute_squared_returns, correlation)
    return MellinSample(returns.squares, returns, c)


def validate_rule(rule: str) -> None:
    """Raise InputError unless `rule` names a cut-off rule."""
    if rule not in NOISY_RULES:
        raise InputError(f"cutoff must be numbers or one of {', '.join(NOISY_RULES)}, not {rule!r}")


def validate_cutoff(cutoff: Array, limit: float = MAX_NOISY_CUTOFF) -> None:
    """Raise InputError if any entry of `cutoff` exceeds `limit`."""
    if cutoff.max() > limit:
        raise InputError(f"cutoff must be at most {limit:g}, not {cutoff.max():g}")


def validate_c(c: Array, for_rule: bool) -> None:
    """Raise InputError if `c` is too small for chi-squared noise, or for a cut-off rule."""
    if c.min() <= MIN_C:
        raise InputError(f"c must exceed 3/4 for a finite variance, not {c.min():g}")
    if for_rule and c.min() <= MIN_C_FOR_RULE:
        raise InputError(f"c must exceed 7/8 for the cut-off to be selected, not {c.min():g}")


def _expand_to_series(values: ArrayLike, dimension: int, name: str) -> Array:
    numbers = as_positive(values, name)
    if len(numbers) not in (1, dimension):
        raise InputError(f"{name} must be one number, or one for each of the {dimension} series")
    return np.resize(numbers, dimension)
