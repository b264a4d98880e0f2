"""Selecting a sparse polynomial drift, under the quadratic log likelihood of a free fit."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np

from driftvol.drift.terms.formula import name_coordinates
from driftvol.drift.terms.tensor import TensorBasis
from driftvol.errors import InputError
from driftvol.numerics.arrays import Array

MAX_DEGREES = {1: 7, 2: 5, 3: 3}  # by dimension: what the splines represent well
# A term must raise the log likelihood by log(terms / p), so that a needless one enters with a
# probability of less than p. A simpler term wins if the gains differ by less than a degree's cost.
FALSE_TERM_PROBABILITY, DEGREE_LOG_PENALTY = 0.03, 0.3


@dataclass(frozen=True, eq=False)
class PolynomialSystem:
    """For each of k drifts, whitened equations in the coefficients of monomials of the state.

    Attributes
    ----------
    exponents : ndarray of int, shape (j, d)
    designs : list of ndarray, each of shape (r, j)
    responses : list of ndarray, each of shape (r,)
    """

    exponents: Array
    designs: list[Array]
    responses: list[Array]

    @classmethod
    def from_equations(
        cls, basis: TensorBasis, projector: Array, equations: list[tuple[Array, Array]]
    ) -> Self:
        """Convert `equations` in parameters, to which `projector` maps coefficients in `basis`."""
        d, degree = len(basis.axes), MAX_DEGREES[len(basis.axes)]
        if basis.periods.any():
            raise InputError(
                "select_formula needs a state without angles, which no polynomial fits"
            )
        exponents = np.array(
            sorted(
                (x for x in product(range(degree + 1), repeat=d) if sum(x) <= degree),
                key=lambda x: (sum(x), x[::-1]),
            )
        )
        states = basis.nodes / np.abs(basis.limits).max(axis=0)
        monomials = projector @ basis.interpolate(np.prod(states[:, None] ** exponents, axis=2)).T
        return cls(
            exponents, [design @ monomials for design, _ in equations], [x for _, x in equations]
        )

    def select_formula(self) -> str:
        """Write the best polynomial of each drift as an expression, with parameters a1, a2, ..."""
        names, expressions, count = (
            name_coordinates(self.exponents.shape[1], len(self.designs)),
            [],
            0,
        )
        for design, response in zip(self.designs, self.responses, strict=True):
            terms = []
            for index in sorted(self._select_terms(design, response)):
                powers = zip(names, self.exponents[index], strict=True)
                factors = (name + f"**{power}" * int(power > 1) for name, power in powers if power)
                terms.append("*".join([f"a{(count := count + 1)}", *factors]))
            expressions.append(" + ".join(terms) or "0")
        if not count:
            raise InputError("no polynomial term is significant: the drift may be zero")
        return ", ".join(expressions)

    def _select_terms(self, design: Array, response: Array) -> frozenset[int]:
        """Search locally, from no terms and from all those up to each degree."""
        degrees = self.exponents.sum(axis=1)
        costs = (
            np.log(len(degrees) * len(self.designs) / FALSE_TERM_PROBABILITY)
            + DEGREE_LOG_PENALTY * degrees
        )
        design = design / np.linalg.norm(design, axis=0)

        @cache
        def compute_loss(terms: frozenset[int]) -> float:
            columns = design[:, list(terms)]
            errors = response - columns @ np.linalg.lstsq(columns, response)[0]
            return float(errors @ errors / 2 + costs[list(terms)].sum())

        def descend(terms: frozenset[int]) -> frozenset[int]:
            while True:
                subsets = [terms, *(terms - {index} for index in terms)]
                moves = (subset | {index} for subset in subsets for index in range(len(degrees)))
                if (best := min(*subsets, *moves, key=compute_loss)) == terms:
                    return terms
                terms = best

        starts = (frozenset(np.flatnonzero(degrees < x).tolist()) for x in range(degrees.max() + 2))
        return min(map(descend, starts), key=compute_loss)
