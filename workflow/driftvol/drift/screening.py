"""Detection of outliers and of disconnected groups of paths, before any curve is fitted."""

from weakref import WeakKeyDictionary

import numpy as np

from driftvol.datasets.increments import MIN_INCREMENTS, Increments
from driftvol.datasets.trajectories import Trajectories
from driftvol.numerics.arrays import Array

SCALE_QUANTILE, NORMAL_SCALE_QUANTILE = 0.8, 1.28  # the 80% quantile of |N(0, 1)| is 1.28
_NEIGHBOUR_OFFSETS = np.array([-4, -3, -2, 2, 3, 4])  # one bad position affects two adjacent steps

# All chosen during development.
OUTLIER_RATIO = 8.0  # of a step's size to both the global and the local scale
# Large steps among the first few of a path are a transient if more paths than this have them.
TRANSIENT_STEP_COUNT, TRANSIENT_PATH_COUNT, TRANSIENT_PATH_FRACTION = 3, 4, 0.25
MIN_JUMP_COUNT = 3  # fewer wild steps say too little about a law of jumps
MIN_CONSTANT_LENGTH, CONSTANT_PATH_P_VALUE = 5, 1e-6
REGION_GAP_RATIO = 3  # of a gap between regions to the width of the main region
TRIM_RATIO = 5  # of the distance of an extreme state to the interdecile range

# The fit, its bands and its analysis all screen one dataset.
_regions: WeakKeyDictionary[Trajectories, dict[float | None, list[Increments]]] = (
    WeakKeyDictionary()
)


def detect_outliers(data: Increments) -> Array:
    """Mark (n,) the isolated, very large increments, such as those of a mistyped position."""
    size, is_outlier = _compute_step_sizes(data), np.zeros(len(data), dtype=bool)
    # Of the non-zero steps, since in finely sampled counts every event is isolated.
    rank = len(size) - 1 - round((1 - SCALE_QUANTILE) * (np.count_nonzero(size > 0) - 1))
    size.partition(rank)
    limit = OUTLIER_RATIO * size[rank] / NORMAL_SCALE_QUANTILE
    if size[rank:].max() <= limit:
        return is_outlier
    size = _compute_step_sizes(data)
    candidates = np.flatnonzero(size > limit)
    neighbours = np.clip(candidates[:, None] + _NEIGHBOUR_OFFSETS, 0, len(data) - 1)
    same_path = data.path[neighbours] == data.path[candidates, None]
    same_path &= np.abs(neighbours - candidates[:, None]) > 1
    local_scale = np.sort(np.where(same_path, size[neighbours], 0), axis=1)[:, -2]
    is_outlier[candidates[size[candidates] > OUTLIER_RATIO * local_scale]] = True
    # A large step at the start of many paths is fast relaxation from the initial state.
    indices = data.path_bounds[:-1]
    for _ in range(TRANSIENT_STEP_COUNT):
        indices = indices[indices < len(data)]
        threshold = max(TRANSIENT_PATH_COUNT, TRANSIENT_PATH_FRACTION * len(indices))
        if is_outlier[indices].sum() <= threshold:
            break
        is_outlier[indices] = False
        indices = indices + 1
    return is_outlier


def detect_jumps(is_outlier: Array, follows: Array) -> Array:
    """Mark (n,) the outliers that persist: no adjacent step of their track is one too.

    At either end of a track that cannot be seen, and an outlier is taken for the commoner kind.
    """
    continues = np.roll(follows, -1)
    is_first = is_outlier & continues & np.roll(is_outlier, -1)
    is_single = is_outlier & ~is_first & ~np.roll(is_first, 1)
    count = np.count_nonzero(is_inner := is_single & follows & continues)
    return (is_single if count > np.count_nonzero(is_first) else is_inner) & (
        count >= MIN_JUMP_COUNT
    )


def detect_constant_paths(data: Increments) -> Array:
    """Mark (n,) the increments of constant paths that the others' rate of ties cannot explain."""
    lengths = np.diff(data.path_bounds)
    ties = np.flatnonzero(data.start == data.end)
    move_counts = lengths - np.diff(np.searchsorted(ties, data.path_bounds))
    tie_probability = 1 - move_counts.sum() / lengths[move_counts > 0].sum()
    is_constant = (move_counts == 0) & (lengths >= MIN_CONSTANT_LENGTH)
    return np.repeat(is_constant & (tie_probability**lengths < CONSTANT_PATH_P_VALUE), lengths)


def split_regions(data: Increments) -> list[Increments]:
    """Split the data at wide gaps in the states that no path crosses.

    The main region comes first. Regions with too few increments for a fit are left out.
    """
    firsts = np.flatnonzero(np.append(True, ~data.follows[1:]))
    lasts = np.append(firsts[1:], len(data)) - 1
    lows = np.minimum(np.minimum.reduceat(data.start, firsts), data.end[lasts])
    highs = np.maximum(np.maximum.reduceat(data.start, firsts), data.end[lasts])
    order = np.argsort(lows)
    lows, highs = lows[order], np.maximum.accumulate(highs[order])
    gaps = np.flatnonzero(lows[1:] > highs[:-1])
    if not len(gaps):
        return [data]
    lows, highs = lows[np.append(0, gaps + 1)], highs[np.append(gaps, -1)]

    # Start from the narrowest run of intervals that contains half the data, and extend it.
    counts_below = np.searchsorted(data.sorted_starts, np.append(lows, np.inf))
    ends = np.searchsorted(counts_below, counts_below[:-1] + len(data) / 2) - 1
    first = int(np.argmin(highs[ends[ends < len(highs)]] - lows[ends < len(highs)]))
    last = int(ends[first])
    while True:
        max_gap = REGION_GAP_RATIO * (highs[last] - lows[first]) or np.inf
        extended = (
            int(np.searchsorted(highs, lows[first] - max_gap)),
            int(np.searchsorted(lows, highs[last] + max_gap)) - 1,
        )
        if extended == (first, last):
            break
        first, last = extended

    below, above = data.start < lows[first], data.start > highs[last]
    main = data.select(~below & ~above)
    if not _is_fittable(main):
        return [data]
    sides = filter(_is_fittable, (data.select(side) for side in (below, above)))
    return [main, *(region for side in sides for region in split_regions(side))]


def screen_increments(dataset: Trajectories, period: float | None = None) -> list[Increments]:
    """Drop outliers and constant paths, unless nothing else varies, and split into regions.

    Jumps within a region stay. With a `period`, the states are wrapped and form one region.
    """
    regions = _regions.setdefault(dataset, {})
    if period not in regions:
        data = dataset.increments.wrap_angles(period) if period else dataset.increments
        is_outlier = detect_outliers(data)
        is_kept = ~(is_outlier | detect_constant_paths(data))
        screened = data.select(is_kept)
        screened = screened if _is_fittable(screened) else data
        parts = [screened] if period else split_regions(screened)
        if is_outlier.any() and (is_jump := detect_jumps(is_outlier, data.follows)).any():
            parts = [_select_within(data, is_kept | is_jump, part) for part in parts]
        regions[period] = parts
    return regions[period]


def trim_extreme_states(data: Increments) -> Increments:
    """Select the main region without extreme states, which would dominate a global bandwidth."""
    main = split_regions(data)[0]
    minimum, low, high, maximum = main.quantile([0, 0.1, 0.9, 1])
    low, high = low - TRIM_RATIO * (high - low), high + TRIM_RATIO * (high - low)
    if low == high or (low <= minimum and maximum <= high):
        return main
    return main.select((main.start >= low) & (main.start <= high))


def _select_within(data: Increments, mask: Array, region: Increments) -> Increments:
    """Select the steps in `mask` that start and end within the range of `region`."""
    ends = np.append(region.start, region.end)
    lower, upper = np.minimum(data.start, data.end), np.maximum(data.start, data.end)
    return data.select(mask & (lower >= ends.min()) & (upper <= ends.max()))


def _compute_step_sizes(data: Increments) -> Array:
    return np.abs(data.change) if data.constant_step else np.abs(data.change) / np.sqrt(data.dt)


def _is_fittable(data: Increments) -> bool:
    return len(data) >= MIN_INCREMENTS and bool(
        (data.start != data.start[0]).any() and (data.start != data.end).any()
    )
