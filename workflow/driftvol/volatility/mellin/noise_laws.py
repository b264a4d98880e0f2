"""Known laws of multiplicative noise U, and their Mellin transforms M(s) = E[U^(s - 1)]."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, loggamma

from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_positive_number

type Transform = Callable[[Array], Array]

# Tanh-sinh quadrature over the quantile levels, out to tail probabilities of 1e-37. Chosen during
# development; tests compare the result with closed forms.
QUADRATURE_STEP, QUADRATURE_LIMIT = 1 / 256, 4.0
MAX_END_TERM = 1e-9  # relative to the sum: above this, the moment is taken to be infinite
NORMALISATION_TOLERANCE = 1e-6  # of M(1) = 1


@dataclass(frozen=True)
class NoiseLaw:
    """A law of positive noise U, for the setting `noise` of a study.

    Arguments of the two functions that have defaults are the law's parameters.

    Attributes
    ----------
    name : str
    transform : callable
        `transform(s)` is E[U^(s - 1)] for a complex array s, and NaN where that is infinite.
    sample : callable
        `sample(rng, size)` draws an array of shape `size`.
    """

    name: str
    transform: Transform
    sample: Callable[[np.random.Generator, Any], Array]


def _transform_gamma(s: Array, shape: float = 2.0, scale: float = 1.0) -> Array:
    shape, scale = as_positive_number(shape, "shape"), as_positive_number(scale, "scale")
    p = _mask_powers(s - 1, lower=-shape)
    return np.exp(p * np.log(scale) + loggamma(shape + p) - loggamma(shape))


def _transform_beta(s: Array, a: float = 2.0, b: float = 1.0, scale: float = 1.0) -> Array:
    a, b = as_positive_number(a, "a"), as_positive_number(b, "b")
    p = _mask_powers(s - 1, lower=-a)
    logarithm = loggamma(a + p) - loggamma(a + b + p) + loggamma(a + b) - loggamma(a)
    return np.exp(p * np.log(as_positive_number(scale, "scale")) + logarithm)


def _transform_uniform(s: Array, lower: float = 0.0, upper: float = 1.0) -> Array:
    if not 0 <= lower < upper < np.inf:
        raise InputError(f"uniform noise needs 0 <= lower < upper, not {lower!r} and {upper!r}")
    if not lower:
        return _transform_beta(s, 1, 1, upper)
    s = np.where(s == 0, np.finfo(float).eps, s)  # the singularity at 0 is removable
    return lower**s * np.expm1(s * np.log(upper / lower)) / (s * (upper - lower))


def _transform_lognormal(s: Array, mu: float = 0.0, sigma: float = 0.5) -> Array:
    return np.exp(mu * (s - 1) + (as_positive_number(sigma, "sigma") * (s - 1)) ** 2 / 2)


def _transform_pareto(s: Array, shape: float = 2.0, scale: float = 1.0) -> Array:
    shape, scale = as_positive_number(shape, "shape"), as_positive_number(scale, "scale")
    p = _mask_powers(s - 1, upper=shape)
    return shape * scale**p / (shape - p)


def _mask_powers(powers: Array, lower: float = -np.inf, upper: float = np.inf) -> Array:
    """Set to NaN the `powers` whose moments are infinite."""
    return np.where((lower < powers.real) & (powers.real < upper), powers, np.nan)


def _sample_gamma(rng: Any, size: Any, shape: float = 2.0, scale: float = 1.0) -> Array:
    return rng.gamma(shape, scale, size)


def _sample_beta(rng: Any, size: Any, a: float = 2.0, b: float = 1.0, scale: float = 1.0) -> Array:
    return scale * rng.beta(a, b, size)


def _sample_uniform(rng: Any, size: Any, lower: float = 0.0, upper: float = 1.0) -> Array:
    return rng.uniform(lower, upper, size)


def _sample_lognormal(rng: Any, size: Any, mu: float = 0.0, sigma: float = 0.5) -> Array:
    return rng.lognormal(mu, sigma, size)


def _sample_pareto(rng: Any, size: Any, shape: float = 2.0, scale: float = 1.0) -> Array:
    return scale * (1 + rng.pareto(shape, size))


GAMMA = NoiseLaw("gamma", _transform_gamma, _sample_gamma)
BETA = NoiseLaw("beta", _transform_beta, _sample_beta)
UNIFORM = NoiseLaw("uniform", _transform_uniform, _sample_uniform)
LOGNORMAL = NoiseLaw("lognormal", _transform_lognormal, _sample_lognormal)
PARETO = NoiseLaw("pareto", _transform_pareto, _sample_pareto)


def resolve_transform(noise: Any) -> Transform:
    """Return the Mellin transform of `noise`.

    Parameters
    ----------
    noise : frozen scipy.stats distribution, NoiseLaw or callable
        A callable is the transform itself.

    Raises
    ------
    InputError
        If `noise` is none of these, can be negative, or has M(1) != 1.
    """
    if isinstance(noise, NoiseLaw):
        transform = noise.transform
    elif hasattr(noise, "dist") and hasattr(noise, "pdf"):
        transform = _convert_distribution(noise)
    elif callable(noise) and not hasattr(noise, "ppf"):
        transform = noise
    else:
        raise InputError(
            "noise must be a frozen continuous distribution, such as scipy.stats.beta(2, 1), or a "
            f"function s -> E[U^(s - 1)], not {noise!r}"
        )
    total = complex(np.ravel(transform(np.ones(1, dtype=complex)))[0])
    if not abs(total - 1) < NORMALISATION_TOLERANCE:
        raise InputError(f"the noise's transform E[U^(s - 1)] must be 1 at s = 1, not {total:.6g}")
    return transform


def _convert_distribution(frozen: Any) -> Transform:
    """Find the closed form of a SciPy distribution's transform, or else integrate numerically."""
    lower, upper = frozen.support()
    if np.ndim(lower) or np.isnan(lower):
        raise InputError(f"noise has invalid or several parameters: {frozen.args} {frozen.kwds}")
    if lower < 0:
        raise InputError(f"noise must be positive, and its support starts at {lower:g}")
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    values = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    *shapes, location, scale = (values[name] for name in names)
    match frozen.dist.name, location:
        case "uniform", _:
            return partial(_transform_uniform, lower=lower, upper=upper)
        case "gamma", 0:
            return partial(_transform_gamma, shape=shapes[0], scale=scale)
        case "chi2", 0:
            return partial(_transform_gamma, shape=shapes[0] / 2, scale=2 * scale)
        case "beta", 0:
            return partial(_transform_beta, a=shapes[0], b=shapes[1], scale=scale)
        case "lognorm", 0:
            return partial(_transform_lognormal, mu=np.log(scale), sigma=shapes[0])
        case "pareto", 0:
            return partial(_transform_pareto, shape=shapes[0], scale=scale)
    return _build_quadrature(frozen)


def _build_quadrature(frozen: Any) -> Transform:
    """Build E[U^(s - 1)] as the integral of Q(p)^(s - 1) over p, for the quantile function Q."""
    nodes = np.arange(-QUADRATURE_LIMIT, QUADRATURE_LIMIT, QUADRATURE_STEP)
    tails = expit(-np.pi * np.abs(np.sinh(nodes)))
    weights = np.pi * np.cosh(nodes) * tails * (1 - tails) * QUADRATURE_STEP
    with np.errstate(all="ignore"):
        logs = np.log(np.concatenate([frozen.ppf(tails[nodes < 0]), frozen.isf(tails[nodes >= 0])]))
    logs, weights = logs[np.isfinite(logs)], weights[np.isfinite(logs)]

    def integrate(s: Array) -> Array:
        terms = np.exp(np.multiply.outer(s - 1, logs)) * weights
        end_term = np.abs(terms[..., [0, -1]]).max(axis=-1)
        converged = end_term < MAX_END_TERM * np.abs(terms).sum(axis=-1)
        return np.where(converged, terms.sum(axis=-1), np.nan)

    return integrate
