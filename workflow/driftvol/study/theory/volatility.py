"""The claims of Brenner Miguel (2022)."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from driftvol.study.design.job import Variant
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean, estimate_ratio
from driftvol.study.theory.claims import Claim, select_worst_ratio
from driftvol.study.theory.mellin_rates import RATES, check_rate
from driftvol.study.theory.mellin_terms import PAPER_MODELS, TheoremTerms

# Conventions.
NEGLIGIBLE_FRACTION = 0.1
PAPER_STEP = 0.01
THEOREMS = {"literal": "Theorem 2.3", "general-literal": "Theorem 4.3"}  # by rule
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
            ratios = []
            for row in rows:
                errors = get_terms(name).measure_quadrature_errors(row["cutoff"])
                bound = sum(row[term] for term in terms) + errors.get(metric, 0)
                ratios.append((row[metric] / bound, row[f"{metric}_mcse"] / bound))
            statement = f"{part} is at most {' + '.join(terms)}"
            ratio = select_worst_ratio(ratios, 1)
            yield Claim("Theorem 2.1", statement, "largest ratio", Variant(name), 1, *ratio)
        if candidates := [row for row in rows if row["dt"] == PAPER_STEP]:
            row = min(candidates, key=lambda row: row["loss"])
            # Independent observations have at most the variance of the noise term.
            excess = (row["variance"] - row["noise"]) / row["loss"]
            error, failure = row["variance_mcse"] / row["loss"], "not at this size"
            statement = f"dependence is negligible at dt = {PAPER_STEP}"
            quantity = "variance beyond the noise term, over the MISE, at the best cut-off"
            model, limit = Variant(name), NEGLIGIBLE_FRACTION
            yield Claim("Section 3.2", statement, quantity, model, limit, excess, error, failure)


def check_weighted_bound(summary: Summary) -> Iterator[Claim]:
    """Check Proposition 4.2 on a sweep of given cut-offs and lines of integration."""
    ratios = defaultdict(list)
    for cell in _select_paper_cells(summary):
        if "metric/stochastic_bound" in cell.arrays and "flag/at_boundary" not in cell.arrays:
            sides = cell.arrays["metric/stochastic_error"], cell.arrays["metric/stochastic_bound"]
            c = str(cell.method.parameters.get("c", 1.0))
            ratios[c, cell.model.name].append(estimate_ratio(*sides))
    quantity = "largest ratio, with the truncation subtracted from both sides"
    for (c, name), values in ratios.items():
        statement = f"the weighted risk at c = {c} is at most truncation + noise + dependence"
        ratio = select_worst_ratio(values, 1)
        yield Claim("Proposition 4.2", statement, quantity, Variant(name), 1, *ratio)


def check_rates(summary: Summary) -> Iterator[Claim]:
    """Check the rates of Section 3.1, and the oracle inequalities on a sweep of sizes."""
    cells = _select_paper_cells(summary)
    for name in dict.fromkeys(cell.model.name for cell in cells):
        for text, rate in RATES[name].items():
            yield from check_rate(name, text, rate)
    oracles = {
        (cell.case, cell.size, cell.method.parameters.get("rule")): cell.loss
        for cell in cells
        if cell.method.name == "mellin-oracle"
    }
    excesses = defaultdict(list)
    for cell in cells:
        rule = cell.method.label.removeprefix("mellin-")
        best = oracles.get((cell.case, cell.size, rule), oracles.get((cell.case, cell.size, None)))
        zero_loss = get_terms(cell.model.name).density.squared_norm
        # The constant 11 of Theorem 4.3 admits even f = 0 at these sizes, so the test is stricter.
        if rule in THEOREMS and best is not None and best.mean() < zero_loss:
            count = min(len(best), len(cell.loss))
            differences = (cell.loss[:count] - (best[:count] + zero_loss) / 2) / zero_loss
            excesses[rule, cell.model.name].append(estimate_mean(differences))
    for (rule, name), values in excesses.items():
        statement = "the printed rule is nearer to the best of its cut-offs than to f = 0"
        quantity = "largest excess of the MISE over the mean of those two, over the MISE of f = 0"
        excess, failure = select_worst_ratio(values, 0), "not at these sizes"
        yield Claim(THEOREMS[rule], statement, quantity, Variant(name), 0, *excess, failure)


def _select_paper_cells(summary: Summary) -> list[Cell]:
    cells = (cell for cell in summary.cells if cell.model.name in PAPER_MODELS)
    return [cell for cell in cells if not cell.model.parameters]
