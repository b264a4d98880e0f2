"""Choosing a logarithmic coordinate where the size of the steps vanishes towards an edge."""

import numpy as np
from scipy.special import expit

from driftvol.datasets.increments import Increments

# All chosen during development.
BIN_COUNT, MIN_BIN_COUNT = 20, 10  # bins have equal widths in the logit of the rank
MAX_BIN_WEIGHT = 400  # in steps: a power law is not expected to hold more precisely
RELATIVE_DISTANCES = np.geomspace(1e-8, 0.1, 71)  # from the data to the singularity, in ranges
# The search is skipped unless the steps from this fraction of the states, at one edge, are small.
EDGE_FRACTION, MAX_EDGE_VARIANCE_RATIO = 0.02, 0.3
MIN_EXPONENT = 0.25  # of the power law; a square-root diffusion has 0.5
MIN_CHI_SQUARE_GAIN = 30.0  # over a log step size that is linear in the state


def find_singularity(data: Increments, low: float, high: float) -> float | None:
    """Find a state c outside [`low`, `high`] such that steps scale as a power of |x - c|.

    Geometric growth and square-root diffusions have c = 0. It is estimated, not assumed, so that
    the result does not depend on the offset of the states.
    """
    if len(data) < BIN_COUNT * MIN_BIN_COUNT:
        return None
    change = data.change if data.constant_step else data.change / np.sqrt(data.dt / data.dt.mean())
    first, last = data.quantile([EDGE_FRACTION, 1 - EDGE_FRACTION])
    edge_variance = min(change[data.start <= first].var(), change[data.start >= last].var())
    if edge_variance > MAX_EDGE_VARIANCE_RATIO * (change @ change / len(data) - change.mean() ** 2):
        return None
    change = change / (high - low)
    limit = np.log(len(data) / MIN_BIN_COUNT)
    edges = data.quantile(expit(np.linspace(-limit, limit, BIN_COUNT - 1)))
    bins = np.searchsorted(edges, data.start)
    midpoints = ((data.start + data.end) / 2 - low) / (high - low)
    terms = None, midpoints, change, change * change
    counts, *sums = (np.bincount(bins, term, BIN_COUNT) for term in terms)
    positions, means, squares = np.array(sums) / np.maximum(counts, 1)
    variances = squares - means**2
    usable = (counts >= MIN_BIN_COUNT / 2) & (variances > 1e-9 * squares)
    if np.count_nonzero(usable) < BIN_COUNT / 4:
        return None
    positions, log_sizes = positions[usable], np.log(variances[usable]) / 2
    weights = 2 / (1 / counts[usable] + 1 / MAX_BIN_WEIGHT)

    distances = RELATIVE_DISTANCES[:, None]
    regressors = np.vstack(
        [np.log(positions + distances), np.log(1 - positions + distances), positions]
    )
    regressors -= np.average(regressors, axis=1, weights=weights, keepdims=True)
    scores = regressors @ (weights * log_sizes)
    exponents = scores / (regressors**2 @ weights)
    gains = scores * exponents
    best = int(np.argmax(np.where(exponents > MIN_EXPONENT, gains, 0)[:-1]))
    side, index = divmod(best, len(RELATIVE_DISTANCES))
    is_near = index < len(RELATIVE_DISTANCES) - 1 and exponents[best] > MIN_EXPONENT
    if not is_near or gains[best] < gains[-1] + MIN_CHI_SQUARE_GAIN:
        return None
    # Distances that fit equally well are those too small to matter: take the largest of them.
    own_gains = gains[:-1].reshape(2, -1)[side]
    is_equivalent = own_gains > gains[best] - 1
    if is_equivalent[0]:
        index = int(np.flatnonzero(is_equivalent).max())
    distance = RELATIVE_DISTANCES[index] * (high - low)
    return high + distance if side else low - distance
