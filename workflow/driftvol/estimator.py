"""The interface that every estimator and every result has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable


class Result(Storable):
    """An estimator's output: a frozen dataclass of arrays, without the raw data."""

    converged: bool = True  # whether every iteration, if there is any, met its tolerance

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that a study records beside each replication's loss."""
        return {}

    def describe_smoothing(self) -> dict[str, Any]:
        """Describe the smoothing that was chosen: the key `smoothing` of a fit's summary."""
        return dict(self.parameters)


class Estimator[Dataset, Fitted](ABC):
    """A frozen dataclass of options. Its fields are its options in every interface.

    `__post_init__` validates the options and does no other work.
    """

    kind: ClassVar[str]  # "drift" or "volatility"

    @abstractmethod
    def fit(self, dataset: Dataset) -> Fitted:
        """Estimate from `dataset`."""

    def add_uncertainty(self, result: Fitted, dataset: Dataset) -> Fitted:
        """Return `result` with the arrays that its bands need.

        This is a separate step because it can cost several times as much as `fit`.
        """
        return result


def unpack_estimate(estimate: Any) -> tuple[Callable[[Array], Array], dict[str, float], bool]:
    """Return the curve, the parameters and the convergence flag of a plugin's return value."""
    parameters = getattr(estimate, "parameters", {})
    numbers = {str(name): float(value) for name, value in parameters.items()}
    curve = estimate if callable(estimate) else estimate.curve
    return curve, numbers, bool(getattr(estimate, "converged", True))
