"""The analysis of a drift of one coordinate and order 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from driftvol.drift.analysis.base import (
    BAND_COLUMNS,
    DEFAULT_LEVEL,
    DriftAnalysis,
    require_simulation_size,
)
from driftvol.drift.analysis.fixed_points import find_fixed_points
from driftvol.drift.components.base import Particles
from driftvol.drift.dynamics.process import Process
from driftvol.drift.dynamics.quantities import DerivedQuantities
from driftvol.drift.dynamics.simulator import DiffusionSimulator
from driftvol.drift.result import Curve, DifferenceCurve
from driftvol.drift.results.curve import GaussianProcessResult
from driftvol.drift.schemes import EULER
from driftvol.drift.support import Support
from driftvol.numerics.arrays import Array, find_runs
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.storage import resolve

GRID_SIZE = 201  # of the default table; a convention
# Of a diffusion limit to the estimate: with very few points the limits would overflow.
MAX_LOG_DIFFUSION_RATIO = 10
SUBSTEP_REFINEMENT = 2  # over the model check's sub-step: an error of 0.25% in a variance


@dataclass(frozen=True, eq=False)
class ScalarAnalysis(DriftAnalysis):
    """States and values have shape (m,)."""

    reference: GaussianProcessResult
    support: Support

    def compute_band(self, states: Array, level: float, simultaneous: bool) -> Array:
        return self.result.band(states, level, simultaneous)

    def compute_diffusion(self, states: Array) -> Array:
        return self.reference.diffusion(states)

    def compute_diffusion_matrix(self, states: Array) -> Array:
        return self.compute_diffusion(states) ** 2 / 2

    def compute_diffusion_band(self, states: Array, level: float) -> Array:
        curve, radius = self.reference.log_diffusion, MAX_LOG_DIFFUSION_RATIO
        centre = curve(states)
        return np.exp(np.clip(curve.band(states, level), centre - radius, centre + radius))

    def compute_noise_deviation(self, states: Array) -> Array:
        return self.reference.main_region.compute_noise_deviation(states)

    def create_quantities(self, level: float) -> DerivedQuantities:
        return DerivedQuantities(self.reference.main_region, self.support.central_range, level)

    def simulate_paths(self, starts: Array, times: Array, rng: np.random.Generator) -> Array:
        process = replace(self.list_processes()[0], is_euler=False)
        substep_count = SUBSTEP_REFINEMENT * process.count_substeps(times[-1])
        require_simulation_size(times, len(starts), substep_count)
        counts = np.ceil(np.diff(times, prepend=0) / (times[-1] / substep_count or 1.0)).astype(int)
        return process.simulate_paths(
            Particles.from_states(starts[:, None], 1), times, counts, rng
        )[..., 0]

    def list_processes(self) -> list[Process]:
        return [
            Process(
                DiffusionSimulator.from_region(region), region.model, region.transition == EULER
            )
            for region in self.reference.regions
        ]

    def build_grid(self) -> Array:
        return self.support.build_grid(GRID_SIZE)

    def tabulate(self, states: Array, level: float) -> dict[str, Array]:
        table = {"drift": self.result(states)} | _tabulate_bands(self.result, states, level)
        lower, upper = self.compute_diffusion_band(states, level)
        diffusion = self.compute_diffusion(states)
        return table | {"diffusion": diffusion, "diffusion_lower": lower, "diffusion_upper": upper}

    def tabulate_difference(
        self, baseline: ScalarAnalysis, x: Array | None, level: float
    ) -> dict[str, Array]:
        if x is None:
            lows, highs = zip(
                self.support.central_range, baseline.support.central_range, strict=True
            )
            if max(lows) >= min(highs):
                return {}
            x = baseline.support.build_grid(GRID_SIZE, (max(lows), min(highs)))
        curve = DifferenceCurve(self.result, baseline.result)
        table = {"x": x, "difference": curve(x)} | _tabulate_bands(curve, x, level)
        return table | {"sparse": self.support.is_sparse(x) | baseline.support.is_sparse(x)}

    @property
    def state_columns(self) -> list[str]:
        return ["x"]

    @cached_property
    def table(self) -> dict[str, Array]:
        """The default table."""
        x = self.build_grid()
        return {"x": x} | self.tabulate(x, DEFAULT_LEVEL) | {"sparse": self.support.is_sparse(x)}

    @cached_property
    def fixed_points(self) -> list[dict[str, Any]]:
        return find_fixed_points(self.table)

    @property
    def markov_check(self) -> dict[str, Any]:
        (check,), region = resolve(self.checks), self.reference.main_region
        verdict, has_noise = check.verdict, region.noise_deviation > 0
        if has_noise:
            effect = "allows for such noise" if self.is_reference else "is biased by such noise"
            verdict = f"The positions have measurement noise, and this fit {effect}. {verdict}"
        return {
            "markov": check.cause is None and not has_noise,
            "verdict": verdict,
            "residual_autocorrelation": region.autocorrelation[0].tolist(),
            "z_scores": region.autocorrelation[1].tolist(),
        }

    def describe(self, coordinate_names: tuple[str, ...]) -> dict[str, Any]:
        region, x, sparse = self.reference.main_region, self.table["x"], self.table["sparse"]
        limits = np.full(2, np.inf) if region.field_of_view is None else region.field_of_view
        starts, lengths = find_runs(sparse)
        return {
            "value": coordinate_names[0],
            "range": [float(x[0]), float(x[-1])],
            "sparse_ranges": x[np.column_stack([starts, starts + lengths - 1])].tolist(),
            "transition": region.transition,
            "measurement_noise": region.noise_deviation,
            "field_of_view": [float(limit) if np.isfinite(limit) else None for limit in limits],
            "relaxation_time": self._relaxation_time,
            "fixed_points": self.fixed_points,
            "markov_check": self.markov_check,
        }

    def list_notes(self) -> list[str]:
        region = self.reference.main_region
        notes = [
            f"The best {name.replace('_', ' ')} is at an edge of the candidates."
            for name, selection in getattr(self.result, "selections", {}).items()
            if selection.at_edge
        ]
        if distant_count := sum(other.increment_count for other in self.reference.regions[1:]):
            notes.append(
                f"{distant_count:,} increments lie far from the rest, outside the table and the "
                "figure."
            )
        if not region.is_noise_tested and region.noise_variance is None:
            notes.append(
                "Measurement noise cannot be tested, because that needs tracks of three or more "
                "points. Any noise is counted as diffusion and as a restoring drift: give its "
                "level as `noise_deviation`."
            )
        if not region.is_time_scale_bounded(compute_pointwise_critical_value(DEFAULT_LEVEL)):
            notes.append(
                "Successive positions are nearly independent, so the steps are too long to show "
                "the time scale. The drift and diffusion may be any multiple larger; the "
                "stationary density is not affected."
            )
        if region.field_of_view is not None and not self.is_reference:
            notes.append("This method is biased near the limits at which tracks end.")
        return notes

    @cached_property
    def _relaxation_time(self) -> dict[str, float] | None:
        """None without a significant stable point, where the extent of the data would set it."""
        if not any(point["stable"] and point["significant"] for point in self.fixed_points):
            return None
        values = self.create_quantities(DEFAULT_LEVEL).compute_relaxation_time().tolist()
        return dict(zip(("estimate", "lower", "upper"), values, strict=True))


def _tabulate_bands(curve: Curve, x: Array, level: float) -> dict[str, Array]:
    return dict(
        zip(BAND_COLUMNS, [*curve.band(x, level), *curve.band(x, level, True)], strict=True)
    )
