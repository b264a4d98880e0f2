"""The figures and tables that a config requires, and the inputs of each.

An output is identified by its stem: its path within `results/`, without a suffix.
"""

from typing import Any, NamedTuple

from driftvol.study.design.config import KINDS, Config
from driftvol.study.design.job import format_value
from driftvol.study.design.study import Study
from driftvol.study.report.factors import list_factors
from driftvol.study.report.labels import OWN_METHODS

# The papers' methods in the figures that compare them with ours.
_PAPER_METHODS = {"drift": ["nw-loocv"], "volatility": ["mellin", "mellin-oracle", "mellin-direct"]}
_BANDWIDTH_SELECTORS = ["nw-loocv", "nw-pco", "nw-oracle"]


class FigureSpec(NamedTuple):
    """`function`, as "module:name" in this package, draws the summary of `study`."""

    study: str
    function: str
    options: dict[str, Any]


def list_figures(config: Config) -> dict[str, FigureSpec]:
    """List the figures of every target, by stem."""
    figures = _list_drift_figures(config) | _list_volatility_figures(config)
    for kind in KINDS:
        study = config.studies[kind]
        if cases := list(_select_cases(study).values()):
            methods = _select_methods(study, _PAPER_METHODS[kind] + OWN_METHODS[kind])
            options = {"cases": cases, "methods": methods, "curve_count": config.plot.beam}
            spec = FigureSpec(kind, f"{kind}_figures:draw_comparison", options)
            figures[f"figures/paper_vs_ours_{kind}"] = spec
    for name in config.targets["compare"]:
        if config.studies[name].cases and config.studies[name].methods:
            spec = FigureSpec(name, "comparison_figures:draw_scenario", {})
            figures[f"compare/compare_{name}"] = spec
    if "theory-bound" in config.targets["theory"]:
        figures["theory/terms"] = FigureSpec("theory-bound", "theory:draw_terms", {})
    for target, names in config.targets.items():
        for name in names:
            for column in list_varied_columns(config.studies[name]):
                stem = f"{'figures' if target == 'all' else target}/sweep_{name}_{column}"
                figures[stem] = FigureSpec(name, "sweep_figures:draw_sweep", {"column": column})
    return figures


def list_tables(config: Config) -> dict[str, str]:
    """List the directory of each study that has tables of its own, by study name."""
    return {
        name: "tables" if target == "all" else target
        for target, names in config.targets.items()
        for name in names
        if target != "compare" or list_varied_columns(config.studies[name])
    }


def list_varied_columns(study: Study) -> list[str]:
    """List the factors of `study` that have several values, and "size" if that is swept."""
    if not (study.cases and study.methods):
        return []
    values = {
        "model": [model.parameters for model in study.models],
        "sweep": [case.sweep for case in study.cases],
        "method": [method.parameters for method in study.methods],
    }
    varied = [
        column
        for column, (group, name) in list_factors(study.cases, study.methods).items()
        if len(
            {format_value(parameters[name]) for parameters in values[group] if name in parameters}
        )
        > 1
    ]
    return varied + ["size"] * ("sizes" in study.design.sweep)


def _list_drift_figures(config: Config) -> dict[str, FigureSpec]:
    study, figures = config.studies["drift"], {}
    cases = _select_cases(study)
    for model, case in cases.items():
        methods = _select_methods(study, _PAPER_METHODS["drift"])
        options = {"case": case, "methods": methods, "curve_count": config.plot.beam}
        spec = FigureSpec("drift", "drift_figures:draw_estimates", options)
        figures[f"figures/drift_{model}"] = spec
    labels = _get_method_labels(study)
    if cases and (methods := [labels[name] for name in _BANDWIDTH_SELECTORS if name in labels]):
        options = {"cases": list(cases.values()), "methods": methods}
        spec = FigureSpec("drift", "drift_figures:draw_bandwidths", options)
        figures["figures/bandwidths"] = spec
    if cases and "nw-pco" in labels:
        options = {"cases": list(cases.values()), "method": labels["nw-pco"]}
        options["curve_count"] = config.plot.beam
        figures["figures/pco"] = FigureSpec("drift", "drift_figures:draw_pco", options)
    return figures


def _list_volatility_figures(config: Config) -> dict[str, FigureSpec]:
    study, plot, figures = config.studies["volatility"], config.plot, {}
    small, large = plot.volatility_sizes or (study.sizes[0], study.sizes[-1])
    layouts = {
        "figure1": [(small, "mellin-direct"), (small, "mellin")],
        "figure2": [(small, "mellin"), (large, "mellin")],
    }
    for name in _list_plugin_methods(study):
        layouts[f"figure2_by_{name}"] = [(small, name), (large, name)]
    labels = _get_method_labels(study)
    for index, (model, case) in enumerate(_select_cases(study).items()):
        for name, layout in layouts.items():
            if all(method in labels for _, method in layout):
                panels = [(size, labels[method]) for size, method in layout]
                options = {"case": case, "panels": panels, "section": plot.section}
                options["curve_count"] = plot.beam
                stem = f"figures/{name}_{model}" if index else f"figures/{name}"
                figures[stem] = FigureSpec("volatility", "volatility_figures:draw_halves", options)
    return figures


def _select_cases(study: Study) -> dict[str, str]:
    """Select the label of the first case of each model whose curves these figures can draw."""
    labels: dict[str, str] = {}
    for case in study.cases:
        entry = study.registry.models[study.kind][case.model.name]
        if entry.problem is None and case.settings.get("dimension") != 1:
            labels.setdefault(case.model.name, case.label)
    return labels


def _get_method_labels(study: Study) -> dict[str, str]:
    """Get the label of the first variant of each method, by name."""
    labels: dict[str, str] = {}
    for method in study.methods:
        labels.setdefault(method.name, method.label)
    return labels


def _list_plugin_methods(study: Study) -> list[str]:
    entries = study.registry.estimators[study.kind]
    return [name for name in _get_method_labels(study) if entries[name].plugin]


def _select_methods(study: Study, preferred: list[str]) -> list[str]:
    """Select the labels of the `preferred` methods and the plugins', or else of the first."""
    labels = _get_method_labels(study)
    names = [name for name in preferred if name in labels] + _list_plugin_methods(study)
    return [labels[name] for name in names] or list(labels.values())[:1]
