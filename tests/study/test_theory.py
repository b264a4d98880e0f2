import numpy as np
import pytest
from direct_volatility import build_gauss_nodes, compute_noise_transform
from workflows import run_study

from driftvol.study.design.job import Variant
from driftvol.study.theory.claims import Claim, estimate_exponent
from driftvol.study.theory.drift import check_kernel_claims
from driftvol.study.theory.mellin_rates import RATES, check_rate, compute_least_log_error
from driftvol.study.theory.mellin_terms import TheoremTerms
from driftvol.study.theory.volatility import check_rates, check_risk_bound, check_weighted_bound


@pytest.mark.parametrize(
    ("measured", "expected"), [(0.9, "holds"), (1.2, "holds within error"), (1.4, "fails")]
)
def test_verdicts_allow_three_standard_errors(measured, expected):
    assert Claim("", "", "", Variant("m"), 1, measured, 0.1).verdict == expected


def test_the_error_of_an_exponent_matches_its_standard_deviation():
    sizes = np.array([25, 100, 400, 1600])
    means = sizes**-0.7 * np.random.default_rng(0).normal(1, 0.05, (2000, 4))
    exponents, errors = np.transpose(
        [estimate_exponent(sizes, np.column_stack([row, 0.05 * row])) for row in means]
    )
    assert exponents.mean() == pytest.approx(-0.7, abs=0.002)
    assert errors.mean() == pytest.approx(exponents.std(), rel=0.1)


def test_terms_equal_their_integrals():
    terms = TheoremTerms("exp-ou").compute_terms(1.5, 0.01, 5000)
    (t, _), (weights, _) = build_gauss_nodes((1.5, 1.5))
    power = np.exp(-(4 * t[:, None] ** 2 + 2 * np.outer(t, t) + 2 * t**2) / 7)
    truncation = np.sqrt(7) / (4 * np.pi) - weights @ power @ weights
    noise = (weights @ np.abs(compute_noise_transform(t, 1)) ** -2) ** 2 / 5000
    assert [terms["truncation"], terms["noise"]] == pytest.approx([truncation, noise], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("cir", ["false", "false at any fixed cut-off"]), ("exp-cir", ["not refuted", "holds"])],
)
def test_the_printed_rates_get_their_verdicts(name, expected):
    ((text, rate),) = RATES[name].items()
    assert [claim.verdict for claim in check_rate(name, text, rate)] == expected


def test_a_rate_that_is_too_fast_by_one_logarithm_is_rejected():
    claims = check_rate("exp-cir", "log(n)^-6", lambda n: np.log(n) ** -6)
    assert all(claim.verdict.startswith("false") for claim in claims)


def test_the_least_bias_equals_its_asymptote_and_the_plane_integral():
    # For exp-CIR, each tail is |f_1|^2 k^-5 / (5 pi), with |f_1|^2 = 3 / 16.
    expected = 2 * 3 / 16 / (5 * np.pi) * (np.log(1e100) / (2 * np.pi)) ** -5
    assert np.exp(compute_least_log_error("exp-cir", 1e100, False)) == pytest.approx(expected, 0.01)
    terms = TheoremTerms("exp-ou")
    is_admissible = np.add.outer(terms.cutoffs, terms.cutoffs) < 10.01
    least_bias = terms.truncation_biases[is_admissible].min()
    actual = np.exp(compute_least_log_error("exp-ou", np.exp(10 * np.pi), False))
    assert actual == pytest.approx(least_bias, rel=0.05)


def assert_controls_fail(check, summary, apply_control, ignored_source=None):
    """No claim is rejected on `summary`, and every one is after `apply_control` on each cell."""

    def list_rejections():
        claims = [claim for claim in check(summary) if claim.source != ignored_source]
        assert claims
        return {(claim.source, claim.statement): claim.verdict == claim.failure for claim in claims}

    before = list_rejections()
    for cell in summary.cells:
        apply_control(cell)
    after = list_rejections()
    assert before == dict.fromkeys(after, False)
    assert after == dict.fromkeys(before, True)


def test_errors_above_the_terms_of_theorem_2_1_are_rejected(tmp_path):
    overrides = {"methods": [{"name": "mellin", "cutoff": 1.5}], "replications": 30, "substeps": 1}
    overrides["metrics"] = ["squared-bias", "variance"]
    summary = run_study(tmp_path, "volatility", **overrides)[0]

    def add_error(cell):
        for metric in ("loss", "squared_bias", "variance"):
            cell.arrays[f"metric/{metric}"] += 0.5

    assert_controls_fail(check_risk_bound, summary, add_error)


def test_a_doubled_stochastic_error_is_rejected(tmp_path):
    methods = [{"name": "mellin", "cutoff": 1.5, "c": [1.0, 1.2]}]
    overrides = {"methods": methods, "metrics": ["mellin-risks"], "replications": 60, "substeps": 1}
    summary = run_study(tmp_path, "volatility", **overrides)[0]

    def double_error(cell):
        cell.arrays["metric/stochastic_error"] *= 2

    assert_controls_fail(check_weighted_bound, summary, double_error)


def test_the_zero_estimate_fails_both_oracle_inequalities(tmp_path):
    oracles = {"name": "mellin-oracle", "rule": ["literal", "general-literal"]}
    overrides = {"methods": ["mellin-literal", "mellin-general-literal", oracles], "sizes": [5000]}
    summary = run_study(tmp_path, "volatility", replications=6, substeps=1, **overrides)[0]

    def set_zero_estimate(cell):
        if cell.method.name != "mellin-oracle":
            cell.arrays["metric/loss"][:] = np.sqrt(7) / (4 * np.pi)

    assert_controls_fail(check_rates, summary, set_zero_estimate, ignored_source="Section 3.1")


def test_risks_that_do_not_fall_with_n_fail_every_kernel_claim(tmp_path):
    methods = [{"name": "nw-loocv", "bandwidth": [0.01, 0.02, 0.04]}, "nw-pco"]
    overrides = {"models": ["model1"], "sizes": [25, 200], "methods": methods, "replications": 6}
    summary = run_study(tmp_path, "drift", metrics=["kernel-risks"], **overrides)[0]

    def add_constant_error(cell):
        for metric in ("loss", "numerator_risk", "denominator_risk"):
            cell.arrays[f"metric/{metric}"] += 10 if cell.method.name == "nw-pco" else 3
        cell.arrays["metric/ratio_risk"] += cell.size

    assert_controls_fail(check_kernel_claims, summary, add_constant_error)
