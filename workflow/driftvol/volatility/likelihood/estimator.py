"""Penalised likelihood on blocks of neighbouring returns."""

from dataclasses import dataclass, replace

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import InputError
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.options import define_option
from driftvol.volatility.law import GridLaw
from driftvol.volatility.likelihood.basis import Basis
from driftvol.volatility.likelihood.block_fit import BlockFit
from driftvol.volatility.likelihood.blocks import (
    Blocking,
    choose_blocking,
    estimate_within_correlation,
)
from driftvol.volatility.likelihood.cells import Bins, bin_blocks, compute_block_kernel
from driftvol.volatility.likelihood.pilot import Pilot, fit_pilot
from driftvol.volatility.likelihood.result import LikelihoodResult
from driftvol.volatility.likelihood.ridge import find_ridge_direction
from driftvol.volatility.likelihood.scoring import CellFit, maximise_likelihood, softmax
from driftvol.volatility.squared_returns import (
    SquaredReturns,
    compute_squared_returns,
    define_correlation_option,
    validate_correlation,
)

# All chosen during development. Node counts are per axis, by dimension.
FIT_NODE_COUNT = {1: 96, 2: 36}
LAW_NODE_COUNT = {1: 512, 2: 144}
MAX_BLOCK_SIZE, MIN_USER_BLOCK_COUNT = 64, 10  # limits on the option `block`
MAX_UNSAMPLED_FRACTION = 0.1  # of the variance of log V, which a short sample underestimates


@dataclass(frozen=True)
class LikelihoodEstimator(Estimator[ReturnSeries, LikelihoodResult]):
    """Penalised likelihood of binned moving averages of squared returns, in linear time.

    Parameters
    ----------
    correlation : float, optional
        The correlation of two Brownian motions. By default it is estimated.
    block : int, optional
        The number of neighbouring returns that are pooled: at most 64, and at most a tenth of
        the returns. By default it is chosen from the persistence of volatility.
    """

    kind = "volatility"
    correlation: float | None = define_correlation_option()
    block: int | None = define_option(
        None, "how many neighbouring returns to pool (default: chosen)", type=int, metavar="N"
    )

    def __post_init__(self) -> None:
        validate_correlation(self.correlation)
        self._validate_block(MAX_BLOCK_SIZE)

    def fit(self, dataset: ReturnSeries) -> LikelihoodResult:
        """Estimate the density of log V from one or two series."""
        returns = dataset.compute_once(compute_squared_returns, self.correlation)
        self._validate_block(min(MAX_BLOCK_SIZE, len(returns) // MIN_USER_BLOCK_COUNT))
        pilots = [fit_pilot(returns, series) for series in range(returns.dimension)]
        blocking = choose_blocking(pilots, len(returns), self.block and int(self.block))
        bins, cells = dataset.compute_once(_bin_series, self.correlation, blocking.size)
        basis, solution, converged = _fit_coefficients(returns, pilots, blocking, bins, cells)

        axes = _build_axes(pilots, LAW_NODE_COUNT)
        mass = softmax(basis.evaluate_combinations(axes, solution.model.coefficients[None])[0])
        law = GridLaw(axes, mass.reshape([len(axis) for axis in axes]))
        within = _estimate_within_covariance(returns, pilots, blocking, law)
        unsampled = min(blocking.autocorrelation_time / len(cells), MAX_UNSAMPLED_FRACTION)
        covariance = within + law.covariance * unsampled
        # The log of a mean exceeds the mean of the logs by half their variance.
        fit = BlockFit(law, -np.diag(within) / 2, covariance, basis, blocking, solution)
        converged = converged and all(pilot.converged for pilot in pilots)
        degrees = solution.compute_degrees_of_freedom()
        return LikelihoodResult(fit.build_law(), blocking.size, degrees, converged, block_fit=fit)

    def add_uncertainty(self, result: LikelihoodResult, dataset: ReturnSeries) -> LikelihoodResult:
        if result.block_fit is None:
            return result
        _, cells = dataset.compute_once(_bin_series, self.correlation, result.block_size)
        return replace(result, errors=result.block_fit.estimate_errors(cells), block_fit=None)

    def _validate_block(self, limit: int) -> None:
        if self.block is not None and self.block not in range(1, limit + 1):
            raise InputError(f"block must be an integer from 1 to {limit}, not {self.block!r}")


def _bin_series(
    series: ReturnSeries, correlation: float | None, block_size: int
) -> tuple[list[Bins], Array]:
    return bin_blocks(series.compute_once(compute_squared_returns, correlation), block_size)


def _build_axes(pilots: list[Pilot], node_counts: dict[int, int]) -> tuple[Array, ...]:
    return tuple(np.linspace(*pilot.limits, node_counts[len(pilots)]) for pilot in pilots)


def _fit_coefficients(
    returns: SquaredReturns, pilots: list[Pilot], blocking: Blocking, bins: list[Bins], cells: Array
) -> tuple[Basis, CellFit, bool]:
    """Choose the basis and maximise the likelihood. The flag is whether every fit converged."""
    axes = _build_axes(pilots, FIT_NODE_COUNT)
    kernel = compute_block_kernel(bins, axes, returns, blocking.noise_degrees)
    counts = blocking.weight * np.bincount(cells, minlength=kernel.cell_count)
    basis = Basis(*np.transpose([(pilot.mean, pilot.scale) for pilot in pilots]))
    start, converged = basis.standard_normal, True
    if returns.dimension == 2:
        points = build_grid_points(axes)
        normal = maximise_likelihood(counts, kernel, [basis.evaluate_quadratics(points)], start)
        ridge = find_ridge_direction(normal, counts, kernel, basis.standardise(points))
        basis = replace(basis, ridge=ridge)
        start, converged = normal.model.coefficients, normal.converged
    solution = maximise_likelihood(counts, kernel, basis.evaluate_groups(axes), start)
    return basis, solution, converged and solution.converged


def _estimate_within_covariance(
    returns: SquaredReturns, pilots: list[Pilot], blocking: Blocking, block_law: GridLaw
) -> Array:
    """Estimate the (d, d) covariance of log V within a block."""
    fraction = blocking.within_fraction
    deviation = np.sqrt(np.diag(block_law.covariance) * fraction / (1 - fraction))
    covariance = np.outer(deviation, deviation)
    if returns.dimension == 2:
        correlation = estimate_within_correlation(returns, pilots, blocking, block_law.correlation)
        covariance[[0, 1], [1, 0]] *= correlation
    return covariance
