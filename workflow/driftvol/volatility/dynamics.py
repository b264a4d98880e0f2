"""The interface of a model of volatility through time, and its adapter for plugins."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array
from driftvol.storage import Storable, define_transient

# Conventions of the summary and of the command's tables. A longer history is thinned.
BAND_LEVEL, RISK_LEVEL, TABLE_HORIZON, MAX_HISTORY_LENGTH = 0.95, 0.99, 60, 50_000


@dataclass(frozen=True, eq=False)
class LaterReturns:
    """The m returns of one series that follow its sample. The defaults are for consecutive periods.

    Attributes
    ----------
    values : ndarray, shape (m,)
        Log-returns, NaN where missing.
    variances : ndarray, shape (m, 2), or None
        As in `driftvol.volatility.measurements`.
    gaps : int or ndarray of shape (m,)
        The number of periods without a return just before each.
    periods : float or ndarray of shape (m,)
        The number of average periods that a return across a closure spans, and 1 for any other.
    advances : int or ndarray of shape (m,)
        The number of intraday bars from the last return's time of day to this one's.
    """

    values: Array
    variances: Array | None = None
    gaps: Array | int = 0
    periods: Array | float = 1.0
    advances: Array | int = 1


class VolatilityDynamics(ABC):
    """A fitted model of one series through time. Volatilities are per unit of time."""

    dates_latest: ClassVar[bool] = True  # whether a summary gives the time of the last return

    @property
    @abstractmethod
    def rows(self) -> Array:
        """The rows of the dataset at which the series has its n returns."""

    @abstractmethod
    def estimate_history(self, level: float, smoothed: bool) -> Array:
        """Estimate the volatility at `rows` and its limits at `level`, shape (3, n).

        The estimates use all the returns if `smoothed`, and else no later one.
        """

    @abstractmethod
    def forecast_volatility(self, horizon: int, level: float) -> Array:
        """Forecast the volatility, its limits and its root mean square, shape (4, `horizon`)."""

    @abstractmethod
    def compute_tail_risk(self, level: float, horizon: int) -> Array:
        """Compute the value at risk and the expected shortfall of the next `horizon` returns."""

    @abstractmethod
    def evaluate_forecasts(self, later: LaterReturns, level: float) -> Array:
        """Forecast each of the m `later` returns from all that came before it.

        Returns
        -------
        ndarray, shape (3, m)
            The log predictive density, NaN for a missing return; the predictive variance; and the
            value at risk at `level`.
        """

    def compute_daily_risk(self, level: float) -> Array | None:
        """As `compute_tail_risk`, for the coming day of intraday bars. None for other data."""
        return None

    def reflect_returns(self) -> VolatilityDynamics:
        """Return the dynamics of the negated returns, which are the gains of a short position."""
        raise InputError(
            "the short side needs a state-space fit of this version: fit the data again"
        )

    @property
    def measurement_names(self) -> list[str]:
        """Those of MEASUREMENT_NAMES that the model observes."""
        return []

    @property
    def cycle_length(self) -> int:
        """The number of intraday bars in a trading day, or else 1."""
        return 1

    def tabulate_history(self) -> tuple[Array, Array]:
        """Compute `SeriesDiagnostics.history`."""
        selected = thin_history(np.arange(len(self.rows)))
        values = [self.estimate_history(BAND_LEVEL, smoothed) for smoothed in (True, False)]
        return self.rows[selected], np.array(values)[..., selected]


def thin_history(indices: Array) -> Array:
    """Select at most MAX_HISTORY_LENGTH evenly spaced `indices`, including the last."""
    return indices[:: -(1 + (len(indices) - 1) // MAX_HISTORY_LENGTH)][::-1].copy()


@dataclass(frozen=True, eq=False)
class PluginDynamics(VolatilityDynamics, Storable):
    """Forwards calls to a plugin's `model`. Saved, it keeps what summaries and tables need.

    Attributes
    ----------
    sample_rows : ndarray of int, shape (n,)
    recorded_values : dict of str to ndarray
        The results of some calls, by the text of the call.
    model : object or None
        None in a loaded fit.
    """

    sample_rows: Array
    recorded_values: dict[str, Array]
    model: Any = define_transient()

    @classmethod
    def from_model(cls, model: Any, rows: Array) -> Self:
        """Wrap the `model` of a series whose returns are at `rows` of the dataset."""
        dynamics = cls(rows, {}, model)
        dynamics.recorded_values.update(
            {
                f"forecast_volatility{TABLE_HORIZON, BAND_LEVEL}": dynamics.forecast_volatility(
                    TABLE_HORIZON, BAND_LEVEL
                ),
                f"compute_tail_risk{RISK_LEVEL, 1}": dynamics.compute_tail_risk(RISK_LEVEL, 1),
            }
        )
        return dynamics

    @property
    def rows(self) -> Array:
        return self.sample_rows

    def estimate_history(self, level: float, smoothed: bool) -> Array:
        return self._call_model("estimate_history", (3, len(self.rows)), level, smoothed)

    def forecast_volatility(self, horizon: int, level: float) -> Array:
        return self._call_model("forecast_volatility", (4, horizon), horizon, level)

    def compute_tail_risk(self, level: float, horizon: int) -> Array:
        return self._call_model("compute_tail_risk", (2,), level, horizon)

    def evaluate_forecasts(self, later: LaterReturns, level: float) -> Array:
        return self._call_model("evaluate_forecasts", (3, len(later.values)), later.values, level)

    def _call_model(self, name: str, shape: tuple[int, ...], *arguments: Any) -> Array:
        if self.model is None:
            if (key := f"{name}{arguments}") in self.recorded_values:
                return self.recorded_values[key].copy()
            raise InputError(
                f"a saved fit has no code of its plugin, and of its forecasts only "
                f"{' and '.join(self.recorded_values)}: fit the data again for this call"
            )
        if not hasattr(self.model, name):
            raise InputError(f"the method's dynamics must have the method {name}")
        values = np.array(getattr(self.model, name)(*arguments), dtype=float)
        if values.shape != shape:
            raise InputError(f"the method's {name} gave the shape {values.shape}, not {shape}")
        return values
