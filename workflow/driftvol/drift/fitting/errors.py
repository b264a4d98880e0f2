"""The errors of the fitted curves, in the user's units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.drift.fitting.curve_priors import PriorSource, project_factor
from driftvol.drift.fitting.iterate import Iterate
from driftvol.drift.fitting.posterior import CurveSystem, join_diagonally
from driftvol.drift.fitting.selection import LEVEL
from driftvol.drift.results.curve import RegionUncertainty
from driftvol.drift.terms.priors import Priors
from driftvol.drift.terms.term import Term
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_pointwise_critical_value
from driftvol.numerics.prior_averaging import add_prior, compute_plausible_features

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
        )

    def compute_covariance(self, first: int, second: int) -> Array:
        """Compute the covariance of the coefficients of the curves with these indices."""
        block = self.covariance[self.blocks[first], self.blocks[second]]
        return self.maps[first] @ block @ self.maps[second].T

    def compute_shifts(self, index: int) -> Array:
        """Compute `absent_effects` on the coefficients of a curve, shape (k + 1, size)."""
        return (self.maps[index] @ self.absent_effects[self.blocks[index]]).T

    def compute_conservative_covariances(self) -> Array:
        """Compute each drift's mean squared error if it also has a Brownian term, (k, size, size).

        A simultaneous band must allow for structure that is too small to be detected.
        """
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
        return RegionUncertainty(conservative, np.abs(biases).max(axis=1))
