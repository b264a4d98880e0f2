"""The posterior of the curves under a quadratic log likelihood, averaged over their priors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtrs

from driftvol.drift.fitting.curve_priors import Prior, compress_factor
from driftvol.drift.likelihoods.base import Quadratic
from driftvol.numerics.arrays import Array
from driftvol.numerics.prior_averaging import AveragedPosterior, average_priors

# Relative to a parameter's own information: what is left of it below this is rounding error.
MIN_RELATIVE_INFORMATION = 1e-11


@dataclass(frozen=True, eq=False)
class Conditional:
    """The normal posterior of the parameters at `indices`, given some others.

    Attributes
    ----------
    indices : ndarray of int, shape (q,)
    root : ndarray, shape (q, m)
        A factor of the covariance.
    mean : ndarray, shape (q,)
        Of the step from the current parameters, if the others do not move.
    log_evidence : float
        The log of the integral of the likelihood over the prior, less its current value.
    """

    indices: Array
    root: Array
    mean: Array
    log_evidence: float

    def compute_regression(self, information: Array, others: slice) -> Array:
        """Compute the derivative of `mean` in the parameters `others`."""
        return -self.root @ (self.root.T @ information[self.indices, others])

    def marginalise(self, quadratic: Quadratic, kept: slice) -> Quadratic:
        """Integrate these parameters out of `quadratic`, as a function of those that are `kept`."""
        coupling = quadratic.information[self.indices, kept]
        explained = self.root.T @ coupling
        information = quadratic.information[kept, kept] - explained.T @ explained
        return Quadratic(quadratic.gradient[kept] - self.mean @ coupling, information)


@dataclass(frozen=True, eq=False)
class CurveSystem:
    """A curve's whitened equations `design` @ parameters = `response`, and its `posterior`."""

    design: Array
    response: Array
    posterior: AveragedPosterior

    @property
    def degrees_of_freedom(self) -> float:
        """The effective number of parameters."""
        return float(np.einsum("ab,ba->", self.posterior.gain, self.design))


class CurvePosterior:
    """The priors of the blocks of parameters, each approximated by one normal law.

    The approximations are used to integrate the other blocks out, while one block's priors are
    averaged exactly. Each iteration refines them.

    Parameters
    ----------
    blocks : list of slice
    priors : list of Prior
    factors : list of ndarray
        Of the covariance of each approximation.
    """

    def __init__(self, blocks: list[slice], priors: list[Prior], factors: list[Array]) -> None:
        self.blocks, self.priors, self.factors = blocks, priors, factors

    def condition(
        self, quadratic: Quadratic, parameters: Array, selected: list[int]
    ) -> Conditional:
        """Compute the posterior of the blocks `selected`, given the others at `parameters`."""
        blocks = [self.blocks[index] for index in selected]
        indices = np.concatenate([np.arange(block.start, block.stop) for block in blocks])
        information = quadratic.information.take(indices, axis=0).take(indices, axis=1)
        gradient = quadratic.gradient[indices]
        offset = (
            np.concatenate([self.priors[index].mean for index in selected]) - parameters[indices]
        )
        factors = [self.factors[index] for index in selected]
        bounds = np.cumsum([len(factor) for factor in factors])[:-1]
        precision = information
        for _ in range(2):  # F' H F, a block at a time
            parts = zip(factors, np.split(precision, bounds), strict=True)
            precision = np.vstack([factor.T @ rows for factor, rows in parts]).T
        factor = join_diagonally(factors)
        precision += np.diag(1 + MIN_RELATIVE_INFORMATION * np.diag(information) @ factor**2)
        triangle = np.linalg.cholesky(precision)
        root = dtrtrs(triangle, factor.T, lower=True)[0].T
        shifted_gradient = gradient - information @ offset
        score = shifted_gradient @ root
        log_evidence = (offset @ (gradient + shifted_gradient) + score @ score) / 2
        log_evidence -= np.log(np.diag(triangle)).sum()
        return Conditional(indices, root, offset + root @ score, float(log_evidence))

    def average_blocks(
        self, quadratic: Quadratic, parameters: Array, selected: list[int]
    ) -> list[CurveSystem]:
        """Average the priors of each of the adjacent blocks `selected`, and renew them."""
        if not selected:
            return []
        scales, systems = np.diag(quadratic.information), []
        quadratic = self._integrate_out(quadratic, parameters, range(len(self.blocks)), selected)
        for index in selected:
            block, prior = self.blocks[index], self.priors[index]
            own = self._integrate_out(quadratic, parameters, selected, [index])
            marginal = Quadratic(own.gradient[block], own.information[block, block])
            design, response = _whiten(marginal, scales[block])
            response += design @ (parameters[block] - prior.mean)
            posterior = average_priors(
                design, response, prior.fixed, prior.alternatives, prior.features
            )
            posterior = replace(
                posterior, feature_count=posterior.feature_count + prior.feature_count
            )
            systems.append(CurveSystem(design, response, posterior))
        for index, system in zip(selected, systems, strict=True):
            self.factors[index] = compress_factor(system.posterior.prior_factor)
        return systems

    def keep_features(self, systems: list[CurveSystem]) -> None:
        """End the selection of features: those of `systems` become part of the drifts' priors."""
        for index, system in enumerate(systems):
            count, prior = system.posterior.feature_count, self.priors[index]
            fixed = self.factors[index] if count else prior.fixed
            self.priors[index] = replace(prior, fixed=fixed, features=None, feature_count=count)

    def _integrate_out(
        self, quadratic: Quadratic, parameters: Array, present: Iterable[int], kept: list[int]
    ) -> Quadratic:
        """Integrate out the blocks that are `present` and not `kept`. Their entries become void."""
        if not (others := [index for index in present if index not in kept]):
            return quadratic
        span = slice(self.blocks[kept[0]].start, self.blocks[kept[-1]].stop)
        marginal = self.condition(quadratic, parameters, others).marginalise(quadratic, span)
        result = Quadratic(np.zeros(len(parameters)), np.zeros((len(parameters), len(parameters))))
        result.gradient[span] = marginal.gradient
        result.information[span, span] = marginal.information
        return result


def join_diagonally(matrices: list[Array]) -> Array:
    """Build a block-diagonal matrix. SciPy's function has ten times the overhead."""
    joined = np.zeros([sum(sizes) for sizes in zip(*map(np.shape, matrices), strict=True)])
    row = 0
    column = 0
    for matrix in matrices:
        joined[row : (row := row + len(matrix)), column : (column := column + matrix.shape[1])] = (
            matrix
        )
    return joined


def _whiten(quadratic: Quadratic, scales: Array) -> tuple[Array, Array]:
    """Write `quadratic` as -|response - design @ step|^2 / 2, by a pivoted Cholesky factorisation.

    `scales` (r,) are each parameter's information before any other was integrated out.
    """
    deviations = np.sqrt(np.where(scales > 0, scales, 1))
    correlation = quadratic.information / deviations / deviations[:, None]
    triangle, pivots, rank, _ = dpstrf(correlation, MIN_RELATIVE_INFORMATION)
    order, design, response = pivots - 1, np.zeros_like(correlation), np.zeros(len(scales))
    design[:rank, order] = np.triu(triangle[:rank])
    gradient = (quadratic.gradient / deviations)[order[:rank]]
    response[:rank] = dtrtrs(triangle[:rank, :rank], gradient, trans=True)[0] if rank else 0
    return design * deviations, response
