"""The measurement options, and detection of a field of view or a lattice in the positions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, ndtr

from driftvol.datasets.increments import Increments
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

EXPOSURE_TOLERANCE = 0.1  # relative: allows for jitter in timestamps; a convention
# All chosen during development.
EXIT_P_VALUE, SECOND_EXIT_P_VALUE = 1e-4, 0.02  # the second applies once one side has a limit
EDGE_SAMPLE_COUNT = 30  # the most extreme steps, which give the size of a step at an edge
MAX_EDGE_FRACTION = 0.15  # of the range: the widest zone that counts as an edge
MIN_EXIT_PROBABILITY = 0.08  # per step in that zone; for free diffusion it is about 0.3
MAX_RECORDED_FRACTION = 0.8  # of the tracks that end in that zone, at the extreme state itself
LATTICE_TOLERANCE = 1e-3  # in lattice spacings: allows for rounding in text files
MAX_TRUNCATION_Z_SCORE = 3.0  # a mean step beyond the limit by more is treated as this far beyond
NEGLIGIBLE_Z_SCORE = 40.0  # replaces an infinite one


@dataclass(frozen=True)
class Measurement:
    """The options of `GaussianProcessEstimator` that describe the recording."""

    noise: bool | None = None
    noise_deviation: float | None = None
    exposure: float = 0.0
    period: float | None = None

    def require_plausible(self, data: Increments) -> None:
        """Raise InputError if `exposure` or `noise_deviation` is too large for `data`."""
        if self.exposure and self.exposure > data.dt.min() * (1 + EXPOSURE_TOLERANCE):
            raise InputError(
                f"exposure {self.exposure:g} exceeds the shortest time step, "
                f"{data.dt.min():g}: give both in the same unit"
            )
        # Noise alone gives steps a root mean square of sqrt(2) * noise_deviation.
        if (deviation := self.noise_deviation) and deviation**2 > np.mean(data.change**2):
            raise InputError(
                f"noise_deviation {deviation:g} exceeds the root mean square step, "
                f"{np.sqrt(np.mean(data.change**2)):g}: give it in the unit of the states"
            )


def detect_field_of_view(data: Increments) -> Array | None:
    """Detect limits at which tracks end because their next position was not recorded.

    Each side has a binomial test of whether tracks end more often within one step of the extreme
    state than elsewhere. A false positive truncates at that state, which affects few steps.

    Returns
    -------
    ndarray of shape (2,), or None
        The lower and upper limit, of which one may be infinite. None if there is no limit.
    """
    last_indices = np.flatnonzero(np.append(~data.follows[1:], True))
    lengths = np.diff(last_indices, prepend=-1)
    # The longest tracks end with the recording.
    is_last = np.zeros(len(data), dtype=bool)
    is_last[last_indices[lengths < lengths.max()]] = True
    if not is_last.any():
        return None
    null_probability = max(is_last.mean(), MIN_EXIT_PROBABILITY)
    extremes, p_values = np.array([data.end.min(), data.end.max()]), np.ones(2)
    fraction = min(EDGE_SAMPLE_COUNT / len(data), 1)
    for side, threshold in enumerate(data.quantile([fraction, 1 - fraction])):
        outer = np.flatnonzero(data.start >= threshold if side else data.start <= threshold)
        step = np.sqrt(np.mean((data.end[outer] - data.start[outer]) ** 2))
        distances = np.abs(data.end - extremes[side])
        near = np.flatnonzero(distances <= min(step, MAX_EDGE_FRACTION * np.ptp(extremes)))
        last = near[is_last[near]]
        # Tracks that end at the extreme itself had their exit recorded, as with an extinction.
        if np.count_nonzero(distances[last] == 0) < MAX_RECORDED_FRACTION * len(last):
            p_values[side] = bdtrc(len(last) - 1, len(near), null_probability)
    if p_values.min() > EXIT_P_VALUE:
        return None
    return np.where(p_values < SECOND_EXIT_P_VALUE, extremes, [-np.inf, np.inf])


def compute_truncated_moments(mean: Array, deviation: Array, limits: Array) -> tuple[Array, Array]:
    """Compute how truncation to `limits` changes normal distributions.

    Returns
    -------
    shift, variance_ratio : ndarray, shaped as `mean`
        The truncated mean less `mean`, and the truncated variance over `deviation`^2.
    """
    lower = np.clip((limits[0] - mean) / deviation, -NEGLIGIBLE_Z_SCORE, MAX_TRUNCATION_Z_SCORE)
    upper = np.clip((limits[1] - mean) / deviation, -MAX_TRUNCATION_Z_SCORE, NEGLIGIBLE_Z_SCORE)
    upper = np.maximum(upper, lower + 1 / MAX_TRUNCATION_Z_SCORE)
    normaliser = np.sqrt(2 * np.pi) * (ndtr(upper) - ndtr(lower))
    at_lower, at_upper = (np.exp(-(z**2) / 2) / normaliser for z in (lower, upper))
    shift = at_lower - at_upper
    return shift * deviation, 1 + lower * at_lower - upper * at_upper - shift**2


def detect_lattice(data: Increments, max_count: int) -> Array | None:
    """Return the equally spaced values that the states take, if there are at most `max_count`."""
    starts = data.sorted_starts
    is_new = np.append(True, starts[1:] != starts[:-1])
    if np.count_nonzero(is_new) > min(max_count, len(data) / 2):
        return None
    values = np.union1d(starts[is_new], data.end)
    positions = (values - values[0]) / np.diff(values).min()
    count = round(positions[-1]) + 1
    if count > max_count:
        return None
    positions *= (count - 1) / positions[-1]
    is_lattice = np.abs(positions - np.rint(positions)).max() < LATTICE_TOLERANCE * count
    return np.linspace(values[0], values[-1], count) if is_lattice else None


def compute_jump_variance(data: Increments) -> float:
    """Compute the fraction of zero steps times the mean square of the others.

    Added to a step's variance, it gives the scale of a step that is not zero. So a single event
    in finely sampled counts is not an outlier.
    """
    change = data.change
    move_count = np.count_nonzero(change != 0)
    return float((1 - move_count / len(data)) * (change @ change) / move_count)
