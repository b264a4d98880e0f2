"""The solver state that the uncertainty of a scalar fit is computed from."""

from dataclasses import dataclass

from driftvol.drift.gp.equations import IterationState
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import AveragedPosterior


@dataclass(frozen=True, eq=False)
class FinalSystem:
    """The final linear system of one region, from which its uncertainty is computed.

    Attributes
    ----------
    design, response : ndarray, shapes (size, size) and (size,)
        The whitened equations of the drift.
    posterior : AveragedPosterior
    output_map : ndarray, shape (size, size)
        Maps the posterior's coefficients to those of the drift, in the data's time unit.
    state : IterationState or None
        None, as are the next two, for the exact likelihood.
    whitener, score_covariance : ndarray of shape (size, size), or None
        The covariance that the fit assumed for the equations, and its inverse Cholesky factor.
    """

    design: Array
    response: Array
    posterior: AveragedPosterior
    output_map: Array
    state: IterationState | None = None
    whitener: Array | None = None
    score_covariance: Array | None = None
