"""The methods of a volatility fit that evaluate the stationary law of V."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from driftvol.api.volatility.base import Series, VolatilityFitBase
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array, as_numbers, as_positive, find_missing_rows


class LawMethods(VolatilityFitBase):
    """The part of `VolatilityFit` that gives densities, quantiles, their limits, and draws."""

    def pdf(self, points: ArrayLike, series: Series = None) -> Array:
        """Evaluate the density of V.

        Parameters
        ----------
        points : array_like, shape (m,), or (m, 2) for a joint density
        series : int or str, optional
            The index or name of one marginal.

        Returns
        -------
        ndarray, shape (m,)
        """
        index, result = self._resolve_series(series), self._result
        if index is None:
            return self._evaluate_density(points, index, result)
        return self._evaluate_density(points, index, lambda u: result.get_marginal(index).pdf(u))

    def band(
        self, points: ArrayLike, level: float = 0.95, series: Series = None
    ) -> tuple[Array, Array]:
        """Compute pointwise confidence limits of the density of V.

        Parameters
        ----------
        points, series
            As for `pdf`.
        level : float
            The confidence level.

        Returns
        -------
        lower, upper : ndarray, shape (m,)
            NaN if the method has no band.
        """
        index, result = self._resolve_series(series), self._analysis.result
        lower, upper = self._evaluate_density(points, index, lambda u: result.band(u, level, index))
        return lower, upper

    def cdf(self, points: ArrayLike, series: Series = None) -> Array:
        """Evaluate the distribution function of V. Parameters and shapes are those of `pdf`."""
        index, result = self._resolve_series(series), self._result
        variances, shape = self._reshape_points(points, index)
        logs = np.log(np.maximum(np.nan_to_num(variances), np.finfo(float).tiny))
        values = (result.law if index is None else result.get_marginal(index)).cdf(logs)
        return np.where(find_missing_rows(variances), np.nan, values).reshape(shape)[()]

    def quantile(self, levels: ArrayLike, series: Series = None) -> Array:
        """Compute marginal quantiles of V.

        Parameters
        ----------
        levels : array_like, shape (m,)
            Probabilities strictly between 0 and 1.
        series : int or str, optional
            The index or name of one marginal.

        Returns
        -------
        ndarray, shape (m,), or (m, d) for all of several series
        """
        levels, result = _as_levels(levels), self._result
        return self._map_series(series, lambda i: np.exp(result.get_marginal(i).quantile(levels)))

    def compute_quantile_interval(
        self, levels: ArrayLike, series: Series = None, *, confidence: float = 0.95
    ) -> tuple[Array, Array]:
        """Compute confidence limits of marginal quantiles of V.

        Parameters
        ----------
        levels, series
            As for `quantile`.
        confidence : float
            The confidence level.

        Returns
        -------
        lower, upper : ndarray, shaped like the result of `quantile`
            NaN if the method has no intervals.
        """
        levels, result = _as_levels(levels), self._analysis.result

        def compute_limits(index: int) -> Array:
            edges, limits = result.compute_cdf_limits(index, confidence)
            if np.isnan(limits).any():
                return np.full((2, *levels.shape), np.nan)
            return np.exp([np.interp(levels, limit, edges) for limit in limits[::-1]])

        lower, upper = self._map_series(series, compute_limits)
        return lower, upper

    def compute_cdf_interval(
        self, points: ArrayLike, series: Series = None, *, confidence: float = 0.95
    ) -> tuple[Array, Array]:
        """Compute confidence limits of a marginal `cdf` at positive `points`, of shape (m,).

        The other parameters and the shapes are those of `compute_quantile_interval`.
        """
        logs = np.log(as_positive(points, "points")).reshape(np.shape(points))
        result = self._analysis.result

        def compute_limits(index: int) -> Array:
            edges, (lower, upper) = result.compute_cdf_limits(index, confidence)
            if np.isnan(lower).any():
                return np.full((2, *logs.shape), np.nan)
            return np.array(
                [np.interp(logs, edges, lower, 0), np.interp(logs, edges, upper, None, 1)]
            )

        lower, upper = self._map_series(series, compute_limits)
        return lower, upper

    def sample(self, size: int, seed: int | np.random.Generator | None = None) -> Array:
        """Draw independent values of V.

        Parameters
        ----------
        size : int
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray, shape (size,) or (size, 2)
        """
        draws = np.exp(self._result.law.sample(size, np.random.default_rng(seed)))
        return draws[:, 0] if len(self.names) == 1 else draws

    def _map_series(self, series: Series, function: Callable[[int], Array]) -> Array:
        """Apply `function` to the index of `series`, or else to each index along a last axis."""
        index = self._resolve_series(series)
        if index is not None or len(self.names) == 1:
            return function(index or 0)
        return np.stack(list(map(function, range(len(self.names)))), axis=-1)

    def _reshape_points(
        self, points: ArrayLike, index: int | None
    ) -> tuple[Array, tuple[int, ...]]:
        """Reshape `points` to (m, d). Also return the shape of an array with one value for each."""
        variances = as_numbers(points, "points")
        if index is not None or len(self.names) == 1:
            is_column = variances.ndim == 2 and variances.shape[1] == 1
            return variances.reshape(-1, 1), variances.shape[: 1 if is_column else None]
        if len(self.names) > 2:
            raise InputError(f"a joint law needs two series, not {len(self.names)}: name a series")
        if variances.shape[-1:] != (2,):
            raise InputError(
                f"give points of shape (m, 2), not {variances.shape}, or name a series"
            )
        return variances.reshape(-1, 2), variances.shape[:-1]

    def _evaluate_density(
        self, points: ArrayLike, index: int | None, log_scale_density: Callable[[Array], Array]
    ) -> Array:
        """Convert a density of log V, or its limits, to one of V at `points`."""
        variances, shape = self._reshape_points(points, index)
        positive = variances.min(axis=1) > 0
        valid = np.where(positive[:, None], variances, 1.0)
        values = log_scale_density(np.log(valid)) * positive
        for column in valid.T:
            values /= column
        values[..., find_missing_rows(variances)] = np.nan
        return values.reshape((*values.shape[:-1], *shape))[()]


def _as_levels(levels: ArrayLike) -> Array:
    numbers = as_numbers(levels, "levels")
    if not np.all((numbers > 0) & (numbers < 1)):
        raise InputError("levels must lie between 0 and 1")
    return numbers
