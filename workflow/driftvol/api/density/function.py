"""Estimating a density from observations with known multiplicative noise."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftvol.api.density.fit import DensityFit
from driftvol.datasets.preprocessing_log import PreprocessingLog
from driftvol.datasets.return_series import require_enough_returns
from driftvol.errors import InputError, reject_options
from driftvol.numerics.arrays import as_numbers, as_positive_number, find_missing_rows
from driftvol.numerics.threads import limit_blas_threads
from driftvol.progress import show_progress
from driftvol.storage import Deferred
from driftvol.volatility.mellin.known_noise import KnownNoiseSample


@limit_blas_threads()
@show_progress("Fitting the density")
def fit_density(
    observations: ArrayLike,
    noise: Any,
    *,
    cutoff: ArrayLike | str = "general",
    chi: float | None = None,
    c: ArrayLike = 1.0,
) -> DensityFit:
    """Estimate the density of X from Y = X U, where the law of the noise U is known.

    This is estimator (4.5) of Brenner Miguel (2022), with rule (4.7).

    Parameters
    ----------
    observations : array_like, shape (n,) or (n, 2)
        Positive values of Y, in time order if they are dependent. Rows with NaN are left out.
    noise : frozen scipy.stats distribution or callable; or a list of one for each column
        A callable is the Mellin transform: it maps a complex array s to E[U^(s - 1)]. The
        columns' noise is independent.
    cutoff : {"general", "general-literal"}, float or array_like of shape (d,)
        "general-literal" is (4.7) as printed, on integers. "general" applies it in fine steps,
        scaled to the spread of log Y. Numbers are the cut-off itself.
    chi : float, optional
        The rule's penalty constant. By default the calibrated one.
    c : float or array_like of shape (d,)
        The line of integration.

    Returns
    -------
    DensityFit

    Raises
    ------
    InputError
        If the observations, the noise or an option cannot be used.
    """
    values = as_numbers(observations, "observations")
    table = values[:, None] if values.ndim == 1 else values
    if table.shape[1:] not in ((1,), (2,)):
        raise InputError(f"observations must have shape (n,) or (n, 2), not {values.shape}")
    log = PreprocessingLog()
    table = table[log.select_rows(~find_missing_rows(table), "missing values")]
    require_enough_returns(len(table), "complete observations")
    if table.min() <= 0:
        count = np.count_nonzero(table <= 0)
        raise InputError(f"observations must be positive, and {count} are at most 0")
    if np.any(table.min(axis=0) == table.max(axis=0)):
        raise InputError("observations are constant, so they have no density")
    laws = list(noise) if isinstance(noise, list | tuple) else [noise] * table.shape[1]
    if len(laws) != table.shape[1]:
        raise InputError(f"noise has {len(laws)} laws for {table.shape[1]} column(s)")
    sample = KnownNoiseSample(np.ascontiguousarray(table.T), laws, c)
    if isinstance(cutoff, str):
        chi = None if chi is None else as_positive_number(chi, "chi")
        result = sample.select_cutoff(cutoff, chi)
    else:
        reject_options({"chi": chi}, "when the cut-off is selected")
        result = sample.fit_at_cutoff(cutoff)
    return DensityFit(log, Deferred(partial(sample.add_uncertainty, result)), result)
