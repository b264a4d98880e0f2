"""The values of the parameters from which the fits start."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.persistence import fit_persistence
from driftvol.volatility.state_space.components.factors import Factors
from driftvol.volatility.state_space.components.link import Link
from driftvol.volatility.state_space.model import Model

type NamedValues = dict[str, float]

# The log of a block's mean square has this bias and error variance, for normal shocks.
BLOCK_SIZE, BLOCK_LOG_BIAS, BLOCK_LOG_VARIANCE = 10, -0.1, 0.22
MAX_SQUARE_RATIO = 50.0  # to the median of its block, so that jumps do not bias the start
# Below these, the gradient by the other parameters of V would be too small to move them.
MIN_VARIANCE, MIN_HALF_LIFE, TAIL = 0.1, 6.0, 0.05
# Regimes start at the centres of the thirds of the fitted law, in standard deviations, which leave
# this share of the deviation to the factors.
REGIME_POSITIONS, FACTOR_SHARE = np.array([-1.05, 0, 1.05]), 0.4
# A second start clusters the blocks from these quantiles, and so finds a rare regime.
CLUSTER_LEVELS, CLUSTER_ITERATION_COUNT = (0.02, 0.5, 0.98), 8


@dataclass(frozen=True, eq=False)
class BlockMoments:
    """Rough estimates from blocks of squared returns.

    Attributes
    ----------
    logs : ndarray, shape (blocks,)
        Of V in each block.
    half_life : float
        In steps.
    is_persistent : bool
        Whether the spectrum of the returns' sizes is more likely not white.
    """

    logs: Array
    half_life: float
    is_persistent: bool

    @classmethod
    def from_returns(cls, returns: Array) -> Self:
        """Estimate from standardised `returns` (steps,), which are NaN where missing."""
        squares = returns[~np.isnan(returns)] ** 2
        blocks = squares[: len(squares) // BLOCK_SIZE * BLOCK_SIZE].reshape(-1, BLOCK_SIZE)
        blocks = np.minimum(blocks, MAX_SQUARE_RATIO * np.median(blocks, axis=1, keepdims=True))
        persistence = fit_persistence(blocks.ravel())
        logs = np.log(blocks.mean(axis=1) + np.finfo(float).eps) - BLOCK_LOG_BIAS
        half_life = persistence.autocorrelation_time * np.log(2) / 2 * len(returns) / len(squares)
        return cls(logs, half_life, persistence.white_noise_probability < 1 / 2)

    def choose_start(self) -> NamedValues:
        """Choose the start of the model without regimes."""
        variance = max(self.logs.var() - BLOCK_LOG_VARIANCE, MIN_VARIANCE)
        return {
            "level": self.logs.mean(),
            "tail": TAIL,
            "log_middle_deviation": np.log(variance) / 2,
            "log_middle_half_life": np.log(max(self.half_life, MIN_HALF_LIFE)),
        }

    def list_regime_starts(self, values: NamedValues, model: Model) -> list[NamedValues]:
        """List starts with regimes, from the `model` that was fitted without, and its `values`."""
        shared = {name: value for name, value in values.items() if name not in Link.PARAMETERS}
        shared["log_redraw_probability"] = np.log(np.log(2)) - values["log_middle_half_life"]
        levels = model.to_log_variance(model.scale * REGIME_POSITIONS)
        by_law = shared | _describe_regimes(levels, np.ones(len(levels)))
        by_law["log_middle_deviation"] = np.log(FACTOR_SHARE * model.scale[0])
        by_blocks = {
            name: value for name, value in shared.items() if name not in Factors.PARAMETERS
        }
        return [by_law, by_blocks | _describe_regimes(*_cluster_blocks(self.logs))]


def _cluster_blocks(logs: Array) -> tuple[Array, Array]:
    """Find three centres of `logs` by Lloyd's algorithm, and their counts, each plus one."""
    centres = np.quantile(logs, CLUSTER_LEVELS)
    for _ in range(CLUSTER_ITERATION_COUNT):
        labels = np.searchsorted((centres[1:] + centres[:-1]) / 2, logs)
        counts = np.bincount(labels, minlength=len(centres)) + 1
        centres = (np.bincount(labels, logs, len(centres)) + centres) / counts
    return centres, counts


def _describe_regimes(levels: Array, counts: Array) -> NamedValues:
    """Give the parameters of regimes with these three `levels` of log V and relative `counts`."""
    return {
        "level": np.average(levels, weights=counts),
        "low_regime_level": levels[0] - levels[1],
        "high_regime_level": levels[2] - levels[1],
        "low_regime_log_odds": np.log(counts[0] / counts[1]),
        "high_regime_log_odds": np.log(counts[2] / counts[1]),
    }
