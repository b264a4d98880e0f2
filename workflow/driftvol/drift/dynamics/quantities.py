"""Derived quantities of a fit, with intervals from draws of its joint posterior."""

from dataclasses import dataclass

import numpy as np

from driftvol.drift.components.forcing import Forcing
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.dynamics.tabulated import TabulatedDynamics
from driftvol.drift.results.curve import RegionResult
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
lazy from driftvol.drift.dynamics.extended import ExtendedDynamics

DRAW_COUNT = 600  # the tail probability of a 95% interval has a standard error of about 0.6%
EXTENDED_DRAW_COUNT = 120  # each needs a sparse factorisation; the standard error is then 1.4%
GRID_SIZE, EXTENSION_SIZE = 301, 100  # over the data, and beyond them; chosen during development
MAX_LOG_DIFFUSION_ERROR = 10  # of a draw: with very few points it would overflow


@dataclass(frozen=True)
class DerivedQuantities:
    """Each method returns the estimate and its lower and upper limit, along the first axis.

    The process is taken to reflect at the extremes of the data, unless it is an angle.

    Attributes
    ----------
    region : RegionResult
    central_range : tuple of float
        The states over which the minimum of the potential is taken; for an angle, one period.
    level : float
        The confidence level.
    """

    region: RegionResult
    central_range: tuple[float, float]
    level: float = 0.95

    def __post_init__(self) -> None:
        compute_pointwise_critical_value(self.level)

    def compute_potential(self, x: Array) -> Array:
        """Compute U = -(integral of b) at `x` (m,), from where the estimate is least.

        That state, within `central_range`, is the origin of every draw too. Each draw's own
        minimum would bias the intervals between wells of equal depth.
        """
        turns, x = self._wrap(x)
        states = self._build_grid(x.min(), x.max())
        potentials = self._tabulate(states).compute_potential()
        is_central = (states >= self.central_range[0]) & (states <= self.central_range[1])
        potentials -= potentials[:, [np.argmin(np.where(is_central, potentials[0], np.inf))]]
        values = np.empty((3, len(x)))
        for turn in np.unique(turns):
            tilted = potentials + turn * (potentials[:, -1:] - potentials[:, :1])
            values[:, turns == turn] = _interpolate(
                x[turns == turn], states, self._summarise(tilted)
            )
        return values

    def compute_stationary_density(self, x: Array) -> Array:
        """Compute the stationary density at `x` (m,), which is zero beyond the data."""
        x, states = self._wrap(x)[1], self._build_grid()
        logs = self._summarise(self._tabulate(states).compute_log_stationary_density())
        return np.exp(_interpolate(x, states, logs)) * ((x >= states[0]) & (x <= states[-1]))

    def compute_first_passage_time(self, starts: Array, target: float) -> Array:
        """Compute the mean time from each of `starts` (m,) until `target` is first reached."""
        period = self.region.drift.basis.period
        if period:
            states = np.linspace(target - period, target, GRID_SIZE)
            times = self._tabulate(states).compute_passage_time_to_end()
            return _interpolate(target - (target - starts) % period, states, self._summarise(times))
        grid = self._build_grid(min(starts.min(), target), max(starts.max(), target))
        values = np.zeros((3, len(starts)))
        for sign in (1, -1):
            if (selected := sign * starts < sign * target).any():
                states = np.append(grid[sign * grid < sign * target][::sign], target)
                times = self._tabulate(states, sign).compute_passage_time_to_end()
                summary = self._summarise(times)
                values[:, selected] = _interpolate(sign * starts[selected], sign * states, summary)
        return values

    def compute_relaxation_time(self) -> Array:
        """Compute the time constant of the slowest approach to the stationary density."""
        basis = self.region.drift.basis
        states = basis.to_states(np.linspace(0, basis.size - 3, GRID_SIZE))
        return self._summarise(self._tabulate(states).compute_relaxation_time())

    def _wrap(self, x: Array) -> tuple[Array, Array]:
        """Split angles into whole periods and a remainder within `central_range`."""
        period, origin = self.region.drift.basis.period, self.central_range[0]
        if not period:
            return np.zeros_like(x), x
        turns, remainder = np.divmod(x - origin, period)
        return turns, origin + remainder

    def _build_grid(self, low: float = np.inf, high: float = -np.inf) -> Array:
        """Span the data, and extend to `low` and `high` if they lie beyond."""
        basis = self.region.drift.basis
        if basis.period:
            return np.linspace(*self.central_range, GRID_SIZE)
        inner = basis.to_states(np.linspace(0, basis.size - 3, GRID_SIZE))[1:-1]
        below = np.linspace(min(low, basis.low), basis.low, EXTENSION_SIZE)
        above = np.linspace(basis.high, max(high, basis.high), EXTENSION_SIZE)
        return np.unique(np.concatenate([below, inner, self.central_range, above]))

    def _tabulate(self, states: Array, sign: int = 1) -> TabulatedDynamics:
        """Tabulate the estimate, then the draws. With `sign` -1, the states are mirrored."""
        region = self.region
        extensions = [
            region.model and region.model.find_component(kind) for kind in (Jumps, Forcing)
        ]
        rng, count = (
            np.random.default_rng(0),
            EXTENDED_DRAW_COUNT if any(extensions) else DRAW_COUNT,
        )
        drifts, logs = region.draw_curves(states, count, rng)
        estimate = region.log_diffusion(states)
        logs = np.clip(logs, estimate - MAX_LOG_DIFFUSION_ERROR, estimate + MAX_LOG_DIFFUSION_ERROR)
        curves = (
            sign * np.vstack([region.drift(states), drifts]),
            np.exp(2 * np.vstack([estimate, logs])),
        )
        periodic = bool(region.drift.basis.period)
        if not any(extensions):
            return TabulatedDynamics(sign * states, *curves, periodic)
        jumps, forcings = (
            (item, *(item.draw(rng) for _ in drifts)) if item else () for item in extensions
        )
        return ExtendedDynamics(sign * states, *curves, periodic, jumps, forcings, sign)

    def _summarise(self, values: Array) -> Array:
        """Reduce the estimate and the draws, along the first axis, to it and its limits."""
        lower, upper = np.quantile(values[1:], [(1 - self.level) / 2, (1 + self.level) / 2], axis=0)
        return np.array([values[0], np.minimum(lower, values[0]), np.maximum(upper, values[0])])


def _interpolate(x: Array, states: Array, rows: Array) -> Array:
    return np.array([np.interp(x, states, row) for row in rows])
