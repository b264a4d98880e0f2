"""The claims of Marie and Rosier."""

from collections import defaultdict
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
        if len(sizes) > 1 and fixed_cells:
            yield from _check_ratio_bounds(sizes, cells, fixed_cells)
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
                candidates = _describe_candidates(selected[0])
                if not (candidates and part == "denominator"):  # whose bound is 1 / N
                    statement = f"it is near the best bandwidth for the {part}{candidates}"
                    quantity, failure = "largest ratio of risks", "not at these sizes"
                    yield Claim("PCO", statement, quantity, model, ORACLE_CONSTANT, *ratio, failure)


def _check_ratio_bounds(
    sizes: list[int], cells: list[Cell], fixed_cells: list[Cell]
) -> Iterator[Claim]:
    """Check both bounds on the weighted risk of the truncated ratio.

    Their constants are not named, so the test is that the risk over the bound does not grow with N.
    """
    quantity = (
        f"exponent of the weighted risk over the bound, for N = {sizes[0]:,} to {sizes[-1]:,}"
    )

    def create_claim(statement: str, ratios: list[tuple[float, float]]) -> Claim:
        exponent, failure = estimate_exponent(sizes, ratios), "not at these sizes"
        return Claim("Ratio estimator", statement, quantity, cells[0].model, 0, *exponent, failure)

    def compute_fixed_ratio(size: int) -> tuple[float, float]:
        """Compute the ratio at the bandwidth at which the bound is least."""
        bounds = {
            index: cell.arrays["metric/numerator_bound"] + cell.arrays["metric/denominator_bound"]
            for index, cell in enumerate(fixed_cells)
            if cell.size == size
        }
        index = min(bounds, key=lambda index: bounds[index].mean())
        return estimate_ratio(fixed_cells[index].arrays["metric/ratio_risk"], bounds[index])

    statement = "its weighted risk is at most a multiple of (3) + (4)"
    yield create_claim(statement, list(map(compute_fixed_ratio, sizes)))
    ratios = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.size):
        if "metric/overfit_bias" in cell.arrays:
            risks = (_select_least_risks(fixed_cells, cell.size, RISKS[part]) for part in BOUNDS)
            bound = ORACLE_CONSTANT * sum(risk.mean() for risk in risks) + 1 / cell.size
            bounds = bound + cell.arrays["metric/overfit_bias"]
            ratios[_describe_candidates(cell)].append(
                estimate_ratio(cell.arrays["metric/ratio_risk"], bounds)
            )
    for candidates, values in ratios.items():
        if len(values) == len(sizes):
            statement = f"with PCO, it is at most a multiple of the oracle bound{candidates}"
            yield create_claim(statement, values)


def _describe_candidates(cell: Cell) -> str:
    is_printed = cell.method.parameters.get("overfit") == "theorem"
    return ", with candidates from N^(-1/3)" * is_printed


def _select_least_risks(cells: list[Cell], size: int, field: str) -> Array:
    risks = (cell.arrays[field] for cell in cells if cell.size == size)
    return min(risks, key=lambda values: values.mean())
