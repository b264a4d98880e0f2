"""Returns of one or more assets."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import ArrayLike

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers, as_positive_number

MIN_RETURNS = 50  # the documented limit


@dataclass(frozen=True, eq=False)
class ReturnSeries:
    """Log-returns in time order, each over one period of trading.

    Attributes
    ----------
    values : ndarray, shape (n, d)
        Signed log-returns, divided by `seasonal_factors`. NaN where missing.
    dt : float
        The length of one period.
    names : tuple of str, length d
    times : ndarray, shape (n,), optional
        The end of each return: datetime64 (UTC within the day, local for daily data), or numbers
        if the data have no dates. Each series has a return at some of these times.
    gaps : ndarray of int, shape (n, d), optional
        The number of returns of that series excluded just before each of its returns, as across a
        night or a missing price. A NaN in `values` is not a gap: that market may have been closed.
    seasonal_factors : ndarray, shape (n, d), optional
        The time-of-day factor of each return. Its mean square is one, or for a series whose own
        period is not `dt` (five trading days a week beside seven), that period over `dt`.
    extra_columns : dict of str to ndarray, shape (n, d)
        Additional columns of the input, such as realised variance, at the end of each return.
    """

    values: Array
    dt: float
    names: tuple[str, ...]
    times: Array | None = None
    gaps: Array | None = None
    seasonal_factors: Array | None = None
    extra_columns: dict[str, Array] = field(default_factory=dict)
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_array(cls, increments: ArrayLike, dt: float) -> Self:
        """Build from an array (n,) or (n, d) of log-returns. The series are named 1, 2, ..."""
        values = as_numbers(increments, "increments")
        if values.ndim not in (1, 2):
            raise InputError(f"increments must have shape (n,) or (n, d), not {values.shape}")
        values = values[:, None] if values.ndim == 1 else values
        names = tuple(str(index + 1) for index in range(values.shape[1]))
        return cls(values, as_positive_number(dt, "the time step dt"), names)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def dimension(self) -> int:
        """The number of series d."""
        return self.values.shape[1]

    def compute_once[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Memoise `function(self, *arguments)`, so that estimators share their preprocessing."""
        key = function, arguments
        if key not in self._cache:
            self._cache[key] = function(self, *arguments)
        return self._cache[key]


def require_enough_returns(count: int, description: str) -> None:
    """Raise InputError if `count` items, of the given `description`, are below MIN_RETURNS."""
    if count < MIN_RETURNS:
        raise InputError(f"too few points: {count} {description}, and {MIN_RETURNS} are needed")
