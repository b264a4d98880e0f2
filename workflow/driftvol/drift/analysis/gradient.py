"""A test of whether a drift field is a gradient."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
from scipy.special import chdtrc

from driftvol.drift.results.field import FieldResult
from driftvol.numerics.arrays import Array
from driftvol.numerics.bands import compute_symmetric_root

# All chosen during development.
TEST_DEGREES = {2: 3, 3: 2}  # by dimension: the total degree of the cosines that weight the curl
DIFFERENCE_STEP = 1e-3  # of each coordinate's range
LOOP_POINT_COUNT = 64
RANK_NODE_COUNT = 21
MIN_RELATIVE_EIGENVALUE = 1e-8
DIFFUSION_ERROR_INFLATION = 2.0  # of the variance of a Gaussian sample's covariance


def compute_gradient_p_value(result: FieldResult, states: Array, diffusion: Array) -> float:
    """Test b = -D grad U, where D is the mean diffusion matrix, by Wald tests of the curl.

    For isotropic diffusion this is the hypothesis b = -grad U. With D, it does not depend on the
    coordinates' units. One test is of the mean curl and of the circulation around each periodic
    axis, and a second adds the curl's variation. They are combined by Bonferroni's inequality.

    Parameters
    ----------
    result : FieldResult
        Of order 1.
    states : ndarray, shape (n, d)
        Over which the curl is averaged.
    diffusion : ndarray, shape (d, d)
    """
    widths = np.ptp(result.basis.limits, axis=0)
    functionals, mean_count = _build_functionals(result, states, widths)
    whitener = np.linalg.inv(np.linalg.cholesky(diffusion / np.outer(widths, widths)))
    # rows[i] maps the coefficients of component i to the statistics.
    rows = np.einsum("jsp,ji->isp", functionals, whitener.T @ whitener / widths)
    statistics = np.einsum("isp,ip->s", rows, result.coefficients)
    bias = np.einsum("isp,ip->s", rows, result.bias)
    covariance = (rows @ result.covariances @ rows.mT).sum(axis=0) + np.outer(bias, bias)
    loadings = rows @ compute_symmetric_root(result.covariances)
    cross = result.residual_correlation - np.eye(len(widths))
    covariance += np.einsum("isr,jtr,ij->st", loadings, loadings, cross, optimize=True)
    # The sampling error of D, as in a Wishart distribution.
    terms = np.einsum("jsp,ip->sji", functionals, result.coefficients / widths[:, None])
    terms = whitener @ terms @ whitener.T
    for i, j in combinations_with_replacement(range(len(widths)), 2):
        effect = terms[:, i, j] + terms[:, j, i]
        covariance += (
            np.outer(effect, effect) * DIFFUSION_ERROR_INFLATION / (1 + (i == j)) / len(states)
        )
    p_values = [
        _compute_wald_p_value(statistics[:count], covariance[:count, :count])
        for count in (mean_count, len(statistics))
    ]
    return min(2 * min(p_values), 1.0)


def _build_functionals(result: FieldResult, states: Array, widths: Array) -> tuple[Array, int]:
    """Build s functionals (d, s, size) of a force's components that vanish for a gradient.

    Also return the number of leading ones that measure the mean circulation.
    """
    basis, dimension = result.basis, len(widths)
    states, levels = basis.wrap_states(states), np.linspace(0, 1, RANK_NODE_COUNT)
    ranks = [np.interp(values, np.quantile(values, levels), levels) for values in states.T]
    degrees = range(TEST_DEGREES[dimension] + 1)
    weights = np.column_stack(
        [
            np.prod(np.cos(np.pi * np.array(orders)[:, None] * ranks), axis=0) / len(states)
            for orders in product(degrees, repeat=dimension)
            if sum(orders) in degrees
        ]
    )
    derivatives = [
        (
            basis.locate(states + offset).sum_rows(weights)
            - basis.locate(states - offset).sum_rows(weights)
        )
        / (2 * DIFFERENCE_STEP)
        for offset in np.diag(DIFFERENCE_STEP * widths)
    ]
    unit = np.eye(dimension)[:, :, None]
    loops = []
    for axis in np.flatnonzero(basis.periods):
        points = np.tile(np.median(states, axis=0), (LOOP_POINT_COUNT, 1))
        low, high = basis.limits[:, axis]
        points[:, axis] = np.linspace(low, high, LOOP_POINT_COUNT, endpoint=False)
        loops.append(unit[axis] * basis.build_matrix(points).mean(axis=0))
    pairs = list(combinations(range(dimension), 2))
    curls = [
        unit[j] * derivatives[i][index] - unit[i] * derivatives[j][index]
        for index in range(weights.shape[1])
        for i, j in pairs
    ]
    return np.stack(loops + curls, axis=1), len(loops) + len(pairs)


def _compute_wald_p_value(statistics: Array, covariance: Array) -> float:
    deviations = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    kept = values > MIN_RELATIVE_EIGENVALUE
    chi_square = np.sum(((statistics / deviations) @ vectors[:, kept]) ** 2 / values[kept])
    return float(chdtrc(np.count_nonzero(kept), chi_square))
