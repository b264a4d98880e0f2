"""The penalised-likelihood estimate and its bands."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from driftvol.numerics.arrays import Array
from driftvol.storage import define_transient
from driftvol.volatility.law import GridLaw, LawErrors
from driftvol.volatility.result import DensityResult, require_uncertainty

if TYPE_CHECKING:
    from driftvol.volatility.likelihood.block_fit import BlockFit


@dataclass(frozen=True, eq=False)
class LikelihoodResult(DensityResult):
    """A smooth, non-negative density of log V with unit mass.

    Attributes
    ----------
    grid_law : GridLaw
    block_size : int
        The number of returns that were pooled.
    degrees_of_freedom : float
    converged : bool
        Whether the pilot fits and the final fit converged.
    errors : tuple of LawErrors, optional
        Of each marginal, and for two series then of the joint law.
    block_fit : BlockFit, optional
        The solver's state, which `add_uncertainty` replaces with `errors`.
    """

    grid_law: GridLaw
    block_size: int
    degrees_of_freedom: float
    converged: bool
    errors: tuple[LawErrors, ...] | None = None
    block_fit: BlockFit | None = define_transient()

    @property
    def parameters(self) -> dict[str, float]:
        return {"block": self.block_size, "degrees_of_freedom": self.degrees_of_freedom}

    @property
    def law(self) -> GridLaw:
        return self.grid_law

    def __call__(self, points: Array) -> Array:
        return self.law.pdf(points)

    def band(self, points: Array, level: float = 0.95, series: int | None = None) -> Array:
        errors = require_uncertainty(self.errors)
        if series is None:
            return errors[-1].compute_band(self.law, points, level)
        return errors[series].compute_band(self.get_marginal(series), points, level)

    def compute_mass_errors(self, series: int, level: float) -> Array:
        return require_uncertainty(self.errors)[series].scale_components(level)
