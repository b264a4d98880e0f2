"""Deciding which components are present, by marginal likelihood."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftvol.drift.components.base import Candidate
from driftvol.drift.components.extension import LEVEL
from driftvol.drift.likelihoods.base import Quadratic
from driftvol.numerics.arrays import Array
from driftvol.numerics.fisher_scoring import solve_in_box

# A parameter's posterior is integrated over this many standard errors on each side of its mode.
GRID_RADIUS, GRID_SIZE = 6.0, 101
# A needless component can multiply the error of an estimate, while the bands allow for one that is
# left out. With these odds, noise is reported in about 1% of clean samples.
MIN_ODDS = 4.0
MIN_ERROR = 1e-12  # in limits: the grid over a posterior must exceed rounding error
MIN_INFORMATION = 0.01  # in inverse squared limits: keeps an unidentified parameter where it is


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome for q parameters, of which each candidate has some.

    Attributes
    ----------
    probabilities : dict of str to float
        The posterior probability of each candidate.
    present : set of str
    values : ndarray, shape (q,)
        The mode under the candidates that are `present`.
    limits : ndarray, shape (2, q)
        Posterior quantiles, averaged over the alternatives.
    log_occam_factor : float
        The log of the likelihood's mean under the prior, over its value at `values`.
    """

    probabilities: dict[str, float]
    present: set[str]
    values: Array
    limits: Array
    log_occam_factor: float = 0.0


@dataclass(frozen=True, eq=False)
class _Alternative:
    """The posterior if the candidates `names` are present, of their j parameters at `indices`.

    Each parameter's distribution function is `distributions` at `grid`, both of shape (points, j).
    """

    names: set[str]
    indices: Array
    mode: Array
    grid: Array
    distributions: Array
    log_bayes_factor: float
    log_peak: float  # the same, for the likelihood at the mode

    @classmethod
    def integrate(cls, group: list[Candidate], quadratic: Quadratic, values: Array) -> Self:
        """Integrate the likelihood over the prior, one parameter at a time."""
        indices = np.r_[*(candidate.indices for candidate in group)]
        limits = np.hstack([np.asarray(candidate.limits) for candidate in group])
        atoms = np.hstack([np.full_like(item.limits, item.limit_probability) for item in group])
        # From here on, each parameter is a fraction of its limit.
        information = quadratic.information[np.ix_(indices, indices)] * np.outer(limits, limits)
        eigenvalues, vectors = np.linalg.eigh(information)
        information = (vectors * (eigenvalues.clip(0) + MIN_INFORMATION)) @ vectors.T
        linear_term = quadratic.shift(-values).gradient[indices] * limits
        linear_term += MIN_INFORMATION * values[indices] / limits
        mode, covariance = solve_in_box(information, linear_term, 0, 1), np.linalg.inv(information)
        estimates, errors = covariance @ linear_term, np.sqrt(np.diag(covariance)).clip(MIN_ERROR)
        ends = np.clip(mode + np.outer([-GRID_RADIUS, GRID_RADIUS], errors), 0, 1)
        grid = np.vstack([np.linspace(ends[0], ends[1], GRID_SIZE), np.ones(len(limits))])
        logs = grid * (estimates - grid / 2) / errors**2
        logs[-1, atoms == 0] = -np.inf
        densities = np.exp(logs - logs.max(axis=0))
        cells = (densities[:-2] + densities[1:-1]) / 2 * (grid[1] - grid[0]) * (1 - atoms)
        masses = np.cumsum(np.vstack([0 * atoms, cells, atoms * densities[-1]]), axis=0)
        mode = np.where(masses[-2] < masses[-1] / 2, 1, mode)
        log_peak = logs.max(axis=0).sum()
        log_factors = np.log(masses[-1]).sum() + log_peak, log_peak
        names = {candidate.name for candidate in group}
        return cls(names, indices, mode * limits, grid * limits, masses / masses[-1], *log_factors)


def select_components(
    candidates: list[Candidate], quadratic: Quadratic, values: Array, retained: set[str]
) -> Selection:
    """Select among `candidates`, given the marginal `quadratic` of their parameters at `values`.

    Either all have the prior probability 1, or at most one is present: the data cannot separate
    their effects. A candidate is selected if it has MIN_ODDS against none, or is `retained`. At
    zero this is a score test, so an absent component costs no second fit.
    """
    priors = [candidate.probability for candidate in candidates]
    groups = [candidates] if 1 in priors else [[candidate] for candidate in candidates]
    alternatives = [_Alternative.integrate(group, quadratic, values) for group in groups]
    log_priors = [-np.inf, 0] if 1 in priors else np.log([1 - sum(priors), *priors])
    log_weights = np.add(log_priors, [0, *(item.log_bayes_factor for item in alternatives)])
    log_total = float(np.logaddexp.reduce(log_weights))
    weights = np.exp(log_weights - log_total)
    selection = Selection({}, set(), np.zeros(len(values)), np.zeros((2, len(values))), log_total)
    levels, best_score = [(1 - LEVEL) / 2, (1 + LEVEL) / 2], MIN_ODDS * weights[0]
    for alternative, weight in zip(alternatives, weights[1:], strict=True):
        selection.probabilities.update(dict.fromkeys(alternative.names, float(weight)))
        for column, index in enumerate(alternative.indices):
            cumulative = 1 - weight + weight * alternative.distributions[:, column]
            selection.limits[:, index] = np.interp(
                levels, cumulative, alternative.grid[:, column], 0
            )
        if (score := np.inf if retained & alternative.names else weight) > best_score:
            best_score, mode = score, np.zeros(len(values))
            mode[alternative.indices] = alternative.mode
            selection = replace(
                selection,
                present=alternative.names,
                values=mode,
                log_occam_factor=log_total - alternative.log_peak,
            )
    return selection
