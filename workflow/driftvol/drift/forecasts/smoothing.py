"""What whole paths show: true positions, each individual's effects, and jumps."""

import numpy as np

from driftvol.drift.components.extension import HiddenState
from driftvol.drift.components.jumps import Jumps
from driftvol.drift.components.mobility import Mobility
from driftvol.drift.components.offset import Offset
from driftvol.drift.forecasts.filtering import FilterRun, PathFilter
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.numerics.compilation import compile_kernel

MIN_JUMP_PROBABILITY = 0.5  # of a listed jump


def smooth_positions(paths: PathFilter, level: float) -> tuple[Array, dict[str, Array]]:
    """Return the rows, and the true positions (m, k) given whole tracks, in the user's units."""
    k, units = paths.model.observed_count, paths.model.units
    lengths = np.diff(paths.last_indices, prepend=-1)
    log_scales = np.repeat(paths.log_scales[paths.last_indices], lengths)

    def smooth_rows(run: FilterRun) -> Array:
        return smooth_laws(run.laws)[paths.get_row_entries(run), :k]

    laws = smooth_rows(paths.run(log_scales))
    errors = paths.compute_error_covariances(lambda run: smooth_rows(run)[..., -1], log_scales)
    variances = np.diagonal(laws[..., :k] + errors, 0, 1, 2)
    observed = paths.dataset.states[paths.rows]
    # Angles return to the turn of the last observation.
    turns = (observed - paths.positions)[
        np.maximum.accumulate(np.arange(len(laws)) * ~np.isnan(paths.positions[:, 0]))
    ]
    means = units.origins[:k] + laws[..., -1] * units.lengths[:k] + turns
    return paths.rows, {"observed": observed} | _add_limits(
        "estimate", means, variances * units.lengths[:k] ** 2, level, ""
    )


def smooth_laws(laws: Array) -> Array:
    """Apply the Rauch-Tung-Striebel smoother to `Tape.laws`, giving shape (entries, n, n + 1)."""
    transitions, predicted, filtered = laws[1:, 0, :, :-1], laws[1:, 1], laws[:, 2].copy()
    gains = (
        filtered[:-1, :, :-1] @ transitions.mT @ np.linalg.pinv(predicted[..., :-1], hermitian=True)
    )
    _run_backward(filtered, np.ascontiguousarray(predicted), gains)
    return filtered


def estimate_individuals(paths: PathFilter, level: float) -> tuple[Array, dict[str, Array]]:
    """Return each track's last row, and its offsets (j, k) and its factor (j,) on s, if fitted."""
    model, lasts, k = paths.model, paths.last_indices, paths.model.observed_count
    table: dict[str, Array] = {}
    if offset := model.find_component(Offset):
        hidden = [item for item in model.components if isinstance(item, HiddenState)]
        indices = len(model.basis.axes) + k * hidden.index(offset) + np.arange(k)
        entries, lengths = paths.get_row_entries(paths.central_run)[lasts], model.units.lengths[:k]
        laws = paths.central_run.laws[entries, 2]
        errors = paths.compute_error_covariances(
            lambda run: run.laws[entries, 2][:, indices, -1], paths.log_scales
        )
        variances = laws[:, indices, indices] + np.diagonal(errors, 0, 1, 2)
        table |= _add_limits(
            "offset", laws[:, indices, -1] * lengths, variances * lengths**2, level
        )
    if model.find_component(Mobility):
        means, spacing = paths.log_scales[lasts], paths.levels[1] - paths.levels[0]
        variances = paths.levels**2 @ paths.level_weights[:, lasts] - means**2 + spacing**2 / 12
        logs = _add_limits("diffusion_factor", means / 2, variances / 4, level)
        table |= {name: np.exp(values) for name, values in logs.items()}
    return paths.rows[lasts], table


def find_jumps(paths: PathFilter) -> tuple[Array, dict[str, Array]]:
    """Return the rows that follow a likely jump, and its size (j, k) and probability (j,)."""
    jumps, run, indices = (
        paths.model.find_component(Jumps),
        paths.central_run,
        np.flatnonzero(paths.is_observed),
    )
    assert jumps is not None
    probabilities = jumps.score_innovations(run.residuals[indices].T, paths.dt[indices])[1]
    indices, probabilities = (
        x[probabilities > MIN_JUMP_PROBABILITY] for x in (indices, probabilities)
    )
    sizes = np.linalg.solve(run.whiteners[indices], run.residuals[indices, :, None])[..., 0]
    lengths = paths.model.units.lengths[: sizes.shape[1]]
    return paths.rows[indices] + 1, {"size": sizes * lengths, "probability": probabilities}


def _add_limits(
    name: str, means: Array, variances: Array, level: float, prefix: str | None = None
) -> dict[str, Array]:
    prefix = f"{name}_" if prefix is None else prefix
    radii = compute_pointwise_critical_value(level) * np.sqrt(variances.clip(0))
    return {name: means, f"{prefix}lower": means - radii, f"{prefix}upper": means + radii}


@compile_kernel
def _run_backward(laws: Array, predicted: Array, gains: Array) -> None:
    """Turn the filtered `laws` into smoothed ones. The other arrays are of each next entry."""
    n = gains.shape[1]
    for entry in range(len(gains) - 1, -1, -1):
        for i in range(n):
            for a in range(n):
                laws[entry, i, n] += gains[entry, i, a] * (
                    laws[entry + 1, a, n] - predicted[entry, a, n]
                )
                for j in range(n):
                    for b in range(n):
                        change = laws[entry + 1, a, b] - predicted[entry, a, b]
                        laws[entry, i, j] += gains[entry, i, a] * change * gains[entry, j, b]
