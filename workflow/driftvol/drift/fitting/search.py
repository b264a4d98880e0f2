"""Deciding which extensions are present: forward selection, by marginal likelihood."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from scipy.special import logit, softmax

from driftvol.drift.components.extension import Extension
from driftvol.drift.fitting.iterate import Iterate
from driftvol.drift.fitting.problem import Problem
from driftvol.numerics.arrays import Array

CLOSE_LOG_ODDS = 50.0  # several times the error of a maximum at the tolerance of a pilot
# The search uses about this many steps, which bounds its time. Fits that keep this probability are
# then compared on all the steps.
SAMPLE_SIZE, MIN_PROBABILITY = 12_000, 0.01


@dataclass(frozen=True, eq=False)
class Search:
    """Coarse `fits` with several sets of extensions, and their posterior probabilities."""

    fits: list[Iterate]
    weights: Array

    @classmethod
    def weigh(cls, fits: list[Iterate], required: Collection[str]) -> Self:
        """Weigh those of `fits` that have the most of the components that are `required`."""
        counts = np.array([len(_list_names(fit).intersection(required)) for fit in fits])
        logs = np.where(counts == counts.max(), list(map(compute_log_posterior, fits)), -np.inf)
        return cls(fits, softmax(logs))

    @property
    def best(self) -> Iterate:
        """The fit of the highest probability."""
        return self.fits[self.weights.argmax()]

    def select_fits(self, min_probability: float) -> list[Iterate]:
        """Select the fits with a higher probability."""
        return list(compress(self.fits, self.weights > min_probability))

    def compute_probability(self, name: str) -> float:
        """Compute the posterior probability of the extension `name`."""
        return min(float(self.weights @ [name in _list_names(fit) for fit in self.fits]), 1.0)


def search_extensions(
    problem: Problem, pilot: Iterate, regression: Iterate, kinds: list[type[Extension]]
) -> tuple[Search, bool] | None:
    """Compare extensions of `pilot`, or return None if none is worth a fit.

    Also tell whether a model without any would need the grid.
    """
    sample, required = problem.select_sample(SAMPLE_SIZE), problem.specification.required
    if sample is not problem:
        regression = sample.fit_regression(pilot := sample.fit_pilot(pilot.model.components))
    if not _propose_extensions(sample, pilot, regression, kinds):
        return None
    current, likelihood = sample.convert_pilot(pilot)
    fits, needs_grid = [current], sample.needs_grid(pilot, current)
    while extensions := _propose_extensions(sample, current, regression, kinds):
        trials = [sample.fit_extension(likelihood, current, regression, x) for x in extensions]
        close = Search.weigh([current, *trials], required).select_fits(np.exp(-CLOSE_LOG_ODDS))
        # A coarse fit stands in for a precise one that drifts along a ridge without converging.
        pairs = ((sample.polish(likelihood, fit), fit) for fit in trials if fit in close)
        precise = (polished if polished.converged else fit for polished, fit in pairs)
        # Evidence from a fit that did not converge means little.
        added = _list_names(current).union(required)
        fits += [fit for fit in precise if fit.converged or _list_names(fit) <= added]
        if (best := Search.weigh(fits, required).best) is current:
            break
        current = best
    search = Search.weigh(fits, required)
    if sample is not problem and len(fits := search.select_fits(MIN_PROBABILITY)) > 1:
        likelihood = problem.create_filter(likelihood.max_substep)
        search = Search.weigh([problem.polish(likelihood, fit) for fit in fits], required)
    return search, needs_grid


def compute_log_posterior(fit: Iterate) -> float:
    """Compute the log posterior odds of the extensions of `fit`, up to a constant."""
    log_odds = fit.log_evidence + sum(logit(item.probability) for item, _ in fit.model.extensions)
    return float(np.nan_to_num(log_odds, nan=-np.inf))


def _propose_extensions(
    problem: Problem, fit: Iterate, regression: Iterate, kinds: list[type[Extension]]
) -> list[Extension]:
    """Propose the next required one that `fit` lacks, or else those that pass their cheap test."""
    innovations, required = (
        problem.describe_innovations(fit, regression),
        problem.specification.required,
    )
    proposals = (kind.propose(innovations) for kind in kinds if kind.name not in _list_names(fit))
    extensions = [item for item, is_promising in proposals if is_promising or item.name in required]
    return [item for item in extensions if item.name in required][:1] or extensions


def _list_names(fit: Iterate) -> set[str]:
    return {extension.name for extension, _ in fit.model.extensions}
