"""The drift of a scalar diffusion, estimated from independent paths."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.kernel.pco import MAX_BANDWIDTH_RATIO
from driftvol.numerics.arrays import Array
from driftvol.study.problems.base import Function, Problem, Truth
from driftvol.study.problems.seeds import create_rng

# Conventions of this study, since the source gives none.
LOSS_QUANTILES = (0.01, 0.99)  # of the states, between which the error is integrated
LOSS_POINT_COUNT, CURVE_POINT_COUNT = 201, 160
PILOT_PATH_COUNT = 1000  # of the sample that sets the range of the stored curves


@dataclass(frozen=True)
class DriftTruth(Truth):
    """A `Truth` whose `paths`, of shape (N, n + 1), have no measurement noise."""

    paths: Array

    def loss(self, curve: Function) -> float:
        return float(np.trapezoid((curve(self.points) - self.values) ** 2, self.points))


class DriftProblem(Problem):
    """Paths of a `DriftModel`, observed from t0 to the horizon."""

    def __init__(self, model: Any, settings: SimpleNamespace) -> None:
        super().__init__(model, settings)
        self.dt = settings.horizon / settings.steps
        # One step, so that a bad parameter raises when the config is validated.
        model.simulate(create_rng(0, model.name, 0, 0, pilot=True), 2, 1, self.dt, 1)

    @cached_property
    def axes(self) -> tuple[Array, ...]:  # type: ignore[override]
        rng = create_rng(0, self.model.name, 0, 0, pilot=True)
        return self.build_axes(self.simulate_paths(rng, PILOT_PATH_COUNT))

    @cached_property
    def true_curve(self) -> Array:  # type: ignore[override]
        return self.tabulate(self.model.drift)

    def simulate(self, rng: np.random.Generator, size: int) -> tuple[Trajectories, Truth]:
        paths, noise = self.simulate_paths(rng, size), self.settings.noise
        observed = paths + rng.normal(0, noise, paths.shape) if noise else paths
        dataset = Trajectories.from_array(observed, self.dt)
        dataset.states.flags.writeable = False  # all methods share the array
        return dataset, self.build_truth(paths)

    def simulate_paths(self, rng: np.random.Generator, size: int) -> Array:
        """Simulate `size` paths, and drop the observations before t0."""
        settings = self.settings
        paths = self.model.simulate(rng, size, settings.steps, self.dt, settings.substeps)
        return paths[:, round(settings.t0 / self.dt) :]

    def build_axes(self, paths: Array) -> tuple[Array, ...]:
        """Build the grid of the stored curves from the pilot `paths`."""
        return (self._build_loss_grid(paths, CURVE_POINT_COUNT),)

    def build_truth(self, paths: Array) -> Truth:
        """Build the truth of one sample from its noise-free `paths`."""
        points = self._build_loss_grid(paths, LOSS_POINT_COUNT)
        return DriftTruth(self, points, self.model.drift(points), paths)

    def tabulate(self, curve: Function) -> Array:
        return np.broadcast_to(curve(self.axes[0]), CURVE_POINT_COUNT)

    def compute_weighted_error(self, curve: Function) -> Array:
        weights = np.gradient(self.axes[0])
        weights[[0, -1]] /= 2  # the trapezoid rule
        return (self.tabulate(curve) - self.true_curve) * np.sqrt(weights)

    def add_default_options(
        self, fields: Collection[str], options: dict[str, Any], size: int
    ) -> dict[str, Any]:
        settings = self.settings
        defaults: dict[str, Any] = {"scheme": "euler" if settings.substeps == 1 else "continuous"}
        if step := settings.bandwidth_step.get(self.model.name):
            defaults["bandwidth"] = step * np.arange(1, settings.bandwidth_count + 1)
        if "overfit" in fields and options.get("overfit") == "theorem":
            # The source's condition on the numerator: candidates within [N^(-1/3), 1].
            grid = np.geomspace(size ** (-1 / 3), 1, settings.bandwidth_count)
            options = {"bandwidth": grid} | options | {"overfit": float(grid[0])}
        candidates = (defaults | options).get("bandwidth")
        if candidates is not None and np.size(candidates) > 1:
            # The source's bound 1 / N, kept within the range that the estimator accepts.
            lower = max(1 / size, np.max(candidates) / MAX_BANDWIDTH_RATIO)
            defaults["overfit"] = float(min(lower, np.min(candidates) / 2))
        return {name: value for name, value in defaults.items() if name in fields} | options

    def _build_loss_grid(self, paths: Array, count: int) -> Array:
        low, high = self.settings.loss_interval or np.quantile(paths, LOSS_QUANTILES)
        return np.linspace(low, high, count)
