"""The law of log V under the fitted model, and the errors of that law.

The model gives two estimates of the law. Its stationary law is the more precise if the dynamics are
right, but inherits their errors. Its law at a random time of the sample, given all the returns, is
consistent under any dynamics. The reported law is their mean, whose MISE is level with the
stationary law's on the models of `compare`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from driftvol.numerics.arrays import Array
from driftvol.numerics.threads import map_items
from driftvol.volatility.law import GridLaw, LawErrors
from driftvol.volatility.state_space.inference.filtering import Filter
from driftvol.volatility.state_space.inference.fitting import FittedModels
from driftvol.volatility.state_space.inference.likelihood import Sample
from driftvol.volatility.state_space.inference.posterior import Posterior
from driftvol.volatility.state_space.mixtures import Mixtures
from driftvol.volatility.state_space.model import Model

LAW_NODE_COUNT = 192
LAW_RADIUS, LAW_PADDING = 5.0, 2.0  # in standard deviations of the factors, and of the smoothing
SUM_NODE_COUNT = 384  # of the table in u from which the law is interpolated
OCCUPATION_STRIDE = 4  # the smoothed laws of closer steps are nearly equal
DIFFERENCE_STEP = 1e-4
MIN_DEGREES_OF_FREEDOM = 4

# These were calibrated for the coverage of the bands, on pilot seeds.
# Shrinkage hides error that a rougher fit would show, so errors are those under a wider prior: this
# multiple of the chosen variance, with a minimum for the link. That fit is itself shrunk, and
# reveals only part of the bias.
PRIOR_WIDENING, MIN_ROUGHNESS_VARIANCE, BIAS_FACTOR = 3.0, 0.1, 1.5
# The error of the level and of the link's coefficients that is due to the approximations of the
# model and its filter, and so does not fall with the size of the sample.
APPROXIMATION_ERRORS = {"level": 0.02, "roughness": 0.05}
# Under long memory with the Hurst exponent H, the mean of n values of log V has the variance
# Var(log V) n^(2 H - 2), which three factors cannot reach. The level gets this error, times a
# weight that rises to LONG_MEMORY_WEIGHT with the cube of the evenness of their variances.
HURST_EXPONENT, LONG_MEMORY_WEIGHT = 0.9, 3.0


@dataclass(frozen=True, eq=False)
class ParameterErrors:
    """A `model` whose lane i + 1 has a small step in parameter i, and the parameters' errors.

    Attributes
    ----------
    model : Model
    components : ndarray, shape (errors, p)
        Independent errors, each of one standard deviation.
    position_variance : float
        The posterior variance of log V at a given quantile within a regime, on average.
    """

    model: Model
    components: Array
    position_variance: float

    @classmethod
    def from_posterior(cls, sample: Sample, posterior: Posterior) -> Self:
        """Take the errors' second moment about the estimate, under a prior that shrinks less."""
        prior, quadratic = posterior.prior, posterior.quadratic
        kinds, chosen = prior.collect("shrinkage"), quadratic.prior_variance
        is_rough, is_level = kinds == "roughness", np.array(prior.names) == "level"
        variance = np.where(
            kinds == "optional", prior.collect("deviation") ** 2, PRIOR_WIDENING * chosen
        )
        variance[is_rough] = np.maximum(variance[is_rough], MIN_ROUGHNESS_VARIANCE)
        covariance = np.linalg.inv(quadratic.information + np.diag(1 / variance))
        bias = covariance @ (quadratic.offset * (1 / chosen - 1 / variance))
        model = sample.build_model(prior.names, posterior.values, DIFFERENCE_STEP)
        memory = _estimate_memory_variance(model, sample.step_count)
        added = is_level * (APPROXIMATION_ERRORS["level"] ** 2 + memory)
        added += is_rough * APPROXIMATION_ERRORS["roughness"] ** 2
        root = np.linalg.cholesky(covariance + np.diag(added)).T
        position_variance = _estimate_position_variance(model, quadratic.precision)
        return cls(model, np.vstack([root, BIAS_FACTOR * bias]), position_variance)

    @property
    def within_variance(self) -> float:
        """The variance of log V within a period."""
        return float(self.model.factors.within_period_variance[0])

    def propagate(self, values: Array) -> Array:
        """Compute the errors (errors, m) of a function with `values` (lanes, m), to first order."""
        return self.components @ (values[1:] - values[0]) / DIFFERENCE_STEP


@dataclass(frozen=True, eq=False)
class Marginal:
    """The `law` of log V of one series, its `errors`, and those of the most probable model."""

    law: GridLaw
    errors: LawErrors
    parameter_errors: ParameterErrors

    @classmethod
    def from_models(cls, fitted: FittedModels, step_count: int, offset: float) -> Self:
        """Average the law of log V + `offset` over the models and their uncertain positions."""
        weights, sample = fitted.weights, fitted.sample
        members = [ParameterErrors.from_posterior(sample, item) for item in fitted.posteriors]
        tables = [_tabulate_density(member.model) for member in members]
        # The posterior mean is the mode, smoothed by the uncertainty of its position. A return
        # shows the mean of V over its period, about which V varies further.
        spreads = [(member.position_variance + member.within_variance) ** 0.5 for member in members]
        ends = [values[0, [0, -1]] for values, _ in tables]
        padding = LAW_PADDING * max(spreads)
        axis = np.linspace(np.min(ends) - padding, np.max(ends) + padding, LAW_NODE_COUNT)
        masses, errors = [], []
        parts = zip(weights, fitted.posteriors, members, tables, spreads, strict=True)
        for weight, posterior, member, table, spread in parts:
            lanes = [np.interp(axis, *lane, 0, 0) for lane in zip(*table, strict=True)]
            mass = np.array([*lanes, _tabulate_occupation(sample, posterior, axis)])
            distances = axis[:, None] - member.within_variance / 2 - axis
            smoothed = mass @ np.exp(-((distances / spread) ** 2) / 2)
            smoothed /= smoothed.sum(axis=1, keepdims=True)
            stationary, occupation = smoothed[[0, -1]]
            masses.append((stationary + occupation) / 2)
            differences = (stationary - [mass[0] / mass[0].sum(), occupation]) / 2
            errors.append(weight**0.5 * np.vstack([member.propagate(smoothed[:-1]), differences]))
        mean = weights @ masses
        errors.append(np.sqrt(weights)[:, None] * (masses - mean))
        # The number of effectively independent values of V.
        first_lag = members[0].model.compute_autocorrelation(np.ones(1))[0, 0]
        degrees = int(max(step_count * (1 - first_lag) / 2, MIN_DEGREES_OF_FREEDOM))
        # An error of the regimes' weights moves probabilities, and not quantiles, linearly.
        is_linear = all(len(member.model.regimes.levels) == 1 for member in members)
        law_errors = LawErrors(
            np.vstack(errors), degrees, errors[0][:0], is_linear_in_quantiles=is_linear
        )
        return cls(GridLaw((axis + offset,), mean), law_errors, members[0])


def _estimate_memory_variance(model: Model, step_count: int) -> float:
    """Estimate the error variance of the level that is due to long memory."""
    parts = model.factors.deviations[:, 0] ** 2 + [0, model.regimes.variance[0], 0]
    evenness = (1 - np.sum((parts / parts.sum()) ** 2)) / (1 - 1 / len(parts))
    variance = parts.sum() * step_count ** (2 * HURST_EXPONENT - 2)
    return float(LONG_MEMORY_WEIGHT * evenness**3 * variance)


def _estimate_position_variance(model: Model, precision: Array) -> float:
    """Compute `ParameterErrors.position_variance`, one deviation from each regime's centre."""
    # The regimes' weights are held, as they change the heights of the peaks, not their positions.
    sides, weights = _locate_sums(model, np.array([-1.0, 1.0])), model.regimes.weights[:, 0]
    positions = np.transpose([_apply_link(model, sums)[0] @ weights for sums in sides])
    gradients = (positions[1:] - positions[0]) / DIFFERENCE_STEP
    return float(np.sum(gradients * np.linalg.solve(precision, gradients), axis=0).mean())


def _locate_sums(model: Model, scores: Array) -> Array:
    """Locate the standard `scores` (m,) of the factors' sum in u, shape (m, regimes, lanes)."""
    mean, covariance = model.stationary_moments
    deviations = scores[:, None, None] * np.sqrt(covariance.sum(axis=(0, 1)))
    return model.regimes.levels + mean.sum(axis=0) + deviations


def _apply_link(model: Model, sums: Array) -> tuple[Array, Array]:
    """Compute log V and the log of its slope at `sums` (m, lanes), each of shape (lanes, m)."""
    link, positions = model.link, (sums / model.scale).T
    deviations, log_slopes = (
        np.array([np.interp(z, link.positions, y) for z, y in zip(positions, table.T, strict=True)])
        for table in (link.deviations, link.log_slopes)
    )
    return (link.level + sums + model.scale * deviations.T).T, log_slopes


def _tabulate_density(model: Model) -> tuple[Array, Array]:
    """Tabulate values of log V and their stationary density, each of shape (lanes, nodes)."""
    lows, centres, highs = _locate_sums(model, np.array([-LAW_RADIUS, 0, LAW_RADIUS]))
    sums = np.linspace(lows.min(axis=0), highs.max(axis=0), SUM_NODE_COUNT)
    scores = LAW_RADIUS * (sums[:, None] - centres) / (highs - centres)
    densities = np.sum(model.regimes.weights * np.exp(-(scores**2) / 2), axis=1)
    values, log_slopes = _apply_link(model, sums)
    return values, densities.T * np.exp(-log_slopes)


def _tabulate_occupation(sample: Sample, posterior: Posterior, axis: Array) -> Array:
    """Sum the smoothed laws of log V over the sample, as masses at the nodes `axis` (k,)."""
    model = sample.build_model(posterior.prior.names, posterior.values)
    limits = _locate_sums(model, np.array([-LAW_RADIUS, LAW_RADIUS]))
    sums = np.linspace(limits.min(), limits.max(), LAW_NODE_COUNT)
    model_filter = Filter(model)

    def tabulate_segment(segment: slice) -> Array:
        laws = model_filter.smooth(sample.filter_segment(model_filter, segment, True)[2])[0]
        return Mixtures.from_laws(laws[::OCCUPATION_STRIDE]).tabulate(sums).sum(axis=0)

    masses = np.sum(list(map_items(tabulate_segment, sample.segments, "Smoothing")), axis=0)
    values = model.to_log_variance(sums)
    return np.interp(axis, values, masses / np.gradient(values), 0, 0)
