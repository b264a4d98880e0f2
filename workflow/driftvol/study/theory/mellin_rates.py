"""The rates of Brenner Miguel's Section 3.1, against the errors that rule (2.3) admits.

A rate is a limit statement, which no simulation can reach: exp-CIR's is not attained below about
1e20 returns. These errors have closed forms, so they are evaluated at such sizes.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import loggamma

from driftvol.models.gaussian import VectorOU
from driftvol.numerics.arrays import Array
from driftvol.registry import MODELS
from driftvol.study.design.job import Variant
from driftvol.study.design.parameters import list_model_parameters
from driftvol.study.theory.claims import Claim

SIZES = (1e20, 1e100)
# Between SIZES, a rate that is too fast by one factor of log n makes the ratio of the error to the
# rate grow 5 times, and a correct one leaves it constant. The limit is their geometric mean.
MAX_LOG10_GROWTH = math.log10(5) / 2
# Beyond this grid, the slowest tail, t^-6, has a relative mass of 1e-15 at the largest cut-off.
FREQUENCIES = np.geomspace(1e-4, 1e5, 20_000)
# Section 3.1, for rho = 3.
RATES: dict[str, dict[str, Callable[[float], float]]] = {
    "exp-ou": {
        "log(n)^4 / n": lambda n: math.log(n) ** 4 / n,
        "log(n)^4 / sqrt(n), as in its comment": lambda n: math.log(n) ** 4 / n**0.5,
    },
    "cir": {"log(n)^8 / n": lambda n: math.log(n) ** 8 / n},
    "exp-cir": {"log(n)^-5": lambda n: math.log(n) ** -5},
}


def check_rate(name: str, text: str, rate: Callable[[float], float]) -> Iterator[Claim]:
    """Check `rate` for the model `name`, by the growth of two errors relative to it.

    The least bias bounds the risk of every admissible estimate from below, however its cut-off is
    chosen. With the variance of the noise, it is the risk of the best fixed cut-off.
    """
    tests = {
        "the least admissible bias": (False, "not refuted", "false"),
        "the least bias plus noise variance": (True, "holds", "false at any fixed cut-off"),
    }
    for error_name, (has_noise, success, failure) in tests.items():
        first, last = (
            compute_least_log_error(name, n, has_noise) - math.log(rate(n)) for n in SIZES
        )
        quantity = f"log10 of the growth of {error_name} over the rate, from n = 1e20 to 1e100"
        growth, statement = (last - first) / math.log(10), f"the rate is {text}"
        model, limit = Variant(name), MAX_LOG10_GROWTH
        yield Claim("Section 3.1", statement, quantity, model, limit, growth, 0, failure, success)


def compute_least_log_error(name: str, size: float, has_noise: bool) -> float:
    """Minimise the log of the bias, plus Lambda(k) / n if `has_noise`, over exp(pi sum k) <= n.

    The bias is the sum of the two coordinates' tails. That counts their intersection twice, which
    is negligible at these cut-offs.
    """
    cutoffs = np.linspace(0, math.log(size) / np.pi, 401)[1:]
    first, second = (np.interp(cutoffs, FREQUENCIES, tail) for tail in _compute_log_tails(name))
    errors = np.logaddexp.outer(first, second)
    if has_noise:
        log_lambda = np.log(np.sinh(np.pi * cutoffs) / np.pi**2)
        errors = np.logaddexp(errors, np.add.outer(log_lambda, log_lambda) - math.log(size))
    indices = np.arange(1, len(cutoffs) + 1)
    return float(errors[np.add.outer(indices, indices) <= len(cutoffs)].min())


def _compute_log_tails(name: str) -> Array:
    """Compute the log of (2 pi)^-2 times the integral of |M|^2 over |t_i| > FREQUENCIES, (2, m)."""
    parameters, t = list_model_parameters(MODELS["volatility"][name]), FREQUENCIES
    if name == "exp-ou":
        covariance = VectorOU(**parameters).covariance
        logs = -(t**2) / np.diag(np.linalg.inv(covariance))[:, None]
        logs -= np.log(4 * np.pi * np.diag(covariance)[::-1, None]) / 2
    else:
        shape = parameters["shape"]
        gamma = 2 * (loggamma(shape + 1j * t).real - loggamma(shape))
        power = gamma if name == "cir" else -shape * np.log1p(t**2)
        logs = np.tile(power + np.log(np.trapezoid(np.exp(power), t) / np.pi), (2, 1))
    cells = np.logaddexp(logs[:, 1:], logs[:, :-1]) + np.log(np.diff(t) / (2 * np.pi))
    cells = np.pad(cells, ((0, 0), (0, 1)), mode="edge")
    return np.logaddexp.accumulate(cells[:, ::-1], axis=1)[:, ::-1]
