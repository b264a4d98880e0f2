"""Direct, slow transcriptions of the drift estimators' formulas, to test the fast code against."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import softmax


def evaluate_kernel(distance, h):
    return np.exp(-((distance / h) ** 2) / 2) / (h * np.sqrt(2 * np.pi))


def flatten_paths(paths, times):
    """Return the start, change, time step and path number of every increment."""
    parts = [
        (x[:-1], np.diff(x), np.diff(t), np.full(len(x) - 1, i))
        for i, (x, t) in enumerate(zip(paths, times, strict=True))
    ]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def evaluate_nadaraya_watson(steps, x, h, eta, floor=0.0):
    start, change, dt, _ = steps
    distance = np.subtract.outer(x, start)
    numerator = evaluate_kernel(distance, h) @ change / dt.sum()
    density = evaluate_kernel(distance, eta) @ dt / dt.sum()
    return np.where(density > floor / 2, numerator / density, 0.0)


def compute_loocv(steps, h):
    """Path i is left out of the numerator only."""
    start, change, dt, path = steps
    total = 0.0
    for i in np.unique(path):
        own = path == i
        weights = evaluate_kernel(np.subtract.outer(start[own], start), h)
        drift = weights[:, ~own] @ change[~own] / (weights @ dt)
        total += drift**2 @ dt[own] - 2 * drift @ change[own]
    return total


def compute_pco(steps, h, overfit, weight=np.ones_like):
    """Compute the criteria of the numerator and of the denominator, by quadrature."""
    start, change, dt, path = steps
    x = np.arange(start.min() - 6 * h, start.max() + 6 * h, overfit / 2)
    distance, own = np.subtract.outer(x, start), np.equal.outer(path, np.unique(path))
    smooth, rough = evaluate_kernel(distance, h), evaluate_kernel(distance, overfit)
    criteria = []
    for mass, delta in ((change, weight(x)), (dt, np.ones_like(x))):
        by_path = own * mass[:, None] / dt.sum()
        first, second = smooth @ by_path, rough @ by_path
        squared_distance = (first.sum(axis=1) - second.sum(axis=1)) ** 2
        penalty = 2 * np.sum(first * second, axis=1)
        criteria.append(np.trapezoid((squared_distance + penalty) * delta, x))
    return criteria


def build_spline_matrix(basis, x):
    """Evaluate cubic B-splines with uniform knots in asinh((x - centre) / spread)."""
    states = np.array([basis.low, basis.high, *np.clip(x, basis.low, basis.high)])
    low, high, *coordinates = np.arcsinh((states - basis.centre) / basis.spread)
    knots = low + (high - low) * np.arange(-3, basis.size + 1) / (basis.size - 3)
    return BSpline.design_matrix(coordinates, knots, 3, extrapolate=True).toarray()


def average_posteriors(equations, fixed_factor, factors):
    """Return the posterior mean and covariance, conditioning on each prior and amplitude."""
    score, jacobian, covariance = equations
    diagonal = np.diag(covariance)
    root = np.linalg.cholesky(
        covariance + np.diag(1e-7 * diagonal + 1e-12 * np.median(diagonal[diagonal > 0]))
    )
    design, response = np.linalg.solve(root, jacobian), np.linalg.solve(root, score)
    null_covariance = np.eye(len(design)) + (design @ fixed_factor) @ (design @ fixed_factor).T

    components, ratios = [(0.25, fixed_factor)], np.geomspace(0.3, 3e11, 31)
    for factor in factors:
        signal = design @ factor
        eigenvalue = np.linalg.eigvalsh(signal.T @ np.linalg.solve(null_covariance, signal))[-1]
        probability = 0.75 / (len(factors) * len(ratios))
        for ratio in ratios:
            scaled = factor * np.sqrt(ratio / eigenvalue)
            components.append((probability, np.hstack([fixed_factor, scaled])))

    log_weights, means, covariances = [], [], []
    for probability, factor in components:
        # The coefficients are factor @ z, with z standard normal.
        signal = design @ factor
        precision = np.eye(factor.shape[1]) + signal.T @ signal
        z = np.linalg.solve(precision, signal.T @ response)
        deviance = np.sum((response - signal @ z) ** 2) + z @ z + np.linalg.slogdet(precision)[1]
        log_weights.append(np.log(probability) - deviance / 2)
        means.append(factor @ z)
        covariances.append(factor @ np.linalg.solve(precision, factor.T))
    weights = softmax(log_weights)
    between = np.cov(means, rowvar=False, aweights=weights, ddof=0)
    return weights @ means, np.average(covariances, axis=0, weights=weights) + between
