"""A drift field, or the acceleration of second-order dynamics, estimated from independent paths."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.numerics.arrays import Array
from driftvol.study.problems.base import Function, Truth
from driftvol.study.problems.drift import CURVE_POINT_COUNT, DriftProblem, DriftTruth

LOSS_STATE_COUNT = 2000  # a convention of this study


@dataclass(frozen=True)
class FieldTruth(DriftTruth):
    """A `DriftTruth` whose `points` are states of the sample, so the loss follows their density."""

    def loss(self, curve: Function) -> float:
        """Compute the mean over `points` of the squared error, summed over the components."""
        return float(np.mean(np.sum((curve(self.points) - self.values) ** 2, axis=1)))


class FieldProblem(DriftProblem):
    """Paths of a `FieldModel`. For order 2, the dataset has only their positions."""

    def simulate(self, rng: np.random.Generator, size: int) -> tuple[Trajectories, Truth]:
        dataset, truth = super().simulate(rng, size)
        if self.model.order == 2:
            dataset = Trajectories(dataset.states[:, :1], dataset.path, dataset.steps)
        return dataset, truth

    def build_axes(self, paths: Array) -> tuple[Array, ...]:
        """Select states of the pilot `paths`, as one array for each coordinate."""
        return tuple(_select_states(paths, CURVE_POINT_COUNT).T)

    def build_truth(self, paths: Array) -> Truth:
        states = paths.reshape(-1, paths.shape[-1])
        (low, high) = self.settings.loss_interval or (-np.inf, np.inf)
        points = _select_states(
            states[np.all((low <= states) & (states <= high), axis=1)], LOSS_STATE_COUNT
        )
        return FieldTruth(self, points, self.model.drift(points), paths)

    def tabulate(self, curve: Function) -> Array:
        return curve(np.column_stack(self.axes))

    def compute_weighted_error(self, curve: Function) -> Array:
        return np.ravel(self.tabulate(curve) - self.true_curve) / np.sqrt(len(self.true_curve))

    def add_default_options(
        self, fields: Collection[str], options: dict[str, Any], size: int
    ) -> dict[str, Any]:
        if self.model.order == 2:
            if "order" not in fields:
                raise ValueError(f"model {self.model.name} needs a method with the option order")
            options = {"order": 2, "scheme": "continuous"} | options
            options = {name: value for name, value in options.items() if name in fields}
        return super().add_default_options(fields, options, size)


def _select_states(paths: Array, count: int) -> Array:
    """Select `count` of the states at random, or all if there are fewer."""
    states = paths.reshape(-1, paths.shape[-1])
    return np.random.default_rng(0).choice(states, min(count, len(states)), replace=False)
