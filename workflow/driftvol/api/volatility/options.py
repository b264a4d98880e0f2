"""The options that define a value at risk, and those of a backtest."""

from dataclasses import dataclass
from numbers import Integral, Real

from driftvol.datasets.return_series import MIN_RETURNS
from driftvol.errors import InputError, require_one_of
from driftvol.numerics.arrays import MAX_OBSERVATIONS
from driftvol.options import define_option
from driftvol.storage import Storable
from driftvol.volatility.dynamics import RISK_LEVEL

MAX_RISK_HORIZON, MIN_PATH_COUNT, MAX_PATH_COUNT = 1_000, 100, 1_000_000  # the documented limits
SIDES = ("long", "short")


@dataclass(frozen=True)
class RiskOptions(Storable):
    """The loss of a position on `side` over `horizon` periods that is not exceeded at `level`."""

    level: float = define_option(
        RISK_LEVEL, f"of the value at risk (default: {RISK_LEVEL})", type=float, metavar="P"
    )
    horizon: int = define_option(
        1, "of the value at risk, in periods (default: 1)", type=int, metavar="N"
    )
    side: str = define_option(
        "long", "of the position; a short one loses as prices rise (default: long)", choices=SIDES
    )

    def __post_init__(self) -> None:
        validate_level(self.level)
        validate_count(self.horizon, "horizon", MAX_RISK_HORIZON)
        require_one_of(self.side, SIDES, "side")

    @property
    def sign(self) -> float:
        """The position's gain for a log-return of one."""
        return 1.0 if self.side == "long" else -1.0


@dataclass(frozen=True)
class BacktestOptions:
    """The windows of a backtest, in returns of each series, and its simulation."""

    window: int = define_option(
        1500, "the number of returns in each fit (default: 1500)", type=int, metavar="N"
    )
    refit_interval: int = define_option(
        250, "the number of returns between fits (default: 250)", type=int, metavar="N"
    )
    growing: bool = define_option(
        False, "fit all earlier returns, at first a window of them", action="store_true"
    )
    path_count: int = define_option(
        5000, "simulated for each forecast beyond one period (default: 5000)", type=int, metavar="N"
    )

    def __post_init__(self) -> None:
        validate_count(self.window, "window", MAX_OBSERVATIONS, MIN_RETURNS)
        validate_count(self.refit_interval, "refit_interval", MAX_OBSERVATIONS)
        validate_count(self.path_count, "path_count", MAX_PATH_COUNT, MIN_PATH_COUNT)


def validate_level(level: object) -> None:
    """Raise InputError unless `level` is strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, not {level!r}")


def validate_count(count: object, name: str, maximum: int, minimum: int = 1) -> None:
    """Raise InputError unless `count`, the parameter `name`, is an integer within the limits."""
    if not (isinstance(count, Integral) and minimum <= int(count) <= maximum):
        raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}, not {count!r}")
