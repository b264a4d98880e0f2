"""The compiled and interpolated sums, against direct transcriptions of their formulas."""

from functools import reduce

import numpy as np
import pytest

from driftvol import fit_drift
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.vector.increments import VectorIncrements
from driftvol.drift.vector.kernel import MIN_KERNEL_COUNT, compute_loocv
from driftvol.drift.vector.solver import build_basis
from driftvol.models.fields import CUBIC_FIELD, THOMAS


def build_increments(model, paths=20, steps=30):
    states = model.simulate(np.random.default_rng(0), paths, steps, 0.1)
    dataset = Trajectories.from_array(states, 0.1)
    return states, VectorIncrements.from_trajectories(dataset, np.zeros(dataset.dimension), 1)


def build_dense_design(basis, states):
    rows = [axis.build_matrix(values) for axis, values in zip(basis.axes, states.T, strict=True)]
    return np.array([reduce(np.kron, axis_rows) for axis_rows in zip(*rows, strict=True)])


def compute_kernel(points, states, bandwidths):
    return np.exp(-np.sum(((points[:, None] - states) / bandwidths) ** 2, axis=2) / 2)


@pytest.mark.parametrize("model", [CUBIC_FIELD, THOMAS], ids=lambda model: model.name)
def test_compiled_loops_equal_dense_products(model):
    _, data = build_increments(model)
    basis, rng = build_basis(data, np.zeros(data.dimension)), np.random.default_rng(1)
    start, end = basis.locate(data.start), basis.locate(data.end)
    left, right = build_dense_design(basis, data.start), build_dense_design(basis, data.end)
    weights = rng.normal(size=(len(data), 2))
    matrices = rng.normal(size=(2, basis.size, basis.size))
    pairs = [
        (start.evaluate(matrices[0, :2]), left @ matrices[0, :2].T),
        (start.sum_rows(weights), weights.T @ left),
        (start.compute_cross_products(weights, end), (weights.T[:, None] * left.T) @ right),
        (start.evaluate_quadratic_forms(matrices), np.vecdot(left @ matrices, left).T),
    ]
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_linear_functions_are_extrapolated():
    _, data = build_increments(CUBIC_FIELD)
    basis, points = build_basis(data, np.zeros(2)), np.array([[5.0, 0], [-4, 6]])
    values = basis.evaluate(basis.interpolate(basis.nodes), points)
    np.testing.assert_allclose(values, points, atol=0.05)


def test_order_two_error_covariances_match_simulation():
    rng, intervals = np.random.default_rng(2), np.tile([2, 5, 3], 10)
    indices = np.append(0, np.cumsum(intervals)) * 20
    velocities = np.cumsum(rng.normal(0, 0.05**0.5, (4000, indices[-1] + 1)), axis=1)
    diffusive = np.cumsum(velocities, axis=1)[:, indices] * 0.05
    dataset = Trajectories(diffusive[0, :, None], np.zeros(len(indices), int), 1.0 * intervals)
    data = VectorIncrements.from_trajectories(dataset, np.zeros(1), 2)
    samples = diffusive, rng.normal(size=diffusive.shape)
    for positions, expected in zip(samples, data.error_covariances, strict=True):
        covariance = np.cov(np.diff(np.diff(positions) / intervals).T)
        for lag in range(3):
            actual = np.diagonal(covariance, lag)
            np.testing.assert_allclose(actual, expected[lag, lag:], atol=0.08 * expected.max())


def test_nadaraya_watson_equals_its_formula():
    states, data = build_increments(CUBIC_FIELD)
    kernel = compute_kernel(data.start[::9], data.start, 0.25)
    expected = kernel @ (data.end - data.start) / (kernel @ data.dt)[:, None]
    fit = fit_drift(states, 0.1, method="nw-loocv", bandwidth=0.25)
    np.testing.assert_allclose(fit(data.start[::9]), expected, atol=0.005)


def test_loocv_equals_its_formula():
    _, data = build_increments(CUBIC_FIELD)
    candidates, change, expected = np.array([[0.15, 0.1], [0.4, 0.3]]), data.end - data.start, []
    for bandwidths in candidates:
        kernel = compute_kernel(data.start, data.start, bandwidths)
        kernel *= data.path[:, None] != data.path
        counts = kernel.sum(axis=1, keepdims=True)
        drift = kernel @ change / np.maximum(counts, MIN_KERNEL_COUNT) / 0.1
        terms = (drift**2 * 0.1 - 2 * drift * change) / np.mean(change**2, axis=0)
        expected.append(terms.sum())
    np.testing.assert_allclose(compute_loocv(data, candidates), expected, rtol=0.005)
