"""The compiled and interpolated sums, against direct transcriptions of their formulas."""

from functools import reduce

import numpy as np
import pytest

from driftvol import fit_drift
from driftvol.datasets.trajectories import Trajectories
from driftvol.drift.fitting.initial import build_basis
from driftvol.drift.kernel.field import MIN_KERNEL_COUNT, compute_loocv
from driftvol.drift.steps import Steps
from driftvol.models.fields import CUBIC_FIELD, THOMAS


def build_increments(model, paths=20, steps=30):
    states = model.simulate(np.random.default_rng(0), paths, steps, 0.1)
    dataset = Trajectories.from_array(states, 0.1)
    return states, Steps.from_trajectories(dataset, np.zeros(dataset.dimension))


def build_dense_design(basis, states):
    rows = [axis.build_matrix(values) for axis, values in zip(basis.axes, states.T, strict=True)]
    return np.array([reduce(np.kron, axis_rows) for axis_rows in zip(*rows, strict=True)])


def compute_kernel(points, states, bandwidths):
    return np.exp(-np.sum(((points[:, None] - states) / bandwidths) ** 2, axis=2) / 2)


@pytest.mark.parametrize("model", [CUBIC_FIELD, THOMAS], ids=lambda model: model.name)
def test_compiled_loops_equal_dense_products(model):
    _, data = build_increments(model)
    basis, rng = build_basis(data, np.zeros(data.dimension)), np.random.default_rng(1)
    start, left = basis.locate(data.start), build_dense_design(basis, data.start)
    weights = rng.normal(size=(len(data), 2))
    matrices = rng.normal(size=(2, basis.size, basis.size))
    pairs = [
        (start.evaluate(matrices[0, :2]), left @ matrices[0, :2].T),
        (start.sum_rows(weights), weights.T @ left),
        (start.evaluate_quadratic_forms(matrices), np.vecdot(left @ matrices, left).T),
    ]
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_linear_functions_are_extrapolated():
    _, data = build_increments(CUBIC_FIELD)
    basis, points = build_basis(data, np.zeros(2)), np.array([[5.0, 0], [-4, 6]])
    values = basis.evaluate(basis.interpolate(basis.nodes), points)
    np.testing.assert_allclose(values, points, atol=0.05)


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
