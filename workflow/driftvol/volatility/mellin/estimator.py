"""The options of the Mellin estimator."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from driftvol.datasets.return_series import ReturnSeries
from driftvol.errors import reject_options
from driftvol.estimator import Estimator
from driftvol.numerics.arrays import as_positive, as_positive_number
from driftvol.options import define_option
from driftvol.volatility.likelihood.estimator import LikelihoodEstimator
from driftvol.volatility.mellin.cutoff import NOISY_RULES
from driftvol.volatility.mellin.result import MellinResult
from driftvol.volatility.mellin.sample import (
    MellinSample,
    build_mellin_sample,
    validate_c,
    validate_cutoff,
    validate_rule,
)
from driftvol.volatility.squared_returns import define_correlation_option, validate_correlation


def parse_cutoff(text: str) -> float | str:
    """Parse one command-line value of `cutoff`: the name of a rule, or a number."""
    return text if text in NOISY_RULES else float(text)


@dataclass(frozen=True)
class MellinEstimator(Estimator[ReturnSeries, MellinResult]):
    """Spectral cut-off estimator, equation (2.2) of Brenner Miguel (2022).

    Parameters
    ----------
    correlation : float, optional
        The correlation of two Brownian motions. By default it is estimated.
    cutoff : {"fine", "literal", "general", "general-literal"}, float or array_like of shape (d,)
        A selection rule, or the cut-off itself, at most 6. "literal" is rule (2.3) on integers,
        and "fine" is (2.3) in steps of 0.05. "general-literal" and "general" are those of (4.7).
    chi : float, optional
        The rule's penalty constant. By default the calibrated one.
    c : float or array_like of shape (d,)
        The line of integration: above 3/4, and above 7/8 for a rule.
    """

    kind = "volatility"
    correlation: float | None = define_correlation_option()
    cutoff: ArrayLike | str = define_option(
        "fine",
        f"a number for each series, or a rule: {', '.join(NOISY_RULES)} (default: fine)",
        type=parse_cutoff,
        nargs="+",
        metavar="K",
    )
    chi: float | None = define_option(
        None, "the penalty constant of the cut-off rule (default: calibrated)", type=float
    )
    c: ArrayLike = define_option(1.0, "the line of integration (default: 1)", type=float, nargs="+")

    def __post_init__(self) -> None:
        validate_correlation(self.correlation)
        if self.rule is None:
            reject_options({"chi": self.chi}, "when the cut-off is selected")
            validate_cutoff(as_positive(self.cutoff, "cutoff"))
        else:
            validate_rule(self.rule)
        if self.chi is not None:
            as_positive_number(self.chi, "chi")
        validate_c(as_positive(self.c, "c"), for_rule=self.rule is not None)

    @property
    def rule(self) -> str | None:
        """The name of the selection rule, or None if `cutoff` is numeric."""
        match self.cutoff:
            case str(name) | [str(name)]:  # the command line gives a list
                return name
        return None

    def fit(self, dataset: ReturnSeries) -> MellinResult:
        """Estimate the density of log V from one or two series."""
        sample = self._get_sample(dataset)
        if self.rule is None:
            return sample.fit_at_cutoff(self.cutoff)
        chi = None if self.chi is None else as_positive_number(self.chi, "chi")
        return sample.select_cutoff(self.rule, chi)

    def add_uncertainty(self, result: MellinResult, dataset: ReturnSeries) -> MellinResult:
        likelihood = LikelihoodEstimator(self.correlation)
        pilot = likelihood.add_uncertainty(likelihood.fit(dataset), dataset)
        return replace(self._get_sample(dataset).add_uncertainty(result), pilot=pilot)

    def _get_sample(self, dataset: ReturnSeries) -> MellinSample:
        c = tuple(as_positive(self.c, "c").tolist())
        return dataset.compute_once(build_mellin_sample, self.correlation, c if c[1:] else c[0])
