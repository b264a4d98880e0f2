"""The arguments and the scratch arrays of the compiled filter.

The state has n coordinates. The drift and diffusion of the last k are fitted, and the first k are
observed: k = n, except that for order 2 the state is a position and a velocity, and k = 1.

The filter's *moments* are the state's mean and then the packed lower triangle of its covariance.
Each operation also computes derivatives in the *inputs* of the current sub-step: the moments before
it; each curve's value at each of 2n + 1 quadrature points; and the parameters of the recording.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.compilation import compile_kernel


class FilterModel(NamedTuple):
    """The model, in standard units.

    Attributes
    ----------
    axis_size : int
        The number of splines along each of the n axes.
    knots : ndarray, shape (n, 7)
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
    is_euler: bool


# A NumPy record: the fields of a FilterModel but its coefficients, and those of _SHAPES. Its shapes
# are part of its type, so the compiler unrolls the loops over them and counts no references.
type Workspace = Any

_SHAPES = {
    "state": "n",  # its mean
    "covariance": "nn",
    "previous_mean": "n",
    "centre": "n",  # this and the next are the moments of the quadrature
    "spread": "nn",
    "positions": "qn",  # of its q points, in knot intervals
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


def create_workspace(model: FilterModel) -> Workspace:
    """Create the record of a filter that has seen no data."""
    settings = {
        name: np.asarray(x, float) for name, x in model._asdict().items() if name != "coefficients"
    }
    work = np.zeros(1, _build_dtype(tuple((name, x.shape) for name, x in settings.items())))[0]
    for name, value in settings.items():
        work[name] = value
    return work


@cache
def _build_dtype(settings: tuple[tuple[str, tuple[int, ...]], ...]) -> np.dtype[Any]:
    shapes = dict(settings)
    (n,), (k,) = shapes["first_mean"], shapes["noise_levels"]
    sizes = {"n": n, "q": 2 * n + 1, "p": n * (n + 1) // 2, "c": k * (k + 3) // 2, "s": 4**n}
    sizes["r"] = n + sizes["p"] + sizes["c"]
    sizes["w"] = n + sizes["p"] + sizes["c"] * sizes["q"] + 2 * k + 1
    shapes |= {name: tuple(map(sizes.__getitem__, axes)) for name, axes in _SHAPES.items()}
    # np.record gives the fields as attributes under NUMBA_DISABLE_JIT too.
    return np.dtype((np.record, [(name, float, shape) for name, shape in shapes.items()]))


@compile_kernel
def count_dimensions(work: Workspace) -> tuple[int, int, int, int]:
    """Count n, k, the moments and the inputs."""
    n = len(work.state)
    return n, len(work.noise_levels), n * (n + 3) // 2, work.jacobian.shape[1]
