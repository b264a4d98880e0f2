"""The stationary density of a pair of variances, estimated from returns."""

from collections.abc import Collection
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from driftvol.datasets.return_series import ReturnSeries
from driftvol.models.variance import round_prices
from driftvol.numerics.arrays import Array
from driftvol.numerics.grids import build_grid_points
from driftvol.study.problems.base import Function, Problem, Truth
from driftvol.study.problems.true_density import TrueDensity, evaluate_on_grid
from driftvol.volatility.mellin.known_noise import KnownNoiseSeries

# Conventions of this study.
CURVE_POINT_COUNT = 48  # on each axis of the stored curves
CURVE_TAIL_MASS = 5e-4  # that those axes exclude on either side
CENTRAL_MASS = 0.9  # of the highest-density region, where coverage and sup-norm are measured


@dataclass(frozen=True)
class VolatilityTruth(Truth):
    """A `Truth` whose `mean_variance`, of shape (n, d), is the mean of V over each step."""

    mean_variance: Array

    def loss(self, curve: Function) -> float:
        return self.problem.density.compute_loss(curve)


class VolatilityProblem(Problem):
    """Returns of a `VolatilityModel`. Curves are densities of log V."""

    def __init__(self, model: Any, settings: SimpleNamespace) -> None:
        super().__init__(model, settings)
        self.density = self.build_density()
        self.density.loss_interval = settings.loss_interval
        self.axes = self.density.build_axes(CURVE_TAIL_MASS, CURVE_POINT_COUNT)
        self.true_curve = self.density.evaluate_on_grid(self.axes)
        values = self.true_curve.ravel()
        order = np.argsort(-values)
        central = order[np.cumsum(values[order]) <= CENTRAL_MASS * values.sum()]
        self.central_points = build_grid_points(self.axes)[central]
        self.central_values = values[central]

    def build_density(self) -> TrueDensity:
        """Tabulate the model's density of log V."""
        density = TrueDensity.from_function(self.model.log_density)
        return density.marginal(0) if self.settings.dimension == 1 else density

    def simulate(self, rng: np.random.Generator, size: int) -> tuple[ReturnSeries, Truth]:
        settings = self.settings
        arrays = self.model.simulate(
            rng, size, settings.dt, settings.substeps, settings.correlation
        )
        increments, mean_variance = (array[:, : settings.dimension] for array in arrays)
        if settings.noise:
            squares = mean_variance * settings.noise.sample(rng, mean_variance.shape)
            increments = np.copysign(np.sqrt(squares * settings.dt), increments)
        if settings.zeros:
            increments = round_prices(increments, settings.zeros)
        increments.flags.writeable = False  # all methods share the array
        truth = VolatilityTruth(self, self.central_points, self.central_values, mean_variance)
        series = ReturnSeries.from_array(increments, settings.dt)
        if settings.noise:
            series = KnownNoiseSeries(series.values, series.dt, series.names, noise=settings.noise)
        return series, truth

    def tabulate(self, curve: Function) -> Array:
        return evaluate_on_grid(curve, self.axes)

    def compute_weighted_error(self, curve: Function) -> Array:
        return self.density.compute_weighted_error(curve)

    def has_infinite_loss(self, curve: Function) -> bool:
        return self.density.has_infinite_loss(curve)

    def add_default_options(
        self, fields: Collection[str], options: dict[str, Any], size: int
    ) -> dict[str, Any]:
        # Methods receive a zero correlation as an option, and estimate any other value.
        is_estimated = self.settings.correlation or self.settings.dimension == 1
        defaults = {"correlation": None if is_estimated else 0.0}
        # Only estimators of noisy observations that select their cut-off use chi.
        if "correlation" in fields and isinstance(options.get("cutoff", ""), str):
            defaults["chi"] = self.settings.chi
        return {name: value for name, value in defaults.items() if name in fields} | options


class MarketProblem(VolatilityProblem):
    """Returns of a `MarketModel`."""

    def build_density(self) -> TrueDensity:
        return TrueDensity.from_function(self.model.log_density, dimension=1)
