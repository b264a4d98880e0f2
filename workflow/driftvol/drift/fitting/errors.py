"""The errors of the fitted curves, in the user's units."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.special import ndtri

from driftvol.drift.components.extension import LEVEL
from driftvol.drift.components.offset import Offset
from driftvol.drift.fitting.curve_priors import PriorSource, project_factor
from driftvol.drift.fitting.iterate import Iterate
from driftvol.drift.fitting.posterior import CurveSystem, join_diagonally
from driftvol.drift.fitting.search import Search
from driftvol.drift.model import Model
from driftvol.drift.results.curve import RegionUncertainty
from driftvol.drift.terms.polynomials import PolynomialSystem
from driftvol.drift.terms.priors import Priors
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.drift.terms.term import Term
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.numerics.prior_averaging import add_prior, average_priors, compute_plausible_features

MAX_RELATIVE_EFFECT = 0.5  # on s^2, up to which it is corrected for the curvature of the log


@dataclass(frozen=True, eq=False)
class CurveErrors:
    """The posterior errors of a model's curves. It holds no data.

    Attributes
    ----------
    maps : list of ndarray
        For each curve, from its parameters to its coefficients in the user's units.
    blocks : list of slice
    covariance : ndarray, shape (q, q)
        Of the parameters of the curves, with `present_effects`.
    present_effects, absent_effects : ndarray, shape (q, k + 1)
        For each parameter of the noise and of the exposure: the effect of its standard error if its
        component is present; and else that of its upper limit, over the normal quantile of LEVEL.
    systems : list of CurveSystem
    drift : Term
    source : Priors or TensorPriors
    inflation : float
        Of the drifts' variances, for the bias of the likelihood.
    has_formula : bool
    """

    maps: list[Array]
    blocks: list[slice]
    covariance: Array
    present_effects: Array
    absent_effects: Array
    systems: list[CurveSystem]
    drift: Term
    source: PriorSource
    inflation: float
    has_formula: bool

    @classmethod
    def from_iterate(cls, iterate: Iterate, source: PriorSource, inflation: float) -> Self:
        """Join the drifts' posteriors with that of the other curves given them."""
        model, quadratic, selection = iterate.model, iterate.evaluation.robust, iterate.selection
        k, information = model.observed_count, quadratic.information
        curves, others = (
            iterate.posterior.condition(
                quadratic, model.parameters, list(range(first, len(model.blocks)))
            )
            for first in (0, k)
        )
        radii = np.abs(selection.limits - selection.values).max(axis=0)
        effects = curves.compute_regression(information, model.recording) * radii
        # Those effects are linear in s^2, in which the larger of two values has the larger log.
        levels = np.array(
            [
                model.node_weights @ model.diffusion.matrix @ effects[block]
                for block in model.blocks[k : 2 * k]
            ]
        )
        changes = np.abs(levels).max(axis=0).clip(np.finfo(float).tiny, MAX_RELATIVE_EFFECT)
        effects *= -np.log1p(-changes) / changes
        effects /= compute_pointwise_critical_value(LEVEL)
        present, absent = effects * (selection.values > 0), effects * (selection.values == 0)
        drift = inflation * join_diagonally(
            [system.posterior.covariance for system in iterate.systems]
        )
        regression = np.vstack(
            [np.eye(len(drift)), others.compute_regression(information, slice(len(drift)))]
        )
        covariance = regression @ drift @ regression.T
        covariance[len(drift) :, len(drift) :] += others.root @ others.root.T
        # The spread between a variance's priors, which their normal approximation leaves out.
        for block, system in zip(model.blocks[k:], iterate.variance_systems, strict=False):
            values, vectors = np.linalg.eigh(system.posterior.covariance - covariance[block, block])
            covariance[block, block] += (vectors * values.clip(0)) @ vectors.T
        covariance += present @ present.T
        if offset := model.find_extension(Offset):
            track_count = int(np.sum(~iterate.evaluation.residuals.follows))
            translations = _translate_curves(model, offset[0].compute_centre_errors(track_count))
            covariance[: len(translations), : len(translations)] += translations @ translations.T
        if (formula_map := model.formula_map) is not None:
            matrix = formula_map[: len(covariance), : len(covariance)]
            covariance, absent = matrix @ covariance @ matrix.T, matrix @ absent
        maps = [scale * term.matrix for scale, term in zip(model.scales, model.terms, strict=True)]
        return cls(
            maps,
            model.blocks,
            covariance,
            present,
            absent,
            iterate.systems,
            model.drift,
            source,
            inflation,
            formula_map is not None,
        )

    def compute_covariance(self, first: int, second: int) -> Array:
        """Compute the covariance of the coefficients of the curves with these indices."""
        block = self.covariance[self.blocks[first], self.blocks[second]]
        return self.maps[first] @ block @ self.maps[second].T

    def draw_errors(self, count: int) -> Array:
        """Draw `count` rows with `covariance`."""
        deviations = np.sqrt(np.diag(self.covariance).clip(np.finfo(float).tiny))
        correlation = self.covariance / deviations / deviations[:, None]
        triangle, pivots, rank, _ = dpstrf(correlation)
        normal, errors = (
            np.random.default_rng(0).standard_normal((count, rank)),
            np.empty((count, len(pivots))),
        )
        errors[:, pivots - 1] = normal @ np.triu(triangle[:rank])
        return errors * deviations

    def compute_shifts(self, index: int) -> Array:
        """Compute `absent_effects` on the coefficients of a curve, shape (k + 1, size)."""
        return (self.maps[index] @ self.absent_effects[self.blocks[index]]).T

    def compute_conservative_covariances(self) -> Array:
        """Compute each drift's mean squared error if it also has a Brownian term, (k, size, size).

        A simultaneous band must allow for structure that is too small to be detected.
        """
        if self.has_formula:
            return np.array([self.compute_covariance(i, i) for i in range(len(self.systems))])
        factor, covariances = project_factor(self.drift, self.source.brownian_factor), []
        for system, block, matrix in zip(self.systems, self.blocks, self.maps, strict=False):
            extended = add_prior(system.design, system.response, system.posterior, factor)
            bias = extended.mean - system.posterior.mean
            errors = np.column_stack([bias, self.present_effects[block]])
            covariances.append(
                matrix @ (self.inflation * extended.covariance + errors @ errors.T) @ matrix.T
            )
        return np.array(covariances)

    def compute_region_uncertainty(self) -> RegionUncertainty:
        """Allow for the smoothing of any kink, step or bump that a scalar drift may have."""
        (system,), priors = self.systems, self.source
        assert isinstance(priors, Priors)
        equations = system.design, system.response
        features = compute_plausible_features(
            *equations, priors.linear_factor, priors.drift_factors, priors.local_features
        )
        smoothed_out = features - system.posterior.gain @ (system.design @ features)
        biases = priors.basis.node_matrix @ self.maps[0] @ smoothed_out * priors.feature_windows
        (conservative,) = self.compute_conservative_covariances()
        return RegionUncertainty(conservative, np.abs(biases).max(axis=1) * (not self.has_formula))

    def select_formula(self, basis: TensorBasis) -> str:
        """Select the best sparse polynomial of the states of `basis`, as an expression."""
        equations = [(system.design, system.response) for system in self.systems]
        return PolynomialSystem.from_equations(
            basis, self.drift.projector, equations
        ).select_formula()

    def weigh_formula(self) -> float:
        """Compute the log Bayes factor of a formula against itself plus a free curve."""
        factors = self.source.linear_factor, *self.source.drift_factors
        priors = [project_factor(self.drift, factor) for factor in factors]
        posteriors = (
            average_priors(system.design, system.response, 0 * priors[0], priors)
            for system in self.systems
        )
        return -float(sum(posterior.log_bayes_factor for posterior in posteriors))


def _translate_curves(model: Model, distances: Array) -> Array:
    """Compute the change (q, k) of the curves' parameters if they move by each of `distances`."""
    basis, columns = model.basis, []
    for shift in distances[:, None] * np.eye(len(distances), len(basis.axes)):
        above, below = (
            basis.evaluate(model.coefficients, basis.nodes + x) for x in (shift, -shift)
        )
        pairs = zip(model.terms, basis.interpolate((above - below) / 2), strict=True)
        columns.append(np.concatenate([term.projector @ row for term, row in pairs]))
    return np.transpose(columns)


def compute_alternative_shifts(search: Search, source: PriorSource) -> Array:
    """Compute one-sided errors that extend the bands over the other plausible sets of extensions.

    The result has shape (alternatives, curves, size), and is in standard deviations, as
    `Spline.shifts` is. An alternative of probability p may keep the tail (1 - LEVEL) / 2 p outside.
    """
    best, tail, shifts = search.best.model, (1 - LEVEL) / 2, []

    def compute_deviations(fit: Iterate) -> Array:
        errors = CurveErrors.from_iterate(fit, source, 1.0)
        variances = [np.diag(errors.compute_covariance(i, i)) for i in range(len(best.terms))]
        return np.sqrt(np.clip(variances, np.finfo(float).tiny, None))

    for fit, weight in zip(search.fits, search.weights, strict=True):
        if fit is not search.best and weight > tail:
            own, other = map(compute_deviations, (search.best, fit))
            differences = best.scales[:, None] * (fit.model.coefficients - best.coefficients)
            limits = (np.abs(differences) + ndtri(1 - tail / weight) * other).clip(0)
            squares = (limits / compute_pointwise_critical_value(LEVEL)) ** 2 - own**2
            shifts.append(np.sqrt(squares.clip(0)) * differences / np.hypot(differences, own / 2))
    return np.reshape(shifts, (-1, *best.coefficients.shape))
