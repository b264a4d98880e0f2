"""The model of one series: its components, and the quantities that involve several of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable
from driftvol.volatility.state_space.components.base import (
    BREAK_MODE,
    FACTOR_COUNT,
    FIRST_REGIME,
    JUMP_MODE,
    Transition,
    Values,
)
from driftvol.volatility.state_space.components.breaks import Breaks
from driftvol.volatility.state_space.components.factors import Factors
from driftvol.volatility.state_space.components.jumps import JumpLaw
from driftvol.volatility.state_space.components.link import Link
from driftvol.volatility.state_space.components.measurement import Measurement
from driftvol.volatility.state_space.components.regimes import Regimes
from driftvol.volatility.state_space.components.shocks import Shocks

_SHOCK_POSITIONS = np.linspace(-6, 6, 81)[:, None]  # a trapezoid rule in asinh(shock)
# Of asinh(shock). Linear interpolation then has a relative error of about 1e-3 in the 0.1% tails.
_TABLE_POSITIONS = np.linspace(-12, 12, 2401)


@dataclass(frozen=True, eq=False)
class Model(Storable):
    """log V is the `link` of a sum u: the `factors`, plus the level of the regime.

    Returns and V are in standardised units. `rounding_variance` is what rounded prices add to V.
    """

    shocks: Shocks
    factors: Factors
    link: Link
    jumps: JumpLaw
    breaks: Breaks
    regimes: Regimes
    measurement: Measurement
    rounding_variance: float

    @classmethod
    def from_parameters(cls, values: Values, rounding_variance: float = 0.0) -> Self:
        """Build the model. Regimes are present if `values` has their names.

        It has no breaks, so that the parameters and the law account for every level in a sample.
        """
        return cls(
            Shocks.from_parameters(values),
            Factors.from_parameters(values),
            Link.from_parameters(values),
            JumpLaw.from_parameters(values),
            Breaks(fall_probability=0.0, rise_probability=0.0, lasting_depth=np.inf),
            Regimes.from_parameters(values),
            Measurement.from_parameters(values),
            rounding_variance,
        )

    def reflect_returns(self) -> Self:
        """Return the model of the negated returns, under which the state has the same laws."""
        return replace(
            self,
            shocks=Shocks(-self.shocks.mean, -self.shocks.skew, self.shocks.tails[::-1]),
            factors=replace(self.factors, leverages=-self.factors.leverages),
            measurement=replace(self.measurement, asymmetry=-self.measurement.asymmetry),
        )

    @property
    def mode_count(self) -> int:
        """The number of modes."""
        return FIRST_REGIME + len(self.regimes.levels)

    def iter_transitions(self) -> Iterator[Transition]:
        """Yield every move between modes."""
        yield from self.jumps.iter_transitions(self.mode_count)
        yield from self.breaks.iter_transitions(self.mode_count)
        exits = {JUMP_MODE: self.jumps.exit_probability, BREAK_MODE: self.breaks.exit_probability}
        for source in range(self.mode_count):
            redraw = exits.get(source, self.regimes.redraw_probability)
            targets = dict(enumerate(redraw * self.regimes.weights, FIRST_REGIME))
            targets[source] = targets.get(source, 0) + 1 - redraw
            for target, probability in targets.items():
                isolated = probability * (1 - self.jumps.persistent_fraction)
                yield Transition(source, target, (probability, isolated))

    def compute_shock_density(self, shocks: Array) -> Array:
        """Compute the density of return / sqrt(V) - mean, with jumps and contamination."""
        jumps, kernel = self.jumps, self.jumps.compute_kernel(shocks)
        weight = 1 - jumps.probability - jumps.contamination_probability
        outliers = (jumps.peaks[0] * kernel + jumps.peaks[1]) * kernel
        return weight * self.shocks.compute_density(shocks) + outliers

    def compute_shock_cdf(self, shocks: Array) -> Array:
        """Compute the distribution function of a shock, with jumps and without contamination."""
        ordinary = self.shocks.compute_cdf(shocks)
        return ordinary + self.jumps.probability * (self.jumps.compute_cdf(shocks) - ordinary)

    @cached_property
    def shock_table(self) -> tuple[Array, Array]:
        """Values of asinh(shock), and `compute_shock_cdf` at them for a model with one lane."""
        return _TABLE_POSITIONS, self.compute_shock_cdf(np.sinh(_TABLE_POSITIONS))

    @property
    def shock_variance(self) -> Array:
        """The variance under `compute_shock_cdf`."""
        return 1 + self.jumps.probability * (self.jumps.deviation**2 - 1)

    def bound_shocks(self, shocks: Array) -> Array:
        """Map `shocks` to what moves the factors by leverage. A large jump has no leverage."""
        return shocks * self.jumps.compute_kernel(shocks)

    @cached_property
    def bounded_moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of a bounded shock."""
        shocks = np.sinh(_SHOCK_POSITIONS)
        weights = self.compute_shock_density(shocks) * np.cosh(_SHOCK_POSITIONS)
        bounded = self.bound_shocks(shocks)
        mean, square = (np.sum(weights * bounded**power, 0) / weights.sum(0) for power in (1, 2))
        return mean, np.sqrt(square - mean**2)

    @cached_property
    def stationary_moments(self) -> tuple[Array, Array]:
        """The factors' mean (factors, lanes) and covariance (factors, factors, lanes).

        They include jumps at their mean size, and no breaks.
        """
        factors, jumps, identity = self.factors, self.jumps, np.eye(FACTOR_COUNT)[..., None]
        (fraction, size), decays = jumps.large_moments, factors.decays
        rate = jumps.probability * fraction * jumps.persistent_fraction
        effect = size * np.array(jumps.response)[:, None]
        variances = factors.noise_variances + rate * np.array(jumps.variance)[:, None]
        innovations = factors.loadings[:, None] * factors.loadings + identity * variances
        innovations += rate * (1 - rate) * effect[:, None] * effect
        return rate * effect / (1 - decays), innovations / (1 - decays[:, None] * decays)

    @cached_property
    def scale(self) -> Array:
        """The stationary standard deviation of u."""
        return np.sqrt(self.stationary_moments[1].sum(axis=(0, 1)) + self.regimes.variance)

    @cached_property
    def floors(self) -> Array:
        """The value of each factor below which it does not revert, shape (factors, lanes)."""
        floors = np.full_like(self.factors.deviations, -np.inf)
        floors[-1] = -self.breaks.lasting_depth * self.stationary_moments[1][-1, -1] ** 0.5
        return floors

    def to_log_variance(self, sums: Array) -> Array:
        """Apply the link of the first lane to the values `sums` of u."""
        link, scale = self.link, self.scale[0]
        # The nodes are evenly spaced, so this is four times faster than np.interp.
        deviations, last = scale * link.deviations[:, 0], len(link.deviations) - 1
        positions = np.clip(sums * (last / (2 * link.radius * scale)) + last / 2, 0, last)
        cells = positions.astype(np.intp)
        slopes = np.diff(deviations, append=0)
        intercepts = link.level[0] + deviations - slopes * np.arange(last + 1)
        return (
            sums + intercepts.take(cells, mode="clip") + positions * slopes.take(cells, mode="clip")
        )

    def compute_autocorrelation(self, lags: Array) -> Array:
        """Compute the autocorrelation of u at `lags` (m,), shape (m, lanes)."""
        lags, covariances = lags[:, None], self.stationary_moments[1].sum(axis=1)
        total = np.sum(covariances * self.factors.decays ** lags[..., None], axis=1)
        total += self.regimes.variance * (1 - self.regimes.redraw_probability) ** lags
        return total / self.scale**2
