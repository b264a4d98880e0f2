"""The entries of a plugin's lists METHODS and METRICS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from driftvol.numerics.arrays import Array
from driftvol.registry import Kind

# A method whose name has one of these endings is given the truth, and no other is.
PRIVILEGED_SUFFIXES = ("-oracle", "-direct")


@dataclass(frozen=True)
class Estimate:
    """A plugin function's result: a fitted curve, and parameters to record with its loss.

    Attributes
    ----------
    curve : callable
        Maps states (m,) to the drift, or points of log V (m, d) to their density. If it has a
        method `band(points)` that returns (lower, upper), its coverage is measured.
    parameters : mapping of str to float
    converged : bool
        Whether the method's iteration, if any, met its tolerance.
    """

    curve: Callable[[Array], Array]
    parameters: Mapping[str, float] = field(default_factory=dict)
    converged: bool = True


@dataclass(frozen=True)
class Method:
    """A named method.

    Attributes
    ----------
    name : str
        Letters, digits, `-` and `_`.
    fit : callable or Estimator subclass
        A function `fit(sample)` that returns an `Estimate` or just the curve; or an estimator
        class, whose fields are then the method's options.
    needs : str, optional
        A module that may not be installed.
    """

    kind: ClassVar[Kind]
    name: str
    fit: Callable[..., Any]
    needs: str | None = None


class DriftMethod(Method):
    """A `Method` whose sample has `paths` (N, n + 1), `dt`, `scheme` and `bandwidths`."""

    kind = "drift"


class VolatilityMethod(Method):
    """A `Method` whose sample has `increments` (n, d), `dt` and `returns.squares` (d, n)."""

    kind = "volatility"


@dataclass(frozen=True)
class Metric:
    """A named metric, which a study records if its `metrics` lists the name.

    Attributes
    ----------
    name : str
        Letters, digits, `-` and `_`.
    compute : callable
        `compute(fit, truth)` returns a number, or a mapping from column names to numbers.
        `fit(points)` evaluates the estimate; `truth.values` is the estimand at `truth.points`.
    """

    name: str
    compute: Callable[..., Any]
