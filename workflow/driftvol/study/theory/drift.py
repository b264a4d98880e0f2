"""The claims of Marie and Rosier."""

from collections.abc import Iterator

from driftvol.numerics.arrays import Array
from driftvol.study.execution.summary import Cell, Summary
from driftvol.study.metrics.monte_carlo import estimate_mean, estimate_ratio
from driftvol.study.theory.claims import Claim, estimate_exponent, select_worst_ratio

RATE_EXPONENT = -2 / 3
ORACLE_CONSTANT = 2  # 1 + theta at theta = 1, with the remainder, whose constant is unknown, at 0
BOUNDS = {"denominator": "Bound (3)", "numerator": "Bound (4)"}
RISKS = {
    "denominator": "metric/denominator_risk",
    "numerator": "metric/numerator_risk",
    "drift estimate": "metric/loss",
}


def check_kernel_claims(summary: Summary) -> Iterator[Claim]:
    """Check the bounds, the rate and PCO, on a sweep of given bandwidths and sizes."""
    sizes = summary.sizes
    for case in summary.cases:
        cells = [cell for cell in summary.cells if cell.case == case]
        fixed_cells = [cell for cell in cells if "bandwidth" in cell.method.parameters]
        model = cells[0].model
        for part, source in BOUNDS.items():
            risk, bound = RISKS[part], f"metric/{part}_bound"
            ratios = (estimate_ratio(cell.arrays[risk], cell.arrays[bound]) for cell in fixed_cells)
            ratio = select_worst_ratio(ratios, 1)
            statement = f"the risk of the {part} is at most its bound"
            yield Claim(source, statement, "largest ratio", model, 1, *ratio)
        for part, field in RISKS.items():
            best_risks = {size: _select_least_risks(fixed_cells, size, field) for size in sizes}
            if len(sizes) > 1:
                exponent = estimate_exponent(sizes, list(map(estimate_mean, best_risks.values())))
                statement = f"the risk of the {part} falls as N^(-2/3)"
                quantity = f"exponent for N = {sizes[0]:,} to {sizes[-1]:,}, at the best bandwidth"
                failure = "not at these sizes"
                yield Claim("Rate", statement, quantity, model, RATE_EXPONENT, *exponent, failure)
            for method in dict.fromkeys(
                cell.method.label for cell in cells if cell.method.name == "nw-pco"
            ):
                selected = [summary.get_cell(case, size, method) for size in sizes]
                pairs = ((cell.arrays[field], best_risks[cell.size]) for cell in selected)
                ratio = max(estimate_ratio(*pair) for pair in pairs)
                is_printed = selected[0].method.parameters.get("overfit") == "theorem"
                if not (is_printed and part == "denominator"):  # whose bound is 1 / N
                    statement = f"it is near the best bandwidth for the {part}"
                    statement += ", with candidates from N^(-1/3)" * is_printed
                    quantity, failure = "largest ratio of risks", "not at these sizes"
                    yield Claim("PCO", statement, quantity, model, ORACLE_CONSTANT, *ratio, failure)


def _select_least_risks(cells: list[Cell], size: int, field: str) -> Array:
    risks = (cell.arrays[field] for cell in cells if cell.size == size)
    return min(risks, key=lambda values: values.mean())
