"""The analysis of a drift field: a vector state, or order 2."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from driftvol.drift.analysis.base import DriftAnalysis, require_simulation_size
from driftvol.drift.vector.fixed_points import find_fixed_points
from driftvol.drift.vector.result import FieldResult
from driftvol.drift.vector.simulator import FieldSimulator
from driftvol.drift.vector.support import FieldSupport
from driftvol.numerics.arrays import Array

# Conventions of the summary and of the default table.
SIGNIFICANCE_LEVEL = 0.05
TABLE_AXIS_SIZES = {2: 41, 3: 15}  # by dimension


@dataclass(frozen=True, eq=False)
class FieldAnalysis(DriftAnalysis):
    """States have shape (m, d), drifts (m, k) and diffusions (m, k, k), as for `FieldResult`.

    Attributes
    ----------
    mean_diffusion_matrix : ndarray, shape (k, k)
        Of D = s s' / 2 over the data.
    gradient_p_value : float or None
        None for order 2.
    """

    reference: FieldResult
    support: FieldSupport
    mean_diffusion_matrix: Array
    gradient_p_value: float | None

    def compute_band(self, states: Array, level: float, simultaneous: bool) -> tuple[Array, Array]:
        reference, centre = self.reference, self.result(states)
        critical_value = reference.compute_critical_value(states, level, simultaneous)
        radius = critical_value * reference.compute_standard_error(states)
        radius += np.abs(centre - reference(states))
        return centre - radius, centre + radius

    def compute_diffusion(self, states: Array) -> Array:
        # The polar factor of the Cholesky root, which is accurate whatever the units.
        left, values, _ = np.linalg.svd(np.linalg.cholesky(self.reference.diffusion(states)))
        return (left * values[:, None]) @ left.mT

    def compute_diffusion_matrix(self, states: Array) -> Array:
        return self.reference.diffusion(states) / 2

    def compute_noise_deviation(self, states: Array) -> Array:
        return np.sqrt(self.reference.diffusion.compute_noise_variance(states))

    def simulate_paths(self, starts: Array, times: Array, rng: np.random.Generator) -> Array:
        simulator = FieldSimulator(self.result, self.reference)
        require_simulation_size(times, len(starts), simulator.count_substeps(times[-1]))
        return simulator.simulate_paths(starts, times, rng)

    def build_grid(self) -> Array:
        return self.support.build_grid(TABLE_AXIS_SIZES[len(self.state_columns)])

    def tabulate(self, states: Array, level: float) -> dict[str, Array]:
        drift, (lower, upper) = self.result(states), self.compute_band(states, level, False)
        matrix, indices = self.compute_diffusion_matrix(states), range(drift.shape[1])
        if self.reference.order == 2:
            return {"acceleration": drift, "lower": lower, "upper": upper, "D": matrix}
        arrays = {"drift": drift, "lower": lower, "upper": upper}
        table = {f"{name}{k + 1}": array[:, k] for name, array in arrays.items() for k in indices}
        pairs = combinations_with_replacement(indices, 2)
        return table | {f"D{i + 1}{j + 1}": matrix[:, i, j] for i, j in pairs}

    @property
    def state_columns(self) -> list[str]:
        if self.reference.order == 2:
            return ["x", "v"]
        return [f"x{k + 1}" for k in range(len(self.support.centre))]

    @cached_property
    def fixed_points(self) -> list[dict[str, Any]]:
        return find_fixed_points(self.result, self.reference, self.support)

    @property
    def gradient_test(self) -> dict[str, Any] | None:
        if (p_value := self.gradient_p_value) is None:
            return None
        is_gradient = p_value >= SIGNIFICANCE_LEVEL
        finding = (
            "is consistent with a gradient" if is_gradient else "circulates: it is not a gradient"
        )
        probability = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
        verdict = f"The field {finding} ({probability})."
        return {"is_gradient": is_gradient, "p_value": p_value, "verdict": verdict}

    def describe(self, coordinate_names: tuple[str, ...]) -> dict[str, Any]:
        return {
            "order": self.reference.order,
            "coordinates": list(coordinate_names),
            "range": self.support.central_range.T.tolist(),
            "measurement_noise": self.reference.noise_deviations.tolist(),
            "mean_diffusion_matrix": self.mean_diffusion_matrix.tolist(),
            "constant_diffusion": bool(self.reference.diffusion.is_constant),
            "fixed_points": [  # JSON has no complex numbers
                point | {"eigenvalues": [[z.real, z.imag] for z in point["eigenvalues"]]}
                for point in self.fixed_points
            ],
            "gradient_test": self.gradient_test,
        }

    def list_notes(self) -> list[str]:
        reference, notes = self.reference, []
        if reference.has_long_steps:
            notes.append(
                f"A step is {reference.relaxation_rate * reference.median_step:.2g} times the "
                "field's time scale, which is long for the trapezoid rule. The bands include an "
                "estimate of the bias."
            )
        if not reference.is_noise_tested:
            notes.append(
                f"Measurement noise cannot be tested, because that needs tracks of "
                f"{2 * reference.order + 1} or more points. Any noise is counted as diffusion and "
                "as a restoring drift."
            )
        if getattr(self.result, "at_boundary", False):
            notes.append("The best bandwidth is at an edge of the candidates.")
        return notes
