"""The interfaces between the replication loop and an estimation problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from driftvol.estimator import Estimator
from driftvol.numerics.arrays import Array
from driftvol.plugins.methods import Estimate

type Function = Callable[[Array], Array]


class Problem(ABC):
    """The samples of one model under one set of settings.

    Attributes
    ----------
    model : object
    settings : SimpleNamespace
        The settings of the config's section.
    axes : tuple of ndarray
        The grid on which `tabulate` evaluates a curve. Equal lengths, and the same in every batch.
    true_curve : ndarray
        The estimand, tabulated.
    """

    axes: tuple[Array, ...]
    true_curve: Array

    def __init__(self, model: Any, settings: SimpleNamespace) -> None:
        self.model, self.settings = model, settings

    @abstractmethod
    def simulate(self, rng: np.random.Generator, size: int) -> tuple[Any, Truth]:
        """Simulate one dataset, and return it with its truth."""

    @abstractmethod
    def tabulate(self, curve: Function) -> Array:
        """Evaluate `curve` on `axes`."""

    @abstractmethod
    def compute_weighted_error(self, curve: Function) -> Array:
        """Return the error on a fixed grid, scaled so that its sum of squares is its integral."""

    def has_infinite_loss(self, curve: Function) -> bool:
        """Return whether the error of the finite `curve` is known not to be square-integrable."""
        return False

    @abstractmethod
    def add_default_options(
        self, fields: Collection[str], options: dict[str, Any], size: int
    ) -> dict[str, Any]:
        """Add to an estimator's `options` those of its `fields` that the settings determine."""


@dataclass(frozen=True)
class Truth(ABC):
    """The ground truth of one sample, which only oracles and metrics receive.

    Attributes
    ----------
    problem : Problem
    points : ndarray, shape (m,) or (m, d)
        The evaluation points of the sup-norm and the coverage.
    values : ndarray, shape (m,) or (m, d)
        The estimand at `points`.
    """

    problem: Any
    points: Array
    values: Array

    @abstractmethod
    def loss(self, curve: Function) -> float:
        """Compute the integrated squared error of `curve`."""


@dataclass(frozen=True)
class Outcome:
    """One method's fit to one sample, as a metric receives it. Calling it evaluates the curve."""

    estimator: Estimator[Any, Any]
    dataset: Any
    result: Any

    def __call__(self, points: Array) -> Array:
        return self.curve(points)

    @property
    def curve(self) -> Any:
        """The fitted curve."""
        return _get_curve(self.result)

    @property
    def has_band(self) -> bool:
        """Whether the curve provides a confidence band."""
        return getattr(self.curve, "has_band", hasattr(self.curve, "band"))

    @cached_property
    def curve_with_uncertainty(self) -> Any:
        """The fitted curve after `add_uncertainty`, which all the metrics share."""
        return _get_curve(self.estimator.add_uncertainty(self.result, self.dataset))


def _get_curve(result: Any) -> Any:
    return result.curve if isinstance(result, Estimate) else result
