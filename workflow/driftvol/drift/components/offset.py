"""Offsets: each individual has its own set point, so it is recorded at X plus a constant u.

Given the first recorded position y, u is normal with the mean beta (y - mean of y). So the paths
need not start in equilibrium, nor independently of their offsets.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from driftvol.drift.components.base import Particles
from driftvol.drift.components.extension import (
    MAX_INNOVATION,
    HiddenState,
    Innovations,
    append_coordinates,
)
from driftvol.drift.units import Units
from driftvol.drift.workspace import FilterModel
from driftvol.numerics.arrays import Array

# The prior: the variance of u given y is about a sixth of that of the states, within a factor of
# 20; and beta is between 0, for starts that ignore u, and 1, for a common start of X.
VARIANCE_FRACTION, LOG_VARIANCE_DEVIATION = 1 / 6, 1.5
LOADING_MEAN, LOADING_DEVIATION = 0.5, 0.4
# Of the variance of a track's intercept to that of an innovation, in the screening regression.
VARIANCE_RATIOS = np.geomspace(3e-3, 10, 8)
SLOPE_LOG_PENALTY = 1.0  # for its slope on the first state, as in Akaike's criterion
MIN_BAYES_FACTOR = 0.3  # of that regression: offsets then have a probability of a tenth


@dataclass(frozen=True, eq=False)
class Offset(HiddenState):
    """The parameters are the k log variances of u given y, and then the k values of beta.

    `first_variances` (k,) are those of y, and zero for an angle, whose y has no mean.
    """

    name = "offset"
    first_variances: Array

    @classmethod
    def propose(cls, innovations: Innovations) -> tuple[Self, bool]:
        units, k = innovations.units, innovations.values.shape[1]
        states = units.convert_positions(innovations.steps.start)
        means = np.append(np.log(VARIANCE_FRACTION * states.var(axis=0)), [LOADING_MEAN] * k)
        prior = np.array([means, np.repeat([LOG_VARIANCE_DEVIATION, LOADING_DEVIATION], k)])
        firsts = np.flatnonzero(~innovations.steps.follows)
        pairs = zip(
            innovations.markov_values.clip(-MAX_INNOVATION, MAX_INNOVATION).T, states.T, strict=True
        )
        log_factor = max(_compute_log_bayes_factor(*pair, firsts) for pair in pairs)
        offset = cls(means, prior, units, innovations.first_variances)
        return offset, log_factor > np.log(MIN_BAYES_FACTOR)

    def describe(self) -> dict[str, Any]:
        return {"deviation": self.estimate_interval(Offset._compute_log_deviations)}

    def configure_filter(self, model: FilterModel, units: Units) -> FilterModel:
        log_variances, loadings = np.split(self.parameters, 2)
        k, loadings = len(loadings), loadings * (self.first_variances > 0)
        model = append_coordinates(model, loadings, np.exp(log_variances))
        model.arguments[:k, -k:] = -np.eye(k)
        return model

    def assign_hidden(self, particles: Particles, values: Array) -> None:
        k = values.shape[1]
        particles.offsets = values * self.units.lengths[:k]
        particles.states[:, :k] -= particles.offsets

    def compute_centre_errors(self, track_count: int) -> Array:
        """Compute the standard errors (k,) of the mean of u that come from the mean of y."""
        return np.split(self.parameters, 2)[1] * np.sqrt(self.first_variances / track_count)

    def _compute_log_deviations(self) -> Array:
        log_variances, loadings = np.split(self.parameters, 2)
        variances = np.exp(log_variances) + loadings**2 * self.first_variances
        return np.log(np.sqrt(variances) * self.units.lengths[: len(loadings)])


def _compute_log_bayes_factor(values: Array, states: Array, firsts: Array) -> float:
    """Weigh an intercept for each track, in a regression of `values` on `states` (m,).

    It is random, plus a multiple of the first state. A score test would not do: offsets make the
    drift look weak, and so hide from its residuals.
    """
    lengths = np.diff(firsts, append=len(states))
    columns = np.array([np.ones(len(states)), states, np.repeat(states[firsts], lengths), values])
    products, sums = columns @ columns.T, np.add.reduceat(columns, firsts, axis=1)
    ratios = np.append(0, VARIANCE_RATIOS)[:, None]
    weights = ratios / (1 + ratios * lengths)
    products = products - np.array([(sums * row) @ sums.T for row in weights])
    explained = products[:, 3:, :3] @ np.linalg.pinv(products[:, :3, :3]) @ products[:, :3, 3:]
    squares = products[:, 3, 3] - explained[:, 0, 0]
    squares[0] = (
        products[0, 3, 3]
        - products[0, 3, :2] @ np.linalg.lstsq(products[0, :2, :2], products[0, :2, 3])[0]
    )
    log_squares = np.log(squares.clip(np.finfo(float).tiny))
    logs = -(len(states) * log_squares + np.log1p(ratios * lengths).sum(axis=1)) / 2
    return float(logsumexp(logs[1:] - logs[0]) - np.log(len(VARIANCE_RATIOS))) - SLOPE_LOG_PENALTY
