"""The interface that every estimator and every result has."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from driftvol.storage import Storable


class Result(Storable):
    """What an estimator returns: a frozen dataclass of arrays, without the raw data."""

    @property
    def converged(self) -> bool:
        """Whether every iteration met its tolerance. True for a fit that does not iterate."""
        return True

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
