"""The claims of Brenner Miguel (2022)."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from driftvol.study.design.job import Variant
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean, estimate_ratio
from driftvol.study.theory.claims import Claim, estimate_exponent, select_worst_ratio
from driftvol.study.theory.mellin_terms import PAPER_MODELS, TheoremTerms

ORACLE_CONSTANT = 11  # of Theorem 4.3. Theorem 2.3 names no constant, and uses this one.
MAX_RATIO = 1.01  # to a bound, which is nearly attained: the quadrature's error is up to 1%
# Conventions.
NEGLIGIBLE_FRACTION = 0.1
PRACTICAL_SIZES = (1e5, 1e9)
PAPER_STEP = 0.01
# Section 3.1, for rho = 3.
RATES: dict[str, dict[str, Callable[[float], float]]] = {
    "exp-ou": {
        "log(n)^4 / n": lambda n: math.log(n) ** 4 / n,
        "log(n)^4 / sqrt(n), as in its comment": lambda n: math.log(n) ** 4 / n**0.5,
    },
    "cir": {"log(n)^8 / n": lambda n: math.log(n) ** 8 / n},
    "exp-cir": {"log(n)^-5": lambda n: math.log(n) ** -5},
}
# Each part of the risk: its metric, and the terms that bound it.
BOUNDS = {
    "MISE": ("loss", ("truncation", "discretisation", "noise", "dependence")),
    "squared bias": ("squared_bias", ("truncation", "discretisation")),
    "variance": ("variance", ("noise", "dependence")),
}

get_terms = cache(TheoremTerms)


def build_term_rows(summary: Summary) -> list[dict[str, Any]]:
    """Build, for each cell with one given cut-off, the measured risk and the theorem's terms."""
    rows = []
    for cell in _select_paper_cells(summary):
        cutoff, dt = cell.method.parameters.get("cutoff"), (summary.design | cell.sweep)["dt"]
        if isinstance(cutoff, int | float):
            row = {"model": cell.model.name, "size": cell.size, "dt": dt, "cutoff": cutoff}
            for metric, _ in BOUNDS.values():
                row[metric], row[f"{metric}_mcse"] = estimate_mean(cell.arrays[f"metric/{metric}"])
            rows.append(row | get_terms(cell.model.name).compute_terms(cutoff, dt, cell.size))
    return rows


def check_risk_bound(summary: Summary) -> Iterator[Claim]:
    """Check Theorem 2.1 on a sweep of cut-offs and time steps."""
    by_model = defaultdict(list)
    for row in build_term_rows(summary):
        by_model[row["model"]].append(row)
    for name, rows in by_model.items():
        for part, (metric, terms) in BOUNDS.items():
            pairs = ((row, sum(row[term] for term in terms)) for row in rows)
            ratios = ((row[metric] / bound, row[f"{metric}_mcse"] / bound) for row, bound in pairs)
            ratio = select_worst_ratio(ratios, MAX_RATIO)
            statement = f"{part} is at most {' + '.join(terms)}"
            yield Claim("Theorem 2.1", statement, "largest ratio", Variant(name), MAX_RATIO, *ratio)
        if candidates := [row for row in rows if row["dt"] == PAPER_STEP]:
            row = min(candidates, key=lambda row: row["loss"])
            # Independent observations have at most the variance of the noise term.
            excess = (row["variance"] - row["noise"]) / row["loss"]
            error, failure = row["variance_mcse"] / row["loss"], "not at this size"
            statement = f"dependence is negligible at dt = {PAPER_STEP}"
            quantity = "variance beyond the noise term, over the MISE, at the best cut-off"
            model, limit = Variant(name), NEGLIGIBLE_FRACTION
            yield Claim("Section 3.2", statement, quantity, model, limit, excess, error, failure)


def check_rates(summary: Summary) -> Iterator[Claim]:
    """Check the rates of Section 3.1 and the oracle inequalities on a sweep of sizes."""
    sizes, series = summary.sizes, defaultdict(list)
    for cell in _select_paper_cells(summary):
        series[cell.model.name, (summary.design | cell.sweep)["dt"], cell.method.label].append(cell)
    ratios: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for (name, dt, method), cells in series.items():
        model = Variant(name)
        if method == "mellin" and len(sizes) > 1:
            measured = estimate_exponent(sizes, [estimate_mean(cell.loss) for cell in cells])
            step = "the theorem's dt" if dt == "balanced" else f"dt = {dt}"
            quantity = f"exponent of the MISE for n = {sizes[0]:,} to {sizes[-1]:,}, at {step}"
            for text, rate in RATES[name].items():
                limit = estimate_exponent(sizes, [(rate(size), 0) for size in sizes])[0]
                statement, failure = f"the rate is {text}", "not at these sizes"
                yield Claim("Section 3.1", statement, quantity, model, limit, *measured, failure)
        if oracles := series.get((name, dt, "mellin-oracle")):
            pairs = zip(cells, oracles, strict=True)
            ratios[name, method] += (estimate_ratio(cell.loss, best.loss) for cell, best in pairs)
    for name in dict.fromkeys(name for name, _, _ in series):
        yield from _check_least_bias(name)
    theorems = {"mellin-literal": "Theorem 2.3", "mellin-general-literal": "Theorem 4.3"}
    for (name, method), values in ratios.items():
        if method in theorems:
            statement = "the printed rule is within a constant of the best cut-off"
            quantity = "largest MISE over the oracle's"
            source, model = theorems[method], Variant(name)
            yield Claim(source, statement, quantity, model, ORACLE_CONSTANT, *max(values))


def _check_least_bias(name: str) -> Iterator[Claim]:
    """Compare each rate with the least bias that (2.3) admits, which needs no simulation."""
    biases = [(get_terms(name).compute_least_bias(size), 0) for size in PRACTICAL_SIZES]
    measured = estimate_exponent(PRACTICAL_SIZES, biases)
    low, high = PRACTICAL_SIZES
    quantity = f"exponent of the least admissible bias for n = {low:,.0f} to {high:,.0f}"
    for text, rate in RATES[name].items():
        limit = estimate_exponent(PRACTICAL_SIZES, [(rate(n), 0) for n in PRACTICAL_SIZES])[0]
        statement, failure = f"the rate is {text}", "not at any practical size"
        yield Claim("Section 3.1", statement, quantity, Variant(name), limit, *measured, failure)


def _select_paper_cells(summary: Summary) -> list[Cell]:
    cells = (cell for cell in summary.cells if cell.model.name in PAPER_MODELS)
    return [cell for cell in cells if not cell.model.parameters]
