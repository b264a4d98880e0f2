"""Direct transcriptions of the formulas of Brenner Miguel (2022), to check the fast paths."""

import numpy as np
from scipy.special import gamma


def compute_noise_transform(t, c):
    return 2 ** (c - 1 + 1j * t) * gamma(c - 0.5 + 1j * t) / np.sqrt(np.pi)


def compute_mellin_ratio(squares, frequencies, c=1.0, noisy=True):
    """Compute Mhat / Mg on a grid of frequencies, for one or two columns of Y."""
    factors = [
        np.exp(np.outer(c - 1 + 1j * t, np.log(y)))
        / (compute_noise_transform(t, c)[:, None] if noisy else 1)
        for y, t in zip(squares.T, frequencies, strict=True)
    ]
    return (
        factors[0].mean(axis=1) if len(factors) == 1 else factors[0] @ factors[1].T / len(squares)
    )


def build_gauss_nodes(cutoff, count=48):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return [k * nodes for k in cutoff], [k * weights / (2 * np.pi) for k in cutoff]


def evaluate_mellin(squares, points, cutoff, c=1.0, noisy=True):
    """Evaluate estimator (2.2) at (m, d) points of V."""
    frequencies, weights = build_gauss_nodes(cutoff)
    ratio = compute_mellin_ratio(squares, frequencies, c, noisy)
    basis = [
        x[:, None] ** (-c - 1j * t) * w
        for x, t, w in zip(points.T, frequencies, weights, strict=True)
    ]
    return (basis[0] @ ratio if len(basis) == 1 else np.sum(basis[0] @ ratio * basis[1], 1)).real


def compute_mellin_norm(squares, cutoff):
    """Compute the squared norm of the estimate, for two series at c = 1."""
    frequencies, (first, second) = build_gauss_nodes(cutoff, 16)
    return first @ np.abs(compute_mellin_ratio(squares, frequencies)) ** 2 @ second


def compute_mellin_criterion(norm, count, cutoff, chi, general=False):
    """Compute the criterion of rule (2.3), or (4.7) if `general`, from `count` observations."""
    growth = np.exp(np.pi * sum(cutoff))
    if general:
        growth = np.prod([np.sinh(np.pi * k) / np.pi**2 for k in cutoff])
    return -norm + chi * np.prod(cutoff) * growth / count
