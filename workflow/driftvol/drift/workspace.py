"""The arguments and the scratch arrays of the compiled filter.

The state z has n coordinates, of which the first k are observed. The curves take d *arguments* M z,
and drive k adjacent coordinates, which E selects:

    dz = (A z + E b(M z)) dt + E s(M z) dW + a Brownian motion of covariance Q dt

Components add hidden coordinates through A, Q, M and the law of a first state.

The filter's *moments* are the state's mean and then the packed lower triangle of its covariance.
Each operation also computes derivatives in the *inputs* of the current sub-step: the moments before
it; each curve's value at each of 2d + 1 quadrature points; and the parameters of the hidden
coordinates and of the recording.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel

# For each hidden coordinate. It is the same for all components, so that they share compiled code.
HIDDEN_PARAMETER_COUNT = 3
# The largest n, d and k. Each shape takes a while to compile, so the rare ones share these.
CAPACITY = 12, 3, 3


class FilterModel(NamedTuple):
    """The model, in standard units.

    Attributes
    ----------
    axis_size : int
        The number of splines along each of the d axes.
    knots : ndarray, shape (d, 7)
        Each axis's centre, spread, origin, spacing, low, high and period, as in `SplineBasis`.
    coefficients : ndarray, shape (size, curves)
        Of the k drifts, the k log variances, and the inverse hyperbolic tangents of correlations.
    known_variances : ndarray, shape (k,)
        Of the k measurement errors, apart from those that are estimated.
    noise_levels, noise_slopes : ndarray, shape (k,)
    exposure, outlier_limit : float
    exits, walls : ndarray, shape (2, k)
        The lower and upper limits, infinite where there is none.
    first_mean, first_covariance : ndarray, shapes (n,) and (n, n)
        Of the first recorded state of a track.
    arguments : ndarray, shape (d, n)
        M.
    coupling, hidden_diffusion : ndarray, shape (n, n)
        A and Q.
    first_driven : int
        The first coordinate that E selects.
    hidden_tangents : ndarray, shape (1 + HIDDEN_PARAMETER_COUNT * (n - d), 3, n, n)
        The derivatives of A, Q and `first_covariance`. Numba cannot index an empty array, so the
        first entry is never used. The next ones may be zero too.
    is_euler : bool
    """

    axis_size: int
    knots: Array
    coefficients: Array
    known_variances: Array
    noise_levels: Array
    noise_slopes: Array
    exposure: float
    outlier_limit: float
    exits: Array
    walls: Array
    first_mean: Array
    first_covariance: Array
    arguments: Array
    coupling: Array
    hidden_diffusion: Array
    first_driven: int
    hidden_tangents: Array
    is_euler: bool


# A NumPy record of _SHAPES, which begin with a FilterModel's fields. Its shapes are part of its
# type, so the compiler unrolls the loops over them and counts no references.
type Workspace = Any

_SHAPES = {
    **dict.fromkeys(("axis_size", "exposure", "outlier_limit", "first_driven", "is_euler"), ""),
    **dict.fromkeys(("known_variances", "noise_levels", "noise_slopes"), "k"),
    **dict.fromkeys(("exits", "walls"), "2k"),
    **dict.fromkeys(("first_covariance", "coupling", "hidden_diffusion"), "nn"),
    "knots": "d7",
    "first_mean": "n",
    "arguments": "dn",
    "hidden_tangents": "h3nn",
    "sizes": "3",  # n, d and k
    "state": "n",  # its mean
    "covariance": "nn",
    "previous_mean": "n",
    "centre": "n",  # this and the next are the moments of the quadrature
    "spread": "nn",
    "points": "qd",  # the arguments at its q points
    "positions": "qd",  # the same, in knot intervals
    "effects": "ke",  # of covariates: on each drift, on its d slopes, and on its log variance
    "slope_weights": "qn",  # which map values at the points to `slope`
    "flow": "n",  # this and the next two are the means of b, of its Jacobian and of s s'
    "slope": "nn",
    "diffusion": "nn",
    "shift": "n",  # this and the next two solve half a sub-step: for the mean, and the covariance
    "transition": "nn",
    "shock": "nn",
    "noise": "nn",  # the covariance of the measurement error
    "innovation": "n",
    "mean_tangent": "nw",  # derivatives in the w inputs; those of matrices are packed
    "covariance_tangent": "pw",
    "diffusion_tangent": "pw",
    "noise_tangent": "pw",
    "jacobian": "rw",  # an entry of `Tape.jacobians`
    **dict.fromkeys(("floors", "vector"), "n"),  # these and the rest are temporary
    **dict.fromkeys(("root", "inverse", "gain", "factor", "product"), "nn"),
    "values": "c",
    "splines": "s",
}


def count_observed(coefficients: Array) -> int:
    """Count the observed coordinates k, from the `coefficients` of their k (k + 3) / 2 curves."""
    return (math.isqrt(8 * len(coefficients) + 9) - 3) // 2


def count_sizes(n: int, d: int, k: int) -> dict[str, int]:
    """Count the entries along each kind of axis in _SHAPES."""
    sizes = {"n": n, "d": d, "k": k, "e": d + 2, "q": 2 * d + 1, "s": 4**d}
    sizes |= {
        "p": n * (n + 1) // 2,
        "c": k * (k + 3) // 2,
        "h": 1 + HIDDEN_PARAMETER_COUNT * (n - d),
    }
    sizes["r"] = n + sizes["p"] + sizes["c"]
    sizes["w"] = n + sizes["p"] + sizes["c"] * sizes["q"] + sizes["h"] + 2 * k
    return sizes


def create_workspace(model: FilterModel) -> Workspace:
    """Create the record of a filter that has seen no data."""
    (d, n), k = model.arguments.shape, len(model.noise_levels)
    work = np.zeros(1, _build_dtype(*((n, d, k) if n <= max(d, 2) else CAPACITY)))[0]
    work["sizes"] = n, d, k
    for name in model._asdict().keys() - {"coefficients"}:
        if shape := np.shape(value := getattr(model, name)):
            work[name][*map(slice, shape)] = value
        else:
            work[name] = value
    tangents = model.hidden_tangents[1:, 1, *np.tril_indices(n)].T
    last = count_sizes(n, d, k)["w"] - 2 * k - 1
    work["diffusion_tangent"][: len(tangents), last - tangents.shape[1] : last] = tangents
    return work


@cache
def _build_dtype(n: int, d: int, k: int) -> np.dtype[Any]:
    sizes = count_sizes(n, d, k)
    shapes = {name: tuple(sizes.get(x) or int(x) for x in axes) for name, axes in _SHAPES.items()}
    # np.record gives the fields as attributes under NUMBA_DISABLE_JIT too.
    return np.dtype((np.record, [(name, float, shape) for name, shape in shapes.items()]))


@compile_kernel
def get_sizes(work: Workspace) -> tuple[int, int, int]:
    """Get n, d and k. They are constants, unless `work` has the shapes of CAPACITY."""
    if len(work.state) == CAPACITY[0]:
        return int(work.sizes[0]), int(work.sizes[1]), int(work.sizes[2])
    return len(work.state), len(work.knots), len(work.noise_levels)


@compile_kernel
def count_dimensions(work: Workspace) -> tuple[int, int, int, int]:
    """Count n, k, the moments and the inputs."""
    n, d, k = get_sizes(work)
    moment_count, curve_count = n * (n + 3) // 2, k * (k + 3) // 2
    last_count = HIDDEN_PARAMETER_COUNT * (n - d) + 2 * k + 1
    return n, k, moment_count, moment_count + curve_count * (2 * d + 1) + last_count


@compile_kernel
def get_first_driven(work: Workspace) -> int:
    """Get `FilterModel.first_driven`, as a constant if every coordinate is observed."""
    n, _, k = get_sizes(work)
    return int(work.first_driven) if n > k else 0


@compile_kernel
def locate_hidden_inputs(work: Workspace) -> tuple[int, int]:
    """Count `FilterModel.hidden_tangents`, and give what turns their index into an input."""
    (n, d, k), width = get_sizes(work), count_dimensions(work)[3]
    count = 1 + HIDDEN_PARAMETER_COUNT * (n - d)
    return count, width - 2 * k - 1 - count
