"""What the default estimator's results have in common, whatever the dimension of the state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.storage import Storable, define_transient


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelResult(Storable):
    """The outcome of one fit of the model.

    Attributes
    ----------
    degrees_of_freedom : float
        Of the drift.
    outlier_count : int
        Of the steps that were left out.
    is_noise_tested : bool
        False if the tracks are too short to separate measurement noise from the dynamics.
    converged : bool
    log_likelihood : float
    components : dict or None
        The description of each, by name. Fits of version 0.2.0 have None, and a NaN likelihood.
    walls : ndarray of shape (2, k), or None
        The limits at which the states are reflected.
    model : FittedModel or None
        None in a fit of version 0.2.0.
    select_formula : callable or None
        Gives the best sparse polynomial, as an expression. It is not saved.
    """

    degrees_of_freedom: float
    outlier_count: int
    is_noise_tested: bool
    converged: bool = True
    log_likelihood: float = np.nan
    components: dict[str, dict[str, Any]] | None = None
    walls: Array | None = None
    model: Any = None
    select_formula: Any = define_transient()
