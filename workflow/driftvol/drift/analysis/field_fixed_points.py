"""The zeros of a drift field, with their eigenvalues and types."""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftvol.drift.analysis.field_support import FieldSupport
from driftvol.drift.result import draw_gaussian_errors
from driftvol.drift.results.field import FieldResult, complete_flow
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import (
    DRAW_COUNT,
    compute_pointwise_critical_value,
    compute_symmetric_root,
)

LEVEL = 0.95  # of the intervals and of the tests of a type; a convention
# All chosen during development. Distances are fractions of each coordinate's central range.
START_AXIS_SIZES = {2: 25, 3: 13}  # of the grid from which Newton's method starts
NEWTON_ITERATIONS, MAX_NEWTON_STEP, NEWTON_TOLERANCE = 30, 0.05, 1e-8
DIFFERENCE_STEP, MIN_SEPARATION = 1e-4, 1e-3


def find_fixed_points(
    drift: Callable[[Array], Array], reference: FieldResult, support: FieldSupport
) -> list[dict[str, Any]]:
    """Find the zeros of `drift` where there are data, with the uncertainty of `reference`.

    Returns
    -------
    list of dict
        In order of position. docs/fields.md lists the keys.
    """
    widths = np.ptp(support.central_range, axis=0)
    offsets = np.diag(DIFFERENCE_STEP * widths)

    def linearise(states: Array) -> tuple[Array, Array]:
        """Compute the flow (m, d) and its Jacobian (m, d, d), in units of `widths`."""
        stencil = np.concatenate(
            [states[None], states + offsets[:, None], states - offsets[:, None]]
        )
        points = stencil.reshape(-1, len(widths))
        flow = complete_flow(drift(points), points).reshape(stencil.shape) / widths
        above, below = np.split(flow[1:], 2)
        return flow[0], np.moveaxis(above - below, 0, 2) / (2 * DIFFERENCE_STEP)

    states = support.build_grid(START_AXIS_SIZES[len(widths)])
    states = states[~support.is_sparse(states)]
    for _ in range(NEWTON_ITERATIONS):
        flow, jacobians = linearise(states)
        # Another method's estimate can be flat beyond the data.
        is_regular = np.linalg.slogdet(jacobians).sign != 0
        states, flow, jacobians = states[is_regular], flow[is_regular], jacobians[is_regular]
        steps = np.linalg.solve(jacobians, flow[:, :, None])[:, :, 0]
        lengths = np.linalg.norm(steps, axis=1)
        states = states - widths * steps / np.maximum(lengths / MAX_NEWTON_STEP, 1)[:, None]
    states = support.wrap_states(states[(lengths < NEWTON_TOLERANCE) & ~support.is_sparse(states)])
    states, points = states[np.lexsort(states.T[::-1])], []
    while len(states):
        points.append(_describe_point(states[0], linearise(states[:1])[1][0], widths, reference))
        distances = np.abs(states - states[0]) / widths
        distances = np.where(support.basis.periods, np.minimum(distances, 1 - distances), distances)
        states = states[distances.max(axis=1) > MIN_SEPARATION]
    return points


def _describe_point(
    state: Array, jacobian: Array, widths: Array, reference: FieldResult
) -> dict[str, Any]:
    """Describe the zero at `state`, whose `jacobian` is in units of `widths`."""
    fitted, build = slice(reference.order - 1, None), reference.basis.build_matrix
    offsets, units = np.diag(DIFFERENCE_STEP * widths), widths[fitted, None, None] ** 2
    slope_rows = (build(state + offsets) - build(state - offsets)) / (2 * DIFFERENCE_STEP)
    value_covariance, slope_covariance = (
        _join_components(reference.compute_row_covariance(rows) / units, reference)
        for rows in (build(state[None]), slope_rows)
    )
    sensitivity = np.linalg.inv(jacobian)[:, fitted]
    critical_value = compute_pointwise_critical_value(LEVEL)
    radius = (
        critical_value * widths * np.sqrt(np.vecdot(sensitivity @ value_covariance, sensitivity))
    )

    draws = np.tile(jacobian, (DRAW_COUNT, 1, 1))
    errors = draw_gaussian_errors(slope_covariance, DRAW_COUNT, np.random.default_rng(0))
    draws[:, fitted] += errors.reshape(DRAW_COUNT, -1, len(state))
    eigenvalues, drawn = (
        np.sort_complex(np.linalg.eigvals(_add_inertia(matrices, reference.frictions)))
        for matrices in (jacobian, draws)
    )
    unstable_count = np.count_nonzero(eigenvalues.real > 0)
    agreement = np.mean(np.count_nonzero(drawn.real > 0, axis=1) == unstable_count)
    # Noise alone splits a repeated eigenvalue into a complex pair, so rotation must be significant.
    rotates = np.mean(drawn.imag.any(axis=1)) > LEVEL
    if 0 < unstable_count < len(state):
        kind = "spiral saddle" if rotates else "saddle"
    else:
        kind = f"{'unstable' if unstable_count else 'stable'} {'spiral' if rotates else 'node'}"
    jacobian = jacobian * widths[:, None] / widths
    point = {
        "x": state.tolist(),
        "lower": (state - radius).tolist(),
        "upper": (state + radius).tolist(),
        "type": kind,
        "stable": bool(unstable_count == 0),
        "significant": bool(agreement > (1 + LEVEL) / 2),
        "eigenvalues": eigenvalues.tolist(),
        "jacobian": jacobian.tolist(),
    }
    if reference.order == 2:
        radii = critical_value * np.sqrt(np.diag(slope_covariance)) * widths[1] / widths
        for name, value, radius in zip(("stiffness", "friction"), -jacobian[1], radii, strict=True):
            limits = {"lower": float(value - radius), "upper": float(value + radius)}
            point[name] = {"estimate": float(value)} | limits
    return point


def _add_inertia(jacobians: Array, frictions: Array | None) -> Array:
    """Extend `jacobians` (..., k, k) of an acceleration to position and velocity, if they are."""
    if frictions is None:
        return jacobians
    k = len(frictions)
    extended = np.pad(jacobians, [(0, 0)] * (jacobians.ndim - 2) + [(k, 0), (0, k)])
    extended[..., k:] = np.vstack([np.eye(k), -np.diag(frictions)])
    return extended


def _join_components(covariances: Array, reference: FieldResult) -> Array:
    """Join `covariances` (k, m, m) into one (k m, k m), correlated as the residuals are."""
    roots = compute_symmetric_root(covariances)
    joint = np.einsum("iab,jcb,ij->iajc", roots, roots, reference.residual_correlation)
    return joint.reshape(roots[..., 0].size, -1)
