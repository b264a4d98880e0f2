"""Choosing the Mellin cut-off: rules (2.3) and (4.7) of Brenner Miguel, and one for direct data."""

import math

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.volatility.mellin.noise import compute_noise_transform
from driftvol.volatility.mellin.spectrum import STEP, Spectrum

NOISY_RULES = ("fine", "literal", "general", "general-literal")
# By rule and dimension; `snakemake calibration` recomputes them on seeds of its own. For "scaled"
# in two dimensions it gives 1, at which a pilot's worst MISE was 111 times the oracle's; at 2, 3.1.
CHI = {
    "fine": {1: 0.1, 2: 0.005},
    "literal": {1: 0.1, 2: 0.0001},
    "general": {1: 2.0, 2: 2.0},
    "general-literal": {1: 2.0, 2: 2.0},
    "scaled": {1: 2.0, 2: 2.0},  # (4.7) in fine steps, for noise of any law
    "direct": {1: 20.0, 2: 20.0},
}


def compute_max_count(size: int, rule: str) -> int:
    """Compute the largest cut-off, in steps, that `rule` admits for `size` observations."""
    return int((math.floor(math.log(size)) if rule == "direct" else math.log(size) / np.pi) / STEP)


def compute_min_literal_size(dimension: int) -> int:
    """Compute the smallest sample size at which the literal rule has an admissible cut-off."""
    return math.ceil(math.exp(np.pi * dimension))


def compute_unit_penalty(spectrum: Spectrum, rule: str) -> Array:
    """Compute a rule's penalty at chi = 1.

    Parameters
    ----------
    spectrum : Spectrum
    rule : str
        A key of `CHI`.

    Returns
    -------
    ndarray
        A table by cut-off, infinite where the cut-off is not admissible.
    """
    size, cutoffs = spectrum.size, spectrum.cutoffs
    variance = spectrum.integrate_to_cutoffs(np.abs(spectrum.noise) ** -2)
    if rule == "direct":
        return spectrum.second_moment * variance / size
    if rule == "scaled":
        # (4.7) for Y^(1 / scale), whose cut-offs are these. Without the floor of the printed set,
        # k >= 1, the penalty would fall below the variance.
        scales = STEP / spectrum.steps
        factors = [np.maximum(k * scale, 1) for k, scale in zip(cutoffs, scales, strict=True)]
        penalty = spectrum.second_moment * math.prod(factors) * variance / size
        return np.where(variance * scales.prod() <= size, penalty, np.inf)
    growth = np.exp(np.pi * sum(cutoffs))
    if rule == "general-literal":
        penalty, admissible = variance, variance <= size
    elif rule == "general":
        penalty, admissible = variance, (variance <= size) & (growth <= size)
    else:
        # (2.3) is written for c = 1 and independent noise; this factor is 1 in that case.
        reference = compute_noise_transform(spectrum.frequencies, np.ones(len(cutoffs)), 0.0)
        penalty = growth * variance / spectrum.integrate_to_cutoffs(np.abs(reference) ** -2)
        admissible = growth <= size
    if rule.endswith("literal"):
        for k in cutoffs:
            admissible &= np.abs(k - np.rint(k)) < STEP / 2
    return np.where(
        admissible, spectrum.second_moment * math.prod(cutoffs) * penalty / size, np.inf
    )


def compute_criterion(spectrum: Spectrum, rule: str, chi: float | None = None) -> Array:
    """Compute the criterion of `rule`: a table by cut-off, infinite where not admissible.

    Raises
    ------
    InputError
        If no cut-off is admissible.
    """
    dimension, penalty = spectrum.values.ndim, compute_unit_penalty(spectrum, rule)
    if np.isinf(penalty).all():
        raise InputError(
            f"the integer cut-offs of cutoff='literal' need at least "
            f"{compute_min_literal_size(dimension)} returns, not {spectrum.size}"
            if rule == "literal"
            else f"no cut-off k of the rule has Lambda(k) <= n = {spectrum.size}: the noise is "
            "too wide for so few observations"
        )
    squared_norm = spectrum.integrate_to_cutoffs(np.abs(spectrum.values) ** 2)
    return (CHI[rule][dimension] if chi is None else chi) * penalty - squared_norm


def is_minimum_at_boundary(criterion: Array) -> bool:
    """Tell whether the minimiser of a table by cut-off lacks an admissible neighbour on an axis."""
    minimiser = (find_minimum_counts(criterion) - 1).tolist()
    for axis, index in enumerate(minimiser):
        line = criterion[(*minimiser[:axis], slice(None), *minimiser[axis + 1 :])]
        if index in np.flatnonzero(np.isfinite(line))[[0, -1]]:
            return True
    return False


def find_minimum_counts(by_cutoff: Array) -> Array:
    """Find the cut-off, in steps, that minimises a table by cut-off. Shape (d,)."""
    return np.array(np.unravel_index(np.argmin(by_cutoff), by_cutoff.shape)) + 1
