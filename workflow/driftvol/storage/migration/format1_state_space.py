"""Evaluates the parameter vector that format 1 stored for the method `state-space`.

Each number here is a constant of the code that wrote format 1.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import exprel, poch, softmax, stdtrit

from driftvol.numerics.arrays import Array
from driftvol.storage.migration.format1_likelihood import create_law_errors
from driftvol.storage.record import Record

# The layout of the parameter vector, after an unused first entry. Density coefficients follow.
_NAMES = (
    *("mean", "skew", "tail", "log_jump_probability", "log_jump_scale", "fast_variance", "warp"),
    *("leverage", "log_step_variance", "log_redraw_probability", "fast_persistence"),
)
_MAX_SHOCK, _MAX_HISTORY_LENGTH = 5.0, 50_000


def migrate_state_space(old: Record) -> Record:
    """Convert a StateSpaceResult to tabulated laws and evaluated Markov models."""
    marginals = [series.marginal for series in old.series]
    return Record(
        "volatility/state-space",
        marginals=tuple(marginal.law for marginal in marginals),
        errors=tuple(
            create_law_errors(marginal.errors, marginal.degrees_of_freedom, marginal.errors[:0])
            for marginal in marginals
        ),
        dynamics=tuple(map(_migrate_dynamics, old.series)),
        dependence=Record(
            "volatility/dependence",
            joint=old.joint and (old.joint.law, old.joint.log_variance),
            correlations=np.concatenate(
                [[old.brownian_correlations], old.log_volatility_correlations]
            ),
            converged=old.pairs_converged and all(series.converged for series in old.series),
        ),
    )


def migrate_diagnostics(series: Record, history: Array, jumps: Record) -> dict[str, Any]:
    """Compute the fields `history`, `jumps` and `model` of one series' diagnostics."""
    data, model = series.observations, _evaluate_model(series.model, series.model.parameters)
    rows, named = _list_rows(data), _name_parameters(series.model.parameters)
    rows = rows[:: -(1 + (len(rows) - 1) // _MAX_HISTORY_LENGTH)][::-1].copy()
    law, emission, offset = series.marginal.law, model.emission_law, series.log_variance_offset
    variance = model.fast_weights @ np.exp(model.log_variances) @ series.marginal.node_mass
    variance += emission.jump_probability * emission.jump_variance
    half_life = _estimate_half_life(series) if model.redraw_probability < 0.9 else None
    description = {
        "persistent": half_life is not None,
        "half_life_periods": half_life and half_life[0],
        "half_life_interval": half_life and half_life[1:],
        "fast_fraction": named.fast_variance
        / np.cov(law.axes[0], aweights=law.mass, ddof=0).item(),
        "leverage": named.leverage / (1 + named.leverage**2) ** 0.5,
        "tail_degrees_of_freedom": 1 / named.tail if 1 / named.tail < 100 else None,
        "skew": named.skew,
        "mean_return": (data.centre + named.mean * data.scale) * data.period_factor,
        "jump_probability": float(emission.jump_probability),
        "jump_size": float(emission.jump_variance**0.5 * data.scale * data.period_factor),
        "rms_volatility": float(np.sqrt(variance) * np.exp(offset / 2)),
    }
    return {"history": (rows, np.exp((history + offset) / 2)), "jumps": jumps, "model": description}


def _migrate_dynamics(series: Record) -> Record:
    model, data = _evaluate_model(series.model, series.model.parameters), series.observations
    law, ranges, rows = model.emission_law, series.model.range_law, _list_rows(data)
    shocks = {name: np.array([getattr(law, name)]) for name in ("mean", "skew")}
    stored = Record(
        "volatility/markov-model",
        **model.get_fields("emission_law"),
        **law.get_fields(*shocks, "tail"),
        shocks=Record("volatility/shocks", **shocks, tails=np.full((2, 1), law.tail)),
        contamination=(5e-5, 30.0),
        range_law=ranges and (ranges.location, ranges.scale, 8.0, 1.7),
    )
    levels = {"levels": data.levels, "values": data.level_values, "log_ranges": data.level_ranges}
    return Record(
        "volatility/markov-dynamics",
        model=stored,
        mean_transition=_average_transition(model, _compute_shocks(model)),
        returns=Record("volatility/quantised-returns", **levels),
        sample_rows=rows,
        steps=rows if data.row_steps is None else data.row_steps[rows],
        centre=data.centre * data.period_factor,
        scale=data.scale * data.period_factor,
        drops_zeros=bool(data.dropped_zero_count),
        is_stale=data.is_stale,
        log_variance_offset=series.log_variance_offset,
    )


def _list_rows(data: Record) -> Array:
    steps = data.row_steps
    return np.arange(len(data.levels)) if steps is None else np.flatnonzero(steps >= 0)


def _name_parameters(parameters: Array) -> Record:
    return Record("parameters", **dict(zip(_NAMES, parameters[1:].tolist(), strict=False)))


def _evaluate_model(old: Record, parameters: Array) -> Record:
    named, grid = _name_parameters(parameters), old.grid
    z = (grid.nodes - grid.centre) / grid.spread
    nodes = grid.centre + grid.spread * (
        z * exprel(named.warp * 4 * np.tanh(z / 4)) - named.warp / 2
    )
    fast_offsets = np.sqrt(3 * named.fast_variance) * np.array(
        [-1, 0, 1] if named.fast_variance else [0]
    )
    fast_weights = np.array([1, 4, 1]) / 6 if named.fast_variance else np.ones(1)

    frequencies = np.pi / (1.3 * np.ptp(z)) * np.arange(1, 17)
    sines = (
        np.sin(np.outer(z - z[0] + 0.15 * np.ptp(z), frequencies)) * (1 + frequencies**2) ** -1.5
    )
    logits = sines @ parameters[14:] * np.sqrt(14 / (1.3 * np.ptp(z)))
    logits -= np.polyval(np.polyfit(z, logits, 2, w=np.exp(-(z**2) / 4)), z)
    logits += parameters[12] * z + parameters[13] * z**2
    mass = softmax(np.maximum(logits - logits.max(), -30))

    variance = np.exp(named.log_step_variance) / (1 + named.leverage**2)
    tilt = named.leverage / np.sqrt(np.hypot(variance, 0.25))
    emission = Record(
        "emission-law",
        **{name: getattr(named, name) for name in ("mean", "skew", "tail")},
        jump_probability=np.exp(named.log_jump_probability),
        jump_variance=np.exp(2 * named.log_jump_scale),
        rounding_variance=old.rounding_variance,
    )
    return Record(
        "markov-model",
        log_variances=np.add.outer(fast_offsets, nodes),
        emission_law=emission,
        redraw_probability=np.exp(named.log_redraw_probability),
        redraw_law=np.outer(fast_weights, mass),
        fast_persistence=named.fast_persistence,
        fast_weights=fast_weights,
        step_tilt=tilt,
        step_precision=np.exp(np.interp(np.log(variance), *_tabulate_step_variances())),
        half_width=min(int(3.6 * np.exp(named.log_step_variance / 2) + 1.5), len(z) - 1),
        target_weights=mass ** ((1 + tilt**2 * variance) / 2),
        shock_scales=np.sqrt(np.exp(grid.nodes) + old.rounding_variance),
        max_shock=_MAX_SHOCK,
    )


@cache
def _tabulate_step_variances() -> tuple[Array, Array]:
    """Tabulate the log variance of a discrete normal step against its log precision."""
    log_precisions, squares = np.linspace(np.log(20), np.log(1e-3), 1000), np.arange(-149, 150) ** 2
    laws = softmax(-np.outer(np.exp(log_precisions), squares), axis=1)
    return np.log(laws @ squares), log_precisions


def _compute_shocks(model: Record) -> Array:
    """Compute the five Gauss-Hermite points of the shock at each node, shape (5, k)."""
    law, z = model.emission_law, np.linspace(-8, 8, 81)[:, None]
    degrees, nodes = 1 / law.tail, model.log_variances[len(model.log_variances) // 2]
    peak = poch(degrees / 2, 0.5) / np.sqrt(np.pi * (degrees - 2))
    shift = 4 * law.skew * peak * (degrees - 2) / (degrees - 1)
    deviation = np.sqrt(1 + 3 * law.skew**2 - shift**2)
    t = (z * deviation + shift) / (1 + law.skew * np.sign(z * deviation + shift))
    weights = (1 + t[:, 0] ** 2 / (degrees - 2)) ** (-(degrees + 1) / 2)
    shocks = (law.mean + z * np.sqrt(np.exp(nodes) + law.rounding_variance)) / model.shock_scales
    shocks /= 1 + (shocks / _MAX_SHOCK) ** 4
    mean = np.average(shocks, 0, weights)
    points = np.polynomial.hermite_e.hermegauss(5)[0]
    return mean + np.outer(points, np.sqrt(np.average((shocks - mean) ** 2, 0, weights)))


def _average_transition(model: Record, shocks: Array) -> Array:
    indices = np.arange(len(model.shock_scales))
    moves = indices - indices[:, None]
    logits = model.step_tilt * shocks[..., None] * moves - model.step_precision * moves**2
    logits = np.where(
        np.abs(moves) > model.half_width, -np.inf, logits + np.log(model.target_weights)
    )
    matrices = softmax(logits, axis=2)
    matrices = (matrices * (matrices > 1e-12)).astype(np.float32)
    matrix = np.average(matrices, 0, np.polynomial.hermite_e.hermegauss(5)[1])
    return matrix + model.redraw_probability * (model.redraw_law.sum(axis=0) - matrix)


def _estimate_half_life(series: Record) -> list[float]:
    """Estimate the half-life of log V and its 95% limits, by the delta method on its log."""
    parameters, is_free = series.model.parameters, series.covariance.diagonal() > 0
    shocks = _compute_shocks(_evaluate_model(series.model, parameters))

    def compute_log_half_life(step: Array | float) -> float:
        model = _evaluate_model(series.model, parameters + step)
        transition, named = _average_transition(model, shocks), _name_parameters(parameters + step)
        nodes = model.log_variances[len(model.log_variances) // 2]
        # The stationary law, with the diagonal that makes each row sum to one exactly.
        generator = transition - np.diag(transition.sum(axis=1))
        mass = np.linalg.solve(generator.T + 1, np.ones(len(nodes)))
        centred, lags, decays = nodes - mass @ nodes, [0], [0.0]
        while decays[-1] < np.log(2) and len(lags) < 30:
            lags.append(max(2 * lags[-1], 1))
            fast = named.fast_variance * named.fast_persistence ** lags[-1]
            covariance = (mass * centred) @ transition @ centred + fast
            correlation = covariance / (mass @ centred**2 + named.fast_variance)
            decays.append(-np.log(max(correlation, np.finfo(float).eps)))
            transition = transition @ transition
        return float(np.log(np.interp(np.log(2), decays, lags)))

    steps = np.zeros((is_free.sum(), len(parameters)))
    steps[:, is_free] = 0.01 * np.linalg.cholesky(series.covariance[np.ix_(is_free, is_free)]).T
    centre = compute_log_half_life(0.0)
    error = np.linalg.norm([compute_log_half_life(step) - centre for step in steps]) / 0.01
    half_width = stdtrit(series.marginal.degrees_of_freedom, 0.975) * error
    half_width = min(half_width, np.log(len(series.observations.levels)))
    return np.exp([centre, centre - half_width, centre + half_width]).tolist()
