"""Running the filter on a model, from any state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.volatility.state_space.components.base import FIRST_REGIME
from driftvol.volatility.state_space.inference import filter_kernel as kernel
from driftvol.volatility.state_space.inference.smoother_kernel import run_smoother
from driftvol.volatility.state_space.model import Model


@dataclass(frozen=True, eq=False)
class Filter:
    """The filter of `model`. A state has shape (modes, LAW_SIZE, lanes)."""

    model: Model

    @cached_property
    def stationary_state(self) -> Array:
        """The state before the first return."""
        (mean, covariance), regimes = self.model.stationary_moments, self.model.regimes
        state = np.zeros((self.model.mode_count, kernel.LAW_SIZE, mean.shape[1]))
        state[:, kernel.MEAN :] = np.vstack([mean, covariance[np.tril_indices(len(mean))]])
        state[FIRST_REGIME:, kernel.WEIGHT] = regimes.weights
        state[FIRST_REGIME:, kernel.LEVEL] = regimes.levels
        return state

    @cached_property
    def transitions(self) -> Array:
        """The moves between modes, as records."""
        moves, lane_count = list(self.model.iter_transitions()), len(self.model.scale)
        records = np.zeros(len(moves), kernel.TRANSITION)
        for record, move in zip(records, moves, strict=True):
            for name in ("source", "target", "shift", "response", "variance"):
                record[name] = getattr(move, name)
            for row, probability in zip(record["probabilities"], move.probabilities, strict=True):
                row[:lane_count] = probability
        return records

    @cached_property
    def _coefficients(self) -> Array:
        model, records = self.model, np.zeros(1, kernel.COEFFICIENTS)
        shocks, factors, jumps, measurement = (
            model.shocks,
            model.factors,
            model.jumps,
            model.measurement,
        )
        shift, deviation, peak = shocks.constants
        scalars = {
            "rounding_variance": model.rounding_variance,
            "min_jump_weight": jumps.min_weight,
            "jump_curvature": jumps.deviation**-2,
            "min_size": jumps.min_size,
            "mean_size": jumps.large_moments[1],
            "link_radius": model.link.radius,
        }
        arrays = {
            "shock_mean": shocks.mean,
            "shift": shift,
            "deviation": deviation,
            "curvatures": shocks.tails / (1 - 2 * shocks.tails) / shocks.sides**2,
            "powers": (1 + 1 / shocks.tails) / 2,
            "peak": peak * deviation * (1 - jumps.probability - jumps.contamination_probability),
            "jump_peak": jumps.peaks[0],
            "cauchy_peak": jumps.peaks[1],
            "large_jump_probability": jumps.probability * jumps.large_moments[0],
            "bounded_mean": model.bounded_moments[0],
            "bounded_precision": 1 / model.bounded_moments[1],
            "level": model.link.level,
            "scale": model.scale,
            "inverse_scale": 1 / model.scale,
            "decays": factors.decays,
            "floors": model.floors,
            "loadings": factors.loadings,
            "noise_variances": factors.noise_variances,
            "return_weights": measurement.return_weight,
            "biases": measurement.bias,
            "precisions": 1 / measurement.scale,
            "asymmetries": measurement.asymmetry,
        }
        for name, scalar in scalars.items():
            records[name] = scalar
        for name, array in arrays.items():
            records[name][0, ..., : len(shift)] = array
        return records

    def run(
        self, returns: Array, measurements: Array | None, state: Array, record: bool = False
    ) -> tuple[Array, Array, Array]:
        """Filter standardised `returns` (n,) and log `measurements` (n, 2), both NaN where missing.

        Returns
        -------
        densities : ndarray, shape (n, lanes)
        state : ndarray
            Before the next return.
        history : ndarray
            As `run_filter` fills it. Empty unless `record`.
        """
        modes = np.zeros(len(state), kernel.MODE)
        predicted = modes["laws"][:, kernel.PREDICTED, :, : state.shape[2]]
        predicted[:] = state
        history = np.zeros((record * len(returns), len(state), 4, kernel.LAW_SIZE))
        if measurements is None:
            measurements = np.empty((len(returns), 0))
        arrays = returns, measurements, self.model.link.deviations, self.model.regimes.levels
        returns, measurements, link, levels = (np.array(array, order="C") for array in arrays)
        tables = self._coefficients, link, levels, self.transitions
        densities = kernel.run_filter(returns, measurements, *tables, modes, history)
        return densities, predicted.copy(), history

    def smooth(self, history: Array) -> tuple[Array, Array]:
        """Compute each step's law given all of `history`, and its probability (n,) of a jump."""
        laws, factors = np.zeros_like(history[:, :, 0]), self.model.factors
        laws[-1] = history[-1, :, kernel.FILTERED]
        laws[-1, :, kernel.WEIGHT] /= laws[-1, :, kernel.WEIGHT].sum()
        decays, loadings = factors.decays.ravel(), factors.loadings.ravel()
        return laws, run_smoother(history, self.transitions, decays, loadings, laws)
