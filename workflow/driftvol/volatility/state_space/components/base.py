"""What a component declares: parameters, and transitions between modes.

A component is built from a value of each parameter in each of several lanes, so its fitted fields
have a last axis of lanes. The lanes of a fit differ from the first by a small step in one parameter
each, which gives all derivatives in one pass of the filter. A fitted model has one lane.

A mode is a value of the discrete part of the state: the aftermath of a jump, that of a break, or a
regime. The filter keeps one normal law of the factors for each mode.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from driftvol.numerics.arrays import Array

type Values = Mapping[str, Array]

FACTOR_COUNT = 3
JUMP_MODE, BREAK_MODE, FIRST_REGIME = range(3)


@dataclass(frozen=True)
class Parameter:
    """A normal prior, and limits for the optimiser.

    Attributes
    ----------
    mean, deviation : float
    max_step : float
        In one iteration.
    low, high : float
    shrinkage : {"fixed", "optional", "roughness"}
        An optional parameter equals `mean` with prior probability 1/2. Those of roughness share a
        prior variance that the marginal likelihood sets.
    """

    mean: float
    deviation: float
    max_step: float
    low: float = -np.inf
    high: float = np.inf
    shrinkage: Literal["fixed", "optional", "roughness"] = "fixed"


@dataclass(frozen=True, eq=False)
class Transition:
    """A move from the mode `source` to `target` after a return.

    Attributes
    ----------
    source, target : int
    probabilities : pair of float or of ndarray, shape (lanes,)
        Of this move after any return but a large jump, and after a large jump. The filter
        normalises their sums.
    shift, response, variance : float or array_like of shape (FACTOR_COUNT,)
        It adds to each factor a normal variable with the mean `shift` + `response` * (the size of
        the jump), and this `variance`.
    """

    source: int
    target: int
    probabilities: tuple[ArrayLike, ArrayLike]
    shift: ArrayLike = 0.0
    response: ArrayLike = 0.0
    variance: ArrayLike = 0.0
