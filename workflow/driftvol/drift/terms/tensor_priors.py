"""Priors on a function of a vector state, built from the scalar fit's priors along each axis."""

from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from itertools import combinations, product

import numpy as np
from scipy.fft import dct

from driftvol.drift.terms.priors import FLAT_PRIOR_SCALE, INITIAL_PRIOR_SCALE, LENGTH_SCALES, Priors
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.numerics.arrays import Array

# All chosen during development.
MIN_RELATIVE_VARIANCE = 1e-7  # smaller eigenvalues of a prior's covariance are dropped
MAX_RANK_FRACTION = 0.6  # of the basis size: the most columns in a product prior's factor
PRODUCT_SCALE_COUNT = 5  # of LENGTH_SCALES; the shorter ones are below a tensor basis's resolution
PILOT_SCALE_INDICES = (1, 3)  # in LENGTH_SCALES
MARGINAL_SCALE_INDEX = 2  # of a variance that depends on one coordinate
POLYNOMIAL_DEGREES = (2, 3)
TIE_TOLERANCE = 1e-6  # relative: equal eigenvalues are kept or dropped together


class TensorPriors:
    """The priors for one basis. A factor F, of shape (size, k), has the covariance F F'.

    The set is the same under any permutation of the axes.
    """

    local_features = None

    def __init__(self, basis: TensorBasis) -> None:
        self._basis, self._axes = basis, range(len(basis.axes))
        self._scalar_priors = [Priors(axis) for axis in basis.axes]

    @cached_property
    def linear_factor(self) -> Array:
        """Affine functions of the coordinates that are not periodic, effectively flat."""
        return FLAT_PRIOR_SCALE * np.hstack([self._expand({}), self._build_monomials(1)])

    @cached_property
    def initial_factor(self) -> Array:
        """A flexible prior of a drift, of a fixed amplitude."""
        return np.hstack([self.linear_factor, INITIAL_PRIOR_SCALE * self.pilot_factors[-1]])

    @cached_property
    def brownian_factor(self) -> Array:
        """A rough prior, whose spectrum falls as that of a Brownian field."""
        size = self._basis.shape[0]
        cosines, orders = dct(np.eye(size), norm="ortho"), np.indices(self._basis.shape)
        amplitudes = (1 + np.sum(orders**2, axis=0).ravel()) ** (-(1 + len(self._axes)) / 4)
        return reduce(np.kron, [cosines] * len(self._axes)) * amplitudes

    def build_fixed_variance_factor(self, deviation: float, weights: Array) -> Array:
        """Build the prior of a log variance's level, and of power laws, as `Priors` does."""
        columns = [deviation * self._expand({})]
        for axis, priors in enumerate(self._scalar_priors):
            marginal = np.moveaxis(weights.reshape(self._basis.shape), axis, 0)
            marginal = marginal.reshape(len(marginal), -1).sum(axis=1)
            if (power_laws := priors.build_fixed_variance_factor(deviation, marginal)[:, 1:]).size:
                columns.append(self._expand({axis: power_laws}))
        return np.hstack(columns)

    @cached_property
    def pilot_factors(self) -> list[Array]:
        """A small set of priors for the reweighting iterations."""
        return [self._build_product(self._axes, index) for index in PILOT_SCALE_INDICES]

    @property
    def smooth_variance_factors(self) -> list[Array]:
        """One prior of a log variance, for the first iterations."""
        return self.pilot_factors[:1]

    @cached_property
    def variance_factors(self) -> list[Array]:
        """Smooth functions of one coordinate, or of all of them."""
        marginal = [self._build_product([axis], MARGINAL_SCALE_INDEX) for axis in self._axes]
        return [*marginal, *self.pilot_factors]

    @cached_property
    def drift_factors(self) -> list[Array]:
        """Functions of each subset of the coordinates, additive functions and polynomials."""
        factors = [
            self._expand({axis: factor})
            for axis, priors in enumerate(self._scalar_priors)
            for factor in [
                *priors.drift_factors[: len(LENGTH_SCALES)][1::2],
                *priors.drift_factors[len(LENGTH_SCALES) :],
            ]
        ]
        for count in range(2, len(self._axes) + 1):
            for axes in combinations(self._axes, count):
                factors += [self._build_product(axes, k) for k in range(PRODUCT_SCALE_COUNT)]
        for index in range(1, PRODUCT_SCALE_COUNT):
            factors.append(np.hstack([self._build_product([axis], index) for axis in self._axes]))
        if not self._basis.periods.all():
            factors += [self._build_monomials(degree) for degree in POLYNOMIAL_DEGREES]
        return factors

    @cached_property
    def _spectra(self) -> list[list[tuple[Array, Array]]]:
        """For each axis and length scale: the covariance's relative eigenvalues, and its factor."""
        spectra = []
        for axis, priors in zip(self._basis.axes, self._scalar_priors, strict=True):
            factors = priors.drift_factors[: len(LENGTH_SCALES)][:PRODUCT_SCALE_COUNT]
            covariances = np.array([factor @ factor.T for factor in factors])
            if axis.period:  # periodic factors have no constant term
                covariances += np.linalg.eigvalsh(covariances)[:, -1:, None] / axis.size
            values, vectors = np.linalg.eigh(covariances)
            values = np.maximum(values / values[:, -1:], 0)
            spectra.append(list(zip(values, vectors * np.sqrt(values[:, None]), strict=True)))
        return spectra

    def _build_product(self, axes: Iterable[int], scale_index: int) -> Array:
        """Build a squared-exponential prior on functions of the coordinates `axes`."""
        spectra = {axis: self._spectra[axis][scale_index] for axis in axes}
        variances = reduce(np.multiply.outer, [values for values, _ in spectra.values()])
        rank = min(int(MAX_RANK_FRACTION * self._basis.size), variances.size)
        cutoff = np.sort(variances, axis=None)[-rank] * (1 - TIE_TOLERANCE)
        columns = np.nonzero(variances >= max(cutoff, MIN_RELATIVE_VARIANCE))
        pairs = zip(spectra.items(), columns, strict=True)
        return self._expand({axis: factor[:, kept] for (axis, (_, factor)), kept in pairs})

    def _build_monomials(self, degree: int) -> Array:
        """Build the monomials of degree 1 to `degree`, in coordinates that span [-1, 1]."""
        axes = {k: axis for k, axis in enumerate(self._basis.axes) if not axis.period}
        exponents = np.array(
            [
                powers
                for powers in product(range(degree + 1), repeat=len(axes))
                if sum(powers) <= degree
            ]
        )[1:]
        columns = {}
        for (index, axis), powers in zip(axes.items(), exponents.T, strict=True):
            centred = (2 * axis.nodes - axis.low - axis.high) / (axis.high - axis.low)
            columns[index] = axis.interpolator @ centred[:, None] ** powers
        return self._expand(columns) if axes else np.empty((self._basis.size, 0))

    def _expand(self, factors: Mapping[int, Array]) -> Array:
        """Multiply the `factors` of some axes column by column. Along the others it is constant."""
        expanded = np.ones((1, 1))
        for axis, size in enumerate(self._basis.shape):
            products = expanded[:, None] * factors.get(axis, np.ones((size, 1)))
            expanded = products.reshape(-1, products.shape[-1])
        return expanded
