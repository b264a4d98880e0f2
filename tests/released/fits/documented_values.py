"""Calls every method that the manual of version 0.2.0 documents for a fit."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from driftvol import InputError

ROW_COUNT = 7  # rows that are kept of each table
LATER_RETURNS = 0.01 * np.array([0.3, -1.2, 0.0, 0.0, 2.1, np.nan, -9.0, 0.7, 60.0, -0.4])


def to_json(value):
    """Convert arrays and tables to lists, and complex numbers to pairs."""
    if isinstance(value, pd.DataFrame):
        rows = value.iloc[:: 1 + len(value) // ROW_COUNT]
        return {"rows": len(value)} | {str(name): to_json(rows[name].tolist()) for name in rows}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return to_json(value.tolist())
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    return str(value) if isinstance(value, pd.Timestamp) else value


def evaluate_fit(fit):
    """Return the values of the documented methods of `fit`, by name."""
    summary = fit.to_dict()
    values = {"to_dict": summary, "summary": fit.summary(), "converged": fit.converged}
    values |= {"panels": fit.panels, "to_frame": fit.to_frame(), "tables": fit.to_tables()}
    if "groups" in summary:
        values |= {f"group {label}": evaluate_fit(member) for label, member in fit.items()}
        if "differences" in summary:
            values["compute_difference"] = fit.compute_difference(*fit, level=0.8)
    elif "coordinates" in summary:
        values |= evaluate_field(fit, np.array(summary["range"]))
    elif "value" in summary:
        values |= evaluate_drift(fit, *summary["range"])
    elif "series" in summary:
        values |= evaluate_law(fit, list(summary["series"]))
        if summary["method"] == "state-space":
            values |= evaluate_dynamics(fit, len(summary["series"]))
    else:
        points = fit.quantile([0.1, 0.5, 0.8])
        values |= {"quantile": points, "pdf": fit.pdf(points), "cdf": fit.cdf(points)}
        values |= {"band": fit.band(points, 0.8), "cutoff": fit.cutoff}
    return to_json(values)


def evaluate_curves(fit, x):
    return {
        "drift": fit(x),
        "band": fit.band(x, 0.8),
        "simultaneous_band": fit.band(x, 0.9, simultaneous=True),
        "diffusion": fit.diffusion(x),
        "is_sparse": fit.is_sparse(x),
        "fixed_points": fit.fixed_points,
        "model_check": fit.model_check,
        "to_frame(x)": fit.to_frame(x),
        "simulate_paths": fit.simulate_paths(x[2], [0, 0.5, 1], count=2, seed=0),
    }


def evaluate_drift(fit, low, high):
    x = low + (high - low) * np.array([-0.3, 0.1, 0.45, 0.8, 1.2])
    selections = {
        name: [selection.candidates, selection.criterion, selection.at_edge]
        for name, selection in fit.selections.items()
    }
    return evaluate_curves(fit, x) | {
        "diffusion_band": fit.diffusion_band(x, 0.8),
        "noise_deviation": fit.noise_deviation(x),
        "markov_check": fit.markov_check,
        "bandwidths": [fit.bandwidth, fit.density_bandwidth],
        "selections": selections,
        "compute_potential": fit.compute_potential(x, 0.8),
        "compute_stationary_density": fit.compute_stationary_density(x),
        "compute_first_passage_time": fit.compute_first_passage_time(x[1], x[2]),
        "compute_relaxation_time": fit.compute_relaxation_time(0.8),
    }


def evaluate_field(fit, ranges):
    fractions = np.array([[-0.3, 0.5, 0.2], [0.3, 0.6, 0.4], [0.5, 0.4, 0.5], [0.7, 1.2, 0.6]])
    x = ranges[:, 0] + np.ptp(ranges, axis=1) * fractions[:, : len(ranges)]
    return evaluate_curves(fit, x) | {
        "compute_diffusion_matrix": fit.compute_diffusion_matrix(x),
        "noise_deviations": fit.noise_deviations,
        "gradient_test": fit.gradient_test,
    }


def evaluate_law(fit, names):
    levels = [0.03, 0.5, 0.9]
    quantiles = fit.quantile(levels)
    values = {
        "quantile": quantiles,
        "compute_quantile_interval": fit.compute_quantile_interval(levels, confidence=0.8),
        "tabulate_marginals": fit.tabulate_marginals(),
        "tabulate_correlations": fit.tabulate_correlations(),
        "attributes": [fit.correlation, fit.log_volatility_correlation, fit.cutoff],
    }
    for name in names:
        points = fit.quantile(levels, name)
        values[f"marginal {name}"] = {
            "pdf": fit.pdf(points, name),
            "cdf": fit.cdf(points, name),
            "band": fit.band(points, series=name),
            "compute_cdf_interval": fit.compute_cdf_interval(points, name, confidence=0.8),
        }
    if len(names) <= 2:
        values |= {"pdf": fit.pdf(quantiles), "cdf": fit.cdf(quantiles)}
        values |= {"band": fit.band(quantiles), "sample": fit.sample(3, seed=0)}
    return values


def evaluate_dynamics(fit, series_count):
    later = np.tile(LATER_RETURNS[:, None], series_count)
    values = {
        "smooth_volatility": fit.smooth_volatility(0.8),
        "filter_volatility": fit.filter_volatility(0.8),
        "forecast_volatility": fit.forecast_volatility(30, 0.8),
        "list_jumps": fit.list_jumps(),
        "evaluate_forecasts": fit.evaluate_forecasts(later, 0.975).to_dict("list"),
    }
    for name, horizon in product(["compute_value_at_risk", "compute_expected_shortfall"], [1, 3]):
        values[f"{name} {horizon}"] = getattr(fit, name)(0.975, horizon)
    with suppress(InputError):  # raised unless the fit has high_low
        scores = fit.evaluate_forecasts(later, ranges=np.abs(later) + 0.004)
        values["evaluate_forecasts(ranges)"] = scores.to_dict("list")
    return values
