"""The Nadaraya-Watson estimate of Marie and Rosier."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.drift.kernel.kernel_sums import KernelSums
from driftvol.drift.kernel.selection import Selection
from driftvol.drift.kernel.uncertainty import KernelUncertainty
from driftvol.drift.result import DriftResult, require_uncertainty
from driftvol.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class KernelResult(DriftResult):
    """The ratio of the kernel sum of dX to that of dt.

    Attributes
    ----------
    numerator : KernelSums
    denominator : KernelSums or None
        None if its bandwidth equals the numerator's.
    min_denominator : float
        The estimate is zero where the kernel sum of dt is at most this.
    selections : dict of str to Selection
        For each of "bandwidth" and "density_bandwidth" that was selected.
    uncertainty : KernelUncertainty or None
        None before `add_uncertainty`.
    """

    numerator: KernelSums
    denominator: KernelSums | None
    min_denominator: float
    selections: dict[str, Selection]
    uncertainty: KernelUncertainty | None = None

    @property
    def bandwidth(self) -> float:
        """The numerator's bandwidth h."""
        return self.numerator.bandwidth

    @property
    def density_bandwidth(self) -> float:
        """The denominator's bandwidth eta."""
        return (self.denominator or self.numerator).bandwidth

    @property
    def at_boundary(self) -> bool | None:
        """Whether a selected bandwidth is an extreme candidate. None if none was selected."""
        return (
            any(selection.at_edge for selection in self.selections.values())
            if self.selections
            else None
        )

    def __call__(self, x: Array) -> Array:
        return self._evaluate_ratios(x)[0]

    def compute_covariance(self, x: Array) -> Array:
        uncertainty = require_uncertainty(self.uncertainty)
        estimate, weighted_mean = self._evaluate_ratios(x)
        return uncertainty.compute_covariance(x, self.bandwidth, estimate - weighted_mean)

    @property
    def parameters(self) -> dict[str, float]:
        return {"bandwidth": self.bandwidth, "density_bandwidth": self.density_bandwidth}

    def describe_smoothing(self) -> dict[str, Any]:
        return self.parameters | {
            f"{name}_selection": {
                "candidates": selection.candidates.tolist(),
                "criterion": selection.criterion.tolist(),
                "at_edge": selection.at_edge,
            }
            for name, selection in self.selections.items()
        }

    def _evaluate_ratios(self, x: Array) -> tuple[Array, Array]:
        """Evaluate the estimate, and the untruncated ratio with both bandwidths equal to h."""
        mean, log_time = self.numerator(x)
        log_denominator = log_time if self.denominator is None else self.denominator(x)[1]
        log_minimum = np.log(self.min_denominator) if self.min_denominator else -np.inf
        log_ratio = np.where(log_denominator > log_minimum, log_time - log_denominator, -np.inf)
        return mean * np.exp(log_ratio), mean
