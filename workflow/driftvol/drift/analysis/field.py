"""The analysis of a drift field: a vector state, or order 2."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from driftvol.drift.analysis.base import BAND_COLUMNS, DriftAnalysis, require_simulation_size
from driftvol.drift.analysis.field_fixed_points import find_fixed_points
from driftvol.drift.analysis.field_support import FieldSupport
from driftvol.drift.components.base import Particles
from driftvol.drift.dynamics.field_simulator import FieldSimulator
from driftvol.drift.dynamics.process import Process
from driftvol.drift.result import Curve
from driftvol.drift.results.field import FieldDifference, FieldResult
from driftvol.drift.schemes import EULER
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

    def compute_band(self, states: Array, level: float, simultaneous: bool) -> Array:
        return _widen_band(self.reference, self.result(states), states, level, simultaneous)

    def compute_diffusion(self, states: Array) -> Array:
        return _compute_matrix_root(self.reference.diffusion(states))

    def compute_diffusion_band(self, states: Array, level: float) -> Array:
        return self.reference.diffusion.compute_band(_compute_matrix_root, states, level)

    def compute_diffusion_matrix(self, states: Array) -> Array:
        return self.reference.diffusion(states) / 2

    def compute_noise_deviation(self, states: Array) -> Array:
        return np.sqrt(self.reference.diffusion.compute_noise_variance(states))

    def simulate_paths(self, starts: Array, times: Array, rng: np.random.Generator) -> Array:
        process = Process(FieldSimulator(self.result, self.reference), self.reference.model)
        require_simulation_size(times, len(starts), process.count_substeps(times[-1]))
        counts = np.array(list(map(process.count_substeps, np.diff(times, prepend=0))))
        particles = Particles.from_states(starts, len(self.reference.coefficients))
        return process.simulate_paths(particles, times, counts, rng)

    def list_processes(self) -> list[Process]:
        reference = self.reference
        return [
            Process(
                FieldSimulator(reference, reference), reference.model, reference.scheme == EULER
            )
        ]

    def build_grid(self) -> Array:
        return self.support.build_grid(TABLE_AXIS_SIZES[len(self.state_columns)])

    def tabulate(self, states: Array, level: float) -> dict[str, Array]:
        diffusion = self.reference.diffusion
        (lower, upper) = self.compute_band(states, level, False)
        name = "acceleration" if self._order == 2 else "drift"
        table = _name_components({name: self.result(states), "lower": lower, "upper": upper})
        matrices = {"": self.compute_diffusion_matrix(states)}
        if diffusion.covariances is not None:
            limits = diffusion.compute_band(lambda matrix: matrix / 2, states, level)
            matrices |= {"_lower": limits[0], "_upper": limits[1]}
        for suffix, matrix in matrices.items():
            for i, j in combinations_with_replacement(range(count := matrix.shape[1]), 2):
                table[f"D{i + 1}{j + 1}{suffix}" if count > 1 else f"D{suffix}"] = matrix[:, i, j]
        return table

    def tabulate_difference(
        self, baseline: FieldAnalysis, x: Array | None, level: float
    ) -> dict[str, Array]:
        if x is None:
            lows, highs = np.stack([self.support.central_range, baseline.support.central_range], 1)
            shared = np.array([lows.max(axis=0), highs.min(axis=0)])
            if np.any(shared[0] >= shared[1]):
                return {}
            x = replace(self, support=replace(self.support, central_range=shared)).build_grid()
        curve = FieldDifference(self.reference, baseline.reference)
        values = self.result(x) - baseline.result(x)
        bands = [
            limit for kind in (False, True) for limit in _widen_band(curve, values, x, level, kind)
        ]
        table = _name_components(
            {"difference": values} | dict(zip(BAND_COLUMNS, bands, strict=True))
        )
        sparse = self.support.is_sparse(x) | baseline.support.is_sparse(x)
        return dict(zip(self.state_columns, x.T, strict=True)) | table | {"sparse": sparse}

    @property
    def _order(self) -> int:
        return self.reference.order + (self.reference.frictions is not None)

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
            "order": self._order,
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
                "field's time scale, and the field is curved over it. The fit approximates the law "
                "of such steps, and its bands include an estimate of the bias."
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


def _widen_band(
    reference: Curve, values: Array, states: Array, level: float, simultaneous: bool
) -> Array:
    """Centre the band of `reference` on another method's `values`, wider by their difference."""
    centre = reference(states)
    radius = reference.band(states, level, simultaneous)[1] - centre + np.abs(values - centre)
    return np.array([values - radius, values + radius])


def _compute_matrix_root(matrices: Array) -> Array:
    """Compute the polar factor of the Cholesky root, which is accurate whatever the units."""
    left, values, _ = np.linalg.svd(np.linalg.cholesky(matrices))
    return (left * values[:, None]) @ left.mT


def _name_components(arrays: dict[str, Array]) -> dict[str, Array]:
    """Split each of `arrays` (m, k) into columns, numbered unless k is 1."""
    return {
        f"{name}{index}" if array.shape[1] > 1 else name: column
        for name, array in arrays.items()
        for index, column in enumerate(array.T, 1)
    }
