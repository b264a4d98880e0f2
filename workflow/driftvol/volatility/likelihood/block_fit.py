"""The fitted law of block means of V, and the law of V and its errors that follow from it."""

from dataclasses import dataclass

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import convolve_normal
from driftvol.volatility.law import GridLaw, LawErrors
from driftvol.volatility.likelihood.basis import Basis
from driftvol.volatility.likelihood.blocks import Blocking
from driftvol.volatility.likelihood.scoring import CellFit
from driftvol.volatility.likelihood.uncertainty import estimate_coefficient_errors

# Chosen during development.
CORRECTION_RELATIVE_ERROR = 0.5  # of the variance correction, which uses estimated persistence


@dataclass(frozen=True, eq=False)
class BlockFit:
    """The law of log V is `block_law` convolved with a normal law, which undoes the pooling.

    Attributes
    ----------
    block_law : GridLaw
        The law of the logarithm of V's mean over a block.
    correction_mean, correction_covariance : ndarray, shapes (d,) and (d, d)
        Of that normal law.
    basis : Basis
    blocking : Blocking
    solution : CellFit
    """

    block_law: GridLaw
    correction_mean: Array
    correction_covariance: Array
    basis: Basis
    blocking: Blocking
    solution: CellFit

    def build_law(self) -> GridLaw:
        """Build the law of log V."""
        mass = np.maximum(self._apply_correction(self.block_law.mass), 0)
        return GridLaw(self.block_law.axes, mass / mass.sum())

    def estimate_errors(self, cells: Array) -> tuple[LawErrors, ...]:
        """Compute `LikelihoodResult.errors`, given the cell of each block in time order."""
        sampling, smoothing = estimate_coefficient_errors(self.solution, cells, self.blocking)
        mass, count = self.block_law.mass, len(sampling)
        changes = self.basis.evaluate_combinations(
            self.block_law.axes, np.vstack([sampling, smoothing])
        )
        changes -= changes @ mass.reshape(-1, 1)
        changes *= mass.ravel()
        changes = self._apply_correction(changes.reshape(-1, *mass.shape))
        correction_error = CORRECTION_RELATIVE_ERROR * (self.build_law().mass - mass)
        sampling, smoothing = changes[:count], np.concatenate([changes[count:], [correction_error]])
        if mass.ndim == 1:
            return (LawErrors(sampling, count, smoothing),)
        pairs = [(sampling.sum(axis), smoothing.sum(axis)) for axis in (2, 1)]
        # The joint law needs only pointwise errors, for which one component is enough.
        pairs.append(
            (np.linalg.norm(sampling, axis=0)[None], np.linalg.norm(smoothing, axis=0)[None])
        )
        return tuple(LawErrors(sampling, count, smoothing) for sampling, smoothing in pairs)

    def _apply_correction(self, mass: Array) -> Array:
        steps = self.block_law.steps
        return convolve_normal(mass, steps, self.correction_mean, self.correction_covariance)
