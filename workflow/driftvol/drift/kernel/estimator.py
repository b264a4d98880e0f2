"""The Nadaraya-Watson estimators of Marie and Rosier, which differ in bandwidth selection."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from driftvol.datasets.increments import Increments
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.kernel.compact import KERNELS, BinnedPaths, CompactKernelSums
from driftvol.drift.kernel.kernel_sums import KernelSums
from driftvol.drift.kernel.loocv import select_by_loocv
from driftvol.drift.kernel.pco import select_by_pco, validate_overfit
from driftvol.drift.kernel.result import KernelResult
from driftvol.drift.kernel.selection import Selection, compute_default_bandwidths
from driftvol.drift.kernel.uncertainty import KernelUncertainty
from driftvol.drift.schemes import (
    EULER,
    SCHEMES,
    define_scheme_option,
)
from driftvol.drift.screening import trim_extreme_states
from driftvol.errors import reject_options, require_one_of
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array, as_positive, as_positive_number
from driftvol.options import define_option
lazy from driftvol.drift.estimator import GaussianProcessEstimator
lazy from driftvol.drift.kernel.field import fit_kernel_field

KERNEL_NAMES = ("gaussian", *KERNELS)
# Chosen during development.
TRUNCATION_DISTANCE = 2  # in density bandwidths; see `density_floor`
DEFAULT_OVERFIT_RATIO = 0.5  # of the overfitting bandwidth to the smallest candidate


@dataclass(frozen=True)
class KernelEstimator(Estimator[Trajectories, KernelResult]):
    """The ratio of kernel sums of dX, with bandwidth h, and of dt, with bandwidth eta.

    Parameters
    ----------
    scheme : {"continuous", "euler"}
        How the data arose. It affects only the bands.
    bandwidth : float or array_like of shape (k,), optional
        h, or candidates for it. By default, `compute_default_bandwidths`.
    density_bandwidth : float, optional
        eta. By default it is selected with h.
    density_floor : float, optional
        m: the estimate is zero where the density is at most m / 2. By default, equal bandwidths
        give a weighted mean, which needs no truncation; unequal ones are truncated where the
        density is below that of a single state at a distance of TRUNCATION_DISTANCE * eta.
    kernel : {"gaussian", "epanechnikov", "biweight", "triangular"}
        Each has unit variance, so a bandwidth is the kernel's standard deviation.
    """

    kind = "drift"
    scheme: str = define_scheme_option()
    bandwidth: ArrayLike | None = define_option(
        None, "the kernel bandwidth, or several candidates", type=float, nargs="+"
    )
    density_bandwidth: float | None = define_option(
        None, "the bandwidth of the denominator (default: selected)", type=float
    )
    density_floor: float | None = define_option(
        None, "the estimate is 0 where the density is at most half of this", type=float
    )
    kernel: str = define_option("gaussian", "the kernel (default: gaussian)", choices=KERNEL_NAMES)

    def __post_init__(self) -> None:
        require_one_of(self.scheme, SCHEMES, "scheme")
        require_one_of(self.kernel, KERNEL_NAMES, "kernel")
        self._parse_candidates()
        _parse_optional(self.density_bandwidth, "density_bandwidth")
        _parse_optional(self.density_floor, "density_floor")

    def fit(self, dataset: Trajectories) -> KernelResult:
        data, candidates = dataset.increments, self._parse_candidates()
        if candidates is not None and len(candidates) == 1:
            return self._build_result(data, float(candidates[0]), {})
        trimmed = trim_extreme_states(data)
        if candidates is None:
            candidates = compute_default_bandwidths(trimmed)
        selections = self._select_bandwidths(trimmed, candidates)
        if self.density_bandwidth is not None:
            selections.pop("density_bandwidth", None)
        return self._build_result(data, selections["bandwidth"].best, selections)

    def add_uncertainty(self, result: KernelResult, dataset: Trajectories) -> KernelResult:
        regression = GaussianProcessEstimator(EULER, noise=False).fit_scalar(dataset)
        reference = GaussianProcessEstimator(self.scheme).fit_scalar(dataset)
        uncertainty = KernelUncertainty.from_increments(
            dataset.increments, result.bandwidth, regression, reference
        )
        return replace(result, uncertainty=uncertainty)

    @abstractmethod
    def _select_bandwidths(self, data: Increments, candidates: Array) -> dict[str, Selection]:
        """Compute `KernelResult.selections`."""

    def _parse_candidates(self) -> Array | None:
        if self.bandwidth is None:
            return None
        return np.array(sorted(set(as_positive(self.bandwidth, "bandwidth").tolist())))

    def _build_sums(self, data: Increments, bandwidth: float) -> KernelSums:
        sums = KernelSums.from_increments(data, bandwidth)
        if self.kernel == "gaussian":
            return sums
        return CompactKernelSums.from_gaussian(sums, self.kernel)

    def _build_result(
        self, data: Increments, bandwidth: float, selections: dict[str, Selection]
    ) -> KernelResult:
        eta = _parse_optional(self.density_bandwidth, "density_bandwidth") or bandwidth
        if "density_bandwidth" in selections:
            eta = selections["density_bandwidth"].best
        floor, denominator = _parse_optional(self.density_floor, "density_floor"), None
        if eta != bandwidth:
            denominator = self._build_sums(data, eta)
            kernel = np.exp(-(TRUNCATION_DISTANCE**2) / 2) / (np.sqrt(2 * np.pi) * eta)
            floor = floor or 2 * kernel / len(data)
        min_denominator = float(floor / 2 * data.dt.sum()) if floor else 0.0
        numerator = self._build_sums(data, bandwidth)
        return KernelResult(numerator, denominator, min_denominator, selections)


@dataclass(frozen=True)
class LoocvEstimator(KernelEstimator):
    """Selects h = eta by leave-one-path-out cross-validation. See `KernelEstimator`.

    For a state of two coordinates, `fit` returns a `KernelFieldResult`.
    """

    def fit(self, dataset: Trajectories) -> KernelResult:
        if dataset.dimension == 1:
            return super().fit(dataset)
        options = {"density_bandwidth": self.density_bandwidth, "density_floor": self.density_floor}
        kernel = None if self.kernel == "gaussian" else self.kernel
        reject_options(options | {"kernel": kernel}, "for a scalar state")
        return cast(KernelResult, fit_kernel_field(dataset, self._parse_candidates()))

    def add_uncertainty(self, result: KernelResult, dataset: Trajectories) -> KernelResult:
        return super().add_uncertainty(result, dataset) if dataset.dimension == 1 else result

    def _select_bandwidths(self, data: Increments, candidates: Array) -> dict[str, Selection]:
        if self.kernel == "gaussian":
            return {"bandwidth": select_by_loocv(data, candidates)}
        paths = BinnedPaths(data, self.kernel, candidates, candidates[0])
        return {"bandwidth": paths.select_by_loocv()}


@dataclass(frozen=True)
class PcoEstimator(KernelEstimator):
    """Selects h and eta separately, by penalised comparison to overfitting.

    Parameters
    ----------
    scheme, bandwidth, density_bandwidth, density_floor, kernel
        As in `KernelEstimator`.
    overfit : float, optional
        The overfitting bandwidth. By default, half the smallest candidate.
    weight : callable or float, optional
        The weight function of the numerator's norm, from states (m,) to weights (m,). A number
        is the standard deviation of a Gaussian kernel centred at 0. By default it is constant.
    """

    overfit: float | None = define_option(
        None, "PCO's overfitting bandwidth (default: half the smallest candidate)", type=float
    )
    weight: Callable[[Array], Array] | float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _parse_optional(self.overfit, "overfit")
        self._resolve_weight()
        candidates = self._parse_candidates()
        if candidates is not None and len(candidates) == 1:
            reject_options(
                {"overfit": self.overfit, "weight": self.weight},
                f"with several candidate bandwidths, not with bandwidth={candidates[0]:g}",
            )
        elif candidates is not None and self.overfit is not None:
            validate_overfit(candidates, as_positive_number(self.overfit, "overfit"))

    def _select_bandwidths(self, data: Increments, candidates: Array) -> dict[str, Selection]:
        overfit = _parse_optional(self.overfit, "overfit") or DEFAULT_OVERFIT_RATIO * candidates[0]
        weight = self._resolve_weight()
        if self.kernel == "gaussian":
            numerator, denominator = select_by_pco(data, candidates, overfit, weight)
        else:
            validate_overfit(candidates, overfit)
            paths = BinnedPaths(data, self.kernel, candidates, overfit)
            numerator, denominator = paths.select_by_pco(overfit, weight)
        return {"bandwidth": numerator, "density_bandwidth": denominator}

    def _resolve_weight(self) -> Callable[[Array], Array] | None:
        if self.weight is None or callable(self.weight):
            return self.weight
        scale = as_positive_number(self.weight, "weight, unless a function of the states,")
        return lambda x: np.exp(-((x / scale) ** 2) / 2) / (np.sqrt(2 * np.pi) * scale)


def _parse_optional(value: float | None, name: str) -> float | None:
    return None if value is None else as_positive_number(value, name)
