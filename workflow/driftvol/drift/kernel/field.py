"""The Nadaraya-Watson estimator in two dimensions, with leave-one-path-out cross-validation."""

from dataclasses import dataclass

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.result import DriftResult
from driftvol.drift.steps import Steps
from driftvol.drift.terms.splines import ASYMPTOTIC_RATIO, SplineBasis
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
lazy from driftvol.drift.terms import tensor_compiled as compiled

# All chosen during development.
RELATIVE_BANDWIDTHS = np.geomspace(0.04, 1.0, 15)  # in each coordinate's standard deviation
MAX_BLOCK_LENGTH = 250  # longer paths are left out in blocks, which keeps the time linear
KNOTS_PER_BANDWIDTH, MIN_INTERVAL_COUNT, MAX_INTERVAL_COUNT = 3.0, 32, 600
MIN_BLOCK_COUNT = 10
PADDING = 4  # in bandwidths, beyond the data
MIN_KERNEL_COUNT = 0.1  # in median steps at the kernel's peak: the floor of the denominator


@dataclass(frozen=True, eq=False)
class KernelFieldResult(DriftResult):
    """The ratio of kernel sums of the changes and of the time steps.

    Attributes
    ----------
    basis : TensorBasis
    sums : ndarray, shape (3, size)
        Coefficients of the denominator, then of each numerator.
    floor : float
        Of the denominator, so that the estimate falls to zero away from the data.
    bandwidths : ndarray, shape (2,)
    at_boundary : bool
        Whether the bandwidths are the smallest or largest of several candidates.
    """

    basis: TensorBasis
    sums: Array
    floor: float
    bandwidths: Array
    at_boundary: bool

    def __call__(self, x: Array) -> Array:
        return _divide_sums(self.basis.evaluate(self.sums, self.basis.clip_states(x)), self.floor)

    @property
    def parameters(self) -> dict[str, float]:
        return {f"bandwidth{k}": float(value) for k, value in enumerate(self.bandwidths, 1)}


def fit_kernel_field(dataset: Trajectories, bandwidths: Array | None) -> KernelFieldResult:
    """Fit a field with a product of Gaussian kernels.

    Parameters
    ----------
    dataset : Trajectories
    bandwidths : ndarray of shape (c,), or None
        Candidates in the unit of the states, each used for both coordinates. By default,
        RELATIVE_BANDWIDTHS.
    """
    if dataset.dimension != 2:
        raise InputError(f"nw-loocv takes one or two coordinates, not {dataset.dimension}")
    data = Steps.from_trajectories(dataset, np.zeros(2)).drop_outliers(keeps_jumps=False)
    minimum = np.ptp(data.start, axis=0) * KNOTS_PER_BANDWIDTH / MAX_INTERVAL_COUNT
    if bandwidths is None:
        candidates = np.maximum(np.outer(RELATIVE_BANDWIDTHS, data.start.std(axis=0)), minimum)
    elif bandwidths.min() < minimum.max():
        raise InputError(f"bandwidth must be at least {minimum.max():.3g} for this range of states")
    else:
        candidates = np.outer(np.unique(bandwidths), np.ones(2))
    best = int(np.argmin(compute_loocv(data, candidates))) if len(candidates) > 1 else 0
    basis, sums = _compute_sums(data, candidates[best])
    at_boundary = len(candidates) > 1 and best in (0, len(candidates) - 1)
    floor = MIN_KERNEL_COUNT * data.median_step
    return KernelFieldResult(basis, sums, floor, candidates[best], at_boundary)


def compute_loocv(data: Steps, candidates: Array) -> Array:
    """Compute the criterion (c,) for `candidates` (c, 2): the sum of b^2 dt - 2 b dX.

    Each coordinate's term is divided by its mean squared change, so that units do not matter.
    """
    weights, scores = _stack_weights(data), []
    change, block_count = weights[:, 1:], -(-len(data) // MAX_BLOCK_LENGTH)
    bounds = data.coordinates[0].compute_block_bounds(max(block_count, MIN_BLOCK_COUNT))
    for bandwidths in candidates:
        basis, sums = _compute_sums(data, bandwidths)
        others = basis.evaluate(sums, data.start)
        others -= compiled.sum_within_blocks(data.start / bandwidths, weights, bounds)
        drift = _divide_sums(others, MIN_KERNEL_COUNT * data.median_step)
        scores.append(np.sum(drift * (drift * data.dt[:, None] - 2 * change), axis=0))
    return np.array(scores) @ (1 / np.mean(change**2, axis=0))


def _stack_weights(data: Steps) -> Array:
    return np.column_stack([data.dt, data.end - data.start])


def _compute_sums(data: Steps, bandwidths: Array) -> tuple[TensorBasis, Array]:
    """Compute the kernel sums, with the kernel interpolated by splines in both its arguments."""
    axes, kernels = [], []
    for values, bandwidth in zip(data.start.T, bandwidths, strict=True):
        low, high = values.min() - PADDING * bandwidth, values.max() + PADDING * bandwidth
        count = max(int(KNOTS_PER_BANDWIDTH * (high - low) / bandwidth), MIN_INTERVAL_COUNT)
        spread = ASYMPTOTIC_RATIO * (high - low)  # uniform knots
        spacing = np.arcsinh(1 / ASYMPTOTIC_RATIO) / count
        axes.append(axis := SplineBasis(count + 3, low, high, low, spread, 0.0, spacing))
        kernel = np.exp(-((np.subtract.outer(axis.nodes, axis.nodes) / bandwidth) ** 2) / 2)
        kernels.append(axis.interpolator @ kernel @ axis.interpolator.T)
    basis = TensorBasis(tuple(axes))
    binned = basis.locate(data.start).sum_rows(_stack_weights(data)).reshape(-1, *basis.shape)
    return basis, (kernels[0] @ binned @ kernels[1]).reshape(-1, basis.size)


def _divide_sums(sums: Array, floor: float) -> Array:
    return sums[:, 1:] / np.maximum(sums[:, :1], floor)
