import numpy as np
import pytest
from direct_volatility import build_gauss_nodes, compute_noise_transform
from workflows import run_study

from driftvol.study.design.job import Variant
from driftvol.study.theory.claims import Claim, estimate_exponent
from driftvol.study.theory.mellin_terms import TheoremTerms
from driftvol.study.theory.volatility import check_risk_bound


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


def test_a_variance_above_the_bound_is_rejected(tmp_path):
    overrides = {"methods": [{"name": "mellin", "cutoff": 2.0}], "replications": 30, "substeps": 1}
    overrides["metrics"] = ["squared-bias", "variance"]
    summary = run_study(tmp_path, "volatility", **overrides)[0]

    def get_verdict():
        claims = check_risk_bound(summary)
        return next(claim.verdict for claim in claims if "variance is" in claim.statement)

    assert get_verdict().startswith("holds")
    summary.cells[0].arrays["metric/variance"] *= 3
    assert get_verdict() == "fails"
